"""meshmart's errors as Airflow's. Their text is written for users, and so may be quoted in an alert."""

from airflow.sdk.exceptions import AirflowException, AirflowFailException

from meshmart.core.errors import MeshmartError, UnreachableError


class ExplainedFailure(AirflowException):
    """Airflow retries it."""

    kind: type[MeshmartError] = MeshmartError


class FinalFailure(ExplainedFailure, AirflowFailException):
    """It needs a person."""


def failure_for(error: MeshmartError) -> ExplainedFailure:
    failure = (ExplainedFailure if isinstance(error, UnreachableError) else FinalFailure)(str(error))
    failure.kind = type(error)
    return failure

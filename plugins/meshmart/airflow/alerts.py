"""Words a task's final failure, and hands it to Airflow's notifiers."""

from copy import deepcopy
from dataclasses import dataclass
from html import escape
from typing import Any

from airflow.sdk import BaseNotifier, Context
from airflow.sdk.exceptions import AirflowSensorTimeout

from meshmart.airflow.failures import ExplainedFailure
from meshmart.core.errors import BlockedError, DamageError, StaleError
from meshmart.project.current import project_at

_HEADLINES = {BlockedError: "Blocked batch", StaleError: "Stale data", DamageError: "Damaged warehouse"}


@dataclass(frozen=True)
class Alert:
    subject: str
    """Holds only our words and Airflow's ids, and so nothing that could start a header."""
    text: str
    url: str

    @property
    def html(self) -> str:
        lines = "<br>\n".join(map(escape, self.text.splitlines()))
        return f'<p>{lines}</p>\n<p><a href="{escape(self.url)}">Open the task in Airflow</a></p>'


class AlertCallback:
    """Calls a notifier with `alert` in its context. Jinja renders once, so the alert's own text is never a template."""

    def __init__(self, notifier: BaseNotifier) -> None:
        self.notifier = notifier

    def __call__(self, context: Context) -> None:
        # A notifier overwrites its templates with their results, and all tasks of a DAG share this one.
        deepcopy(self.notifier)({**context, "alert": alert_for(context)})


def mail_notifier(recipients: tuple[str, ...]) -> BaseNotifier:
    from airflow.providers.smtp.notifications.smtp import SmtpNotifier

    return SmtpNotifier(to=list(recipients), subject="{{ alert.subject }}", html_content="{{ alert.html }}")


def alert_for(context: Context) -> Alert:
    instance: Any = context["ti"]
    error, headline, to_clear = context.get("exception"), "Task failed", [instance.task_id]
    if isinstance(error, ExplainedFailure):
        headline, problem = _HEADLINES.get(error.kind, headline), str(error)
        if error.kind is BlockedError:
            # The corrected rows must be landed again. Another flow's tables have no task in this run.
            landings = project_at(instance.task.project_root).landings_to_correct(instance.task_id)
            to_clear = [table for table in landings if table in instance.task.dag.task_ids] or to_clear
    elif isinstance(error, AirflowSensorTimeout):
        problem = "It gave up waiting. Its log says what it was waiting for."
    elif isinstance(error, BaseException):
        # Nobody has checked such a text for passwords or personal values.
        problem = f"It stopped with an unexpected {type(error).__name__}. The details are in its log."
    else:
        problem = "It was killed, lost its worker or was marked as failed."
    lines = [
        problem,
        "",
        f"DAG: {instance.dag_id}",
        f"Run: {instance.run_id}",
        f"Task: {instance.task_id}",
        f"Task to clear, with its downstream tasks: {' or '.join(sorted(to_clear))}",
    ]
    return Alert(f"[meshmart] {headline}: {instance.task_id} in {instance.dag_id}", "\n".join(lines), instance.log_url)

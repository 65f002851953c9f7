"""Holds a published table against its SELECT, evaluated plainly over the published tables and `_current` views.

Nothing here may use `meshmart.builds`: a fault in the build would then be repeated, and pass for agreement.
"""

from dataclasses import replace

from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.operations.verify.account import Account
from meshmart.operations.verify.comparison import Comparison
from meshmart.operations.verify.facts import FactComparison
from meshmart.project.privacy import personal_columns
from meshmart.project.steps import Step
from meshmart.state.target import Target


def account_for(target: Target, table: str) -> Account | None:
    """None for a table that no SELECT defines, or that is not built."""
    step = target.project.steps.get(table)
    if not step or not step.select:
        return None
    # A row may be in quarantine because the SELECT fails on it.
    for skips_quarantine in (False, True):
        try:
            return _account(target, step, skips_quarantine)
        except UnreachableError:
            raise
        except MeshmartError:
            continue
    # The database's own message may quote a personal value.
    return Account(table, failure=f"{step.select.file} fails on the current rows, or no longer fits the table")


def _account(target: Target, step: Step, skips_quarantine: bool) -> Account | None:
    with target.session(step) as session:
        states = session.ledger.states()
        if not all(table in states and states[table].columns for table in (step.table, *step.upstream)):
            return None
        # Keys are joined as the source compares them, also where no declaration says how.
        session = replace(session, step=target.project.ready_to_run(step.table, states))
        comparison = FactComparison if step.kind == "fact" else Comparison
        return comparison(session, states, personal_columns(target.project)[step.table]).account(skips_quarantine)

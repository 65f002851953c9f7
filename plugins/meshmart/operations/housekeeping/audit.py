"""Computes DW and DM again from ODS, and holds each table against its SELECT. Work that waits is not damage."""

from collections.abc import Iterator
from dataclasses import replace

from meshmart.builds.registry import build_for
from meshmart.core.business_time import Window
from meshmart.core.errors import DamageError, DeclarationError, MeshmartError, UnreachableError
from meshmart.operations.verify import account_for
from meshmart.runtime.run import Run
from meshmart.runtime.runner import compare_step
from meshmart.state.tables import TableState

_TRIES = 3


def audit_warehouse(run: Run) -> Iterator[str]:
    run, project, damage = replace(run, window=Window()), run.project, []
    for name in project.tasks:
        if name in project.broken:
            yield f"{name}: not audited: {project.broken[name].problem}"
            continue
        if name in project.steps and project.steps[name].layer == "ods":
            continue
        try:
            is_damaged, finding = _audit_checkpoint(run, name) if name in project.checkpoints else _audit(run, name)
        except UnreachableError:
            raise
        except DeclarationError as error:
            # An edited declaration may name a column that the next load will land.
            is_damaged, finding = False, f"not audited: {error}"
        except MeshmartError as error:
            is_damaged, finding = True, str(error)
        yield f"{name}: {finding}"
        if is_damaged:
            damage.append(f"{name}: {finding}")
    if damage:
        remedy = "`meshmart rebuild` mends DW and DM from ODS; `meshmart verify --repair` also reads the source."
        raise DamageError("\n".join(["The warehouse is damaged.", *damage, remedy]))


def _audit_checkpoint(run: Run, name: str) -> tuple[bool, str]:
    outcome = compare_step(run, name)
    return outcome.changed, outcome.note


def _audit(run: Run, table: str) -> tuple[bool, str]:
    """A load may get in between the turns at the warehouse, so a difference counts only if none did."""
    for _ in range(_TRIES):
        waiting, states = _waiting(run, table)
        if waiting:
            return False, f"not audited: {waiting}"
        outcome = compare_step(run, table)
        if account := account_for(run, table):
            outcome = account.added_to(outcome)
        if not outcome.changed:
            return False, "agrees with its inputs"
        if _waiting(run, table) == ("", states):
            return True, f"{outcome.rows_out:,} rows differ from what its inputs give. {outcome.note}".rstrip()
    return False, "not audited: it was being loaded"


def _waiting(run: Run, table: str) -> tuple[str, list[TableState]]:
    """The work that the table has before it, and the states of it and its inputs."""
    step = run.project.steps[table]
    with run.session(step) as session:
        known = session.ledger.states()
        states = [known.get(name) or TableState() for name in (table, *step.upstream)]
        if not all(state.columns for state in states):
            return "not built yet", states
        build = build_for(session)
        if build.is_redefined:
            return "its definition has changed", states
        if behind := build.changed_upstream():
            return f"behind {', '.join(behind)}", states
        if None in session.ledger.days(table).values():
            return "dates wait to be built", states
    return "", states

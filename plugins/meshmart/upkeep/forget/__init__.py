"""Erases a person from a source table's ODS and quarantine. The tables below follow from that, like any change."""

from collections.abc import Sequence
from dataclasses import dataclass

from meshmart.declarations.documents import suggestion
from meshmart.declarations.privacy import personal_columns
from meshmart.declarations.project import Project, Step, table_behind
from meshmart.erasure import person_digest
from meshmart.errors import MeshmartError
from meshmart.run import Run
from meshmart.statements import among, each, sql
from meshmart.steps.landing import landing_lock
from meshmart.steps.landing.forgotten import marked_columns
from meshmart.upkeep.forget.landed import rewrite_changes, rewrite_copies
from meshmart.upkeep.forget.person import Person
from meshmart.upkeep.forget.records import erase_statistics, held_rows, read_again


@dataclass(frozen=True)
class Erasure:
    table: str
    by: Sequence[str]
    columns: Sequence[str]
    rows: int
    others: Sequence[str]
    """Source tables that have personal columns, and columns with the names in `by`."""


def forget(run: Run, table: str, values: Sequence[str], by: Sequence[str]) -> Erasure:
    step = _source_step(run.project, table.strip().lower())
    by = [name.strip().lower() for name in by] or list(step.declaration.key)
    with run.engine.lock(landing_lock(step.table)), run.session(step) as session:
        rows = _erase(Person(session, session.ledger.state(step.table), by, values))
    others = [
        other.table
        for other in run.project.steps.values()
        if other.layer == "ods" and other != step and marked_columns(other) and {*by} <= {*other.declaration.columns}
    ]
    return Erasure(step.table, by, marked_columns(step), rows, others)


def scrub(run: Run, table: str) -> None:
    """Once the tables below have followed: takes the old values out of the space that they were deleted from."""
    personal = personal_columns(run.project)
    run.engine.scrub([*(name for name in (table, *run.project.below(table)) if personal[name]), "meta_quarantine"])


def _source_step(project: Project, name: str) -> Step:
    landings = {table: step for table, step in project.steps.items() if step.layer == "ods"}
    histories = {table: landings[step.upstream[0]] for table, step in project.steps.items() if step.kind == "history"}
    if step := (landings | histories).get(table_behind(name)):
        return step
    found = [step for step in landings.values() if name in (step.source_table.lower(), step.table[len("ods_") :])]
    if len(found) != 1:
        choices = [step.table for step in found] or landings
        raise MeshmartError(f"{name} does not name one source table. {suggestion(name, choices)}")
    return found[0]


def _erase(person: Person) -> int:
    """Returns the number of the person's rows."""
    ledger, batch = person.session.ledger, person.session.new_batch()
    is_theirs = person.is_in(each("{c}", person.by))
    query = "SELECT {names} FROM {table} WHERE {is_theirs}"
    names = person.shape.columns
    rows = person.warehouse.pull(
        "stage_theirs", sql(query, names=names, table=person.table, is_theirs=is_theirs), names
    )
    held = held_rows(person)
    if not rows and not held:
        raise MeshmartError(f"No row of {person.table} has that {', '.join(person.by)}. Nothing was erased.")
    sources = [person.state.landed[name].source for name in person.by]
    digest = person.stage.local.value(sql("SELECT {digest}", digest=person_digest(sources, person.values)))
    batch.rows_in, batch.rows_out, batch.note = rows, rows, "forgets a person"
    with person.warehouse.transaction():
        if person.state.kind in ("incremental", "zipper"):
            rewrite_changes(person, is_theirs)
        else:
            rewrite_copies(person, is_theirs, batch)
        ledger.delete("meta_quarantine", person.table, among("row_id", held))
        ledger.insert("meta_quarantine", held.values())
        read_again(person, {row["batch_id"] for row in held.values()})
        erase_statistics(person)
        ledger.delete("meta_forgotten", person.table, among("digest", [digest]))
        ledger.insert("meta_forgotten", [{"table_name": person.table, "digest": digest}])
        if sources not in person.state.forgets_by:
            person.state.forgets_by.append(sources)
        person.state.last_batch = person.state.last_rewrite = batch.batch_id
        ledger.save_batch(batch)
        ledger.save_state(person.table, person.state)
    return rows + len(held)

"""Erases a person from a source table's ODS and quarantine. The tables below follow from that, like any change."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from meshmart.core.erasure import person_digest
from meshmart.core.errors import DeclarationError, MeshmartError, quoting
from meshmart.core.statements import among, sql
from meshmart.core.suggestions import suggestion
from meshmart.loads.forgotten import marked_columns
from meshmart.loads.load import landing_lock
from meshmart.operations.forget.environments import erase_environments
from meshmart.operations.forget.files import (
    erase_former_storage,
    erase_pages,
    erase_served,
    in_storage,
    require_storage,
)
from meshmart.operations.forget.landed import rewrite_changes, rewrite_copies
from meshmart.operations.forget.leftovers import erase_leftover
from meshmart.operations.forget.person import Person, Values
from meshmart.operations.forget.records import drop_leftover_quarantines, erase_statistics, held_rows, read_again
from meshmart.operations.forget.restatements import erase_restatements
from meshmart.operations.forget.undeclared import with_undeclared
from meshmart.pages.served.publisher import publish_copy
from meshmart.project.graph import Project
from meshmart.project.privacy import personal_columns, relations
from meshmart.project.steps import Step, table_behind
from meshmart.project.tables import ZipperTable, is_loaded, keeps_changes
from meshmart.runtime.parquet.publisher import erase_parquet
from meshmart.runtime.run import Run
from meshmart.state.inventory import undeclared_tables
from meshmart.state.ledger import Ledger
from meshmart.state.restatements.records import TABLES as RESTATEMENTS
from meshmart.state.session import Session
from meshmart.state.tables import LoadState, TableState, landings_of


@dataclass(frozen=True)
class Erasure:
    table: str
    by: Sequence[str]
    columns: Sequence[str]
    rows: int
    others: Sequence[str]
    """Source tables that have personal columns, and columns with the names in `by`."""
    undeclared: Sequence[str]
    """Tables without a declaration that were erased too."""
    imported: Sequence[str]
    """The table from which a zipper has its earlier versions, if that was erased too."""
    to_follow: list[str]
    """Declared tables that are, or were last, built from the erased ones."""
    step: Step
    theirs: Values = field(repr=False)


@quoting(is_allowed=False)
def forget(run: Run, table: str, values: Sequence[str], by: Sequence[str]) -> Erasure:
    for broken in run.project.broken.values():
        raise DeclarationError(f"{broken.problem}\nNothing was erased, as {broken.table} may hold the person too.")
    with run.writing() as warehouse:
        require_storage(run.project, states := Ledger(warehouse).states())
        known = with_undeclared(run.project, warehouse, states, named="")
    step = _source_step(run.project, known, table.strip().lower())
    by = [name.strip().lower() for name in by] or list(step.declaration.key)
    old = _imported_by(step, run.project)
    old_lock = run.engine.lock(landing_lock(old.table)) if old else nullcontext()
    with run.engine.lock(landing_lock(step.table)), old_lock, run.writing() as warehouse:
        states = Ledger(warehouse).states()
        wider = with_undeclared(run.project, warehouse, states, step.table)
        state = (states.get(step.table) or TableState()).as_type(LoadState)
        person = Person(Session(wider, run, step, warehouse), state, by, values)
        people = [person, *_in_former_copies(person, run.project, states)]
        imported = [old.table] if old and old.table in states and marked_columns(old, states[old.table]) else []
        for name in imported:
            session = Session(wider, run, wider.steps[name], warehouse)
            people.append(Person(session, states[name].as_type(LoadState), by, values))
        if not any(one.pull().count or held_rows(one) for one in people):
            raise MeshmartError(f"No row of {step.table} has that {', '.join(by)}. Nothing was erased.")
        # These go first, since ODS tells what to look for in them.
        theirs = Values({name for one in people for name in one.marked}, set().union(*(one.texts() for one in people)))
        leftovers = _erase_undeclared(Session(run.project, run, step, warehouse), people, states, theirs)
        rows = [_erase(one) for one in people]
    erased = [one.table for one in people]
    others = [
        name
        for name, other in known.steps.items()
        if other.layer == "ods"
        and name not in erased
        and marked_columns(other, states.get(name) or TableState())
        and {*by} <= {*other.declaration.columns}
    ]
    stale = [name for name in run.project.steps if name not in erased and landings_of(name, states) & {*erased}]
    below = {*stale, *(name for one in (step.table, *stale) for name in run.project.below(one))}
    to_follow = [name for name in run.project.steps if name in below]
    undeclared = [name for name in (*erased[1:], *leftovers) if name not in imported]
    return Erasure(step.table, by, person.marked, rows[0], others, undeclared, imported, to_follow, step, theirs)


@quoting(is_allowed=False)
def scrub(run: Run, erasure: Erasure) -> None:
    """Once the tables below have followed: takes the old values out of the space that they were deleted from."""
    with run.writing() as warehouse:
        erase_restatements(run.project, warehouse, erasure.to_follow)
    clear = [name for name in run.project.below(erasure.table) if not relations(run.project)[name].worst]
    below = (name for name in erasure.to_follow if name not in clear)
    records = ("meta_quarantine", "meta_profile", "meta_check", "meta_batch", "meta_run_log", "meta_table")
    erased = [erasure.table, *erasure.imported, *erasure.undeclared]
    of_environments = erase_environments(run, erasure.step, erased, erasure.theirs)
    run.engine.scrub([*erased, *of_environments, *below, *records, *RESTATEMENTS])
    if (step := run.project.steps.get(erasure.table)) and step.is_served:
        publish_copy(run, step.table)
    followed = [erasure.table, *erasure.imported, *erasure.to_follow]
    with in_storage(run.project):
        erase_served(run, followed)
        with run.writing():
            erase_pages(run.project, [name for name in followed if name in run.project.steps])
        erase_parquet(run)
        erase_former_storage(run.project)


def _imported_by(step: Step, project: Project) -> Step | None:
    table = step.declaration
    return project.steps[table.imported.table] if isinstance(table, ZipperTable) and table.imported else None


def _in_former_copies(person: Person, declared: Project, states: Mapping[str, TableState]) -> Iterator[Person]:
    """In the undeclared tables that landed the same source table, as after a declaration was renamed."""
    session, own = person.session, person.state.provenance
    sources = [person.state.landed[name].source for name in person.by]
    for table, step in session.project.steps.items():
        if table in declared.steps or table == person.table:
            continue
        state = states[table].as_type(LoadState)
        names = {landed.source: name for name, landed in state.landed.items()}
        if not names.keys() >= {*sources} or not marked_columns(step, state):
            continue
        is_recorded = own and state.provenance
        if own and state.provenance and (own.place, own.table) != (state.provenance.place, state.provenance.table):
            continue
        by = [names[source] for source in sources]
        if [state.columns[name].kind for name in by] != [person.state.columns[name].kind for name in person.by]:
            continue
        former = Person(replace(session, step=step), state, by, person.given)
        # Format 2 kept no source, and supplier 7 is not customer 7.
        if is_recorded or former.texts() & person.texts():
            yield former


def _erase_undeclared(
    session: Session, people: Sequence[Person], states: Mapping[str, TableState], theirs: Values
) -> list[str]:
    """Returns the DW and DM tables in which it erased something."""
    stored = {name for name in states.keys() & session.warehouse.tables() if is_loaded(states[name].kind)}
    erased = []
    for table in undeclared_tables(session.project, session.warehouse):
        if not is_loaded(table.kind):
            landings = landings_of(table.name, states) & stored
            is_related = any(one.table in landings for one in people)
            if erase_leftover(session, table, states, landings if is_related else (), theirs):
                erased.append(table.name)
    with session.warehouse.transaction():
        drop_leftover_quarantines(session)
        erase_statistics(session, theirs)
    return erased


def _source_step(project: Project, known: Project, name: str) -> Step:
    landings = {table: step for table, step in project.steps.items() if step.layer == "ods"}
    histories = {table: landings[step.upstream[0]] for table, step in project.steps.items() if step.kind == "history"}
    if step := (landings | histories).get(table_behind(name)):
        return step
    found = [step for step in landings.values() if name in (step.source_table.lower(), step.table[len("ods_") :])]
    undeclared = (step for table, step in known.steps.items() if table not in project.steps)
    found = found or [step for step in undeclared if table_behind(name) in (step.table, step.source_table)]
    if len(found) != 1:
        choices = [step.table for step in found] or [
            table for table, step in known.steps.items() if step.layer == "ods"
        ]
        raise MeshmartError(f"{name} does not name one source table. {suggestion(name, choices)}")
    return found[0]


def _erase(person: Person) -> int:
    """Returns the number of the person's rows."""
    ledger, batch = person.session.ledger, person.session.new_batch()
    is_theirs, rows, held = person.is_theirs, person.pull(), held_rows(person)
    sources = [person.state.landed[name].source for name in person.by]
    digest = person.stage.local.value(sql("SELECT {digest}", digest=person_digest(sources, person.values)))
    person.state.drop_unmasked_rows(personal_columns(person.session.project))
    batch.rows_in, batch.rows_out, batch.note = rows.count, rows.count, "forgets a person"
    with person.warehouse.transaction():
        if keeps_changes(person.state.kind):
            rewrite_changes(person, rows, is_theirs)
        else:
            rewrite_copies(person, rows, is_theirs, batch)
        ledger.delete("meta_quarantine", person.table, among("row_id", held))
        ledger.insert("meta_quarantine", held.values())
        read_again(person, {row["batch_id"] for row in held.values()})
        ledger.delete("meta_forgotten", person.table, among("digest", [digest]))
        ledger.insert("meta_forgotten", [{"table_name": person.table, "digest": digest}])
        if sources not in person.state.forgets_by:
            person.state.forgets_by.append(sources)
        person.state.last_batch = person.state.last_rewrite = batch.batch_id
        ledger.save_batch(batch)
        ledger.save_state(person.table, person.state)
    return rows.count + len(held)

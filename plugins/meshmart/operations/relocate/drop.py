"""Drops a table. Its declaration goes first, and a table without one is a state that a crash may leave."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from meshmart.connections.locations import STATE_FOLDER, lasting_name
from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError
from meshmart.core.suggestions import suggestion
from meshmart.engines import Warehouse
from meshmart.loads.load import landing_lock
from meshmart.operations.forget.files import require_storage
from meshmart.operations.relocate.declarations import Declaration, Files
from meshmart.operations.relocate.edits import Edits
from meshmart.operations.relocate.files import follow_in_copies, follow_in_pages
from meshmart.project.graph import Project
from meshmart.runtime.run import Run
from meshmart.state.inventory import own_columns
from meshmart.state.ledger import Ledger
from meshmart.state.migrations import stored_version
from meshmart.state.relocation import Relocation, pending, relocate
from meshmart.state.tables import BuildState, LoadState, TableState

Confirm = Callable[[str], None]
"""Takes what would be lost, and raises unless the user agrees."""


@dataclass(frozen=True)
class Removal:
    tables: list[str]
    """With a zipper's history."""
    edits: Edits = field(default_factory=Edits)
    loss: str = ""
    """What cannot be built again."""
    left: tuple[str, ...] = ()
    """The stored tables that were last built from these."""
    foreign: tuple[str, ...] = ()
    """Names of these tables that somebody else's have taken."""


@contextmanager
def holding_loads(run: Run, tables: Iterable[str]) -> Iterator[None]:
    """A read that is under way lands first, and no other begins."""
    with run.engine.kept_open(), ExitStack() as locks:
        for table in sorted(name for name in tables if name.startswith("ods_")):
            locks.enter_context(run.engine.lock(landing_lock(table)))
        yield


def drop(run: Run, table: str, confirm: Confirm) -> Removal:
    """Asks while it holds no lock."""
    table = table.strip().lower()
    with run.engine.kept_open():
        with run.engine.writing() as warehouse:
            cut_short = pending(warehouse) if stored_version(warehouse) else None
        with run.writing() as warehouse:
            if cut_short and cut_short.names.get(table, table) is None:
                return Removal(list(cut_short.names))
            asked = _removal(run.project, warehouse, table)
    if asked.loss:
        confirm(asked.loss)
    with holding_loads(run, [table]):
        with run.writing() as warehouse:
            removal = _removal(Project.read(run.project.root), warehouse, table)
            if (removal.tables, bool(removal.loss)) != (asked.tables, bool(asked.loss)):
                raise MeshmartError(f"{table} has changed in the meantime. Nothing was dropped. Run this again.")
            removal.edits.make(run.project.root)
        run, names = replace(run, project=Project.read(run.project.root)), dict.fromkeys(removal.tables)
        # First, since nothing would know of the copies once the state has gone.
        follow_in_copies(run, names)
        with run.writing() as warehouse:
            follow_in_pages(run, warehouse, names)
            relocate(warehouse, Relocation(names=names))
        # A step that was under way may have written them once more.
        follow_in_copies(run, names)
    return removal


def _removal(project: Project, warehouse: Warehouse, table: str) -> Removal:
    files, states = Files.read(project.root), Ledger(warehouse).states()
    states = {name: state for name, state in states.items() if state.kind not in ("", "checkpoint")}
    declaration = files.declaration_of(table)
    if declaration and declaration.is_view and table in states:
        # The view has taken the place of a stored table, and its readers do not need that.
        return _of_stored(project, warehouse, states, [table])
    if not declaration and table not in states:
        known = [*states, *(one.name for one in files.declarations)]
        raise MeshmartError(f"meshmart has made no table {table}, and none is declared. {suggestion(table, known)}")
    if declaration and declaration.name != table:
        raise MeshmartError(
            f"{table} is the history of the zipper in {declaration.file}. Nothing was dropped. To drop both: "
            f"meshmart drop {declaration.name}"
        )
    stored = (name for name in histories_of(table, states) if not files.declaration_of(name))
    tables = list(dict.fromkeys(filter(None, [table, declaration.history if declaration else None, *stored])))
    if dependents := files.dependents(tables):
        raise MeshmartError(
            f"{table} is still needed, and was not dropped. First edit or drop what depends on it:\n  "
            + "\n  ".join(dependents)
        )
    require_storage(project, states)
    edits = _setting_aside(files, declaration, tables) if declaration else Edits()
    edits.verify_possible(project.root)
    return replace(_of_stored(project, warehouse, states, tables), edits=edits)


def histories_of(table: str, states: Mapping[str, TableState]) -> list[str]:
    is_zipper = table in states and states[table].kind == "zipper"
    return [name for name, state in states.items() if is_zipper and state.kind == "history" and table in state.used]


def _setting_aside(files: Files, declaration: Declaration, tables: list[str]) -> Edits:
    """Nobody knows whether the files are kept anywhere else."""
    shared = {file for one in files.declarations if one != declaration for file in files.queries_of(one)}
    own = [*files.queries_of(declaration), *(file for table in tables for file in files.tests_of(table))]
    folder = f"{STATE_FOLDER}/dropped/{now():%Y-%m-%dT%H%M%S.%f}Z"
    return Edits(moves={file: f"{folder}/{file}" for file in (*own, declaration.file) if file not in shared})


def _of_stored(project: Project, warehouse: Warehouse, states: Mapping[str, TableState], tables: list[str]) -> Removal:
    stored = [name for name in tables if name in states.keys() & warehouse.tables()]
    own = [name for name in stored if name in own_columns(warehouse, name, states[name])]
    return Removal(
        tables,
        loss=" ".join(filter(None, (_loss_of(project, warehouse, name, states[name]) for name in own))),
        left=tuple(name for name, state in states.items() if name not in tables and state.used.keys() & {*tables}),
        foreign=tuple(name for name in stored if name not in own),
    )


def _loss_of(project: Project, warehouse: Warehouse, table: str, state: TableState) -> str:
    if not isinstance(state, LoadState):
        is_lost = state.as_type(BuildState).is_last_copy
        return f"{table} cannot be built again, since its ODS table has been dropped." if is_lost else ""
    reads = [read.stamp for read in Ledger(warehouse).reads(table) if read.stamp]
    loss = f"{table} holds what its source has held{f' since {reads[0]:%Y-%m-%d}' if reads else ''}"
    loss += ". Only a backup can bring that back."
    if state.project not in ("", lasting_name(project.root)):
        loss += f" It was last loaded by the project in {state.project}."
    return loss

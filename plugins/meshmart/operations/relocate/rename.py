"""Renames a table. The warehouse goes first, and from then on refuses a project that has the old name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from meshmart.core.errors import MeshmartError
from meshmart.core.suggestions import suggestion
from meshmart.engines import Warehouse
from meshmart.loads.landing import load_fingerprint
from meshmart.loads.ods import view_statement
from meshmart.operations.relocate.declarations import Files
from meshmart.operations.relocate.drop import Confirm, histories_of, holding_loads
from meshmart.operations.relocate.edits import Edits, renaming
from meshmart.operations.relocate.files import follow_in_copies, follow_in_pages
from meshmart.project.graph import Project
from meshmart.project.steps import CURRENT, Step, default_source
from meshmart.project.tables import SourceTable, ZipperTable, keeps_changes
from meshmart.runtime.run import Run
from meshmart.state.inventory import foreign_names, own_columns
from meshmart.state.ledger import Ledger
from meshmart.state.relocation import Relocation, relocate
from meshmart.state.tables import LoadState, TableState

States = Mapping[str, TableState]


@dataclass(frozen=True)
class Renaming:
    names: dict[str, str]
    """With a zipper's history, if the edited files give that another name too."""
    edits: Edits
    stored: list[str]
    """The tables that the warehouse has under their old names."""
    replaced: list[str]
    """Those that a run has made under the new names in the meantime."""
    dependents: list[str] = field(default_factory=list)


def _refusal(problem: str, remedy: str) -> MeshmartError:
    return MeshmartError(f"{problem} Nothing was renamed. {remedy}")


def rename(run: Run, old: str, new: str, confirm: Confirm) -> Renaming:
    """Edits the project's files if they declare the old name, and leaves them alone if they declare the new one."""
    old, new, root = old.strip().lower(), new.strip().lower(), run.project.root
    files = Files.read(root)
    edits, after = _edited(run.project, files, old, new)
    with run.writing() as warehouse:
        asked = _renaming(after, warehouse, edits, old, new)
    if asked.replaced:
        confirm(
            f"A run has already made {' and '.join(asked.replaced)} anew. That would be dropped, with whatever only it "
            f"has read, and {' and '.join(asked.stored)} would take its place."
        )
    with holding_loads(run, [old, new]):
        with run.writing() as warehouse:
            job = _renaming(after, warehouse, edits, old, new)
            if job != asked or Files.read(root) != files:
                raise _refusal("The project or the warehouse has changed in the meantime.", "Run this again.")
            if job.replaced:
                # A job of its own: repeating this drop after the move would take the real table.
                follow_in_pages(run, warehouse, dict.fromkeys(job.replaced))
                relocate(warehouse, Relocation(names=dict.fromkeys(job.replaced)))
            if job.stored:
                relocate(warehouse, _relocation(after, Ledger(warehouse).states(), job))
            edits.make(root)
            run = replace(run, project=Project.read(root))
            follow_in_pages(run, warehouse, job.names)
        follow_in_copies(run, job.names)
    return replace(job, dependents=Files.read(root).dependents([*job.names.values()]))


def _edited(project: Project, files: Files, old: str, new: str) -> tuple[Edits, Project]:
    """The edits that are due, and the project after them."""
    declared, taken = files.declaration_of(old), files.declaration_of(new)
    if old == new or not re.fullmatch(r"\w+", new, re.ASCII):
        raise _refusal(f"'{new}' cannot be the new name.", "Give another one, of letters, digits and underscores.")
    if declared and taken:
        raise _refusal(
            f"{declared.file} declares {old}, and {taken.file} declares {new}.",
            f"Choose a free name or, if both are meant for one table, remove the declaration of {old}.",
        )
    if taken:
        if dependents := files.dependents([old]):
            raise _refusal(
                f"{taken.file} declares {new}, so the files are left as they are, but {old} is still named by "
                f"{', '.join(dependents)}.",
                "Change the name there too.",
            )
        _require_sound(project, new, project)
        return Edits(), project
    if not declared:
        known = [one.name for one in files.declarations]
        raise _refusal(f"The project declares neither {old} nor {new}.", suggestion(old, known))
    if not declared.fields.get("kind"):
        raise _refusal(f"{declared.file} has a mistake.", "`meshmart check` shows it.")
    layer = old.partition("_")[0]
    if not declared.is_view and not re.fullmatch(rf"{layer}_\w{{1,48}}(?<!{CURRENT})", new):
        raise _refusal(
            f"The name {new} does not fit {old}.",
            f"It starts with {layer}_, goes on with up to 48 characters, and does not end in {CURRENT}.",
        )
    edits = renaming(files, declared, old, new)
    edits.verify_possible(project.root)
    after = edits.tried_on(project, files)
    _require_sound(after, new, project)
    return edits, after


def _require_sound(after: Project, new: str, before: Project) -> None:
    own = after.broken[new].problem if new in after.broken else after.declared_views.broken.get(new)
    problems = [own] if own else [] if new in after.steps or new in after.views else after.mistakes
    problems += [one.problem for name, one in after.broken.items() if name in before.steps]
    problems += [one.problem for name, one in after.broken_reports.items() if name in before.reports]
    for problem in problems:
        raise _refusal(f"With the name {new}: {problem}", "Mend this, or choose another name.")


def _renaming(after: Project, warehouse: Warehouse, edits: Edits, old: str, new: str) -> Renaming:
    states = {name: state for name, state in Ledger(warehouse).states().items() if state.kind}
    names, step = {old: new}, after.steps.get(new)
    if not step:
        return Renaming({} if old in states else names, edits, [], [])
    is_done = new in states and old in states[new].former_names and old not in states
    is_editing = edits != Edits()
    if not (is_editing or is_done or old in states):
        raise _refusal(f"The warehouse has no table {old} that meshmart made.", suggestion(old, states))
    if new in states and is_editing and not is_done:
        raise _refusal(f"The warehouse still has a table {new}.", f"Choose another name, or: meshmart drop {new}")
    for history in (one for one in after.steps.values() if one.kind == "history" and one.upstream[0] == new):
        formers = histories_of(old, states) or (states[history.table].former_names if history.table in states else [])
        names |= dict.fromkeys([name for name in formers if not after.declares(name)][-1:], history.table)
    stored = [name for name in names if name in states]
    for name in stored:
        _require_same(after.steps[names[name]], name, states[name])
        _require_own(warehouse, name, names[name], states)
    return Renaming(names, edits, stored, [names[name] for name in stored if names[name] in states])


def _require_same(step: Step, old: str, state: TableState) -> None:
    """What follows from the new name must not pass for a decision."""
    table, advice = step.declaration, f"Add this line to {step.file}:"
    if step.kind != state.kind:
        raise _refusal(f"{old} is of kind {state.kind}, and {step.table} of kind {step.kind}.", "Check both names.")
    if isinstance(table, SourceTable) and isinstance(state, LoadState):
        source = state.provenance.table if state.provenance else default_source(old)
        if not table.source and source != step.source_table:
            raise _refusal(
                f"{old} was loaded from {source}, and {step.table} would be from {step.source_table}.",
                f"{advice} `source: {source}`. If the source's table has a new name too, give that.",
            )
    elif isinstance(table, ZipperTable) and state.columns and not table.surrogate_key:
        key = next(iter(state.columns))
        if key != step.surrogate_key:
            raise _refusal(
                f"The surrogate key of {old} is {key}, and that of {step.table} would be {step.surrogate_key}.",
                f"{advice} `surrogate_key: {key}`. If the column is to have a new name too, give that.",
            )


def _require_own(warehouse: Warehouse, old: str, new: str, states: States) -> None:
    stored, kind, ours = warehouse.tables(), states[old].kind, states.get(new) or TableState()
    taken = {*foreign_names(stored, new, kind, ours)}
    for name in filter(states.get, (old, new)):
        needed = {name, name + CURRENT} if keeps_changes(kind) and name == new else {name}
        taken |= (stored & needed) - own_columns(warehouse, name, states[name]).keys()
    for name in sorted(taken):
        raise _refusal(f"The warehouse has a table or view {name} that meshmart did not make.", "Rename that one.")
    for name in {new, new + CURRENT * keeps_changes(kind)} - stored:
        warehouse.verify_free(name)


def _relocation(after: Project, states: States, job: Renaming) -> Relocation:
    relocation = Relocation(names={name: job.names[name] for name in job.stored})
    for old in job.stored:
        state, step = states[old], after.steps[job.names[old]]
        if not isinstance(state, LoadState):
            continue
        if keeps_changes(state.kind) and state.columns:
            relocation.views[step.table] = view_statement(step.table, state)
        # The source's name counts in a read's fingerprint where it is written down, and not where it follows.
        for source in (step.source_table, *[None] * (default_source(old) == step.source_table)):
            former = replace(step, declaration=step.declaration.model_copy(update={"source": source}))
            relocation.fingerprints[load_fingerprint(after, former)] = load_fingerprint(after, step)
    return relocation

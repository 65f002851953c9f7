"""Which columns may be shown. One that touches a personal or an undeclared column may not, unless it only counts."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from meshmart.core.errors import MASK as MASK
from meshmart.project.audit_order import audits_of, judged_by
from meshmart.project.exposure import Exposure, Output, Relation, exposure_of, relation_of
from meshmart.project.graph import Project
from meshmart.project.selects import Select, lower_names, parse_mysql
from meshmart.project.steps import CURRENT, Step, table_behind
from meshmart.project.tables import FACT_FLAGS, FactTable, SourceTable, reserved_columns

CALENDAR_NAMES = (
    "date_key",
    "calendar_date",
    "year",
    "half",
    "quarter",
    "month",
    "day",
    "weekday",
    "month_start",
    "month_name",
    "weekday_name",
    "is_weekend",
    "is_holiday",
    "holiday_name",
)

_last: tuple[Project, dict[str, Relation]] | None = None


def relations(project: Project) -> Mapping[str, Relation]:
    """By table and view. Each step of each round of a live loop asks, so the last project's are kept."""
    global _last
    if (last := _last) and last[0] is project:
        return last[1]
    found: dict[str, Relation] = {}
    for step in project.steps.values():
        found[step.table] = _with_marks(step, _unmarked(project, step, found))
        if step.layer == "ods":
            found[step.table + CURRENT] = found[step.table]
    _last = project, found
    return found


def personal_columns(project: Project) -> dict[str, set[str]]:
    """By table."""
    return {table: relations(project)[table].personal for table in project.steps}


def hiding(project: Project) -> Callable[[str, str], bool]:
    """Says whether a table's column may not be shown. None may of a table that is not declared."""
    return lambda table, column: table not in project.steps or relations(project)[table].hides(column)


def outputs_of(project: Project, select: Select) -> Relation:
    return relation_of(select.written, relations(project))


def has_secrets(step: Step) -> bool:
    """Whether a source table's lines may hold what must not be shown."""
    table = step.declaration
    return isinstance(table, SourceTable) and (bool(table.omit) or any(one.personal for one in table.columns.values()))


def may_quote(project: Project, tables: Iterable[str]) -> bool:
    """Whether a message about work on these tables may quote their rows."""
    for table in map(table_behind, tables):
        if table in project.broken:
            return False
        relation = relations(project)[table]
        if relation.worst > Exposure.UNDECLARED or any(exposure for _, exposure in relation.outputs):
            return False
    return True


def may_quote_task(project: Project, task: str) -> bool:
    """Takes a table, or a layer's checkpoint."""
    layer = project.checkpoints.get(task)
    steps = [step for step in project.steps.values() if task == step.table or layer == step.layer]
    audits = [*judged_by(project.steps, task), *(one for step in steps for one in audits_of(step))]
    audited = [table for one in audits for table in one.tables]
    read = [name for step in steps for name in (step.table, *step.upstream)]
    return may_quote(project, [*read, *audited]) and not any(map(has_secrets, steps))


def _all(names: Iterable[str], exposure: Exposure = Exposure.CLEAR) -> tuple[Output, ...]:
    return tuple((name, exposure) for name in names)


def _unmarked(project: Project, step: Step, found: Mapping[str, Relation]) -> Relation:
    table = step.declaration
    if isinstance(table, SourceTable):
        key = [step.surrogate_key] if step.kind == "history" else []
        landed = Relation(_all([*key, *table.columns]), _all(reserved_columns(table.kind)), Exposure.UNDECLARED)
        # A stored table keeps its order when its declaration's changes.
        return landed.unordered() if any(column.personal for column in table.columns.values()) else landed
    if not step.select:
        return Relation(_all(CALENDAR_NAMES), _all(["_batch"]))
    selected = relation_of(step.select.written, found)
    selected = selected.beside(Relation(others=_all(["_batch"])))
    if not isinstance(table, FactTable):
        return selected
    added = [*_all(FACT_FLAGS), *_all([table.date_column, "date_key", "time_key"], selected.of(table.event_time))]
    for one in table.enrich:
        added += _all(name for name in project.steps[one.master].taken_by(one) if name not in one.take)
        added += [(ours, found[one.master].of(theirs)) for ours, theirs in one.take.items()]
    row = _with_marks(step, selected.beside(Relation(others=tuple(added))))
    for name, formula in table.measures.items():
        measure = name, exposure_of(lower_names(parse_mysql(formula, step.file)), row, found)
        row = _with_marks(step, row.beside(Relation(others=(measure,))))
    return row.unordered()


def _with_marks(step: Step, relation: Relation) -> Relation:
    marked = [name for name, column in step.declaration.columns.items() if column.personal]

    def with_marks(outputs: Iterable[Output]) -> tuple[Output, ...]:
        return tuple((name, Exposure.PERSONAL if name in marked else exposure) for name, exposure in outputs)

    further = _all(name for name in marked if not relation.has(name))
    return replace(relation, leading=with_marks(relation.leading), others=with_marks(relation.others + further))

"""What each kind of table reads: its SELECT, and what meshmart adds to that or does in its place."""

from collections.abc import Callable, Iterable

from meshmart.project.lineage.model import ROWS, Link, Links, Node, Role, Trace, used_as
from meshmart.project.lineage.queries import trace_formula
from meshmart.project.privacy import CALENDAR_NAMES
from meshmart.project.selects import lower_names, parse_mysql
from meshmart.project.steps import Step
from meshmart.project.tables import (
    ROW_KEY,
    VALIDITY,
    ChangingTable,
    Enrichment,
    FactTable,
    SelectTable,
    SourceTable,
    ZipperTable,
)

Traced = Callable[[str], tuple[Step, Trace]]
"""Gives another table's step and trace."""


def _links(role: Role, table: str, columns: Iterable[str | None]) -> Links:
    return frozenset(Link(Node(table, column), role) for column in columns if column is not None)


def landing(step: Step, stored: Iterable[str]) -> Trace:
    """A stored column that is not declared has its name in the source."""
    table = step.declaration
    assert isinstance(table, SourceTable)

    def source(column: str, role: Role) -> Links:
        return frozenset([Link(Node(step.source_table, column, "source", step.connection), role)])

    names = {name: column.source or name for name, column in table.columns.items()}
    names |= {name: name for name in stored if name not in names}
    columns = {name: source(theirs, Role.COPY) for name, theirs in names.items()}
    if table.keyless:
        hashed = (names[name] for name, one in table.columns.items() if name != ROW_KEY and not one.personal)
        columns[ROW_KEY] = frozenset().union(*(source(name, Role.COMPUTED) for name in hashed))
    if step.date_column:
        columns[step.date_column] = frozenset()
    return Trace(columns, source(ROWS, Role.ROWS) | _links(Role.KEY, step.table, table.key))


def history(step: Step, traced: Traced) -> Trace:
    table, ods = step.declaration, step.upstream[0]
    assert isinstance(table, ZipperTable)
    landed = traced(ods)[1].columns
    columns = {name: _links(Role.COPY, ods, [name]) for name in landed}
    opening = _links(Role.VERSIONS, ods, table.tracked(landed))
    dating = _links(Role.COMPUTED, ods, [table.modified_at])
    rows = opening | _links(Role.KEY, ods, table.key) | _links(Role.ROWS, ods, [ROWS])
    if imported := table.imported:
        for name in table.columns.keys() & traced(imported.table)[0].declaration.columns.keys():
            columns[name] |= _links(Role.COPY, imported.table, [name])
        dating |= _links(Role.COMPUTED, imported.table, imported.columns)
        rows |= _links(Role.ROWS, imported.table, [ROWS])
    key = {step.surrogate_key: _links(Role.COMPUTED, ods, table.key) | dating | opening}
    return Trace(key | columns | dict.fromkeys(VALIDITY, dating | opening), rows)


def calendar(step: Step, traced: Traced) -> Trace:
    dates = (_links(Role.FILTER, name, [traced(name)[0].date_column]) for name in step.upstream)
    rows = frozenset(Link(Node(name), Role.ROWS) for name in step.upstream).union(*dates)
    return Trace(dict.fromkeys(CALENDAR_NAMES, frozenset()), rows)


def fact(step: Step, stream: Trace, traced: Traced) -> Trace:
    """What is computed from the fact's own columns is linked to those."""
    table = step.declaration
    assert isinstance(table, FactTable)
    columns, dated = dict(stream.columns), _links(Role.COMPUTED, step.table, [table.event_time])
    for name in (table.date_column, "date_key", "time_key"):
        columns.setdefault(name, dated)
    found_by = doubted_by = frozenset[Link]()
    for one in table.enrich:
        master, theirs = traced(one.master)
        lookup = _lookup(step, one, master, theirs)
        for ours, name in master.taken_by(one).items():
            columns[ours] = _links(Role.COPY, master.table, [name]) | lookup
        found_by |= lookup
        doubted_by |= lookup | _links(Role.JOIN, master.table, [] if master.validity else ["valid_from"])
    for name, formula in table.measures.items():
        own = Trace({other: _links(Role.COPY, step.table, [other]) for other in columns})
        columns[name] = trace_formula(lower_names(parse_mysql(formula, step.file)), own)
    columns |= {"is_assumed": doubted_by, "is_placeholder": found_by}
    columns["is_archived"] = frozenset() if table.void_days is None else dated
    return Trace(columns, stream.rows)


def _lookup(step: Step, enrichment: Enrichment, master: Step, theirs: Trace) -> Links:
    """What decides which of a master's rows a fact takes."""
    assert isinstance(step.declaration, FactTable)
    links = _links(Role.JOIN, step.table, [*enrichment.by, step.declaration.event_time])
    links |= _links(Role.JOIN, master.table, master.master_key)
    if master.validity:
        return (
            links | _links(Role.JOIN, master.table, master.validity.columns) | _links(Role.ROWS, master.table, [ROWS])
        )
    # A version that another column opens leaves the taken value as it was, so the history's rows are not linked whole.
    deciding = [link for link in theirs.rows if link.role in (Role.ROWS, Role.QUARANTINE)]
    return links | used_as(
        Role.JOIN, [*deciding, *(one for one in theirs.columns["valid_from"] if one.role.gives_value)]
    )


def declared_uses(step: Step) -> Links:
    """The table's own columns that its checks and other fields name."""
    table = step.declaration
    if step.kind == "zipper":
        assert isinstance(table, ZipperTable)
        return _links(Role.DECLARATION, step.table, [table.cursor, table.modified_at, *table.track, *table.ignore])
    named: list[str | None] = [*table.key, step.date_column]
    if isinstance(table, ChangingTable):
        named += [table.cursor, table.window.column if table.window else None]
    if isinstance(table, SelectTable):
        named += [*(name for index in table.indexes for name in index), *(table.valid.columns if table.valid else ())]
    links = _links(Role.DECLARATION, step.table, named) | _links(Role.QUARANTINE, step.table, table.required)
    for check in table.checks:
        role = Role.QUARANTINE if check.severity == "quarantine" else Role.CHECK
        links |= _links(role, step.table, check.columns)
    return links

"""Lets a user's SELECT read a table as a batch would leave it, while no other session can."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from meshmart.core.column_types import Columns
from meshmart.core.statements import Sql, matching, no_rows, sql
from meshmart.engines import Warehouse
from meshmart.project.selects import Select


@dataclass(frozen=True)
class Draft:
    columns: Columns
    kept: Sql | None
    """A warehouse query for the published rows. None if none of them stays."""
    added: Sql | None = None
    """A stage query."""
    stale: Sql | None = None
    """A stage query for distinct values of `unit`. The published rows that have them go."""
    unit: Columns = field(default_factory=dict)


def has_star(select: Select) -> bool:
    return any(output.is_star for one in select.written.find_all(exp.Select) for output in one.expressions)


def over_drafts(warehouse: Warehouse, select: Select, drafts: Mapping[str, Draft]) -> exp.Query:
    """The SELECT, with each draft in place of the table or view of that name."""
    shared: dict[str, tuple[Sql, Columns, bool]] = {}

    def staged(rows: Sql, columns: Columns, is_key: bool = False) -> str:
        name = f"_draft_{len(shared)}"
        shared[name] = sql("SELECT {names} FROM ({rows}) AS r", names=columns, rows=rows), columns, is_key
        return name

    def rows_of(draft: Draft) -> Sql:
        columns, parts = _needed(select, draft.columns), []
        if draft.kept:
            parts.append(sql("SELECT {names:t} FROM ({kept}) AS t", names=columns, kept=draft.kept))
        if draft.kept and draft.stale:
            stale, on = staged(draft.stale, draft.unit, is_key=True), matching(draft.unit, "k", "t")
            stays = "{rows} WHERE NOT EXISTS (SELECT 1 FROM {stale} AS k WHERE {on})"
            parts[0] = sql(stays, rows=parts[0], stale=stale, on=on)
        if not draft.kept and len(select.inputs) > 1:
            # MySQL gives a UNION an index for its joins, and would search a bare temporary table once for each row.
            parts.append(sql("SELECT * FROM {none}", none=staged(no_rows(columns), columns)))
        if draft.added:
            parts.append(sql("SELECT * FROM {added}", added=staged(draft.added, columns)))
        return Sql(" UNION ALL ".join(parts))

    query = select.reading({name: rows_of(draft) for name, draft in drafts.items()})
    # MySQL opens a temporary table once in a query, so each mention gets its own.
    if shared:
        use_steps_once(query)
    for table in [table for table in query.find_all(exp.Table) if table.name in shared]:
        rows, columns, is_key = shared[table.name]
        mention = warehouse.share(warehouse.stage.create(rows), columns, is_key)
        table.set("this", exp.to_identifier(mention.name, quoted=True))
    return query


def _needed(select: Select, columns: Columns) -> Columns:
    if has_star(select) or any(join.method == "NATURAL" for join in select.written.find_all(exp.Join)):
        return columns
    named = {name.name for name in select.tree.find_all(exp.Identifier)}
    return {name: columns[name] for name in [name for name in columns if name in named] or list(columns)[:1]}


def use_steps_once(query: exp.Query) -> None:
    """Gives each further use of a WITH query a copy of it. Later ones go first, since their copies use the earlier."""
    for clause in reversed(list(query.find_all(exp.With))):
        assert clause.parent is not None
        for step in reversed(list(clause.expressions)):
            later = [*clause.expressions[step.index + 1 :], *clause.parent.iter_expressions()]
            tables = (table for part in later if part is not clause for table in part.find_all(exp.Table))
            uses = [table for table in tables if table.name == step.alias and not table.db]
            for number, use in enumerate(uses[1:], 2):
                name, copy = f"_{number}_{step.alias}", step.copy()
                copy.args["alias"].set("this", exp.to_identifier(name, quoted=True))
                clause.set("expressions", [*clause.expressions[: step.index], copy, *clause.expressions[step.index :]])
                for table in (use, *(copy.find_all(exp.Table) if clause.recursive else ())):
                    if table.name == step.alias:
                        table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this.copy()))
                        table.set("this", exp.to_identifier(name, quoted=True))

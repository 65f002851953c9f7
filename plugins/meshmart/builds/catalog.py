"""Works out the columns of every derived table from those of its inputs, which also proves its SQL."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import duckdb
from sqlglot import exp

from meshmart.core.column_types import BOOLEAN, DATE, DOUBLE, INTEGER, TEXT, TIMESTAMP, Columns, ColumnType, sized_key
from meshmart.core.errors import DeclarationError
from meshmart.core.statements import Sql, no_rows, sql
from meshmart.engines.dialects import to_duckdb
from meshmart.engines.local_stage import reason_of
from meshmart.engines.stage import Stage
from meshmart.mysql_dialect.queries import outputs_of, prove_part, typed_formula
from meshmart.mysql_dialect.table import type_of
from meshmart.mysql_dialect.types import UNKNOWN, Type
from meshmart.project.graph import Project
from meshmart.project.join_tree import JoinTree, Mention, join_tree
from meshmart.project.key_columns import branches_of
from meshmart.project.readable import readable
from meshmart.project.selects import Select, lower_names, parse_repeatable
from meshmart.project.steps import CURRENT, Step, table_behind
from meshmart.project.tables import FACT_FLAGS, SURE_SPAN, FactTable, SelectTable, ZipperTable, check_columns
from meshmart.project.view_expansion import view_at

CALENDAR: Columns = {
    "date_key": INTEGER,
    "calendar_date": DATE,
    **dict.fromkeys(("year", "half", "quarter", "month", "day", "weekday"), INTEGER),
    "month_start": DATE,
    "month_name": ColumnType("text", 16),
    "weekday_name": ColumnType("text", 16),
    "is_weekend": BOOLEAN,
    "is_holiday": BOOLEAN,
    "holiday_name": TEXT,
}
_INFERRED = {
    "VARCHAR": TEXT,
    "DOUBLE": DOUBLE,
    "FLOAT": DOUBLE,
    "BOOLEAN": BOOLEAN,
    "DATE": DATE,
    "TIMESTAMP": TIMESTAMP,
}


@dataclass(frozen=True)
class FactColumns:
    stream: Columns
    dated: Columns
    """The stream with its business date and the keys of the date and time dimensions."""
    taken: list[dict[str, str]]
    """For each enrichment, the fact's columns and the master's that fill them."""
    measures: dict[str, exp.Expr]
    all: Columns
    driver: str | None
    """The incremental table that has one row for each fact."""


def _copied(query: exp.Query, only: str | None = None) -> dict[str, list[str]]:
    """The outputs that are a column in every branch of the SELECT, with the names of those columns."""
    branches = [branch.expressions for branch in branches_of(query)]
    places = zip(*branches, strict=True) if len({*map(len, branches)}) == 1 else iter(())
    return {
        outputs[0].alias_or_name: [name for one in outputs for name in _behind_views(one)]
        for outputs in places
        if only in (None, outputs[0].alias_or_name) and all(isinstance(one.unalias(), exp.Column) for one in outputs)
    }


def _behind_views(output: exp.Expr) -> list[str]:
    """The names that a column has before a view renames it. One that a view computes has an empty name."""
    column, select = output.unalias(), output.parent_select
    views = [one for one in select.find_all(exp.Subquery) if view_at(one)] if select else []
    for view in views:
        is_read = view.parent_select is select and column.text("table") in ("", view.alias)
        if is_read and column.name in view.this.named_selects:
            return _copied(view.this, column.name).get(column.name, [""])
    # It may still be computed under this name in a WITH query, a subquery, or a view that is read by a star.
    aliases = (one for part in output.root().find_all(exp.CTE, exp.Subquery) for one in part.find_all(exp.Alias))
    is_computed = any(one.alias == column.name and one.parent_select is not select for one in aliases)
    return ["" if is_computed else column.name]


def _is_union_all(query: exp.Expr) -> bool:
    """Anywhere in it, since a stream may also join the union to other tables."""
    return any(not union.args.get("distinct") for union in query.find_all(exp.Union))


class Catalog:
    def __init__(self, project: Project, stage: Stage, known: Mapping[str, Columns]) -> None:
        """`known` has the columns of tables, without meshmart's audit columns."""
        self.project, self.stage, self.known = project, stage, dict(known)

    def visible(self, name: str) -> Columns:
        """What a SELECT sees in a table or view."""
        return readable([name], self.project.steps, self.known)[name]

    def visible_to(self, select: Select) -> dict[str, Columns]:
        return {name: self.visible(name) for name in select.inputs}

    def columns_of(self, step: Step) -> Columns:
        columns = self._columns_of(step)
        try:
            check_columns("columns", step.declaration.only_described, columns)
        except ValueError as error:
            raise step.mistake(error) from None
        return columns

    def _columns_of(self, step: Step) -> Columns:
        table = step.declaration
        if isinstance(table, FactTable):
            return self.fact(step).all
        try:
            if isinstance(table, ZipperTable):
                landed = self.known[step.upstream[0]]
                if step.surrogate_key in landed:
                    raise ValueError(f"surrogate_key: the source has a column {step.surrogate_key}. Give another name.")
                validity = {"valid_from": TIMESTAMP, "valid_to": TIMESTAMP, "start_date": DATE, "end_date": DATE}
                return {step.surrogate_key: INTEGER} | landed | validity | dict.fromkeys(SURE_SPAN, TIMESTAMP)
            if isinstance(table, SelectTable):
                columns = self._selected(step)
                check_columns("columns", table.columns, columns)
                check_columns("indexes", (name for index in table.indexes for name in index), columns)
                for name in table.valid.columns if table.valid else ():
                    check_columns("valid", [name], columns)
                    if not columns[name].is_time:
                        raise ValueError(f"valid: {name} is {columns[name]}, not a date or a timestamp.")
                if table.date_column:
                    check_columns("date_column", [table.date_column], columns)
                    if columns[table.date_column] != DATE:
                        raise ValueError(f"date_column: {table.date_column} is not a date. Use CAST(… AS DATE).")
                return columns
        except ValueError as error:
            raise step.mistake(error) from None
        return CALENDAR

    def join_tree(self, step: Step, columns: Columns, driver: str | None = None) -> JoinTree | None:
        """Partitioned by the table's key, or by part of it. A fact's driver is always followed by all of it."""
        select, key = step.select, step.declaration.key
        assert select is not None
        # A group that has several spellings shows one of them, which can change.
        candidates = {name: columns[name] for name in key if columns[name].kind != "text" or not select.is_regrouped}
        tree = join_tree(
            select, self.visible_to(select), {name: columns[name] for name in key} if driver else candidates
        )
        if driver and not (tree and tree.partition == key):
            root = Mention(driver + CURRENT, self.project.steps[driver].declaration.key, None, key)
            return JoinTree(key, [root], Counter(select.inputs))
        return tree

    def describe(self, file: str, query: Sql) -> list[tuple[str, str]]:
        try:
            return [(name, type) for name, type, *_ in self.stage.rows(sql("DESCRIBE {query}", query=query))]
        except duckdb.Error as error:
            raise DeclarationError(f"{file}: {reason_of(error).partition(' Error: ')[2]}") from None

    def over_no_rows(self, select: Select, declared: Columns | None = None) -> exp.Query:
        known = self.visible_to(select)
        typed = select.as_written.typed(known, self.project.settings.timezone, "stored", declared)
        return typed.reading({name: no_rows(columns) for name, columns in known.items()})

    def prove(self, select: Select, declared: Columns | None = None) -> tuple[exp.Query, list[tuple[str, str]]]:
        """Its query over no rows, and its columns with DuckDB's types. A view's mistake is told under its file."""
        query = self.over_no_rows(select, declared)
        try:
            return query, self.describe(select.file, to_duckdb(query))
        except DeclarationError:
            for view in select.views.values():
                self.prove_view(view)
            raise

    def prove_view(self, view: Select) -> list[str]:
        """Gives its columns. It is only counted, since it is up to its readers how its values are rounded."""
        names = prove_part(view.written, self.visible_to(view), self.project.settings.timezone, view.file)
        counted = exp.select(exp.Count(this=exp.Star()).as_("n")).from_(view.written.subquery("view_rows"))
        self.describe(view.file, to_duckdb(self.over_no_rows(Select(view.file, counted))))
        return names

    def _selected(self, step: Step) -> Columns:
        select, table = step.select, step.declaration
        assert select is not None
        inputs = list(self.visible_to(select).values())
        select.require_names()
        copied = _copied(select.written)
        has_floats = any(DOUBLE in columns.values() for columns in inputs)
        columns: Columns = {}
        query, described = self.prove(select, table.types)
        types = dict(outputs_of(query))
        for name, inferred in described:
            if name in columns or name in ("_batch", "_row"):
                raise DeclarationError(f"{select.file}: the column name {name} is used twice, or is meshmart's own.")
            columns[name] = self._type(step, name, inferred, types.get(name, UNKNOWN), has_floats)
            found = [[known[one].size for known in inputs if one in known] for one in copied.get(name, ())]
            sizes = [size for some in found for size in some or [None]]
            if name not in table.types and columns[name] == TEXT and sizes and None not in sizes:
                columns[name] = ColumnType("text", max(filter(None, sizes)))
        check_columns("key", table.key, columns)
        return sized_key(columns, table.key)

    def _type(self, step: Step, name: str, inferred: str, type: Type, has_floats: bool) -> ColumnType:
        if declared := step.declaration.types.get(name):
            return TIMESTAMP if declared.kind == "date or timestamp" else declared
        if inferred.startswith("DECIMAL"):
            exact = ColumnType.parse(inferred)
            return INTEGER if type.kind == "integer" else replace(exact, scale=type.scale) if type.hidden else exact
        if inferred.endswith(("INT", "INTEGER")):
            return INTEGER
        if inferred not in _INFERRED or (_INFERRED[inferred] == DOUBLE and not has_floats):
            raise ValueError(
                f"columns.{name}: this would be a double, which is not exact, or has no type. "
                f"Declare it, for example `{name}: decimal(18,2)`."
            )
        return _INFERRED[inferred]

    def fact(self, step: Step) -> FactColumns:
        try:
            return self._fact(step)
        except ValueError as error:
            raise step.mistake(error) from None

    def _fact(self, step: Step) -> FactColumns:
        table = step.declaration
        assert isinstance(table, FactTable)
        stream = self._selected(step)
        check_columns("event_time", [table.event_time], stream)
        if not stream[table.event_time].is_time:
            raise ValueError(
                f"event_time: {table.event_time} is {stream[table.event_time]}, not a date or a timestamp."
            )
        columns = dict(stream)

        def add(field: str, more: Columns) -> None:
            for name in more.keys() & columns.keys():
                raise ValueError(f"{field}: the fact would have two columns named {name}. Rename one.")
            columns.update(more)

        if table.date_column != table.event_time or stream[table.event_time] != DATE:
            add("date_column", {table.date_column: DATE})
        add("stream", {"date_key": INTEGER, "time_key": INTEGER})
        dated, taken = dict(columns), []
        for at, enrichment in enumerate(table.enrich):
            master, offered = self.project.steps[enrichment.master], self.known[enrichment.master]
            key, declared = master.master_key, master.declaration
            check_columns(f"enrich.{at}.by", enrichment.by, columns)
            takeable = (
                declared.tracked(self.known[master.upstream[0]]) if isinstance(declared, ZipperTable) else offered
            )
            check_columns(f"enrich.{at}.take", enrichment.take.values(), takeable)
            if master.validity and (enrichment.surrogate_key or not enrichment.take):
                raise ValueError(f"enrich.{at}: {master.table} has no surrogate key. List what to `take` from it.")
            ours, theirs = (
                [str(TEXT if one.kind == "text" else one) for one in side]
                for side in ([columns[name] for name in enrichment.by], [offered[name] for name in key])
            )
            if ours != theirs:
                raise ValueError(
                    f"enrich.{at}.by: ({', '.join(ours)}) does not match the key of {master.table}, "
                    f"({', '.join(key)}), which is ({', '.join(theirs)}). Declare the same types."
                )
            taken.append(master.taken_by(enrichment))
            add(f"enrich.{at}", {name: offered[source] for name, source in taken[-1].items()})
        measures = {}
        for name, formula in table.measures.items():
            place = f"{step.file}: measures.{name}"
            written = lower_names(parse_repeatable(formula, place))
            measures[name] = typed_formula(
                written, columns, self.project.settings.timezone, place, table.types.get(name)
            )
            measure = to_duckdb(measures[name])
            query = sql("SELECT * FROM ({rows}) WHERE ({measure}) IS NULL", measure=measure, rows=no_rows(columns))
            self.describe(place, query)
            ((_, inferred),) = self.describe(
                place, sql("SELECT {measure} FROM ({query})", measure=measure, query=query)
            )
            add(
                "measures",
                {name: self._type(step, name, inferred, type_of(measures[name]), DOUBLE in columns.values())},
            )
        add("stream", dict.fromkeys(FACT_FLAGS, BOOLEAN))
        check_columns("columns", table.columns, columns)
        return FactColumns(stream, dated, taken, measures, columns, self._driver(step, stream))

    def _driver(self, step: Step, stream: Columns) -> str | None:
        select, key = step.select, step.declaration.key
        assert select is not None
        views = [
            name
            for name in select.inputs
            if name.endswith(CURRENT) and self.project.steps[table_behind(name)].kind == "incremental"
        ]
        if not views:
            return None
        origins = select.origins(self.visible_to(select))
        for view in views:
            table = table_behind(view)
            theirs = self.project.steps[table].declaration.key
            copies = [
                one.column
                for name in key
                if (one := origins.get(name)) and one.table == view and one.is_copy and one.is_row_wise
            ]
            if (
                copies == list(theirs)
                and len(key) == len(theirs)
                and all(stream[a].kind == self.known[table][b].kind for a, b in zip(key, theirs, strict=True))
            ):
                return table
        if _is_union_all(select.written):
            if getattr(step.declaration, "void_days", None) is not None:
                raise ValueError("void_days: a stream with UNION ALL cannot keep purged rows. Give each branch a fact.")
            return None
        raise ValueError(
            f"key: a fact has one row for each row of {views[0]}. So {select.file} must pass on that table's key, in "
            "its order and at most renamed, must read the table once, and cannot group, window or limit its rows. "
            "Do such work in a mart."
        )

"""A fact may also be archived or pending, and has a date and measures that follow from its other columns."""

from dataclasses import replace
from functools import cached_property

from sqlglot import exp

from meshmart.checks.quarantine import key_values
from meshmart.core.column_types import DATE, INTEGER, TIMESTAMP
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import FALSE, Sql, Staged, all_of, among, any_of, each, matching, no_rows, sql
from meshmart.engines.trying import tried
from meshmart.mysql_dialect.queries import typed_formula
from meshmart.operations.verify.account import Entry
from meshmart.operations.verify.comparison import Comparison, entered
from meshmart.project.selects import lower_names, parse_mysql
from meshmart.project.steps import CURRENT, table_behind
from meshmart.project.tables import FactTable


def _lenient(stream: exp.Query) -> exp.Query:
    """Gives NULL for a value that fails, since an engine may compute it before it leaves its row out."""
    stream = stream.copy()
    for select in list(stream.find_all(exp.Select)):
        values = [] if select.args.get("group") else [output.unalias() for output in select.expressions]
        values += [call.this for call in select.find_all(exp.AggFunc) if call.parent_select is select and call.this]
        if where := select.args.get("where"):
            parts = where.this.flatten() if isinstance(where.this, exp.And) else [where.this]
            values += [part for part in parts if len({column.table for column in part.find_all(exp.Column)}) == 1]
        for value in values:
            is_row_wise = not value.find(exp.AggFunc, exp.Window, exp.Query, exp.Distinct, exp.Order, exp.Star)
            if is_row_wise and value.find(exp.Column) and not isinstance(value, exp.Column):
                value.replace(tried(value))
    return stream


class FactComparison(Comparison):
    @property
    def table(self) -> FactTable:
        assert isinstance(self.session.step.declaration, FactTable)
        return self.session.step.declaration

    @cached_property
    def driver(self) -> tuple[str, list[str]] | None:
        """The input whose columns the fact's key copies, and those columns."""
        origins = self.select.origins({name: self.states[table_behind(name)].columns for name in self.select.inputs})
        copied = [origin for name in self.key if (origin := origins.get(name)) and origin.is_copy]
        if len(copied) < len(self.key) or len({origin.table for origin in copied}) > 1:
            return None
        return copied[0].table, [origin.column for origin in copied]

    def without_quarantine(self) -> tuple[exp.Query, int]:
        if not self.driver:
            return _lenient(self.select.tree), 0
        view, theirs = self.driver
        key = {name: self.stored[name] for name in self.key}
        held = sql("SELECT DISTINCT {values} FROM {held}", held=self.held, values=key_values(key))
        complete = all_of(each("{c} IS NOT NULL", key))
        keys = self.stage.create(sql("FROM ({held}) WHERE {complete}", held=held, complete=complete))
        self.warehouse.share(keys, key)
        same = all_of(sql("{a:k} = {b:d}", a=a, b=b) for a, b in zip(key, theirs, strict=True))
        is_held = sql("EXISTS (SELECT 1 FROM {keys} AS k WHERE {same})", keys=keys, same=same)
        skipped = self.warehouse.value(sql("SELECT COUNT(*) FROM {view} AS d WHERE {held}", view=view, held=is_held))
        others = sql("SELECT d.* FROM {view} AS d WHERE NOT {held}", view=view, held=is_held)
        return replace(self.select, tree=_lenient(self.select.tree)).reading({view: others}), skipped

    def published(self) -> Sql:
        return sql(
            "SELECT *, CASE WHEN is_archived THEN {archived:value} ELSE {published:value} END AS _entry FROM {rows}",
            rows=self.stored_rows,
            archived=Entry.ARCHIVED.value,
            published=Entry.PUBLISHED.value,
        )

    def unmatched(self) -> list[Sql]:
        selected = sql("SELECT {names} FROM {rows}", rows=self.selected, names=self.columns)
        standing = sql("SELECT {names} FROM {rows} WHERE NOT is_archived", rows=self.stored_rows, names=self.columns)
        return [
            self._unpublished(sql("{selected} EXCEPT {standing}", selected=selected, standing=standing)),
            self._unselected(sql("{standing} EXCEPT ALL {selected}", selected=selected, standing=standing)),
            entered(Entry.COPIES, self._copies()),
            entered(Entry.UNEXPECTED, self._archived_without_a_purge()),
            entered(Entry.MISCALCULATED, self._miscalculated()),
        ]

    @cached_property
    def _driver_changes(self) -> Staged:
        """Keys that the fact has yet to take in, and the last deletion of each deleted key."""
        columns = {name: self.stored[name] for name in self.key} | {"_is_new": INTEGER, "_deleted_at": TIMESTAMP}
        if not self.driver or not self.driver[0].endswith(CURRENT):
            return self.stage.create(no_rows(columns))
        ods, key = table_behind(self.driver[0]), self.driver[1]
        changes = """SELECT {key}, MAX(CASE WHEN _batch > {used} THEN 1 ELSE 0 END) AS _is_new,
                            MAX(CASE WHEN _op = 'delete' THEN COALESCE(_changed_at, _stamp) END) AS _deleted_at
                     FROM {ods} WHERE _batch > {used} OR _op = 'delete' GROUP BY {key}"""
        used = self.states[self.session.table].used.get(ods, 0)
        return self.warehouse.pull(sql(changes, key=key, ods=ods, used=used), columns)

    def _with_changes(self, rows: Sql) -> Sql:
        query = "SELECT r.*, c._is_new, c._deleted_at FROM ({rows}) AS r LEFT JOIN {changes} AS c ON {on}"
        return sql(query, rows=rows, changes=self._driver_changes, on=matching(self.key, "r", "c"))

    def _day_of(self, column: str, is_date: bool = False) -> Sql:
        value = sql("{c}", c=column)
        return value if is_date else sql("CAST({local} AS DATE)", local=self.session.clock.local(value))

    @property
    def _day(self) -> Sql:
        return self._day_of(self.table.event_time, self.stored[self.table.event_time] == DATE)

    def _unpublished(self, rows: Sql) -> Sql:
        waiting = [day for day, batch in self.session.ledger.days(self.session.table).items() if batch is None]
        dated = sql("SELECT *, {day} AS _day FROM ({rows})", day=self._day, rows=self._with_changes(rows))
        otherwise = sql(
            "CASE WHEN _is_new = 1 OR {waits} THEN {pending:value} ELSE {missing:value} END",
            waits=among("_day", waiting),
            pending=Entry.PENDING.value,
            missing=Entry.MISSING.value,
        )
        return self.held_or(dated, otherwise)

    def _unselected(self, rows: Sql) -> Sql:
        return sql(
            "SELECT {names}, CASE WHEN _is_new = 1 THEN {outdated:value} ELSE {unexpected:value} END AS _entry "
            "FROM ({rows})",
            names=self.columns,
            outdated=Entry.OUTDATED.value,
            unexpected=Entry.UNEXPECTED.value,
            rows=self._with_changes(rows),
        )

    def _copies(self) -> Sql:
        """A fact takes one of several equal rows."""
        return sql("SELECT * FROM {rows} EXCEPT ALL SELECT DISTINCT * FROM {rows}", rows=self.selected)

    def _archived_without_a_purge(self) -> Sql:
        # A read that closes a day is stamped a little before it was taken.
        rows = sql(
            "SELECT *, _deleted_at + INTERVAL 1 HOUR AS _deleted_by FROM ({rows})",
            rows=self._with_changes(sql("FROM {rows} WHERE is_archived", rows=self.stored_rows)),
        )
        days = self.table.void_days
        is_purged = sql("{deleted} > {day} + {days}", deleted=self._day_of("_deleted_by"), day=self._day, days=days)
        return sql(
            "SELECT {names} FROM ({rows}) WHERE NOT COALESCE({is_purged}, false)",
            names=self.columns,
            rows=rows,
            is_purged=FALSE if days is None else is_purged,
        )

    def _miscalculated(self) -> Sql:
        """Facts whose date or measures are not what their own published columns give."""
        if not self.stored.keys() >= {self.table.date_column, *self.table.measures}:
            raise MeshmartError(f"{self.session.step.file} has other columns than {self.session.table}.")
        rows = self._without_placeholder_values()
        wrong = [sql("{c} IS DISTINCT FROM {day}", c=self.table.date_column, day=self._day)]
        for at, (name, text) in enumerate(self.table.measures.items()):
            file = self.session.step.file
            written = lower_names(parse_mysql(text, file))
            formula = typed_formula(written, self.stored, self.session.clock.zone, file, self.stored[name])
            rows = self.stage.with_column(rows, again := f"_measure_{at}", formula, self.stored[name], f"_failed_{at}")
            wrong.append(sql("{c} IS DISTINCT FROM {again}", c=name, again=again))
        return sql("SELECT {names} FROM ({rows}) WHERE {wrong}", names=self.columns, rows=rows, wrong=any_of(wrong))

    def _without_placeholder_values(self) -> Sql:
        """To a measure, what a fact took from a placeholder is NULL."""
        values = {name: sql("{c}", c=name) for name in self.stored}
        for enrichment in self.table.enrich:
            if not (master := self.session.project.steps[enrichment.master]).validity:
                surrogate, *_ = taken = master.taken_by(enrichment)
                for name in taken:
                    values[name] = sql("CASE WHEN {surrogate} >= 0 THEN {c} END AS {c}", surrogate=surrogate, c=name)
        return sql("SELECT {values} FROM {rows}", rows=self.stored_rows, values=values.values())

"""A warehouse whose writes stay in the stage. The real builds run on it, so a plan cannot drift from a run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NoReturn

import sqlglot
from sqlglot import exp

from meshmart.checks.draft import use_steps_once
from meshmart.core.column_types import Columns
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import TRUE, Sql, Staged, matching, no_rows, sql, tables_in
from meshmart.engines.base import Query, Row, Shape, Warehouse
from meshmart.engines.duckdb import DuckDbWarehouse
from meshmart.engines.local_stage import LocalStage
from meshmart.engines.redirection import as_given, redirect, tree_naming
from meshmart.loads.replacement import BATCH_COLUMN
from meshmart.state.ledger import Ledger
from meshmart.state.migrations import migrated, stored_types, stored_version
from meshmart.state.schema import META

_READ_BY_BUILDS = {
    "meta_table": TRUE,
    "meta_batch": TRUE,
    "meta_day": TRUE,
    "meta_quarantine": sql("substr(table_name, 1, 4) <> 'ods_'"),
}
"""The other meta_* tables start empty."""


@dataclass(frozen=True)
class Written:
    """What has been written to one table: its stored rows, if they stay, less those of some keys, and further rows."""

    shape: Shape
    is_whole: bool = False
    added: Staged | None = None
    removed: Staged | None = None
    removed_by: tuple[str, ...] = ()

    @property
    def removed_shape(self) -> Shape:
        return Shape({name: self.shape.columns[name] for name in self.removed_by}, self.removed_by)


class Rehearsal(Warehouse):
    """It only ever reads the snapshot. The state is a copy, in temporary tables of the local stage."""

    def __init__(self, snapshot: Warehouse) -> None:
        self.snapshot, self.stage = snapshot, snapshot.stage
        local = self.stage.local
        assert isinstance(local, LocalStage)
        self._state, self._stored = DuckDbWarehouse(local), snapshot.tables()
        self.written: dict[str, Written] = {}
        version = stored_version(snapshot) or 0
        for table, shape in META.items():
            rows = no_rows(shape.columns)
            if where := _READ_BY_BUILDS.get(table):
                names = snapshot.state.column_names(table)
                query = sql("SELECT {names} FROM {table} WHERE {where}", names=names, table=table, where=where)
                rows = migrated(
                    table, version, names, snapshot.state.pull(query, stored_types(table, version, names)).rows
                )
            local.execute(sql("CREATE TEMP TABLE {table} AS {rows}", table=table, rows=rows))

    @property
    def state(self) -> Warehouse:
        return self._state

    def tidy(self) -> None:
        """Between steps."""
        kept = (staged for one in self.written.values() for staged in (one.added, one.removed) if staged)
        self.stage.drop_all_but(kept)

    def _tree(self, query: Query) -> exp.Expr | None:
        return tree_naming(query, {*META, *self.written})

    def _asks_state(self, query: Query) -> bool:
        tree = self._tree(query) if isinstance(query, str) else None
        return bool(tree and all(table.name in META for table in tables_in(tree)))

    def _redirected(self, query: Query) -> Query:
        if not (tree := self._tree(query)):
            return query
        if isinstance(tree, exp.Query):
            use_steps_once(tree)
        has_star = any(output.is_star for select in tree.find_all(exp.Select) for output in select.expressions)
        needs_all = has_star or any(join.method == "NATURAL" for join in tree.find_all(exp.Join))
        named, mentions = {name.name for name in tree.find_all(exp.Identifier)}, Counter[str]()

        def source_of(table: str) -> str | None:
            if table in META:
                rows = self.stage.take(sql("FROM {table}", table=table))
                return self.snapshot.keep(rows, replace(META[table], indexes=()), 0)
            if not (written := self.written.get(table)):
                return None
            mentions[table] += 1
            names = [name for name in written.shape.columns if needs_all or name in named or name in BATCH_COLUMN]
            return self._rows_of(table, written, names, mentions[table])

        redirect(tree, source_of)
        return as_given(tree, query)

    def _rows_of(self, table: str, written: Written, names: Sequence[str], mention: int) -> str:
        added = written.added and self.snapshot.keep(written.added, written.shape, mention)
        if written.is_whole and added:
            return added
        rows = sql("SELECT {names:t} FROM {table} AS t", names=names, table=table)
        if written.removed:
            rows = sql(
                "{rows} WHERE NOT EXISTS (SELECT 1 FROM {keys} AS k WHERE {on})",
                rows=rows,
                keys=self.snapshot.keep(written.removed, written.removed_shape, mention),
                on=matching(written.removed_by, "k", "t"),
            )
        return (
            sql("{rows} UNION ALL SELECT {names} FROM {added}", rows=rows, names=names, added=added) if added else rows
        )

    def _of_stage(self, query: Query) -> Sql | None:
        """One of meshmart's own that reads only what the stage holds whole. A server then need not be sent it."""
        if not isinstance(query, str) or not (tree := self._tree(query)):
            return None
        whole = {table: one.added.name for table, one in self.written.items() if one.is_whole and one.added}
        if not all(table.name in whole for table in tables_in(tree)):
            return None
        redirect(tree, whole.get)
        return Sql(tree.sql("duckdb"))

    def tables(self) -> set[str]:
        return self._stored | self.written.keys()

    def query(self, query: Query) -> tuple[list[str], Iterator[Row]]:
        return self._state.query(query) if self._asks_state(query) else self.snapshot.query(self._redirected(query))

    def rows(self, query: Query) -> list[Row]:
        if self._asks_state(query):
            return self._state.rows(query)
        staged = self._of_stage(query)
        return self.stage.rows(staged) if staged else self.snapshot.rows(self._redirected(query))

    def pull(self, query: Query, columns: Columns) -> Staged:
        if self._asks_state(query):
            return self.stage.take(self._state.pull(query, columns).rows)
        return self.snapshot.pull(self._redirected(query), columns)

    def share(self, staged: Staged, columns: Columns, is_key: bool = True) -> Staged:
        return self.snapshot.share(staged, columns, is_key)

    def slices_for(self, table: str) -> int:
        return self.snapshot.slices_for(table)

    def verify_select(self, query: exp.Expr) -> None:
        self.snapshot.verify_select(query)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        before = dict(self.written)
        try:
            with self._state.transaction():
                yield
        except BaseException:
            self.written = before
            raise

    def _so_far(self, table: str) -> Written:
        if written := self.written.get(table):
            return written
        state = Ledger(self).stored_state(table)
        assert state is not None
        return Written(Shape(state.columns | BATCH_COLUMN, state.key))

    def _locally(self, rows: Sql, columns: Columns) -> Staged:
        stage, local = self.stage, self._state.stage
        staged = stage.create(sql("SELECT {names} FROM ({rows})", names=columns, rows=rows))
        if stage is local:
            return staged
        if not staged.count:
            return local.create(no_rows(columns))
        stage.save(staged, path := local.folder / "rehearsed.parquet")
        return local.create(sql("SELECT {names} FROM ({rows})", names=columns, rows=local.file(path)))

    def execute(self, statement: Sql) -> None:
        tree = sqlglot.parse_one(statement, "duckdb")
        table = changed.name if (changed := tree.find(exp.Table)) else ""
        if table in META:
            self._state.execute(statement)
        elif isinstance(tree, exp.Delete) and not tree.args.get("where"):
            shape = self._so_far(table).shape
            self.replace_table(table, shape, no_rows(shape.columns))
        else:
            _refuse(table)

    def append(self, table: str, rows: Sql, columns: Columns, order: Sequence[str] = ()) -> None:
        if table in META:
            return self._state.append(table, self._locally(rows, columns).rows, columns)
        written, chosen = self._so_far(table), "SELECT {names} FROM ({rows})"
        rows = sql(chosen, names=written.shape.columns, rows=rows)
        if written.added:
            rows = sql("{rows} UNION ALL {earlier}", rows=rows, earlier=written.added.rows)
        self.written[table] = replace(written, added=self.stage.create(rows))

    def remove(self, table: str, keys: Staged, key: Columns) -> None:
        if table in META:
            return self._state.remove(table, self._locally(keys.rows, key), key)
        written = self._so_far(table)
        if written.added:
            others = "SELECT t.* FROM {added} AS t ANTI JOIN {keys} AS k ON {on}"
            rows = sql(others, added=written.added, keys=keys, on=matching(key, "t", "k"))
            written = replace(written, added=self.stage.create(rows))
        if not written.is_whole:
            parts = (sql("SELECT {key} FROM {keys}", key=key, keys=one) for one in (keys, written.removed) if one)
            written = replace(written, removed=self.stage.create(Sql(" UNION ".join(parts))), removed_by=tuple(key))
        self.written[table] = written

    def replace_table(self, table: str, shape: Shape, rows: Sql) -> None:
        rows = sql("SELECT {names} FROM ({rows})", names=shape.columns, rows=rows)
        self.written[table] = Written(shape, is_whole=True, added=self.stage.create(rows))

    def create_table(self, table: str, shape: Shape) -> None:
        if table not in self.tables():
            self.replace_table(table, shape, no_rows(shape.columns))

    def drop_table(self, table: str) -> None:
        _refuse(table)

    def rename_table(self, old: str, new: str) -> None:
        _refuse(old)


def _refuse(table: str) -> NoReturn:
    raise MeshmartError(f"A plan cannot rehearse this change to {table}. Report this as a fault.")

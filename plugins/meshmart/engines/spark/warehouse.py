"""Sends a query on the meta_* tables to the state's database, and any other to Spark."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from sqlglot import exp

from meshmart.core.business_time import now
from meshmart.core.column_types import DATE, INTEGER, Columns
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import TRUE, Sql, Staged, no_rows, sql, tables_in
from meshmart.engines.base import Query, Row, Shape, Warehouse
from meshmart.engines.comments import Comments
from meshmart.engines.duckdb import DuckDbWarehouse
from meshmart.engines.local_stage import cast_all
from meshmart.engines.spark.dialect import quoted
from meshmart.engines.spark.layout import DROPPED, GRACE, SEGMENT, Layout, Layouts
from meshmart.engines.spark.mentions import parsed, tree_of
from meshmart.engines.spark.metastore import Metastore
from meshmart.engines.spark.pruning import dates_read
from meshmart.engines.spark.rewrite import Changes, is_written, rewrite, rewrite_as, rewrite_for_hive, stored_rows
from meshmart.engines.spark.rows import Rows, naive, typed
from meshmart.engines.spark.stage import SCRATCH, SparkStage

log = logging.getLogger(__name__)

_ABANDONED = timedelta(days=1)


def _is_state(table: str) -> bool:
    return table.startswith("meta_")


class SparkWarehouse(Warehouse):
    stage: SparkStage

    def __init__(self, state: Warehouse, stage: SparkStage) -> None:
        self._state, self.stage, self._files = state, stage, stage.files
        self._layouts, self._metastore = Layouts(state), Metastore(stage.cluster, stage.files)
        self._known: dict[str, Layout] = {}
        self._read: dict[tuple[str, frozenset[str]], Rows] = {}
        self._changes: dict[str, Changes] | None = None
        stage.stored = self._stored

    @property
    def state(self) -> Warehouse:
        return self._state

    def _stored(self, mention: exp.Table) -> Rows | None:
        if not (layout := self._known.get(table := mention.name) or self._layouts.get(table)):
            return None
        if layout.is_state:
            copy = self._pull_state(sql("SELECT * FROM {table}", table=table), layout.columns)
            return self.stage.tables[copy.name]
        self._known[table], by = layout, layout.partitioned_by
        dates = dates_read(mention, by, layout.parts) if by and layout.columns.get(by) == DATE else None
        if (read := (table, frozenset(layout.parts if dates is None else dates))) not in self._read:
            self._read[read] = self.stage.planned(Sql(layout.view)) if layout.view else self._shown(layout, *read)
        return self._read[read]

    def _shown(self, layout: Layout, table: str, values: Set[str]) -> Rows:
        """Without a log's segment."""
        rows = stored_rows(self.stage, table, layout, {one: layout.parts[one] for one in sorted(values)})
        shown = self.stage.planned(sql("SELECT {names} {rows}", names=layout.columns, rows=self.stage.named(rows)))
        return Rows(rows.size, lambda: rows.frame.selectExpr(*map(quoted, layout.columns)), local=shown.local)

    def _changed(self) -> None:
        self._known.clear()
        self._read.clear()
        self.attend()

    def _asks_state(self, query: Query) -> bool:
        tables = [table.name for table in tables_in(parsed(query))]
        return bool(tables) and all(map(_is_state, tables))

    def tables(self) -> set[str]:
        return self._layouts.names() - {""}

    def sizes(self) -> dict[str, int]:
        """With the replaced files that are not deleted yet."""
        stored = (table for table in self.tables() if not _is_state(table))
        sizes = {table: sum(file.size for file in self._files.parquet_files(table)) for table in stored}
        return self._state.sizes() | {table: size for table, size in sizes.items() if size}

    def folder(self) -> Path | None:
        return Path(self._files.root) if self._files.folder.startswith("file://") else None

    def query(self, query: Query) -> tuple[list[str], Iterator[Row]]:
        if isinstance(query, exp.Show | exp.Describe):
            return self._about(query)
        if self._asks_state(query):
            return self._state.query(query)
        if (rows := self.stage.planned(query)).local:
            return DuckDbWarehouse(self.stage.local).query(rows.local())
        frame = self.stage.sized_for(rows)
        return frame.columns, map(tuple, naive(frame).toLocalIterator())

    def _about(self, question: exp.Show | exp.Describe) -> tuple[list[str], Iterator[Row]]:
        if isinstance(question, exp.Show) and question.name.upper() == "TABLES":
            return ["name"], ((table,) for table in sorted(self.tables()))
        if not isinstance(question.this, exp.Table):
            raise MeshmartError("Beside a SELECT, a Spark warehouse answers SHOW TABLES, and DESCRIBE with a table.")
        return ["column_name", "column_type"], iter(
            self.stage.planned(exp.select("*").from_(question.this)).frame.dtypes
        )

    def rows(self, query: Query) -> list[Row]:
        return self._state.rows(query) if self._asks_state(query) else self.stage.rows(query)

    def column_names(self, table: str) -> list[str]:
        layout = self._layouts.get(table)
        return list(layout.columns) if layout and layout.columns else super().column_names(table)

    def pull(self, query: Query, columns: Columns) -> Staged:
        if self._asks_state(query):
            return self._pull_state(query, columns)
        if (rows := self.stage.planned(query)).local:
            return self.stage.take(cast_all(rows.local(), columns))
        return self.stage.keep(typed(rows, columns) if rows.size else self.stage.nothing(columns))

    def _pull_state(self, query: Query, columns: Columns) -> Staged:
        return self.stage.take(self._state.pull(query, columns).rows)

    def _to_state(self, rows: Sql, columns: Columns) -> Staged | None:
        """As a table of the local stage, or None if there are no rows."""
        local, chosen = self.stage.local, "SELECT {names} FROM ({rows})"
        if not (staged := self.stage.create(sql(chosen, names=columns, rows=rows))).count:
            return None
        self.stage.save(staged, path := local.folder / "state.parquet")
        return local.create(sql(chosen, names=columns, rows=local.file(path)))

    def share(self, staged: Staged, columns: Columns, is_key: bool = True) -> Staged:
        """Spark reads stage tables as they are, but has no index to find keys by."""
        if is_key:
            self.stage.tables[staged.name] = self._with_their_span(staged, columns)
        return staged

    def _with_their_span(self, staged: Staged, key: Columns) -> Rows:
        """Spark carries a filter on the keys over to the table that they join, and then skips the files outside it."""
        keys, (first, type) = self.stage.tables[staged.name], next(iter(key.items()))
        if type != INTEGER or not keys.size:
            return keys
        ((low, high),) = self.stage.rows(sql("SELECT MIN({c}), MAX({c}) FROM {keys}", c=first, keys=staged))
        span = f"{quoted(first)} BETWEEN {low} AND {high}"
        return Rows(keys.size, lambda: keys.frame.where(span), keys.path, local=keys.local)

    def execute(self, statement: Sql) -> None:
        tree = tree_of(statement)
        if (changed := tree.find(exp.Table)) and _is_state(changed.name):
            self._state.execute(statement)
        elif isinstance(tree, exp.Create) and tree.kind == "VIEW":
            self._define(tree.this.name, Layout(view=tree.expression.sql("duckdb")))
        elif isinstance(tree, exp.Delete):
            where = tree.args.get("where")
            with self._changing(tree.this.name) as changes:
                changes.conditions_removed.append(Sql(where.this.sql("duckdb")) if where else TRUE)
        else:
            raise MeshmartError("A Spark table only gains and loses rows.")

    def append(self, table: str, rows: Sql, columns: Columns, order: Sequence[str] = ()) -> None:
        if not _is_state(table):
            with self._changing(table) as changes:
                changes.added.append((self.stage.named(self.stage.planned(rows)), list(columns)))
        elif staged := self._to_state(rows, columns):
            self._state.append(table, staged.rows, columns, order)

    def remove(self, table: str, keys: Staged, key: Columns) -> None:
        if not _is_state(table):
            with self._changing(table) as changes:
                changes.keys_removed.append((self.stage.named(self._with_their_span(keys, key)), list(key)))
        elif staged := self._to_state(keys.rows, key):
            self._state.remove(table, staged, key)

    @contextmanager
    def _changing(self, table: str) -> Iterator[Changes]:
        if self._changes is not None:
            yield self._changes[table]
            return
        with self.transaction(), self._changing(table) as changes:
            yield changes

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """New files mean nothing until the state commits, and from then on the metastore's redo is on record."""
        self._changes = changes = defaultdict[str, Changes](Changes)
        try:
            with self._state.transaction():
                yield
                for table in changes:
                    layout = self._layouts.get(table)
                    assert layout is not None
                    self._layouts.save(table, rewrite(self.stage, table, layout, changes[table]))
        finally:
            self._changes = None
        if changes:
            self._changed()

    def create_table(self, table: str, shape: Shape) -> None:
        if _is_state(table):
            self._state.create_table(table, shape)
            with self._state.transaction():
                self._layouts.save(table, Layout(columns=shape.columns, is_state=True))
        elif not self._layouts.get(table):
            self.replace_table(table, shape, no_rows(shape.columns))

    def replace_table(self, table: str, shape: Shape, rows: Sql) -> None:
        by = SEGMENT if shape.is_log else shape.date_column
        layout = Layout(columns=shape.columns, partitioned_by=by, suits_hive=True, comments=shape.comments)
        self._define(table, layout, Changes(added=[(rows, list(shape.columns))]))

    def comment(self, table: str, comments: Comments) -> bool:
        if (layout := self._layouts.get(table)) and layout.comments != comments:
            if not self._metastore.alter_comments(table, layout, comments):
                layout.registered = None
            layout.comments = comments
            with self._state.transaction():
                self._layouts.save(table, layout)
            self.attend()
        return True

    def _define(self, table: str, layout: Layout, changes: Changes | None = None) -> None:
        if old := self._layouts.get(table):
            layout.retired = old.retired | dict.fromkeys(old.paths.values(), now())
        else:
            self.verify_free(table)
        layout = rewrite(self.stage, table, layout, changes) if changes else layout
        with self._state.transaction():
            self._layouts.save(table, layout)
        self._changed()

    def verify_free(self, table: str) -> None:
        if self._metastore.has(table):
            raise MeshmartError(
                f"The metastore has a table {self.stage.cluster.address.database}.{table} that this warehouse did not "
                "make. Drop it, or name another database in the warehouse's URL."
            )

    def drop_table(self, table: str) -> None:
        if not (layout := self._layouts.get(table)):
            return
        if layout.is_state:
            self._state.drop_table(table)
            self._layouts.delete(table)
            return
        with self._state.transaction():
            self._layouts.mark_dropped(table, layout)
        self._changed()

    def rename_table(self, old: str, new: str) -> None:
        layout = self._layouts.get(old)
        assert layout is not None and not (layout.view or layout.is_state)
        self.verify_free(new)
        moved = rewrite_as(self.stage, old, layout, new)
        with self._state.transaction():
            self._layouts.save(new, moved)
            self._layouts.mark_dropped(old, layout)
        self._changed()

    def attend(self) -> None:
        """Finishes what has been committed, by this process or by one that crashed."""
        for table in self._layouts.due():
            self.settle(table, GRACE)

    def migrate(self) -> None:
        """Table by table, each as any other change, so that a crash leaves the rest to the next writer."""
        for table, old in self._layouts.unsuited_to_hive().items():
            log.info("%s: its %s rows are written again, in a form that Hive can read.", table, f"{old.rows:,}")
            new = rewrite_for_hive(self.stage, table, old)
            with self._state.transaction():
                self._layouts.save(table, new)
            self.attend()

    def settle(self, table: str, grace: timedelta) -> None:
        """Brings the metastore up to date, and deletes the files that no reader can need."""
        layout = self._layouts.get(table)
        if not layout or layout.is_state:
            return
        if table.startswith(DROPPED):
            self._metastore.remove(name := table.removeprefix(DROPPED), layout)
            self._files.delete(name)
            self._layouts.delete(table)
            return
        if not layout.is_registered:
            self._metastore.register(table, layout)
            layout.registered = layout.paths
        for path in [path for path, since in layout.retired.items() if since + grace <= now()]:
            self._files.delete(path)
            del layout.retired[path]
        needed = {path.split("/")[1] for path in (*layout.paths.values(), *layout.retired)}
        for folder in filter(is_written, self._files.folders(table) - needed):
            self._files.delete(f"{table}/{folder}")
        self._files.delete_unused(SCRATCH, now() - _ABANDONED)
        with self._state.transaction():
            self._layouts.save(table, layout)

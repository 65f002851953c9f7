"""Shows the tables to readers other than meshmart. Each statement can be repeated, so a crash is mended by a redo."""

from itertools import islice

import sqlglot
from sqlglot import exp

from meshmart.engines.comments import Comments
from meshmart.engines.spark.cluster import Cluster
from meshmart.engines.spark.dialect import quoted, text, to_spark, type_of
from meshmart.engines.spark.files import Files
from meshmart.engines.spark.layout import WHOLE, Layout

NO_ROWS = "empty"
_PARTITIONS_A_STATEMENT = 500


def _fitted(comments: Comments) -> Comments:
    """Hive holds 4,000 and 256 UTF-16 units. With more, Spark stores the table in a form that only Spark reads."""
    has_pairs = any(ord(c) > 0xFFFF for one in (comments.table, *comments.columns.values()) for c in one)
    return comments.cut(2000, 128 if has_pairs else 256)


def _comment(comment: str | None) -> str:
    return f" COMMENT {text(comment)}" if comment else ""


class Metastore:
    def __init__(self, cluster: Cluster, files: Files) -> None:
        self._cluster, self._files, self._database = cluster, files, cluster.address.database

    def _name(self, table: str) -> str:
        return f"{quoted(self._database)}.{quoted(table)}"

    def _run(self, statement: str) -> None:
        self._cluster.spark.sql(statement)

    def _location(self, path: str) -> str:
        return f"LOCATION {text(self._files.uri(path))}"

    def has(self, table: str) -> bool:
        self._run(f"CREATE DATABASE IF NOT EXISTS {quoted(self._database)} {self._location('')}")
        return self._cluster.spark.catalog.tableExists(self._name(table))

    def register(self, table: str, layout: Layout) -> None:
        name, by, comments = self._name(table), layout.partitioned_by, _fitted(layout.comments)
        if layout.view:
            query = sqlglot.parse_one(layout.view, "duckdb")
            for source in query.find_all(exp.Table):
                source.set("db", exp.to_identifier(self._database))
            assert isinstance(query, exp.Query)
            columns = ", ".join(quoted(one) + _comment(comments.columns.get(one)) for one in query.named_selects)
            head = f"{name} ({columns}){_comment(comments.table)}" if comments else name
            self._run(f"CREATE OR REPLACE VIEW {head} AS {to_spark(query)}")
            return
        place = table if by else layout.paths.get(WHOLE, f"{table}/{NO_ROWS}")
        self._files.make(place)
        if layout.registered is None:
            # The table is external, so that its files stay.
            self._run(f"DROP TABLE IF EXISTS {name}")
            partitions = f"PARTITIONED BY ({quoted(by)})" if by else ""
            columns = ", ".join(
                f"{quoted(one)} {type_of(type)}{_comment(comments.columns.get(one))}"
                for one, type in layout.stored_columns.items()
            )
            options = f"{partitions} {self._location(place)}{_comment(comments.table)}"
            self._run(f"CREATE TABLE {name} ({columns}) USING parquet {options}")
        elif not by:
            self._run(f"ALTER TABLE {name} SET {self._location(place)}")
        if by:
            self._switch_partitions(name, by, layout.registered or {}, layout.paths)

    def remove(self, table: str, layout: Layout) -> None:
        if self.has(table):
            self._run(f"DROP {'VIEW' if layout.view else 'TABLE'} IF EXISTS {self._name(table)}")

    def alter_comments(self, table: str, layout: Layout, comments: Comments) -> bool:
        """False where the entry has to be made anew: Spark alters neither a view's columns nor a partition column."""
        name, before, after = self._name(table), _fitted(layout.comments), _fitted(comments)
        changed = [one for one in layout.columns if before.columns.get(one) != after.columns.get(one)]
        if layout.view or layout.registered is None or layout.partitioned_by in changed:
            return False
        self._run(f"ALTER TABLE {name} SET TBLPROPERTIES ('comment' = {text(after.table)})")
        for one in changed:
            self._run(f"ALTER TABLE {name} ALTER COLUMN {quoted(one)} COMMENT {text(after.columns.get(one, ''))}")
        return True

    def _switch_partitions(self, name: str, by: str, before: dict[str, str], after: dict[str, str]) -> None:
        def partition(value: str) -> str:
            return f"PARTITION ({quoted(by)} = {text(value)})"

        added = (f"{partition(value)} {self._location(after[value])}" for value in sorted(after.keys() - before.keys()))
        while some := list(islice(added, _PARTITIONS_A_STATEMENT)):
            self._run(f"ALTER TABLE {name} ADD IF NOT EXISTS {' '.join(some)}")
        for value in sorted(before.keys() & after.keys()):
            if before[value] != after[value]:
                self._run(f"ALTER TABLE {name} {partition(value)} SET {self._location(after[value])}")
        if gone := sorted(before.keys() - after.keys()):
            self._run(f"ALTER TABLE {name} DROP IF EXISTS {', '.join(map(partition, gone))}")

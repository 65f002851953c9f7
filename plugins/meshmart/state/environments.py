"""An environment: some DW and DM tables with a state of their own, beside production's in the same warehouse."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import sqlglot
from sqlglot import exp

from meshmart.core.column_types import Columns
from meshmart.core.errors import MeshmartError
from meshmart.core.fingerprints import fingerprint
from meshmart.core.statements import Sql, Staged, among, sql
from meshmart.core.suggestions import suggestion
from meshmart.engines.base import Query, Row, Shape, Warehouse
from meshmart.engines.comments import Comments
from meshmart.engines.redirection import as_given, redirect, tree_naming
from meshmart.state.ledger import Batch, Ledger
from meshmart.state.migrations import stored_version
from meshmart.state.schema import FORMAT_VERSION, META

_NAME = r"[a-z][a-z0-9]*(?:_[a-z0-9]+)*"
_LONGEST_NAME = 24
_LONGEST_TABLE = 63
_STORED = re.compile(rf"(?:meta_)?env_({_NAME})__.+")
_FIRST_BATCH = 10**15
"""An environment numbers its batches from here, so that none has a number that production will use."""
_BUILT = ("dw_", "dm_")
RECORDS = [table for table, shape in META.items() if "table_name" in shape.columns]
"""The meta_* tables whose rows are each about one table."""


def stored_name(environment: str, table: str) -> str:
    """That of a meta_* table begins alike, as an engine may keep those elsewhere."""
    name = f"meta_env_{environment}__{table.removeprefix('meta_')}" if table in META else f"env_{environment}__{table}"
    return name if len(name) <= _LONGEST_TABLE else f"{name[: _LONGEST_TABLE - 9]}_{fingerprint(table)[:8]}"


def environments_in(production: Warehouse) -> list[str]:
    """An environment's meta_table is made first and dropped last, so a crash hides none."""
    found = filter(None, map(_STORED.fullmatch, production.tables()))
    return sorted(match[1] for match in found if match[0] == stored_name(match[1], "meta_table"))


def verify_name(name: str) -> None:
    if not re.fullmatch(_NAME, name) or len(name) > _LONGEST_NAME:
        raise MeshmartError(
            f"'{name}' cannot name an environment. Give up to {_LONGEST_NAME} small letters, digits and single "
            "underscores, starting with a letter, such as dev or pr_12."
        )


@dataclass(frozen=True)
class Summary:
    name: str
    tables: list[str]
    last_run: datetime | None


class Environment(Warehouse):
    """Reads its own tables in place of production's. Each write goes to a name of its own, or is refused.

    A meta_* table reads as production's rows about the tables that it borrows, with its own about the rest.
    """

    def __init__(self, production: Warehouse, name: str, own: set[str] | None = None) -> None:
        self._production, self.name, self.stage = production, name, production.stage
        if own is None:
            listed = sql("SELECT table_name FROM {states}", states=stored_name(name, "meta_table"))
            own = {table for (table,) in production.state.rows(listed)}
        self.own = own
        """The tables and checkpoints that have a state here, built or not."""

    @classmethod
    def find(cls, production: Warehouse, name: str) -> "Environment":
        if name not in (names := environments_in(production)):
            verify_name(name)
            advice = suggestion(name, names) if names else f"Make it: meshmart run --env {name}"
            raise MeshmartError(f"There is no environment {name}. {advice}")
        return cls(production, name)

    @classmethod
    def open(cls, production: Warehouse, name: str) -> "Environment":
        if not (found := cls.find(production, name)).is_usable:
            raise MeshmartError(
                f"The environment {name} is unfinished, or an older meshmart made it. Run: meshmart run --env {name}"
            )
        return found

    @classmethod
    def create(cls, production: Warehouse, name: str) -> "Environment":
        """Gives the one that exists, unless that is of no use."""
        verify_name(name)
        if stored_version(production) != FORMAT_VERSION:
            raise MeshmartError(
                "The warehouse is in an older stored format, and an environment cannot upgrade it. "
                "Load production once with this meshmart."
            )
        if name in environments_in(production):
            if (found := cls(production, name)).is_usable:
                return found
            found.destroy()
        for table in ("meta_table", *RECORDS, "meta_format"):
            production.create_table(stored_name(name, table), META[table])
        made = cls(production, name)
        with made.transaction():
            Ledger(made).save_batch(Batch(_FIRST_BATCH, "", "", note="the environment is made"))
            made.execute(sql("INSERT INTO meta_format VALUES ({version})", version=FORMAT_VERSION))
        return made

    @property
    def is_usable(self) -> bool:
        """It follows from production and a project, so it is made anew rather than migrated."""
        if (table := stored_name(self.name, "meta_format")) not in self._production.tables():
            return False
        return bool(self._production.state.value(sql("SELECT version FROM {t}", t=table)) == FORMAT_VERSION)

    @property
    def built(self) -> list[str]:
        """Its DW and DM tables, with those that have failed to be built."""
        return sorted(table for table in self.own if table.startswith(_BUILT))

    @property
    def stored_tables(self) -> list[str]:
        """All that it has made, by their names in the warehouse, with its meta_table last."""
        present, last = self._production.tables(), stored_name(self.name, "meta_table")
        records = sorted(table for table in present - {last} if table.startswith(f"meta_env_{self.name}__"))
        return [*(table for table in map(self._stored, self.built) if table in present), *records, last]

    def summary(self) -> Summary:
        query = sql("SELECT MAX(ended_at) FROM {log}", log=self._stored("meta_run_log"))
        return Summary(self.name, self.built, self._production.state.value(query) if self.is_usable else None)

    def destroy(self) -> None:
        self.drop_table("meta_format")
        for table in self.stored_tables:
            self._production.drop_table(table)

    def verify_free(self, table: str) -> None:
        if (stored := stored_name(self.name, table)) in self._production.tables():
            raise MeshmartError(
                f"The warehouse has a table or view {stored} that meshmart did not make. "
                "Rename it, or give the environment another name."
            )

    def _stored(self, table: str) -> str:
        if table not in META and not (table in self.own and table.startswith(_BUILT)):
            raise MeshmartError(f"The environment {self.name} cannot write to {table}, which is production's.")
        return stored_name(self.name, table)

    def _source_of(self, table: str) -> str | None:
        if table not in RECORDS:
            return self._stored(table) if table in self.built else None
        return sql(
            "SELECT {names} FROM {table} WHERE NOT {is_own} UNION ALL SELECT {names} FROM {own}",
            names=META[table].columns,
            table=table,
            is_own=among("table_name", sorted(self.own)),
            own=self._stored(table),
        )

    def _redirected(self, query: Query) -> Query:
        if not (tree := tree_naming(query, {*RECORDS, *self.built})):
            return query
        if not isinstance(tree, exp.Describe) or not isinstance(tree.this, exp.Table):
            redirect(tree.this if isinstance(tree, exp.Describe) else tree, self._source_of)
        elif tree.this.name in self.built:
            tree.set("this", exp.table_(self._stored(tree.this.name), quoted=True))
        return as_given(tree, query)

    @cached_property
    def state(self) -> Warehouse:
        apart = self._production.state
        return self if apart is self._production else Environment(apart, self.name, self.own)

    def tables(self) -> set[str]:
        present = self._production.tables()
        borrowed = {table for table in present - self.own if not _STORED.fullmatch(table)}
        return borrowed | {table for table in self.built if self._stored(table) in present}

    def query(self, query: Query) -> tuple[list[str], Iterator[Row]]:
        if isinstance(query, exp.Show):
            if query.name.upper() != "TABLES":
                raise MeshmartError("Beside a SELECT, an environment answers SHOW TABLES and DESCRIBE.")
            return ["name"], ((table,) for table in sorted(self.tables()))
        return self._production.query(self._redirected(query))

    def rows(self, query: Query) -> list[Row]:
        return self._production.rows(self._redirected(query))

    def pull(self, query: Query, columns: Columns) -> Staged:
        return self._production.pull(self._redirected(query), columns)

    def share(self, staged: Staged, columns: Columns, is_key: bool = True) -> Staged:
        return self._production.share(staged, columns, is_key)

    def slices_for(self, table: str) -> int:
        return self._production.slices_for(self._stored(table) if table in self.built else table)

    def verify_select(self, query: exp.Expr) -> None:
        self._production.verify_select(query)

    def transaction(self) -> AbstractContextManager[None]:
        return self._production.transaction()

    def execute(self, statement: Sql) -> None:
        tree = sqlglot.parse_one(statement, "duckdb")
        if not isinstance(tree, exp.Insert | exp.Delete | exp.Update):
            raise MeshmartError(f"The environment {self.name} only changes the rows of its own tables.")
        for table in tree.find_all(exp.Table):
            table.replace(exp.table_(self._stored(table.name), alias=table.alias or None, quoted=True))
        self._production.execute(Sql(tree.sql("duckdb")))

    def append(self, table: str, rows: Sql, columns: Columns, order: Sequence[str] = ()) -> None:
        self._production.append(self._stored(table), rows, columns, order)

    def remove(self, table: str, keys: Staged, key: Columns) -> None:
        self._production.remove(self._stored(table), keys, key)

    def create_table(self, table: str, shape: Shape) -> None:
        self._production.create_table(self._stored(table), shape)

    def replace_table(self, table: str, shape: Shape, rows: Sql) -> None:
        self._production.replace_table(self._stored(table), shape, rows)

    def drop_table(self, table: str) -> None:
        self._production.drop_table(self._stored(table))

    def rename_table(self, old: str, new: str) -> None:
        self._production.rename_table(self._stored(old), self._stored(new))

    def comment(self, table: str, comments: Comments) -> bool:
        return self._production.comment(self._stored(table), comments)

    def add_index(self, table: str, columns: Sequence[str]) -> None:
        """Production's tables do without."""
        if table in self.built:
            self._production.add_index(self._stored(table), columns)


def summaries(production: Warehouse) -> list[Summary]:
    return [Environment(production, name).summary() for name in environments_in(production)]

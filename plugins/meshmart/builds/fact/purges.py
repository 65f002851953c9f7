"""A joined table's rows as they were when a fact's own row was purged."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from meshmart.core.statements import TRUE, Sql, matching, sql
from meshmart.state.ledger import LIVE, Batch, Ledger
from meshmart.state.tables import TableState

MINUTE = timedelta(minutes=1)


def _of_load(read: Batch) -> Sql:
    return sql("COALESCE(load_id, run_id) = {load:value}", load=read.load_id or read.run_id)


def read_before(ledger: Ledger, read: Batch, where: Sql = TRUE) -> Batch | None:
    """A load may read a live table twice, by its binlog and by query, and that counts as one look."""
    is_same_look = sql("origin = {live:value} AND {load}", live=LIVE, load=_of_load(read))
    earlier = sql("stamp < {stamp} AND {where}", stamp=read.stamp, where=where)
    return ledger.last_read(read.table_name, sql("{earlier} AND NOT ({same})", earlier=earlier, same=is_same_look)) or (
        ledger.last_read(read.table_name, earlier)
    )


@dataclass(frozen=True)
class Purge:
    """Deletions that one read found, and that the binlog, if it brought them, puts in one minute."""

    read: Batch
    last_seen: Batch
    """The read before."""
    minute: datetime | None

    @property
    def time(self) -> datetime:
        assert self.read.stamp is not None
        return self.minute or self.read.stamp

    def preceded(self, ledger: Ledger, table: str, hours: float) -> str:
        """A template for the condition that the ODS row `{0}` of a joined table was there before the purge began."""
        first = "SELECT MIN(stamp) FROM meta_batch WHERE table_name = {table:value} AND status = 'accepted'"
        # Nothing is known of a table before its first read.
        first_stamp = ledger.warehouse.value(sql(first, table=table)) or datetime.min
        if hours:
            began = min(self.time - timedelta(hours=hours), self.last_seen.stamp or self.time)
            return sql(
                "(COALESCE({{0}}._changed_at, {{0}}._stamp) <= {began} OR {{0}}._stamp <= {first})",
                began=began,
                first=first_stamp,
            )
        # A run that finds an undated export unchanged has seen its rows too, and leaves no read.
        is_undated = self.read.origin == LIVE and self.read.digest
        load = sql("NOT {load}", load=_of_load(self.read)) if is_undated else _of_load(self.last_seen)
        alongside = ledger.last_read(table, sql("{load} AND stamp < {stamp}", load=load, stamp=self.read.stamp))
        stamp = max([first_stamp, *(one.stamp for one in (self.last_seen, alongside) if one and one.stamp)])
        if not self.minute:
            return sql("{{0}}._stamp <= {stamp}", stamp=stamp)
        return sql(
            """({{0}}._stamp <= {stamp} OR {{0}}._changed_at < {before}
                OR ({{0}}._changed_at < {after} AND {{0}}._op = 'upsert'))""",
            stamp=stamp,
            before=self.minute - MINUTE,
            after=self.minute + MINUTE,
        )


def rows_then(table: str, state: TableState, preceded: str, undeleted_since: datetime | None = None) -> Sql:
    """What the table's `_current` view showed, but for the deletions since a time."""
    ends = sql("COALESCE(n._changed_at, n._stamp) < {since}", since=undeleted_since) if undeleted_since else TRUE
    return sql(
        """SELECT {columns:o} FROM {table} AS o WHERE o._op = 'upsert' AND {ours} AND NOT EXISTS (
               SELECT 1 FROM {table} AS n WHERE {same} AND n._stamp > o._stamp AND {theirs}
                                            AND (n._op = 'upsert' OR (n._op = 'delete' AND {ends})))""",
        columns=state.columns,
        table=table,
        ours=Sql(preceded.format("o")),
        theirs=Sql(preceded.format("n")),
        same=matching(state.key, "n", "o"),
        ends=ends,
    )


def first_rows(table: str, state: TableState) -> Sql:
    """Each key's first readable row, which no later read changes."""
    return sql(
        """SELECT {columns:o} FROM {table} AS o WHERE o._op = 'upsert' AND NOT EXISTS (
               SELECT 1 FROM {table} AS n WHERE {same} AND n._stamp < o._stamp AND n._op = 'upsert')""",
        columns=state.columns,
        table=table,
        same=matching(state.key, "n", "o"),
    )

"""Follows a table in the source's binlog."""

import logging
from collections.abc import Callable, Iterator
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.business_time import TICK
from meshmart.core.errors import BlockedError, SourceError
from meshmart.core.scratch import spool
from meshmart.loads.drift import Plan, declared_sources
from meshmart.loads.landing import Landing, load_fingerprint
from meshmart.loads.polling import LogRound, Polling
from meshmart.loads.reads import Read
from meshmart.loads.stamps import last_live_stamp, refuse_future_reads, source_time
from meshmart.project.graph import Project
from meshmart.project.settings import DAILY_FLOW, MAIN_SOURCE
from meshmart.project.shards import ORIGIN
from meshmart.project.steps import Step
from meshmart.project.tables import ChangingTable
from meshmart.sources.database import DatabaseSource
from meshmart.sources.mysql.binlog import CHANGED_AT, OP, Binlog, BinlogGap, Capture, Position
from meshmart.state.ledger import LIVE
from meshmart.state.session import Outcome
from meshmart.state.tables import ChangesState

log = logging.getLogger(__name__)


def is_logged(project: Project, step: Step) -> bool:
    """Only the live loop's tables are followed, and of its sources only the main one need have a binlog."""
    table = step.declaration
    # The log does not say which of a keyless table's equal rows it means.
    if not isinstance(table, ChangingTable) or table.keyless:
        return False
    return (table.flow, table.connection) == (DAILY_FLOW, MAIN_SOURCE) and project.settings.live.capture == "binlog"


class Follower:
    """`needs_full_read` says that the log does not tell the whole story.

    `has_other_shards` says that it does for the shards that were read before, and that the others need a query.
    """

    def __init__(self, landing: Landing, source: DatabaseSource, accept: Callable[[Read], Outcome]) -> None:
        self.landing, self.source, self.accept = landing, source, accept
        self.binlog = Binlog(source.location)
        state = landing.state().as_type(ChangesState)
        self.position = Position.parse(state.position) if state.position else None
        self.needs_full_read = state.needs_full_read or not self.position
        is_as_before = state.fingerprint == load_fingerprint(landing.project, landing.step)
        self.has_other_shards = False
        self.is_following = is_as_before and not self.needs_full_read

    def follow_round(self, polling: Polling) -> Iterator[Outcome]:
        """Lands one batch. A backlog takes several rounds, between which the tables below catch up."""
        if polling.is_full:
            self.binlog.verify()
        if not polling.log_round:
            project = self.landing.project
            steps = [step for step in project.steps.values() if step.layer == "ods" and is_logged(project, step)]
            polling.log_round = self._round(None, self.binlog.end(), steps)
        yield from self._land(polling.log_round, polling.log_round.taken_at)

    def catch_up(self, read: Read) -> Iterator[Outcome]:
        log_round = self._round(read.stamp, Position.parse(str(read.position)), [self.landing.step])
        while self.position and self.position != log_round.until:
            log_round.captures.clear()
            before = self.position
            yield from self._land(log_round, read.read_at or read.stamp)
            if self.position == before:
                return

    def _round(self, taken_at: datetime | None, until: Position, steps: list[Step]) -> LogRound:
        """Without `taken_at`, the source is asked the time, which is then after every change up to `until`."""
        tables = {}
        for step in steps:
            try:
                with self.source.open_for(step) as table:
                    tables[step.table], taken_at = table, taken_at or source_time(step, table)
            except SourceError:
                # Another table's own landing reports what is wrong with it.
                if step == self.landing.step:
                    raise
        assert taken_at is not None
        return LogRound(until, taken_at, tables)

    def _capture(self, start: Position, log_round: LogRound) -> Capture:
        project = self.landing.project
        if start > log_round.until and start > self.binlog.end():
            raise BinlogGap("The source's binlog ends before the place that was reached in it, so it has been reset.")
        if start not in log_round.captures:
            steps = {table: project.steps[table].declaration for table in log_round.tables}
            keys = {
                table: [declared_sources(declared)[name] for name in declared.key] for table, declared in steps.items()
            }
            log_round.captures[start] = self.binlog.read(
                start, log_round.until, log_round.tables, keys, project.settings.live.batch_rows
            )
        return log_round.captures[start]

    def _of_known_shards(self, plan: Plan, changes: pa.Table) -> pa.Table:
        if not (plan.shards.new or plan.shards.returned):
            return changes
        if plan.origin not in self.landing.table.key:
            raise BinlogGap("Rows that leave a shard in the binlog may have moved to the new one.")
        return changes.filter(pc.is_in(changes[ORIGIN], pa.array(plan.shards.before.present, pa.string())))

    def _land(self, log_round: LogRound, read_at: datetime) -> Iterator[Outcome]:
        landing, name = self.landing, self.landing.step.table
        assert self.position is not None
        if name not in log_round.tables:
            log_round = self._round(log_round.taken_at, log_round.until, [landing.step])
        if (last := last_live_stamp(landing)) > log_round.taken_at:
            # Another run may have landed the table since the round began, so the clock is asked again.
            refuse_future_reads(landing, self._round(None, log_round.until, [landing.step]).taken_at)
        plan = landing.plan(log_round.tables[name].layout, log_round.taken_at)
        self.has_other_shards = plan.shards.has_changed
        try:
            capture = self._capture(self.position, log_round)
            changes = self._of_known_shards(plan, capture.changes[name]).select([*plan.sources, OP, CHANGED_AT])
            rows = spool(path := landing.folder / "log.parquet", changes.schema, changes.to_batches())
            # Behind the log's end, the table is only as fresh as the last change that was read.
            reached = (
                log_round.taken_at
                if capture.end >= log_round.until
                else changes[CHANGED_AT][-1].as_py()
                if rows
                else datetime.min
            )
            stamp = max(min(reached, log_round.taken_at), last + (rows + 1) * TICK)
            known = {(name, origin) for origin in plan.shards.before.present}
            self.needs_full_read |= name in capture.unclear or bool(known & capture.unclear_shards)
            read = Read(
                path,
                rows,
                plan,
                stamp,
                LIVE,
                is_whole=False,
                is_log=True,
                position=str(capture.end),
                needs_full_read=self.needs_full_read,
                read_at=read_at if read_at > stamp else None,
            )
            yield self.accept(read)
            self.position = capture.end
        except (BinlogGap, BlockedError) as trouble:
            # A log cannot be corrected, so a blocked batch would stay blocked. The table as it is now may pass.
            self.needs_full_read, self.position = True, None
            log.warning("%s is read whole, and changes in between have no time of their own: %s", name, trouble)
            yield Outcome(name, note=f"read whole, because: {trouble}")

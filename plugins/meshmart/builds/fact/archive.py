"""The facts of a shop that purges: rows deleted more than `void_days` after their date, as they were before.

A key may be deleted, come back and be deleted again, so the unit here is a life: a key's rows up to a deletion.
"""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING

from meshmart.builds.fact.purges import Purge, first_rows, read_before, rows_then
from meshmart.builds.fact.stream import dated, pull_stream
from meshmart.core.business_time import TICK
from meshmart.core.column_types import TIMESTAMP
from meshmart.core.statements import TRUE, Sql, among, any_of, matching, sql
from meshmart.project.readable import audit_columns
from meshmart.project.steps import CURRENT

if TYPE_CHECKING:
    from meshmart.builds.fact.build import FactBuild

FEW_FACTS = 10
"""So many may change together by chance."""
_LOOK_BACK = timedelta(hours=1)
_AUDIT = audit_columns("incremental")
_LIFE = ["_life", "_alive", "_found_in", "_deleted_on", "_is_timed", "_back_in", "_is_in_source"]

# A deletion that the same read undoes is an edit, as it is to a query.
_LIVES = """
    SELECT {key}, row_number() OVER (PARTITION BY {key} ORDER BY _stamp DESC) AS _life, _alive, _batch AS _found_in,
           CAST({deleted_at} AS DATE) AS _deleted_on, _changed_at IS NOT NULL AS _is_timed, _back_in, _is_in_source,
           date_trunc('minute', _changed_at) AS _minute
    FROM (SELECT *, lag(_op) OVER w AS _op_before, lag(_stamp) OVER w AS _alive, lead(_batch) OVER w AS _back_in,
                 first_value(_op) OVER (PARTITION BY {key} ORDER BY _stamp DESC) = 'upsert' AS _is_in_source
          FROM stage_events WINDOW w AS (PARTITION BY {key} ORDER BY _stamp))
    WHERE _op = 'delete' AND _op_before = 'upsert' AND _back_in IS DISTINCT FROM _batch"""


class Archive:
    """Its questions are for the fact's checks to ask."""

    def __init__(self, build: "FactBuild", driver: str, void_days: int) -> None:
        self.build, self.driver, self.void_days = build, driver, void_days
        self.stage, self.warehouse, self.ledger = build.stage, build.warehouse, build.session.ledger
        self.key, self.day = build.key, build.table.date_column
        self.columns = [*build.fact.dated, "_unfit"]
        self.joined = [table for table in build.current_tables if table != driver]
        self.is_empty = True
        self.outages: dict[date, tuple[date, int]] = {}
        """By the day that found deletions on either side of the limit: the earliest day of those, and their number."""
        self.split: tuple[int, int] | None = None
        """Facts that lost joined rows just before their purge, and the hours that would take those in."""

    @property
    def rows(self) -> Sql:
        """The last purged life of each key that is not in the source."""
        return sql(
            """SELECT {columns} FROM (SELECT *, MIN(_life) OVER (PARTITION BY {key}) AS _last FROM stage_purged)
               WHERE _life = _last AND NOT _is_in_source""",
            columns=self.columns,
            key=self.key,
        )

    def collect(self, is_whole: bool) -> int:
        """Makes stage_purged, for all keys or those in stage_source_keys. Returns the number of its rows."""
        if not self._pull_lives(is_whole):
            return 0
        if self.joined:
            self._leave_out_voids()
            groups = "SELECT DISTINCT _found_in, _minute, _life FROM stage_lives"
            for batch_id, minute, life in self.stage.rows(sql(groups)):
                self._add_with_joined_rows(self._purge(batch_id, minute), life)
        else:
            for life in self._life_numbers():
                self._add(self._evaluated(sql("_life = {life}", life=life), {}))
        if self.is_empty:
            return 0
        rows = self._judge_outages()
        self.is_empty = not rows
        return rows

    def find_reused_keys(self, standing: Sql) -> None:
        """Makes stage_reused: purged keys that came back since the last batch, and not as they were."""
        reused = """SELECT {key} FROM (SELECT {stream} FROM stage_purged WHERE _back_in > {used} AND {day} IS NOT NULL
                                       EXCEPT SELECT {stream} FROM ({standing}))"""
        stream, used = self.build.fact.stream, self.build.used(self.driver)
        self.stage.create(
            "stage_reused", sql(reused, key=self.key, stream=stream, used=used, day=self.day, standing=standing)
        )

    def _pull_lives(self, is_whole: bool) -> int:
        key = self.build.states[self.driver].key
        events = sql(
            """SELECT {key:o}, {audit:o} FROM (
                   SELECT DISTINCT {key:d} FROM {ods} AS d {chosen} WHERE d._op = 'delete'
               ) AS gone JOIN {ods} AS o ON {on} WHERE o._op <> 'unknown'""",
            key=key,
            audit=_AUDIT,
            ods=self.driver,
            chosen=sql("" if is_whole else "JOIN stage_source_keys AS k ON {on}", on=matching(key, "d", "k")),
            on=matching(key, "o", "gone"),
        )
        if not self.warehouse.pull("stage_events", events, self.key | _AUDIT):
            return 0
        deleted_at = self.build.session.clock.local(sql("COALESCE(_changed_at, _stamp)"))
        return self.stage.create("stage_lives", sql(_LIVES, key=self.key, deleted_at=deleted_at))

    def _life_numbers(self) -> list[int]:
        return [life for (life,) in self.stage.rows(sql("SELECT DISTINCT _life FROM stage_lives"))]

    def _evaluated(self, chosen: Sql, joined: Mapping[str, Sql]) -> Sql:
        """The stream over the last rows of some lives, at most one of each key."""
        build, state = self.build, self.build.states[self.driver]
        lives = sql("FROM stage_lives WHERE {chosen}", chosen=chosen)
        last_key = {name: state.columns[name] for name in state.key} | {"_stamp": TIMESTAMP}
        named = "FROM (SELECT {key}, _alive FROM ({lives})) AS k ({theirs})"
        self.stage.create("stage_last", sql(named, key=self.key, lives=lives, theirs=last_key))
        self.warehouse.share("stage_last", last_key)
        last_rows = sql(
            "SELECT {columns:o} FROM stage_last AS k JOIN {ods} AS o ON {on}",
            columns=state.columns,
            ods=self.driver,
            on=matching(last_key, "o", "k"),
        )
        views = {table + CURRENT: rows for table, rows in {self.driver: last_rows, **joined}.items()}
        pull_stream(self.warehouse, "stage_ended", build.stream_over(views), build.fact.stream)
        rows = sql(
            "SELECT s.*, {life:l} FROM stage_ended AS s JOIN ({lives}) AS l ON {on}",
            life=_LIFE,
            lives=lives,
            on=matching(self.key, "s", "l"),
        )
        return dated(build.table, build.fact.stream, build.session.clock, rows, _LIFE)

    @property
    def _is_void(self) -> Sql:
        """A row without a usable date is not known to be, so it stays in the quarantine."""
        return sql("COALESCE({day} >= _deleted_on - {days}, false)", day=self.day, days=self.void_days)

    def _add(self, rows: Sql) -> None:
        late = sql("FROM ({rows}) WHERE NOT {is_void}", rows=rows, is_void=self._is_void)
        (self.stage.create if self.is_empty else self.stage.insert)("stage_purged", late)
        self.is_empty = False

    def _leave_out_voids(self) -> None:
        """Voids come all day long, and a query for each read that found one would be far too many."""
        first = {table: first_rows(table, self.build.states[table]) for table in self.joined}
        for life in self._life_numbers():
            voids = "SELECT {key}, _life FROM ({rows}) GROUP BY {key}, _life HAVING bool_and({is_void})"
            rows = self._evaluated(sql("_life = {life}", life=life), first)
            self.stage.create(
                "stage_lives",
                sql(
                    "SELECT l.* FROM stage_lives AS l ANTI JOIN ({voids}) AS v ON {on}",
                    voids=sql(voids, key=self.key, rows=rows, is_void=self._is_void),
                    on=matching([*self.key, "_life"], "l", "v"),
                ),
            )

    def _purge(self, batch_id: int, minute: datetime | None) -> Purge:
        (read,) = self.ledger.batches(among("batch_id", [batch_id]))
        return Purge(read, read_before(self.ledger, read) or read, minute)

    def _add_with_joined_rows(self, purge: Purge, life: int) -> None:
        build = self.build
        chosen = sql(
            "_found_in = {batch} AND {minute} AND _life = {life}",
            batch=purge.read.batch_id,
            minute=sql("_minute = {minute}" if purge.minute else "_minute IS NULL", minute=purge.minute),
            life=life,
        )
        preceded = {table: purge.preceded(self.ledger, table, build.table.purge_hours) for table in self.joined}

        def evaluated(undeleted_since: datetime | None = None) -> Sql:
            rows = {one: rows_then(one, build.states[one], preceded[one], undeleted_since) for one in self.joined}
            return self._evaluated(chosen, rows)

        self._add(evaluated())
        if build.table.purge_hours or purge.read.batch_id <= build.used(self.driver):
            return
        lives = self.stage.count(sql("FROM stage_lives WHERE {chosen}", chosen=chosen))
        if lives > FEW_FACTS:
            since = min(purge.last_seen.stamp or purge.time, purge.time) - _LOOK_BACK
            differing = sql(
                """SELECT DISTINCT {key} FROM (SELECT {columns} FROM ({rows}) WHERE NOT {is_void}
                                               EXCEPT SELECT {columns} FROM stage_purged)""",
                key=self.key,
                columns=self.columns,
                rows=evaluated(since),
                is_void=self._is_void,
            )
            if (facts := self.stage.count(differing)) > max(FEW_FACTS, lives / 2):
                self.split = facts, -((since - purge.time) // timedelta(hours=1))

    def _judge_outages(self) -> int:
        """A query shows only that a row went since the last read that would have missed it."""
        build, clock, voided = self.build, self.build.session.clock, []
        newest = """SELECT _found_in, MAX(_deleted_on), MAX({day}) FROM stage_purged
                    WHERE NOT _is_timed GROUP BY _found_in"""
        for batch_id, found_on, last_day in self.stage.rows(sql(newest, day=self.day)):
            (read,) = self.ledger.batches(among("batch_id", [batch_id]))
            seen = read_before(self.ledger, read, self._sees_voids)
            since = clock.day_of(seen.stamp + TICK) if seen and seen.stamp else date.min + timedelta(self.void_days)
            if not last_day or (since - last_day).days > self.void_days:
                continue
            straddles = sql(
                "_found_in = {batch} AND NOT _is_timed AND {day} >= greatest({since}, CAST({alive} AS DATE)) - {days}",
                batch=batch_id,
                day=self.day,
                since=since,
                alive=clock.local(sql("_alive")),
                days=self.void_days,
            )
            answer = build.table.outages.get(found_on)
            if answer == "voided":
                voided.append(sql("COALESCE({straddles}, false)", straddles=straddles))
            elif not answer and (rows := self.stage.count(sql("FROM stage_purged WHERE {s}", s=straddles))):
                self.outages[found_on] = since, rows + self.outages.get(found_on, (since, 0))[1]
        return self.stage.create("stage_purged", sql("FROM stage_purged WHERE NOT {voided}", voided=any_of(voided)))

    @property
    def _sees_voids(self) -> Sql:
        """Which reads do. A live loop's round by cursor compares only the newest rows."""
        if self.build.session.run.project.settings.live.capture == "binlog":
            return TRUE
        return sql("(is_whole OR COALESCE(load_id, run_id) = run_id)")

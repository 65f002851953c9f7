"""The facts of a shop that purges: rows deleted more than `void_days` after their date, as they were before.

A key may be deleted, come back and be deleted again, so the unit here is a life: a key's rows up to a deletion.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime, timedelta

from meshmart.builds.fact.inputs import FactInputs
from meshmart.builds.fact.purges import Purge, first_rows, read_before, rows_then
from meshmart.builds.fact.stream import dated, pull_stream
from meshmart.core.business_time import TICK
from meshmart.core.column_types import TIMESTAMP
from meshmart.core.statements import TRUE, Sql, Staged, among, any_of, matching, sql
from meshmart.project.readable import audit_columns
from meshmart.project.steps import CURRENT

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
          FROM {events} WINDOW w AS (PARTITION BY {key} ORDER BY _stamp))
    WHERE _op = 'delete' AND _op_before = 'upsert' AND _back_in IS DISTINCT FROM _batch"""


def _of_life(lives: Staged, life: int) -> Sql:
    return sql("FROM {lives} WHERE _life = {life}", lives=lives, life=life)


class Archive:
    """Its questions are for the fact's checks to ask."""

    def __init__(self, inputs: FactInputs, driver: str, void_days: int) -> None:
        self.inputs, self.driver, self.void_days = inputs, driver, void_days
        self.stage, self.warehouse, self.ledger = inputs.stage, inputs.warehouse, inputs.session.ledger
        self.key, self.day = inputs.key, inputs.table.date_column
        self.columns = [*inputs.fact.dated, "_unfit"]
        self.joined = [table for table in inputs.current_tables if table != driver]
        self.purged: Staged | None = None
        """The purged lives as facts, if `collect` has found any."""
        self.reused: Staged | None = None
        self.outages: dict[date, tuple[date, int]] = {}
        """By the day that found deletions on either side of the limit: the earliest day of those, and their number."""
        self.split: tuple[int, int] | None = None
        """Facts that lost joined rows just before their purge, and the hours that would take those in."""

    @property
    def rows(self) -> Sql:
        """The last purged life of each key that is not in the source."""
        return sql(
            """SELECT {columns} FROM (SELECT *, MIN(_life) OVER (PARTITION BY {key}) AS _last FROM {purged})
               WHERE _life = _last AND NOT _is_in_source""",
            columns=self.columns,
            key=self.key,
            purged=self.purged,
        )

    def collect(self, source_keys: Staged | None) -> bool:
        """Finds the purged lives of all keys, or of those in a shared table. Returns whether there are any."""
        if not (lives := self._lives(source_keys)):
            return False
        if self.joined:
            lives = self._without_voids(lives)
            groups = sql("SELECT DISTINCT _found_in, _minute, _life FROM {lives}", lives=lives)
            for batch_id, minute, life in self.stage.rows(groups):
                self._add_with_joined_rows(lives, self._purge(batch_id, minute), life)
        else:
            for life in self._life_numbers(lives):
                with self._evaluated(_of_life(lives, life), {}) as rows:
                    self._add(rows)
        purged = self._judge_outages(self.purged) if self.purged else None
        self.purged = purged if purged and purged.count else None
        return self.purged is not None

    def find_reused_keys(self, standing: Sql) -> None:
        """Purged keys that came back since the last batch, and not as they were."""
        reused = sql(
            """SELECT {key} FROM (SELECT {stream} FROM {purged} WHERE _back_in > {used} AND {day} IS NOT NULL
                                  EXCEPT SELECT {stream} FROM ({standing}))""",
            key=self.key,
            stream=self.inputs.fact.stream,
            purged=self.purged,
            used=self.inputs.used(self.driver),
            day=self.day,
            standing=standing,
        )
        self.reused = self.stage.create(reused)

    def _lives(self, source_keys: Staged | None) -> Staged | None:
        key = self.inputs.states[self.driver].key
        events = sql(
            """SELECT {key:o}, {audit:o} FROM (
                   SELECT DISTINCT {key:d} FROM {ods} AS d {chosen} WHERE d._op = 'delete'
               ) AS gone JOIN {ods} AS o ON {on} WHERE o._op <> 'unknown'""",
            key=key,
            audit=_AUDIT,
            ods=self.driver,
            chosen=sql("JOIN {keys} AS k ON {on}" if source_keys else "", keys=source_keys, on=matching(key, "d", "k")),
            on=matching(key, "o", "gone"),
        )
        if not (pulled := self.warehouse.pull(events, self.key | _AUDIT)).count:
            return None
        deleted_at = self.inputs.session.clock.local(sql("COALESCE(_changed_at, _stamp)"))
        lives = self.stage.create(sql(_LIVES, events=pulled, key=self.key, deleted_at=deleted_at))
        return lives if lives.count else None

    def _life_numbers(self, lives: Staged) -> list[int]:
        return [life for (life,) in self.stage.rows(sql("SELECT DISTINCT _life FROM {lives}", lives=lives))]

    @contextmanager
    def _evaluated(self, lives: Sql, joined: Mapping[str, Sql]) -> Iterator[Sql]:
        """The stream over the last rows of some lives, at most one of each key."""
        inputs, state = self.inputs, self.inputs.states[self.driver]
        last_key = {name: state.columns[name] for name in state.key} | {"_stamp": TIMESTAMP}
        named = "FROM (SELECT {key}, _alive FROM ({lives})) AS k ({theirs})"
        last = self.stage.create(sql(named, key=self.key, lives=lives, theirs=last_key))
        last_rows = sql(
            "SELECT {columns:o} FROM {last} AS k JOIN {ods} AS o ON {on}",
            columns=state.columns,
            last=self.warehouse.share(last, last_key),
            ods=self.driver,
            on=matching(last_key, "o", "k"),
        )
        views = {table + CURRENT: rows for table, rows in {self.driver: last_rows, **joined}.items()}
        ended = pull_stream(self.warehouse, inputs.stream_over(views), inputs.fact.stream)
        rows = sql(
            "SELECT s.*, {life:l} FROM {ended} AS s JOIN ({lives}) AS l ON {on}",
            life=_LIFE,
            ended=ended,
            lives=lives,
            on=matching(self.key, "s", "l"),
        )
        yield dated(inputs.table, inputs.fact.stream, inputs.session.clock, rows, _LIFE)
        self.stage.drop(ended)
        self.stage.drop(last)

    @property
    def _is_void(self) -> Sql:
        """A row without a usable date is not known to be, so it stays in the quarantine."""
        return sql("COALESCE({day} >= _deleted_on - {days}, false)", day=self.day, days=self.void_days)

    def _add(self, rows: Sql) -> None:
        late = sql("FROM ({rows}) WHERE NOT {is_void}", rows=rows, is_void=self._is_void)
        self.purged = self.stage.insert(self.purged, late) if self.purged else self.stage.create(late)

    def _without_voids(self, lives: Staged) -> Staged:
        """Voids come all day long, and a query for each read that found one would be far too many."""
        first = {table: first_rows(table, self.inputs.states[table]) for table in self.joined}
        for life in self._life_numbers(lives):
            with self._evaluated(_of_life(lives, life), first) as rows:
                voids = "SELECT {key}, _life FROM ({rows}) GROUP BY {key}, _life HAVING bool_and({is_void})"
                others = sql(
                    "SELECT l.* FROM {lives} AS l ANTI JOIN ({voids}) AS v ON {on}",
                    lives=lives,
                    voids=sql(voids, key=self.key, rows=rows, is_void=self._is_void),
                    on=matching([*self.key, "_life"], "l", "v"),
                )
                lives = self.stage.replace(lives, others)
        return lives

    def _purge(self, batch_id: int, minute: datetime | None) -> Purge:
        (read,) = self.ledger.batches(among("batch_id", [batch_id]))
        return Purge(read, read_before(self.ledger, read) or read, minute)

    def _add_with_joined_rows(self, lives: Staged, purge: Purge, life: int) -> None:
        inputs = self.inputs
        chosen = sql(
            "{of_life} AND _found_in = {batch} AND {minute}",
            of_life=_of_life(lives, life),
            batch=purge.read.batch_id,
            minute=sql("_minute = {minute}" if purge.minute else "_minute IS NULL", minute=purge.minute),
        )
        preceded = {table: purge.preceded(self.ledger, table, inputs.table.purge_hours) for table in self.joined}

        def joined(undeleted_since: datetime | None = None) -> dict[str, Sql]:
            return {one: rows_then(one, inputs.states[one], preceded[one], undeleted_since) for one in self.joined}

        with self._evaluated(chosen, joined()) as rows:
            self._add(rows)
        if inputs.table.purge_hours or purge.read.batch_id <= inputs.used(self.driver):
            return
        if (count := self.stage.count(chosen)) <= FEW_FACTS:
            return
        since = min(purge.last_seen.stamp or purge.time, purge.time) - _LOOK_BACK
        with self._evaluated(chosen, joined(since)) as rows:
            differing = sql(
                """SELECT DISTINCT {key} FROM (SELECT {columns} FROM ({rows}) WHERE NOT {is_void}
                                               EXCEPT SELECT {columns} FROM {purged})""",
                key=self.key,
                columns=self.columns,
                rows=rows,
                is_void=self._is_void,
                purged=self.purged,
            )
            if (facts := self.stage.count(differing)) > max(FEW_FACTS, count / 2):
                self.split = facts, -((since - purge.time) // timedelta(hours=1))

    def _judge_outages(self, purged: Staged) -> Staged:
        """A query shows only that a row went since the last read that would have missed it."""
        inputs, clock, voided = self.inputs, self.inputs.session.clock, []
        newest = """SELECT _found_in, MAX(_deleted_on), MAX({day}) FROM {purged}
                    WHERE NOT _is_timed GROUP BY _found_in"""
        for batch_id, found_on, last_day in self.stage.rows(sql(newest, purged=purged, day=self.day)):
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
            answer = inputs.table.outages.get(found_on)
            if answer == "voided":
                voided.append(sql("COALESCE({straddles}, false)", straddles=straddles))
            elif not answer and (rows := self.stage.count(sql("FROM {p} WHERE {s}", p=purged, s=straddles))):
                self.outages[found_on] = since, rows + self.outages.get(found_on, (since, 0))[1]
        return self.stage.replace(purged, sql("FROM {purged} WHERE NOT {voided}", purged=purged, voided=any_of(voided)))

    @property
    def _sees_voids(self) -> Sql:
        """Which reads do. A live loop's round by cursor compares only the newest rows."""
        if self.inputs.session.project.settings.live.capture == "binlog":
            return TRUE
        return sql("(is_whole OR COALESCE(load_id, run_id) = run_id)")

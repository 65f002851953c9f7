"""Sorts out which changed facts are restated, and why.

A row goes from its old to its new state in moves: first the edited measures, then each change in its stream, then
each master. The measures are computed again after every move, so the moves' amounts add up to the change.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import date
from functools import cached_property

from meshmart.builds.fact.inputs import FactInputs
from meshmart.builds.fact.measures import measured
from meshmart.builds.fact.restated.masters import MasterChanges
from meshmart.builds.fact.restated.steps import Step, mentions_in
from meshmart.builds.fact.restated.stream import StreamChanges
from meshmart.builds.restating.difference import IS_OLD, Pair, becomes, was
from meshmart.builds.restating.edits import MEASURE, field_of
from meshmart.builds.restating.recorder import IGNORED, ORDINARY, Change, Recorder
from meshmart.core.business_time import DAY
from meshmart.core.column_types import INTEGER, TEXT
from meshmart.core.statements import Sql, among, sql
from meshmart.project.join_tree import JoinTree
from meshmart.project.steps import table_behind
from meshmart.project.tables import FACT_FLAGS
from meshmart.state.restatements.model import UNKNOWN, Cause, Move, Values, differing, text_of, together
from meshmart.state.restatements.records import staged_from_text

_STREAM, _MASTERS, _MEASURES = range(3)
_ONLY_DECIDE_PRESENCE = ("checks", "columns", "void_days", "purge_hours", "outages")


class FactRecorder(Recorder):
    build: FactInputs

    def __init__(self, build: FactInputs, change: Change, tree: JoinTree | None) -> None:
        super().__init__(build, change)
        self.tree, self.fact, self.declared = tree, build.fact, build.table
        self.today = build.session.clock.day_of(change.batch.written_at)

    def row_key(self) -> Sequence[str]:
        return self.declared.key

    @cached_property
    def first_unfinished(self) -> date:
        """A new row is late if its date had closed in a read that was taken in, also one that is gone since."""
        build, clock = self.build, self.build.session.clock
        if not build.built:
            return date.min
        inputs = [self.fact.driver] if self.fact.driver else set(map(table_behind, build.select.inputs))
        landings = {name for table in inputs for name in self.project.landings_above(table)}
        read = """SELECT MAX(stamp) FROM meta_batch
                  WHERE {ours} AND status <> 'blocked' AND stamp <= {now} AND batch_id < (
                      SELECT MAX(batch_id) FROM meta_batch WHERE table_name = {table:value} AND status = 'accepted')"""
        ours, now = among("table_name", landings), self.change.batch.written_at
        stamp = build.warehouse.value(sql(read, ours=ours, now=now, table=self.table))
        if stamp and stamp == clock.close_of(day := clock.day_of(stamp)):
            return min(self.today, day + DAY)
        # An undated export is stamped when it is read, however far its rows are behind.
        return min(self.today, max(build.built) + DAY, clock.day_of(stamp) if stamp else date.max)

    def may_restate(self) -> bool:
        if not self.change.fits:
            return True
        if (first := min(self.change.days)) >= self.today:
            return False
        replacement = self.change.replacement
        return replacement.rows > replacement.growth or first < self.first_unfinished

    def rank(self) -> Sql:
        difference, day = self.difference, self.difference.day
        readers = [one.select for one in self.project.steps.values() if one.select and self.table in one.upstream]
        # Each night's purge archives a day of facts, which restates nothing unless a table below looks at that.
        is_seen = any(mentions_in(one)["is_archived"] or one.written.is_star for one in readers)
        seen = [name for name in self.build.columns if name != "is_archived" or is_seen]
        is_finished = sql(
            "({old} < {today} OR ({new} < {first} AND NOT {waits}))",
            old=was(day) if day else sql("CASE WHEN {is_old} THEN {first} END", is_old=IS_OLD, first=date.min),
            new=becomes(day) if day else date.min,
            today=self.today,
            first=self.first_unfinished,
            waits=among(f"_new_{day}", sorted(self.build.waiting) if day else []),
        )
        return sql(
            """CASE WHEN NOT {is_seen} THEN {ignored} WHEN NOT COALESCE({is_finished}, false) THEN {ordinary}
                    WHEN {in_stream} THEN {stream} WHEN {in_masters} THEN {masters} ELSE {measures} END""",
            is_seen=difference.differs_in(seen),
            is_finished=is_finished,
            in_stream=difference.differs_in(self._of_stream),
            in_masters=difference.differs_in(self.build.columns.keys() - self.fact.measures.keys()),
            **{"ignored": IGNORED, "ordinary": ORDINARY, "stream": _STREAM, "masters": _MASTERS, "measures": _MEASURES},
        )

    def is_worth_listing(self, rank: int) -> bool:
        return rank != _MEASURES

    def business_days(self, causes: Collection[Cause]) -> list[date] | None:
        return sorted(self.summary.days) or None

    @cached_property
    def _of_stream(self) -> list[str]:
        return [*self.fact.dated, "is_archived"]

    def _edits(self, *kinds: int) -> list[Cause]:
        def kind(name: str) -> int:
            column = name.partition(".")[2]
            if name.startswith(MEASURE) or column in self.fact.measures:
                return _MEASURES
            return _MASTERS if name == "enrich" or (column and column not in self.fact.dated) else _STREAM

        return [one for one in self.change.edits if kind(field_of(one)) in kinds]

    @cached_property
    def _inputs(self) -> list[str]:
        return [table for table in self.build.changed_inputs() if self.build.used(table)]

    def _of_masters(self) -> list[Cause]:
        reads = (cause for master in self.build.masters for cause in self.sources.of_input(master.table))
        return [*self._edits(_MASTERS), *reads]

    def causes_of_class(self, rank: int) -> list[Cause]:
        causes = self._edits(_MEASURES) + (self._of_masters() if rank <= _MASTERS else [])
        if rank == _STREAM:
            causes += [*self._edits(_STREAM), *(one for table in self._inputs for one in self.sources.of_input(table))]
        return causes

    def moves(self, pairs: Sequence[Pair]) -> list[list[Move]]:
        of_stream = [pair for pair in pairs if self._differs(*pair, self._of_stream)]
        stream = StreamChanges(self.build, self.sources, self.tree, [new or old or {} for old, new in of_stream])
        both = [(old, new) for old, new in pairs if old and new]
        masters = [MasterChanges(self.build, self.sources, at, both) for at in range(len(self.build.masters))]
        paths = [self._path(old, new, stream, masters) for old, new in pairs]
        self._measure([move.row for path in paths for move in path[:-1] if move.row])
        return [self._effective(old, path) for (old, _), path in zip(pairs, paths, strict=True)]

    @staticmethod
    def _differs(old: Values | None, new: Values | None, names: Iterable[str]) -> bool:
        return not (old and new) or any(old[name] != new[name] for name in names)

    def _path(
        self, old: Values | None, new: Values | None, stream: StreamChanges, masters: Sequence[MasterChanges]
    ) -> list[Move]:
        if not (old and new):
            causes = stream.of_presence(old, new) + self._edits(_STREAM)
            if not causes or (self.build.judges_master_values and not stream.events_of(new or old or {})):
                # A row may have entered or left the quarantine by what it takes or computes.
                causes += self.causes_of_class(_STREAM)
            return [Move(together(causes or [UNKNOWN]), new)]
        steps = [Step(edits)] if (edits := self._edits(_MEASURES)) else []
        if self._differs(old, new, self._of_stream):
            edits = [one for one in self._edits(_STREAM) if field_of(one) not in _ONLY_DECIDE_PRESENCE]
            steps += stream.steps(old, new, self._of_stream, edits, self._edits(_STREAM))
        for master in masters:
            master.add_steps(steps, old, new, self._edits(_MASTERS))
        flags = {name: new[name] for name in FACT_FLAGS if old[name] != new[name]}
        if flags and not any(step.updates for step in steps):
            found = [one for master in masters for one in master.causes(old, new)]
            steps.append(Step(found or self._of_masters()))
        row, path = old, []
        for step in steps:
            path.append(Move(together(step.causes or [UNKNOWN]), row := row | step.updates))
        return [*path[:-1], Move(path[-1].causes if path else (UNKNOWN,), new)]

    def _measure(self, rows: Sequence[Values]) -> None:
        """Gives rows that were never published the measures that they would have had."""
        if not (rows and (measures := list(self.fact.measures))):
            return
        stage = self.build.stage.local
        given = {name: type for name, type in self.build.columns.items() if name not in (*measures, *FACT_FLAGS)}
        numbered = [self._as_measured(row) | {"_row": str(at)} for at, row in enumerate(rows)]
        staged = staged_from_text(stage, given | {"_row": INTEGER, "_unfit": TEXT}, numbered)
        query = sql("SELECT _row, {names} FROM ({rows})", names=measures, rows=measured(stage, self.fact, staged.rows))
        for at, *values in stage.rows(query):
            rows[at].update(zip(measures, map(text_of, values), strict=True))

    def _as_measured(self, row: Values) -> Values:
        """A stand-in's values go in after the measures."""
        for master, taken in zip(self.build.masters, self.fact.taken, strict=True):
            stand_ins = (master.stand_in(is_none) for is_none in (False, True))
            surrogate, source = next(iter(taken.items()))
            if any(one and row[surrogate] == text_of(one.get(source)) for one in stand_ins):
                row = row | dict.fromkeys(taken)
        return row

    def _effective(self, old: Values | None, path: Sequence[Move]) -> list[Move]:
        """Without the edited measures that made no difference to this row."""
        first, edits = path[0], self._edits(_MEASURES)
        if not (old and first.row and edits and first.causes == together(edits)):
            return list(path)
        changed = differing(old, first.row)
        if not changed:
            return list(path[1:] or path)
        causes = tuple(one for one in first.causes if field_of(one).partition(".")[2] in changed)
        return [Move(causes or first.causes, first.row), *path[1:]]

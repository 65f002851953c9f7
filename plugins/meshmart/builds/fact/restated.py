"""Why facts of finished dates changed.

A row goes from its old to its new state in moves: first the edited measures, then each change in its stream, then
each master. The measures are computed again after every move, so the moves' amounts add up to the change.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from sqlglot import exp

from meshmart.builds.fact.inputs import FactInputs
from meshmart.builds.fact.measures import measured
from meshmart.builds.restating.difference import IS_OLD, Pair, becomes, was
from meshmart.builds.restating.edits import MEASURE, field_of
from meshmart.builds.restating.recorder import IGNORED, ORDINARY, Change, Recorder
from meshmart.builds.restating.sources import Event, Key, Sources, part
from meshmart.core.business_time import DAY, TICK
from meshmart.core.column_types import INTEGER, TEXT
from meshmart.core.statements import Sql, among, sql
from meshmart.project.join_tree import JoinTree, Mention
from meshmart.project.selects import Select
from meshmart.project.steps import table_behind
from meshmart.project.tables import FACT_FLAGS
from meshmart.state.restatements.model import UNKNOWN, Cause, Move, Values, differing, text_of, together
from meshmart.state.restatements.records import staged_from_text

_STREAM, _MASTERS, _MEASURES = range(3)
_ONLY_DECIDE_PRESENCE = ("checks", "columns", "void_days", "purge_hours", "outages")


@dataclass
class _Step:
    causes: list[Cause]
    updates: Values = field(default_factory=dict)


def _mentions(select: Select) -> Counter[str]:
    """How often each name of a column occurs."""
    return Counter(column.name for column in select.written.find_all(exp.Column))


def _copied(select: Select, known: Mapping[str, object], table: str) -> dict[str, str]:
    """The SELECT's columns that are copies of a table's, with their names there."""
    origins = select.origins(known).items()  # type: ignore[arg-type]
    return {name: one.column for name, one in origins if one.is_copy and table_behind(one.table) == table}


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
        """A new row is late if its date had closed when the stream was last read, and was not beyond the built ones."""
        build = self.build
        if not build.built:
            return date.min
        inputs = {table_behind(name) for name in build.select.inputs}
        landings = {name for table in inputs for name in (table, *self.project.landings_above(table))}
        read = "SELECT MAX(stamp) FROM meta_batch WHERE {ours} AND status = 'accepted' AND batch_id <= {last}"
        stamp = build.warehouse.value(sql(read, ours=among("table_name", landings), last=build.state.last_batch))
        return min(self.today, max(build.built) + DAY, build.session.clock.day_of(stamp + TICK) if stamp else date.max)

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
        is_seen = any(_mentions(one)["is_archived"] or one.written.is_star for one in readers)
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
        stream = _Stream(self.build, self.sources, self.tree, [new or old or {} for old, new in of_stream])
        both = [(old, new) for old, new in pairs if old and new]
        masters = [_Master(self.build, self.sources, at, both) for at in range(len(self.build.masters))]
        paths = [self._path(old, new, stream, masters) for old, new in pairs]
        self._measure([move.row for path in paths for move in path[:-1] if move.row])
        return [self._effective(old, path) for (old, _), path in zip(pairs, paths, strict=True)]

    @staticmethod
    def _differs(old: Values | None, new: Values | None, names: Iterable[str]) -> bool:
        return not (old and new) or any(old[name] != new[name] for name in names)

    def _path(
        self, old: Values | None, new: Values | None, stream: "_Stream", masters: Sequence["_Master"]
    ) -> list[Move]:
        if not (old and new):
            causes = stream.of_presence(old, new) + self._edits(_STREAM)
            if not causes or (self.build.judges_master_values and not stream.events_of(new or old or {})):
                # A row may have entered or left the quarantine by what it takes or computes.
                causes += self.causes_of_class(_STREAM)
            return [Move(together(causes or [UNKNOWN]), new)]
        steps = [_Step(edits)] if (edits := self._edits(_MEASURES)) else []
        if self._differs(old, new, self._of_stream):
            edits = [one for one in self._edits(_STREAM) if field_of(one) not in _ONLY_DECIDE_PRESENCE]
            steps += stream.steps(old, new, self._of_stream, edits, self._edits(_STREAM))
        for master in masters:
            master.add_step(steps, old, new, self._edits(_MASTERS))
        flags = {name: new[name] for name in FACT_FLAGS if old[name] != new[name]}
        if flags and not any(step.updates for step in steps):
            found = [one for master in masters for one in master.causes(old, new)]
            steps.append(_Step(found or self._of_masters()))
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


class _Stream:
    """The changes in ODS that reach some facts through the stream's joins."""

    def __init__(self, build: FactInputs, sources: Sources, tree: JoinTree | None, facts: Sequence[Values]) -> None:
        self.build, self.sources, self.key = build, sources, build.table.key
        self.changed = [table for table in build.changed_inputs() if build.used(table)]
        self.rewrites = {
            one: sources.rewrites(one, build.used(one), build.states[one].last_batch)
            for one in self.changed
            if sources.keeps_changes(one)
        }
        self.mentions = _mentions(build.select)
        self._events: dict[Key, list[Event]] = {}
        followed = self._walk(tree, facts) if tree and facts else Counter[str]()
        uses = Counter(table_behind(name) for name in tree.uses.elements()) if tree else Counter[str]()  # type: ignore[attr-defined]
        unfollowed = (table for table in self.changed if not 0 < followed[table] == uses[table])
        self.unfollowed = [cause for table in unfollowed for cause in sources.of_input(table)]

    def _walk(self, tree: JoinTree, facts: Sequence[Values]) -> Counter[str]:
        """Returns how many mentions of each table it has followed."""
        build, followed, needed = self.build, Counter[str](), set[Mention | None]()
        for mention in reversed(tree.mentions):
            if mention in needed or table_behind(mention.name) in self.changed:
                needed |= {mention, mention.parent}
        rows: dict[Mention | None, list[tuple[Key, Values]]] = {None: [(part(one, self.key), one) for one in facts]}
        for mention in tree.mentions:
            table = table_behind(mention.name)
            if mention not in needed or mention.parent not in rows or table == mention.name:
                continue
            ties = {(fact, part(row, mention.parent_columns)) for fact, row in rows[mention.parent]}
            span = build.used(table) or build.states[table].last_batch, build.states[table].last_batch
            found = self.sources.histories(table, mention.columns, {value for _, value in ties}, *span)
            rows[mention], followed[table] = [], followed[table] + 1
            for fact, value in ties:
                for history in found.get(value, ()):
                    rows[mention] += [(fact, version) for version in history.versions]
                    self._events.setdefault(fact, []).extend(
                        one
                        for one in history.events
                        if value in (part(row, mention.columns) for row in (one.old, one.new) if row)
                    )
        return followed

    def _read(self, table: str) -> list[str]:
        """The columns that the stream may read."""
        has_star = any(one.is_star for one in self.build.select.written.find_all(exp.Select))
        return [name for name in self.build.states[table].columns if has_star or self.mentions[name]]

    @cached_property
    def _columns_read(self) -> dict[str, list[str]]:
        return {table: self._read(table) for table in self.changed}

    @cached_property
    def _copies(self) -> dict[str, dict[str, str]]:
        known = self.build.catalog.visible_to(self.build.select)
        return {table: _copied(self.build.select, known, table) for table in self.changed}

    def events_of(self, fact: Values) -> list[Event]:
        """Without those of reads that took the place of others, which ODS compares with the wrong rows."""
        again = {one.read_id for causes in self.rewrites.values() for one in causes if one.kind == "reread"}
        events = (one for one in self._events.get(part(fact, self.key), ()) if one.read_id not in again)
        relevant = (one for one in events if not (one.old and one.new) or one.changed(self._columns_read[one.table]))
        return sorted(relevant, key=lambda one: (one.read_id, str(one.key)))

    def _cause(self, event: Event) -> Cause:
        return event.cause(self._columns_read[event.table])

    def _rewritten(self, old: Values | None, new: Values | None, tables: Iterable[str]) -> list[Cause]:
        """ODS no longer has the former rows, so keys and values are those that the fact has copied."""
        causes, row = [], new or old or {}
        for table in tables:
            copies = self._copies[table] if self.rewrites.get(table) else {}
            names, theirs = {source: name for name, source in copies.items()}, self.build.states[table].key
            key = tuple((source, row[names[source]]) for source in theirs) if names.keys() >= {*theirs} else ()
            changes = tuple((copies[c], old[c], new[c]) for c in copies if old[c] != new[c]) if old and new else ()
            causes += [replace(one, key=key, changes=changes) for one in self.rewrites.get(table, ())]
        return causes

    def of_presence(self, old: Values | None, new: Values | None) -> list[Cause]:
        """A fact's own row coming or going accounts for it, whatever else happened."""
        events = self.events_of(new or old or {})
        own = [one for one in events if one.table == self.build.fact.driver]
        deciding = [one for one in own if not (one.old if new else one.new)]
        if deciding and (not new or not own[0].old or not self.rewrites):
            return [self._cause(deciding[-1])]
        return [*map(self._cause, events), *self._rewritten(old, new, self.rewrites), *self.unfollowed]

    def steps(
        self, old: Values, new: Values, names: Sequence[str], edits: list[Cause], any_edit: list[Cause]
    ) -> list[_Step]:
        """A change to columns that the stream only copies is a step of its own. The others make one together."""
        row, steps, others = dict(old), [], []
        for event in self.events_of(new):
            copies = {} if edits else self._only_copied(event)
            before, after = (
                {name: (side or {})[source] for name, source in copies.items()} for side in (event.old, event.new)
            )
            if copies and (row | before) != row and self.rewrites.get(event.table):
                steps.append(_Step(self._rewritten(row, row | before, [event.table]), before))
                row |= before
            if copies and (row | before) == row:
                steps.append(_Step([self._cause(event)], after))
                row |= after
            else:
                others.append(self._cause(event))
        event_time = self.build.table.event_time
        for step in [one for one in steps if event_time in one.updates][-1:]:
            derived = {name: new[name] for name in (self.build.table.date_column, "date_key", "time_key")}
            step.updates |= derived
            row |= derived
        if rest := {name: new[name] for name in names if row[name] != new[name]}:
            causes = [*edits, *others, *self._rewritten(row, new, self.rewrites), *self.unfollowed]
            everything = (cause for table in self.changed for cause in self.sources.of_input(table))
            steps.append(_Step(causes or [*any_edit, *everything], rest))
        return steps

    def _only_copied(self, event: Event) -> dict[str, str]:
        if not (event.old and event.new):
            return {}
        changed = event.changed(self._columns_read[event.table])
        copies = {name: source for name, source in self._copies[event.table].items() if source in changed}
        is_all = sorted(copies.values()) == sorted(changed) and all(self.mentions[name] <= 1 for name in changed)
        return copies if is_all else {}


class _Master:
    """The changes in ODS behind what some facts take from one master."""

    def __init__(self, build: FactInputs, sources: Sources, at: int, pairs: Sequence[tuple[Values, Values]]) -> None:
        master, self.by, self.taken = build.masters[at], build.table.enrich[at].by, build.fact.taken[at]
        self.event_time, self.anything = build.table.event_time, sources.of_input(master.table)
        self.rewrites: list[Cause] = []
        self.events: dict[Key, list[Event]] = {}
        self.landed: dict[str, str] = {}
        """The master's columns that are copies of its ODS table's."""
        touched = {part(new, self.by) for old, new in pairs if {*differing(old, new)} & {*self.taken, *FACT_FLAGS}}
        if not (self.anything and touched):
            return
        table, select = master.step.upstream[0], master.step.select
        if not select:
            self.landed = {name: name for name in build.states[table].columns}
        elif len(master.step.upstream) == 1:
            self.landed = _copied(select, build.catalog.visible_to(select), table)
        self.key = [self.landed.get(name, name) for name in master.key]
        if not (self.landed.keys() >= master.key.keys() and sources.keeps_changes(table)):
            return
        span = master.used, master.state.last_batch
        self.rewrites = [*sources.rewrites(table, *span), *(one for one in self.anything if one.kind == "edit")]
        again = {one.read_id for one in self.rewrites if one.kind == "reread"}
        for value, histories in sources.histories(table, self.key, touched, *span).items():
            self.events[value] = [one for history in histories for one in history.events if one.read_id not in again]

    def causes(self, old: Values, new: Values) -> list[Cause]:
        """Of several changes to the master's row, those that brought the values which the fact now has."""
        events = self.events.get(part(new, self.by), [])
        changed = {
            self.landed[c]: name for name, c in self.taken.items() if c in self.landed and old[name] != new[name]
        }
        bringing = [
            one for one in events if one.new and any(one.new[c] == new[changed[c]] for c in one.changed(changed))
        ]
        if bringing:
            return [one.cause(changed) for one in bringing]
        found = [one.cause(self.landed.values()) for one in events]
        return found + [self._with_values(one, old, new, changed) for one in self.rewrites]

    def _with_values(self, cause: Cause, old: Values, new: Values, changed: Mapping[str, str]) -> Cause:
        if cause.kind in ("edit", "forget") or not self.landed:
            return cause
        changes = tuple((source, old[name], new[name]) for source, name in changed.items())
        return replace(cause, key=tuple(zip(self.key, part(new, self.by), strict=True)), changes=changes)

    def add_step(self, steps: list[_Step], old: Values, new: Values, edits: list[Cause]) -> None:
        if not (updates := {name: new[name] for name in self.taken if old[name] != new[name]}):
            return
        causes = self.causes(old, new)
        looks_elsewhere = [one for one in steps if one.updates.keys() & {*self.by, self.event_time}]
        if looks_elsewhere:
            # The fact takes another row or version, so the values come with the change that sent it there.
            looks_elsewhere[-1].updates |= updates
            looks_elsewhere[-1].causes = [
                *looks_elsewhere[-1].causes,
                *edits,
                *(causes if self.events else self.anything),
            ]
            return
        if not causes and len(causes := self.anything) == 1:
            changed = {self.landed[c]: name for name, c in self.taken.items() if c in self.landed and name in updates}
            causes = [self._with_values(causes[0], old, new, changed)]
        steps.append(_Step([*edits, *causes], updates))

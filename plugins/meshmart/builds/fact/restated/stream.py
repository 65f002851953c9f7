"""The changes in ODS that reach some facts through their stream's joins."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from sqlglot import exp

from meshmart.builds.fact.inputs import FactInputs
from meshmart.builds.fact.restated.steps import Step, copies_in, mentions_in
from meshmart.builds.restating.sources import Event, Key, Sources, part
from meshmart.project.join_tree import JoinTree, Mention
from meshmart.project.steps import table_behind
from meshmart.state.restatements.model import Cause, Values


class StreamChanges:
    def __init__(self, build: FactInputs, sources: Sources, tree: JoinTree | None, facts: Sequence[Values]) -> None:
        self.build, self.sources, self.key = build, sources, build.table.key
        self.changed = [table for table in build.changed_inputs() if build.used(table)]
        self.rewrites = {
            one: sources.rewrites(one, build.used(one), build.states[one].last_batch)
            for one in self.changed
            if sources.keeps_changes(one)
        }
        self.mentions = mentions_in(build.select)
        self._events: dict[Key, list[Event]] = {}
        followed = self._walk(tree, facts) if tree and facts else Counter[str]()
        uses = Counter(table_behind(name) for name in Counter(tree.uses).elements()) if tree else Counter[str]()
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
        return {table: copies_in(self.build.select, known, table) for table in self.changed}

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
    ) -> list[Step]:
        """A change to columns that the stream only copies is a step of its own. The others make one together."""
        row, steps, others = dict(old), [], []
        for event in self.events_of(new):
            copies = {} if edits else self._only_copied(event)
            before, after = (
                {name: (side or {})[source] for name, source in copies.items()} for side in (event.old, event.new)
            )
            if copies and (row | before) != row and self.rewrites.get(event.table):
                steps.append(Step(self._rewritten(row, row | before, [event.table]), before))
                row |= before
            if copies and (row | before) == row:
                steps.append(Step([self._cause(event)], after))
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
            steps.append(Step(causes or [*any_edit, *everything], rest))
        return steps

    def _only_copied(self, event: Event) -> dict[str, str]:
        if not (event.old and event.new):
            return {}
        changed = event.changed(self._columns_read[event.table])
        copies = {name: source for name, source in self._copies[event.table].items() if source in changed}
        is_all = sorted(copies.values()) == sorted(changed) and all(self.mentions[name] <= 1 for name in changed)
        return copies if is_all else {}

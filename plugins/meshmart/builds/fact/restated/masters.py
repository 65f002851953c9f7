"""The changes in ODS behind what some facts take from one master."""

from collections.abc import Sequence
from dataclasses import replace

from meshmart.builds.fact.inputs import FactInputs
from meshmart.builds.fact.restated.steps import Step, copies_in
from meshmart.builds.restating.sources import Event, Key, Sources, part
from meshmart.project.tables import FACT_FLAGS
from meshmart.state.restatements.model import Cause, Values, differing


class MasterChanges:
    def __init__(self, build: FactInputs, sources: Sources, at: int, pairs: Sequence[tuple[Values, Values]]) -> None:
        master, self.by, self.taken = build.masters[at], build.table.enrich[at].by, build.fact.taken[at]
        self.event_time, self.anything = build.table.event_time, sources.of_input(master.table)
        self._master_key = list(master.key)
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
            self.landed = copies_in(select, build.catalog.visible_to(select), table)
        self.key = [self.landed.get(name, name) for name in master.key]
        if not (self.landed.keys() >= master.key.keys() and sources.keeps_changes(table)):
            return
        span = master.used, master.state.last_batch
        self.rewrites = [*sources.rewrites(table, *span), *(one for one in self.anything if one.kind == "edit")]
        again = {one.read_id for one in self.rewrites if one.kind == "reread"}
        for value, histories in sources.histories(table, self.key, touched, *span).items():
            self.events[value] = [one for history in histories for one in history.events if one.read_id not in again]

    def _changed(self, old: Values, new: Values) -> dict[str, str]:
        """The ODS columns whose copies in the fact differ, with their names there."""
        return {self.landed[c]: name for name, c in self.taken.items() if c in self.landed and old[name] != new[name]}

    def _bringing(self, old: Values, new: Values) -> list[Event]:
        """Of several changes to the master's row, those that brought the values which the fact now has."""
        changed, events = self._changed(old, new), self.events.get(part(new, self.by), [])
        return [one for one in events if one.new and any(one.new[c] == new[changed[c]] for c in one.changed(changed))]

    def causes(self, old: Values, new: Values) -> list[Cause]:
        if bringing := self._bringing(old, new):
            return [one.cause(self._changed(old, new)) for one in bringing]
        found = [one.cause(self.landed.values()) for one in self.events.get(part(new, self.by), [])]
        return found + [self._with_values(one, old, new) for one in self.rewrites]

    def _with_values(self, cause: Cause, old: Values, new: Values) -> Cause:
        if cause.kind in ("edit", "forget") or not self.landed.keys() >= {*self._master_key}:
            return cause
        changes = tuple((source, old[name], new[name]) for source, name in self._changed(old, new).items())
        return replace(cause, key=tuple(zip(self.key, part(new, self.by), strict=True)), changes=changes)

    def add_steps(self, steps: list[Step], old: Values, new: Values, edits: list[Cause]) -> None:
        if not (updates := {name: new[name] for name in self.taken if old[name] != new[name]}):
            return
        causes = self.causes(old, new)
        if elsewhere := [one for one in steps if one.updates.keys() & {*self.by, self.event_time}]:
            # The fact takes another row or version, so the values come with the change that sent it there.
            elsewhere[-1].updates |= updates
            elsewhere[-1].causes = [*elsewhere[-1].causes, *edits, *(causes if self.events else self.anything)]
            return
        if self.rewrites and (bringing := self._bringing(old, new)) and (before := bringing[0].old):
            # A read is compared with what a discard has left, which the fact had not yet seen.
            restored = {name: before[source] for source, name in self._changed(old, new).items()}
            if old | restored != old:
                steps.append(Step([self._with_values(one, old, old | restored) for one in self.rewrites], restored))
        if not causes and len(causes := self.anything) == 1:
            causes = [self._with_values(causes[0], old, new)]
        steps.append(Step([*edits, *causes], updates))

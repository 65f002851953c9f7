"""Compares the shards that a source has with those that were read before."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from meshmart.core.errors import SourceError
from meshmart.loads.narrowing import is_narrowed
from meshmart.project.steps import Step
from meshmart.project.tables import SourceTable, keeps_changes
from meshmart.sources.base import ShardLayout
from meshmart.state.identity import how_to_accept
from meshmart.state.tables import Shard, Shards

_MOST_NAMED = 10
_SKIP = "If that table is no shard, list it under `shards: {skip: […]}`."


@dataclass(frozen=True)
class ShardPlan:
    """A table that is not read in shards has none."""

    before: Shards = field(default_factory=Shards)
    after: Shards = field(default_factory=Shards)

    @property
    def has_changed(self) -> bool:
        return self.before.known != self.after.known

    @property
    def new(self) -> list[str]:
        return [origin for origin in self.after.present if origin not in self.before.known]

    @property
    def returned(self) -> list[str]:
        return [origin for origin in self.after.present if origin in self.before.kept]

    @property
    def note(self) -> str:
        names = [self.after.known[origin].name for origin in self.new] if self.before.known else []
        return f"new shard{'s' * (len(names) > 1)} {_listed(names)}" if names else ""


def plan_shards(step: Step, before: Shards, offered: Sequence[ShardLayout], stamp: datetime, accept: bool) -> ShardPlan:
    """Stops at a shard that is missing, or whose columns do not go with the others'."""
    table = step.declaration
    assert isinstance(table, SourceTable)
    if not offered:
        return ShardPlan(before)
    types = {
        name: native for shard in reversed(offered) for name, native in shard.natives.items() if name not in table.omit
    }
    known = {}
    for shard in offered:
        earlier = before.known.get(shard.origin)
        differing = {name: own for name, native in types.items() if (own := shard.natives.get(name)) != native}
        first_seen = min(stamp, earlier.first_seen) if earlier else stamp
        known[shard.origin] = Shard(name=shard.name, first_seen=first_seen, differing=differing)
    absent = {origin: shard for origin, shard in before.known.items() if origin not in known}
    kept = {origin: shard for origin, shard in absent.items() if shard.name.lower() in table.shards.keep}
    # A read for an earlier day may rightly lack a shard that came later.
    is_late = stamp < before.read_at
    missing = [s.name for origin, s in absent.items() if origin not in kept and not (is_late and stamp < s.first_seen)]
    if missing and not accept:
        raise _missing(step, missing)
    _verify_alike(step, offered, types, {column.source or name for name, column in table.columns.items()})
    for shard in () if accept or is_late else offered:
        _verify_no_loss(step, shard, before.types_of(shard.origin), types)
    known |= {origin: shard.model_copy(update={"is_kept": True}) for origin, shard in kept.items()}
    return ShardPlan(before, Shards(known=known, types=types, read_at=stamp))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)


def _missing(step: Step, names: Sequence[str]) -> SourceError:
    text = (
        f"{step.table}: {step.source_table} no longer has the shard{'s' * (len(names) > 1)} {_listed(names)}. Nothing "
        "was landed. If a shard should be there, put it back, or grant this user SELECT on it again. If its rows are "
        f"deleted, or are in another shard now, go on with {how_to_accept(step.table)}."
    )
    if keeps_changes(step.kind):
        text += f" If it is retired and its rows still count, add `shards: {{keep: [{names[0]}]}}` to {step.file}."
    return SourceError(text)


def _verify_alike(step: Step, shards: Sequence[ShardLayout], columns: Collection[str], declared: set[str]) -> None:
    for name in columns:
        first, *others = (shard for shard in shards if name in shard.natives)
        if name in declared and (lacking := [shard.name for shard in shards if name not in shard.natives]):
            raise SourceError(
                f"{step.file} declares the column {name}, which {first.name} has and which is missing from "
                f"{_listed(lacking)}. Nothing was landed. Add it there, or take it out of `columns`, and it lands as "
                f"NULL for a shard that lacks it. {_SKIP}"
            )
        if other := next((shard for shard in others if shard.meanings[name] != first.meanings[name]), None):
            raise SourceError(
                f"{step.table}: {name} is {first.natives[name]} in {first.name} and {other.natives[name]} in "
                f"{other.name}. Nothing was landed. Give it one type, or list it under `omit` in {step.file}. {_SKIP}"
            )


def _verify_no_loss(step: Step, shard: ShardLayout, before: Mapping[str, str], columns: Collection[str]) -> None:
    """A column that no shard has any more is a matter for the whole table."""
    for name in filter(columns.__contains__, before):
        if name not in shard.natives:
            raise SourceError(
                f"The shard {shard.name} no longer has the column {name}. Nothing was landed. Put it back, or list it "
                f"under `omit` in {step.file}. If it is to be NULL for this shard, go on with "
                f"{how_to_accept(step.table)}."
            )
        if is_narrowed(before[name], shard.natives[name]):
            raise SourceError(
                f"The type of {shard.name}.{name} was narrowed from {before[name]} to {shard.natives[name]}, which may "
                f"have cut its values. Nothing was landed. If that is right, go on with {how_to_accept(step.table)}."
            )

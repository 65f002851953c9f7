"""Why rows of a dimension or a mart below a fact changed.

The recorded moves of its inputs get their shares. What is left of a row's change goes to whatever else has happened:
its own edit, inputs that cannot be followed, and new business. If that is more than one thing, they are named together.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import chain

from sqlglot import exp

from meshmart.builds.mart.increments import are_sums_exact
from meshmart.builds.mart.inputs import MartInputs
from meshmart.builds.mart.shares import Shares, shares_of
from meshmart.builds.restating.difference import IS_MARKED, Pair
from meshmart.builds.restating.recorder import ORDINARY, Recorder
from meshmart.builds.restating.sources import part
from meshmart.core.errors import UnreachableError
from meshmart.core.statements import FALSE, TRUE, Sql, among, any_of, sql
from meshmart.project.amounts import is_below_a_fact, row_key_of
from meshmart.state.restatements.model import (
    ROUNDING,
    UNFINISHED,
    UNKNOWN,
    Amounts,
    Cause,
    Causes,
    Move,
    Restatement,
    Values,
    amounts_in,
    differing,
    minus,
    moved,
    plus,
    text_of,
    together,
    total,
)
from meshmart.state.restatements.records import Records
from meshmart.state.tables import BuildState

_FOLLOWED, _REACHED = range(2)
_MOST_APART = 10

Days = set[date] | None
"""Of the table's own date column. None stands for all rows."""


@dataclass(frozen=True)
class _Other:
    """Something that may have changed the rows of some dates, by an amount that is not known."""

    causes: Causes
    days: Days
    is_restatement: bool = True
    spares_new_business: bool = False
    """Whether rows that new business also reaches are taken for ordinary."""

    def reaches(self, day: date | None) -> bool:
        return self.days is None or day is None or day in self.days


class MartRecorder(Recorder):
    build: MartInputs

    def row_key(self) -> Sequence[str]:
        return row_key_of(self.project, self.table, self.build.catalog.known | {self.table: self.build.columns})

    @cached_property
    def _changed(self) -> list[str]:
        """An input that was not read before came with an edit."""
        return [table for table in self.build.changed_upstream() if self.build.used(table)]

    @cached_property
    def _of_facts(self) -> list[str]:
        return [table for table in self._changed if is_below_a_fact(self.project, table)]

    @cached_property
    def _restated(self) -> dict[str, list[Restatement]]:
        build = self.build
        lasts = {table: build.states[table].as_type(BuildState).last_restatement for table in self._of_facts}
        records = Records(build.warehouse)
        return {table: records.since(table, build.used(table)) for table in lasts if lasts[table] > build.used(table)}

    @cached_property
    def _lookups(self) -> dict[str, bool]:
        """The changed inputs with no fact above them, and whether each may have lost values that the SELECT reads."""
        written = self.build.select.written
        read, has_star = (
            {one.name for one in written.find_all(exp.Column)},
            any(one.is_star for one in written.find_all(exp.Select)),
        )
        found = {}
        for table in (table for table in self._changed if table not in self._of_facts):
            state = self.build.states[table]
            losses = state.last_loss if isinstance(state, BuildState) else None
            lost = (name for name, batch in (losses or {}).items() if batch > self.build.used(table))
            has_lost = losses is None or any(has_star or name in read for name in lost)
            # A calendar grows with the facts.
            if has_lost or state.kind != "calendar":
                found[table] = has_lost
        return found

    def _of_lookup(self, table: str) -> Causes:
        return together(self.sources.of_input(table)) or (UNKNOWN,)

    def may_restate(self) -> bool:
        has_reason = bool(self.change.edits or self._restated or self._lookups)
        return has_reason and is_below_a_fact(self.project, self.table)

    def _own_days(self, table: str, theirs: Sequence[date]) -> Days:
        is_mapped = self.difference.day and self.build.date_origin and self.build.date_origin.table == table
        return set(filter(None, self.build.own_dates(theirs).values())) if is_mapped and theirs else None

    def _new_business(self, table: str) -> _Other | None:
        """An input's batch that left no record was ordinary."""
        build, records = self.build, self._restated.get(table, [])
        span = "table_name = {table:value} AND batch_id > {used} AND status = 'accepted' AND rows_out > 0"
        written = build.session.ledger.batches(sql(span, table=table, used=build.used(table))) if records else []
        ordinary = {one.batch_id for one in written} - {one.batch_id for one in records}
        if records and not ordinary and not any(one.summary.has_unfinished for one in records):
            return None
        last = {
            day: batch for day, batch in build.session.ledger.days(table).items() if batch and batch > build.used(table)
        }
        days = {day for one in records for day in one.summary.unfinished_days}
        restated = {one.batch_id: one.summary.days for one in records}
        # Only a date's last batch is known, and an ordinary one may have written that date before.
        hidden = [one for one in records if ordinary and one.batch_id > min(ordinary)]
        days |= {day for day, batch in last.items() if day not in restated.get(batch, ())}
        days |= {day for one in hidden for day in one.summary.days}
        return _Other((UNFINISHED,), self._own_days(table, sorted(days)), is_restatement=False)

    def _follow(self, table: str, records: Sequence[Restatement]) -> Shares | None:
        if not self.difference.key or sum(one.row_count - one.unlisted for one in records) > 4 * self.limit:
            return None
        rows = [row for _, row in Records(self.build.warehouse).rows(records)]
        missing = {name for one in records for name in one.summary.hidden}
        try:
            return shares_of(self.build, table, rows, missing, self.difference.key, self.amounts) if rows else None
        except (UnreachableError, MemoryError):
            raise
        except Exception as error:
            self.give_up(error)
            return None

    @cached_property
    def _shares(self) -> dict[str, Shares]:
        return {table: found for table, records in self._restated.items() if (found := self._follow(table, records))}

    @cached_property
    def _others(self) -> list[_Other]:
        others = [_Other(tuple(self.change.edits), None)] if self.change.edits else []
        for table, has_lost in self._lookups.items():
            spares = bool(self.difference.day) or not has_lost
            others.append(_Other(self._of_lookup(table), None, spares_new_business=spares))
        for table, records in self._restated.items():
            left = [one for one in records if one.unlisted or table not in self._shares]
            # Behind a live loop there may be thousands.
            for some in [left] if len(left) > _MOST_APART else ([one] for one in left):
                causes = (
                    one.named(one.summary.unlisted_causes) if table in self._shares else one.causes for one in some
                )
                days = sorted({day for one in some for day in one.summary.days})
                others.append(_Other(together(chain.from_iterable(causes)), self._own_days(table, days)))
        return [*others, *filter(None, map(self._new_business, self._of_facts))]

    def _on_days(self, others: Sequence[_Other]) -> Sql:
        if not others or any(one.days is None for one in others):
            return TRUE if others else FALSE
        days = sorted({day for one in others for day in one.days or ()})
        return any_of(
            sql("COALESCE({on}, false)", on=among(f"_{side}_{self.difference.day}", days)) for side in ("old", "new")
        )

    def rank(self) -> Sql:
        key, followed = self.difference.key, FALSE
        reached = {
            row_key
            for shares in self._shares.values()
            for row_key, found in shares.by_row.items()
            if any(causes != (UNFINISHED,) for causes, _ in found)
        }
        if reached:
            self.difference.mark([dict(zip(key, one, strict=True)) for one in reached])
            followed = IS_MARKED
        restating = [one for one in self._others if one.is_restatement]
        return sql(
            """CASE WHEN {followed} THEN {first} WHEN {always} OR ({unless_new} AND NOT {new}) THEN {second}
                    ELSE {ordinary} END""",
            followed=followed,
            always=self._on_days([one for one in restating if not one.spares_new_business]),
            unless_new=self._on_days([one for one in restating if one.spares_new_business]),
            new=self._on_days([one for one in self._others if not one.is_restatement]),
            **{"first": _FOLLOWED, "second": _REACHED, "ordinary": ORDINARY},
        )

    def is_worth_listing(self, rank: int) -> bool:
        return rank == _FOLLOWED

    def causes_of_class(self, rank: int) -> list[Cause]:
        recorded = (cause for records in self._restated.values() for one in records for cause in one.causes)
        others = (one for one in self._others if any(map(one.reaches, self.summary.days or [None])))
        return [*(recorded if rank == _FOLLOWED else ()), *(cause for one in others for cause in one.causes)]

    def business_days(self, causes: Collection[Cause]) -> list[date] | None:
        records = [one for found in self._restated.values() for one in found]
        undated = {*self.change.edits, *(one for table in self._lookups for one in self._of_lookup(table))}
        if not records or not undated.isdisjoint(causes) or any(one.summary.business_days is None for one in records):
            return None
        return sorted({day for one in records for day in one.summary.business_days or ()})

    @cached_property
    def _exact(self) -> set[str]:
        """The amounts in which the shares leave nothing over that is theirs."""
        shares = list(self._shares.values())
        exact = {name for name in self.amounts if all(name in one.exact for one in shares)}
        return exact if len(shares) < 2 and are_sums_exact(self.build, exact) else set()

    def moves(self, pairs: Sequence[Pair]) -> list[list[Move]]:
        return [self._path(old, new) for old, new in pairs]

    def _path(self, old: Values | None, new: Values | None) -> list[Move]:
        row, day = new or old or {}, self.difference.day
        days = {date.fromisoformat(text) if day and (text := one[day]) else None for one in (old, new) if one}
        found = [
            one for shares in self._shares.values() for one in shares.by_row.get(part(row, self.difference.key), ())
        ]
        others = [cause for one in self._others if any(map(one.reaches, days)) for cause in one.causes]
        change = minus(amounts_in(new, self.amounts), amounts_in(old, self.amounts))
        rest = moved(minus(change, total(amounts for _, amounts in found)))
        plain = [name for name in differing(old, new) if name not in self.amounts] if old and new else []
        if len(found) == 1 and not others:
            found = [(found[0][0], change)]
        elif rest or not found or (plain and {*others} - {UNFINISHED}):
            if found and not rest.keys() <= self._exact:
                is_unsplit = any(name not in one.adding for one in self._shares.values() for name in rest)
                # The shares of two inputs that are joined may overlap.
                is_unsplit |= len(self._shares) > 1
                others += [cause for causes, _ in found for cause in causes] if is_unsplit else [ROUNDING]
            found = [(together(others or [UNKNOWN]), rest), *found]
        if any(UNFINISHED in causes for causes, _ in found):
            self.summary.has_unfinished = True
            self.summary.unfinished_days = sorted({*self.summary.unfinished_days, *filter(None, days)})
        return self._images(old, new, found)

    def _images(self, old: Values | None, new: Values | None, shares: Sequence[tuple[Causes, Amounts]]) -> list[Move]:
        """Columns other than the amounts change with the first move."""
        amounts, moves = amounts_in(old, self.amounts), []
        for causes, share in shares[:-1]:
            amounts = plus(amounts, share)
            moves.append(Move(causes, (new or old or {}) | {name: text_of(value) for name, value in amounts.items()}))
        return [*moves, Move(shares[-1][0], new)]

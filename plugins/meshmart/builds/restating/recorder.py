"""Turns a batch's changed rows into a restatement."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property

from meshmart.builds.inputs import Inputs
from meshmart.builds.restating.difference import Difference, Group, Pair
from meshmart.builds.restating.sources import Sources
from meshmart.core.errors import UnreachableError
from meshmart.core.statements import Sql
from meshmart.loads.replacement import Replacement
from meshmart.project.amounts import amounts_of
from meshmart.project.privacy import hiding
from meshmart.state.ledger import Batch
from meshmart.state.restatements.model import (
    UNFINISHED,
    UNKNOWN,
    Amounts,
    Cause,
    Causes,
    Move,
    RestatedRow,
    Restatement,
    Share,
    Summary,
    Totals,
    differing,
    minus,
    moved,
    plus,
    row_id,
    together,
    total,
)

log = logging.getLogger(__name__)

ORDINARY, IGNORED = 8, 9
"""The classes of changed rows that restate nothing: new business, and a change that nothing below can see."""
_LARGEST_SHARES = 4

Recorded = tuple[Restatement, list[RestatedRow]]


@dataclass(frozen=True)
class Change:
    """What a batch is about to publish."""

    batch: Batch
    replacement: Replacement
    fits: bool
    days: list[date]
    edits: list[Cause]


class Recorder(ABC):
    """A subclass sorts the changed rows into classes, and finds their causes."""

    def __init__(self, build: Inputs, change: Change) -> None:
        self.build, self.change, self.table = build, change, build.step.table
        self.project, self.sources = build.session.project, Sources(build)
        self.limit, self.hides = self.project.settings.housekeeping.restated_rows, cache(hiding(self.project))
        self.summary = Summary()

    @abstractmethod
    def may_restate(self) -> bool:
        """All that an ordinary day pays for."""

    @abstractmethod
    def rank(self) -> Sql:
        """SQL for a changed row's class. Where not all rows can be listed, the lower classes are."""

    @abstractmethod
    def moves(self, pairs: Sequence[Pair]) -> list[list[Move]]:
        """For each row. The last leaves it as it is published."""

    @abstractmethod
    def causes_of_class(self, rank: int) -> list[Cause]:
        """All that may be behind any of its rows."""

    @abstractmethod
    def business_days(self, causes: Collection[Cause]) -> list[date] | None: ...

    @abstractmethod
    def row_key(self) -> Sequence[str]: ...

    def is_worth_listing(self, rank: int) -> bool:
        """Among more rows than can be listed."""
        return True

    @cached_property
    def difference(self) -> Difference:
        return Difference(self.build, self.change.replacement, self.change.fits, self.row_key())

    @cached_property
    def amounts(self) -> list[str]:
        known = self.build.catalog.known | {self.table: self.build.columns}
        adding = amounts_of(self.project, self.table, known)
        return [name for name in adding if name in self.difference.shared and not self.hides(self.table, name)]

    def record(self) -> Recorded | None:
        if not (self.change.replacement.rows or not self.change.fits) or not self.may_restate():
            return None
        if not self.difference.shared:
            return None
        rank = self.rank()
        try:
            groups = self.difference.groups(self.amounts, rank)
        except Exception as error:
            if not self.build.stage.is_about_a_value(error):
                raise
            # Their total has more digits than an engine can hold.
            self.amounts = []
            groups = self.difference.groups([], rank)
        self._sum_up(groups)
        ranks = sorted(one.rank for one in groups if one.rank < ORDINARY)
        if not (count := self.summary.totals.rows):
            return None
        listed = [one for one in dict.fromkeys(ranks) if count <= self.limit or self.is_worth_listing(one)]
        rows = self._rows(self.difference.first(rank, listed, self.limit))
        room, left_out = len(rows), []
        for one in dict.fromkeys(ranks):
            room -= sum(group.rows for group in groups if group.rank == one)
            left_out += self.causes_of_class(one) or [UNKNOWN] if room < 0 else []
        return self._masked(rows, together(left_out))

    def _sum_up(self, groups: Sequence[Group]) -> None:
        summary, day = self.summary, self.difference.day
        summary.key, summary.day_column = self.difference.key, day
        summary.hidden = [name for name in self.build.columns if self.hides(self.table, name)]
        unfinished = {*summary.unfinished_days}
        for one in groups:
            if one.rank == ORDINARY:
                summary.has_unfinished = True
                unfinished.update(filter(None, (one.old_day, one.new_day)))
            elif one.rank < ORDINARY:
                summary.totals.add(one.rows, one.before, one.after)
                if one.old_day:
                    summary.days.setdefault(one.old_day, Totals()).add(one.rows, one.before, {})
                if one.new_day:
                    summary.days.setdefault(one.new_day, Totals()).add(
                        one.rows * (one.old_day != one.new_day), {}, one.after
                    )
        summary.unfinished_days = sorted(unfinished)

    def _rows(self, pairs: Sequence[Pair]) -> list[RestatedRow]:
        try:
            found = self.moves(pairs) if pairs else []
        except (UnreachableError, MemoryError):
            raise
        except Exception as error:
            self.give_up(error)
            found = [[Move((UNKNOWN,), new)] for _, new in pairs]
        return [
            RestatedRow(row_id((new or old or {})[name] for name in self.difference.key), old, moves)
            for (old, new), moves in zip(pairs, found, strict=True)
        ]

    def give_up(self, error: Exception) -> None:
        """No explanation is worth failing a load. The error's text could quote a row."""
        log.warning("%s: the causes of a restatement were not all found (%s).", self.table, type(error).__name__)

    def _size(self, amounts: Amounts) -> float:
        """Money counts before units."""
        money = [name for name in amounts if self.build.columns[name].kind == "decimal"]
        return max((abs(float(amounts[name])) for name in money or amounts), default=0)

    def _masked(self, rows: Sequence[RestatedRow], left_out: Causes) -> Recorded:
        summary, batch, unlisted = self.summary, self.change.batch, self.summary.totals.rows - len(rows)
        changed = [differing(row.old, row.new) for row in rows if row.old and row.new]
        if len(changed) == summary.totals.rows:
            summary.columns = sorted({name for names in changed for name in names})
        rows = [row.masked(self.table, self.hides) for row in rows]
        left_out = tuple(one.masked(self.hides) for one in left_out)
        shares: dict[Causes, Amounts] = {}
        for causes, amounts in (share for row in rows for share in row.shares(self.amounts)):
            shares[causes] = plus(shares.get(causes, {}), amounts)
        if unlisted:
            rest = minus(summary.totals.change, total(shares.values()))
            shares[left_out] = plus(shares.get(left_out, {}), rest)
        named = dict.fromkeys([*self.change.edits, *(one for causes in shares for one in causes)])
        summary.business_days = self.business_days(named)
        positions = {cause: at for at, cause in enumerate(named)}
        largest = sorted(shares, key=lambda causes: (-self._size(shares[causes]), not moved(shares[causes])))
        summary.shares = [
            Share(causes=[positions[one] for one in causes], amounts=moved(shares[causes]))
            for causes in largest[:_LARGEST_SHARES]
        ]
        summary.unlisted_causes = [positions[one] for one in left_out]
        certain = [amounts for causes, amounts in shares.items() if UNFINISHED not in causes]
        summary.is_in_doubt = not certain
        # A sale that moves to another store changes no total, and still restates two.
        sizes = [self._size(total(certain)), *map(self._size, certain)]
        record = Restatement(
            self.table, batch.batch_id, batch.written_at, summary.totals.rows, unlisted, max(sizes), summary, [*named]
        )
        return record.masked(self.hides), list(rows)

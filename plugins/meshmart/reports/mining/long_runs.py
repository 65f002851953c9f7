"""Runs of days that are unusual together, though none need be so alone, as when a small store closes for a month.

Page's CUSUM proposes the stretch that best fits each of a few changes of level. The one that differs most from all
the other days is a run, and the search goes on without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from meshmart.reports.mining.surprise import spread, surprise, weaker

_CHANGES = (0.001, 0.2, 0.5, 2, 4)
_LEAST_CHANGE = 1.6
_ALL_BUT_CLOSED = 0.1
_LEAST_OTHER_DAYS, _LEAST_DAYS_BEFORE = 21, 14
# A year has many more stretches than days, and so more that are odd by chance.
_FURTHER_DEVIATIONS = 1
_MOST_RUNS = 20


@dataclass(frozen=True)
class Run:
    days: slice
    expected: np.ndarray
    """For each of its days."""
    score: float


def long_runs(counts: np.ndarray, others: np.ndarray, threshold: float) -> Iterator[Run]:
    """`others` has each day's count of all the other series."""
    is_ordinary, is_taken = counts.cumsum() > 0, np.zeros(len(counts), bool)
    # The last day may be unfinished.
    is_ordinary[-1] = False
    for _ in range(_MOST_RUNS):
        if is_ordinary.sum() <= _LEAST_OTHER_DAYS:
            return
        alone = _by_weekday(counts, is_ordinary)
        among = alone * (others + 1) / (_by_weekday(others, is_ordinary) + 1)
        among *= counts[is_ordinary].sum() / (among[is_ordinary].sum() or 1)
        stretches = {_best_fit(counts, among, change, is_ordinary, is_taken) for change in _CHANGES}
        runs = (_judged(counts, alone, among, slice(*days), is_ordinary) for days in sorted(filter(None, stretches)))
        run = max(filter(None, runs), key=lambda run: run.score, default=None)
        if not run or run.score < threshold + _FURTHER_DEVIATIONS:
            return
        is_ordinary[run.days] = False
        # One day is left to the search for single days.
        if len(run.expected) > 1:
            is_taken[run.days] = True
            yield run


def _by_weekday(counts: np.ndarray, is_ordinary: np.ndarray) -> np.ndarray:
    """For each day, the mean of its weekday."""
    weekdays = np.arange(len(counts)) % 7
    sums, days = (np.bincount(weekdays, weights, 7) for weights in (counts * is_ordinary, is_ordinary))
    return (sums / np.maximum(days, 1))[weekdays]


def _best_fit(
    counts: np.ndarray, expected: np.ndarray, change: float, is_ordinary: np.ndarray, is_taken: np.ndarray
) -> tuple[int, int] | None:
    """The stretch in which `change` times the expected counts is likeliest, against the expected ones."""
    gains = np.where(is_ordinary, counts * np.log(change) - expected * (change - 1), 0)
    gains[is_taken] = -np.abs(gains).sum() - 1
    sums = np.concatenate([[0], gains.cumsum()])
    stop = int((sums - np.minimum.accumulate(sums)).argmax())
    return (stop - int(sums[stop::-1].argmin()), stop) if stop else None


def _judged(
    counts: np.ndarray, alone: np.ndarray, among: np.ndarray, days: slice, is_ordinary: np.ndarray
) -> Run | None:
    """A season moves every series. A run must be odd with and without allowing for how the others did."""
    inside = np.zeros_like(is_ordinary)
    inside[days] = is_ordinary[days]
    outside = is_ordinary & ~inside
    if outside.sum() < _LEAST_OTHER_DAYS or not (counts[outside].any() and alone[inside].any()):
        return None
    seen, scores, changes = counts[inside].sum(), [], []
    for shape in (alone, among):
        expected = shape * counts[outside].sum() / shape[outside].sum()
        support = expected[outside].sum() / expected[inside].sum()
        scores.append(surprise(seen, expected[inside].sum(), support) / _weekly_spread(counts, expected, outside))
        changes.append(seen / expected[inside].sum())
    if any(1 / _LEAST_CHANGE < change < _LEAST_CHANGE for change in changes):
        return None
    # The first weeks have nothing before them to differ from.
    if outside[: days.start].sum() < _LEAST_DAYS_BEFORE and max(changes) > _ALL_BUT_CLOSED:
        return None
    if days.stop == len(counts) - 1 and not counts[-2:].any():
        days = slice(days.start, len(counts))
    return Run(days, expected[days], abs(float(weaker(*scores))))


def _weekly_spread(counts: np.ndarray, expected: np.ndarray, is_judged: np.ndarray) -> float:
    """By week, since busy days come together."""
    weeks = np.arange(len(counts)) // 7
    seen, usual = (np.bincount(weeks, values * is_judged) for values in (counts, expected))
    return spread(surprise(seen, usual, len(seen))[usual > 0])

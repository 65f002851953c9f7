"""Days and runs of days on which a series, such as a store's number of sales, is far from what is usual."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta

import numpy as np

from meshmart.project.mining import DailyCounts
from meshmart.reports.mining.long_runs import Run, long_runs
from meshmart.reports.mining.surprise import spread, surprise, weaker
from meshmart.reports.mining.tables import Record

FOUND_COLUMNS = ("days", "expected", "score")

_WEEKS, _LEAST_WEEKS = 8, 4


def _usual(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each day, the mean of its weekday in the weeks before, and how many days that mean rests on.

    The first weeks borrow later ones. The highest and the lowest are dropped, so that one odd day hides no other.
    """
    usual, support = np.zeros((2, len(counts)))
    opening = int(counts.nonzero()[0][0]) if counts.any() else len(counts)
    for first in range(opening, opening + 7):
        alike = counts[first::7]
        if (others := min(_WEEKS, len(alike) - 1)) < _LEAST_WEEKS:
            continue
        weeks = np.arange(len(alike))[:, None]
        near = np.maximum(weeks - others, 0) + np.arange(others)
        usual[first::7] = np.sort(alike[near + (near >= weeks)], axis=1)[:, 1:-1].mean(axis=1)
        support[first::7] = others - 2
    return usual, support


def _surprise(counts: np.ndarray, expected: np.ndarray, support: np.ndarray) -> np.ndarray:
    score = surprise(counts, expected, support)
    return score / spread(score[(support > 0) & (counts + expected > 0)])


def _odd_days(expected: np.ndarray, score: np.ndarray, threshold: float) -> Iterator[Run]:
    """Odd days in a row are one event. The last day may be unfinished, so it is never too quiet."""
    direction = np.sign(score) * (np.abs(score) >= threshold)
    direction[-1] = max(direction[-1], 0)
    for places in np.split(np.arange(len(score)), np.flatnonzero(np.diff(direction)) + 1):
        if direction[places[0]]:
            days = slice(int(places[0]), int(places[-1]) + 1)
            yield Run(days, expected[days], float(np.linalg.norm(score[days])))


def _evened(counts: np.ndarray, runs: Iterable[Run]) -> np.ndarray:
    """As if the runs had not happened, so that the days after a closure are not measured against it."""
    evened = counts.copy()
    for run in runs:
        evened[run.days] = run.expected
    return evened


def _of_each(counts: np.ndarray, threshold: float) -> Iterator[list[Run]]:
    total = counts.sum(axis=0)
    long = [list(long_runs(seen, total - seen, threshold)) for seen in counts]
    evened = np.array([_evened(seen, runs) for seen, runs in zip(counts, long, strict=True)])
    baselines = [_usual(row) for row in evened]
    judged = evened * np.array([support > 0 for _, support in baselines])
    judged_total, usual_total = judged.sum(axis=0), np.sum([usual for usual, _ in baselines], axis=0)
    for runs, seen, (usual, support) in zip(long, evened, baselines, strict=True):
        # A holiday moves every series. A day must be odd with and without allowing for how the others did.
        others = (judged_total - seen * (support > 0) + 1) / (usual_total - usual + 1)
        score = weaker(_surprise(seen, usual, support), _surprise(seen, usual * others, support))
        yield [*runs, *_odd_days(usual * others, score, threshold)]


def unusual_days(records: Iterable[Record], fields: DailyCounts) -> Iterator[Record]:
    series: dict[object, dict[date, int]] = defaultdict(lambda: defaultdict(int))
    names = {}
    for record in records:
        series[record[fields.id]][record[fields.day]] += int(record[fields.count] or 0)
        names[record[fields.id]] = record[fields.name]
    if not series:
        return
    ids, first = sorted(series, key=str), min(min(days) for days in series.values())
    counts = np.zeros((len(ids), (max(max(days) for days in series.values()) - first).days + 1))
    for row, id in zip(counts, ids, strict=True):
        row[[(day - first).days for day in series[id]]] = list(series[id].values())

    def found(id: object, name: object, seen: np.ndarray, run: Run) -> Record:
        start, end = first + timedelta(run.days.start), first + timedelta(run.days.stop - 1)
        return {
            fields.id: id,
            fields.name: name,
            fields.day: start,
            fields.count: int(seen[run.days].sum()),
            "days": str(start) if start == end else f"{start} to {end}",
            "expected": round(run.expected.sum()),
            "score": run.score,
        }

    explained = np.zeros(counts.shape[1])
    for id, seen, runs in zip(ids, counts, _of_each(counts, fields.threshold), strict=True):
        explained += _evened(seen, runs)
        yield from (found(id, names[id], seen, run) for run in runs)
    if len(ids) > 1:
        # What one series explains is not reported a second time for them all.
        (runs,) = _of_each(explained[None], fields.threshold)
        yield from (found("all", fields.everyone, counts.sum(axis=0), run) for run in runs)

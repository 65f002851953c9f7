"""Days on which a series, such as a store's number of sales, is far from what its weekday leads one to expect."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta

import numpy as np

from meshmart.project.mining import DailyCounts
from meshmart.reports.mining.tables import Record

FOUND_COLUMNS = ("days", "expected", "score")

_WEEKS, _LEAST_WEEKS = 8, 4
_MEDIAN_TO_SIGMA = 1.4826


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
    """In standard deviations: the signed root of the deviance between a count and the counts behind its forecast."""
    pooled = (counts + expected * support) / (1 + support)
    with np.errstate(divide="ignore", invalid="ignore"):
        own, theirs = (np.nan_to_num(side * np.log(side / pooled)) for side in (counts, expected))
    score = np.sign(counts - expected) * np.sqrt(np.maximum(2 * (own + support * theirs), 0))
    # Real trade varies more than counting alone explains, and is measured against its own spread.
    judged = (support > 0) & (pooled > 0)
    return score / max(1, _MEDIAN_TO_SIGMA * np.median(np.abs(score[judged]))) if judged.any() else score


def _runs(score: np.ndarray, threshold: float) -> Iterator[slice]:
    """Odd days in a row are one event. The last day may be unfinished, so it is never too quiet."""
    direction = np.sign(score) * (np.abs(score) >= threshold)
    direction[-1] = max(direction[-1], 0)
    for days in np.split(np.arange(len(score)), np.flatnonzero(np.diff(direction)) + 1):
        if direction[days[0]]:
            yield slice(int(days[0]), int(days[-1]) + 1)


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

    def found(id: object, name: object, seen: np.ndarray, expected: np.ndarray, score: np.ndarray) -> Iterator[Record]:
        for run in _runs(score, fields.threshold):
            start, end = first + timedelta(run.start), first + timedelta(run.stop - 1)
            yield {
                fields.id: id,
                fields.name: name,
                fields.day: start,
                fields.count: int(seen[run].sum()),
                "days": str(start) if start == end else f"{start} to {end}",
                "expected": round(expected[run].sum()),
                "score": float(np.linalg.norm(score[run])),
            }

    baselines = [_usual(row) for row in counts]
    judged = counts * np.array([support > 0 for _, support in baselines])
    judged_total, usual_total = judged.sum(axis=0), np.sum([usual for usual, _ in baselines], axis=0)
    for id, seen, (usual, support) in zip(ids, counts, baselines, strict=True):
        # A holiday moves every series. A day must be odd with and without allowing for how the others did.
        others = (judged_total - seen * (support > 0) + 1) / (usual_total - usual + 1)
        alone, among = _surprise(seen, usual, support), _surprise(seen, usual * others, support)
        score = np.where(alone * among > 0, np.where(np.abs(alone) < np.abs(among), alone, among), 0)
        yield from found(id, names[id], seen, usual * others, score)
    if len(ids) > 1:
        total = counts.sum(axis=0)
        usual, support = _usual(total)
        yield from found("all", fields.everyone, total, usual, _surprise(total, usual, support))

"""How far a count is from the one expected, in standard deviations."""

import numpy as np
from numpy.typing import ArrayLike

_MEDIAN_TO_SIGMA = 1.4826


def surprise(counts: ArrayLike, expected: ArrayLike, support: ArrayLike) -> np.ndarray:
    """The signed root of the deviance between a count and the `support` times as much data behind its expectation."""
    counts, expected, support = np.asarray(counts), np.asarray(expected), np.asarray(support)
    pooled = (counts + expected * support) / (1 + support)
    with np.errstate(divide="ignore", invalid="ignore"):
        own, theirs = (np.nan_to_num(side * np.log(side / pooled)) for side in (counts, expected))
    return np.sign(counts - expected) * np.sqrt(np.maximum(2 * (own + support * theirs), 0))


def spread(scores: np.ndarray) -> float:
    """Real trade varies more than counting alone explains, and is measured against its own spread."""
    return max(1, _MEDIAN_TO_SIGMA * float(np.median(np.abs(scores)))) if scores.size else 1


def weaker(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Zero where they disagree in direction."""
    return np.where(one * other > 0, np.where(np.abs(one) < np.abs(other), one, other), 0)

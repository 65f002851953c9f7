"""The words in a source's names, and names for what is made from them."""

import re
from collections.abc import Collection
from itertools import count

from meshmart.core.column_names import plain_name

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_PLURALS = (("ies$", "y"), ("(ss|x|ch|sh|[tpb]us)es$", r"\1"), ("(?<![sui])s$", ""))
_LONGEST_STEM = 36
"""Leaves room in a table's name for `dw_fact_` or `_days`, and for a number."""


def snake(name: str) -> str:
    """`InvoiceLine` and `Invoice Line` give `invoice_line`."""
    return "_".join(filter(None, plain_name(_WORD_BREAK.sub(" ", name)).split("_")))


def singular(name: str) -> str:
    return next((re.sub(end, other, name) for end, other in _PLURALS if re.search(end, name)), name)


def endings(name: str) -> list[str]:
    """`a_b_c` gives `abc`, `bc` and `c`, so that names compare however they part their words."""
    words = name.split("_")
    return ["".join(words[at:]) for at in range(len(words))]


def stem_of(table: str) -> str:
    """Fit to follow `ods_`, whose names cannot end as a view's do."""
    stem = re.sub(r"\W", "", snake(table))[:_LONGEST_STEM].strip("_") or "table"
    return stem + "_rows" * (stem.rpartition("_")[2] == "current")


def free_stem(stem: str, patterns: Collection[str], taken: set[str]) -> str:
    """One with which no pattern gives a name that is taken. Those names are taken from then on."""
    stems = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    found = next(one for one in stems if taken.isdisjoint(pattern.format(one) for pattern in patterns))
    taken.update(pattern.format(found) for pattern in patterns)
    return found

"""Advice for a name that is not among those on offer."""

import difflib
from collections.abc import Iterable


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    known = sorted(choices)
    if close := difflib.get_close_matches(wrong, known, 1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(known)}." if known else "None is declared."

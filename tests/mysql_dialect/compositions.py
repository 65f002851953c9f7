"""Composes random expressions from the table's samples, by putting expressions in the places of their columns.

    MESHMART_TEST_ORACLE=… python -m tests.mysql_dialect.compositions COUNT SEED [ENGINE…]

asks MySQL 8.4 and the engines, as differential.py does. MySQL's answers are kept in the folder for temporary files, for
a run with other engines. Without arguments it records those that the tests use.
"""

import json
import random
import re
import sys
import tempfile
from pathlib import Path

from meshmart.core.errors import DeclarationError
from meshmart.mysql_dialect.queries import outputs_of
from meshmart.mysql_dialect.table import FAMILIES
from meshmart.mysql_dialect.types import Type
from tests.mysql_dialect.differential import COLUMNS, mysqls_answers, record, report, typed

# A window keeps its order, so that no rows come to tie.
_WORDS = re.compile(r"'(?:[^'\\]|\\.)*'|OVER \([^)]*\)|\w+")
_LONGEST = 160
# These hold what only some functions can read, or sizes.
_KEPT = {"id", "day_text", "j", "n"}


def composed(count, seed):
    chance, pools = random.Random(seed), {}
    for name, column in COLUMNS.items():
        pools.setdefault(Type.of(column).kind, []).append(name)
    families = [
        [one for one in family.samples if isinstance(one, str) and "SELECT" not in one]
        for _, family in sorted(FAMILIES.items())
    ]
    samples = [one for family in families for one in family if set(_WORDS.findall(one)) & (COLUMNS.keys() - _KEPT)]

    def inner(word):
        if word[0] not in COLUMNS.keys() - _KEPT:
            return word[0]
        pool = pools[Type.of(COLUMNS[word[0]]).kind]
        return f"({chance.choice(pool)})" if chance.random() < 0.8 else word[0]

    found, refused = {}, set()
    while len(found) < count:
        if len(expression := _WORDS.sub(inner, chance.choice(samples))) > _LONGEST or expression in found:
            continue
        try:
            ((_, type),) = outputs_of(typed(f"SELECT {expression} FROM awkward"))
        except DeclarationError:
            refused.add(expression)
            continue
        found[expression] = None
        if len(expression) < _LONGEST // 2 and " OVER " not in expression:
            pools.setdefault("instant" if type.kind == "datetime" else type.kind, []).append(expression)
    print(f"{count} are accepted, and {len(refused)} more were refused")
    return list(found)


def answered(count, seed):
    """Without those at which MySQL itself stops."""
    kept, questions = Path(tempfile.gettempdir(), f"meshmart-compositions-{seed}.json"), composed(count, seed)
    known = json.loads(kept.read_text(encoding="utf-8")) if kept.exists() else {}
    known |= mysqls_answers([one for one in questions if one not in known])
    kept.write_text(json.dumps(known), encoding="utf-8")
    return {one: known[one] for one in questions if not isinstance(known[one], str)}


if __name__ == "__main__":
    if sys.argv[1:]:
        report(answered(int(sys.argv[1]), int(sys.argv[2])), sys.argv[3:])
    else:
        record("composed", answered(200, 1))

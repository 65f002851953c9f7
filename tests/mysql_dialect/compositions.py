"""Composes random expressions from the table's samples, by putting expressions in the places of their columns.

    MESHMART_TEST_ORACLE=… python tests/compositions.py COUNT SEED [duckdb] [mariadb] [spark] [mysql]

asks MySQL 8.4 and the engines, as differential.py does. Without arguments it records those that the tests use.
"""

import random
import re
import sys

from meshmart.core.errors import DeclarationError
from meshmart.mysql_dialect.queries import outputs_of
from meshmart.mysql_dialect.table import FAMILIES
from meshmart.mysql_dialect.types import Type
from tests.mysql_dialect.differential import COLUMNS, mysqls_answers, record, report, typed

_WORDS = re.compile(r"'(?:[^'\\]|\\.)*'|\w+")
_LONGEST = 160
# These hold what only some functions can read, or sizes.
_KEPT = {"id", "day_text", "j", "n"}
_SETS_OF_ROWS = re.compile(r"\b(SELECT|OVER)\b")


def composed(count, seed):
    chance, pools = random.Random(seed), {}
    for name, column in COLUMNS.items():
        pools.setdefault(Type.of(column).kind, []).append(name)
    families = [
        [one for one in family.samples if isinstance(one, str) and not _SETS_OF_ROWS.search(one)]
        for _, family in sorted(FAMILIES.items())
    ]
    samples = [one for family in families for one in family if set(_WORDS.findall(one)) & (COLUMNS.keys() - _KEPT)]

    def inner(word):
        if word[0] not in COLUMNS.keys() - _KEPT:
            return word[0]
        pool = pools[Type.of(COLUMNS[word[0]]).kind]
        return f"({chance.choice(pool)})" if chance.random() < 0.8 else word[0]

    found = {}
    while len(found) < count:
        if len(expression := _WORDS.sub(inner, chance.choice(samples))) > _LONGEST or expression in found:
            continue
        try:
            ((_, type),) = outputs_of(typed(f"SELECT {expression} FROM awkward").copy())
        except DeclarationError:
            continue
        found[expression] = None
        if len(expression) < _LONGEST // 2:
            pools.setdefault("instant" if type.kind == "datetime" else type.kind, []).append(expression)
    return list(found)


def answered(count, seed):
    """Without those at which MySQL itself stops."""
    return {one: values for one, values in mysqls_answers(composed(count, seed)).items() if not isinstance(values, str)}


if __name__ == "__main__":
    if sys.argv[1:]:
        report(answered(int(sys.argv[1]), int(sys.argv[2])), sys.argv[3:])
    else:
        record("composed", answered(200, 1))

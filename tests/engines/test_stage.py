"""The local stage's short cuts."""

import random
from collections import Counter

from meshmart.core.column_types import INTEGER, TEXT
from meshmart.core.statements import sql
from meshmart.engines.local_stage import LocalStage

COLUMNS = {"a": INTEGER, "b": TEXT}
ROWS = [(a, b) for a in (None, 1, 2) for b in (None, "x", "X", "x ")]


def test_differences_count_each_row_as_often_as_it_occurs():
    chance = random.Random(1)
    with LocalStage.open(128 << 20) as stage:

        def staged(rows):
            values = [sql("({row:value})", row=row) for row in rows]
            return stage.create(sql("SELECT a::BIGINT AS a, b::VARCHAR AS b FROM (VALUES {v}) AS t (a, b)", v=values))

        for _ in range(20):
            new, old = (chance.choice([chance.sample, chance.choices])(ROWS, k=7) for _ in range(2))
            found = [Counter(stage.rows(one.rows)) for one in stage.differences(staged(new).rows, staged(old), COLUMNS)]
            assert found == [Counter(new) - Counter(old), Counter(old) - Counter(new)]

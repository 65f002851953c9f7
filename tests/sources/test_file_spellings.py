"""Known rows, written in random spellings and split over days, give those rows or a question, and never other rows."""

import csv
import io
import json
import random
from datetime import date, timedelta
from decimal import Decimal
from itertools import pairwise

import pytest

from meshmart.core.errors import SourceError
from tests.support.exports import User, workbook
from tests.support.projects import Project

HEADER = ["Sale", "Item", "Sold on", "Paid on", "Weight", "Amount"]
ITEMS = ["tea", "Total", '12" pizza', "rye, sliced", "two\nlines", "007", "a;b", "茶", "Colgate Total"]
DATES = ["{0}", "{0:%d/%m/%Y}", "{0.month}/{0.day}/{0.year}", "{0:%d.%m.%y}", "{0:%d-%b-%Y}", "{0:%Y/%m/%d}"]


def known_rows(chance):
    """Few days of the month and few sizes of number, so that many files prove nothing."""

    def day():
        return date(2024, chance.randint(1, 12), 1) + timedelta(chance.choice([0, 4, 11, 12, 27]))

    def number(places):
        return Decimal(chance.randint(-(size := 10 ** chance.randint(3, 7)) // 9, size)).scaleb(-places)

    places = chance.choice([0, 2, 3]), chance.choice([0, 2])
    count = chance.randint(2, 9)
    return [(100 + n, chance.choice(ITEMS), day(), day(), *map(number, places)) for n in range(count)]


def number_spelling(chance, separator):
    """A point for thousands goes only with other separators than a comma, as the manual says."""
    marks = [("", "."), (",", "."), ("", ","), (" ", ","), ("'", ".")] + [(".", ",")] * (separator != ",")
    group, point = chance.choice(marks)
    dress, minus = chance.choice(["{}", "{}", "${}", "{} €"]), chance.choice(["-{}", "({})", "{}-"])

    def spelled(number):
        digits = f"{abs(number):,f}".translate(str.maketrans({",": group, ".": point}))
        return dress.format(digits) if number >= 0 else minus.format(digits)

    return spelled


def saved(chance, rows, spellings, format, separator):
    lines = [[spell(value) for spell, value in zip(spellings, row, strict=True)] for row in rows]
    if format == "jsonl":
        return "".join(json.dumps(dict(zip(HEADER, line, strict=True))) + "\n" for line in lines).encode()
    titles = chance.choice([[], [], [["Sales", "", "March 2024"]], [["Report"], ["Store", "North"], []]])
    units = chance.choice([[], [], [["", "", "", "", "kg", "EUR"]]])
    total = [chance.choice(["Total", "Summe", "合计"]), "", "", "", "", spellings[-1](sum(row[-1] for row in rows))]
    lines = [*titles, HEADER, *units, *lines, *[total] * chance.randint(0, 1)]
    if format == "xlsx":
        return workbook(Sales=lines)
    quoting, ending = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), chance.choice(["\n", "\r\n"])
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator=ending).writerows(lines)
    return text.getvalue().encode(chance.choice(["utf-8", "utf-8-sig"]))


def is_loaded(user, seed):
    """False for a question. `add` sees only the first days, and the others are left to the run."""
    chance = random.Random(seed)
    rows, format = known_rows(chance), chance.choice(["csv", "csv", "csv", "xlsx", "jsonl"])
    separator = chance.choice(",;\t|") if format == "csv" else "," if format == "jsonl" else None
    spellings = [str, str, *(chance.choice(DATES).format for _ in range(2))]
    spellings += [number_spelling(chance, separator) for _ in range(2)]
    rows[0] = (rows[0][0], "tea", *rows[0][2:])
    cuts = sorted({0, len(rows), *(chance.randrange(len(rows)) for _ in range(2))})
    days = [saved(chance, rows[a:b], spellings, format, separator) for a, b in pairwise(cuts)]
    seen = chance.randint(1, len(days))
    try:
        for number, content in enumerate(days, 1):
            user.save(content, f"t/2024-03-0{number}.{format}")
            if number == seen:
                user.add("--key", "sale", "--exports", "changes", load="incremental")
        user.project.run()
    except SourceError as error:
        assert str(error).count("with `meshmart add`") > 1, seed
        return False
    landed = user.project.query("SELECT sale, item, sold_on, paid_on, weight, amount FROM ods_t_current ORDER BY sale")
    assert (landed, user.quarantined) == (rows, []), seed
    return True


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 60), marks=pytest.mark.system)], ids=str)
def test_known_rows_come_back_or_are_asked_about(monkeypatch, tmp_path, seeds):
    loaded = []
    for seed in seeds:
        project = Project(root := tmp_path / str(seed), f"duckdb:///{root}/warehouse.duckdb")
        loaded.append(is_loaded(User(project, monkeypatch), seed))
    assert 3 * sum(loaded) > len(loaded)

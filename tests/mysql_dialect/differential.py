"""Asks MySQL 8.4 and an engine the same questions about one table of awkward values.

    MESHMART_TEST_ORACLE=mysql+pymysql://… python tests/differential.py FAMILY [duckdb] [mariadb] [spark] [mysql]

records MySQL's answers to a family's samples in mysql_answers/, and prints where the engines differ. That server
needs its zone tables. `mariadb` and `spark` are the servers in MESHMART_TEST_MYSQL and MESHMART_TEST_SPARK.
"""

import json
import math
import os
import sys
import tempfile
from contextlib import contextmanager
from datetime import UTC, date, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

from sqlglot import exp

from meshmart.core.column_types import ColumnType
from meshmart.core.statements import Sql, sql
from meshmart.engines import Shape, engine_for
from meshmart.mysql_dialect.parsing import parse
from meshmart.mysql_dialect.queries import outputs_of, typed_query
from meshmart.mysql_dialect.table import FAMILIES
from tests.support.mariadb_server import Server, execute
from tests.support.spark_servers import new_warehouse_on

ZONE = "America/New_York"
ANSWERS = Path(__file__).parent / "mysql_answers"
# fmt: off
AWKWARD = {
    ("id", "integer"): list(range(1, 13)),
    ("i", "integer"): [None, 0, 1, -1, 7, -7, 25, -15, 100, 1999, 2, 123456],
    ("n", "integer"): [2, None, 0, 1, -1, 3, 2, -2, 5, 1, 12, 3],
    ("x", "decimal(12,2)"): ["1.50", "2.01", None, "0.00", "-2.50", "19.99", "0.50", "-0.05", "2.50", "1234567.89",
                             "-19.99", "100.00"],
    ("y", "decimal(8,4)"): ["0.1900", "2.0000", "-1.0050", None, "0.0000", "0.3333", "1.0050", "7.0000", "-0.5000",
                            "0.0001", "999.9999", "2.5000"],
    ("f", "double"): [0.5, 2.5, -2.5, 1.005, None, 0.0, 0.1, -1.5, 1234.5678, 3.0, 1e-7, 100.25],
    ("b", "boolean"): [True, False, True, False, True, None, True, False, False, True, False, True],
    ("s", "text"): ["Tea", "tea ", "", "é", "A_1", " a,b,,c ", None, "Straße", "茶 😀 چائے", "100%", "it's a\\b",
                    "a.b.c\nÉ"],
    ("t", "text"): ["e", "tea", "a", "É", "_", ",", "x", None, "😀", "", "\\", "."],
    ("digits", "text"): ["12", "-3.75", " 7", "1e2", "12abc", "", "abc", "007", None, "+5", ".5", "2.50"],
    ("d", "date"): ["2023-01-01", "2020-12-31", "2024-02-29", "2021-01-03", "2024-12-30", "2024-03-10", "2024-11-03",
                    "2023-01-31", "1999-12-31", None, "2018-01-01", "2026-08-15"],
    ("ts", "timestamp"): ["2024-12-01 02:05:00", "2023-01-01 04:59:59", "2023-01-01 05:00:00", "2024-03-10 06:59:59",
                          "2024-03-10 07:00:00", "2024-11-03 05:30:00", "2024-11-03 07:30:00", "2024-02-29 17:00:00",
                          "2021-01-04 00:00:00", "2024-07-31 23:45:10", None, "1999-12-31 12:00:01"],
    ("day_text", "text"): ["2024-02-29", "2023-01-01 23:30:00", "2024-03-10 12:00:00", "1999-12-31", "2023-02-30", "x",
                           "2024-12-31 23:59:59", "2021-01-03", "", "2024-11-03 00:30:00", "2020-06-15", None],
    ("j", "text"): ['{"a": "x", "n": 5}', '{"a": null}', '{"a": {"b": [1, 2, 3]}, "n": -2.5}', "[1, \"é\", true]", "{}",
                    '{"a": "é \\"q\\"", "n": 0}', '{"a": true, "k y": 1}', '{"a": 12, "n": "7"}', '"x"', "[]", None,
                    '{"a": ["x", "y"], "n": 10}'],
}
# fmt: on
COLUMNS = {name: ColumnType.parse(type) for name, type in AWKWARD}
ROWS = list(zip(*AWKWARD.values(), strict=True))
_IN_MYSQL = {"integer": "BIGINT", "timestamp": "TIMESTAMP NULL", "text": "VARCHAR(200)"}
_BATCH = 40


def _values(dialect):
    return ", ".join(exp.convert(row).sql(dialect) for row in ROWS)


def _query(expressions):
    if expressions[0].startswith(("SELECT ", "WITH ")):
        return expressions[0]
    return f"SELECT {', '.join(f'{one} AS c{at}' for at, one in enumerate(expressions))} FROM awkward ORDER BY id"


def _plain(value):
    """As JSON holds it. A float stays one, and an exact number becomes text."""
    if isinstance(value, bool | int | Decimal):
        return f"{Decimal(value):f}".rstrip("0").rstrip(".") if value % 1 else str(int(value))
    if isinstance(value, timedelta):
        seconds, micros = divmod(abs(value) // timedelta(microseconds=1), 10**6)
        clock = f"{'-' * (value < timedelta(0))}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return clock + (f".{micros:06}" if micros else "")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value) if isinstance(value, date) else value


def _answers(ask, questions):
    """For each question its values, or an error's text. Expressions are asked together until one fails."""
    whole = [[one] for one in questions if one.startswith(("SELECT ", "WITH "))]
    single = [one for one in questions if [one] not in whole]
    batches, found = whole + [single[at : at + _BATCH] for at in range(0, len(single), _BATCH)], {}
    while batches:
        batch = batches.pop()
        try:
            rows = ask(_query(batch))
        except Exception as error:
            if len(batch) > 1:
                batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
            else:
                found[batch[0]] = f"{type(error).__name__}: {error}"[:300]
            continue
        if batch in whole:
            found[batch[0]] = [_plain(value) for row in rows for value in row]
        else:
            found |= {one: [_plain(row[at]) for row in rows] for at, one in enumerate(batch)}
    return found


def mysqls_answers(samples):
    server = Server(os.environ["MESHMART_TEST_ORACLE"])
    url, asked = server.new_database(), dict(one if isinstance(one, tuple) else (one, one) for one in samples)
    columns = ", ".join(f"{name} {_IN_MYSQL.get(type, type)}" for name, type in AWKWARD)
    session = f"SET NAMES utf8mb4 COLLATE utf8mb4_0900_bin, time_zone = '{ZONE}', group_concat_max_len = 100000"
    try:
        create = f"CREATE TABLE awkward ({columns}) COLLATE utf8mb4_0900_bin"
        execute(url, create, "SET time_zone = '+00:00'", f"INSERT INTO awkward VALUES {_values('mysql')}")
        found = _answers(lambda query: execute(url, session, query), list(asked.values()))
    finally:
        server.drop_databases()
    return {ours: found[theirs] for ours, theirs in asked.items()}


def typed(query):
    return typed_query(parse(query)[0], {"awkward": COLUMNS}, ZONE, "sample", "shown")


@contextmanager
def awkward_warehouse(url):
    with engine_for(url).writing() as warehouse:
        values = Sql(_values("duckdb"))
        casts = [sql("CAST({c} AS {type}) AS {c}", c=c, type=type) for c, type in COLUMNS.items()]
        rows = sql("SELECT {casts} FROM (VALUES {values}) AS v ({names})", casts=casts, values=values, names=COLUMNS)
        warehouse.replace_table("awkward", Shape(COLUMNS), warehouse.stage.take(rows).rows)
        yield warehouse


def engines_answers(warehouse, questions):
    """With instants in the shop's time, as MySQL shows them."""

    def local(value):
        return value and value.replace(tzinfo=UTC).astimezone(ZoneInfo(ZONE)).replace(tzinfo=None)

    def ask(query):
        tree = typed(query)
        kinds = [type.kind for _, type in outputs_of(tree)]
        return [
            [local(value) if kind == "instant" else value for value, kind in zip(row, kinds, strict=True)]
            for row in warehouse.rows(tree)
        ]

    return _answers(ask, list(questions))


def _is_same(ours, theirs):
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-11, abs_tol=1e-13)
    return ours == theirs


def differences(warehouse, expected):
    """For each question that is answered otherwise: the error, or (position, ours, MySQL's) for some values."""
    found = {}
    for question, ours in engines_answers(warehouse, expected).items():
        theirs = expected[question]
        if isinstance(ours, str) or isinstance(theirs, str) or len(ours) != len(theirs):
            found[question] = (ours, theirs if isinstance(theirs, str) else "")
        elif wrong := [
            (at + 1, a, b) for at, (a, b) in enumerate(zip(ours, theirs, strict=True)) if not _is_same(a, b)
        ]:
            found[question] = wrong[:3]
    return found


def recorded(name):
    return dict(json.loads(line) for line in (ANSWERS / f"{name}.jsonl").read_text(encoding="utf-8").splitlines())


def record(name, answers):
    lines = (json.dumps(pair, ensure_ascii=False, separators=(",", ":")) + "\n" for pair in answers.items())
    (ANSWERS / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")


def report(expected, engines):
    servers = {"mariadb": "MESHMART_TEST_MYSQL", "mysql": "MESHMART_TEST_ORACLE"}
    for engine in engines or ["duckdb"]:
        with tempfile.TemporaryDirectory() as folder:
            server = Server(os.environ[servers[engine]]) if engine in servers else None
            url = server.new_database() if server else f"duckdb:///{folder}/warehouse.duckdb"
            url = new_warehouse_on(os.environ["MESHMART_TEST_SPARK"], Path(folder)) if engine == "spark" else url
            with awkward_warehouse(url) as warehouse:
                found = differences(warehouse, expected)
            if server:
                server.drop_databases()
        for question, difference in found.items():
            print(f"{engine}: {question}\n    {difference}")
        print(f"{engine}: {len(found)} of {len(expected)} differ", flush=True)


if __name__ == "__main__":
    name, *engines = sys.argv[1:]
    # Anything but a family's name is a list of expressions, one to a line.
    answers = mysqls_answers(FAMILIES[name].samples if name in FAMILIES else name.strip().splitlines())
    if name in FAMILIES:
        record(name, answers)
    else:
        print(*(f"{question} = {values}" for question, values in answers.items()), sep="\n")
    report(answers, engines)

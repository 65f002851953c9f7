"""Asks MySQL 8.4 and an engine the same questions about one table of awkward values.

    MESHMART_TEST_ORACLE=mysql+pymysql://… python -m tests.mysql_dialect.differential FAMILY [ENGINE…]

records in mysql_answers/ MySQL's answers to a family's samples, or to `everyday`, and prints where the engines differ.
That server needs its zone tables. An engine is `duckdb`, `mysql` for that server, or `mariadb` and `spark`, which are
the servers in MESHMART_TEST_MYSQL and MESHMART_TEST_SPARK.
"""

import json
import math
import os
import sys
import tempfile
from contextlib import contextmanager
from datetime import UTC, date
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from pymysql.constants import FIELD_TYPE
from sqlglot import exp

from meshmart.core.column_types import ColumnType
from meshmart.core.errors import DeclarationError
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
        return f"{Decimal(value):f}".rstrip("0").rstrip(".") if value != int(value) else str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value) if isinstance(value, date) else value


def _answers(ask, questions):
    """For each question its values, or an error's text. Expressions are asked together until one fails."""
    whole = [[one] for one in questions if one.startswith(("SELECT ", "WITH "))]
    batches, found = list(whole), {}
    # Beside a window, MySQL would take the other columns through a temporary table.
    for has_window in (False, True):
        single = [one for one in questions if [one] not in whole and (" OVER " in one) == has_window]
        batches += [single[at : at + _BATCH] for at in range(0, len(single), _BATCH)]
    while batches:
        batch = batches.pop()
        try:
            rows = ask(batch)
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
        with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
            driver = connection.connection.driver_connection
            # A time stays the text that MySQL shows, with its digits of seconds.
            del driver.decoders[FIELD_TYPE.TIME]
            cursor = driver.cursor()
            cursor.execute(session)

            def ask(batch):
                cursor.execute(_query(batch))
                return cursor.fetchall()

            found = _answers(ask, list(asked.values()))
    finally:
        server.drop_databases()
    return {ours: found[theirs] for ours, theirs in asked.items()}


def typed(query):
    return typed_query(parse(query)[0], {"awkward": COLUMNS}, ZONE, "sample", "shown")


def is_accepted(question):
    try:
        typed(_query([question]))
    except DeclarationError:
        return False
    return True


def everyday_samples():
    lines = Path(__file__).with_name("everyday.sql").read_text(encoding="utf-8").splitlines()
    return [(line.split(" -- ")[0], line.split(" -- ")[-1]) for line in lines if line and not line.startswith("--")]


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

    @lru_cache(maxsize=_BATCH)
    def alone(question):
        return typed(_query([question]))

    def ask(batch):
        """Each expression is typed once, however often its batch is split."""
        trees = [alone(question) for question in batch]
        tree = trees[0].copy()
        for at, other in enumerate(trees[1:], 1):
            tree.append("expressions", other.expressions[0].this.as_(f"c{at}"))
        kinds = [type.kind for one in trees for _, type in outputs_of(one)]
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
        if isinstance(ours, str) and "The warehouse's server has no" in ours:
            # MySQL 9.6 lacks MD5() and SHA1().
            continue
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
            url = new_warehouse_on(os.environ["MESHMART_TEST_SPARK"], Path(folder), 0) if engine == "spark" else url
            with awkward_warehouse(url) as warehouse:
                found = differences(warehouse, expected)
            if server:
                server.drop_databases()
        for question, difference in found.items():
            print(f"{engine}: {question}\n    {difference}")
        stops = sum(isinstance(one, tuple) for one in found.values())
        print(f"{engine}: of {len(expected)}, {len(found) - stops} give other values and {stops} stop", flush=True)


if __name__ == "__main__":
    name, *engines = sys.argv[1:]
    # Anything but a family's name is a list of expressions, one to a line.
    lists = {"everyday": everyday_samples(), **{one.name: one.samples for one in FAMILIES.values()}}
    answers = mysqls_answers(lists.get(name) or name.strip().splitlines())
    if name in lists:
        record(name, answers)
    else:
        print(*(f"{question} = {values}" for question, values in answers.items()), sep="\n")
    report(answers, engines)

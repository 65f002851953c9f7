"""Values come out of MySQL, and go into either warehouse, exactly as they are."""

from datetime import date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshmart.core.column_types import INTEGER, TEXT
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import sql
from meshmart.engines import Shape, engine_for
from meshmart.operations.add import add_table
from meshmart.project.file_format import FileFormat
from tests.support.mariadb_server import execute, own_server
from tests.support.projects import Project

AWKWARD = "tab\t line\n return\r back\\slash \\N NULL 'one' \"two\", %s :x 😀 اردو 中文 \0 end "
# The column's type, a value as SQL on a server at UTC+8, and the value that the warehouse holds.
VALUES = {
    "flag": ("TINYINT(1)", "3", 3),
    "huge": ("BIGINT UNSIGNED", "18446744073709551615", Decimal(18446744073709551615)),
    "least": ("BIGINT", "-9223372036854775808", -9223372036854775808),
    "price": ("DOUBLE(5,2)", "19.4", Decimal("19.40")),
    "ratio": ("DOUBLE", "0.1e0 + 0.2e0", 0.30000000000000004),
    "wide": (
        "DECIMAL(38,18)",
        "12345678901234567890.123456789012345678",
        Decimal("12345678901234567890.123456789012345678"),
    ),
    "wider": ("DECIMAL(50,2)", f"{'9' * 48}.25", f"{'9' * 48}.25"),
    "zero_day": ("DATE", "'0000-00-00'", None),
    "zero_time": ("TIMESTAMP NULL", "'0000-00-00 00:00:00'", None),
    "born": ("DATE", "'1000-01-01'", date(1000, 1, 1)),
    "instant": ("TIMESTAMP(6) NULL", "'2024-03-01 08:00:00.000001'", datetime(2024, 3, 1, 0, 0, 0, 1)),
    "never": ("DATETIME", "'9999-12-31 23:59:59'", datetime(9999, 12, 31, 23, 59, 59)),
    "lasted": ("TIME", "'-838:59:59'", "-838:59:59"),
    "vintage": ("YEAR", "2024", 2024),
    "bits": ("BIT(10)", "b'1000000001'", 513),
    "uuid": ("BINARY(4)", "x'00ff10ab'", "00ff10ab"),
    "size": ("ENUM('s', 'm')", "'m'", "m"),
    "tags": ("SET('a', 'b')", "'a,b'", "a,b"),
    "latin": ("VARCHAR(9) CHARACTER SET latin1", "'café'", "café"),
    "awkward": ("TEXT", f"x'{AWKWARD.encode().hex()}'", AWKWARD),
    "word": ("CHAR(4)", "'NULL'", "NULL"),
    "long": ("LONGTEXT", "REPEAT('é', 70000)", "é" * 70_000),
    '100% "odd": name': ("INT", "1", 1),
}


def load_values(project, source):
    project.source = source
    columns = ", ".join(f"`{name}` {type}" for name, (type, _, _) in VALUES.items())
    execute(
        source,
        "SET sql_mode = '', time_zone = '+08:00'",
        f"CREATE TABLE Things (id INT PRIMARY KEY, {columns})",
        f"INSERT INTO Things VALUES (1, {', '.join(value for _, value, _ in VALUES.values())})",
        "INSERT INTO Things (id, flag) VALUES (2, 0), (3, 1), (4, 2)",
    )
    add_table(project.context(), "things", "incremental", [], None, FileFormat(), "main", "warehouse_daily")
    project.run()
    (row,) = project.query("SELECT * FROM ods_things_current WHERE id = 1")
    assert dict(zip(VALUES, row[1:], strict=True)) == {name: held for name, (_, _, held) in VALUES.items()}


def test_every_type_lands_exactly_and_compares_equal_to_itself(project, mariadb):
    load_values(project, mariadb.new_database())
    assert project.lines("SELECT flag FROM ods_things ORDER BY flag") == ["0", "1", "2", "3"]
    counted = "SELECT rows_bad FROM meta_check WHERE check_name LIKE '%zero date%' AND status = 'failed'"
    assert project.lines(counted) == ["1", "1"]
    assert project.differences() == {}


def test_a_server_that_takes_no_files_gets_the_same_values(tmp_path, mariadbd):
    with own_server("--local-infile=0") as server:
        load_values(Project(tmp_path, server.new_database()), server.new_database())


def test_a_value_too_long_for_its_column_is_quarantined_whole(project):
    project.declare("ods_notes", kind="full", key=["id"], columns={"id": "text", "note": "varchar(5)"})
    project.export("notes", "id,note", "1,ééééé", "2,123456", f"{'k' * 300},x")
    project.run()
    assert project.lines("SELECT id, note FROM ods_notes") == ["1,ééééé"]
    assert project.query("SELECT reasons, row_data FROM meta_quarantine ORDER BY reasons") == [
        ("id fits varchar(255)", f'{{"id":"{"k" * 300}","note":"x"}}'),
        ("note fits varchar(5)", '{"id":"2","note":"123456"}'),
    ]


def test_any_text_survives_a_bulk_write_and_a_bulk_read(mariadb):
    columns = {"n": INTEGER, "a": TEXT, "b": TEXT}
    text = st.none() | st.text('",\\\n\r\tNUL é', max_size=6) | st.sampled_from(["NULL", "x" * 251, "y" * 66_000])
    with engine_for(mariadb.new_database()).writing() as warehouse:
        warehouse.create_table("texts", Shape(columns))

        @settings(max_examples=60)
        @given(st.lists(st.tuples(text, text), min_size=1, max_size=20))
        def check(pairs):
            rows = [(n, *pair) for n, pair in enumerate(pairs)]
            values = [sql("({row:value})", row=row) for row in rows]
            warehouse.execute(sql("DELETE FROM texts"))
            warehouse.append("texts", sql("FROM (VALUES {values}) AS t (n, a, b)", values=values), columns)
            warehouse.pull("stage_texts", sql("SELECT n, a, b FROM texts"), columns)
            assert warehouse.stage.rows("FROM stage_texts ORDER BY n") == rows

        check()


@pytest.mark.parametrize("size", [2**24 - 7, 2**24 + 100])
def test_a_row_longer_than_a_network_packet_is_read_whole(mariadb, size):
    with engine_for(mariadb.new_database()).writing() as warehouse:
        query = sql("SELECT REPEAT('x', {size}), 'a' UNION ALL SELECT 'y', 'b'", size=size)
        warehouse.pull("stage_long", query, {"long": TEXT, "short": TEXT})
        assert warehouse.stage.rows("SELECT length(long), short FROM stage_long") == [(size, "a"), (1, "b")]


def test_an_error_in_the_middle_of_a_result_is_not_taken_for_its_end(mariadb):
    url = mariadb.new_database()
    execute(url, "CREATE TABLE t (n INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2), (3)")
    with pytest.raises(MeshmartError, match="more than 1 row"), engine_for(url).writing() as warehouse:
        query = sql("SELECT (SELECT b.n FROM t AS b WHERE b.n < a.n) FROM t AS a ORDER BY a.n")
        warehouse.pull("stage_rows", query, {"n": INTEGER})

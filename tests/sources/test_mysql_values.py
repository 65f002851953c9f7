"""Values come out of MySQL, and go into either warehouse, exactly as they are."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshmart.core.column_types import INTEGER, TEXT
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import sql
from meshmart.engines import Shape, engine_for
from tests.support.mariadb_server import execute, own_server
from tests.support.projects import Project
from tests.support.things import load_values


@pytest.mark.quick_on_mariadb
@pytest.mark.short_on_mysql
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
            staged = warehouse.pull(sql("SELECT n, a, b FROM texts"), columns)
            assert warehouse.stage.rows(f"{staged.rows} ORDER BY n") == rows

        check()


@pytest.mark.parametrize("size", [2**24 - 7, 2**24 + 100])
def test_a_row_longer_than_a_network_packet_is_read_whole(mariadb, size):
    with engine_for(mariadb.new_database()).writing() as warehouse:
        query = sql("SELECT REPEAT('x', {size}), 'a' UNION ALL SELECT 'y', 'b'", size=size)
        staged = warehouse.pull(query, {"long": TEXT, "short": TEXT})
        assert warehouse.stage.rows(f"SELECT length(long), short {staged.rows}") == [(size, "a"), (1, "b")]


def test_an_error_in_the_middle_of_a_result_is_not_taken_for_its_end(mariadb):
    url = mariadb.new_database()
    execute(url, "CREATE TABLE t (n INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2), (3)")
    with pytest.raises(MeshmartError, match="more than 1 row"), engine_for(url).writing() as warehouse:
        query = sql("SELECT (SELECT b.n FROM t AS b WHERE b.n < a.n) FROM t AS a ORDER BY a.n")
        warehouse.pull(query, {"n": INTEGER})

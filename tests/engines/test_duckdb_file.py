"""Other programs that open the DuckDB file, such as a notebook."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from meshmart.core.errors import UnreachableError
from meshmart.engines import engine_for
from tests.support.environments import uv

NOTEBOOK = """
import sys, duckdb
connection = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
print(duckdb.__version__, flush=True)
for query in sys.stdin:
    print(connection.sql(query).fetchall(), flush=True)
"""
NAMES = "SELECT name FROM ods_goods ORDER BY id"


@contextmanager
def notebook(project, read_only=True, **options):
    command = [sys.executable, "-c", NOTEBOOK, project.warehouse.removeprefix("duckdb:///"), str(read_only)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options) as process:

        def ask(query):
            print(query, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        ask.version, ask.pid = process.stdout.readline().strip(), process.pid
        yield ask


@pytest.fixture
def goods(embedded, monkeypatch):
    monkeypatch.setattr("meshmart.engines.duckdb.engine.PATIENCE_SECONDS", 0)
    embedded.declare("ods_goods", kind="full", columns={"id": "integer", "name": "text"})
    embedded.export("goods", "id,name", "1,Tea")
    embedded.run()
    embedded.export("goods", "id,name", "1,Tea", "2,Jam")
    return embedded


def test_a_load_passes_a_read_only_connection_which_keeps_what_it_saw(goods):
    with notebook(goods) as ask:
        goods.run()

        assert goods.lines(NAMES) == ["Tea", "Jam"]
        assert ask(NAMES) == "[('Tea',)]"
    with notebook(goods) as ask:
        assert ask(NAMES) == "[('Tea',), ('Jam',)]"


def test_a_connection_that_may_write_stops_the_load_and_is_named(goods):
    with notebook(goods, read_only=False) as ask:
        with pytest.raises(UnreachableError, match=rf"PID {ask.pid}\). Close its connection.*read_only=True"):
            goods.run()
        assert ask(NAMES) == "[('Tea',)]"

    goods.run()
    assert goods.lines(NAMES) == ["Tea", "Jam"]


@pytest.mark.system
def test_duckdb_1_opens_the_file_also_after_it_was_written_anew(goods, tmp_path):
    uv("pip", "install", "--python", sys.executable, "--target", tmp_path / "old", "duckdb==1.3.2")
    for rewrite in (goods.run, lambda: engine_for(goods.warehouse).scrub(["ods_goods"])):
        rewrite()
        with notebook(goods, env={"PYTHONPATH": str(tmp_path / "old")}) as ask:
            assert (ask.version, ask(NAMES)) == ("1.3.2", "[('Tea',), ('Jam',)]")

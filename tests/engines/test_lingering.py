"""Sessions that follow each other keep a DuckDB file open, and still take turns with everybody else."""

import subprocess
import sys
import threading
import time

import pytest

from meshmart.core.statements import sql
from meshmart.engines import engine_for
from meshmart.engines.duckdb import lingering


def add(engine, number):
    with engine.writing() as warehouse:
        warehouse.execute(sql("CREATE TABLE IF NOT EXISTS t (n INT); INSERT INTO t VALUES ({n})", n=number))
        assert warehouse.rows(sql("SELECT 1 FROM duckdb_tables() WHERE temporary")) == []
        warehouse.stage.create(sql("SELECT 1 AS left_behind"))
        return warehouse.is_resumed


def test_the_file_is_let_go_for_a_waiter_a_reader_a_failure_and_a_pause(tmp_path, monkeypatch):
    monkeypatch.setattr(lingering, "LINGER_SECONDS", 600)
    engine, other = (engine_for(f"duckdb:///{tmp_path}/w.duckdb") for _ in range(2))
    with engine.back_to_back():
        assert [add(engine, 1), add(engine, 2)] == [False, True]

        (waiter := threading.Thread(target=add, args=(other, 3), daemon=True)).start()
        waiter.join(60)
        assert [waiter.is_alive(), add(engine, 4)] == [False, False]

        with engine.reading() as warehouse:
            assert warehouse.value(sql("SELECT SUM(n) FROM t")) == 10
        assert not add(engine, 5)

        with pytest.raises(KeyError), engine.writing():
            raise KeyError
        assert not add(engine, 6)

        monkeypatch.setattr(lingering, "LINGER_SECONDS", 0)
        deadline = time.monotonic() + 60
        while (tmp_path / "w.duckdb.locks/warehouse.holder").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        outsider = "import duckdb; print(duckdb.connect('w.duckdb').sql('SELECT SUM(n) FROM t').fetchall()[0][0])"
        assert subprocess.check_output([sys.executable, "-c", outsider], cwd=tmp_path, text=True) == "21\n"

        monkeypatch.setattr(lingering, "LINGER_SECONDS", 600)
        add(engine, 7)
    assert not add(other, 8)

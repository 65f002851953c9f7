"""After each load of a web shop's random history, every fact and mart is what the source's own server answers.

MESHMART_TEST_SEED is the first seed, and MESHMART_TEST_HISTORIES their number. Each history draws its number of
loads from MESHMART_TEST_LOADS, such as 3,3,4.
"""

import os
import time
import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa
import time_machine

from tests.support.mariadb_server import execute
from tests.support.projects import Project
from tests.support.web_shop_history import History

USUAL_SEEDS = {"duckdb": range(4), "mariadb": range(4, 8), "spark": range(1, 2)}
"""Any six in a row have each way of loading, with and without purges."""


@contextmanager
def emptied(url):
    """A long run must not fill the disk."""
    yield url
    if url.startswith("duckdb"):
        Path(url.removeprefix("duckdb:///")).unlink(missing_ok=True)
    elif url.startswith("mysql"):
        execute(url, *(f"{verb} DATABASE {sa.make_url(url).database}" for verb in ("DROP", "CREATE")))


def play(history, folder, warehouse, server):
    with ExitStack() as stack:
        source = stack.enter_context(emptied(server.new_database()))
        shadow = None if history.habits.void_days is None else stack.enter_context(emptied(server.new_database()))
        project = Project(folder, stack.enter_context(emptied(warehouse)), source)
        history.play(project, shadow, stack.enter_context(time_machine.travel(0)))


def test_facts_and_marts_equal_the_source_after_every_load(
    new_warehouse, binlog_server, tmp_path, monkeypatch, capsys, request
):
    # On a busy machine the loop would leave a quiet table out of the one round that a load has here.
    monkeypatch.setattr("meshmart.runtime.live._SLOW_POLL", float("inf"))
    # The run log, the quality pages and the profiles take a third of the time, and no row depends on them.
    for writer in ("runtime.runner._log_step", "runtime.live.publish_freshness", "checks.verdict.profile"):
        monkeypatch.setattr(f"meshmart.{writer}", lambda *_: [])
    engine = request.node.callspec.id
    on_spark, usual = engine == "spark", USUAL_SEEDS[engine]
    if on_spark:
        # gRPC would count deadlines from the simulated time, and find them past by the real one.
        monkeypatch.setattr("grpc._channel._deadline", lambda timeout: None)
    first = int(os.environ.get("MESHMART_TEST_SEED", usual.start))
    seeds = range(first, first + int(os.environ.get("MESHMART_TEST_HISTORIES", len(usual))))
    loads = list(map(int, os.environ.get("MESHMART_TEST_LOADS", "3" if on_spark else "3,3,4").split(",")))
    counts, failed, started = Counter(), [], time.monotonic()
    for seed in seeds:
        history = History(seed, loads=loads)
        history.is_audited &= not on_spark
        try:
            play(history, tmp_path / str(seed), new_warehouse(), binlog_server)
        except Exception:
            failed.append(seed)
            with capsys.disabled():
                print(f"\nSeed {seed} failed after this history:", *history.story, traceback.format_exc(), sep="\n")
        counts += history.counts
    tally = ", ".join(f"{counts[name]:,} {name}" for name in ("loads", "rows", "archived", "assumed", "questions"))
    with capsys.disabled():
        seconds = time.monotonic() - started
        print(f"\n{engine}, seeds {first} to {seeds[-1]}: {len(failed)} failed; {tally}; {seconds:.0f} s")
    if failed:
        pytest.fail(f"These seeds failed: {failed}", pytrace=False)

"""MESHJOIN beside DuckDB's hash join, release 0.2.1 and a plain cyclic scan. Needs Linux."""

import multiprocessing
import sys
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

from benchmarks.harness.release import released
from benchmarks.harness.results import Target, print_table
from benchmarks.harness.workbench import Workbench
from benchmarks.parts.meshjoin import methods
from benchmarks.parts.meshjoin.data import Data, Digest
from benchmarks.parts.meshjoin.later_task import report_later_task
from benchmarks.parts.meshjoin.methods import SPARSE_BATCHES, Run

PERCENT, SKEW = 10, 0.5
SPARSE_SIZES = (1, 10, 50, 100, 200, 1000)

Result = TypeVar("Result")
Answers = Mapping[tuple[float, int], Digest]


def alone(function: Callable[..., Result], *arguments: Any) -> Result:
    """In a fresh process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def check(name: str, run: Run, answer: Digest) -> None:
    if run.digest != answer:
        raise SystemExit(f"{name} gave other rows than DuckDB: {run.digest} against {answer}")


def verdict(is_met: bool) -> str:
    return "met" if is_met else "missed"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def new_data(bench: Workbench, skews: Iterable[float]) -> Data:
    data = Data(bench.new_folder("meshjoin"), bench.scaled(3_500_000), bench.scaled(4_000_000))
    alone(data.generate, skews)
    return data


def report_peers(data: Data, answers: Answers, release: Path, repeats: int) -> None:
    def as_released() -> Run:
        # A spawned process takes this one's path.
        with mock.patch.object(sys, "path", [str(release / "plugins"), *sys.path]):
            if not alone(methods.origin).is_relative_to(release):
                raise SystemExit("Release 0.2.1 was not the one that was imported")
            return alone(methods.meshjoin, data, PERCENT, SKEW, False)

    ours = {
        "MESHJOIN, scanning the file": lambda: alone(methods.meshjoin, data, PERCENT, SKEW, True),
        "MESHJOIN, copying a reader": lambda: alone(methods.meshjoin, data, PERCENT, SKEW, False),
        "MESHJOIN of 0.2.1": as_released,
    }
    calls = ours | {
        "DuckDB, tables loaded first": lambda: alone(methods.hash_join, data, SKEW, True),
        "DuckDB, straight from the files": lambda: alone(methods.hash_join, data, SKEW, False),
    }
    rounds = [{name: call() for name, call in calls.items()} for _ in range(repeats)]
    runs = {name: sorted((each[name] for each in rounds), key=lambda run: run.seconds)[repeats // 2] for name in calls}
    fastest, rows = min(run.seconds for name, run in runs.items() if name not in ours), []
    for name, run in runs.items():
        check(name, run, answers[SKEW, data.stream_rows])
        times = (f"{seconds:.2f} s" for seconds in (run.prepare_seconds, run.join_seconds, run.processor_seconds))
        within = f", budget {verdict(run.grown_bytes <= data.budget(PERCENT))}" if name in ours else ""
        judged = Target("at least", 0.5).judge(fastest / run.seconds) if name in ours else []
        rows.append((name, *times, megabytes(run.grown_bytes) + within, *judged))
    print_table(
        f"MESHJOIN of {data.stream_rows:,} stream rows to a master of {data.master_rows:,}",
        ("Method", "Prepare", "Join", "Processor time", "Peak memory over idle", "Speed against DuckDB", "Target"),
        rows,
        f"Zipf {SKEW}, budget {PERCENT}% = {megabytes(data.budget(PERCENT))}. All read the same Arrow files. DuckDB has"
        f" all cores and no memory limit. Of {repeats} runs, the one with the median total is shown.",
    )


def report_sparse(data: Data, answers: Answers) -> None:
    rows = []
    for size, runs in alone(methods.sparse, data, PERCENT, SKEW, SPARSE_SIZES).items():
        for run in runs:
            check(f"A batch of {size}", run, answers[SKEW, SPARSE_BATCHES * size])
        *ours, plain = (run.join_seconds for run in runs)
        judged = (f"{one * 1000:.1f} ms: {one / plain:.2f}, {verdict(one <= plain / 3)}" for one in ours)
        rows.append((f"{size:,}", f"{plain * 1000:.1f} ms", *judged))
    print_table(
        "MESHJOIN on a sparse stream",
        ("Rows in a batch", "Plain cyclic scan", "Skipping in the file", "Skipping in a copy"),
        rows,
        f"The time to answer one batch once prepared, median of {SPARSE_BATCHES}. The target is a third of the scan's.",
    )


def meshjoin(bench: Workbench) -> None:
    data, release = new_data(bench, [SKEW]), released(bench.new_folder("release"))
    heads = {(SKEW, rows) for rows in (data.stream_rows, *(SPARSE_BATCHES * size for size in SPARSE_SIZES))}
    answers = alone(methods.expected, data, heads)
    report_peers(data, answers, release, bench.repeats)
    report_sparse(data, answers)
    report_later_task(bench, release)
    print("\nAll methods gave the same rows.")

"""MESHJOIN beside indexed lookups, DuckDB's hash join and a plain cyclic scan. Needs Linux."""

import multiprocessing
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

from benchmarks.harness.results import print_table
from benchmarks.harness.workbench import Workbench
from benchmarks.parts.meshjoin import methods, whole
from benchmarks.parts.meshjoin.data import Data, Digest
from benchmarks.parts.meshjoin.lookups import KEYS_PER_QUERY, lookups
from benchmarks.parts.meshjoin.methods import SPARSE_BATCHES, Run
from benchmarks.parts.meshjoin.plot import plot

PERCENT, SKEW = 10, 0.5
PERCENTS, SKEWS = (0.1, 0.5, 2, PERCENT), (0, SKEW, 1)
SPARSE_SIZES = (1, 10, 50, 100, 200, 1000)
SINGLE_SAMPLE, BATCHED_SAMPLE = 20_000, 300_000
ROUNDS = 3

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


def sweep_rows(data: Data, percent: float) -> int:
    """In proportion to the budget, so that every point takes about as many cycles of the scan."""
    return round(data.stream_rows * percent / PERCENT)


def samples(data: Data) -> tuple[int, int]:
    return min(SINGLE_SAMPLE, data.stream_rows), min(BATCHED_SAMPLE, data.stream_rows)


def report_peers(url: str, data: Data, answers: Answers) -> None:
    calls = {
        "MESHJOIN": (methods.meshjoin, data, PERCENT, SKEW),
        "DuckDB, tables loaded first": (methods.hash_join, data, SKEW, True),
        "DuckDB, straight from the files": (methods.hash_join, data, SKEW, False),
    }
    rounds = [{name: alone(*call) for name, call in calls.items()} for _ in range(ROUNDS)]
    runs = {name: sorted((each[name] for each in rounds), key=lambda run: run.seconds)[ROUNDS // 2] for name in calls}
    ours, loaded, direct = runs.values()
    with mock.patch.dict(os.environ, ARROW_DEFAULT_MEMORY_POOL="system"):
        runs["MESHJOIN, `ARROW_DEFAULT_MEMORY_POOL=system`, one run"] = alone(*calls["MESHJOIN"])
    rows = []
    for name, run in runs.items():
        check(name, run, answers[SKEW, data.stream_rows])
        times = f"{run.prepare_seconds:.2f} s", f"{run.join_seconds:.2f} s", f"{run.rows_per_second:,.0f}"
        within = f", budget {verdict(run.grown_bytes <= data.budget(PERCENT))}" if run.accounted_bytes else ""
        rows.append((name, *times, megabytes(run.grown_bytes) + within))
    names = "MariaDB, one indexed lookup a row", f"MariaDB, `IN` lookups of {KEYS_PER_QUERY:,} keys"
    targets = []
    for name, run, sample, target in zip(
        names, lookups(url, data, SKEW, *samples(data)), samples(data), (100, 8), strict=True
    ):
        check(name, run, answers[SKEW, sample])
        seconds = data.stream_rows / run.rows_per_second
        scaled = f"{seconds:.0f} s, scaled from {sample:,} rows"
        rows.append((name, "not counted", scaled, f"{run.rows_per_second:,.0f}", "not measured"))
        targets.append((name, target, seconds / ours.join_seconds, seconds / ours.seconds))
    fastest_join, fastest = min(loaded.join_seconds, direct.join_seconds), min(loaded.seconds, direct.seconds)
    targets.append(("DuckDB, the faster way", 0.5, fastest_join / ours.join_seconds, fastest / ours.seconds))
    print_table(
        f"MESHJOIN of {data.stream_rows:,} stream rows to a master of {data.master_rows:,}",
        ("Method", "Prepare", "Join", "Rows a second", "Peak memory over idle"),
        rows,
        f"Zipf {SKEW}, budget {PERCENT}% = {megabytes(data.budget(PERCENT))}. MESHJOIN and DuckDB, which has all cores"
        f" and no memory limit, read Arrow files; of {ROUNDS} runs, the one with the median total is shown.",
    )
    print_table(
        "MESHJOIN's speed as a multiple of each method's",
        ("Against", "Target", "Join alone", "With preparing"),
        [
            (name, f"{target:g}", *(f"{ratio:.2f}, {verdict(ratio >= target)}" for ratio in ratios))
            for name, target, *ratios in targets
        ],
    )


def report_sparse(data: Data, answers: Answers) -> None:
    rows = []
    for size, (ours, plain) in alone(methods.sparse, data, PERCENT, SKEW, SPARSE_SIZES).items():
        for name, run in (("Skipping", ours), ("The plain scan", plain)):
            check(name, run, answers[SKEW, SPARSE_BATCHES * size])
        ratio = ours.join_seconds / plain.join_seconds
        times = (f"{run.join_seconds * 1000:.1f} ms" for run in (ours, plain))
        rows.append((f"{size:,}", *times, f"{ratio:.2f}, {verdict(ratio <= 1 / 3)}"))
    print_table(
        "MESHJOIN on a sparse stream",
        ("Rows in a batch", "MESHJOIN", "Plain cyclic scan", "Ratio; target at most 1/3"),
        rows,
        f"The time to answer one batch from a prepared copy, median of {SPARSE_BATCHES}.",
    )


def report_sweep(data: Data, answers: Answers, picture: Path | None) -> None:
    swept = {percent: alone(methods.sweep, data, percent, SKEWS, sweep_rows(data, percent)) for percent in PERCENTS}
    speeds, memory = [], []
    for percent, runs in swept.items():
        rows, budget, last = sweep_rows(data, percent), data.budget(percent), runs[-1]
        for skew, run in zip(SKEWS, runs, strict=True):
            check(f"MESHJOIN at {percent}% and Zipf {skew}", run, answers[skew, rows])
        rates = (f"{run.rows_per_second:,.0f}" for run in runs)
        speeds.append((f"{percent}%", f"{rows:,}", f"{last.prepare_seconds:.1f} s", *rates))
        sizes = budget, last.accounted_bytes, last.grown_bytes, last.grown_bytes - budget
        memory.append((f"{percent}%", *map(megabytes, sizes), verdict(last.grown_bytes <= budget)))
    print_table(
        "Rows a second by budget and skew",
        ("Budget", "Stream rows", "Prepare", *(f"Zipf {skew}" for skew in SKEWS)),
        speeds,
        "Without preparing. The stream's length is in proportion to the budget.",
    )
    print_table(
        "MESHJOIN's peak memory",
        ("Budget", "Size", "Accounted by the join", "Process over idle", "Over the budget", "Target: within it"),
        memory,
        "Of one process that prepares, joins all those streams in turn, and checks the rows.",
    )
    if picture:
        lines = {skew: [runs[at].rows_per_second for runs in swept.values()] for at, skew in enumerate(SKEWS)}
        picture.write_text(plot(f"MESHJOIN against a master of {data.master_rows:,} rows", PERCENTS, lines))


def report_whole(folder: Path) -> None:
    timings = {key: alone(whole.held_whole, folder, key) for key in ("int64", "string")}
    print_table(
        f"A master held whole: {whole.PRODUCTS:,} products with versions, {whole.LINES:,} stream rows of 12 columns",
        ("Key", "Prepare", "Join", "Rows a second"),
        [
            (key, f"{prepare:.2f} s", f"{join:.2f} s", f"{whole.LINES / join:,.0f}")
            for key, (prepare, join) in timings.items()
        ],
    )


def meshjoin(bench: Workbench) -> None:
    data = Data(bench.new_folder("meshjoin"), bench.scaled(3_500_000), bench.scaled(4_000_000))
    alone(data.generate, SKEWS)
    heads = {(skew, sweep_rows(data, percent)) for skew in SKEWS for percent in PERCENTS}
    heads |= {(SKEW, rows) for rows in (*samples(data), *(SPARSE_BATCHES * size for size in SPARSE_SIZES))}
    answers = alone(methods.expected, data, heads)
    report_peers(bench.mariadb.new_database(), data, answers)
    report_sparse(data, answers)
    report_sweep(data, answers, bench.plot)
    report_whole(data.folder)
    print("\nAll methods gave the same rows.")

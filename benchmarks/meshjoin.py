"""MESHJOIN beside indexed lookups, DuckDB's hash join and a plain cyclic scan, as Markdown tables. Needs Linux."""

import argparse
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import meshjoin_methods as methods
import meshjoin_whole as whole
from meshjoin_data import Data, Digest
from meshjoin_methods import SPARSE_BATCHES, Run
from meshjoin_plot import plot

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


def table(caption: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    print("", caption, "", *lines, sep="\n", flush=True)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "missed"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def sweep_rows(data: Data, percent: float) -> int:
    """In proportion to the budget, so that every point takes about as many cycles of the scan."""
    return round(data.stream_rows * percent / PERCENT)


def samples(data: Data) -> tuple[int, int]:
    return min(SINGLE_SAMPLE, data.stream_rows), min(BATCHED_SAMPLE, data.stream_rows)


def report_peers(data: Data, answers: Answers) -> None:
    # Not at the top: every measured process imports this module, and the harness would swell its idle size.
    from meshjoin_lookups import KEYS_PER_QUERY, lookups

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
        names, lookups(data, SKEW, *samples(data)), samples(data), (100, 8), strict=True
    ):
        check(name, run, answers[SKEW, sample])
        seconds = data.stream_rows / run.rows_per_second
        scaled = f"{seconds:.0f} s, scaled from {sample:,} rows"
        rows.append((name, "not counted", scaled, f"{run.rows_per_second:,.0f}", "not measured"))
        targets.append((name, target, seconds / ours.join_seconds, seconds / ours.seconds))
    fastest_join, fastest = min(loaded.join_seconds, direct.join_seconds), min(loaded.seconds, direct.seconds)
    targets.append(("DuckDB, the faster way", 0.5, fastest_join / ours.join_seconds, fastest / ours.seconds))
    table(
        f"Zipf {SKEW}, budget {PERCENT}% = {megabytes(data.budget(PERCENT))}. MESHJOIN and DuckDB, which has all cores"
        f" and no memory limit, read Arrow files; of {ROUNDS} runs, the one with the median total is shown.",
        ("Method", "Prepare", "Join", "Rows a second", "Peak memory over idle"),
        rows,
    )
    table(
        "MESHJOIN's speed as a multiple of each method's.",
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
    table(
        f"A sparse stream: the time to answer one batch from a prepared copy, median of {SPARSE_BATCHES}.",
        ("Rows in a batch", "MESHJOIN", "Plain cyclic scan", "Ratio; target at most 1/3"),
        rows,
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
    table(
        "Rows a second by budget and skew, without preparing. The stream's length is in proportion to the budget.",
        ("Budget", "Stream rows", "Prepare", *(f"Zipf {skew}" for skew in SKEWS)),
        speeds,
    )
    table(
        "Peak memory of one process that prepares, joins all those streams in turn, and checks the rows.",
        ("Budget", "Size", "Accounted by the join", "Process over idle", "Over the budget", "Target: within it"),
        memory,
    )
    if picture:
        lines = {skew: [runs[at].rows_per_second for runs in swept.values()] for at, skew in enumerate(SKEWS)}
        picture.write_text(plot(f"MESHJOIN against a master of {data.master_rows:,} rows", PERCENTS, lines))


def report_whole(folder: Path) -> None:
    timings = {key: alone(whole.held_whole, folder, key) for key in ("int64", "string")}
    table(
        f"A master held whole: {whole.PRODUCTS:,} products with versions, {whole.LINES:,} stream rows of 12 columns.",
        ("Key", "Prepare", "Join", "Rows a second"),
        [
            (key, f"{prepare:.2f} s", f"{join:.2f} s", f"{whole.LINES / join:,.0f}")
            for key, (prepare, join) in timings.items()
        ],
    )


def main() -> None:
    from harness import machine  # not at the top, for the reason given in report_peers

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--master-rows", type=int, default=3_500_000)
    parser.add_argument("--stream-rows", type=int, default=4_000_000)
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="also draw the sweep")
    options = parser.parse_args()
    print(f"A master of {options.master_rows:,} rows, a stream of {options.stream_rows:,}; {machine()}.", flush=True)

    with tempfile.TemporaryDirectory() as temporary:
        data = Data(Path(temporary), options.master_rows, options.stream_rows)
        alone(data.generate, SKEWS)
        heads = {(skew, sweep_rows(data, percent)) for skew in SKEWS for percent in PERCENTS}
        heads |= {(SKEW, rows) for rows in (*samples(data), *(SPARSE_BATCHES * size for size in SPARSE_SIZES))}
        answers = alone(methods.expected, data, heads)
        report_peers(data, answers)
        report_sparse(data, answers)
        report_sweep(data, answers, options.plot)
        report_whole(data.folder)
    print("\nAll methods gave the same rows.")


if __name__ == "__main__":
    main()

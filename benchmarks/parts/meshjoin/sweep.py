"""MESHJOIN by budget and skew, beside indexed lookups in MariaDB, and with a master held whole. Needs Linux."""

from pathlib import Path

from benchmarks.harness.results import print_table
from benchmarks.harness.workbench import Workbench
from benchmarks.parts.meshjoin import methods, whole
from benchmarks.parts.meshjoin.comparison import PERCENT, SKEW, Answers, alone, check, megabytes, new_data, verdict
from benchmarks.parts.meshjoin.data import Data
from benchmarks.parts.meshjoin.lookups import KEYS_PER_QUERY, lookups
from benchmarks.parts.meshjoin.plot import plot

PERCENTS, SKEWS = (0.1, 0.5, 2, PERCENT), (0, SKEW, 1)
SINGLE_SAMPLE, BATCHED_SAMPLE = 20_000, 300_000


def sweep_rows(data: Data, percent: float) -> int:
    """In proportion to the budget, so that every point takes about as many cycles of the scan."""
    return round(data.stream_rows * percent / PERCENT)


def samples(data: Data) -> tuple[int, int]:
    return min(SINGLE_SAMPLE, data.stream_rows), min(BATCHED_SAMPLE, data.stream_rows)


def report_lookups(url: str, data: Data, answers: Answers) -> None:
    ours = alone(methods.meshjoin, data, PERCENT, SKEW, True)
    check("MESHJOIN", ours, answers[SKEW, data.stream_rows])
    names, rows = ("One indexed lookup a row", f"`IN` lookups of {KEYS_PER_QUERY:,} keys"), []
    for name, run, sample, target in zip(
        names, lookups(url, data, SKEW, *samples(data)), samples(data), (100, 8), strict=True
    ):
        check(name, run, answers[SKEW, sample])
        seconds = data.stream_rows / run.rows_per_second
        ratios = seconds / ours.join_seconds, seconds / ours.seconds
        judged = (f"{ratio:.2f}, {verdict(ratio >= target)}" for ratio in ratios)
        rows.append((name, f"{seconds:.0f} s, scaled from {sample:,} rows", target, *judged))
    print_table(
        "MESHJOIN's speed as a multiple of MariaDB's lookups",
        ("Method", "Time", "Target", "Join alone", "With preparing"),
        rows,
        f"MESHJOIN prepared in {ours.prepare_seconds:.2f} s and joined in {ours.join_seconds:.2f} s. Loading MariaDB's"
        " table is not counted.",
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


def meshjoin_sweep(bench: Workbench) -> None:
    data = new_data(bench, SKEWS)
    heads = {(skew, sweep_rows(data, percent)) for skew in SKEWS for percent in PERCENTS}
    answers = alone(methods.expected, data, heads | {(SKEW, rows) for rows in samples(data)})
    report_lookups(bench.mariadb.new_database(), data, answers)
    report_sweep(data, answers, bench.plot)
    report_whole(data.folder)
    print("\nAll methods gave the same rows.")

"""How time and memory grow with ten times the sales, or ten times the keys."""

from collections.abc import Sequence

from benchmarks.harness.measuring import Measurement, measure
from benchmarks.harness.results import Target, mebibytes, print_table, seconds, times, typical
from benchmarks.harness.rows import require_same
from benchmarks.harness.workbench import Workbench
from benchmarks.parts.goods import Goods, Zipper
from benchmarks.parts.sales_history import first_load, sales_history
from benchmarks.parts.zipper import KEYS

GROWTH = 10
TIME, MEMORY = Target("at most", 12), Target("at most", 1.5)


def _rows(work: str, runs: Sequence[Measurement], time: Target, memory: Target | None) -> list[list[str]]:
    small, large = runs
    peaks = large.peak_mib / small.peak_mib
    verdict = memory.judge(peaks) if memory else [times(peaks)]
    return [
        [f"{work}, time", seconds(small.seconds), seconds(large.seconds), *time.judge(large.seconds / small.seconds)],
        [f"{work}, peak memory", mebibytes(small.peak_mib), mebibytes(large.peak_mib), *verdict],
    ]


def more_sales(bench: Workbench) -> None:
    for kind in bench.warehouses:
        histories = [sales_history(bench, years) for years in (1, GROWTH)]
        projects, firsts = zip(*(first_load(bench, history, kind) for history in histories), strict=True)
        days = []
        for _ in range(bench.repeats):
            added = [history.add_day() for history in histories]
            days.append([measure(project) for project in projects])
        for history, project in zip(histories, projects, strict=True):
            history.check(project)
        print_table(
            f"Ten times the sales, MariaDB to {kind}",
            ["Work", *(f"{history.sales:,} sales" for history in histories), "Ratio", "Target"],
            [
                *_rows("First load", firsts, TIME, MEMORY),
                *_rows(
                    "One new day", [typical(runs) for runs in zip(*days, strict=True)], Target("at most", 1.5), None
                ),
            ],
            f"First loads ran once. A new day is the median of {bench.repeats}; the last had {added[0]:,} sales. "
            "The facts' count and the monthly mart are those that the input gives.",
        )


def more_keys(bench: Workbench) -> None:
    sizes = [Goods(bench.scaled(KEYS) * factor, bench.new_folder("goods")) for factor in (1, GROWTH)]
    for kind in bench.warehouses:
        firsts, days = [], []
        for goods, last_day in zip(sizes, (bench.repeats, 1), strict=True):
            zipper = Zipper(bench, goods, kind)
            firsts.append(zipper.load(0))
            days.append(typical([zipper.load(day) for day in range(1, last_day + 1)]))
            require_same(goods.history(last_day), {f"the zipper of {goods.keys:,} keys": zipper.history()})
        print_table(
            f"Ten times the keys in a zipper, {kind}",
            ["Work", *(f"{goods.keys:,} keys" for goods in sizes), "Ratio", "Target"],
            [*_rows("First load", firsts, TIME, MEMORY), *_rows("A day with 1% changed", days, TIME, MEMORY)],
            f"The smaller's day is the median of {bench.repeats}; the rest ran once. "
            "Both have the versions that the input gives.",
        )

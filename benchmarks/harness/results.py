"""Medians, verdicts and Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from benchmarks.harness.measuring import Measurement

_TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Target:
    bound: Literal["at least", "more than", "at most"]
    ratio: float

    def judge(self, ratio: float) -> list[str]:
        """The cells for a ratio and its verdict."""
        is_met = {"at least": ratio >= self.ratio, "more than": ratio > self.ratio, "at most": ratio <= self.ratio}
        return [
            times(ratio),
            f"{self.bound} {self.ratio:.3g} {_TIMES}: {'met' if is_met[self.bound] else '**missed**'}",
        ]


def typical(runs: Sequence[Measurement]) -> Measurement:
    """The median time, and the highest peak."""
    return Measurement(statistics.median(run.seconds for run in runs), max(run.peak_mib for run in runs))


def seconds(value: float) -> str:
    return f"{value:,.2f} s"


def mebibytes(value: float) -> str:
    return f"{value:,.0f} MiB"


def times(ratio: float) -> str:
    return f"{ratio:,.2f} {_TIMES}"


def cells(run: Measurement) -> list[str]:
    return [seconds(run.seconds), mebibytes(run.peak_mib)]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], note: str = "") -> None:
    lines = [header, ["---"] * len(header), *([*map(str, row), *[""] * (len(header) - len(row))] for row in rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    print(f"\n## {title}\n\n{table}\n\n{note}".rstrip(), flush=True)

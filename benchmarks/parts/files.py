"""The processor time that reading a large CSV takes, against release 0.2.1, and that of refusing one past a limit."""

import random
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path

from benchmarks.harness.release import released
from benchmarks.harness.results import Target, print_table, seconds
from benchmarks.harness.workbench import Workbench
from tests.support.projects import REPOSITORY

_READ = """
import pathlib, resource, sys, time
from meshmart.sources.%s.source import ColumnType, Export, FileFormat, FolderSource
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
types = dict(id="integer", sold_on="date", item="text", store="text", units="integer", amount="decimal(18,2)")
columns, path = {name: ColumnType.parse(type) for name, type in types.items()}, pathlib.Path(sys.argv[1])
started = time.process_time()
try:
    outcome = sum(batch.num_rows for batch in FolderSource(path.parent).read(Export(path, None), FileFormat(), columns))
except Exception as error:
    outcome = "refused" if "which is the limit" in str(error) else type(error).__name__
print(time.process_time() - started, outcome)
"""
_HEADER = "id,sold_on,item,store,units,amount"
Sale = tuple[int, date, str, str, int, str]
_WAYS: dict[str, tuple[str, Callable[[Sale], str]]] = {
    "plain": (",", lambda sale: ",".join(map(str, sale))),
    "every field in quotes": (",", lambda sale: ",".join(f'"{value}"' for value in sale)),
    "decimal commas, day first": (
        ";",
        lambda sale: f"{sale[0]};{sale[1]:%d.%m.%Y};{sale[2]};{sale[3]};{sale[4]};{sale[5].replace('.', ',')}",
    ),
    "a broken line in each 1,000": (",", lambda sale: ",".join(map(str, sale[: 6 if sale[0] % 1000 else 4]))),
}


def _sales(rows: int) -> Iterator[Sale]:
    chance, days = random.Random(1), [date(2024, 1, 1) + timedelta(day) for day in range(366)]
    for number in range(1, rows + 1):
        item, store = f"Product number {chance.randrange(5000)}", f"S{chance.randrange(300)}"
        yield (
            number,
            days[number * 365 // rows],
            item,
            store,
            chance.randint(1, 9),
            f"{chance.randrange(9999) / 100:.2f}",
        )


def _read(plugins: Path, path: Path) -> tuple[float, str]:
    """The working folder comes first on the path, so that is the version that reads."""
    package = "folder" if (plugins / "meshmart/sources/folder/source.py").exists() else "files"
    command = [sys.executable, "-c", _READ % package, path]
    spent, outcome = subprocess.run(command, cwd=plugins, capture_output=True, text=True, check=True).stdout.split()
    return float(spent), outcome


def files(bench: Workbench) -> None:
    folder, rows, lines = bench.new_folder("files"), bench.scaled(1_500_000), []
    versions, path = (released(folder) / "plugins", REPOSITORY / "plugins"), folder / "sales.csv"
    for way, (separator, line_of) in _WAYS.items():
        with path.open("w", encoding="utf-8") as file:
            file.write(_HEADER.replace(",", separator) + "\n")
            file.writelines(line_of(sale) + "\n" for sale in _sales(rows))
        turns = [[_read(plugins, path) for plugins in versions] for _ in range(bench.repeats)]
        if {outcome for turn in turns for _, outcome in turn} != {str(rows)}:
            sys.exit(f"{way}: not every read gave {rows} rows: {turns}")
        before, ours = (statistics.median(spent for spent, _ in runs) for runs in zip(*turns, strict=True))
        lines.append([way, seconds(before), seconds(ours), *Target("at most", 1).judge(ours / before)])
    print_table(
        f"Processor time to read a CSV of {rows:,} sales",
        ["File", "0.2.1", "This version", "Ratio", "Target"],
        lines,
        f"Medians of {bench.repeats}, taken in turns, with at most 1 GiB of memory.",
    )
    _past_the_limits(path, versions[1], bench.scaled(1500, least=20))


def _past_the_limits(path: Path, plugins: Path, megabytes: int) -> None:
    inputs = {
        f"a line of {megabytes:,} MB": (b"x" * 1_000_000 for _ in range(megabytes)),
        "50,000 columns": (b"c%d," % number for number in range(50_000)),
    }
    lines = []
    for name, parts in inputs.items():
        with path.open("wb") as file:
            file.writelines(parts)
        spent, outcome = _read(plugins, path)
        lines.append([name, outcome, seconds(spent)])
    path.unlink()
    print_table("Input past a limit, with at most 1 GiB of memory", ["Input", "Outcome", "Processor time"], lines)

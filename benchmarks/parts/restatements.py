"""What recording restatements adds to a new day that also brings late corrections."""

from collections.abc import Iterator
from contextlib import contextmanager

import yaml

from benchmarks.harness.measuring import Measurement, measure
from benchmarks.harness.results import Target, mebibytes, print_table, seconds, times, typical
from benchmarks.harness.workbench import Workbench
from benchmarks.parts.sales_history import first_load, sales_history
from tests.support.mariadb_server import execute
from tests.support.projects import Project

YEARS = 10
CORRECTED, VOIDED = 40, 10
TIME = Target("at most", 1.1)


class Corrections:
    """Each day corrects quantities, voids sales, and brings back as late rows those that the day before voided."""

    def __init__(self, url: str) -> None:
        self.url, self.days = url, 0
        latest = f"""SELECT transaction_id FROM transactions WHERE quantity > 0 AND t_date IS NOT NULL
                     ORDER BY transaction_id DESC LIMIT {CORRECTED + 2 * VOIDED}"""
        ids = [str(one) for (one,) in execute(url, latest)]
        self._corrected = f"transaction_id IN ({', '.join(ids[:CORRECTED])})"
        self._voided = [f"transaction_id IN ({', '.join(ids[CORRECTED + turn :: 2])})" for turn in (0, 1)]
        execute(url, f"CREATE TABLE voided AS SELECT * FROM transactions WHERE {' OR '.join(self._voided)}")

    def make(self) -> None:
        turn, self.days = self.days % 2, self.days + 1
        execute(
            self.url,
            f"UPDATE transactions SET quantity = quantity + {-1 if turn else 1} WHERE {self._corrected}",
            f"DELETE FROM transactions WHERE {self._voided[turn]}",
            f"INSERT IGNORE INTO transactions SELECT * FROM voided WHERE {self._voided[1 - turn]}",
        )

    def undo(self) -> None:
        """Other parts share the source."""
        execute(
            self.url,
            f"UPDATE transactions SET quantity = quantity - {self.days % 2} WHERE {self._corrected}",
            "INSERT IGNORE INTO transactions SELECT * FROM voided",
            "DROP TABLE voided",
        )


@contextmanager
def _recording(project: Project, is_on: bool) -> Iterator[None]:
    usual = (project.root / "meshmart.yaml").read_text()
    if not is_on:
        project.settings(**yaml.safe_load(usual), housekeeping={"keep_restatement_days": 0})
    try:
        yield
    finally:
        project.write("meshmart.yaml", usual)


def _restated_facts(project: Project) -> int:
    query = "SELECT COALESCE(SUM(row_count), 0) FROM meta_restatement WHERE table_name = 'dw_fact_sales'"
    return int(project.query(query)[0][0])


def restatements(bench: Workbench) -> None:
    for kind in bench.warehouses:
        history = sales_history(bench, YEARS)
        project, _ = first_load(bench, history, kind)
        history.add_day()
        measure(project)
        corrections = Corrections(history.url)
        corrections.make()
        measure(project)
        runs: dict[bool, list[Measurement]] = {False: [], True: []}
        # In this order, neither gets the later days.
        for is_on in (False, True, True, False) * bench.repeats:
            added, before = history.add_day(), _restated_facts(project)
            corrections.make()
            with _recording(project, is_on):
                runs[is_on].append(measure(project))
            if (recorded := _restated_facts(project) - before) != (expected := is_on * (CORRECTED + 2 * VOIDED)):
                raise SystemExit(f"{recorded} restated facts are on record, and {expected} should be.")
        if project.count("meta_cause WHERE kind = 'unknown'"):
            raise SystemExit("A restatement has no cause.")
        corrections.undo()
        measure(project)
        history.check(project)
        off, on = typical(runs[False]), typical(runs[True])
        print_table(
            f"Recording restatements, {history.sales:,} sales, MariaDB to {kind}",
            ["A new day with late corrections", "Not recorded", "Recorded", "Ratio", "Target"],
            [
                ["Time", seconds(off.seconds), seconds(on.seconds), *TIME.judge(on.seconds / off.seconds)],
                ["Peak memory", mebibytes(off.peak_mib), mebibytes(on.peak_mib), times(on.peak_mib / off.peak_mib)],
            ],
            f"Medians of {len(runs[True])} days each; the last had {added:,} sales. Each also corrected {CORRECTED} "
            f"earlier sales, voided {VOIDED} and brought {VOIDED} late, and just those facts are on record.",
        )

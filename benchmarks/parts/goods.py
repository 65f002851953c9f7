"""The zippers' input, a file of goods in which another 1% has a new price each day, and the history that it gives."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from benchmarks.harness.files import write_rows
from benchmarks.harness.measuring import Measurement, measure
from benchmarks.harness.rows import NO_DATABASE, Fingerprint, fingerprint, money
from benchmarks.harness.workbench import Workbench
from tests.support import shops

FIRST_DAY = date(2024, 1, 1)
OPEN = "DATE '9999-12-31'"
COLUMNS = ["id", "name", money("price")]
VERSION = [*COLUMNS, "start_date", "end_date"]


@dataclass(frozen=True)
class Goods:
    keys: int
    folder: Path

    def select(self, day: int) -> str:
        return f"""SELECT id, md5(CAST(id AS TEXT)) AS name,
                       CAST(id % 1000 * 0.1 + IF(id % 100 BETWEEN 1 AND {day}, 1, 0) AS DECIMAL(8,2)) AS price
                   FROM range(1, {self.keys + 1}) AS ids(id)"""

    def file(self, day: int) -> Path:
        path = self.folder / f"{FIRST_DAY + timedelta(day)}.parquet"
        return path if path.exists() else write_rows(self.select(day), path)

    def history(self, last_day: int) -> Fingerprint:
        first, changed = f"DATE '{FIRST_DAY}'", f"id % 100 BETWEEN 1 AND {last_day}"
        changed_on = f"{first} + CAST(id % 100 AS INTEGER)"
        versions = f"""(
            SELECT *, {first} AS start_date, IF({changed}, {changed_on} - 1, {OPEN}) AS end_date FROM ({self.select(0)})
            UNION ALL
            SELECT *, {changed_on}, {OPEN} FROM ({self.select(last_day)}) WHERE {changed})"""
        return fingerprint(NO_DATABASE, VERSION, versions)


class Zipper:
    """meshmart's history of the goods, from a folder of dated exports."""

    def __init__(self, bench: Workbench, goods: Goods, kind: str) -> None:
        self.goods, self.project = goods, bench.new_project(f"zipper-{goods.keys}", kind)
        shops.declare_goods(self.project, columns=shops.GOODS | {"id": "integer"})
        (self.project.exports / "goods").mkdir()

    def load(self, day: int) -> Measurement:
        file = self.goods.file(day)
        (self.project.exports / "goods" / file.name).hardlink_to(file)
        return measure(self.project)

    def history(self) -> Fingerprint:
        return fingerprint(self.project.warehouse, VERSION, "dw_goods WHERE goods_key <> -1")

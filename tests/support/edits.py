"""A small shop whose declarations follow from a few choices, so that a test can edit it at random."""

import random
from datetime import date, timedelta

from meshmart.core.statements import sql
from meshmart.engines import engine_for
from tests.support.shops import GOODS_HEADER, SALES, SALES_HEADER, declare_goods

AT_MOST = {"expect": "column_values_to_be_between", "column": "quantity", "max_value": 7}
CHOICES = {
    "goods": [{}, {"track": ["name"]}, {"track": ["price"]}],
    "stream": ["", "WHERE quantity > 1", "WHERE sale_id % 5 <> 0"],
    "total": ["quantity * price", "quantity * price * 1.25", "quantity * price - 1"],
    "measures": [{}, {"tax": "quantity * price * 0.1"}],
    "fact": [
        {},
        {"checks": [AT_MOST | {"else": "quarantine"}], "bad_rows": {"rows": 1000}},
        {"checks": [AT_MOST | {"else": "quarantine"}], "bad_rows": {"rows": 0, "share": 0.01}},
        {"checks": [AT_MOST | {"else": "warn"}]},
    ],
    "day_columns": ["", ", SUM(quantity) AS quantity", ", COUNT(*) AS quantity"],
    "day_filter": ["", "WHERE goods_id <> 'a'", "HAVING"],
    "day_type": ["decimal(18,4)", "decimal(20,6)", "decimal(18,0)"],
    "day_audit": [None, "SELECT * FROM dm_days WHERE revenue < 0", "SELECT * FROM dm_days WHERE revenue > 0"],
    "goods_key": [["goods_id"], ["goods_id", "sale_date"]],
    "best": [">=", "<", "<>"],
    "extra": [False, True],
    "weekend": [["saturday", "sunday"], ["friday"]],
}
REFUSED = {"fact": 2, "day_audit": 2, "goods": 1}
"""Choices under which a run may fail."""


class EditedShop:
    def __init__(self, project, seed):
        self.project, self.random, self.days = project, random.Random(seed), 0
        self.chosen = dict.fromkeys(CHOICES, 0)
        self.declare()
        self.add_day()
        self.add_day()

    def add_day(self):
        """New prices, new sales, and a correction of an old one."""
        day, pick = date(2024, 3, 1) + timedelta(self.days), self.random
        self.days += 1
        self.project.export(
            f"goods/{day}", GOODS_HEADER, *(f"{one},{one * 3},{pick.randint(1, 3)}.10" for one in "abcd")
        )
        sales = [f"{self.days * 100 + n},{pick.choice('abcd')},{day},{pick.randint(1, 9)}" for n in range(12)]
        self.project.export(f"sales/{day}", SALES_HEADER, *sales, f"1,b,2024-03-01,{pick.randint(1, 9)}")

    def edit(self, **chosen):
        self.chosen |= chosen
        self.declare()

    def edit_at_random(self):
        """Takes back what made the last run fail, and makes one or two other choices."""
        self.chosen |= {name: 0 for name, refused in REFUSED.items() if self.chosen[name] == refused}
        for name in self.random.sample(list(CHOICES), self.random.randint(1, 2)):
            self.chosen[name] = self.random.choice([at for at in range(len(CHOICES[name])) if at != self.chosen[name]])
        self.declare()

    def declare(self):
        project, choice = self.project, {name: CHOICES[name][at] for name, at in self.chosen.items()}
        project.settings(timezone="UTC", weekend=choice["weekend"])
        declare_goods(project, **choice["goods"])
        project.declare("ods_sales", kind="incremental", key=["sale_id"], columns=SALES, exports="changes")
        project.declare(
            "dw_sales",
            f"SELECT sale_id, goods_id, sold_at, quantity FROM ods_sales_current {choice['stream']}",
            kind="fact",
            key=["sale_id"],
            event_time="sold_at",
            date_column="sale_date",
            enrich=[{"master": "dw_goods", "by": "goods_id", "take": ["price"]}],
            measures={"total": choice["total"], **choice["measures"]},
            **choice["fact"],
        )
        project.declare("dw_dates", kind="calendar", covers=["dw_sales"])
        where, having = (
            ("", "HAVING SUM(total) > 120") if choice["day_filter"] == "HAVING" else (choice["day_filter"], "")
        )
        project.declare(
            "dm_days",
            f"SELECT sale_date, SUM(total) AS revenue {choice['day_columns']} FROM dw_sales {where} "
            f"GROUP BY sale_date {having}",
            kind="mart",
            key=["sale_date"],
            date_column="sale_date",
            columns={"revenue": choice["day_type"]},
            audits=[{"name": "revenue", "wrong_rows": query} for query in filter(None, [choice["day_audit"]])],
        )
        key = ", ".join(choice["goods_key"])
        project.declare(
            "dm_goods",
            f"SELECT {key}, SUM(total) AS revenue FROM dw_sales GROUP BY {key}",
            kind="mart",
            key=choice["goods_key"],
        )
        project.declare(
            "dm_best",
            f"""WITH days AS (SELECT * FROM dm_days)
                SELECT is_weekend, revenue FROM days JOIN dw_dates ON calendar_date = sale_date
                WHERE revenue {choice["best"]} (SELECT MAX(revenue) FROM days)""",
            kind="mart",
        )
        if choice["extra"]:
            project.declare("dm_extra", "SELECT COUNT(*) AS kinds, SUM(revenue) AS revenue FROM dm_goods", kind="mart")
        else:
            for file in ("tables/dm_extra.yaml", "sql/dm/dm_extra.sql"):
                (project.root / "include" / file).unlink(missing_ok=True)


def everything(project):
    """Each stored table's rows as dictionaries, the state's and the audit columns too."""
    found = {}
    with engine_for(project.warehouse).reading() as warehouse:
        for table in sorted(warehouse.tables()):
            names, rows = warehouse.query(sql("SELECT * FROM {table}", table=table))
            found[table] = [dict(zip(names, row, strict=True)) for row in sorted(rows, key=repr)]
    return found


def files_of(project):
    return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}

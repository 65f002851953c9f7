"""Precision and recall on planted anomalies, the forecast's backtest, and the time that both reports take."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness.measuring import measure
from benchmarks.harness.results import cells, print_table
from benchmarks.harness.workbench import DUCKDB, Workbench
from meshmart.generator import Shop
from meshmart.generator.tables import SCHEMAS
from meshmart.generator.writers import write_folder
from meshmart.reports import Answer, answer
from tests.support.projects import METRO_DATA

EACH_SIZE = 4
SEEDS = [4, 5, 6]


@dataclass(frozen=True)
class Setting:
    name: str
    sales: int
    customers: int
    has_times: bool

    def shop(self, seed: int) -> Shop:
        return Shop(seed=seed, sales=self.sales, products=200, customers=self.customers, faulty_share=0)


SETTINGS = (Setting("100k, times", 100_000, 2000, True), Setting("10k, dates", 10_000, 50, False))


@dataclass(frozen=True)
class Plant:
    kind: str
    size: str
    key: str
    day: date | None = None

    def matches(self, finding: str) -> bool:
        own = f"{self.kind}/{self.key}".lower()
        if not f"{finding.lower()}/".startswith(f"{own}/"):
            return False
        days = finding[len(own) + 1 :].split("..")
        return not self.day or days[0] <= str(self.day) <= days[-1]


def write_sales(sales: pa.Table, folder: Path, has_times: bool) -> None:
    if not has_times:
        sales = sales.set_column(sales.column_names.index("t_date"), "t_date", sales["t_date"].cast(pa.date32()))
    pyarrow.csv.write_csv(sales, folder / "transactions.csv")


class Exports:
    """A generated shop's rows, to plant anomalies in."""

    def __init__(self, shop: Shop) -> None:
        self.shop, self.random = shop, np.random.default_rng([shop.seed, 99])
        self.lists = {day: self._rows("products", day) for day in shop.price_days}
        self.sales = self._rows("transactions")

    def _rows(self, table: str, day: date | None = None) -> list[dict]:
        return [row for batch in self.shop.batches(table, day) for row in batch.to_pylist()]

    def _add(self, sale: dict, **changes: object) -> None:
        self.sales.append(sale | changes | {"transaction_id": self.sales[-1]["transaction_id"] + 1})

    def plant_prices(self) -> Iterator[Plant]:
        unused, days = iter(self.random.permutation(self.shop.products)), list(self.lists)

        def scaled(product: dict, factor: float) -> Decimal:
            return Decimal(f"{max(float(product['price']) * factor, 0.01):.2f}")

        for turn in range(EACH_SIZE):
            up_or_down = -1 if turn % 2 else 1
            for factor in (1.05, 2):
                original, namesake = next(unused), next(unused)
                name = self.lists[days[0]][original]["product_name"]
                for products in self.lists.values():
                    products[namesake]["product_name"] = name.upper() if turn % 2 else name
                    products[namesake]["price"] = scaled(products[original], factor)
                yield Plant("same_name", f"price x{factor}", name)
            for factor in (1.25, 1.6, 3, 10):
                day = days[self.random.integers(1, len(days) - 1)]
                product = self.lists[day][next(unused)]
                product["price"] = scaled(product, factor**up_or_down)
                yield Plant("price_outlier", f"for a month, by a factor of {factor}", product["product_id"], day)
        # These widen the range that they are judged against, so there are fewer of them.
        for up_or_down in (1, -1):
            for factor in (10, 100):
                place = next(unused)
                for products in self.lists.values():
                    products[place]["price"] = scaled(products[place], factor**up_or_down)
                yield Plant("price_outlier", f"always, by a factor of {factor}", products[place]["product_id"])

    def plant_store_days(self) -> Iterator[Plant]:
        offsets = iter(self.random.permutation((self.shop.last_day - self.shop.first_day).days))
        for factor in (0, 0.5, 1.5, 2, 4) * EACH_SIZE:
            day = self.shop.first_day + timedelta(int(next(offsets)))
            that_day = [sale for sale in self.sales if sale["t_date"].date() == day]
            store = self.random.choice(sorted({sale["store_id"] for sale in that_day}))
            own = [sale for sale in that_day if sale["store_id"] == store]
            wanted = round(len(own) * factor)
            dropped = {sale["transaction_id"] for sale in own[wanted:]}
            self.sales = [sale for sale in self.sales if sale["transaction_id"] not in dropped]
            for place in self.random.integers(len(self.sales), size=max(0, wanted - len(own))):
                sale = self.sales[place]
                moment = sale["t_date"].replace(day.year, day.month, day.day)
                self._add(sale, t_date=moment, store_id=str(store), store_name=own[0]["store_name"])
            yield Plant("unusual_store_day", f"sales x{factor}", store, day)

    def plant_runs(self) -> Iterator[Plant]:
        """Each in a store of its own. A finding counts if it holds the middle day."""
        stores = iter(self.random.permutation(sorted({sale["store_id"] for sale in self.sales})))
        for days, kept in ((7, 0), (61, 0), (7, 0.5), (61, 0.5)):
            store, first = str(next(stores)), self.shop.first_day + timedelta(int(self.random.integers(30, 290)))
            self.sales = [
                sale
                for sale in self.sales
                if sale["store_id"] != store
                or not 0 <= (sale["t_date"].date() - first).days < days
                or self.random.random() < kept
            ]
            yield Plant("unusual_store_day", f"{days} days x{kept}", store, first + timedelta(days // 2))

    def plant_sales(self) -> Iterator[Plant]:
        unused = (self.sales[place] for place in self.random.permutation(len(self.sales)))
        for turn in range(EACH_SIZE):
            for quantity in (20, 35, 50, 200):
                (sale := next(unused))["quantity"] = quantity
                yield Plant("quantity_outlier", f"quantity {quantity}", str(sale["transaction_id"]))
            for size, delays in (("once more", [0]), ("twice more", [0, 0]), ("again after 30 s", [30])):
                sale = next(unused)
                for delay in delays:
                    self._add(sale, t_date=sale["t_date"] + timedelta(seconds=delay))
                yield Plant("repeated_sale", size, str(sale["transaction_id"]))
            for sales in (1, 10):
                master, id = "product" if turn % 2 else "customer", f"X-{turn}-{sales}"
                for _ in range(sales):
                    next(unused)[f"{master}_id"] = id
                yield Plant("unknown_key", f"on {sales} of the sales", f"{master}/{id}")

    def write(self, folder: Path, has_times: bool) -> None:
        for day, products in self.lists.items():
            write_folder(folder, {"products": [pa.RecordBatch.from_pylist(products, SCHEMAS["products"])]}, day, False)
        write_sales(pa.Table.from_pylist(self.sales, SCHEMAS["transactions"]), folder, has_times)
        self.shop.write(folder, tables=["customers"])


def answers(bench: Workbench, source: Exports | Path, has_times: bool = True) -> tuple[Answer, Answer]:
    project = bench.new_project("mining", DUCKDB).as_metro()
    project.edit("include/reports/anomalies.yaml", "rows_per_search: 20", "rows_per_search: 100000")
    if isinstance(source, Exports):
        source.write(project.exports, has_times)
    else:
        project.source = str(source)
    project.run()
    run = project.context()
    with run.reading() as warehouse:
        anomalies, forecast = (run.project.reports[name] for name in ("anomalies", "weekend_forecast"))
        return answer(warehouse, anomalies, {}), answer(warehouse, forecast, {})


def planted(bench: Workbench, setting: Setting, seeds: list[int]) -> None:
    plants, found, reported, right = Counter(), Counter(), Counter(), Counter()
    for seed in seeds:
        exports = Exports(setting.shop(seed))
        labels = [*exports.plant_prices(), *exports.plant_runs(), *exports.plant_store_days(), *exports.plant_sales()]
        rows = [(kind, finding) for kind, *_, finding in answers(bench, exports, setting.has_times)[0].rows]
        for label in labels:
            plants[label.kind, label.size] += 1
            found[label.kind, label.size] += any(label.matches(finding) for _, finding in rows)
        reported.update(kind for kind, _ in rows)
        right.update(kind for kind, finding in rows if any(label.matches(finding) for label in labels))

    def share(part: int, whole: int) -> str:
        return f"{part / whole:.0%} ({part}/{whole})" if whole else "none reported"

    table = []
    for kind in dict.fromkeys(kind for kind, _ in plants):
        sizes = [key for key in plants if key[0] == kind]
        recall = share(sum(found[key] for key in sizes), sum(plants[key] for key in sizes))
        by_size = "; ".join(f"{key[1]}: {found[key]}/{plants[key]}" for key in sizes)
        table.append((kind, share(right[kind], reported[kind]), recall, by_size))
    print_table(f"Planted anomalies: {setting.name}", ["kind", "precision", "recall", "found by size"], table)


def unplanted(bench: Workbench, seeds: list[int]) -> None:
    results = {
        f"{setting.name}, seed {seed}": answers(bench, Exports(setting.shop(seed)), setting.has_times)
        for setting in SETTINGS
        for seed in seeds
    }
    if METRO_DATA.is_dir():
        results["METRO"] = answers(bench, METRO_DATA)
    findings = [(name, dict(Counter(row[0] for row in found.rows))) for name, (found, _) in results.items()]
    print_table("Findings with nothing planted", ["data", "findings"], findings)
    backtests = {name: forecast.extras[0] for name, (_, forecast) in results.items()}
    rows = [(name, *row) for name, backtest in backtests.items() for row in backtest.rows]
    print_table("Backtest", ["data", *next(iter(backtests.values())).columns], rows)


def mining(bench: Workbench) -> None:
    """The thresholds were chosen on seed 0. The shops keep their size at any scale, since the findings depend on it."""
    seeds = SEEDS if bench.seed is None else [bench.seed]
    for setting in SETTINGS:
        planted(bench, setting, seeds)
    unplanted(bench, seeds)


def mining_time(bench: Workbench) -> None:
    shop, rows = Shop(sales=bench.scaled(1_000_000)), []
    for has_times in (True, False):
        shop.write(source := bench.new_folder("mining-exports"), tables=["products", "customers"])
        write_sales(pa.Table.from_batches(shop.batches("transactions")), source, has_times)
        for kind in bench.warehouses:
            measure(project := bench.new_project("mining", kind, str(source)).as_metro())
            for report in ("anomalies", "weekend_forecast"):
                took = measure(project, "-m", "meshmart", "report", report)
                rows.append([f"`{report}`", kind, "times" if has_times else "dates", *cells(took)])
    header = ["Report", "Warehouse", "Sales have", "Time", "Peak memory"]
    print_table(f"The mining reports on {shop.sales:,} sales", header, rows, "The whole command, once.")

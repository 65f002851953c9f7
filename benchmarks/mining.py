"""Precision and recall on planted anomalies, the forecast's backtest, and the time that both reports take."""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from tabulate import tabulate

from harness import Project, machine, measure, server
from meshmart.generator import Shop
from meshmart.generator.tables import SCHEMAS
from meshmart.generator.writers import write_folder
from meshmart.reports import Answer, answer

METRO = Path(__file__).resolve().parents[2] / "shared/data/metro"
EACH_SIZE = 4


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
    subject: str
    day: date | None = None

    def matches(self, kind: str, subject: str) -> bool:
        name, _, days = subject.lower().partition(" on ")
        first, _, last = days.partition(" to ")
        is_then = first <= str(self.day) <= (last or first) if self.day else not days
        return (kind, name) == (self.kind, self.subject.lower()) and is_then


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

    def plant_sales(self) -> Iterator[Plant]:
        unused = (self.sales[place] for place in self.random.permutation(len(self.sales)))
        for turn in range(EACH_SIZE):
            for quantity in (20, 35, 50, 200):
                (sale := next(unused))["quantity"] = quantity
                yield Plant("quantity_outlier", f"quantity {quantity}", f"Sale {sale['transaction_id']}")
            for size, delays in (("once more", [0]), ("twice more", [0, 0]), ("again after 30 s", [30])):
                sale = next(unused)
                for delay in delays:
                    self._add(sale, t_date=sale["t_date"] + timedelta(seconds=delay))
                yield Plant("repeated_sale", size, f"Sale {sale['transaction_id']}")
            for sales in (1, 10):
                master, id = "product" if turn % 2 else "customer", f"X-{turn}-{sales}"
                for _ in range(sales):
                    next(unused)[f"{master}_id"] = id
                yield Plant("unknown_key", f"on {sales} of the sales", f"{master} {id}")

    def write(self, folder: Path, has_times: bool) -> None:
        for day, products in self.lists.items():
            write_folder(folder, {"products": [pa.RecordBatch.from_pylist(products, SCHEMAS["products"])]}, day, False)
        write_sales(pa.Table.from_pylist(self.sales, SCHEMAS["transactions"]), folder, has_times)
        self.shop.write(folder, tables=["customers"])


def answers(source: Exports | Path, has_times: bool = True) -> tuple[Answer, Answer]:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), f"duckdb:///{folder}/warehouse.duckdb").as_metro()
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


def show(title: str, headers: list[str], rows: list) -> None:
    print(f"\n{title}\n{tabulate(rows, headers, 'github', disable_numparse=True)}", flush=True)


def planted(setting: Setting, seeds: list[int]) -> None:
    plants, found, reported, right = Counter(), Counter(), Counter(), Counter()
    for seed in seeds:
        exports = Exports(setting.shop(seed))
        labels = [*exports.plant_prices(), *exports.plant_store_days(), *exports.plant_sales()]
        rows = [(kind, subject) for kind, subject, _ in answers(exports, setting.has_times)[0].rows]
        for label in labels:
            plants[label.kind, label.size] += 1
            found[label.kind, label.size] += any(label.matches(*row) for row in rows)
        reported.update(kind for kind, _ in rows)
        right.update(row[0] for row in rows if any(label.matches(*row) for label in labels))

    def share(part: int, whole: int) -> str:
        return f"{part / whole:.0%} ({part}/{whole})" if whole else "none reported"

    table = []
    for kind in dict.fromkeys(kind for kind, _ in plants):
        sizes = [key for key in plants if key[0] == kind]
        recall = share(sum(found[key] for key in sizes), sum(plants[key] for key in sizes))
        by_size = "; ".join(f"{key[1]}: {found[key]}/{plants[key]}" for key in sizes)
        table.append((kind, share(right[kind], reported[kind]), recall, by_size))
    show(f"Planted anomalies: {setting.name}", ["kind", "precision", "recall", "found by size"], table)


def unplanted(seeds: list[int]) -> None:
    results = {
        f"{setting.name}, seed {seed}": answers(Exports(setting.shop(seed)), setting.has_times)
        for setting in SETTINGS
        for seed in seeds
    }
    if METRO.is_dir():
        results["METRO"] = answers(METRO)
    findings = [(name, dict(Counter(row[0] for row in found.rows))) for name, (found, _) in results.items()]
    show("Findings with nothing planted", ["data", "findings"], findings)
    backtests = {name: forecast.extras[0] for name, (_, forecast) in results.items()}
    rows = [(name, *row) for name, backtest in backtests.items() for row in backtest.rows]
    show("Backtest", ["data", *next(iter(backtests.values())).columns], rows)


def timed(sales: int, has_times: bool) -> None:
    with server() as mariadb, tempfile.TemporaryDirectory() as folder:
        shop, source = Shop(sales=sales), f"{folder}/exports"
        shop.write(source, tables=["products", "customers"])
        write_sales(pa.Table.from_batches(shop.batches("transactions")), Path(source), has_times)
        for name, url in (("MariaDB", mariadb.new_database()), ("DuckDB", f"duckdb:///{folder}/warehouse.duckdb")):
            project = Project(Path(folder) / name, url, source).as_metro()
            measure(project)
            for report in ("anomalies", "weekend_forecast"):
                took = measure(project, "-m", "meshmart", "report", report)
                print(f"{sales:,} sales, {name}, {report}: {took.seconds:.1f} s, {took.peak_mib:.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[4, 5, 6], help="0 is for choosing thresholds")
    parser.add_argument("--time", type=int, metavar="SALES", help="only time the reports, on this many sales")
    parser.add_argument("--dates", action="store_true", help="time sales that have no time of day")
    arguments = parser.parse_args()
    print(machine())
    if arguments.time:
        return timed(arguments.time, not arguments.dates)
    for setting in SETTINGS:
        planted(setting, arguments.seeds)
    unplanted(arguments.seeds)


if __name__ == "__main__":
    main()

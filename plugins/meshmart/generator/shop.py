"""The shop's rows, as Arrow batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import IntEnum
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.errors import MeshmartError
from meshmart.generator import clicks, names, patterns
from meshmart.generator.tables import ALL_SCHEMAS, SCHEMAS
from meshmart.generator.writers import write_database, write_folder

BATCH_ROWS = 65_536

_FIRST_PRODUCT = 1000
_PRODUCTS_PER_SUPPLIER = 8
_REFUND_SHARE = 0.01
_REPRICED_SHARE = 0.10
_SOLD_OUT_SHARE = 0.05
_REFIT_DAYS, _DAYS_BETWEEN_REFITS = 5, 30


class _Stream(IntEnum):
    """Each part of the shop has its own random numbers, so that more sales do not change the prices."""

    DAYS = 0
    SALES = 1
    PRICES = 2
    CLICKS = 3
    STOCK = 4


class _Fault(IntEnum):
    NO_QUANTITY = 0
    ZERO_QUANTITY = 1
    NO_DATE = 2
    UNKNOWN_PRODUCT = 3
    UNKNOWN_CUSTOMER = 4


@dataclass(frozen=True, kw_only=True)
class Shop:
    """The same arguments give the same rows. Memory does not grow with the number of sales."""

    seed: int = 0
    sales: int = 10_000
    products: int = 100
    customers: int = 50
    stores: int = 10
    visits: int = 200
    """To the web shop, each day."""
    first_day: date = date(2025, 1, 1)
    last_day: date = date(2025, 12, 31)
    days_between_price_changes: int = 30
    faulty_share: float = 0.005
    """Sales with no date, a NULL or zero quantity, or an unknown product or customer, in equal parts."""

    def __post_init__(self) -> None:
        least = {"seed": 0, "sales": 0, "products": 1, "customers": 1, "stores": 1, "days_between_price_changes": 1}
        for name, minimum in (least | {"visits": 0}).items():
            if getattr(self, name) < minimum:
                raise MeshmartError(f"A shop's {name} must be at least {minimum}, not {getattr(self, name)}.")
        if not 0 <= self.faulty_share <= 1:
            raise MeshmartError(f"A shop's faulty_share must be from 0 to 1, not {self.faulty_share}.")
        if self.last_day < self.first_day:
            raise MeshmartError(f"A shop's last_day, {self.last_day}, is before its first_day, {self.first_day}.")

    @property
    def price_days(self) -> list[date]:
        """The first day, and each day that starts with new prices for about a tenth of the products."""
        offsets = range(0, (self.last_day - self.first_day).days + 1, self.days_between_price_changes)
        return [self.first_day + timedelta(offset) for offset in offsets]

    @property
    def first_refit_day(self) -> date:
        """The day on which the first store closes."""
        return self.first_day + timedelta(_DAYS_BETWEEN_REFITS - _REFIT_DAYS)

    def batches(self, table: str, as_of: date | None = None) -> Iterator[pa.RecordBatch]:
        """A table as it stood at the close of `as_of`, by default the last day. Of `clicks`, that day's log."""
        day = as_of or self.last_day
        match table:
            case "transactions":
                return self._transactions(day)
            case "products":
                return self._products(day)
            case "customers":
                return self._customers()
            case "stock":
                return self._stock(day)
            case "store_status":
                return self._store_status(day)
            case "clicks":
                return self._clicks(day)
        raise MeshmartError(f"A shop has no table {table}. It has {', '.join(ALL_SCHEMAS)}.")

    def write(
        self,
        target: str | Path,
        *,
        as_of: date | None = None,
        tables: Sequence[str] = tuple(SCHEMAS),
        dated: bool = False,
        replace: bool = False,
        on_rows: Callable[[int], object] = lambda rows: None,
    ) -> None:
        """Write the tables to a SQLAlchemy URL, or as CSV files to a folder.

        With `dated`, a file is `<table>/<as_of>.csv`. What exists already is only overwritten with `replace`,
        because the target might be a real shop. `on_rows` hears the size of each batch written.
        """
        contents = {table: _reporting(self.batches(table, as_of), on_rows) for table in tables}
        if "://" not in str(target):
            write_folder(Path(target), contents, (as_of or self.last_day) if dated else None, replace)
        elif dated:
            raise MeshmartError("Dated exports can only be written to a folder.")
        else:
            write_database(str(target), contents, replace)

    def _random(self, stream: _Stream, start: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, start])

    def _customers(self) -> Iterator[pa.RecordBatch]:
        for numbers in _numbered_batches(self.customers):
            yield pa.record_batch([names.ids("C", numbers + 1), names.customers(numbers)], SCHEMAS["customers"])

    def _stock(self, day: date) -> Iterator[pa.RecordBatch]:
        random = self._random(_Stream.STOCK, day.toordinal())
        for numbers in _numbered_batches(self.stores * self.products):
            store, product = np.divmod(numbers, self.products)
            units = random.geometric(0.02, len(numbers)) * (random.random(len(numbers)) >= _SOLD_OUT_SHARE)
            columns = [names.ids("S", store + 1), names.ids("P", product + _FIRST_PRODUCT), pa.array(units, pa.int32())]
            yield pa.record_batch(columns, ALL_SCHEMAS["stock"])

    def _store_status(self, day: date) -> Iterator[pa.RecordBatch]:
        """The stores take turns to close for a refit, on the last days of each thirty."""
        turn, day_of_turn = divmod((day - self.first_day).days, _DAYS_BETWEEN_REFITS)
        for numbers in _numbered_batches(self.stores):
            is_closed = (numbers == turn % self.stores) & (day_of_turn >= _DAYS_BETWEEN_REFITS - _REFIT_DAYS)
            columns = [names.ids("S", numbers + 1), pa.array(np.where(is_closed, "closed", "open"))]
            yield pa.record_batch(columns, ALL_SCHEMAS["store_status"])

    def _clicks(self, day: date) -> Iterator[pa.RecordBatch]:
        """With the ends of the visits that began the evening before."""
        products = range(_FIRST_PRODUCT, _FIRST_PRODUCT + self.products)
        log = [
            click
            for begun in (day - timedelta(1), day)
            for click in clicks.visits(begun, self.visits, products, self._random(_Stream.CLICKS, begun.toordinal()))
            if click.clicked_at.date() == day
        ]
        rows = [click._asdict() for click in sorted(log, key=lambda click: click.clicked_at)]
        yield pa.RecordBatch.from_pylist(rows, ALL_SCHEMAS["clicks"])

    def _products(self, day: date) -> Iterator[pa.RecordBatch]:
        suppliers = max(1, self.products // _PRODUCTS_PER_SUPPLIER)
        changes = sum(price_day <= day for price_day in self.price_days[1:])
        for numbers in _numbered_batches(self.products):
            columns = {
                "product_id": names.ids("P", numbers + _FIRST_PRODUCT),
                "product_name": names.products(numbers),
                "supplier_id": names.ids("SP", numbers % suppliers + 1),
                "supplier_name": names.suppliers(numbers % suppliers),
                "price": self._prices(numbers, changes),
            }
            yield pa.record_batch(columns).cast(SCHEMAS["products"])

    def _prices(self, numbers: np.ndarray, changes: int) -> pa.Array:
        random = self._random(_Stream.PRICES, int(numbers[0]))
        cents = random.lognormal(np.log(900), 0.7, len(numbers))
        for _ in range(changes):
            repriced = random.random(len(numbers)) < _REPRICED_SHARE
            cents[repriced] *= random.uniform(0.88, 1.15, repriced.sum())
        whole_cents = pa.array(cents.clip(25, 99_999).astype(np.int32))
        return pc.multiply(whole_cents.cast(pa.decimal128(10, 0)), Decimal("0.01"))

    def _transactions(self, day: date) -> Iterator[pa.RecordBatch]:
        days = np.arange(np.datetime64(self.first_day), np.datetime64(self.last_day) + 1)
        per_day = patterns.sales_per_day(days, self.sales, self._random(_Stream.DAYS))
        sold = int(per_day[days <= np.datetime64(day)].sum())
        for numbers in _numbered_batches(self.sales):
            if numbers[0] >= sold:
                return
            # A batch is made whole and then cut, so that an earlier day's rows are the start of a later day's.
            yield self._sales(numbers, days, per_day).slice(0, sold - numbers[0])

    def _sales(self, numbers: np.ndarray, days: np.ndarray, per_day: np.ndarray) -> pa.RecordBatch:
        random, count = self._random(_Stream.SALES, int(numbers[0])), len(numbers)
        day_ends = np.cumsum(per_day)
        day = np.searchsorted(day_ends, numbers, side="right")
        place_in_day = numbers - (day_ends - per_day)[day]
        sold_at = days[day] + patterns.second_of_day((place_in_day + random.random(count)) / per_day[day])

        product = patterns.favourites(self.products, count, random, skew=1.8)
        customer = patterns.favourites(self.customers, count, random, skew=1.4)
        store = patterns.favourites(self.stores, count, random, skew=1.2)
        quantity = random.geometric(0.3, count) * np.where(random.random(count) < _REFUND_SHARE, -1, 1)

        fault = np.where(random.random(count) < self.faulty_share, random.integers(len(_Fault), size=count), -1)
        product[fault == _Fault.UNKNOWN_PRODUCT] += self.products
        customer[fault == _Fault.UNKNOWN_CUSTOMER] += self.customers
        quantity[fault == _Fault.ZERO_QUANTITY] = 0

        columns = {
            "transaction_id": numbers + 1,
            "product_id": names.ids("P", product + _FIRST_PRODUCT),
            "customer_id": names.ids("C", customer + 1),
            "store_id": names.ids("S", store + 1),
            "store_name": names.stores(store),
            "time_id": names.ids("Time", day + 1),
            "t_date": pa.array(sold_at, mask=fault == _Fault.NO_DATE),
            "quantity": pa.array(quantity, mask=fault == _Fault.NO_QUANTITY),
        }
        return pa.record_batch(columns).cast(SCHEMAS["transactions"])


def _numbered_batches(rows: int) -> Iterator[np.ndarray]:
    for start in range(0, rows, BATCH_ROWS):
        yield np.arange(start, min(start + BATCH_ROWS, rows))


def _reporting(batches: Iterator[pa.RecordBatch], on_rows: Callable[[int], object]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch
        on_rows(batch.num_rows)

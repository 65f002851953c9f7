"""Tills that go on selling in a generated shop's database, with price changes, new products, voids and corrections."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import sqlalchemy as sa

from meshmart.generator import names
from meshmart.generator.tables import sql_table

_SALES, _PRODUCTS, _CUSTOMERS = map(sql_table, ("transactions", "products", "customers"))
_ROLL = sa.Table(
    "till_roll",
    sa.MetaData(),
    sa.Column("transaction_id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("charged", sa.DECIMAL(8, 2)),
)
_CENT = Decimal("0.01")


@dataclass(kw_only=True)
class Tills:
    url: str
    rate: float = 20
    """Sales lines a second."""
    timezone: str = "UTC"
    seed: int = 0
    basket_lines: int = 5
    """Lines in a transaction."""
    price_changes: float = 0.2
    new_products: float = 0.02
    """Each, as a chance a second."""
    voids: float = 0.002
    corrections: float = 0.002
    """Each, as a share of the lines. They strike the last ten seconds' sales."""
    keeps_roll: bool = False
    """Whether to note each price charged in a table till_roll, in the sale's own transaction."""
    on_commit: Callable[[int], None] = lambda last_id: None
    stop: threading.Event = field(default_factory=threading.Event)

    def sell(self, seconds: float = float("inf")) -> None:
        """Until stopped, or for so long. While the database is down, no sales are made."""
        self._chance, deadline = random.Random(self.seed), time.monotonic() + seconds
        engine = sa.create_engine(self.url, poolclass=sa.NullPool)
        while not self.stop.is_set() and time.monotonic() < deadline:
            with suppress(sa.exc.OperationalError, sa.exc.InterfaceError), engine.connect() as connection:
                self._open(connection)
                self._trade(connection, deadline)
            self.stop.wait(0.2)

    def _open(self, connection: sa.Connection) -> None:
        if connection.dialect.name == "sqlite":
            # Otherwise a reader would hold the tills up.
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        if self.keeps_roll:
            _ROLL.create(connection, checkfirst=True)
        listed = connection.execute(sa.select(_PRODUCTS.c.product_id, _PRODUCTS.c.price))
        self._prices: dict[str, Decimal] = {row.product_id: row.price for row in listed}
        self._customers = list(connection.scalars(sa.select(_CUSTOMERS.c.customer_id)))
        newest = sa.select(_SALES.c.store_id, _SALES.c.store_name).order_by(_SALES.c.transaction_id.desc()).limit(2000)
        self._stores = sorted({tuple(store) for store in connection.execute(newest)})
        self._last_id: int = connection.scalar(sa.select(sa.func.max(_SALES.c.transaction_id))) or 0
        connection.commit()

    def _trade(self, connection: sa.Connection, deadline: float) -> None:
        started, sold, last_second = time.monotonic(), 0, int(time.time())
        recent: deque[int] = deque(maxlen=max(1, int(10 * self.rate)))
        while not self.stop.wait(started + sold / self.rate - time.monotonic()) and time.monotonic() < deadline:
            # The binlog knows only whole seconds. So a price changes before the first sale of a second, or not at all.
            if int(time.time()) > last_second:
                self._restock(connection)
            last_second = int(time.time())
            recent.extend(self._ring_up(connection, last_second))
            self._amend(connection, recent)
            connection.commit()
            self.on_commit(self._last_id)
            sold += self.basket_lines

    def _restock(self, connection: sa.Connection) -> None:
        chance = self._chance
        if chance.random() < self.price_changes:
            product = chance.choice(list(self._prices))
            price = min(max(self._prices[product] * chance.choice([90, 95, 105, 110]) / 100, 25 * _CENT), Decimal(999))
            self._prices[product] = price.quantize(_CENT)
            connection.execute(
                _PRODUCTS.update().where(_PRODUCTS.c.product_id == product).values(price=self._prices[product])
            )
        if chance.random() < self.new_products:
            like = connection.execute(
                _PRODUCTS.select().where(_PRODUCTS.c.product_id == chance.choice(list(self._prices)))
            ).one()
            number = len(self._prices)
            new = {"product_id": f"P-N{number}", "product_name": names.products(np.array([number]))[0].as_py()}
            connection.execute(_PRODUCTS.insert(), like._asdict() | new)
            self._prices[new["product_id"]] = like.price
        connection.commit()

    def _ring_up(self, connection: sa.Connection, second: int) -> range:
        chance, (store_id, store_name) = self._chance, self._chance.choice(self._stores)
        basket = {
            "customer_id": chance.choice(self._customers),
            "store_id": store_id,
            "store_name": store_name,
            "t_date": datetime.fromtimestamp(second, ZoneInfo(self.timezone)).replace(tzinfo=None),
        }
        ids = range(self._last_id + 1, self._last_id + 1 + self.basket_lines)
        products = dict(zip(ids, chance.choices(list(self._prices), k=len(ids)), strict=True))
        lines = [
            basket | {"transaction_id": n, "product_id": products[n], "quantity": chance.randint(1, 5)} for n in ids
        ]
        connection.execute(_SALES.insert(), lines)
        if self.keeps_roll:
            connection.execute(
                _ROLL.insert(), [{"transaction_id": n, "charged": self._prices[products[n]]} for n in ids]
            )
        self._last_id = ids[-1]
        return ids

    def _amend(self, connection: sa.Connection, recent: deque[int]) -> None:
        chance = self._chance
        # The newest sale stays, because the next id is found from it after an outage.
        if (sale := chance.choice(recent)) == self._last_id:
            return
        is_chosen = _SALES.c.transaction_id == sale
        if chance.random() < self.voids * self.basket_lines:
            connection.execute(_SALES.delete().where(is_chosen))
        elif chance.random() < self.corrections * self.basket_lines:
            connection.execute(_SALES.update().where(is_chosen).values(quantity=_SALES.c.quantity + 1))

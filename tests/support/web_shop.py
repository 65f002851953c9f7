"""A web shop that trades in a real MariaDB, at simulated times. It knows nothing of meshmart."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pymysql
import sqlalchemy as sa

STAMPED = "updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP"
TABLES = {
    "products": "sku VARCHAR(8) COLLATE utf8mb4_general_ci PRIMARY KEY, category VARCHAR(8), price DECIMAL(8,2)",
    "orders": "id INT PRIMARY KEY, placed_at TIMESTAMP NULL, status VARCHAR(12), discount DECIMAL(8,2)",
    "items": "id INT PRIMARY KEY, order_id INT, sku VARCHAR(8) COLLATE utf8mb4_general_ci, quantity INT, "
    "charged DECIMAL(8,2)",
    "refunds": "id INT PRIMARY KEY, order_id INT, amount DECIMAL(8,2)",
}


@dataclass(frozen=True)
class Habits:
    zone: str
    void_days: int | None
    """A shop that has them purges old orders, and deletes no other old order or line."""
    stamped: frozenset[str]
    """The tables that have `updated_at`."""
    reprices_once: bool
    """Between two loads. A modification time tells of the last change only."""


@dataclass
class Period:
    """From one load to the next."""

    start: datetime
    end: datetime
    doubtful: str
    """`voided` or `purged`: the one kind of deletion that an order gets if its limit falls in this period."""
    has_doubt: bool = False
    edited: set[int] = field(default_factory=set)
    repriced: set[str] = field(default_factory=set)


def connect(url):
    address = sa.make_url(url)
    login = {"host": address.host, "port": address.port, "user": address.username, "password": address.password}
    session = "SET time_zone = '+00:00', innodb_lock_wait_timeout = 1"
    connection = pymysql.connect(**login, database=address.database, autocommit=True, init_command=session)
    connection.cursor().execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
    return connection


class Shop:
    """`truth` is the source itself or, if the shop purges, a database that got every statement but the purges."""

    def __init__(self, url, shadow_url, habits, random, history):
        self.habits, self.random, self.history = habits, random, history
        self.source, self._slow = connect(url), connect(url)
        self.truth = connect(shadow_url) if shadow_url else self.source
        self.prices, self.orders, self.items, self.refunds = {}, {}, {}, {}
        self._last_id, self._uncommitted = 0, None
        self.commits_late = True
        for connection in {self.source, self.truth}:
            for name, columns in TABLES.items():
                connection.query(f"CREATE TABLE {name} ({columns}{f', {STAMPED}' * (name in habits.stamped)})")

    def close(self):
        for connection in {self.source, self._slow, self.truth}:
            connection.close()

    def trade(self, period, events):
        """The last event may be left uncommitted until the next period."""
        self.period, random = period, self.random
        self._commit_late()
        first = period.start + timedelta(minutes=15)
        seconds = random.sample(range(0, int((period.end - first).total_seconds()) - 5, 2), events + 1)
        *moments, last = (first + timedelta(seconds=second) for second in sorted(seconds))
        if not self.prices:
            self.now = period.start
            for _ in range(4):
                self._commit(self.add_product())
        weights = {
            self.sell: 14,
            self.refund: 3,
            self.reprice: 3,
            self.add_product: 0.5,
            self.discount: 1,
            self.cancel_or_restore: 2,
            self.change_quantity: 1,
            self.add_line: 1,
            self.replace_line: 1,
            self.replace_order: 1,
            self.rewrite_lines: 2,
            self.delete_line: 1,
            self.move_line: 2,
            self.withdraw_refund: 1.5,
            self.delete_order: 1,
            self.redate: 1,
            self.purge: 1.5,
        }
        for self.now in moments:
            (event,) = random.choices(list(weights), list(weights.values()))
            self._commit(event(), is_purge=event == self.purge)
        self.now = last
        if random.random() < 0.6 and self.commits_late:
            self._leave_uncommitted(random.choice([self.sell, self.sell, self.cancel_or_restore, self.refund]))
            self.now += timedelta(seconds=1)
            self._commit(self.sell())

    def _send(self, connection, statements):
        for statement in (f"SET timestamp = {self.now.timestamp()}", "BEGIN", *statements):
            connection.query(statement)

    def _commit(self, statements, is_purge=False):
        if statements:
            self.history.append(f"{self.now:%F %T} {'purge: ' * is_purge}{'; '.join(statements)}")
            for connection in {self.source} if is_purge else {self.source, self.truth}:
                self._send(connection, [*statements, "COMMIT"])

    def _leave_uncommitted(self, event):
        edited, self.period.edited = self.period.edited, set()
        if statements := event():
            self.history.append(f"{self.now:%F %T} not yet committed: {'; '.join(statements)}")
            self._send(self._slow, statements)
            self._uncommitted = statements, self.period.edited
        self.period.edited = edited

    def _commit_late(self):
        if self._uncommitted:
            (statements, orders), self._uncommitted = self._uncommitted, None
            self.now = self.period.start + timedelta(minutes=14)
            self.history.append(f"{self.now:%F %T} COMMIT")
            self._slow.query(f"SET timestamp = {self.now.timestamp()}")
            self._slow.commit()
            self.period.edited |= orders
            if self.truth is not self.source:
                self._send(self.truth, [*statements, "COMMIT"])

    def _new_id(self):
        self._last_id += 1
        return self._last_id

    def _money(self, most):
        return Decimal(self.random.randint(1, most * 100)).scaleb(-2)

    def _price_at(self, sku, moment):
        return next((price for since, price in reversed(self.prices[sku]) if since <= moment), None)

    def _limit(self, order):
        """From when on the deletion of an order counts as a purge."""
        zone = ZoneInfo(self.habits.zone)
        day = self.orders[order].astimezone(zone).date() + timedelta(days=self.habits.void_days + 1)
        return datetime.combine(day, time(), zone).astimezone(UTC)

    def _straddles(self, order):
        return self.habits.void_days is not None and self.period.start < self._limit(order) <= self.period.end

    def _may_delete(self, order, kind):
        if self.habits.void_days is None:
            return kind == "voided"
        is_in_time = (self.now < self._limit(order)) == (kind == "voided")
        return is_in_time and (kind == self.period.doubtful or not self._straddles(order))

    def _pick(self, orders=None, to_void=False):
        """An order to edit, or None."""
        among = self.orders if orders is None else (order for order in orders if order in self.orders)
        if not (fit := [order for order in among if not to_void or self._may_delete(order, "voided")]):
            return None
        self.period.edited.add(order := self.random.choice(fit))
        self.period.has_doubt |= to_void and self._straddles(order)
        return order

    def _pick_line(self, to_void=False):
        order = self._pick([order for order, _ in self.items.values()], to_void)
        return order and self.random.choice(self._lines_of(order))

    def _lines_of(self, order):
        return [line for line, (its_order, _) in self.items.items() if its_order == order]

    def _line(self, order, line=None, verb="INSERT"):
        placed_at, line = self.orders[order], line or self._new_id()
        sku = self.random.choice([sku for sku in self.prices if self._price_at(sku, placed_at)])
        self.items[line] = order, sku
        spelled = self.random.choice([sku] * 6 + [sku.lower(), f"{sku} "])
        values = f"{line}, {order}, '{spelled}', {self.random.randint(1, 5)}, {self._price_at(sku, placed_at)}"
        return f"{verb} INTO items (id, order_id, sku, quantity, charged) VALUES ({values})"

    def _order(self, order, verb):
        discount = self.random.choice(["NULL", 0, self._money(3)])
        values = f"{order}, '{self.orders[order]:%F %T}', 'paid', {discount}"
        return f"{verb} INTO orders (id, placed_at, status, discount) VALUES ({values})"

    def _product(self, sku, verb):
        price = self._money(40)
        # A price that comes back between two reads leaves no trace in a query.
        while any(price == earlier for _, earlier in self.prices[sku]):
            price = self._money(40)
        self.prices[sku].append((self.now, price))
        self.period.repriced.add(sku)
        if verb == "UPDATE":
            return [f"UPDATE products SET price = {price} WHERE sku = '{sku}'"]
        return [f"{verb} INTO products (sku, category, price) VALUES ('{sku}', 'c{int(sku[1:]) % 3}', {price})"]

    def _remove(self, orders, with_children=True):
        listed = ", ".join(map(str, orders))
        statements = [f"DELETE FROM orders WHERE id IN ({listed})"]
        if with_children:
            statements += [f"DELETE FROM {table} WHERE order_id IN ({listed})" for table in ("items", "refunds")]
        for order in orders:
            del self.orders[order]
        return self.random.sample(statements, len(statements))

    def add_product(self):
        self.prices[sku := f"P{len(self.prices) + 1}"] = []
        return self._product(sku, "INSERT")

    def reprice(self):
        fit = [sku for sku in self.prices if not (self.habits.reprices_once and sku in self.period.repriced)]
        return fit and self._product(self.random.choice(fit), self.random.choice(["UPDATE", "UPDATE", "REPLACE"]))

    def sell(self):
        self.orders[order := self._new_id()] = self.now
        self.period.edited.add(order)
        return [self._order(order, "INSERT"), *(self._line(order) for _ in range(self.random.randint(1, 3)))]

    def refund(self):
        if order := self._pick():
            self.refunds[refund := self._new_id()] = order
            return [f"INSERT INTO refunds (id, order_id, amount) VALUES ({refund}, {order}, {self._money(9)})"]

    def withdraw_refund(self):
        if order := self._pick(self.refunds.values()):
            del self.refunds[refund := next(one for one, its_order in self.refunds.items() if its_order == order)]
            return [f"DELETE FROM refunds WHERE id = {refund}"]

    def discount(self):
        if order := self._pick():
            return [f"UPDATE orders SET discount = {self.random.choice(['NULL', self._money(3)])} WHERE id = {order}"]

    def cancel_or_restore(self):
        if order := self._pick():
            return [f"UPDATE orders SET status = IF(status = 'paid', 'cancelled', 'paid') WHERE id = {order}"]

    def change_quantity(self):
        if line := self._pick_line():
            # Some edits leave the modification time alone.
            silently = ", updated_at = updated_at" * ("items" in self.habits.stamped and self.random.random() < 0.5)
            return [f"UPDATE items SET quantity = quantity + 1{silently} WHERE id = {line}"]

    def add_line(self):
        if order := self._pick():
            return [self._line(order)]

    def replace_line(self):
        if line := self._pick_line():
            return [self._line(self.items[line][0], line, "REPLACE")]

    def replace_order(self):
        if order := self._pick():
            return [self._order(order, "REPLACE")]

    def rewrite_lines(self):
        """As a shop saves an edited order: its lines are deleted and inserted again, under new ids or the old."""
        if order := self._pick(to_void=True):
            lines, keeps_ids = self._lines_of(order), self.random.random() < 0.3
            for line in lines:
                del self.items[line]
            again = [self._line(order, line if keeps_ids else None) for line in lines]
            return [f"DELETE FROM items WHERE order_id = {order}", *again]

    def delete_line(self):
        if line := self._pick_line(to_void=True):
            del self.items[line]
            return [f"DELETE FROM items WHERE id = {line}"]

    def move_line(self):
        if (line := self._pick_line(to_void=True)) and (order := self._pick(to_void=True)):
            sku = self.items[line][1]
            if price := self._price_at(sku, self.orders[order]):
                self.items[line] = order, sku
                return [f"UPDATE items SET order_id = {order}, charged = {price} WHERE id = {line}"]

    def redate(self):
        if self.habits.void_days is None and (order := self._pick()):
            self.orders[order] = self.now
            prices = {line: self._price_at(self.items[line][1], self.now) for line in self._lines_of(order)}
            charges = [f"UPDATE items SET charged = {price} WHERE id = {line}" for line, price in prices.items()]
            return [f"UPDATE orders SET placed_at = '{self.now:%F %T}' WHERE id = {order}", *charges]

    def delete_order(self):
        if order := self._pick(to_void=True):
            return self._remove([order], with_children=self.random.random() < 0.8)

    def purge(self):
        """Only of orders that a load has seen as they are."""
        old = [order for order in self.orders if order not in self.period.edited and self._may_delete(order, "purged")]
        if old := old[: self.random.randint(1, 12)]:
            self.period.has_doubt |= any(map(self._straddles, old))
            return self._remove(old)

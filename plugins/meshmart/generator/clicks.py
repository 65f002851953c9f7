"""Visits to the web shop, which is open all night."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

import numpy as np

_CART_SHARE = 0.2
_PURCHASE_SHARE = 0.5
_LONGEST_PAUSE = 600


class Click(NamedTuple):
    visitor_id: str
    clicked_at: datetime
    page: str
    product_id: str | None
    action: str


def visits(day: date, count: int, products: range, random: np.random.Generator) -> Iterator[Click]:
    """The clicks of the visits that begin on a day, by the shop's clock. A late one runs past midnight."""
    for visitor in random.choice(10 * count, count, replace=False):
        moment = datetime.combine(day, time()) + timedelta(hours=random.normal(19, 4) % 24)
        for page, product, action in _path(products, random):
            yield Click(f"V-{visitor + 1}", moment.replace(microsecond=0), page, product, action)
            moment += timedelta(seconds=random.uniform(5, _LONGEST_PAUSE))


def _path(products: range, random: np.random.Generator) -> Iterator[tuple[str, str | None, str]]:
    yield "/", None, "view"
    has_cart = False
    for _ in range(random.geometric(0.3) - 1):
        product = f"P-{random.integers(products.start, products.stop)}"
        yield f"/products/{product}", product, "view"
        if random.random() < _CART_SHARE:
            has_cart = True
            yield f"/products/{product}", product, "add_to_cart"
    if has_cart and random.random() < _PURCHASE_SHARE:
        yield "/checkout", None, "purchase"

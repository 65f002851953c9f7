"""Seeded, invented shops for the demo, examples, tests and benchmarks. `Shop` has the shape of METRO's source."""

from meshmart.generator.shop import Shop
from meshmart.generator.web_shop import WebShop

__all__ = ["Shop", "WebShop"]

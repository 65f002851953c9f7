"""A seeded, invented shop in the shape of METRO's source tables, for the demo, tests and benchmarks."""

from meshmart.generator.shop import Shop

__all__ = ["Shop"]

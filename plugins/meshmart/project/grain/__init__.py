"""What a SELECT shows about totals: which of its columns add up, and which of its rows are subtotals."""

from meshmart.project.grain.model import Adds, Grain, Subtotals, Trait
from meshmart.project.grain.tables import Grains

__all__ = ["Adds", "Grain", "Grains", "Subtotals", "Trait"]

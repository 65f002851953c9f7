"""Writes a table's declaration from what the source says about it."""

from meshmart.operations.add.declaration import Added, add_table
from meshmart.operations.add.proposal import Wishes

__all__ = ["Added", "Wishes", "add_table"]

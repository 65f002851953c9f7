"""Which files make up each table. This record commits with the state, and the metastore follows it."""

from datetime import datetime, timedelta

from pydantic import BaseModel

from meshmart.core.business_time import BEGINNING, now
from meshmart.core.column_types import INTEGER, TEXT, TIMESTAMP, Columns, ColumnType
from meshmart.core.statements import sql
from meshmart.engines.base import Shape, Warehouse
from meshmart.engines.comments import Comments
from meshmart.project.tables import Type

TABLE = "meta_layout"
SHAPE = Shape({"table_name": ColumnType("text", 64), "layout": TEXT, "attend_at": TIMESTAMP}, ["table_name"])
SEGMENT = "_segment"
"""The partition column of a log."""
WHOLE = ""
"""The one part of a table without partitions."""
DROPPED = "-"
"""Stands before the name of a table that is gone, until its files and its entry in the metastore are too."""
GRACE = timedelta(hours=1)
"""How long replaced files stay, for queries that have begun to read them."""


class Part(BaseModel):
    path: str
    rows: int


class Layout(BaseModel):
    columns: dict[str, Type] = {}
    partitioned_by: str | None = None
    parts: dict[str, Part] = {}
    """By the partition column's value as text."""
    view: str | None = None
    is_state: bool = False
    registered: dict[str, str] | None = None
    """The parts' paths that the metastore is known to have. None where its entry has to be made anew."""
    retired: dict[str, datetime] = {}
    comments: Comments = Comments()
    suits_hive: bool = False
    """Otherwise its files and folders are those of formats 1 to 3, which Hive cannot read."""

    def in_path(self, column: str) -> str:
        """The name in a folder `name=value`. Hive skips a folder that begins with an underscore."""
        return f"meshmart{column}" if self.suits_hive and column.startswith("_") else column

    @property
    def stored_columns(self) -> Columns:
        return self.columns | ({SEGMENT: INTEGER} if self.partitioned_by == SEGMENT else {})

    @property
    def paths(self) -> dict[str, str]:
        return {value: part.path for value, part in self.parts.items()}

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts.values())

    @property
    def is_registered(self) -> bool:
        return self.is_state or self.registered == self.paths


class Layouts:
    def __init__(self, state: Warehouse) -> None:
        self._state = state

    def names(self) -> set[str]:
        rows = self._state.rows(sql("SELECT table_name FROM {all}", all=TABLE))
        return {name for (name,) in rows if not name.startswith(DROPPED)}

    def due(self) -> list[str]:
        """The tables that the metastore is behind on, or whose replaced files can go."""
        query = sql("SELECT table_name FROM {all} WHERE attend_at <= {now} ORDER BY table_name", all=TABLE, now=now())
        return [name for (name,) in self._state.rows(query)]

    def unsuited_to_hive(self) -> dict[str, Layout]:
        rows = self._state.rows(sql("SELECT table_name, layout FROM {all} WHERE table_name <> ''", all=TABLE))
        layouts = ((table, Layout.model_validate_json(text)) for table, text in rows)
        return {table: one for table, one in layouts if not (one.suits_hive or one.view or one.is_state)}

    def get(self, table: str) -> Layout | None:
        text = self._state.value(sql("SELECT layout FROM {all} WHERE table_name = {name:value}", all=TABLE, name=table))
        return Layout.model_validate_json(text) if text else None

    def save(self, table: str, layout: Layout) -> None:
        """Part of a transaction."""
        attend_at = min((since + GRACE for since in layout.retired.values()), default=None)
        row = [table, layout.model_dump_json(), attend_at if layout.is_registered else BEGINNING]
        self.delete(table)
        self._state.execute(sql("INSERT INTO {all} VALUES ({row:value})", all=TABLE, row=row))

    def mark_dropped(self, table: str, layout: Layout) -> None:
        """Part of a transaction."""
        self.delete(table)
        self.save(DROPPED + table, Layout(view=layout.view, suits_hive=True))

    def delete(self, table: str) -> None:
        self._state.execute(sql("DELETE FROM {all} WHERE table_name = {name:value}", all=TABLE, name=table))

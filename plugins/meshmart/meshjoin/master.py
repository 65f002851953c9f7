"""What a caller says about one master table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from meshmart.meshjoin.arrow_file import ArrowFile
from meshmart.meshjoin.keys import can_be_key, comparable


@dataclass(frozen=True)
class Master:
    name: str
    rows: pa.RecordBatchReader | ArrowFile  # a reader is read once; either may be empty
    key: Sequence[str]  # columns of rows
    by: Sequence[str]  # the stream's columns, in the same order
    take: Mapping[str, str]  # output column -> column of rows
    valid_from: str | None = None  # None: one row a key

    @property
    def matched_column(self) -> str:
        return f"_{self.name}_matched"

    @property
    def assumed_column(self) -> str:
        return f"_{self.name}_assumed"

    @property
    def key_columns(self) -> list[str]:
        """Those that tell its rows apart."""
        return list(dict.fromkeys([*self.key, *filter(None, [self.valid_from])]))

    def added_fields(self) -> list[pa.Field]:
        """The columns that this master adds to each stream row."""
        return [
            *(pa.field(output, self.rows.schema.field(column).type) for output, column in self.take.items()),
            pa.field(self.matched_column, pa.bool_(), nullable=False),
            pa.field(self.assumed_column, pa.bool_(), nullable=False),
        ]

    def check(self, at: str | None) -> None:
        """Refuse a description that does not fit the master's own rows."""
        if not self.key or len(self.key) != len(self.by):
            raise self.mistake(f"key {list(self.key)} and by {list(self.by)} need the same number of columns, not 0")
        for column in self.take.values():
            self._type_in(self.rows.schema, column, "it")
        for column in self.key:
            if not can_be_key(kind := self._type_in(self.rows.schema, column, "it")):
                raise self.mistake(f"column {column} is of type {kind}, which cannot be a key")
        if self.valid_from is not None:
            if at is None:
                raise self.mistake("it has versions, so the join needs `at`, the stream's time column")
            self._check_instant(self.rows.schema, self.valid_from, "it")

    def check_stream(self, stream: pa.Schema, at: str | None) -> None:
        """Refuse a stream that cannot be looked up in this master."""
        for key, by in zip(self.key, self.by, strict=True):
            ours, theirs = self.rows.schema.field(key).type, self._type_in(stream, by, "the stream")
            if not comparable(ours, theirs):
                raise self.mistake(f"its key {key} is {ours}, but the stream's {by} is {theirs}")
        if self.valid_from is not None and at is not None:
            self._check_instant(stream, at, "the stream")

    def mistake(self, problem: str) -> ValueError:
        return ValueError(f"Master {self.name}: {problem}")

    def _type_in(self, schema: pa.Schema, column: str, owner: str) -> pa.DataType:
        if column not in schema.names:
            raise self.mistake(f"{owner} has no column {column}")
        return schema.field(column).type

    def _check_instant(self, schema: pa.Schema, column: str, owner: str) -> None:
        kind = self._type_in(schema, column, owner)
        if not pa.types.is_timestamp(kind) or kind.unit != "us":
            raise self.mistake(f"column {column} must be timestamp[us], not {kind}")

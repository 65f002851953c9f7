"""The `file:` field of a source table: what cannot be told from an export itself."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, field_validator, model_serializer

Mark = Literal[".", ","]
Order = Literal["day-first", "month-first", "year-first"]
Year = Annotated[int, Field(ge=1000, le=9900)]

BY_COLUMN = ("decimal", "dates", "currency", "years_from")
"""Options that take one value for all columns, or a value for each of some."""
_ALWAYS_DUMPED = ("encoding", "separator", "decimal", "dates", "sheet")
_LAST_HEADER_LINE = 10_000


class FileFormat(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: Mark | dict[str, Mark] | None = None
    dates: Order | dict[str, Order] | None = None
    sheet: str | None = None
    header: int | str | None = None
    """The header's line, a span of lines such as 1-2, or none."""
    names: tuple[str, ...] | None = None
    """The columns in order, in place of headings."""
    dialect: Literal["csv", "mysql"] | None = None
    quoted: bool | None = None
    """Whether MySQL wrote the file with ENCLOSED BY '"'."""
    totals: bool | None = None
    currency: str | dict[str, str] | None = None
    years_from: Year | dict[str, Year] | None = None
    """The first of the hundred years that two digits stand for."""
    leading_zeros: Literal["drop"] | None = None

    @model_serializer(mode="wrap")
    def _without_unused(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A dump is part of a fingerprint, which an option that the table does not use must leave as it is."""
        return {name: value for name, value in dump(self).items() if value is not None or name in _ALWAYS_DUMPED}

    def of_column(self, option: str, column: str) -> Any:
        value = getattr(self, option)
        return value.get(column) if isinstance(value, dict) else value

    @property
    def by_column(self) -> dict[str, dict[str, Any]]:
        return {option: value for option in BY_COLUMN if isinstance(value := getattr(self, option), dict)}

    def renamed(self, names: Mapping[str, str]) -> Self:
        """With other names for the columns that its options mention."""
        options = self.by_column.items()
        return self.model_copy(
            update={option: {names.get(c, c): value for c, value in values.items()} for option, values in options}
        )

    @property
    def header_lines(self) -> range | None:
        """Counted from 0. Empty if there is no header, and None if it is to be found."""
        if self.header == "none" or (self.header is None and self.names):
            return range(0)
        lines = [int(line) for line in str(self.header).split("-")] if self.header else None
        return range(lines[0] - 1, lines[-1]) if lines else None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"'{encoding}' is not an encoding. Use one such as utf-8, utf-16, cp1252 or gbk") from None
        return encoding

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator in ("tab", r"\t"):
            return "\t"
        if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'):
            raise ValueError(f"{separator!r} cannot separate fields. Use one ASCII character such as ';', or tab")
        return separator

    @field_validator("header", mode="before")
    @classmethod
    def _lines(cls, header: object) -> int | str | None:
        if header is None:
            return None
        if (text := str(header).strip().lower()) in ("none", "no", "false", "0"):
            return "none"
        span = re.fullmatch(r"([1-9]\d*)(?:-(\d+))?", text)
        if not span or not int(span[1]) <= int(span[2] or span[1]) <= _LAST_HEADER_LINE:
            raise ValueError(f"use a line's number up to {_LAST_HEADER_LINE:,}, a span such as 1-2, or none")
        return text if span[2] else int(text)

    @field_validator("names")
    @classmethod
    def _distinct(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        names = names and tuple(name.strip().lower() for name in names)
        if names and (len(set(names)) < len(names) or not all(names)):
            raise ValueError("give each column a name of its own")
        return names or None

    @field_validator(*BY_COLUMN, mode="before")
    @classmethod
    def _lower_columns(cls, value: object) -> object:
        return {str(name).strip().lower(): one for name, one in value.items()} if isinstance(value, dict) else value

    @field_validator("decimal", "dates", mode="before")
    @classmethod
    def _known_convention(cls, value: object, info: Any) -> object:
        known = (".", ",") if info.field_name == "decimal" else ("day-first", "month-first", "year-first")
        if any(one not in (*known, None) for one in (value.values() if isinstance(value, dict) else [value])):
            raise ValueError(f"use {' or '.join(map(repr, known))}, for all columns or as `column: value`")
        return value

"""The `file:` field of a source table: what cannot be told from an export itself."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, field_validator


class FileFormat(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first", "year-first"] | None = None
    sheet: str | None = None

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

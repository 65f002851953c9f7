"""The `file:` field of a source table: what cannot be told from an export itself."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class FileFormat(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    sheet: str | None = None

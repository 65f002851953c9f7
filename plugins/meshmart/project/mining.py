"""The fields of a report whose rows are computed from its SELECT, and are not just its result."""

import re
from string import Formatter
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from meshmart.project.documents import Document, Name, Names


def template_columns(template: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(template) if name is not None]


def _checked_template(template: str) -> str:
    for name in template_columns(template):
        if not re.fullmatch(r"[a-z_][a-z0-9_]*", name):
            raise ValueError(f"{{{name}}} is not a column's name in lower case. Write {{{{ for a brace")
    return template


Template = Annotated[str, AfterValidator(_checked_template)]


class Forecast(Document):
    """What the SELECT's columns mean. It gives each day of the history at least once, with or without sales."""

    day: Name
    is_weekend: Name
    id: Name
    """A row without an id is forecast for nobody, but is in the totals."""
    name: Name
    amount: Name
    totals: Names = ()
    """Counts to add up over the weekends that the forecast rests on."""
    top: int = Field(10, ge=1)
    interval: int = Field(80, ge=50, le=99)
    """The percentage of outcomes that the interval is meant to hold."""


class DailyCounts(Document):
    id: Name
    name: Name
    day: Name
    count: Name
    everyone: str = "All"
    """The name of the series that is the sum of the others."""
    threshold: float = Field(4.0, gt=0)


class Search(Document):
    kind: Name
    step: Name = Field(alias="from")
    """A named step (CTE) of the report's SELECT."""
    score: Name | None = None
    daily: DailyCounts | None = None
    subject: Template
    explanation: Template

    @model_validator(mode="after")
    def _has_one_method(self) -> Self:
        if (self.score is None) == (self.daily is None):
            raise ValueError("give either score or daily")
        return self


class Anomalies(Document):
    searches: tuple[Search, ...] = Field(min_length=1)
    rows_per_search: int = Field(20, ge=1)
    scope: Template | None = None
    """A note on what was searched, filled from the first row of the SELECT itself."""


class Analysis(Document):
    forecast: Forecast | None = None
    anomalies: Anomalies | None = None

    @model_validator(mode="after")
    def _is_one_analysis(self) -> Self:
        if (self.forecast is None) == (self.anomalies is None):
            raise ValueError("give either forecast or anomalies")
        return self

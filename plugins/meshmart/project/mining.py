"""The fields of a report whose rows are computed from its SELECT, and are not just its result."""

import re
from pathlib import PurePosixPath
from string import Formatter
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from meshmart.core.suggestions import suggestion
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
    source: str = Field(alias="from", min_length=1)
    """A named step (CTE) of the report's SELECT, or a file in a folder of include/sql/reports."""
    score: Name | None = None
    daily: DailyCounts | None = None
    subject: Template
    explanation: Template
    check_next: Template = ""
    key: Template | None = None
    """What tells one finding from the others of its kind, on any run. By default the subject."""

    @property
    def file(self) -> str | None:
        return f"include/sql/reports/{self.source}" if self.source.endswith(".sql") else None

    @property
    def step(self) -> str:
        return (PurePosixPath(self.source).stem if self.file else self.source).strip().lower()

    @property
    def quoted(self) -> set[str]:
        """The columns that its texts name."""
        texts = (self.subject, self.explanation, self.check_next, self.key or "")
        return {name for text in texts for name in template_columns(text)}

    @model_validator(mode="after")
    def _has_one_method(self) -> Self:
        if (self.score is None) == (self.daily is None):
            raise ValueError("give either score or daily")
        if self.daily and self.key:
            raise ValueError("key: a daily search names its findings by id and days. Remove this field")
        if self.file and "/" not in self.source:
            raise ValueError(f"from: {self.source} would be a report of its own. Move it into a folder")
        return self


class Anomalies(Document):
    searches: tuple[Search, ...] = Field(min_length=1)
    rows_per_search: int = Field(20, ge=1)
    scope: Template | None = None
    """A note on what was searched, filled from the first row of the SELECT itself."""
    acknowledged: dict[str, str] = {}
    """Why each of these findings is in order, by the name in its column `finding`. They are counted, not shown."""

    @model_validator(mode="after")
    def _acknowledges_its_own_kinds(self) -> Self:
        kinds = [search.kind for search in self.searches]
        for finding in self.acknowledged:
            if (kind := finding.partition("/")[0]).lower() not in kinds or "/" not in finding:
                raise ValueError(
                    f"acknowledged: {finding} is not of the form kind/key. Copy it from the report's column finding. "
                    + suggestion(kind, kinds)
                )
        return self


class Analysis(Document):
    forecast: Forecast | None = None
    anomalies: Anomalies | None = None

    @model_validator(mode="after")
    def _is_one_analysis(self) -> Self:
        if (self.forecast is None) == (self.anomalies is None):
            raise ValueError("give either forecast or anomalies")
        return self

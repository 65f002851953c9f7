"""The fields of a report that say how its rows are shown: formats, labels, a chart and a drill-down."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from meshmart.core.errors import DeclarationError
from meshmart.core.suggestions import suggestion
from meshmart.project.documents import Document, Name, Names

Format = Literal["money", "number", "percent", "plain", "year", "quarter", "month"]


class Chart(Document):
    kind: Literal["bar", "line"] = "bar"
    title: str = ""
    by: Names = ()
    """Rows that agree in these columns make one bar. A drill-down charts its own levels."""
    values: Names = Field(min_length=1)
    stacked: bool = False
    interval: tuple[Name, Name] | None = None
    """The columns that hold the low and the high end of the value."""
    limit: int = Field(default=12, ge=1, le=100)
    """How many of the largest bars are drawn. A chart over time draws every period."""

    @model_validator(mode="after")
    def _interval_has_one_bar(self) -> Self:
        if self.interval and (self.kind != "bar" or len(self.values) > 1):
            raise ValueError("an interval belongs to a bar chart with one column under values")
        return self

    @property
    def measures(self) -> tuple[str, ...]:
        return self.values + (self.interval or ())


class Display(Document):
    formats: dict[Name, Format] = {}
    labels: dict[Name, str] = {}
    adds_up: dict[Name, bool] = {}
    """Whether a column may be summed over rows, where the SQL does not show it or misleads."""
    chart: Chart | None = None
    drill_down: tuple[Names, ...] = ()
    """Levels from the widest to the finest, each of one or more columns."""

    @model_validator(mode="after")
    def _chart_has_one_grouping(self) -> Self:
        if not all(self.drill_down):
            raise ValueError("drill_down: a level is empty. Name its columns")
        if self.chart and not self.chart.by and not self.drill_down:
            raise ValueError("chart.by: missing. Name the columns that tell one bar from another")
        if self.chart and self.chart.by and self.drill_down:
            raise ValueError("chart.by: the chart follows the levels of drill_down. Remove this field")
        return self

    def _mentions(self) -> Iterator[tuple[str, str]]:
        yield from (("formats", name) for name in self.formats)
        yield from (("labels", name) for name in self.labels)
        yield from (("adds_up", name) for name in self.adds_up)
        yield from (("drill_down", name) for level in self.drill_down for name in level)
        if self.chart:
            yield from (("chart", name) for name in self.chart.by + self.chart.measures)

    def check_columns(self, columns: Sequence[str], file: str) -> None:
        for field, name in self._mentions():
            if name not in columns:
                raise DeclarationError(f"{file}: {field}: the report has no column {name}. {suggestion(name, columns)}")

"""One report as it is handed to readers: the masked answer, and the words that every format puts around it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from meshmart.engines.base import Row
from meshmart.project.grain import Subtotals
from meshmart.project.privacy import MASK
from meshmart.project.report_display import Display
from meshmart.project.settings import Settings
from meshmart.reports.answers import Answer, Extra
from meshmart.reports.columns import Column, columns_of, is_number
from meshmart.reports.groups import Group, Level, grouped
from meshmart.reports.provenance import COUNT_COLUMNS, Counts, Provenance
from meshmart.reports.subtotals import Hierarchy, hierarchy_of

ROW_TYPE = "_row_type"
"""The column that files add to an answer with subtotals."""


def shop_time(instant: datetime | None, settings: Settings) -> str:
    if instant is None:
        return "unknown"
    local = instant.replace(tzinfo=UTC).astimezone(ZoneInfo(settings.timezone))
    return f"{local.day} {local:%b %Y, %H:%M %Z}"


@dataclass(frozen=True)
class Edition:
    answer: Answer
    provenance: Provenance
    settings: Settings
    restated: str = ""
    """A sentence, if its period has been restated since the last edition."""
    last_batch: int | None = None

    def __post_init__(self) -> None:
        report = self.answer.report
        report.fields.check_columns([name.lower() for name in self.answer.columns], report.fields_file)

    @property
    def currency(self) -> str:
        return self.settings.currency or ""

    @cached_property
    def columns(self) -> list[Column]:
        return columns_of(self.answer.columns, self.answer.rows, self.answer.report.fields, self.answer.grain)

    def columns_of_extra(self, extra: Extra) -> list[Column]:
        return columns_of(extra.columns, extra.rows, self.answer.report.fields)

    def named(self, names: Sequence[str]) -> list[Column]:
        return [next(column for column in self.columns if column.name == name) for name in names]

    def is_masked(self, columns: Sequence[Column]) -> bool:
        return any(row[column.place] == MASK for column in columns for row in self.answer.rows)

    @cached_property
    def levels(self) -> list[Level]:
        return [self.named(level) for level in self.answer.report.fields.drill_down]

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        keys = [column for level in self.levels for column in level]
        return hierarchy_of(self.answer.rows, self.columns, self.answer.grain, keys)

    @cached_property
    def whole(self) -> Group | None:
        return grouped(self.hierarchy, self.levels) if self.hierarchy else None

    @cached_property
    def row_types(self) -> list[str] | None:
        """None if the SELECT gives no subtotals."""
        if self.answer.grain.subtotals is Subtotals.NONE:
            return None
        if self.hierarchy:
            return self.hierarchy.row_types()
        return None if self.answer.grain.subtotals is Subtotals.UNION else ["unknown"] * len(self.answer.rows)

    @property
    def marked_rows(self) -> list[Row]:
        """Each with its type at the end, if there are types."""
        if self.row_types is None:
            return self.answer.rows
        return [(*row, type) for row, type in zip(self.answer.rows, self.row_types, strict=True)]

    @property
    def notes(self) -> list[str]:
        """Sentences to show beside the rows."""
        if self.hierarchy or not (self.row_types or self.levels or self.answer.report.fields.chart):
            return list(self.answer.notes)
        unclear = "Some rows may be subtotals that cannot be told from the others, so nothing is totalled or drawn."
        return [*self.answer.notes, unclear]

    @cached_property
    def parameters(self) -> dict[str, str]:
        """As a reader sees them, each under its label."""
        given = self.answer.parameters
        columns = columns_of(list(given), [tuple(given.values())], Display())
        return {column.label: column.text(value) for column, value in zip(columns, given.values(), strict=True)}

    @property
    def facts(self) -> list[tuple[str, str]]:
        """Parameters, currency and freshness, each under its label."""
        facts = list(self.parameters.items())
        facts += [("Currency", self.currency)] if self.currency else []
        return [*facts, ("Data as of", shop_time(self.provenance.fresh_as_of, self.settings))]

    @property
    def warning(self) -> str:
        return self.provenance.warning

    @cached_property
    def certainty(self) -> list[str]:
        """Sentences on the sales that are assumed or on a placeholder."""
        counts, scope = self.provenance.fact_counts, "in the warehouse"
        own = [column for name in COUNT_COLUMNS for column in self.columns if column.name == name]
        if len(own) == len(COUNT_COLUMNS) and self.whole and all(map(self.whole.has_value, own)):
            values = map(self.whole.value, own)
            counts, scope = Counts(*(int(value) if is_number(value) else 0 for value in values)), "in this report"
        if counts is None or not counts.sales:
            return []

        def are(number: int) -> str:
            return f"{number:,} {'is' if number == 1 else 'are'}" if number else "none is"

        sales = f"{counts.sales:,} sale{'s' if counts.sales > 1 else ''}"
        sentences = [
            f"Of the {sales} {scope}, {are(counts.assumed)} assumed and {are(counts.placeholder)} on a placeholder."
        ]
        if counts.assumed:
            sentences.append(
                "Assumed: the sale is older than our first record of its product, customer or the like, "
                "so the earliest known details, such as the price, were used."
            )
        if counts.placeholder:
            sentences.append(
                "On a placeholder: the sale names a product, customer or the like that is not on file yet. "
                "If that leaves it without a price, it adds nothing to the amounts until the record arrives."
            )
        return sentences

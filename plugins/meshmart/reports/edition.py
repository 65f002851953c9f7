"""One report as it is handed to readers: the masked answer, and the words that every format puts around it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from sqlglot import exp

from meshmart.project.privacy import MASK
from meshmart.project.report_display import Display
from meshmart.project.settings import Settings
from meshmart.reports.answers import Answer, Extra
from meshmart.reports.columns import Column, columns_of, is_number
from meshmart.reports.groups import Group, Level, grouped
from meshmart.reports.provenance import COUNT_COLUMNS, Counts, Provenance


def shop_time(instant: datetime | None, settings: Settings) -> str:
    if instant is None:
        return "unknown"
    local = instant.replace(tzinfo=UTC).astimezone(ZoneInfo(settings.timezone))
    return f"{local.day} {local:%b %Y, %H:%M %Z}"


def counts_its_sales(answer: Answer) -> bool:
    """Subtotals would count a sale again, unless a drill-down says which rows they are."""
    has_subtotals = answer.report.select.tree.find(exp.Rollup, exp.Cube, exp.GroupingSets)
    return set(COUNT_COLUMNS) <= set(answer.columns) and bool(answer.report.fields.drill_down or not has_subtotals)


@dataclass(frozen=True)
class Edition:
    answer: Answer
    provenance: Provenance
    settings: Settings

    def __post_init__(self) -> None:
        report = self.answer.report
        report.fields.check_columns([name.lower() for name in self.answer.columns], report.fields_file)

    @property
    def currency(self) -> str:
        return self.settings.currency or ""

    @cached_property
    def columns(self) -> list[Column]:
        return columns_of(self.answer.columns, self.answer.rows, self.answer.report.fields)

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
    def whole(self) -> Group:
        return grouped(self.answer.rows, self.levels, has_subtotals=True)

    @property
    def facts(self) -> list[tuple[str, str]]:
        """Parameters, currency and freshness, each under its label."""
        given = self.answer.parameters
        columns = columns_of(list(given), [tuple(given.values())], Display())
        facts = [(column.label, column.text(value)) for column, value in zip(columns, given.values(), strict=True)]
        facts += [("Currency", self.currency)] if self.currency else []
        return [*facts, ("Data as of", shop_time(self.provenance.fresh_as_of, self.settings))]

    @property
    def warning(self) -> str:
        if not self.provenance.is_behind:
            return ""
        return "Some data is held back or still loading. These figures show only what has passed its checks."

    @cached_property
    def certainty(self) -> list[str]:
        """Sentences on the sales that are assumed or on a placeholder."""
        counts, scope = self.provenance.fact_counts, "in the warehouse"
        if counts_its_sales(self.answer):
            values = (self.whole.value(column) for column in self.named(COUNT_COLUMNS))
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

"""Runs a report's SELECT with its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from sqlglot import exp

from meshmart.core.errors import DeclarationError, MeshmartError
from meshmart.core.suggestions import suggestion
from meshmart.engines.base import Row, Warehouse
from meshmart.project.grain import Adds, Grain, Grains, Trait
from meshmart.project.key_joins import KeyJoins
from meshmart.project.readable import readable
from meshmart.project.reports import Parameter, Report
from meshmart.project.selects import Select
from meshmart.state.ledger import Ledger
from meshmart.state.tables import stored_columns


@dataclass(frozen=True)
class Extra:
    """A further small table to show beside the rows, such as a forecast's backtest."""

    title: str
    columns: list[str]
    rows: list[Row]


@dataclass(frozen=True)
class Answer:
    report: Report
    parameters: dict[str, object]
    columns: list[str]
    rows: list[Row]
    notes: tuple[str, ...] = ()
    """Sentences to show beside the rows."""
    extras: tuple[Extra, ...] = ()
    grain: Grain = field(default_factory=Grain)


def parsed(name: str, parameter: Parameter, text: str) -> object:
    try:
        if parameter.type != "integer":
            return date.fromisoformat(text) if parameter.type == "date" else text
        number = int(text)
    except ValueError:
        wanted = "a whole number" if parameter.type == "integer" else "a date such as 2017-09-30"
        raise MeshmartError(f"The parameter {name} must be {wanted}, not '{text}'.") from None
    low, high = parameter.minimum, parameter.maximum
    if (low is not None and number < low) or (high is not None and number > high):
        raise MeshmartError(
            f"The parameter {name} must be from {'any' if low is None else low} to {high or 'any'}, not {number}."
        )
    return number


def answer(warehouse: Warehouse, report: Report, given: Mapping[str, str]) -> Answer:
    declared = report.fields.parameters
    for name in given.keys() - declared.keys():
        raise MeshmartError(f"The report {report.name} has no parameter {name}. {suggestion(name, declared)}")
    for table in set(report.select.inputs) - warehouse.tables():
        raise MeshmartError(
            f"The report {report.name} reads {table}, which has not been built yet. Run the daily flow."
        )
    reads_tables = any(one.inputs for one in (report.select, *report.defaults.values()))
    states = Ledger(warehouse).states() if reads_tables else {}
    joins, values = KeyJoins(report.steps, states), dict[str, object]()

    def ready(select: Select) -> exp.Expr:
        known = readable(select.inputs, report.steps, stored_columns(states))
        return joins.of_query(select).bound(values).typed(known, report.zone, "shown").tree

    for name, parameter in declared.items():
        if name in given:
            values[name] = parsed(name, parameter, given[name])
        else:
            values[name] = warehouse.value(ready(report.defaults[name]))
    try:
        select = ready(report.select)
    except DeclarationError:
        # A mistake in a search's own file is reported under that file's name.
        for search in report.searches:
            ready(search)
        raise
    if analysis := report.fields.analysis:
        from meshmart.reports.mining import analyse

        result = analyse(warehouse, report.name, analysis, select)
        extras = tuple(Extra(title, table.columns, table.rows) for title, table in result.extras.items())
        found, counts = result.table, analysis.forecast.totals if analysis.forecast else ()
        grain = Grain(tuple((name, Trait(Adds.ALWAYS if name in counts else Adds.NEVER)) for name in found.columns))
        return Answer(report, values, found.columns, found.rows, tuple(result.notes), extras, grain)
    grain = Grains(report.steps, stored_columns(states)).of(report.select)
    columns, rows = warehouse.query(select)
    return Answer(report, values, columns, list(rows), grain=grain)

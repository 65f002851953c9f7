"""Runs a report's SELECT with its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from sqlglot import exp

from meshmart.declarations.documents import suggestion
from meshmart.declarations.key_joins import KeyJoins
from meshmart.declarations.reports import Parameter, Report
from meshmart.engines.base import Row, Warehouse
from meshmart.errors import MeshmartError
from meshmart.state.ledger import Ledger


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


def bound(tree: exp.Expr, values: Mapping[str, object]) -> exp.Expr:
    return tree.transform(
        lambda node: exp.convert(values[node.name.lower()]) if isinstance(node, exp.Placeholder) else node
    )


def _parsed(name: str, parameter: Parameter, text: str) -> object:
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
    joins = KeyJoins(report.steps, Ledger(warehouse).states() if report.select.inputs else {})
    values: dict[str, object] = {}
    for name, parameter in declared.items():
        if name in given:
            values[name] = _parsed(name, parameter, given[name])
        else:
            values[name] = warehouse.value(bound(joins.of_query(report.defaults[name]).tree, values))
    select = bound(joins.of_query(report.select).tree, values)
    if analysis := report.fields.analysis:
        from meshmart.mining import analyse

        result = analyse(warehouse, report.name, analysis, select)
        extras = tuple(Extra(title, table.columns, table.rows) for title, table in result.extras.items())
        return Answer(report, values, result.table.columns, result.table.rows, tuple(result.notes), extras)
    columns, rows = warehouse.query(select)
    return Answer(report, values, columns, list(rows))

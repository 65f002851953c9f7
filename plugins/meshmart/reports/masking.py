"""Takes personal data out of an answer, before it is written in any format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from meshmart.declarations.mining import Analysis, template_columns
from meshmart.declarations.privacy import MASK, personal_columns, personal_outputs
from meshmart.declarations.project import Project, table_behind
from meshmart.declarations.reports import Report
from meshmart.declarations.selects import Select
from meshmart.engines.base import Row
from meshmart.reports.answers import Answer


def masked(project: Project, answer: Answer) -> Answer:
    """NULL stays NULL, since it may mark a subtotal."""
    personal = personal_columns(project)
    outputs = personal_outputs(answer.report.select, personal)
    secret = _personal_parameters(answer.report, personal)
    answer = replace(answer, parameters={k: MASK if k in secret else v for k, v in answer.parameters.items()})
    if analysis := answer.report.fields.analysis:
        if analysis.anomalies and outputs & set(template_columns(analysis.anomalies.scope or "")):
            answer = replace(answer, notes=(MASK,))
        outputs |= _quoted_by_searches(answer.report, analysis, personal)
    if not outputs:
        return answer

    def hidden(columns: Sequence[str], rows: list[Row]) -> list[Row]:
        places = _personal_places(answer.report, outputs, columns, rows)
        return [tuple(MASK if i in places and v is not None else v for i, v in enumerate(row)) for row in rows]

    extras = tuple(replace(extra, rows=hidden(extra.columns, extra.rows)) for extra in answer.extras)
    return replace(answer, rows=hidden(answer.columns, answer.rows), extras=extras)


def _quoted_by_searches(report: Report, analysis: Analysis, personal: Mapping[str, set[str]]) -> set[str]:
    """A search for anomalies reads a named step of the SELECT, whose columns need not be among the outputs."""
    found: set[str] = set()
    for search in analysis.anomalies.searches if analysis.anomalies else ():
        step = exp.select("*").from_(exp.table_(search.step))
        for cte in report.select.tree.ctes:
            step = step.with_(cte.args["alias"].copy(), cte.this.copy())
        quoted = {*template_columns(search.subject), *template_columns(search.explanation)}
        quoted |= {search.daily.id, search.daily.name} if search.daily else set()
        found |= quoted & personal_outputs(Select(report.select.file, step), personal)
    return found


def _personal_places(report: Report, outputs: set[str], columns: Sequence[str], rows: list[Row]) -> set[int]:
    tree = report.select.tree
    places = {i for i, name in enumerate(columns) if name.lower() in outputs}
    if report.fields.analysis:
        # Text that an analysis composes, such as an explanation, may quote any column that it was given.
        return places | {
            i
            for i, name in enumerate(columns)
            if name.lower() not in tree.named_selects and any(isinstance(row[i], str) for row in rows)
        }
    # An expression without an alias gets its name from the engine, so it is found by its place or its spelling.
    if tree.is_star:
        return places | {i for i, name in enumerate(columns) if not name.isidentifier()}
    return places | {i for i, output in enumerate(tree.selects) if output.alias_or_name in outputs}


def _personal_parameters(report: Report, personal: Mapping[str, set[str]]) -> set[str]:
    """Those that default to a personal value, or are compared with a personal column."""
    found = {name for name, default in report.defaults.items() if personal_outputs(default, personal)}
    columns = {name for table in report.select.inputs for name in personal.get(table_behind(table), ())}
    for placeholder in report.select.tree.find_all(exp.Placeholder):
        comparison = placeholder.find_ancestor(exp.Predicate)
        if comparison and any(column.name in columns for column in comparison.find_all(exp.Column)):
            found.add(placeholder.name.lower())
    return found

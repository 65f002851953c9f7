"""Takes personal data out of an answer, before it is written in any format."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from sqlglot import exp

from meshmart.core.errors import quoting
from meshmart.engines.base import Row
from meshmart.project.exposure import Relation
from meshmart.project.graph import Project
from meshmart.project.mining import Analysis, template_columns
from meshmart.project.privacy import MASK, may_quote, outputs_of, relations
from meshmart.project.reports import Report
from meshmart.project.selects import Select
from meshmart.reports.answers import Answer


def quoting_for(project: Project, reports: Sequence[Report]) -> AbstractContextManager[None]:
    selects = (select for report in reports for select in (report.select, *report.defaults.values()))
    return quoting(may_quote(project, (table for select in selects for table in select.inputs)))


def masked(project: Project, answer: Answer) -> Answer:
    """NULL stays NULL, since it may mark a subtotal."""
    report, secret = answer.report, personal_parameters(project, answer.report)
    outputs = outputs_of(project, report.select)
    answer = replace(answer, parameters={k: MASK if k in secret else v for k, v in answer.parameters.items()})
    quotes_hidden = False
    if analysis := report.fields.analysis:
        if analysis.anomalies and any(map(outputs.hides, template_columns(analysis.anomalies.scope or ""))):
            answer = replace(answer, notes=(MASK,))
        quotes_hidden = any(one for _, one in outputs.outputs) or _searches_quote_hidden(project, report, analysis)

    def hidden(columns: Sequence[str], rows: list[Row]) -> list[Row]:
        places = hidden_places(report, outputs, columns)
        if quotes_hidden:
            # Text that an analysis composes, such as an explanation, may quote any column that it was given.
            composed = (at for at, name in enumerate(columns) if not outputs.has(name.lower()))
            places |= {at for at in composed if any(isinstance(row[at], str) for row in rows)}
        if not places:
            return rows
        return [tuple(MASK if i in places and v is not None else v for i, v in enumerate(row)) for row in rows]

    extras = tuple(replace(extra, rows=hidden(extra.columns, extra.rows)) for extra in answer.extras)
    return replace(answer, rows=hidden(answer.columns, answer.rows), extras=extras)


def hidden_places(report: Report, outputs: Relation, columns: Sequence[str]) -> set[int]:
    """An analysis gives columns of its own, beside some of its SELECT's."""
    if report.fields.analysis:
        return {at for at, name in enumerate(columns) if outputs.has(name.lower()) and outputs.hides(name)}
    return outputs.hidden_places(columns)


def _searches_quote_hidden(project: Project, report: Report, analysis: Analysis) -> bool:
    """A search for anomalies reads a named step of the SELECT, whose columns need not be among the outputs."""
    for search in analysis.anomalies.searches if analysis.anomalies else ():
        step = exp.select("*").from_(exp.table_(search.step))
        step.set("with_", (steps := report.select.written.args.get("with_")) and steps.copy())
        quoted = search.quoted
        if daily := search.daily:
            quoted = {daily.id, daily.name, *quoted.intersection([daily.day, daily.count])}
        if any(map(outputs_of(project, Select(report.select.file, step)).hides, quoted)):
            return True
    return False


def personal_parameters(project: Project, report: Report) -> set[str]:
    """Those that default to a personal value, or stand in one condition or output with a personal column."""
    found = {name for name, default in report.defaults.items() if outputs_of(project, default).worst}
    columns = {name for table in report.select.inputs for name in relations(project)[table].personal}
    aliases = list(report.select.written.find_all(exp.Alias))
    while further := {one.alias for one in aliases if _names_any(one, columns)} - columns:
        columns |= further
    for placeholder in report.select.written.find_all(exp.Placeholder):
        around: exp.Expr = placeholder
        while around.parent and not isinstance(around.parent, exp.Select | exp.Connector):
            around = around.parent
        if _names_any(around, columns):
            found.add(placeholder.name.lower())
    return found


def _names_any(node: exp.Expr, columns: set[str]) -> bool:
    return any(one.name in columns and not one.find_ancestor(exp.Count) for one in node.find_all(exp.Column))

"""The amounts of a table: its exact numbers whose total means something."""

from collections.abc import Iterator, Mapping

from sqlglot import exp

from meshmart.core.column_types import Columns
from meshmart.project.grain import Adds, Grains, Subtotals
from meshmart.project.graph import Project
from meshmart.project.selects import lower_names, parse_mysql
from meshmart.project.steps import Step
from meshmart.project.tables import FactTable


def amounts_of(project: Project, table: str, known: Mapping[str, Columns]) -> list[str]:
    """In the table's order. `known` has its columns, and those of the tables above it. Some may be personal.

    Where the table `has_subtotals`, each row's amounts are right, and their total counts things twice.
    """
    step, columns = project.steps[table], known[table]
    exact = [name for name, type in columns.items() if type.kind in ("integer", "decimal")]
    if isinstance(step.declaration, FactTable):
        adding = _of_fact(project, step, step.declaration, columns)
    elif step.select:
        grain = Grains(project.steps, known).of(step.select)
        adding = {name for name in exact if grain.of(name).adds is Adds.ALWAYS}
    else:
        return []
    return [name for name in exact if name in adding and name not in step.declaration.key]


def has_subtotals(project: Project, table: str, known: Mapping[str, Columns]) -> bool:
    step = project.steps[table]
    if not step.select or step.kind == "fact":
        return False
    return Grains(project.steps, known).of(step.select).subtotals is not Subtotals.NONE


def is_below_a_fact(project: Project, table: str) -> bool:
    """Or is one."""
    step = project.steps[table]
    return step.kind == "fact" or (bool(step.select) and any(is_below_a_fact(project, one) for one in step.upstream))


def row_key_of(project: Project, table: str, known: Mapping[str, Columns]) -> list[str]:
    """The declared key or, without one, the columns that say what a row's numbers are about. Those may repeat."""
    step, columns = project.steps[table], known[table]
    if step.declaration.key or not step.select:
        return list(step.declaration.key)
    grain = Grains(project.steps, known).of(step.select)
    if grain.keys and (key := min(grain.keys, key=len)):
        return [name for name in columns if name in key]
    labels = (name for name, type in columns.items() if type.kind not in ("decimal", "double"))
    return [name for name in labels if grain.of(name).adds is Adds.UNKNOWN]


def _of_fact(project: Project, step: Step, fact: FactTable, columns: Columns) -> set[str]:
    """What is summed below it, and its measures but for ratios. Failing both, the decimals of its stream."""
    readers = [one.select for one in project.steps.values() if one.select and step.table in one.upstream]
    readers += [report.select for report in project.reports.values() if step.table in report.select.inputs]
    summed = {name for select in readers for call in select.written.find_all(exp.Sum) for name in _terms(call.this)}
    taken = {name for one in fact.enrich for name in project.steps[one.master].taken_by(one)}
    amounts = (summed & columns.keys()) - taken
    for name, formula in fact.measures.items():
        divisors = (one.right for one in lower_names(parse_mysql(formula, step.file)).find_all(exp.Div))
        if not any(column.name in amounts for divisor in divisors for column in divisor.find_all(exp.Column)):
            amounts.add(name)
    return amounts or {name for name, type in columns.items() if type.kind == "decimal"} - taken


def _terms(node: exp.Expr | None) -> Iterator[str]:
    """The columns that an expression adds up as they are."""
    match node:
        case exp.Column():
            yield node.name
        case exp.Paren() | exp.Neg() | exp.Cast() | exp.Coalesce():
            yield from _terms(node.this)
        case exp.Add() | exp.Sub():
            yield from (*_terms(node.left), *_terms(node.right))
        case exp.If():
            yield from (*_terms(node.args.get("true")), *_terms(node.args.get("false")))
        case exp.Case():
            for branch in (*node.args["ifs"], node.args.get("default")):
                yield from _terms(branch)

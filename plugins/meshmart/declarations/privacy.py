"""Which columns hold personal data. A column that is computed from one does too, unless it only counts."""

from collections.abc import Iterator, Mapping

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, build_scope

from meshmart.declarations.project import Project, table_behind
from meshmart.declarations.selects import Select, lower_names, parse_mysql
from meshmart.declarations.tables import FactTable

MASK = "•••"


def personal_columns(project: Project) -> dict[str, set[str]]:
    """By table."""
    found: dict[str, set[str]] = {}
    for step in project.steps.values():
        table = step.declaration
        found[step.table] = personal = {name for name, column in table.columns.items() if column.personal}
        if step.select:
            personal |= personal_outputs(step.select, found)
        if isinstance(table, FactTable):
            for enrichment in table.enrich:
                personal |= {ours for ours, theirs in enrichment.take.items() if theirs in found[enrichment.master]}
            for name, formula in table.measures.items():
                if any(column.name in personal for column in _shown(lower_names(parse_mysql(formula, step.file)))):
                    personal.add(name)
    return found


def personal_outputs(select: Select, personal: Mapping[str, set[str]]) -> set[str]:
    scope = build_scope(select.written)
    return _of_scope(scope, personal) if scope else set()


def _shown(formula: exp.Expr) -> Iterator[exp.Column]:
    return (column for column in formula.find_all(exp.Column) if not column.find_ancestor(exp.Count, exp.Order))


def _of_scope(scope: Scope, personal: Mapping[str, set[str]]) -> set[str]:
    """Goes by names alone, and so errs towards masking where two inputs have a column of one name."""
    query = scope.expression
    if isinstance(query, exp.SetOperation):
        names, marked = query.named_selects, set()
        for branch in scope.set_operation_scopes:
            theirs = _of_scope(branch, personal)
            assert isinstance(branch.expression, exp.Query)
            pairs = zip(names, branch.expression.named_selects, strict=False)
            marked |= theirs | {ours for ours, name in pairs if name in theirs}
        return marked
    if not isinstance(query, exp.Select):
        return set()
    inputs: set[str] = set()
    for _, source in scope.selected_sources.values():
        inputs |= (
            _of_scope(source, personal) if isinstance(source, Scope) else personal.get(table_behind(source.name), set())
        )
    for subquery in scope.subquery_scopes:
        inputs |= _of_scope(subquery, personal)
    outputs = set(inputs) if query.is_star else set()
    for output in query.selects:
        if any(column.name in inputs | outputs for column in _shown(output)):
            outputs.add(output.alias_or_name)
    renamed = dict(zip(query.named_selects, scope.outer_columns, strict=False))
    return {renamed.get(name, name) for name in outputs}

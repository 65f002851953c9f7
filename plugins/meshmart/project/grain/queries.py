"""Follows the grain of tables through a query's joins, groups and unions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from sqlglot import exp
from sqlglot.optimizer.scope import Scope

from meshmart.project.grain.formulas import Formulas
from meshmart.project.grain.model import Adds, Grain, Subtotals, Trait

# A condition on one of these is taken to choose one version of a history's row.
_VERSION_ENDS = ("end_date", "valid_to")


def grain_of(scope: Scope, of_table: Callable[[str], Grain]) -> Grain:
    """Takes a qualified query."""
    query = scope.expression
    if isinstance(query, exp.Subquery):
        inner = [*scope.derived_table_scopes, *scope.subquery_scopes]
        return grain_of(inner[0], of_table) if inner else unread(query)
    if isinstance(query, exp.SetOperation) and scope.set_operation_scopes:
        return _united(query, [grain_of(branch, of_table) for branch in _branches(scope)])
    if not isinstance(query, exp.Select):
        return unread(query)
    sources = {
        alias: grain_of(source, of_table) if isinstance(source, Scope) else of_table(source.name)
        for alias, (_, source) in scope.selected_sources.items()
    }
    return _selected(query, _joined(query, sources))


def unread(query: exp.Expr) -> Grain:
    """Of a query whose columns cannot be followed."""
    may_have_subtotals = query.find(exp.Rollup, exp.Cube, exp.GroupingSets)
    return Grain(subtotals=Subtotals.UNCLEAR if may_have_subtotals else Subtotals.NONE)


def _branches(scope: Scope) -> Iterator[Scope]:
    for branch in scope.set_operation_scopes:
        yield from _branches(branch) if branch.set_operation_scopes else [branch]


def _united(query: exp.SetOperation, branches: list[Grain]) -> Grain:
    """Branches may cover the same sales twice, unless NULLs say which rows total which."""
    columns = [
        (name, Trait(min(branch.at(place).adds for branch in branches)))
        for place, (name, _) in enumerate(branches[0].columns)
    ]
    if any(branch.subtotals is not Subtotals.NONE for branch in branches):
        return Grain(tuple(columns), subtotals=Subtotals.UNCLEAR)
    selects = (one for one in query.find_all(exp.Select) if isinstance(one.parent, exp.SetOperation | exp.Subquery))
    blanks = (at for one in selects for at, output in enumerate(one.selects) if _is_null(output.unalias()))
    if any(at < len(columns) and columns[at][1].adds is not Adds.ALWAYS for at in blanks):
        return Grain(tuple(columns), subtotals=Subtotals.UNION)
    return _in_doubt(Grain(tuple(columns)))


def _is_null(node: exp.Expr) -> bool:
    return isinstance(node.this if isinstance(node, exp.Cast) else node, exp.Null)


def _in_doubt(grain: Grain) -> Grain:
    columns = ((name, replace(trait, adds=min(trait.adds, Adds.UNKNOWN))) for name, trait in grain.columns)
    return replace(grain, columns=tuple(columns))


def _conditions(select: exp.Select) -> list[exp.Expr]:
    where = select.args.get("where")
    clauses = [where and where.this, *(join.args.get("on") for join in select.args.get("joins") or ())]
    return [part for clause in clauses if clause for part in _conjuncts(clause)]


def _conjuncts(condition: exp.Expr) -> list[exp.Expr]:
    condition = condition.unnest()
    return list(condition.flatten()) if isinstance(condition, exp.And) else [condition]


def _equalities(conditions: list[exp.Expr]) -> Iterator[tuple[exp.Column, exp.Expr]]:
    for condition in conditions:
        if isinstance(condition, exp.EQ | exp.NullSafeEQ):
            sides = ((condition.left, condition.right), (condition.right, condition.left))
            yield from ((one, other) for one, other in sides if isinstance(one, exp.Column))


def _is_repeated(alias: str, sources: Mapping[str, Grain], conditions: list[exp.Expr]) -> bool:
    """A source's rows come once if each of them finds at most one row of every other source."""
    settled = {alias}
    named = [column for condition in conditions for column in condition.find_all(exp.Column)]

    def has_one_row(other: str) -> bool:
        fixed = {
            column.name
            for column, value in _equalities(conditions)
            if column.table == other and all(one.table in settled for one in value.find_all(exp.Column))
        }
        if any(column.table == other and column.name in _VERSION_ENDS for column in named):
            fixed.add("valid_to")
        return any(key <= fixed for key in sources[other].keys)

    while found := set(filter(has_one_row, sources.keys() - settled)):
        settled |= found
    return settled != sources.keys()


def _joined(select: exp.Select, sources: dict[str, Grain]) -> dict[str, Grain]:
    """The sources as they are after the joins. What is looked up by a ROLLUP's key is missing where that key is."""
    conditions = _conditions(select)
    joined = {
        alias: replace(_in_doubt(grain), keys=()) if _is_repeated(alias, sources, conditions) else grain
        for alias, grain in sources.items()
    }
    for join in select.args.get("joins") or ():
        alias, on = join.alias_or_name, join.args.get("on")
        if not on or alias not in joined or joined[alias].subtotals is not Subtotals.NONE:
            continue
        keys = (
            joined[value.table].of(value.name)
            for column, value in _equalities(_conjuncts(on))
            if column.table == alias and isinstance(value, exp.Column) and value.table in joined
        )
        if level := max((key.level for key in keys if key.marks_level), default=0):
            columns = ((name, replace(one, level=level, marks_level=True)) for name, one in joined[alias].columns)
            joined[alias] = replace(joined[alias], columns=tuple(columns))
    return joined


def _is_aggregated(select: exp.Select) -> bool:
    calls = (call for output in select.selects for call in output.find_all(exp.AggFunc))
    return bool(select.args.get("group")) or any(
        call.parent_select is select and not isinstance(call.parent, exp.Window) for call in calls
    )


def _reads_groups(select: exp.Select, sources: Mapping[str, Grain]) -> bool:
    first = select.args.get("from_")
    return bool(first and sources.get(first.this.alias_or_name, Grain()).is_grouped)


def _selected(select: exp.Select, sources: Mapping[str, Grain]) -> Grain:
    if _is_aggregated(select):
        return _grouped(select, sources)
    formulas = Formulas(lambda column: sources.get(column.table, Grain()).of(column.name))
    columns = tuple((output.alias_or_name, formulas.trait(output.unalias())) for output in select.selects)
    keys = (
        _named(select, [exp.column(name, alias, quoted=True) for name in key])
        for alias, source in sources.items()
        for key in source.keys
    )
    grain = Grain(columns, tuple(key for key in keys if key is not None), is_grouped=_reads_groups(select, sources))
    if select.args.get("distinct"):
        grain = replace(_in_doubt(grain), keys=(*grain.keys, frozenset(select.named_selects)), is_grouped=True)
    match [source for source in sources.values() if source.subtotals is not Subtotals.NONE]:
        case []:
            return grain
        case [source]:
            return replace(grain, subtotals=source.subtotals, levels=source.levels)
    return replace(grain, subtotals=Subtotals.UNCLEAR)


def _grouped(select: exp.Select, sources: Mapping[str, Grain]) -> Grain:
    def trait_of(column: exp.Column) -> Trait:
        trait = sources.get(column.table, Grain()).of(column.name)
        return Trait(min(trait.adds, Adds.UNKNOWN), is_snapshot_date=trait.is_snapshot_date)

    group = select.args.get("group") or exp.Group()
    rollup = group.find(exp.Rollup)
    keys = list((rollup.expressions if rollup else []) or group.expressions)
    formulas = Formulas(trait_of, keys if rollup else (), _reads_groups(select, sources))
    columns = tuple((output.alias_or_name, formulas.trait(output.unalias())) for output in select.selects)
    key = _named(select, keys)
    grain = Grain(columns, () if key is None else (key,), is_grouped=True)
    if select.args.get("distinct") or any(source.subtotals is not Subtotals.NONE for source in sources.values()):
        grain = _in_doubt(grain)
    if group.find(exp.Cube, exp.GroupingSets) or (rollup and rollup.expressions and len(group.expressions) > 1):
        return replace(grain, subtotals=Subtotals.UNCLEAR)
    return replace(grain, subtotals=Subtotals.ROLLUP, levels=len(keys)) if rollup else grain


def _named(select: exp.Select, formulas: list[exp.Expr]) -> frozenset[str] | None:
    """The outputs that show these, if all are shown."""
    names = {output.unalias(): output.alias_or_name for output in select.selects}
    return frozenset(names[one] for one in formulas) if all(one in names for one in formulas) else None

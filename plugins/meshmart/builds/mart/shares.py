"""What each recorded move in an input contributes to the rows of a dimension or a mart."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from meshmart.builds.mart.inputs import MartInputs
from meshmart.builds.mart.tagging import TAG, Form, tagged
from meshmart.builds.restating.sources import Key, part
from meshmart.core.column_types import INTEGER
from meshmart.core.statements import over, sql, tables_in
from meshmart.project.selects import Select
from meshmart.state.restatements.model import Amounts, Causes, RestatedRow, amounts_in, minus, plus, text_of
from meshmart.state.restatements.records import staged_from_text

_MOST_RESULTS_A_ROW = 50


@dataclass
class Shares:
    by_row: dict[Key, list[tuple[Causes, Amounts]]] = field(default_factory=dict)
    """In the order in which they happened. Amounts that do not add up are left out."""
    adding: list[str] = field(default_factory=list)
    exact: list[str] = field(default_factory=list)
    """Those of `adding` that the SELECT does not round."""


def shares_of(
    mart: MartInputs,
    table: str,
    rows: Sequence[RestatedRow],
    missing: Collection[str],
    key: Sequence[str],
    amounts: Sequence[str],
) -> Shares | None:
    """Runs the SELECT over the input's rows before and after each move. None if that would prove nothing."""
    project, known = mart.session.project, mart.catalog.visible_to(mart.select)
    untyped = project.step_knowing(mart.step.table, mart.states).select
    assert untyped is not None
    scope = None if untyped.is_regrouped else Select(untyped.file, untyped.tree).scope(known)
    if not (found := scope and tagged(scope.expression, table, missing)):
        return None
    tree, result = found
    if any(result.forms[name] is not Form.PLAIN for name in key):
        return None
    causes: dict[Causes, int] = {}
    states = [
        row | dict.fromkeys(missing) | {TAG: str(2 * causes.setdefault(move.causes, len(causes)) + is_after)}
        for one in rows
        for before, move in one.steps()
        for is_after, row in enumerate((before, move.row))
        if row
    ]
    columns = known[table] | {TAG: INTEGER}
    typed = Select(untyped.file, tree).typed(
        known | {table: columns}, mart.session.clock.zone, "stored", mart.table.types
    )
    query = typed.tree.copy()
    for mention in (one for one in tables_in(query) if one.name == table):
        # MySQL opens a temporary table only once in a query.
        shared = mart.warehouse.share(staged_from_text(mart.stage, columns, states), columns, is_key=False)
        mention.replace(exp.table_(shared.name, alias=mention.alias_or_name, quoted=True))
    wanted = mart.columns | {TAG: INTEGER}
    pulled = mart.warehouse.pull(
        over(sql("SELECT * FROM results WHERE {tag} IS NOT NULL", tag=TAG), results=query), wanted
    )
    if pulled.count > _MOST_RESULTS_A_ROW * len(states):
        return None
    adding = [name for name in amounts if result.adds_up(name)]
    seen: dict[tuple[int, Key], tuple[Counter[Key], Counter[Key]]] = {}
    for *values, tag in mart.stage.rows(pulled.rows):
        row = dict(zip(mart.columns, map(text_of, values), strict=True))
        seen.setdefault((tag // 2, part(row, key)), (Counter(), Counter()))[tag % 2][tuple(row.values())] += 1
    shares = Shares(adding=adding, exact=[name for name in adding if result.forms[name] is not Form.ROUNDED_SUM])
    in_order = list(causes)
    for (at, row_key), (before, after) in sorted(seen.items(), key=lambda item: item[0][0]):
        if before != after:
            change = Amounts()
            for side, combine in ((after, plus), (before, minus)):
                for one in side.elements():
                    change = combine(change, amounts_in(dict(zip(mart.columns, one, strict=True)), adding))
            shares.by_row.setdefault(row_key, []).append((in_order[at], change))
    return shares

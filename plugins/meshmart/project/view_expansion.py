"""Puts views' SELECTs in the places of their names. All that follows sees one query, as if it were written so."""

from collections.abc import Collection, Mapping

from sqlglot import exp

from meshmart.core.errors import DeclarationError
from meshmart.core.statements import tables_in

_VIEW = "view"
DEEPEST = 10
MOST_USES = 100
"""Views that each read the one before twice would otherwise double the query at every level."""


def view_at(node: exp.Expr) -> str | None:
    """The view that a derived table stands for."""
    return node.meta.get(_VIEW) if isinstance(node, exp.Subquery) else None


def expanded(query: exp.Query, bodies: Mapping[str, exp.Query], place: str) -> exp.Query:
    """A copy. The bodies are expanded already."""
    query = query.copy()
    mentions = [table for table in tables_in(query) if table.name in bodies and not table.db]
    if len(mentions) == 1 and _only_passes_on(query, mentions[0]):
        return bodies[mentions[0].name].copy()
    _refuse_too_many([bodies[table.name] for table in mentions], place)
    used = [bodies[name] for name in {table.name for table in mentions}]
    taken = {name for tree in (query, *used) for name in _names_in(tree)}
    # A step of the reader must not hide a table from the view.
    _rename_steps(query, {table.name for body in used for table in tables_in(body)}, taken)
    # The engines differ on which of two steps of one name is meant.
    own_steps = {step.alias for step in query.find_all(exp.CTE)}
    for table in mentions:
        _rename_steps(body := bodies[table.name].copy(), own_steps, taken)
        derived = exp.Subquery(this=body, alias=table.args.get("alias") or exp.TableAlias(this=table.this.copy()))
        derived.set("joins", table.args.get("joins"))
        derived.meta[_VIEW] = table.name
        table.replace(derived)
    return query


def _only_passes_on(query: exp.Query, table: exp.Table) -> bool:
    """Whether it is `SELECT * FROM view`. A mart that sums in its view can then still add new facts to its sums."""
    clauses = {name for name, value in query.args.items() if value}
    if clauses != {"expressions", "from_"} or query.args["from_"].this is not table or table.alias_column_names:
        return False
    return [type(output) for output in query.expressions] == [exp.Star]


def _refuse_too_many(bodies: Collection[exp.Query], place: str) -> None:
    uses = len(bodies)
    for body in bodies:
        if (uses := uses + sum(1 for node in body.find_all(exp.Subquery) if view_at(node))) > MOST_USES:
            raise DeclarationError(
                f"{place}: with the views that its views read, it reads views over {MOST_USES} times. "
                "Store one of them as a dimension or a mart."
            )
    if any(_depth(node) >= DEEPEST for body in bodies for node in body.find_all(exp.Subquery)):
        raise DeclarationError(
            f"{place}: its views lie over {DEEPEST} deep in each other. Store one of them as a dimension or a mart."
        )


def _depth(node: exp.Expr | None) -> int:
    depth = 0
    while node:
        depth, node = depth + bool(view_at(node)), node.parent
    return depth


def _names_in(tree: exp.Query) -> set[str]:
    return {node.name for node in tree.find_all(exp.Table, exp.TableAlias)}


def _rename_steps(query: exp.Query, unwanted: Collection[str], taken: set[str]) -> None:
    """Gives its WITH queries of these names new ones. Their uses keep the old name as an alias."""
    for name in sorted({step.alias for step in query.find_all(exp.CTE)}.intersection(unwanted)):
        fresh = next(new for number in range(2, len(taken) + 3) if (new := f"{name[:56]}_{number}") not in taken)
        taken.add(fresh)
        stored = {id(table) for table in tables_in(query)}
        for node in list(query.find_all(exp.CTE, exp.Table)):
            if isinstance(node, exp.CTE) and node.alias == name:
                node.args["alias"].set("this", exp.to_identifier(fresh, quoted=True))
            elif isinstance(node, exp.Table) and node.name == name and id(node) not in stored:
                node.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this.copy()))
                node.set("this", exp.to_identifier(fresh, quoted=True))

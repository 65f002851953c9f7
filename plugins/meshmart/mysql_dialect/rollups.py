"""GROUP BY … WITH ROLLUP, where a server must know its keys again to put NULL in their places."""

from sqlglot import exp

from meshmart.mysql_dialect.table import NotAcceptedError


def _rollup_keys(select: exp.Select) -> list[exp.Expr]:
    group = select.args.get("group")
    if not group or not group.args.get("rollup"):
        return []
    return [key for part in (group, *group.args["rollup"]) for key in part.expressions]


def number_rollup_keys(select: exp.Select) -> None:
    """MySQL and MariaDB do not see that two translations are the same, and would label a total as its last row."""
    outputs = [one.unalias() for one in select.expressions]
    for key in _rollup_keys(select):
        value = outputs[int(key.name) - 1] if key.is_int and 0 < int(key.name) <= len(outputs) else key
        if isinstance(key, exp.Column) and not key.table:
            value = next((one.this for one in select.expressions if one.alias == key.name), key)
        if isinstance(value, exp.Column | exp.Literal):
            continue
        uses = [part for one in outputs for part in one.walk(prune=_is_summary) if part == value]
        if len(uses) > 1 or (uses and value not in outputs):
            raise NotAcceptedError(
                "Computing with a computed key of ROLLUP", "Give the key a name in a WITH step, and group by that."
            )
        if uses and key is value:
            key.replace(exp.Literal.number(outputs.index(value) + 1))


def _is_summary(node: exp.Expr) -> bool:
    return isinstance(node, exp.AggFunc | exp.Grouping | exp.Query)


def order_outside_rollups(root: exp.Expr) -> None:
    """MariaDB takes no ORDER BY beside ROLLUP."""
    for select in [one for one in root.find_all(exp.Select) if one.args.get("order") and _rollup_keys(one)][::-1]:
        shown = [
            exp.column(one.alias_or_name if isinstance(one, exp.Alias | exp.Column) else f"value_{at}", quoted=True)
            for at, one in enumerate(select.expressions)
        ]
        values = [
            one.unalias().as_(name.name, quoted=True) for one, name in zip(select.expressions, shown, strict=True)
        ]
        names = {one.name for one in shown}
        for key in select.args["order"].expressions:
            if key.find(exp.AggFunc, exp.Window) or any(
                one.table or one.name not in names for one in key.find_all(exp.Column)
            ):
                values.append(key.this.as_(name := f"key_{len(values)}", quoted=True))
                key.set("this", exp.column(name, quoted=True))
        rows = exp.Select(expressions=values)
        for clause in ("from_", "joins", "where", "group", "having"):
            rows.set(clause, select.args.pop(clause, None))
        select.set("expressions", shown)
        select.set("from_", exp.From(this=rows.subquery("totals", copy=False)))

"""A table's definition as it read before a `rename`, so that new names alone do not have it computed again."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, product
from pathlib import PurePosixPath

from meshmart.project.mentions import table_names_in
from meshmart.project.steps import Step, table_behind
from meshmart.project.tables import CalendarTable, FactTable, SelectTable, Table, ZipperTable
from meshmart.state.tables import TableState

_MOST_NAMINGS = 64
"""A table that none of these fits is only compared once more."""


def under_former_names(step: Step, states: Mapping[str, TableState]) -> Iterator[Step]:
    """Each way in which it may have been declared. Its `table` and `upstream` stay, since states are found by them."""
    renamed = [table for table in dict.fromkeys((step.table, *step.upstream)) if table in states]
    choices = {table: [*reversed(states[table].former_names), table] for table in renamed if states[table].former_names}
    for chosen in islice(product(*choices.values()), _MOST_NAMINGS) if choices else ():
        names, select = dict(zip(choices, chosen, strict=True)), step.select
        if select:
            select = replace(select, tree=select.tree.copy())
            for name in table_names_in(select.tree):
                if (table := table_behind(name.name)) in names:
                    name.set("this", names[table] + name.name.removeprefix(table))
        fields = _fields(step.declaration, names)
        for values in product(*fields.values()):
            declaration = step.declaration.model_copy(update=dict(zip(fields, values, strict=True)))
            yield replace(step, declaration=declaration, select=select)


def _fields(table: Table, names: Mapping[str, str]) -> dict[str, list[object]]:
    """The values that each may have had. None of them decides a row."""

    def files(file: str | None) -> list[object]:
        path = PurePosixPath(file or "")
        return [file, *([str(path.with_stem(names[path.stem]))] if path.stem in names else [])]

    if isinstance(table, ZipperTable):
        return {
            "source": [*{table.source, None}],
            "history": [*{table.history, *names.values(), None}],
            "surrogate_key": [*{table.surrogate_key, None}],
        }
    if isinstance(table, FactTable):
        enrich = tuple(one.model_copy(update={"master": names.get(one.master, one.master)}) for one in table.enrich)
        return {"stream": files(table.stream), "enrich": [enrich]}
    if isinstance(table, CalendarTable):
        return {"covers": [tuple(names.get(name, name) for name in table.covers)]}
    return {"select": files(table.select)} if isinstance(table, SelectTable) else {}

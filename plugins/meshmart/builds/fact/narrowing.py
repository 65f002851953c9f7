"""Finds in the warehouse the versions of a master that a few rows can match."""

from collections.abc import Sequence

from meshmart.builds.spellings import Spellings
from meshmart.core.column_types import Columns
from meshmart.core.statements import Sql, all_of, any_of, each, sql
from meshmart.engines import Warehouse


def of_keys(warehouse: Warehouse, master: str, key: Columns, spellings: Spellings, rows: Sql, by: Sequence[str]) -> Sql:
    """A FROM clause for them, as `m`. It may have more versions, but never lacks one."""
    folded = spellings.foldings

    def compared(name: str, value: Sql) -> Sql:
        return _without_case_and_blanks(value) if name in folded else value

    rows, by = spellings.looked_up_by(rows, by, "_wanted")
    names = {name: f"_wanted_{at}" for at, name in enumerate(key)}
    values = [
        sql("{value} AS {c}", value=compared(name, sql("{c}", c=ours)), c=names[name])
        for name, ours in zip(key, by, strict=True)
    ]
    # The warehouse would refuse a text that is longer than its column, and no key equals it.
    short = [sql("length({c}) <= {size}", c=names[c], size=key[c].size) for c in key if key[c].size]
    query = "SELECT DISTINCT * FROM (SELECT {values} FROM ({rows})) WHERE {usable}"
    usable = all_of([*each("{c} IS NOT NULL", names.values()), *short])
    wanted = warehouse.stage.create(sql(query, values=values, rows=rows, usable=usable))
    keys = warehouse.share(wanted, {names[name]: column for name, column in key.items()})
    on = all_of(sql("{value} = {c:k}", value=compared(name, sql("{c:m}", c=name)), c=names[name]) for name in key)
    if not folded:
        return sql("{keys} AS k JOIN {master} AS m ON {on}", keys=keys, master=master, on=on)
    # Engines agree on the case of ASCII only, and accents may be overlooked too. So the stage judges all other keys.
    return sql(
        "(SELECT m.* FROM {master} AS m LEFT JOIN {keys} AS k ON {on} WHERE {first:k} IS NOT NULL OR {other}) AS m",
        master=master,
        keys=keys,
        on=on,
        first=next(iter(names.values())),
        other=any_of(each("bit_length({c:m}) <> 8 * length({c:m})", folded)),
    )


def _without_case_and_blanks(text: Sql) -> Sql:
    return sql("lower(CASE WHEN {text} LIKE '% ' THEN rtrim({text}, ' ') ELSE {text} END)", text=text)

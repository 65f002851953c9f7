"""Which rows refer to which: by the source's foreign keys, and by names that the values bear out."""

from collections.abc import Iterator, Mapping, Sequence

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import ReflectedForeignKeyConstraint

from meshmart.core.column_names import is_identifier
from meshmart.core.column_types import ColumnType
from meshmart.operations.add.star.evidence import Evidence
from meshmart.operations.add.star.names import endings
from meshmart.operations.add.star.schema import Reference, Table

_LEAST_SHARE = 0.9
"""Without a constraint, some rows outlive the row that they refer to."""


def are_comparable(one: ColumnType, other: ColumnType) -> bool:
    return one.kind == other.kind != "double" or (_is_whole(one) and _is_whole(other))


def _is_whole(type: ColumnType) -> bool:
    return type.kind in ("integer", "decimal") and not type.scale


def add_declared(table: Table, keys: Sequence[ReflectedForeignKeyConstraint], tables: Sequence[Table]) -> None:
    named = {one.name.lower(): one for one in tables} | {one.name: one for one in tables}
    named |= {f"{one.clause.schema}.{one.clause.name}": one for one in tables if one.clause.schema}
    for key in keys:
        name = ".".join(filter(None, (key["referred_schema"], key["referred_table"])))
        parent = named.get(name) or named.get(name.lower())
        ours = [column.strip().lower() for column in key["constrained_columns"]]
        if not parent or not table.types.keys() >= set(ours):
            continue
        theirs = [column.strip().lower() for column in key["referred_columns"]] or parent.key
        pairs = dict(zip(theirs, ours, strict=False))
        if not pairs or pairs.keys() != set(parent.key):
            table.notes.append(f"{', '.join(ours)} is not followed: it does not refer to the key of {parent.name}")
        elif not all(are_comparable(table.types[pairs[name]], parent.types[name]) for name in parent.key):
            table.notes.append(f"{', '.join(ours)} is not followed: its type is unlike the key of {parent.name}")
        else:
            columns = tuple(pairs[name] for name in parent.key)
            reference = Reference(columns, parent, not table.nullable.isdisjoint(columns))
            table.references += [reference] * (reference not in table.references)
    table.references.sort(key=lambda reference: list(table.types).index(reference.columns[0]))


def add_inferred(tables: Sequence[Table], evidence: Evidence) -> None:
    called = _names_of_keys(tables)
    for table in tables:
        for column in [name for name in table.types if table.rows and name not in table.referring]:
            parents = _likely_parents(table, column, called)
            found = [one for parent in parents for one in _borne_out(table, column, parent, evidence)]
            if len(found) == 1:
                table.references += found
                zero = ", and 0 to no row" * found[0].zero_is_none
                table.notes.append(f"{column} is taken to refer to {found[0].parent.name}{zero}, by name and values")
            elif parents and table.key != (column,):
                names = " or ".join(parent.name for parent in parents)
                reason = "its values fit several" if found else "its values do not bear that out"
                table.notes.append(f"{column} is not taken to refer to {names}: {reason}")


def _names_of_keys(tables: Sequence[Table]) -> dict[str, list[Table]]:
    """By what another table would call a key, without underscores: the tables that are most plainly meant."""
    prefixes = {table.title.partition("_")[0] for table in tables}
    prefix = prefixes.pop() if len(prefixes) == 1 else ""
    claims: dict[str, list[tuple[int, Table]]] = {}
    for table in tables:
        if len(table.key) != 1 or table.key[0] in table.referring:
            continue
        key, own = table.words[table.key[0]], endings(table.entity.removeprefix(f"{prefix}_"))
        if key in ("id", "entity_id", "code", "uuid"):
            ending = key.rpartition("_")[2]
            names = {name: at for at, one in enumerate(own) for name in (one + ending, ending + one)}
        elif is_identifier(key) or key.endswith("id"):
            squashed = key.replace("_", "")
            names = {squashed: next((at for at, one in enumerate(own) if one in squashed), len(key))}
        else:
            names = {}
        for name, distance in names.items():
            claims.setdefault(name, []).append((distance, table))
    nearest = {name: min(distance for distance, _ in some) for name, some in claims.items()}
    return {name: [table for distance, table in some if distance == nearest[name]] for name, some in claims.items()}


def _likely_parents(table: Table, column: str, called: Mapping[str, list[Table]]) -> list[Table]:
    """`billing_address_id` is tried whole, and then as `address_id`."""
    found = next((called[name] for name in endings(table.words[column]) if name in called), [])
    if table in found:
        return []
    return [one for one in found if are_comparable(table.types[column], one.types[one.key[0]])]


def _borne_out(table: Table, column: str, parent: Table, evidence: Evidence) -> Iterator[Reference]:
    try:
        values, found, has_zero = evidence.matches(table, column, parent)
    except sa.exc.DBAPIError as error:
        # Otherwise the server cannot compare the two, as with a UUID and a text, or with two collations.
        if error.connection_invalidated:
            raise
        return
    if found and found >= _LEAST_SHARE * values:
        yield Reference((column,), parent, has_zero or column in table.nullable, has_zero)

"""Erases a person in the rows of an ODS table. Each function is part of a transaction."""

from meshmart.core.statements import Sql, Staged, all_of, among, each, matching, sql
from meshmart.operations.forget.person import Person
from meshmart.state.ledger import LIVE, Batch


def _without_them(person: Person, rows: Staged, is_theirs: Sql) -> Sql:
    values = [
        sql("CASE WHEN {is_theirs} THEN {value} ELSE {c} END AS {c}", is_theirs=is_theirs, value=value, c=name)
        if name in person.marked and (value := person.erased(name, sql("{c}", c=name)))
        else sql("{c}", c=name)
        for name in person.shape.columns
    ]
    return sql("SELECT {values} FROM {rows}", rows=rows, values=values)


def rewrite_copies(person: Person, theirs: Staged, is_theirs: Sql, batch: Batch) -> None:
    if by := person.shape.date_column:
        days = [day for (day,) in person.stage.rows(sql("SELECT DISTINCT {by} FROM {theirs}", by=by, theirs=theirs))]
        person.session.ledger.mark_days(person.table, days, batch.batch_id)
    person.warehouse.execute(sql("DELETE FROM {table} WHERE {is_theirs}", table=person.table, is_theirs=is_theirs))
    person.warehouse.append(person.table, _without_them(person, theirs, is_theirs), person.shape.columns)


def rewrite_changes(person: Person, theirs: Staged, is_theirs: Sql) -> None:
    """A day whose only change was in a personal column has none now, and landing its file again would agree."""
    columns, key = person.shape.columns, {name: person.state.columns[name] for name in person.state.key}
    keys = person.stage.create(sql("SELECT DISTINCT {key} FROM {theirs}", key=key, theirs=theirs))
    query = sql(
        "SELECT {names:t} FROM {keys} AS k JOIN {table} AS t ON {on}",
        names=columns,
        keys=person.warehouse.share(keys, key),
        table=person.table,
        on=matching(key, "t", "k"),
    )
    history = person.warehouse.pull(query, columns)
    days = [
        read.batch_id for read in person.session.ledger.reads(person.table) if read.is_whole and read.origin != LIVE
    ]
    same = "{c} IS NOT DISTINCT FROM lag({c}) OVER by_stamp"
    kept = """SELECT {names} FROM (SELECT *, {is_same} AS _is_same FROM ({rows})
                                   WINDOW by_stamp AS (PARTITION BY {key} ORDER BY _stamp))
              WHERE NOT (_is_same AND {is_day})"""
    rows = sql(
        kept,
        names=columns,
        is_same=all_of(each(same, [*person.state.columns, "_op"])),
        rows=_without_them(person, history, is_theirs),
        key=key,
        is_day=among("_batch", days),
    )
    person.warehouse.remove(person.table, keys, key)
    person.warehouse.append(person.table, rows, columns)

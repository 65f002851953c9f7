"""Erases a person in DW and DM tables whose declaration has gone.

Their SELECTs are not known, so they cannot be computed again, and no row of them is known to be somebody else's. So a
personal cell stays only if ODS has that very value for other people alone.
"""

import uuid
from collections.abc import Collection, Mapping

from meshmart.core.column_types import TEXT
from meshmart.core.erasure import erased, is_erased
from meshmart.core.statements import FALSE, Sql, Staged, any_of, each, no_rows, sql
from meshmart.loads.replacement import BATCH_COLUMN
from meshmart.operations.forget.person import Values, plain
from meshmart.state.inventory import MadeTable
from meshmart.state.session import Session
from meshmart.state.tables import TableState


def erase_leftover(
    session: Session, table: MadeTable, states: Mapping[str, TableState], landings: Collection[str], theirs: Values
) -> bool:
    """`landings` are those that it was built from, if the person is in one of them. Returns whether it changed."""
    warehouse, stage, state = session.warehouse, session.stage, states[table.name]
    columns, everything = state.columns | BATCH_COLUMN, sql("DELETE FROM {table}", table=table.name)
    if set(columns) != set(table.columns):
        # A crash left it in doubt, and nothing is known of its rows.
        with warehouse.transaction():
            warehouse.execute(everything)
        return True
    texts = [name for name, type in state.columns.items() if type.kind == "text"]
    personal = (texts if table.personal is None else table.personal) if landings else []
    doomed = {name: _is_theirs(name, state, theirs, table.personal is None) for name in state.columns}
    origins = {name: states[name] for name in landings} if personal else {}
    known = _known(session, origins, with_all_texts=table.personal is None)
    for name in personal:
        unknown = "({theirs} OR {value} NOT IN (SELECT known FROM {known}))"
        doomed[name] = sql(unknown, known=known, theirs=doomed[name], value=plain(name))
    flags = {name: f"_erases_{at}" for at, name in enumerate(doomed)}
    judged = [
        sql(
            "COALESCE({one} AND NOT {is_erased}, false) AS {flag}",
            one=one,
            is_erased=is_erased(plain(c)),
            flag=flags[c],
        )
        for c, one in doomed.items()
    ]
    stored = warehouse.pull(sql("SELECT {names} FROM {table}", names=columns, table=table.name), columns)
    marked = stage.create(sql("SELECT *, {judged} FROM {stored}", stored=stored, judged=judged))
    if not stage.count(sql("FROM {marked} WHERE {any}", marked=marked, any=any_of(each("{c}", flags.values())))):
        return False
    # A key cannot be NULL, so such a row goes.
    lost = any_of(each("{c}", (flags[name] for name in state.key if name not in texts)))
    values = [_value(name, flag, state) for name, flag in flags.items()]
    with warehouse.transaction():
        warehouse.execute(everything)
        rows = sql("SELECT {values}, _batch FROM {marked} WHERE NOT {lost}", marked=marked, values=values, lost=lost)
        warehouse.append(table.name, rows, columns, state.key)
        # If it is declared again, it is built anew.
        session.ledger.save_state(table.name, state.model_copy(update={"fingerprint": ""}))
    return True


def _is_theirs(name: str, state: TableState, theirs: Values, is_unrecorded: bool) -> Sql:
    """In any column, since one may have been marked after the table's last write. Amounts are equal by chance."""
    column = state.columns[name]
    if column.kind == "text" or name in theirs.columns or (is_unrecorded and column.is_time):
        return sql("regexp_matches({value}, {pattern:value})", value=plain(name), pattern=theirs.pattern)
    return FALSE


def _known(session: Session, landings: Mapping[str, TableState], with_all_texts: bool) -> Staged:
    known = session.stage.create(no_rows({"known": TEXT}))
    for table, state in landings.items():
        for name, type in state.columns.items():
            if state.personal is None or name in state.personal or (with_all_texts and type.kind == "text"):
                query = sql("SELECT DISTINCT {c} FROM {table} WHERE {c} IS NOT NULL", c=name, table=table)
                values = session.warehouse.pull(query, {name: type})
                texts = sql("SELECT {value} AS known FROM {values}", value=plain(name), values=values)
                known = session.stage.insert(known, texts)
    return known


def _value(name: str, flag: str, state: TableState) -> Sql:
    """A key's pseudonym only has to keep rows apart, so it is one that nobody can confirm a guess by."""
    value = sql("{salt:value} || {c}" if name in state.key else "{c}", salt=uuid.uuid4().hex, c=name)
    stand_in = erased(value, state.columns[name], identifies=name in state.key)
    return sql("CASE WHEN {flag} THEN {stand_in} ELSE {c} END AS {c}", flag=flag, stand_in=stand_in, c=name)

"""Forgotten people stay forgotten when their source table is loaded under another name, or again after `drop`."""

from collections.abc import Collection, Mapping

from pydantic import BaseModel

from meshmart.core.fingerprints import fingerprint
from meshmart.core.statements import among
from meshmart.state.ledger import Ledger
from meshmart.state.tables import LoadState, Provenance, TableState, states_of


class _Kept(BaseModel):
    """What meta_table keeps of a source table's dropped ODS tables."""

    kind: str = ""
    """Empty, as in any state that claims no table."""
    forgets_by: list[list[str]] = []


def _record_of(source: Provenance) -> str:
    """No table can have this name."""
    return f"forgotten-{fingerprint(source.connection, source.table)}"


def _kept(ledger: Ledger, record: str) -> list[list[str]]:
    rows = ledger.select("meta_table", among("table_name", [record]))
    return _Kept.model_validate_json(rows[0]["state"]).forgets_by if rows else []


def _copy_digests(ledger: Ledger, tables: Collection[str], to: str) -> None:
    digests = {row["digest"] for row in ledger.select("meta_forgotten", among("table_name", [*tables, to]))}
    ledger.delete("meta_forgotten", to)
    ledger.insert("meta_forgotten", ({"table_name": to, "digest": digest} for digest in sorted(digests)))


def _united(*lists: list[list[str]]) -> list[list[str]]:
    return [list(columns) for columns in dict.fromkeys(tuple(columns) for one in lists for columns in one)]


def keep_forgotten(ledger: Ledger, table: str, state: TableState | None) -> None:
    """Part of the transaction in which a table is dropped."""
    if isinstance(state, LoadState) and state.provenance and state.forgets_by:
        record = _record_of(state.provenance)
        kept = _Kept(forgets_by=_united(_kept(ledger, record), state.forgets_by))
        _copy_digests(ledger, [table], record)
        ledger.delete("meta_table", record)
        ledger.insert("meta_table", [{"table_name": record, "state": kept.model_dump_json()}])


def take_over_forgotten(
    ledger: Ledger, table: str, source: Provenance, states: Mapping[str, TableState]
) -> list[list[str]]:
    """Gives a new table the people who were forgotten in others of its source table. Returns its `forgets_by`."""
    record = _record_of(source)
    others = {
        name: state.forgets_by
        for name, state in states_of(LoadState, states).items()
        if name == table or (state.provenance and _record_of(state.provenance) == record)
    }
    if forgets_by := _united(_kept(ledger, record), *others.values()):
        with ledger.warehouse.transaction():
            _copy_digests(ledger, [record, *others], table)
    return forgets_by

"""The trail of a key in ODS, and of its versions in a zipper's history."""

from collections.abc import Iterator, Sequence

from meshmart.builds.history.placeholder import NONE_KEY, PLACEHOLDER_KEY
from meshmart.core.statements import among
from meshmart.operations.explain.row import AskedRow
from meshmart.project.readable import audit_columns
from meshmart.project.tables import ZipperTable, keeps_changes
from meshmart.state.restatements.model import Values
from meshmart.state.restatements.wording import moment


def _versions(row: AskedRow, table: str, key: Sequence[str] = ()) -> list[Values]:
    """In the order of their reads, each with that read in words."""
    state = row.states[table]
    versions = row.stored(table, state.columns | audit_columns(state.kind), key)
    reads = row.ledger.batches(among("batch_id", {int(one["_batch"] or 0) for one in versions}))
    stamps = {str(read.batch_id): f" ({moment(read.stamp, row.clock)})" for read in reads if read.stamp}
    versions.sort(key=lambda one: one.get("_stamp") or one.get("dt") or "")
    return [
        one | {"_read": f"read {one['_batch']} of {table}{stamps.get(one['_batch'] or '', '')}"} for one in versions
    ]


def reads_of(row: AskedRow, table: str, key: Sequence[str] = ()) -> Iterator[str]:
    state, before = row.states[table], None
    names = [name for name in state.columns if name not in state.key]
    for version in _versions(row, table, key):
        read = version["_read"]
        if version.get("_op") == "unknown":
            yield f"{read} could not use the row, so its values stayed"
        elif version.get("_op") == "delete":
            yield f"{read} found it deleted"
            before = None
        elif not before:
            yield f"{read} brought {row.listed({name: version[name] for name in names}, table) or 'the row'}"
            before = version
        elif changes := row.changes(before, version, names, table):
            yield f"{read} changed {changes}"
            before = version


def trail_of_landed(row: AskedRow) -> Iterator[str]:
    if not (lines := list(reads_of(row, row.table))):
        return
    yield from ["", *lines]
    if row.step.kind == "snapshot":
        days = [one["dt"] or "" for one in _versions(row, row.table)]
        yield f"It is in the snapshots of {len(days):,} dates from {days[0]} to {days[-1]}."
    elif not keeps_changes(row.step.kind):
        yield "A full table keeps only its last read."
    if discarded := row.ledger.reads(row.table, "discarded"):
        yield f"What discarded reads had brought is gone: {', '.join(str(one.batch_id) for one in discarded[-10:])}."


def trail_of_history(row: AskedRow) -> Iterator[str]:
    """A version was opened by the first read, after the one before it, that brought its tracked values."""
    declared, ods = row.step.declaration, row.step.upstream[0]
    assert isinstance(declared, ZipperTable)
    tracked = [name for name in declared.tracked(row.states[ods].columns) if name in row.columns]
    stand_ins = (str(PLACEHOLDER_KEY), str(NONE_KEY))
    stored = (one for one in row.stored(row.table, row.columns) if one.get(row.step.surrogate_key) not in stand_ins)
    reads, before = _versions(row, ods), None
    for version in sorted(stored, key=lambda one: one["valid_from"] or ""):
        is_open = (version["valid_to"] or "").startswith("9999")
        yield ""
        yield f"From {version['valid_from']} UTC" + (" on" if is_open else f" to {version['valid_to']}")
        changes = before and row.changes(before, version, tracked)
        yield f"  {changes or row.listed({name: version[name] for name in tracked})}"
        same = (
            at for at, one in enumerate(reads) if one["_op"] == "upsert" and all(one[c] == version[c] for c in tracked)
        )
        if (at := next(same, None)) is None:
            yield f"  no read of {ods} has these values" + (
                f": see {declared.imported.table}" if declared.imported else ""
            )
        else:
            yield f"  from {reads[at]['_read']}"
            reads = reads[at + 1 :]
            ending = next(
                (one for one in reads if one["_op"] != "unknown" and any(one[c] != version[c] for c in tracked)), None
            )
            if ending and ending["_op"] == "delete" and not is_open:
                yield f"  until {ending['_read']} found it deleted"
                reads = reads[reads.index(ending) + 1 :]
        before = version

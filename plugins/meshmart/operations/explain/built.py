"""The trail of a row in a fact, a dimension or a mart."""

from collections.abc import Iterator
from contextlib import suppress

from meshmart.builds.catalog import Catalog
from meshmart.core.errors import MASK, DeclarationError
from meshmart.core.statements import among
from meshmart.loads.replacement import BATCH_COLUMN
from meshmart.operations.explain.landed import reads_of
from meshmart.operations.explain.row import AskedRow
from meshmart.state.restatements.model import (
    RestatedRow,
    Restatement,
    Values,
    amounts_in,
    differing,
    masked,
    minus,
    moved,
    row_id,
)
from meshmart.state.restatements.records import Records
from meshmart.state.restatements.wording import change_of, lines_of, moment, signed
from meshmart.state.tables import stored_columns

_MOST_ROWS = 5


def trail_of_built(row: AskedRow) -> Iterator[str]:
    stored, records = row.stored(row.table, row.columns | BATCH_COLUMN), Records(row.warehouse)
    written = max((int(one.pop("_batch") or 0) for one in stored), default=None)
    restatements, listed = _recorded(row, records) if records.exist else ([], {})
    current = [masked(one, row.table, row.hides) or {} for one in stored]
    known = [*current, *(one for found in listed.values() for one in (found.old, found.new) if one)]
    trail: list[str] = []
    last: RestatedRow | None = None
    for record in restatements:
        if found := listed.get(record.batch_id):
            trail += _between(row, last.new, found.old) if last else []
            trail += ["", *_restated(row, record, found)]
            last = found
        elif (written is None or written >= record.batch_id) and (lines := list(_unlisted(row, record, known))):
            trail += ["", *lines]
    if not (known or trail):
        return
    if last and len(current) < 2:
        trail += _between(row, last.new, current[0] if current else None)
    yield from trail or ["", "No restatement of it is on record."]
    yield ""
    for one in current[:_MOST_ROWS]:
        yield f"Now: {row.listed({name: value for name, value in one.items() if name not in row.key})}"
    if not 0 < len(current) <= _MOST_ROWS:
        yield f"Now there are {len(current):,} such rows." if current else "Now there is no such row."
    if row.step.kind == "fact":
        yield from _own_reads(row)


def _recorded(row: AskedRow, records: Records) -> tuple[list[Restatement], dict[int, RestatedRow]]:
    """The restatements that list the row or left rows out, and its own record in each."""
    own = among("row_id", [row_id(row.key_values.values())])
    listing = records.with_causes(records.summaries(records.listing(row.table, own)))
    found = records.rows([one for one in listing if one.summary.key == row.key], own)
    listed = {record.batch_id: one.masked(row.table, row.hides) for record, one in found}
    return [one.masked(row.hides) for one in listing], listed


def _heading(row: AskedRow, record: Restatement) -> str:
    return f"{moment(record.written_at, row.clock)}, batch {record.batch_id}"


def _between(row: AskedRow, before: Values | None, after: Values | None) -> list[str]:
    if before and after:
        changes = row.changes(before, after, (name for name in after if name in before))
    else:
        changes = "the row came" if after else "the row went" if before else ""
    return ["", f"Then, by new business or in a batch that did not list it: {changes}"] if changes else []


def _restated(row: AskedRow, record: Restatement, found: RestatedRow) -> Iterator[str]:
    old, new, amounts = found.old, found.new, list(record.summary.totals.before)
    yield _heading(row, record) + ("" if old and new else ": the row came" if new else ": the row went")
    for name, change in moved(minus(amounts_in(new, amounts), amounts_in(old, amounts))).items():
        yield f"  {change_of(name, old[name] if old else '0', new[name] if new else '0')} ({change:+,f})"
    if old and new and (others := row.changes(old, new, (name for name in differing(old, new) if name not in amounts))):
        yield f"  {others}"
    for causes, share in found.shares(amounts):
        first, *others_named = lines_of(causes, row.clock)
        yield f"    {signed(share) or 'no amount'}: {first}"
        yield from (f"      {text}" for text in others_named)


def _unlisted(row: AskedRow, record: Restatement, known: list[Values]) -> Iterator[str]:
    summary, totals, scope = record.summary, record.summary.totals, "the table"
    if not record.unlisted:
        return
    days = {one.get(summary.day_column or "") for one in (row.key_values, *known)} - {None, MASK}
    if summary.days and days:
        if not (ours := [day for day in summary.days if str(day) in days]):
            return
        totals, scope = summary.days[ours[0]], str(ours[0])
    yield f"{_heading(row, record)}: it may be among {record.unlisted:,} changed rows that are not listed one by one"
    yield f"  in all of {scope}: {totals.rows:,} rows, {signed(totals.change) or 'no amount'}"
    first, *others = lines_of(record.named(summary.unlisted_causes), row.clock)
    yield f"    {first}"
    yield from (f"      {text}" for text in others)


def _own_reads(row: AskedRow) -> Iterator[str]:
    catalog = Catalog(row.project, row.warehouse.stage.local, stored_columns(row.states))
    # The declaration may have been edited into one that does not fit what is stored.
    with suppress(DeclarationError, KeyError):
        driver = catalog.fact(row.project.ready_to_run(row.table, row.states)).driver
        if driver and (reads := list(reads_of(row, driver, row.states[driver].key))):
            yield from ["", "Its row in the source:", *(f"  {one}" for one in reads)]

"""The largest restatements of late, as their page lists them."""

from datetime import timedelta

from meshmart.core.business_time import now
from meshmart.core.fingerprints import fingerprint
from meshmart.core.statements import among, sql
from meshmart.engines import Warehouse
from meshmart.pages.records import Restated, RestatementsRecord
from meshmart.pages.store import Store
from meshmart.project.graph import Project
from meshmart.project.privacy import hiding, relations
from meshmart.state.restatements.model import Restatement, minus, moved, total
from meshmart.state.restatements.records import Records
from meshmart.state.restatements.wording import span_of

RECENT_DAYS = 30
MOST_LISTED = 200


def publish_restatements(project: Project, warehouse: Warehouse, store: Store) -> None:
    """Reads only those that the file lacks, since a live loop comes by every few seconds."""
    largest = """SELECT table_name, batch_id, written_at FROM meta_restatement
                 WHERE written_at >= {since} AND {declared} ORDER BY magnitude DESC, batch_id LIMIT {most}"""
    since, declared = now() - timedelta(days=RECENT_DAYS), among("table_name", project.steps)
    wanted = warehouse.state.rows(sql(largest, since=since, declared=declared, most=MOST_LISTED))
    marks = fingerprint(repr(relations(project))) if wanted else ""
    listed_print = fingerprint(wanted, marks) if wanted else ""
    if store.restatements_print() == listed_print:
        return
    before = store.restatements()
    kept = {(one.table, one.batch_id, one.written_at): one for one in before.listed if before.marks == marks}
    records, hides = Records(warehouse), hiding(project)
    batches = among("batch_id", [one[1] for one in wanted if one not in kept])
    missing = sql("{declared} AND {batches}", declared=declared, batches=batches)
    for record in records.with_causes(records.summaries(missing)):
        kept[record.table_name, record.batch_id, record.written_at] = _entry(record).masked(hides)
    listed = [kept[one] for one in wanted]
    store.save_restatements(RestatementsRecord(listed_print=listed_print, marks=marks, listed=listed))


def _entry(record: Restatement) -> Restated:
    summary = record.summary
    return Restated(
        table=record.table_name,
        batch_id=record.batch_id,
        written_at=record.written_at,
        dates=span_of(summary.days) if summary.days else "",
        day_column=summary.day_column,
        totals=summary.totals,
        shares=[(record.named(one.causes), one.amounts) for one in summary.shares],
        of_smaller_causes=moved(minus(summary.totals.change, total(one.amounts for one in summary.shares))),
    )

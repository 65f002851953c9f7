"""Deletes old restatements."""

from collections.abc import Iterator
from datetime import timedelta

from meshmart.core.business_time import now
from meshmart.runtime.run import Run
from meshmart.state.restatements.records import Records


def prune_restatements(run: Run) -> Iterator[str]:
    cutoff = now() - timedelta(days=run.project.settings.housekeeping.keep_restatement_days)
    with run.writing() as warehouse, warehouse.transaction():
        removed = Records(warehouse).remove_before(cutoff)
    yield f"Deleted {removed:,} restatements from before {cutoff:%Y-%m-%d}."

"""Which dated files a run has to wait for."""

from datetime import date

from meshmart.core.business_time import DAY, Window, now, utc
from meshmart.loads.reader import reader_of
from meshmart.runtime.run import Run


def awaited_exports(run: Run) -> list[str]:
    """Yesterday's, if the run is for yesterday. An older file that is missing may never come, and is not waited for."""
    yesterday = run.project.clock.day_of(now()) - DAY
    if not _is_for(run, yesterday):
        return []
    steps = (step for step in run.steps if step.layer == "ods")
    return [name for step in steps if (name := reader_of(run.source_of(step)).awaited(step, yesterday))]


def _is_for(run: Run, day: date) -> bool:
    """Whoever starts a run by hand and without dates wants the files that are there."""
    if run.window != Window():
        return day in run.window
    return run.fired_at is not None and run.project.clock.day_of(utc(run.fired_at)) == day + DAY

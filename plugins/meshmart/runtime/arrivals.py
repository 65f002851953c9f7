"""Which dated files a run has to wait for."""

from datetime import date

from meshmart.core.business_time import DAY, Window, now, utc
from meshmart.runtime.run import Run
from meshmart.sources.files import FolderSource


def awaited_exports(run: Run) -> list[str]:
    """Yesterday's, if the run is for yesterday. An older file that is missing may never come, and is not waited for."""
    yesterday = run.project.clock.day_of(now()) - DAY
    if not _is_for(run, yesterday):
        return []
    awaited = []
    for step in run.steps:
        if step.layer == "ods" and isinstance(source := run.source_of(step), FolderSource):
            table = step.source_table
            # The first file may bring its folder with it.
            has_begun = any(path.name.lower().partition(".")[0] == table.lower() for path in source.folder.glob("*"))
            if not (has_begun and any(export.day in (None, yesterday) for export in source.exports(table))):
                awaited.append(f"{source.folder / table / str(yesterday)}.*")
    return awaited


def _is_for(run: Run, day: date) -> bool:
    """Whoever starts a run by hand and without dates wants the files that are there."""
    if run.window != Window():
        return day in run.window
    return run.fired_at is not None and run.project.clock.day_of(utc(run.fired_at)) == day + DAY

"""Deletes old report folders, quality pages and restatements."""

import re
from collections.abc import Iterator
from datetime import timedelta

from meshmart.connections.storage import Place
from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError
from meshmart.pages import prune
from meshmart.reports.manifest import MANIFEST, Manifest, in_file_name, reports_folder
from meshmart.runtime.run import Run
from meshmart.state.restatements.records import Records

# A folder that someone renamed or added is theirs. One that starts with a dot was left by a killed process.
_FOLDER = re.compile(
    r"(?P<unfinished>\.)?(?P<day>\d{4}-\d\d-\d\d)T\d{6}\.\d{6}Z-(?P<flow>olap_reports|sales_mining)(?P<chosen>_.+)?"
)


def prune_reports(run: Run) -> Iterator[str]:
    days = run.project.settings.housekeeping.keep_report_days
    first_kept = f"{now() - timedelta(days=days):%Y-%m-%d}"
    reports = reports_folder(run.project)
    try:
        old = _older_than(first_kept, reports)
        for folder in old:
            # First, so that no reader finds half a folder.
            (folder / MANIFEST).remove()
            folder.remove()
        pages = prune(run.project, days)
    except OSError as error:
        raise MeshmartError(f"Cannot delete old reports and pages beside {reports}: {error}") from None
    yield f"Deleted {len(old):,} report folders and {pages:,} runs' quality pages from before {first_kept}."
    cutoff = now() - timedelta(days=run.project.settings.housekeeping.keep_restatement_days)
    with run.writing() as warehouse, warehouse.transaction():
        removed = Records(warehouse).remove_before(cutoff)
    yield f"Deleted {removed:,} restatements from before {cutoff:%Y-%m-%d}."


def _is_named_for_its_parameters(folder: Place, suffix: str) -> bool:
    manifest = Manifest.of(folder)
    return manifest is not None and in_file_name(manifest.parameters) == suffix


def _older_than(first_kept: str, reports: Place) -> list[Place]:
    """Each flow's newest whole folder with default parameters stays, however old."""
    places = (one.place for one in reports.listing() if not one.is_file)
    folders = {
        place: name
        for place in places
        if (name := _FOLDER.fullmatch(place.name))
        and not (place.local and place.local.is_symlink())
        and (not name["chosen"] or name["unfinished"] or _is_named_for_its_parameters(place, name["chosen"]))
    }
    whole = (
        place
        for place, name in folders.items()
        if not name["unfinished"] and not name["chosen"] and (place / MANIFEST).is_file()
    )
    newest = {folders[place]["flow"]: place for place in whole}
    return [place for place, name in folders.items() if name["day"] < first_kept and place not in newest.values()]

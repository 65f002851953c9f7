"""Deletes old report folders and quality pages."""

import re
import shutil
from collections.abc import Iterator
from datetime import timedelta

from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError
from meshmart.pages import prune
from meshmart.reports.manifest import reports_folder
from meshmart.runtime.run import Run

# A folder that someone renamed or added is theirs. One that starts with a dot was left by a killed process.
_FOLDER = re.compile(r"(?P<unfinished>\.)?(?P<day>\d{4}-\d\d-\d\d)T\d{6}\.\d{6}Z-(?P<flow>olap_reports|sales_mining)")


def prune_reports(run: Run) -> Iterator[str]:
    days = run.project.settings.housekeeping.keep_report_days
    first_kept = f"{now() - timedelta(days=days):%Y-%m-%d}"
    paths = sorted(reports_folder(run.project.root).glob("*"))
    folders = {
        path: name
        for path in paths
        if (name := _FOLDER.fullmatch(path.name)) and path.is_dir() and not path.is_symlink()
    }
    newest = {name["flow"]: path for path, name in folders.items() if not name["unfinished"]}
    old = [path for path, name in folders.items() if name["day"] < first_kept and path not in newest.values()]
    try:
        for path in old:
            # Hidden first, so that no reader finds half a folder.
            shutil.rmtree(path.rename(path.with_name("." + path.name.lstrip("."))))
        pages = prune(run.project, days)
    except OSError as error:
        raise MeshmartError(f"Cannot delete {error.filename}: {error.strerror}.") from None
    yield f"Deleted {len(old):,} report folders and {pages:,} runs' quality pages from before {first_kept}."

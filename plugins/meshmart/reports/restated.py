"""Whether a report's period has been restated since the report was last written."""

import re
from collections.abc import Mapping
from datetime import date

from sqlglot import exp

from meshmart.core.business_time import utc
from meshmart.core.statements import among, sql
from meshmart.engines import Warehouse
from meshmart.project.graph import Project
from meshmart.project.privacy import hiding
from meshmart.project.reports import Report
from meshmart.reports.edition import shop_time
from meshmart.reports.manifest import Manifest, folders_newest_first
from meshmart.state.restatements.model import Restatement
from meshmart.state.restatements.records import Records
from meshmart.state.restatements.wording import span_of

_MONTHS_IN = {"half": 6, "quarter": 3, "month": 1}
_SEARCHED_EDITIONS = 50


def _is_in_period(day: date, parameters: Mapping[str, object]) -> bool:
    """Parameters narrow a period by their names. Without any that do, it is all time."""
    for name, value in parameters.items():
        if isinstance(value, date):
            words = set(re.split(r"_", name))
            is_first, is_last = words & {"first", "from", "start", "since"}, words & {"last", "to", "end", "until"}
            is_outside = (
                day < value if is_first else day > value if is_last else name in ("day", "date") and day != value
            )
        else:
            own = (
                day.year if name == "year" else (day.month - 1) // _MONTHS_IN[name] + 1 if name in _MONTHS_IN else value
            )
            is_outside = isinstance(value, int) and own != value
        if is_outside:
            return False
    return True


class Restatements:
    """Asks storage and the warehouse once for all the reports of a folder."""

    def __init__(self, project: Project, warehouse: Warehouse) -> None:
        self._project, self._records = project, Records(warehouse)
        self.last_batch: int = warehouse.value(sql("SELECT MAX(batch_id) FROM meta_batch")) or 0
        has_any = self._records.exist and warehouse.rows(sql("SELECT 1 FROM meta_restatement LIMIT 1"))
        self._folders = folders_newest_first(project)[:_SEARCHED_EDITIONS] if has_any else []
        self._manifests: dict[str, Manifest | None] = {}

    def _last_edition(self, report: Report, parameters: Mapping[str, object]) -> Manifest | None:
        """The last for the same parameters or, failing that, the last with the default ones."""
        ours, default = {name: str(value) for name, value in parameters.items() if value is not None}, None
        for folder in self._folders:
            if folder.name not in self._manifests:
                self._manifests[folder.name] = Manifest.of(folder)
            manifest = self._manifests[folder.name]
            for entry in (one for one in manifest.reports if one.name == report.name) if manifest else ():
                if entry.parameters == ours:
                    return manifest
                default = default or (manifest if manifest and not manifest.parameters else None)
        return default

    def note_on(self, report: Report, parameters: Mapping[str, object]) -> str:
        if not (edition := self._last_edition(report, parameters)):
            return ""
        # Numbers start again in a warehouse that is loaded afresh, and a batch may commit after its own time.
        newer = sql(
            "{tables} AND (written_at > {written_at} OR batch_id > {batch})",
            tables=among("table_name", report.select.inputs),
            written_at=(written_at := utc(edition.written_at)),
            batch=edition.last_batch,
        )
        hides = hiding(self._project)
        found = [one.masked(hides) for one in self._records.summaries(newer) if self._bears_on(report, one)]
        days = {day for one in found for day in one.summary.business_days or () if _is_in_period(day, parameters)}
        is_undated = any(one.summary.business_days is None for one in found)
        if not (days or is_undated):
            return ""
        since = f"since the edition of {shop_time(written_at, self._project.settings)}"
        if not days:
            return f"Figures behind this report have been restated {since}. The page Restatements has the causes."
        return f"This period has been restated {since}: {span_of(days)}. The page Restatements has the causes."

    @staticmethod
    def _bears_on(report: Report, record: Restatement) -> bool:
        query, changed = report.select.written, record.summary.columns
        if record.summary.is_in_doubt:
            return False
        has_star = any(select.is_star for select in query.find_all(exp.Select))
        return changed is None or has_star or any(column.name in changed for column in query.find_all(exp.Column))

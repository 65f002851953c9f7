"""Writes all reports into a dated folder."""

from collections.abc import Mapping
from pathlib import Path

from meshmart.business_time import now
from meshmart.connections import STATE_FOLDER
from meshmart.reports.answers import answer
from meshmart.reports.csv_text import write_csv
from meshmart.run import Run


def write_reports(run: Run, parameters: Mapping[str, str] | None = None) -> Path:
    """Each report takes those of the parameters that it declares. The folder appears only when it is complete."""
    with run.reading() as warehouse:
        answers = [
            answer(
                warehouse,
                report,
                {name: value for name, value in (parameters or {}).items() if name in report.fields.parameters},
            )
            for report in run.project.reports.values()
        ]
    moment = now()
    folder = run.project.root / STATE_FOLDER / "reports" / f"{moment:%Y-%m-%dT%H%M%S.%f}Z"
    draft = folder.with_name(f".{folder.name}")
    draft.mkdir(parents=True)
    for one in answers:
        with (draft / f"{one.report.name}.csv").open("w", encoding="utf-8", newline="") as file:
            write_csv(file, one.columns, one.rows, for_spreadsheets=True)
    return draft.rename(folder)

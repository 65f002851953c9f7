"""Writes the reports of a flow into a dated folder."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from meshmart.connections.storage import Place
from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError
from meshmart.reports.answers import answer
from meshmart.reports.csv_text import write_csv
from meshmart.reports.edition import Edition, counts_its_sales, shop_time
from meshmart.reports.manifest import MANIFEST, Entry, Manifest, reports_folder
from meshmart.reports.masking import masked, quoting_for
from meshmart.reports.provenance import Origins
from meshmart.runtime.run import Run


def write_reports(run: Run, parameters: Mapping[str, str] | None = None, flow: str = "olap_reports") -> Place:
    """Each report takes those of the parameters that it declares. The folder appears only when it is complete."""
    editions, moment = _editions(run, parameters or {}, flow), now()
    folder = reports_folder(run.project) / f"{moment:%Y-%m-%dT%H%M%S.%f}Z-{flow}"
    try:
        with folder.drafted_folder(last=MANIFEST) as draft:
            for edition in editions:
                _write_formats(draft, edition)
            _write_contents(draft, editions, run, flow, moment)
    except OSError as error:
        raise MeshmartError(f"The reports were not written to {folder}: {error}") from None
    return folder


def _editions(run: Run, parameters: Mapping[str, str], flow: str) -> list[Edition]:
    """All in one turn at the warehouse, which is free again before the slower work of writing files."""
    project, editions = run.project, []
    reports = [report for report in project.reports.values() if report.fields.flow == flow]
    with quoting_for(project, reports), run.reading() as warehouse:
        origins = Origins(project, warehouse)
        for report in reports:
            given = {name: value for name, value in parameters.items() if name in report.fields.parameters}
            result = masked(project, answer(warehouse, report, given))
            provenance = origins.of(report, count_facts=not counts_its_sales(result))
            editions.append(Edition(result, provenance, project.settings))
    return editions


def _write_formats(folder: Path, edition: Edition) -> None:
    # Jinja2 and openpyxl are slow to import, and most users of this package only want an answer.
    from meshmart.reports.pages import report_page
    from meshmart.reports.workbook import write_workbook

    name = edition.answer.report.name
    with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
        write_csv(file, edition.answer.columns, edition.answer.rows, for_spreadsheets=True)
    (folder / f"{name}.html").write_text(report_page(edition), encoding="utf-8")
    write_workbook(folder / f"{name}.xlsx", edition)


def _write_contents(folder: Path, editions: Sequence[Edition], run: Run, flow: str, moment: datetime) -> None:
    from meshmart.reports.pages import index_page

    settings, reports = run.project.settings, [edition.answer.report for edition in editions]
    fresh_as_of = min(filter(None, (edition.provenance.fresh_as_of for edition in editions)), default=None)
    facts = [("Currency", settings.currency)] if settings.currency else []
    facts += [("Data as of", shop_time(fresh_as_of, settings)), ("Written", shop_time(moment, settings))]
    (folder / "index.html").write_text(index_page(editions, facts), encoding="utf-8")
    Manifest(
        flow=flow,
        run_id=run.run_id,
        written_at=moment.replace(tzinfo=UTC),
        fresh_as_of=fresh_as_of and fresh_as_of.replace(tzinfo=UTC),
        reports=[Entry(name=one.name, title=one.title, description=one.fields.description) for one in reports],
    ).write(folder)

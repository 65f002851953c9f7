"""Writes the reports of a flow into a dated folder. One that fails leaves the others alone."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from meshmart.connections.storage import Place
from meshmart.core.business_time import now
from meshmart.core.errors import DeclarationError, MeshmartError, UnexpectedError, UnreachableError
from meshmart.core.suggestions import suggestion
from meshmart.project.privacy import MASK
from meshmart.project.reports import Report
from meshmart.reports.answers import answer, parsed
from meshmart.reports.columns import label_of
from meshmart.reports.csv_text import write_csv
from meshmart.reports.edition import ROW_TYPE, Edition, shop_time
from meshmart.reports.manifest import MANIFEST, Entry, Failure, Manifest, in_file_name, reports_folder
from meshmart.reports.masking import masked, personal_parameters, quoting_for
from meshmart.reports.provenance import Origins
from meshmart.reports.restated import Restatements
from meshmart.state.target import Target

_SUFFIXES = ("csv", "html", "xlsx")


class ReportsFailedError(MeshmartError):
    """The flow's other reports are in `folder`."""

    def __init__(self, folder: Place, problems: Mapping[str, str], written: int) -> None:
        lines = [f"The report {name} failed: {problem}" for name, problem in problems.items()]
        super().__init__("\n".join([*lines, f"The other reports are in {folder}"] if written else lines))
        self.folder, self.reports = folder, list(problems)


@dataclass
class _Failures:
    target: Target
    listed: list[Failure] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    """By report. These may quote rows, which the folder's list never does."""

    def add(self, name: str, title: str, error: Exception) -> None:
        is_worded = isinstance(error, MeshmartError | UnexpectedError)
        self.problems[name] = str(error) if is_worded else f"{type(error).__name__}: {error}"
        shown = str(error) if isinstance(error, DeclarationError) else f"For the reason, run: meshmart report {name}"
        self.listed.append(Failure(name=name, title=title, problem=shown))

    @contextmanager
    def of(self, report: Report) -> Iterator[None]:
        """What would fail any report, such as a lost connection or a full disk, is passed on."""
        try:
            with quoting_for(self.target.project, [report]):
                yield
        except (UnreachableError, OSError):
            raise
        except Exception as error:
            self.add(report.name, report.title, error)


def write_reports(
    target: Target, parameters: Mapping[str, str] | None = None, flow: str = "olap_reports", run_id: str = ""
) -> Place:
    """Each report takes those of the parameters that it declares. The folder appears only when it is complete."""
    reports = [report for report in target.project.reports.values() if report.fields.flow == flow]
    given, failures = parameters or {}, _Failures(target)
    for broken in (one for one in target.project.broken_reports.values() if one.flow == flow):
        failures.add(broken.name, label_of(broken.name), DeclarationError(broken.problem))
    chosen = _chosen(target, reports, given)
    editions, moment = _editions(target, reports, given, failures), now()
    folder = reports_folder(target.project) / f"{moment:%Y-%m-%dT%H%M%S.%f}Z-{flow}{in_file_name(chosen)}"
    try:
        with folder.drafted_folder(last=MANIFEST) as draft:
            written = [edition for edition in editions if _is_written(draft, edition, failures)]
            manifest = _manifest(target, run_id, flow, moment, written)
            manifest.parameters, manifest.failed = chosen, failures.listed
            _write_index(draft, written, manifest, target)
            manifest.write(draft)
    except OSError as error:
        raise MeshmartError(f"The reports were not written to {folder}: {error}") from None
    if failures.problems:
        raise ReportsFailedError(folder, failures.problems, len(written))
    return folder


def _chosen(target: Target, reports: Sequence[Report], given: Mapping[str, str]) -> dict[str, str]:
    """The given parameters as they may be shown. A wrong one is refused before anything runs."""
    declared = [(name, one) for report in reports for name, one in report.fields.parameters.items()]
    for name in given.keys() - dict(declared):
        raise MeshmartError(f"No report of this flow has a parameter {name}. {suggestion(name, dict(declared))}")
    secret = {name for report in reports if given for name in personal_parameters(target.project, report)}
    values = {name: parsed(name, parameter, given[name]) for name, parameter in declared if name in given}
    return {name: MASK if name in secret else str(value) for name, value in values.items()}


def _editions(
    target: Target, reports: Sequence[Report], given: Mapping[str, str], failures: _Failures
) -> list[Edition]:
    """In one turn at the warehouse, so that they agree. It is free again before the slower work of writing files.

    An engine words its errors as a turn ends, so the reports after a failed one get a new turn.
    """
    project, editions, waiting = target.project, [], list(reports)
    while waiting:
        with ExitStack() as blame, target.reading() as warehouse:
            origins, restatements = Origins(project, warehouse), Restatements(project, warehouse)
            while waiting:
                report = waiting.pop(0)
                blame.enter_context(failures.of(report))
                own = {name: value for name, value in given.items() if name in report.fields.parameters}
                result = masked(project, answer(warehouse, report, own))
                restated = restatements.note_on(report, result.parameters)
                editions.append(
                    Edition(result, origins.of(report), project.settings, restated, restatements.last_batch)
                )
                blame.close()
    return editions


def _is_written(folder: Path, edition: Edition, failures: _Failures) -> bool:
    report = edition.answer.report
    with failures.of(report):
        _write_formats(folder, edition)
        return True
    for suffix in _SUFFIXES:
        (folder / f"{report.name}.{suffix}").unlink(missing_ok=True)
    return False


def _write_formats(folder: Path, edition: Edition) -> None:
    # Jinja2 and openpyxl are slow to import, and most users of this package only want an answer.
    from meshmart.reports.pages import report_page
    from meshmart.reports.workbook import write_workbook

    name = edition.answer.report.name
    columns = [*edition.answer.columns, *([] if edition.row_types is None else [ROW_TYPE])]
    # The byte order mark tells Excel that the file is UTF-8.
    with (folder / f"{name}.csv").open("w", encoding="utf-8-sig", newline="") as file:
        write_csv(file, columns, edition.marked_rows, for_spreadsheets=True)
    (folder / f"{name}.html").write_text(report_page(edition), encoding="utf-8")
    write_workbook(folder / f"{name}.xlsx", edition)


def _manifest(target: Target, run_id: str, flow: str, moment: datetime, editions: Sequence[Edition]) -> Manifest:
    def entry(edition: Edition) -> Entry:
        report, values = edition.answer.report, edition.answer.parameters
        parameters = {name: str(value) for name, value in values.items() if value is not None}
        return Entry(
            name=report.name,
            title=report.title,
            description=report.fields.description,
            parameters=parameters,
            restated=edition.restated,
        )

    fresh_as_of = min(filter(None, (edition.provenance.fresh_as_of for edition in editions)), default=None)
    return Manifest(
        flow=flow,
        run_id=run_id,
        written_at=moment.replace(tzinfo=UTC),
        fresh_as_of=fresh_as_of and fresh_as_of.replace(tzinfo=UTC),
        last_batch=editions[0].last_batch if editions else None,
        reports=list(map(entry, editions)),
    )


def _write_index(folder: Path, editions: Sequence[Edition], manifest: Manifest, target: Target) -> None:
    from meshmart.reports.pages import index_page

    settings = target.project.settings
    facts = [(label_of(name), value) for name, value in manifest.parameters.items()]
    facts += [("Currency", settings.currency)] if settings.currency else []
    facts += [("Data as of", shop_time(manifest.fresh_as_of, settings))]
    facts += [("Written", shop_time(manifest.written_at, settings))]
    (folder / "index.html").write_text(index_page(editions, manifest.failed, facts), encoding="utf-8")

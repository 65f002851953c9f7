"""Mails a run's reports to people who have no Airflow login."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from smtplib import SMTPRecipientsRefused, SMTPResponseException
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowException, AirflowSkipException
from pydantic import TypeAdapter, ValidationError

from meshmart.airflow.forms import MAIL_TO
from meshmart.airflow.operators import ProjectOperator
from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.project.notifications import Recipients

if TYPE_CHECKING:
    from meshmart.connections.storage import Place
    from meshmart.reports.manifest import Manifest
    from meshmart.runtime.run import Run

# Base64 turns 57 bytes into a line of 78.
_ENCODED = 78 / 57


class MailReportsOperator(ProjectOperator):
    """Sends what this run's ReportsOperator wrote. As a task of its own it can fail, and be cleared, by itself."""

    ui_color = "#ede9fe"

    def __init__(self, *, flow: str = "olap_reports", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.flow = flow

    def perform(self, run: "Run", context: Context) -> list[str]:
        settings = run.project.settings.report_mail
        try:
            recipients = TypeAdapter(Recipients).validate_python(context["params"].get(MAIL_TO)) or settings.to
        except ValidationError:
            raise MeshmartError(f"{MAIL_TO} takes a list of mail addresses, such as managers@example.com.") from None
        if not recipients:
            raise AirflowSkipException("No recipients: neither the form nor report_mail in meshmart.yaml names any.")
        folder, manifest = _written_by(run, self.flow)
        every = [file for report in manifest.reports for file in _files_of(folder, report.name)]
        attached = _within(settings.size_limit, every)
        items = "".join(
            f"<li><b>{escape(report.title)}</b> {escape(report.description)}</li>" for report in manifest.reports
        )
        body = f"<p>Open a report's HTML file in a browser, or its XLSX file in a spreadsheet.</p><ul>{items}</ul>"
        if left_out := [file.name for file in every if file not in attached]:
            note = (
                f"Left out, to keep this mail under {settings.size_limit.human_readable(True, ' ')}: "
                f"{', '.join(left_out)}. They are kept in the report folder {folder.name}."
            )
            self.log.warning("%s", note)
            body += f"<p>{escape(note)}</p>"
        subject = f"[meshmart] Reports of {run.project.clock.day_of(now())}: {self.flow}"
        with TemporaryDirectory(prefix="meshmart-") as here:
            copies = [file.copy_to(Path(here, file.name)) for file in attached]
            _send(context, recipients, subject, body, copies, str(folder))
        self.log.info("Sent %d files to %s", len(attached), ", ".join(recipients))
        return [file.name for file in attached]


def _written_by(run: "Run", flow: str) -> tuple["Place", "Manifest"]:
    """The newest, since a cleared task writes a second folder."""
    from meshmart.reports.manifest import Manifest, folders_newest_first

    for folder in folders_newest_first(run.project):
        if (manifest := Manifest.of(folder)) and (manifest.flow, manifest.run_id) == (flow, run.run_id):
            return folder, manifest
    raise MeshmartError("This run's reports are not in the project's storage. Clear the task write_reports too.")


def _files_of(folder: "Place", report: str) -> list["Place"]:
    return [folder / f"{report}.html", folder / f"{report}.xlsx"]


def _within(limit: int, files: Sequence["Place"]) -> list["Place"]:
    """The smallest first, so that one huge report does not push out the others."""
    room, chosen = float(limit), set()
    for file in sorted(files, key=lambda file: file.size()):
        room -= file.size() * _ENCODED
        if room >= 0:
            chosen.add(file)
    return [file for file in files if file in chosen]


def _send(context: Context, to: Sequence[str], subject: str, body: str, files: Sequence[Path], folder: str) -> None:
    from airflow.providers.smtp.notifications.smtp import SmtpNotifier

    notifier = SmtpNotifier(to=list(to), subject=subject, html_content=body, files=[str(file) for file in files])
    try:
        # Calling the notifier itself would first render the titles and the paths as templates.
        notifier.notify(context)
    except (OSError, AirflowException, ValueError) as error:
        if isinstance(error, SMTPRecipientsRefused):
            is_final = all(code >= 500 for code, _ in error.recipients.values())
        else:
            is_final = error.smtp_code >= 500 if isinstance(error, SMTPResponseException) else False
        raise (MeshmartError if is_final else UnreachableError)(
            f"The reports were not mailed: {error}. They are in {folder}. Check the connection {notifier.smtp_conn_id}."
        ) from None

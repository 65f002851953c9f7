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
    from meshmart.reports.manifest import Entry, Manifest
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
        from meshmart.reports.manifest import in_file_name

        settings = run.project.settings.report_mail
        try:
            recipients = TypeAdapter(Recipients).validate_python(context["params"].get(MAIL_TO)) or settings.to
        except ValidationError:
            raise MeshmartError(f"{MAIL_TO} takes a list of mail addresses, such as managers@example.com.") from None
        if not recipients:
            raise AirflowSkipException("No recipients: neither the form nor report_mail in meshmart.yaml names any.")
        if self.upstream_task_ids and not any(context["ti"].xcom_pull(task) for task in self.upstream_task_ids):
            raise AirflowSkipException("No reports were written.")
        folder, manifest = _written_by(run, self.flow)
        if not manifest.reports:
            raise AirflowSkipException("Every report failed.")
        names = _attachments(folder, manifest)
        attached = _within(settings.size_limit, list(names))
        body = _body(manifest)
        if left_out := [file.name for file in names if file not in attached]:
            note = (
                f"Left out, to keep this mail under {settings.size_limit.human_readable(True, ' ')}: "
                f"{', '.join(left_out)}. They are kept in the report folder {folder.name}."
            )
            self.log.warning("%s", note)
            body += f"<p>{escape(note)}</p>"
        subject = f"[meshmart] Reports of {run.project.clock.day_of(now())}: {self.flow}"
        # A parameter's text stays out of the header.
        subject += in_file_name(manifest.parameters).replace("_", " ")
        with TemporaryDirectory(prefix="meshmart-") as here:
            copies = [file.copy_to(Path(here, names[file])) for file in attached]
            _send(context, recipients, subject, body, copies, str(folder))
        self.log.info("Sent %d files to %s", len(attached), ", ".join(recipients))
        return [names[file] for file in attached]


def _body(manifest: "Manifest") -> str:
    def parameters(entry: "Entry") -> str:
        return ", ".join(f"{name} {value}" for name, value in entry.parameters.items())

    lines = [(one.title, f"{one.description} {parameters(one)} {one.restated}".strip()) for one in manifest.reports]
    lines += [(one.title, "failed, and is not attached.") for one in manifest.failed]
    items = "".join(f"<li><b>{escape(title)}</b> {escape(text)}</li>" for title, text in lines)
    return f"<p>Open a report's HTML file in a browser, or its XLSX file in a spreadsheet.</p><ul>{items}</ul>"


def _written_by(run: "Run", flow: str) -> tuple["Place", "Manifest"]:
    """The newest, since a cleared task writes a second folder."""
    from meshmart.reports.manifest import Manifest, folders_newest_first

    for folder in folders_newest_first(run.project):
        if (manifest := Manifest.of(folder)) and (manifest.flow, manifest.run_id) == (flow, run.run_id):
            return folder, manifest
    raise MeshmartError("This run's reports are not in the project's storage. Clear the task write_reports too.")


def _attachments(folder: "Place", manifest: "Manifest") -> dict["Place", str]:
    """Each file's name in the mail. The daily ones keep theirs, and one for another period says so."""
    return {
        folder / f"{entry.name}.{suffix}": entry.file_name(suffix) if manifest.parameters else f"{entry.name}.{suffix}"
        for entry in manifest.reports
        for suffix in ("html", "xlsx")
    }


def _within(limit: int, files: Sequence["Place"]) -> list["Place"]:
    """The smallest first, so that one huge report does not push out the others."""
    room, chosen = float(limit), set()
    for file in sorted(files, key=lambda file: file.size()):
        room -= file.size() * _ENCODED
        if room >= 0:
            chosen.add(file)
    return [file for file in files if file in chosen]


def _send(context: Context, to: Sequence[str], subject: str, body: str, files: Sequence[Path], folder: str) -> None:
    """A mail for each recipient, since Airflow's hook says nothing when the server refuses only some of a mail's."""
    from airflow.providers.smtp.notifications.smtp import SmtpNotifier

    sent, problems, is_final = [], {}, True
    for address in dict.fromkeys(to):
        notifier = SmtpNotifier(to=address, subject=subject, html_content=body, files=[str(file) for file in files])
        try:
            # Calling the notifier itself would first render the titles and the paths as templates.
            notifier.notify(context)
            sent.append(address)
        except (OSError, AirflowException, ValueError) as error:
            code, problems[address] = _reply(error)
            is_final &= code >= 500
    if problems:
        failed = "; ".join(f"{address} ({problem})" for address, problem in problems.items())
        others = f" They were mailed to {', '.join(sent)}." if sent else ""
        # A retry would send the others their mail again.
        raise (MeshmartError if is_final or sent else UnreachableError)(
            f"The reports were not mailed to {failed}.{others} They are in {folder}. "
            f"Check the addresses, and the connection {notifier.smtp_conn_id}."
        )


def _reply(error: Exception) -> tuple[int, str]:
    """The server's code, or 0, and its words."""
    if isinstance(error, SMTPRecipientsRefused):
        code, words = next(iter(error.recipients.values()))
        return code, f"{code} {words.decode(errors='replace')}"
    return error.smtp_code if isinstance(error, SMTPResponseException) else 0, str(error)

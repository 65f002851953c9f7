"""The trigger forms. Every field may be left empty."""

from collections.abc import Sequence

from airflow.sdk import Param

from meshmart.core.errors import DeclarationError
from meshmart.project.graph import Project
from meshmart.project.notifications import ADDRESS
from meshmart.project.reports import Report
from meshmart.project.settings import DAILY_FLOW

MAIL_TO = "mail_to"

_SCHEMAS: dict[str, dict[str, object]] = {
    "integer": {"type": ["null", "integer"]},
    "date": {"type": ["null", "string"], "format": "date"},
    "text": {"type": ["null", "string"]},
}


def load_form(project: Project, flow: str = DAILY_FLOW) -> dict[str, Param]:
    tables = [step.table for step in project.steps_of(flow)]
    return {
        "from_date": _field("date", "From", "The first business date to build. Empty: from the first not yet loaded."),
        "to_date": _field("date", "To", "The last business date to build, included. Empty: up to the latest."),
        "as_of": _field(
            "date", "As of", "Only when the source is a restored backup: the day at whose close it was taken."
        ),
        "accept": Param(
            None,
            title="Accept guards of",
            description="Tables whose batch is right although a guard refused it, as after a true mass deletion.",
            type=["null", "array"],
            items={"type": "string", "enum": tables},
            examples=tables,
        ),
    }


def report_form(reports: Sequence[Report]) -> dict[str, Param]:
    """One field for each parameter name, shared by the reports that declare it, and one for recipients."""
    form = {}
    for report in reports:
        for name, parameter in report.fields.parameters.items():
            if name == MAIL_TO:
                raise DeclarationError(f"{report.fields_file}: parameters: the form uses {MAIL_TO} itself. Rename it.")
            users = ", ".join(other.name for other in reports if name in other.fields.parameters)
            limits = parameter.model_dump(include={"minimum", "maximum"}, exclude_none=True)
            title = name.replace("_", " ").capitalize()
            form[name] = _field(parameter.type, title, f"For {users}. Empty: the report's default.", **limits)
    form[MAIL_TO] = Param(
        None,
        title="Mail to",
        description="One address a line, instead of those under report_mail in meshmart.yaml.",
        type=["null", "array"],
        items={"type": "string", "pattern": f"^{ADDRESS}$"},
    )
    return form


def _field(kind: str, title: str, description: str, **limits: int) -> Param:
    return Param(None, description, schema={"title": title, **_SCHEMAS[kind], **limits})

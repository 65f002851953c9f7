"""The trigger forms. Every field may be left empty."""

from collections.abc import Sequence

from airflow.sdk import Param

from meshmart.project.graph import Project
from meshmart.project.mistakes import BrokenReport
from meshmart.project.notifications import ADDRESS
from meshmart.project.reports import MAIL_TO as MAIL_TO
from meshmart.project.reports import Report
from meshmart.project.settings import DAILY_FLOW

# A date is text, because Airflow's date field sends an impossible date as an empty one.
_TYPES = {"integer": "integer", "date": "string", "text": "string"}
_HINTS = {"date": " Written as YYYY-MM-DD."}


def load_form(project: Project, flow: str = DAILY_FLOW) -> dict[str, Param]:
    tables = [table for table in project.tables if flow in project.flows_of[table]]
    in_zone = f"in the shop's time zone, {project.settings.timezone}"
    return {
        "from_date": _field("date", "From", f"The first date to build, {in_zone}. Empty: the first not yet loaded."),
        "to_date": _field("date", "To", f"The last date to build, included, {in_zone}. Empty: up to the latest."),
        "as_of": _field(
            "date",
            "As of",
            f"Only when the source is a restored backup: the day, {in_zone}, at whose close it was taken.",
        ),
        "select": Param(
            None,
            title="Only these tables",
            description="One name a line. +name adds the tables above it, and name+ those below. Empty: all tables.",
            type=["null", "array"],
            items={"type": "string"},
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


def report_form(declared: Sequence[Report | BrokenReport]) -> dict[str, Param]:
    """One field for each parameter name, shared by the reports that declare it, and one for recipients."""
    form, reports = {}, [report for report in declared if isinstance(report, Report)]
    for report in reports:
        for name, parameter in report.fields.parameters.items():
            users = ", ".join(other.name for other in reports if name in other.fields.parameters)
            limits = parameter.model_dump(include={"minimum", "maximum"}, exclude_none=True)
            title = name.replace("_", " ").capitalize()
            zone = f", in the shop's time zone, {report.zone}" * (parameter.type == "date")
            form[name] = _field(parameter.type, title, f"For {users}{zone}. Empty: the report's default.", **limits)
    form[MAIL_TO] = Param(
        None,
        title="Mail to",
        description="One address a line, instead of those under report_mail in meshmart.yaml.",
        type=["null", "array"],
        items={"type": "string", "pattern": f"^{ADDRESS}$"},
    )
    return form


def _field(kind: str, title: str, description: str, **limits: int) -> Param:
    schema = {"title": title, "type": ["null", _TYPES[kind]], **limits}
    return Param(None, description + _HINTS.get(kind, ""), schema=schema)

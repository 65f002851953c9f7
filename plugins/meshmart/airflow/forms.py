"""The trigger forms. Every field may be left empty."""

from airflow.sdk import Param

from meshmart.declarations.project import Project

_SCHEMAS: dict[str, dict[str, object]] = {
    "integer": {"type": ["null", "integer"]},
    "date": {"type": ["null", "string"], "format": "date"},
    "text": {"type": ["null", "string"]},
}


def load_form(project: Project) -> dict[str, Param]:
    tables = list(project.steps)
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


def report_form(project: Project) -> dict[str, Param]:
    """One field for each parameter name, shared by the reports that declare it."""
    form = {}
    for report in project.reports.values():
        for name, parameter in report.fields.parameters.items():
            users = ", ".join(other.name for other in project.reports.values() if name in other.fields.parameters)
            limits = parameter.model_dump(include={"minimum", "maximum"}, exclude_none=True)
            title = name.replace("_", " ").capitalize()
            form[name] = _field(parameter.type, title, f"For {users}. Empty: the report's default.", **limits)
    return form


def _field(kind: str, title: str, description: str, **limits: int) -> Param:
    return Param(None, description, schema={"title": title, **_SCHEMAS[kind], **limits})

"""include/sql/reports/<name>.sql, with its optional include/reports/<name>.yaml."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal

from sqlglot import exp

from meshmart.core.errors import DeclarationError
from meshmart.project.documents import Document, Name, parse, read_fields, read_text
from meshmart.project.mining import Analysis
from meshmart.project.report_display import Display
from meshmart.project.selects import Select, parse_mysql
from meshmart.project.steps import Step, table_behind
from meshmart.project.views import Views

REPORT_FLOWS = ("olap_reports", "sales_mining")
MAIL_TO = "mail_to"
"""The trigger form's own field."""


class Parameter(Document):
    type: Literal["integer", "date", "text"] = "integer"
    default: str
    """A SELECT that gives one value. It may use the parameters declared before it."""
    minimum: int | None = None
    maximum: int | None = None

    @property
    def sample(self) -> object:
        return {"integer": 1, "date": date(2000, 1, 1), "text": ""}[self.type]


class ReportFields(Display):
    title: str = ""
    description: str = ""
    parameters: dict[Name, Parameter] = {}
    flow: Literal["olap_reports", "sales_mining"] = "olap_reports"
    analysis: Analysis | None = None


@dataclass(frozen=True)
class Report:
    name: str
    fields: ReportFields
    select: Select
    defaults: dict[str, Select]
    steps: Mapping[str, Step] = field(default_factory=dict, compare=False, repr=False)
    """The project's tables, which say how its joins compare their keys."""
    zone: str = "UTC"
    searches: tuple[Select, ...] = ()
    """The files of its searches for anomalies. Each is also a named step of `select`."""

    @property
    def title(self) -> str:
        return self.fields.title or self.name.replace("_", " ").capitalize()

    @property
    def tables(self) -> set[str]:
        """Those that it reads, also for its defaults."""
        return {table_behind(name) for select in (self.select, *self.defaults.values()) for name in select.inputs}

    @property
    def views(self) -> list[str]:
        """Those that it reads, also for its defaults and through other views."""
        return list(dict.fromkeys(name for select in (self.select, *self.defaults.values()) for name in select.views))

    @property
    def fields_file(self) -> str:
        return f"include/reports/{self.name}.yaml"


def load_report(root: Path, name: str, views: Views) -> Report:
    query_file, fields_file = f"include/sql/reports/{name}.sql", f"include/reports/{name}.yaml"
    if name.lower() == "index":
        raise DeclarationError(f"{query_file}: index is the name of the page that lists the reports. Rename the file.")
    fields = parse(ReportFields, read_fields(root, fields_file) if (root / fields_file).exists() else {}, fields_file)
    if MAIL_TO in fields.parameters:
        raise DeclarationError(f"{fields_file}: parameters: the form uses {MAIL_TO} itself. Rename it.")
    defaults: dict[str, Select] = {}

    def checked(text: str, place: str) -> Select:
        select = Select.of(place, parse_mysql(text, place))
        for placeholder in select.tree.find_all(exp.Placeholder):
            if placeholder.name.lower() not in defaults:
                raise DeclarationError(f"{place}: :{placeholder.name} is not under parameters in {fields_file}.")
        return select

    for parameter, declared in fields.parameters.items():
        defaults[parameter] = views.expand(checked(declared.default, f"{fields_file}: parameters.{parameter}.default"))
    select = checked(read_text(root, query_file), query_file)
    anomalies = fields.analysis and fields.analysis.anomalies
    steps = {search.file: search.step for search in (anomalies.searches if anomalies else ()) if search.file}
    searches = tuple(checked(read_text(root, file), file) for file in steps)
    for search in searches:
        select = _with_step(select, steps[search.file], search)
    own_steps, select = {step.alias for step in select.tree.ctes}, views.expand(select)
    hidden = own_steps - {step.alias for step in select.tree.ctes}
    for step in hidden.intersection(search.step for search in (anomalies.searches if anomalies else ())):
        raise DeclarationError(f"{query_file}: the step {step} has the name of a table that a view reads. Rename it.")
    # The columns of an analysis or of a star are known, and checked, only once there is an answer.
    if not fields.analysis and not select.tree.is_star:
        fields.check_columns(select.tree.named_selects, fields_file)
    return Report(name, fields, select, defaults, searches=tuple(map(views.expand, searches)))


def _with_step(select: Select, name: str, step: Select) -> Select:
    """As one query, a report and its searches have one list of inputs, and are masked and checked together."""
    if name in (*select.inputs, *step.inputs, *(cte.alias for cte in select.tree.ctes)):
        raise DeclarationError(f"{step.file}: {select.file} already has a step or a table {name}. Rename this file.")
    return Select(select.file, select.tree.with_(exp.to_identifier(name), step.tree.copy()))

"""Each table and view with its columns, SQL, checks and readers. It is worked out when the page is asked for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from meshmart.core.errors import DeclarationError
from meshmart.project.documents import read_text
from meshmart.project.graph import Project
from meshmart.project.lineage import ROWS, Branch, Lineage, Node, branches_of
from meshmart.project.reports import Report
from meshmart.project.steps import Step
from meshmart.project.tables import FactTable


@dataclass(frozen=True)
class ColumnEntry:
    name: str
    type: str
    description: str
    marks: list[str]
    inputs: list[Branch]
    origins: list[Node]
    """The source's columns that its values go back to, where `inputs` does not show them."""
    readers: list[Branch]


@dataclass(frozen=True)
class Entry:
    step: Step
    columns: list[ColumnEntry]
    inputs: list[Node]
    deciding: list[Branch]
    """The columns that decide which rows it has."""
    sql: str
    measures: Mapping[str, str]
    reports: list[Report]


class Catalogue:
    def __init__(self, project: Project, stored: Mapping[str, Mapping[str, str]]) -> None:
        """`stored` has the types of each table's columns, as its last step found them."""
        self.project, self._stored, self.lineage = project, stored, Lineage(project, stored)

    def types_of(self, table: str) -> dict[str, str]:
        """Empty for a column that has neither been built nor been given a type."""
        declared, stored = self.lineage.steps[table].declaration.types, self._stored.get(table, {})
        return {name: stored.get(name) or str(declared.get(name, "")) for name in self.lineage.of(table).columns}

    def entries(self, tables: Collection[str], reports: Collection[str]) -> list[Entry]:
        """Of these tables, and of the views that read no others. No other table or report is named in a list."""
        steps = self.lineage.steps
        views = [name for name in self.project.views if all(one in tables for one in steps[name].upstream)]
        shown = [*(name for name in self.project.steps if name in tables), *views]
        wholes = {*map(Node, shown), *(Node(name, kind="report") for name in reports)}
        wholes |= {node for name in shown for node in self.lineage.built_from(name) if node.kind == "source"}
        return [self._entry(steps[name], wholes) for name in shown]

    def _entry(self, step: Step, wholes: set[Node]) -> Entry:
        lineage, table, fields = self.lineage, step.table, step.declaration

        def is_shown(node: Node) -> bool:
            return node.whole in wholes

        def column(name: str, type: str) -> ColumnEntry:
            node, declared = Node(table, name), fields.columns.get(name)
            marks = {"key": name in fields.key, "required": name in fields.required}
            marks["personal"] = bool(declared and declared.personal)
            inputs = [one for one in branches_of(lineage.inputs_of(node)) if is_shown(one.node)]
            inputs = [one for one in inputs if one.node.column != ROWS] or inputs
            return ColumnEntry(
                name,
                type,
                lineage.description(table, name),
                [mark for mark, applies in marks.items() if applies],
                inputs,
                sorted(filter(is_shown, lineage.origins(node) - {one.node for one in inputs})),
                [one for one in branches_of(lineage.readers_of(node)) if is_shown(one.node)],
            )

        deciding = (link for link in lineage.of(table).rows if link.node.column != ROWS and link.role.changes_rows)
        return Entry(
            step,
            [column(name, type) for name, type in self.types_of(table).items()],
            list(filter(is_shown, lineage.built_from(table))),
            [one for one in branches_of(deciding) if is_shown(one.node)],
            self._sql_of(step),
            fields.measures if isinstance(fields, FactTable) else {},
            [
                self.project.reports[name]
                for name in lineage.reports_using(table)
                if is_shown(Node(name, kind="report"))
            ],
        )

    def _sql_of(self, step: Step) -> str:
        if not step.select:
            return ""
        try:
            return read_text(self.project.root, step.select.file).strip()
        except DeclarationError:
            # A deployment has removed the folder since it was read.
            return step.select.own.written.sql("mysql", pretty=True)

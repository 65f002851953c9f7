"""The traces of all tables and reports, followed up to the sources and down to the reports."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from meshmart.project.graph import Project
from meshmart.project.lineage import tables
from meshmart.project.lineage.model import ROWS, Link, Links, Node, Role, Trace, used_as
from meshmart.project.lineage.queries import trace_query
from meshmart.project.readable import audit_columns
from meshmart.project.selects import Select
from meshmart.project.steps import Step, table_behind
from meshmart.project.tables import FactTable, Table, is_loaded
from meshmart.project.views import VIEW, View


@dataclass
class Branch:
    node: Node
    roles: list[Role]
    further: list["Branch"] = field(default_factory=list)
    """Empty for a node that an earlier branch has followed."""

    @property
    def label(self) -> str:
        return ", ".join(map(str, self.roles))

    def nodes(self) -> list[Node]:
        return [self.node, *(node for one in self.further for node in one.nodes())]


class Lineage:
    """Traces a table when it is first asked for."""

    def __init__(self, project: Project, stored: Mapping[str, Iterable[str]] | None = None) -> None:
        """`stored` has the columns of tables in the warehouse, of which some may not be declared."""
        self.project, self._stored = project, stored or {}
        self.steps = project.steps | {name: _as_step(view) for name, view in project.views.items()}
        """Views too."""
        self._traces: dict[str, Trace] = {}
        self._inheriting: dict[str, bool] = {}

    def of(self, table: str) -> Trace:
        """Without its audits."""
        if table not in self._traces:
            found = self._trace(step := self.steps[table])
            self._traces[table] = replace(found, rows=found.rows | tables.declared_uses(step))
        return self._traces[table]

    def _traced(self, table: str) -> tuple[Step, Trace]:
        return self.steps[table], self.of(table)

    def _trace(self, step: Step) -> Trace:
        if step.select:
            selected = self._selected(step.select)
            return tables.fact(step, selected, self._traced) if step.kind == "fact" else selected
        if step.layer == "ods":
            return tables.landing(step, self._stored.get(step.table, ()))
        return (tables.history if step.kind == "history" else tables.calendar)(step, self._traced)

    def _selected(self, select: Select) -> Trace:
        return trace_query(select.own.written, {name: self._readable(name) for name in select.own.inputs})

    def _readable(self, name: str) -> list[str]:
        step = self.steps[table_behind(name)]
        is_raw = is_loaded(step.kind) and name == step.table
        return [*self.of(step.table).columns, *(audit_columns(step.kind) if is_raw else ())]

    @cached_property
    def traces(self) -> dict[Node, Trace]:
        """Of all tables, with their audits, and of all reports."""
        found = {}
        for table, step in self.steps.items():
            audited = (link.node for _, select in step.audits for link in self._selected(select).links)
            trace = self.of(table)
            found[Node(table)] = replace(trace, rows=trace.rows | {Link(node, Role.AUDIT) for node in audited})
        for name, report in self.project.reports.items():
            trace = self._selected(report.select)
            defaults = (used_as(Role.FILTER, self._selected(one).links) for one in report.defaults.values())
            found[Node(name, kind="report")] = replace(trace, rows=trace.rows.union(*defaults))
        return found

    def description(self, table: str, column: str) -> str:
        """Its own, or else that of the column which it copies."""
        step = self.steps[table]
        if (own := step.declaration.descriptions.get(column)) is not None or not self._may_inherit(step):
            return (own or "").strip()
        values = [link for link in self.of(table).columns.get(column, ()) if link.role.gives_value]
        found = {self.description(node.table, node.column) if role == Role.COPY else "" for node, role in values}
        return found.pop() if len(found) == 1 else ""

    def _may_inherit(self, step: Step) -> bool:
        """Whether a table above it describes a column. If none does, it need not be traced."""
        if step.table not in self._inheriting:
            above = [self.steps[name] for name in (*step.upstream, *(step.select.views if step.select else ()))]
            self._inheriting[step.table] = any(one.declaration.descriptions or self._may_inherit(one) for one in above)
        return self._inheriting[step.table]

    def inputs_of(self, node: Node) -> Links:
        if not (trace := self.traces.get(node.whole)):
            return frozenset()
        return trace.rows if node.column == ROWS else trace.columns.get(node.column, frozenset())

    @cached_property
    def _readers(self) -> dict[Node, list[Link]]:
        found = defaultdict[Node, list[Link]](list)
        for whole, trace in self.traces.items():
            for column, links in (*trace.columns.items(), (ROWS, trace.rows)):
                for node, role in links:
                    found[node].append(Link(whole._replace(column=column), role))
        return found

    def readers_of(self, node: Node) -> list[Link]:
        return self._readers.get(node, [])

    def above(self, node: Node) -> list[Branch]:
        """What a column's values come from, back to the source. For a table, what decides its rows."""

        def shown(one: Node) -> list[Link]:
            if one.column == ROWS and one != node:
                return []
            links = [link for link in self.inputs_of(one) if link.role.changes_rows]
            is_count = one.column != ROWS and not any(link.role.gives_value for link in links)
            return [link for link in links if link.role != Role.ROWS or is_count]

        return self._followed(node, shown, {node})

    def origins(self, node: Node) -> set[Node]:
        """The source's columns that its values are made of."""
        reached = [node]
        for one in reached:
            reached += {above for above, role in self.inputs_of(one) if role.gives_value} - {*reached}
        return {one for one in reached if one.kind == "source"}

    def from_inputs(self, table: str, links: Iterable[Link]) -> set[Link]:
        """Follows a table's links through its own columns and through views, to other stored tables and the source."""
        found, waiting, seen = set[Link](), list(links), set[Link]()
        for link in waiting:
            node, role = link
            if node.kind != "table" or (node.table != table and node.table in self.project.steps):
                found.add(link)
            elif link not in seen:
                seen.add(link)
                trace = self.of(node.table)
                inner = trace.rows if node.column == ROWS else trace.columns.get(node.column, frozenset())
                waiting += inner if role == Role.ROWS else used_as(role, inner)
        return found

    def tables_above(self, table: str) -> list[Branch]:
        def read(one: Node) -> list[Link]:
            return [Link(node, Role.ROWS) for node in self.built_from(one.table)] if one.kind == "table" else []

        return self._followed(Node(table), read, {Node(table)})

    def built_from(self, table: str) -> list[Node]:
        """The tables and views that it names itself, or its table in the source."""
        step = self.steps[table]
        if is_loaded(step.kind):
            return [Node(step.source_table, ROWS, "source", step.connection)]
        masters = [one.master for one in step.declaration.enrich] if isinstance(step.declaration, FactTable) else []
        named = [*step.select.own.inputs, *masters] if step.select else step.upstream
        return sorted({Node(table_behind(name)) for name in named})

    def below(self, node: Node) -> list[Branch]:
        """All that may change with it, and all that names it."""
        return self._followed(node, self.readers_of, {node})

    def reports_using(self, table: str) -> list[str]:
        """Directly, or through other tables."""
        reached = [Node(table)]
        for one in reached:
            reached += [reader for reader in self._whole_readers.get(one, ()) if reader not in reached]
        return sorted(one.table for one in reached if one.kind == "report")

    @cached_property
    def _whole_readers(self) -> dict[Node, set[Node]]:
        found = defaultdict[Node, set[Node]](set)
        for node, readers in self._readers.items():
            found[node.whole].update(reader.whole for reader, role in readers if role != Role.AUDIT)
        return found

    def _followed(self, start: Node, links_of: Callable[[Node], Iterable[Link]], seen: set[Node]) -> list[Branch]:
        branches = branches_of(links_of(start))
        fresh = [one for one in branches if one.node not in seen and one.roles[0].changes_rows]
        seen.update(one.node for one in fresh)
        for one in fresh:
            one.further = self._followed(one.node, links_of, seen)
        return branches


def _as_step(view: View) -> Step:
    described = {name: one.description for name, one in view.declaration.columns.items() if one.description}
    table = Table(description=view.description, only_described=described)
    return Step(view.name, VIEW, view.file, table, tuple(map(table_behind, view.select.inputs)), view.select)


def branches_of(links: Iterable[Link]) -> list[Branch]:
    """One for each node, those that give values first."""
    roles = defaultdict[Node, set[Role]](set)
    for node, role in links:
        roles[node].add(role)
    found = [Branch(node, sorted(own)) for node, own in roles.items()]
    return sorted(found, key=lambda one: (not one.roles[0].gives_value, one.node.kind == "report", one.node))

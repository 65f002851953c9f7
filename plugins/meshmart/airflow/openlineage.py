"""What a task tells OpenLineage. Only Airflow's provider leads here, so nothing else needs its packages."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import Dataset
from openlineage.client.facet_v2 import DatasetFacet, documentation_dataset, schema_dataset
from openlineage.client.facet_v2 import column_lineage_dataset as column_lineage

from meshmart.connections.datasets import DatasetName, dataset_in
from meshmart.pages.catalogue import Catalogue
from meshmart.pages.store import Store
from meshmart.project.lineage import ROWS, Link, Node, Role
from meshmart.state.target import Target

Field = schema_dataset.SchemaDatasetFacetFields
_TRANSFORMATIONS = {
    Role.COPY: ("DIRECT", "IDENTITY"),
    Role.COMPUTED: ("DIRECT", "TRANSFORMATION"),
    Role.AGGREGATED: ("DIRECT", "AGGREGATION"),
    Role.JOIN: ("INDIRECT", "JOIN"),
    Role.FILTER: ("INDIRECT", "FILTER"),
    Role.QUARANTINE: ("INDIRECT", "FILTER"),
    Role.GROUPING: ("INDIRECT", "GROUP_BY"),
    Role.KEY: ("INDIRECT", "GROUP_BY"),
    Role.WINDOW: ("INDIRECT", "WINDOW"),
    Role.ORDER: ("INDIRECT", "SORT"),
    Role.VERSIONS: ("INDIRECT", "CONDITIONAL"),
}


def lineage_of(target: Target, written: Sequence[str], read: Iterable[str]) -> OperatorLineage:
    """The provider forks for this and gives it seconds, so the columns come from the pages and not the warehouse."""
    steps, store = target.project.steps, Store(target.project)
    written = [table for table in written if table in steps]
    inputs = {Node(name) for name in (*read, *(one for table in written for one in steps[table].upstream))}
    tables = {*written, *(node.table for node in inputs)}
    datasets = _Datasets(target, Catalogue(target.project, {name: store.table(name).columns for name in tables}))
    sources = [one for table in written if steps[table].layer == "ods" for one in datasets.sources_of(table)]
    return OperatorLineage(
        inputs=[*sources, *(datasets.table(node.table) for node in sorted(inputs) if node.table not in written)],
        outputs=[datasets.output(table) for table in written],
    )


class _Datasets:
    def __init__(self, target: Target, catalogue: Catalogue) -> None:
        self.target, self.catalogue, self.lineage = target, catalogue, catalogue.lineage

    def _name(self, node: Node) -> DatasetName:
        if node.kind == "source":
            return dataset_in(self.target.connections.location_of(node.connection), node.table)
        return self.target.engine.dataset(node.table)

    def _dataset(self, node: Node, fields: Iterable[Field], **facets: DatasetFacet) -> Dataset:
        schema = schema_dataset.SchemaDatasetFacet(fields=list(fields))
        return Dataset(**self._name(node)._asdict(), facets={"schema": schema, **facets})

    def sources_of(self, table: str) -> list[Dataset]:
        """With the columns that are read. Their types in the source are its own affair."""
        read = defaultdict[Node, dict[str, None]](dict)
        trace = self.lineage.of(table)
        for node in (link.node for links in trace.columns.values() for link in sorted(links)):
            read[node.whole][node.column] = None
        return [self._dataset(node, (Field(name=name) for name in columns)) for node, columns in read.items()]

    def table(self, table: str, **facets: DatasetFacet) -> Dataset:
        fields = (
            Field(name=name, type=type or None, description=self.lineage.description(table, name) or None)
            for name, type in self.catalogue.types_of(table).items()
        )
        if description := self.lineage.steps[table].description:
            facets["documentation"] = documentation_dataset.DocumentationDatasetFacet(description=description)
        return self._dataset(Node(table), fields, **facets)

    def output(self, table: str) -> Dataset:
        trace = self.lineage.of(table)
        inputs = {name: self._input_fields(table, links) for name, links in trace.columns.items()}
        fields = {name: column_lineage.Fields(inputFields=some) for name, some in inputs.items() if some}
        facet = column_lineage.ColumnLineageDatasetFacet(fields=fields, dataset=self._input_fields(table, trace.rows))
        return self.table(table, columnLineage=facet)

    def _input_fields(self, table: str, links: Iterable[Link]) -> list[column_lineage.InputField]:
        kinds = defaultdict[Node, set[tuple[str, str]]](set)
        for node, role in self.lineage.from_inputs(table, links):
            if node.column != ROWS and role in _TRANSFORMATIONS:
                kinds[node].add(_TRANSFORMATIONS[role])
        return [
            column_lineage.InputField(
                **self._name(node)._asdict(),
                field=node.column,
                transformations=[column_lineage.Transformation(type=type, subtype=how) for type, how in sorted(own)],
            )
            for node, own in sorted(kinds.items())
        ]

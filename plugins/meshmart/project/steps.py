"""The unit of work: one table, its declaration and its inputs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from meshmart.core.errors import DeclarationError
from meshmart.project.selects import Select, parse_mysql
from meshmart.project.tables import (
    FACT_FLAGS,
    Audit,
    Enrichment,
    SelectTable,
    SourceTable,
    Table,
    Validity,
    ZipperTable,
)
from meshmart.project.views import Views

CURRENT = "_current"
LAYERS = ("ods", "dw", "dm")
LAYER_OF = {"fact": "dw", "dimension": "dw", "calendar": "dw", "history": "dw", "mart": "dm"}


@dataclass(frozen=True)
class Step:
    """The work that keeps one table current. A zipper's declaration gives two: its landing and its history."""

    table: str
    kind: str
    file: str
    declaration: Table
    upstream: tuple[str, ...] = ()
    select: Select | None = None
    declared_views: Views = field(default_factory=Views, compare=False, repr=False)
    """The project's, which its audits may read."""

    @cached_property
    def audits(self) -> list[tuple[Audit, Select]]:
        """A zipper's belong to its history."""
        places = ((audit, f"{self.file}: audits.{at}") for at, audit in enumerate(self.declaration.audits))
        return [
            (audit, self.declared_views.expand(Select.of(place, parse_mysql(audit.wrong_rows, place))))
            for audit, place in places
            if self.kind != "zipper"
        ]

    @property
    def selects(self) -> list[Select]:
        """Its own, and its audits'."""
        return [*filter(None, [self.select]), *(select for _, select in self.audits)]

    @property
    def views(self) -> list[str]:
        """Those that it or its audits read, also through other views."""
        return list(dict.fromkeys(name for select in self.selects for name in select.views))

    @property
    def layer(self) -> str:
        return LAYER_OF.get(self.kind, "ods")

    @property
    def description(self) -> str:
        return self.declaration.description

    @property
    def source_table(self) -> str:
        assert isinstance(self.declaration, SourceTable)
        return self.declaration.source or default_source(self.table)

    @property
    def connection(self) -> str:
        assert isinstance(self.declaration, SourceTable)
        return self.declaration.connection

    @property
    def surrogate_key(self) -> str:
        assert isinstance(self.declaration, ZipperTable)
        return self.declaration.surrogate_key or default_surrogate_key(self.table)

    @property
    def validity(self) -> Validity | None:
        return self.declaration.valid if isinstance(self.declaration, SelectTable) else None

    @property
    def master_key(self) -> tuple[str, ...]:
        """What a fact looks its rows up by."""
        return tuple(name for name in self.declaration.key if not self.validity or name != self.validity.start)

    def taken_by(self, enrichment: Enrichment) -> dict[str, str]:
        """The fact's columns, and this master's that fill them. A zipper's surrogate key is the first."""
        if self.validity:
            return enrichment.take
        return {enrichment.surrogate_key or self.surrogate_key: self.surrogate_key} | enrichment.take

    @property
    def date_column(self) -> str | None:
        """The column by which changes to this table are tracked."""
        return "dt" if self.kind == "snapshot" else getattr(self.declaration, "date_column", None)

    @property
    def is_served(self) -> bool:
        return getattr(self.declaration, "serve", False)

    @property
    def never_null(self) -> set[str]:
        """Columns that no published row has NULL in."""
        table = self.declaration
        enforced = (check for check in table.checks if check.severity != "warn" and set(check.arguments) == {"column"})
        checked = (check.columns[0] for check in enforced if check.expect == "column_values_to_not_be_null")
        return {*table.key, *table.required, *checked, *(FACT_FLAGS if self.kind == "fact" else ())}

    def mistake(self, problem: object) -> DeclarationError:
        return DeclarationError(f"{self.file}: {problem}")


def default_source(table: str) -> str:
    return table.removeprefix("ods_")


def default_history(table: str) -> str:
    return "dw_" + default_source(table)


def default_surrogate_key(history: str) -> str:
    return history.removeprefix("dw_").removeprefix("dim_") + "_key"


def checkpoint_of(layer: str) -> str:
    return f"checkpoint_{layer}"


def with_inputs(steps: Mapping[str, Step], tables: Iterable[str]) -> dict[str, Step]:
    """These tables and all that they are built from, in the steps' order."""
    above = set(tables)
    for table in reversed(list(steps)):
        if table in above:
            above.update(steps[table].upstream)
    return {table: step for table, step in steps.items() if table in above}


def table_behind(name: str) -> str:
    """The table that a `_current` view shows; any other name as it is."""
    return name.removesuffix(CURRENT) if name.startswith("ods_") else name

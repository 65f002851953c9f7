"""Matches a source's columns with the declared and the stored ones."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from meshmart.core.column_names import free_name
from meshmart.core.column_types import DATE, TIMESTAMP, Columns, ColumnType, sized_key
from meshmart.core.errors import SourceError
from meshmart.loads.narrowing import is_narrowed
from meshmart.loads.shards import ShardPlan, plan_shards
from meshmart.loads.values import is_held_by
from meshmart.project.file_format import FileFormat
from meshmart.project.privacy import has_secrets
from meshmart.project.shards import ORIGIN
from meshmart.project.steps import Step
from meshmart.project.tables import SourceTable, Table, reserved_columns
from meshmart.sources.base import Layout
from meshmart.state.tables import Landed, LoadState

RENAMED_OR_GONE = (
    "If it was renamed, keep its name here and give the new one as `from:`, so that its history goes on. "
    "If it is gone for good, move it from `columns` to `omit`."
)


@dataclass(frozen=True)
class Plan:
    """The columns of one read."""

    columns: Columns
    landed: dict[str, Landed]
    present: tuple[str, ...]
    """The others land as NULL."""
    held: frozenset[str] = frozenset()
    """Numbers that need no look at how they are spelled."""
    exact: frozenset[str] = frozenset()
    """Numbers of which every digit counts."""
    coded: frozenset[str] = frozenset()
    """Integers among which a file has an id such as 0456."""
    shards: ShardPlan = field(default_factory=ShardPlan)

    @property
    def origin(self) -> str | None:
        """The column that says which shard a row is from, if the read is of shards."""
        named = (name for name in self.present if self.landed[name].source == ORIGIN)
        return next(named, None) if self.shards.after.known else None

    @property
    def sources(self) -> Columns:
        return {self.landed[name].source: self.columns[name] for name in self.present}


def declared_sources(table: Table) -> dict[str, str]:
    made = table.key if isinstance(table, SourceTable) and table.keyless else ()
    return {name: column.source or name for name, column in table.columns.items() if name not in made}


def file_format(table: SourceTable) -> FileFormat:
    """With its columns under the file's names for them."""
    return table.file.renamed(declared_sources(table))


def plan_columns(
    step: Step,
    state: LoadState,
    layout: Layout,
    stamp: datetime,
    *,
    seen_in: Callable[[str], ColumnType] | None = None,
    accept: bool = False,
) -> Plan:
    """`seen_in` looks at a file's values, where its header does not tell a date from a timestamp."""
    table = step.declaration
    assert isinstance(table, SourceTable)
    shards = plan_shards(step, state.shards, layout.shards, stamp, accept)
    offered = {column.name: column for column in layout.columns}
    sources, columns = declared_sources(table), table.types
    for name, source in sources.items():
        if source not in offered:
            raise SourceError(
                f"{step.source_table} has no column {source}, which {step.file} declares. ",
                layout.hint(source, may_quote=not has_secrets(step)),
                f" {RENAMED_OR_GONE}",
            )
        if columns[name].kind == "date or timestamp":
            if state.last_batch and name in state.columns:
                seen = state.columns[name]
            else:
                seen = seen_in(source) if seen_in else offered[source].type
            columns[name] = DATE if seen == DATE else TIMESTAMP
    for name, earlier in state.landed.items():
        if name not in sources and earlier.source not in sources.values():
            sources[name], columns[name] = earlier.source, state.columns[name]
    for source, column in offered.items():
        if source not in sources.values() and source not in table.omit:
            is_taken = source in columns or source in reserved_columns(table.kind)
            name = free_name(f"source_{source}" if is_taken else source, sources)
            sources[name], columns[name] = source, column.type
    landed, present = {}, []
    for name, source in sources.items():
        landed[name] = earlier = state.landed.get(name) or Landed(source=source)
        if name in table.omit or source in table.omit:
            continue
        if source in offered:
            if not accept and is_narrowed(earlier.native, offered[source].native):
                raise SourceError(
                    f"The type of {step.source_table}.{source} was narrowed from {earlier.native} to "
                    f"{offered[source].native}, which may have cut its values. Nothing was landed. "
                    f"If that is right, accept it with `meshmart run --accept {step.table}` or in the trigger form."
                )
            first_seen = min(stamp, earlier.first_seen or stamp)
            landed[name] = Landed(source=source, native=offered[source].native, first_seen=first_seen)
            landed[name].proofs = earlier.proofs if earlier.source == source else []
            present.append(name)
        elif earlier.first_seen and earlier.first_seen < stamp:
            raise SourceError(
                f"{step.source_table} no longer has the column {source}. Nothing was landed. "
                f"If it was renamed, declare `{name}: {{type: {columns[name]}, from: NEW_NAME}}` under `columns` in "
                f"{step.file}, and its history goes on. If it is gone for good, list it under `omit` there."
            )
    held = frozenset(name for name in present if is_held_by(columns[name], offered[sources[name]]))
    exact = frozenset(name for name in present if offered[sources[name]].is_exact)
    return Plan(sized_key(columns, table.key), landed, tuple(present), held, exact, shards=shards)

"""What is remembered of each table, by its kind. It is stored as JSON in meta_table."""

from collections.abc import Mapping, Set
from datetime import datetime
from typing import Annotated, Any, Self, TypeVar

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, SerializeAsAny

from meshmart.core.column_types import Columns
from meshmart.project.tables import Type, is_loaded, keeps_changes
from meshmart.state.watermark import Watermark
from meshmart.state.wrong_rows import WrongRows

State = TypeVar("State", bound="TableState")


class Proof(BaseModel):
    """What a column's values in one export have shown, as an option under `file:`."""

    option: str
    value: str
    digest: str


class Landed(BaseModel):
    """Where an ODS column comes from."""

    source: str
    native: str = ""
    first_seen: datetime | None = None
    proofs: list[Proof] = []


class Provenance(BaseModel):
    """Where an ODS table's rows come from."""

    connection: str
    place: str
    table: str


class Folder(BaseModel):
    """Where a table's exports were last read, and by which project."""

    project: str
    exports: str


class Shard(BaseModel):
    name: str
    first_seen: datetime
    differing: dict[str, str | None] = {}
    """Its own type for each column in which it is not like the others. None for a column that it lacks."""
    is_kept: bool = False
    """Whether it is missing from the source, and its rows stay."""


class Shards(BaseModel):
    """The source tables that an ODS table was last read from, where its source is a pattern."""

    known: dict[str, Shard] = {}
    """By origin."""
    types: dict[str, str] = {}
    read_at: datetime = datetime.min

    @property
    def present(self) -> list[str]:
        return [origin for origin, shard in self.known.items() if not shard.is_kept]

    @property
    def kept(self) -> list[str]:
        return [origin for origin, shard in self.known.items() if shard.is_kept]

    def types_of(self, origin: str) -> dict[str, str]:
        if not (shard := self.known.get(origin)) or shard.is_kept:
            return {}
        return {name: type for name, type in {**self.types, **shard.differing}.items() if type is not None}


class Reshaping(BaseModel):
    """Saved before an ODS table is swapped for one with other columns, which cannot commit with its state."""

    before: list[str]
    """The stored columns, as the engine describes them. While they are these, the swap has not happened."""
    after: Annotated[SerializeAsAny["LoadState"], BeforeValidator(lambda fields: typed_state(fields))]


class Flagged(BaseModel, frozen=True):
    """How many of a fact's rows have each of its flags."""

    archived: int = 0
    assumed: int = 0
    placeholder: int = 0

    def __str__(self) -> str:
        counts = {"archived": self.archived, "assumed": self.assumed, "on a placeholder": self.placeholder}
        return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


class FailedCheck(BaseModel, frozen=True):
    """Without what it observed, which may be personal."""

    name: str
    rows: int
    blocks: bool
    sample: WrongRows | None = None
    keys: list[str] = []
    """Digests of the keys of its first rows, those of the sample first. They tell when a batch corrects one."""

    @property
    def has_lost_its_rows(self) -> bool:
        """Whether all of its sample have been corrected, and others may be left."""
        return bool(self.sample and not self.sample.rows)

    def masked_for(self, personal: Mapping[str, Set[str]]) -> Self:
        """Its rows go once a further column of their tables is marked personal."""
        return (
            self if not self.sample or self.sample.is_masked_for(personal) else self.model_copy(update={"sample": None})
        )

    def __str__(self) -> str:
        return f'the check "{self.name}" failed' + (
            f" on {self.rows:,} row{'s' * (self.rows > 1)}" if self.rows else ""
        )


class Declared(BaseModel, frozen=True):
    """How a table was declared when a step last went well."""

    fingerprint: str
    digests: dict[str, str]
    """By field."""
    hidden: list[str]
    """The columns whose values could not be shown."""


class TableState(BaseModel):
    """What every table has, and a layer's checkpoint."""

    kind: str = ""
    key: list[str] = []
    columns: dict[str, Type] = {}
    fingerprint: str = ""
    """Of all that defines the table's rows. Empty while the table is being replaced."""
    last_batch: int = 0
    """The last batch that changed rows."""
    last_rewrite: int = 0
    """The last batch whose changes cannot be found by batch number, so that readers must compare everything."""
    used: dict[str, int] = {}
    """For each upstream table, the last batch that this one has taken in."""
    failed: dict[str, list[FailedCheck]] = {}
    """By table: the warnings that stand in it or, for a checkpoint, what failed when it last audited the table."""
    personal: list[str] | None = None
    """The columns that were personal when the table was last written. None before format 3."""
    counted: tuple[int, int] = (0, 0)
    """A `last_batch`, and the number of stored rows after it. Steps keep it up by what they add and remove."""
    declared: Declared | None = None
    former_names: list[str] = Field(default=[], exclude_if=lambda names: not names)
    """Those that `rename` has taken from it, the latest last."""
    commented: str = Field(default="", exclude_if=lambda digest: not digest)
    """A digest of the comments that the stored table was last given."""

    @property
    def rows(self) -> int | None:
        """None after a write that did not say how many rows it left."""
        return self.counted[1] if self.counted[0] == self.last_batch else None

    @property
    def native_types(self) -> Mapping[str, str]:
        return {}

    def drop_unmasked_rows(self, personal: Mapping[str, Set[str]]) -> bool:
        """Of its failed checks. Returns whether it had any."""
        before = self.failed
        self.failed = {table: [check.masked_for(personal) for check in checks] for table, checks in before.items()}
        return self.failed != before

    def as_type(self, type: type[State]) -> State:
        """A table that is new, or was of another kind, has the defaults for what it lacks."""
        return self if isinstance(self, type) else type.model_validate(self.model_dump())

    def in_doubt(self, kind: str) -> Self:
        """While the table is replaced: it is meshmart's own, and nothing is known of its rows."""
        of_rows = {"key", "columns", "fingerprint", "last_batch", "landed", "last_stamp", "counted", "commented"}
        of_reads = {"cursor", "checksum", "position", "watermark", "needs_full_read"}
        return self.model_validate(self.model_dump(exclude=of_rows | of_reads) | {"kind": kind})


class LoadState(TableState):
    """Of an ODS table."""

    landed: dict[str, Landed] = {}
    timezone: str = ""
    watermark: Watermark = Field(default=Watermark(), validation_alias=AliasChoices("watermark", "watch"))
    forgets_by: list[list[str]] = []
    """The sets of source columns by which people were forgotten."""
    provenance: Provenance | None = None
    shards: Shards = Field(default=Shards(), exclude_if=lambda shards: not shards.known)
    folder: Folder | None = None
    file_size: int | None = None
    """In bytes, of the undated export when it was last read."""
    project: str = ""
    """While the table is declared: the folder of the project that last loaded the warehouse."""
    storage: str = ""
    """The storage that a load last named, which `forget` must reach too."""
    has_view: bool = False
    is_view_stale: bool = False
    reshaping: Reshaping | None = None
    blocked: dict[str, int] = {}
    """By origin, the batch of each read that is still blocked."""

    @property
    def native_types(self) -> Mapping[str, str]:
        return {name: landed.native for name, landed in self.landed.items()}

    def restart(self) -> None:
        """Makes the table's next read a whole one, once its ranges are deleted too."""


class ChangesState(LoadState):
    """Of an ODS table that holds changes by key."""

    cursor: str | None = None
    checksum: str | None = None
    """Of the whole source table, if ODS is known to hold just that."""
    position: str | None = None
    """The place in the source's binlog up to which ODS has its changes."""
    needs_full_read: bool = Field(default=False, validation_alias=AliasChoices("needs_full_read", "is_doubtful"))
    """Whether the binlog has shown a change that it does not spell out."""
    last_stamp: datetime | None = None
    """No ODS row is stamped later."""

    def restart(self) -> None:
        self.cursor = self.checksum = self.position = None


class Definition(BaseModel):
    """What decides a table's rows, part by part."""

    declared: dict[str, str]
    timezone: str
    select: str
    views: dict[str, str]


class BuildState(TableState):
    """Of a DW or DM table."""

    last_audit: int = 0
    """The last batch that the built-in audits judged with all of the table's rows, before it was published."""
    audited_rows: int = 0
    """How many those were."""
    last_loss: dict[str, int] | None = None
    """By column, the last batch that removed a row or changed that column in one. None where that was not recorded."""
    is_last_copy: bool = Field(default=False, exclude_if=lambda is_last: not is_last)
    """Whether an ODS table that its rows came from has been dropped."""
    definition: Definition | None = None
    last_restatement: int = 0
    """The last batch that restated rows."""
    recorded_ahead: int | None = None
    """While the table is replaced: the number under which that batch's restatement is on record already."""


class FactState(BuildState):
    flagged: Flagged = Flagged()


def state_type(kind: str) -> type[TableState]:
    if is_loaded(kind):
        return ChangesState if keeps_changes(kind) else LoadState
    return {"fact": FactState, "checkpoint": TableState}.get(kind, BuildState)


def typed_state(fields: Any) -> TableState:
    return fields if isinstance(fields, TableState) else state_type(fields["kind"]).model_validate(fields)


def states_of(type: type[State], states: Mapping[str, TableState]) -> dict[str, State]:
    return {table: state for table, state in states.items() if isinstance(state, type)}


def stored_columns(states: Mapping[str, TableState]) -> dict[str, Columns]:
    return {table: state.columns for table, state in states.items() if state.columns}


def landings_of(table: str, states: Mapping[str, TableState]) -> set[str]:
    """The ODS tables that a stored table was last built from."""
    reached = [table]
    for name in reached:
        reached += [used for used in (states[name].used if name in states else ()) if used not in reached]
    return {name for name in reached if name.startswith("ods_")}

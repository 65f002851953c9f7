"""include/tables/<table>.yaml: the fields of each kind of table."""

from collections.abc import Iterable
from datetime import date
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    computed_field,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from meshmart.core.column_types import Columns, ColumnType
from meshmart.core.suggestions import suggestion
from meshmart.project.collations import COLLATION
from meshmart.project.documents import Document, Name, Names
from meshmart.project.file_format import FileFormat
from meshmart.project.settings import DAILY_FLOW, MAIN_SOURCE, BadRows, Word, Zone
from meshmart.project.shards import ORIGIN, ShardRules, is_pattern

Severity = Literal["warn", "quarantine", "block"]
Type = Annotated[
    ColumnType,
    PlainValidator(lambda spelling: ColumnType.parse(str(spelling)), json_schema_input_type=str),
    PlainSerializer(str),
]
# Left out of dumps, and so of fingerprints: serving a table changes none of its rows.
Serve = Annotated[bool, Field(exclude=True)]
Collation = Annotated[str, Field(pattern=COLLATION)]
VALIDITY = ("valid_from", "valid_to", "start_date", "end_date")
ROW_KEY = "row_key"
"""The key that is made for the rows of a `keyless` table."""
SURE_SPAN = ("_sure_from", "_sure_to")
"""In a zipper's history: the half-open span in which a version is known to have held."""


def reserved_columns(kind: str) -> tuple[str, ...]:
    """Names that meshmart's own columns take in a source table."""
    own = {"snapshot": ("dt",), "zipper": (*VALIDITY, *SURE_SPAN)}
    return ("_stamp", "_op", "_batch", "_row", "_line", "_problem", "_key", "_given", "_changed_at", *own.get(kind, ()))


class Column(Document):
    type: Type | None = None
    source: Annotated[str, BeforeValidator(lambda name: str(name).strip().lower())] | None = Field(None, alias="from")
    required: bool = False
    personal: bool = False
    # Left out of dumps, and so of fingerprints: it changes no row.
    description: Annotated[str, Field(exclude=True)] = ""


class Check(Document):
    """A Great Expectations expectation. Fields other than these are its arguments."""

    model_config = ConfigDict(extra="allow")

    expect: Annotated[str, BeforeValidator(lambda name: str(name).removeprefix("expect_"))]
    severity: Severity = Field("block", alias="else")
    scope: Literal["table", "batch"] = "table"

    @computed_field
    def revision(self) -> int:
        """Part of fingerprints. Raise it when verdicts change, so that checked tables are judged again."""
        return 2

    @property
    def arguments(self) -> dict[str, Any]:
        arguments = dict(self.model_extra or {})
        for field in {"column", "column_A", "column_B"} & arguments.keys():
            arguments[field] = str(arguments[field]).lower()
        if isinstance(arguments.get("column_list"), list):
            arguments["column_list"] = [str(name).lower() for name in arguments["column_list"]]
        return arguments

    @property
    def columns(self) -> list[str]:
        arguments = self.arguments
        single = [arguments[field] for field in ("column", "column_A", "column_B") if field in arguments]
        return single + list(arguments.get("column_list") or ())

    @property
    def name(self) -> str:
        shown = [f"{name}={value}" for name, value in self.arguments.items() if not name.startswith("column")]
        return f"{self.expect}({', '.join(self.columns + shown)})"


class Audit(Document):
    name: str
    wrong_rows: str
    """A SELECT over this table's layer and those before it."""
    severity: Literal["warn", "block"] = Field("block", alias="else")


class Table(Document):
    description: str = ""
    key: Names = ()
    columns: dict[Name, Annotated[Column, BeforeValidator(lambda c: {"type": c} if isinstance(c, str) else c)]] = {}
    checks: tuple[Check, ...] = ()
    audits: tuple[Audit, ...] = ()
    bad_rows: BadRows | None = None
    only_described: SkipJsonSchema[Annotated[dict[Name, str], Field(exclude=True)]] = {}
    """The entries of `columns` that have nothing but a description. There they would change the fingerprint."""

    @model_validator(mode="before")
    @classmethod
    def _with_descriptions_apart(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or not isinstance(columns := fields.get("columns"), dict):
            return fields
        alone = {
            name: one.get("description") for name, one in columns.items() if isinstance(one, dict) and len(one) == 1
        }
        apart = {name: text for name, text in alone.items() if isinstance(text, str)}
        kept = {name: one for name, one in columns.items() if name not in apart}
        return fields | {"columns": kept, "only_described": apart} if apart else fields

    @property
    def descriptions(self) -> dict[str, str]:
        """By column, as declared here."""
        return {name: one.description for name, one in self.columns.items() if one.description} | self.only_described

    @property
    def types(self) -> Columns:
        return {name: column.type for name, column in self.columns.items() if column.type}

    @property
    def required(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.required and name not in self.key]


def check_columns(field: str, wanted: Iterable[str], known: Iterable[str]) -> None:
    names = list(known)
    for name in wanted:
        if name not in names:
            raise ValueError(f"{field}: there is no column {name}. {suggestion(name, names)}")


class SourceTable(Table):
    kind: Literal["full", "snapshot", "incremental", "zipper"]
    source: str | None = None
    connection: Word = MAIN_SOURCE
    flow: Word = DAILY_FLOW
    timezone: Zone | None = None
    file: FileFormat = FileFormat()
    omit: Names = ()
    # Left out of dumps, and so of fingerprints: it changes no landed row.
    collations: Annotated[dict[Name, Collation], Field(exclude=True)] = {}
    # Likewise: each read compares the shards with those of the last.
    shards: Annotated[ShardRules, Field(exclude=True)] = ShardRules()
    max_shrink: float = Field(0.5, ge=0, le=1)
    keyless: bool = Field(False, strict=True, exclude_if=lambda keyless: not keyless)
    serve: Serve = False

    @property
    def source_key(self) -> Names:
        """The part of the key that the source has."""
        return () if self.keyless else self.key

    @model_validator(mode="before")
    @classmethod
    def _with_its_row_key(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        if fields.get("keyless") is not True:
            is_misspelled = get_close_matches("key", map(str, fields.keys() - cls.model_fields.keys()))
            if fields.get("kind") == "incremental" and "key" not in fields and not is_misspelled:
                raise ValueError("key: missing. Add this field, or `keyless: true` if no columns identify a row")
            return fields
        if fields.get("kind") != "incremental":
            raise ValueError("keyless: only an incremental table takes this. A full table or a snapshot needs no key")
        for field in {"key", "cursor"} & fields.keys():
            raise ValueError(f"{field}: a keyless table has none, and is always read whole. Remove one of the two")
        if not isinstance(columns := fields.get("columns"), dict) or not columns:
            return fields | {"key": [ROW_KEY]}
        if ROW_KEY in (str(name).lower() for name in columns):
            raise ValueError(f"columns.{ROW_KEY}: the name is taken. Rename it: `new_name: {{from: {ROW_KEY}, …}}`")
        return fields | {"key": [ROW_KEY], "columns": {ROW_KEY: "varchar(48)"} | columns}

    @property
    def origin(self) -> str | None:
        """The column that says which shard a row is from. None for a table that is not read in shards."""
        named = (name for name, column in self.columns.items() if (column.source or name) == ORIGIN)
        return next(named, ORIGIN) if is_pattern(self.source) else None

    @property
    def leading_key(self) -> str | None:
        """The first column of the key that is not the origin."""
        return next((name for name in self.key if name != self.origin), None)

    @model_validator(mode="after")
    def _has_its_shards(self) -> Self:
        self.shards.verify(self.source)
        if self.origin and ORIGIN in self.omit:
            raise ValueError(f"omit: {ORIGIN} always lands, to tell which rows a missing shard had. Remove it there")
        if self.shards.keep and not keeps_changes(self.kind):
            raise ValueError("shards.keep: only an incremental table or a zipper keeps rows that its source has lost")
        origin = self.columns.get(self.origin or "")
        if self.shards.keep and self.keyless and (not origin or origin.personal):
            raise ValueError(
                f"shards.keep: only the origin tells equal rows of two shards apart. Declare {ORIGIN} under `columns`, "
                "and not as personal"
            )
        return self

    @model_validator(mode="after")
    def _is_served_only_as_a_copy(self) -> Self:
        if self.serve and self.kind != "full":
            raise ValueError("serve: only a full table, a dimension or a mart is served. Serve a mart that reads this")
        return self

    @model_validator(mode="after")
    def _names_its_columns(self) -> Self:
        if not self.columns:
            raise ValueError("columns: missing. List them as `name: type`, or let `meshmart add` write this file")
        own = [name for name in reserved_columns(self.kind) if not name.startswith("_")]
        own.append(getattr(self, "surrogate_key", ""))
        for name in self.only_described:
            # A zipper's usual surrogate key is named after its history, whose build checks the rest.
            if name not in own and not (self.kind == "zipper" and name.endswith("_key")):
                hint = suggestion(name, self.columns)
                raise ValueError(f"columns: there is no column {name}. {hint} To declare it, add its type")
        check_columns("key", self.key, self.columns)
        check_columns("collations", self.collations, self.columns)
        headings = [column.source for column in self.columns.values() if column.source]
        for option, values in self.file.by_column.items():
            check_columns(f"file.{option}", values, [*self.columns, *headings])
        for name, column in self.columns.items():
            if column.type is None:
                raise ValueError(f"columns.{name}.type: missing. Add this field")
            if name in reserved_columns(self.kind):
                raise ValueError(f"columns.{name}: the name is taken. Rename it: `new_name: {{type: …, from: {name}}}`")
            if name in self.collations and column.type.kind != "text":
                raise ValueError(f"collations: {name} is {column.type}, and only text has a collation. Remove it there")
            if name in self.omit:
                raise ValueError(f"omit: {name} is also under columns. Remove it there")
        return self


class SnapshotTable(SourceTable):
    keep_days: int | None = Field(None, ge=1)


class RollingWindow(Document):
    """Each export holds all the rows of so many days, up to its latest."""

    column: Name
    days: int = Field(ge=1, le=36_500)


class ChangingTable(SourceTable):
    """A table whose ODS holds changes by key."""

    key: Names = Field(min_length=1)
    cursor: Name | None = None
    exports: Literal["whole", "changes", "window"] = "whole"
    window: RollingWindow | None = None

    @model_validator(mode="after")
    def _knows_its_window(self) -> Self:
        if (self.exports == "window") != bool(self.window):
            raise ValueError("window: `exports: window` and `window: {column: sold_on, days: 3}` go together")
        if self.window:
            check_columns("window.column", [self.window.column], self.columns)
            if not self.types[self.window.column].is_time:
                raise ValueError(f"window.column: {self.window.column} must be a date or a timestamp")
        return self

    @model_validator(mode="after")
    def _has_its_cursor(self) -> Self:
        check_columns("cursor", filter(None, [self.cursor]), self.columns)
        return self


class Validity(Document):
    """The columns that say when a row holds. Without an end, it does until its key's next row begins."""

    start: Name = Field(alias="from")
    through: Name | None = None
    """The last day or time at which it holds."""
    before: Name | None = None
    """The first at which it no longer does."""

    @property
    def columns(self) -> list[str]:
        return list(filter(None, (self.start, self.through, self.before)))

    @model_validator(mode="after")
    def _has_one_end(self) -> Self:
        if self.through and self.before:
            raise ValueError("give either through or before, not both")
        return self


class Imported(Validity):
    """A `full` table with the versions that another warehouse kept, under the zipper's column names."""

    table: Name
    lacks: Names = ()
    """Tracked columns that it does not have. They are NULL in its versions."""


class ZipperTable(ChangingTable):
    history: Name | None = None
    surrogate_key: Name | None = None
    modified_at: Name | None = None
    track: Names = ()
    ignore: Names = ()
    imported: Imported | None = Field(None, alias="import", exclude=True)

    def tracked(self, columns: Iterable[str]) -> list[str]:
        untracked = {*self.key, *self.ignore, self.modified_at, self.cursor}
        return [name for name in columns if (name in self.track if self.track else name not in untracked)]

    @model_validator(mode="after")
    def _tracks_known_columns(self) -> Self:
        check_columns("track", self.track, self.columns)
        check_columns("ignore", self.ignore, self.columns)
        if self.track and self.ignore:
            raise ValueError("track: give either track or ignore, not both")
        if self.modified_at:
            check_columns("modified_at", [self.modified_at], self.columns)
            if self.types[self.modified_at].kind != "timestamp":
                raise ValueError(f"modified_at: {self.modified_at} must be a timestamp")
        return self


class Enrichment(Document):
    master: Name
    by: Names
    take: Annotated[
        dict[Name, Name],
        BeforeValidator(lambda take: {name: name for name in take} if isinstance(take, list) else take),
    ] = {}
    surrogate_key: Name | None = None
    optional: bool = Field(False, exclude_if=lambda optional: not optional)
    """A NULL in `by` then means that the fact has no such master, as a guest is no customer."""


_LONGEST_VOID_DAYS = 365_000
"""Any more mean the same, and leave no room for arithmetic on dates."""

FACT_FLAGS = ("is_assumed", "is_placeholder", "is_archived")


class FactTable(Table):
    kind: Literal["fact"]
    key: Names = Field(min_length=1)
    stream: str
    event_time: Name
    date_column: Name = "event_date"
    void_days: Annotated[int, Field(ge=0), AfterValidator(lambda days: min(days, _LONGEST_VOID_DAYS))] | None = None
    """A row that the source deletes more than this many days after its date stays, as archived."""
    purge_hours: float = Field(0, ge=0, le=24 * 366)
    """Joined rows that are deleted up to so long before an archived fact's row were purged with it."""
    outages: dict[Annotated[date, PlainSerializer(str)], Literal["voided", "purged"]] = {}
    """By the day that found them, what became of rows that may have been deleted on either side of `void_days`."""
    enrich: tuple[Enrichment, ...] = ()
    measures: dict[Name, str] = {}


class SelectTable(Table):
    kind: Literal["dimension", "mart"]
    select: str | None = None
    date_column: Name | None = None
    indexes: tuple[Names, ...] = ()
    joins_change_rows: Annotated[bool, Field(exclude=True)] = False
    """Its joins are meant to multiply or drop rows, so that its sums need not add up to those of its input."""
    serve: Serve = False
    valid: Validity | None = Field(None, exclude_if=lambda valid: valid is None)

    @model_validator(mode="after")
    def _has_a_row_for_each_start(self) -> Self:
        if self.valid and (self.valid.start not in self.key or len(self.key) < 2):
            raise ValueError(f"key: list the columns that a fact looks a row up by, and then {self.valid.start}")
        return self


class CalendarTable(Table):
    kind: Literal["calendar"]
    covers: Names = Field(min_length=1)


KINDS: dict[str, type[Table]] = {
    "full": SourceTable,
    "snapshot": SnapshotTable,
    "incremental": ChangingTable,
    "zipper": ZipperTable,
    "fact": FactTable,
    "dimension": SelectTable,
    "mart": SelectTable,
    "calendar": CalendarTable,
}


def is_loaded(kind: str) -> bool:
    """Whether a table of this kind is in ODS."""
    return issubclass(KINDS.get(kind, Table), SourceTable)


def keeps_changes(kind: str) -> bool:
    """Whether its ODS table holds changes by key, and so has a `_current` view."""
    return issubclass(KINDS.get(kind, Table), ChangingTable)

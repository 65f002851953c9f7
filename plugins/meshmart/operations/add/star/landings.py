"""Proposes each table's declaration in ODS, or finds the one that it has."""

from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from meshmart.core.column_names import free_name, plain_name
from meshmart.core.column_types import TIMESTAMP
from meshmart.loads.drift import declared_sources
from meshmart.operations.add import sensitive
from meshmart.operations.add.declaration import declared_fields, declared_names
from meshmart.operations.add.proposal import Proposal, Wishes
from meshmart.operations.add.star import meanings
from meshmart.operations.add.star.events import is_link, numbers_of
from meshmart.operations.add.star.names import free_stem, stem_of
from meshmart.operations.add.star.schema import Landing, Table
from meshmart.project.documents import parse
from meshmart.project.graph import Project
from meshmart.project.tables import KINDS, SourceTable, keeps_changes


def existing_landing(project: Project, connection: str, table: Table) -> Landing | None:
    called = {table.name.lower(), f"{table.clause.schema}.{table.clause.name}".lower()}
    for step in project.steps.values():
        declared = step.declaration
        if step.layer == "ods" and step.connection == connection and step.source_table.lower() in called:
            assert isinstance(declared, SourceTable)
            names = {source: name for name, source in declared_sources(declared).items() if source in table.types}
            histories = (one for one in project.steps.values() if one.kind == "history" and one.file == step.file)
            history = [name for one in histories for name in (one.table, one.surrogate_key)]
            return Landing(step.table, declared, names, *history)
    return None


def pattern_reading(project: Project, connection: str, database: str | None, table: Table) -> str | None:
    """The declared table that has this one among its shards."""
    steps = (step for step in project.steps.values() if step.layer == "ods" and step.connection == connection)
    patterns = {step.table: step.source_table.lower() for step in steps if "*" in step.source_table}
    names = (table.name.lower(), f"{database}.{table.name}".lower())
    return next((one for one, pattern in patterns.items() for name in names if fnmatchcase(name, pattern)), None)


def load_kind(table: Table, is_event: bool, is_referred_to: bool) -> str:
    if is_event:
        return "incremental"
    if not table.key or not set(table.key).isdisjoint(secret_columns(table)) or (is_link(table) and not is_referred_to):
        return "full"
    return "zipper" if is_referred_to or meanings.is_master(table.title) else "incremental"


def _in_words(table: Table) -> Proposal:
    types = {table.words[name]: type for name, type in table.types.items()}
    return Proposal(types, [], None, with_emails={table.words[name] for name in table.proposal.with_emails})


def secret_columns(table: Table) -> list[str]:
    """The time at which a password was changed is no secret, and neither is the id of a token."""
    found = set(sensitive.secret_columns(_in_words(table)))
    return [
        name
        for name, words in table.words.items()
        if (words in found or meanings.SECRET.search(words))
        and not table.types[name].is_time
        and not (table.types[name].is_number and name in (*table.key, *table.referring, *numbers_of(table)))
    ]


def personal_columns(table: Table) -> set[str]:
    """A numeric id only points to a person, and a bare `name` is a person's only where a table may be of people."""
    found = set(sensitive.personal_columns(table.title, _in_words(table)))
    if not meanings.PEOPLE.search(table.entity) and (found == {"name"} or meanings.is_master(table.title)):
        found -= {"name"}
    ids = {name for name, type in table.types.items() if type.is_number and table.words[name].endswith("id")}
    named = {name for name, words in table.words.items() if words in found or meanings.PERSONAL.search(words)}
    return named - ids - {name for name in (*table.key, *table.referring) if table.types[name].is_number}


def _cursor(table: Table, columns: Collection[str]) -> str | None:
    times = [name for name in columns if table.types[name] == TIMESTAMP and name not in table.key]
    named = [name for name in times if meanings.is_row_change_time(table.words[name])]
    return next((name for name in (*table.proposal.stamped, *named) if name in times), None)


def _names(table: Table, columns: Collection[str], wishes: Wishes) -> dict[str, str]:
    """A name that SQL could only give in quotes gets a plain one."""
    names = {name: name for name in columns if name == plain_name(name)}
    for name in columns:
        if name not in names:
            names[name] = free_name(table.words[name], names.values())
    return declared_names(Proposal({name: table.types[name] for name in columns}, [], None, names), wishes)


def propose_landing(table: Table, wishes: Wishes, taken: set[str]) -> tuple[Landing, dict[str, Any]] | None:
    """With the fields of its file. None if no column is left to load."""
    secret = secret_columns(table)
    opaque = [name for name in table.types if name in table.opaque - {*table.key, *table.referring, *secret}]
    if not (types := {name: type for name, type in table.types.items() if name not in (*secret, *opaque)}):
        return None
    key = list(table.key) if types.keys() >= set(table.key) else []
    kind, wishes = wishes.kind, replace(wishes, keyless=keeps_changes(wishes.kind) and not key)
    proposal = replace(
        table.proposal,
        types=types,
        key=key,
        cursor=_cursor(table, types) if key and keeps_changes(kind) else None,
        stamped=[name for name in table.proposal.stamped if name in types and name not in key],
        collations={name: one for name, one in table.proposal.collations.items() if name in types},
    )
    stem = free_stem(stem_of(table.name), ["ods_{}", *["dw_dim_{}"] * (kind == "zipper")], taken)
    names = _names(table, types, wishes)
    fields = declared_fields(f"ods_{stem}", wishes, proposal, names)
    columns, history = fields.pop("columns"), []
    if kind == "zipper":
        history = [f"dw_dim_{stem}", fields.get("surrogate_key", f"{stem}_key")]
        fields["history"] = history[0]
    times = [table.words[name] for name, type in types.items() if type == TIMESTAMP]
    if times and all(map(meanings.IN_UTC.search, times)):
        fields["timezone"] = "UTC"
        table.notes.append("its times are taken to be in UTC, by their names")
    if not table.rows:
        fields["max_shrink"] = 1
        table.notes.append("it is empty, so `max_shrink: 1` lets an empty read through. Remove that once it has rows")
    if secret or opaque:
        fields["omit"] = [*secret, *opaque]
    marked = personal_columns(table) | _copies_of_personal_keys(table)
    personal = [name for column, name in names.items() if column in marked]
    for name in personal:
        options = {"type": columns[name]} if isinstance(columns[name], str) else columns[name]
        columns[name] = options | {"personal": True}
    fields["columns"] = columns
    said = {"left out as secret": secret, "left out as binary or spatial": opaque, "personal": personal}
    table.notes += [f"{what}: {', '.join(some)}" for what, some in said.items() if some]
    declaration = parse(KINDS[kind], fields, table.name)
    assert isinstance(declaration, SourceTable)
    return Landing(f"ods_{stem}", declaration, names, *history), fields


def _copies_of_personal_keys(table: Table) -> set[str]:
    return {
        ours
        for reference in table.references
        for ours, theirs in zip(reference.columns, reference.parent.key, strict=True)
        if theirs in personal_columns(reference.parent)
    }

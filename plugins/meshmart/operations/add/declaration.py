"""Turns a source's proposal into a table's YAML file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from meshmart.core.column_names import free_name
from meshmart.core.column_types import TIMESTAMP, Columns
from meshmart.core.errors import MeshmartError, SourceError, quoting
from meshmart.operations.add import sensitive
from meshmart.operations.add.proposal import Proposal, Wishes, proposal_of
from meshmart.project.documents import parse
from meshmart.project.graph import TABLES_FOLDER, Project
from meshmart.project.settings import DAILY_FLOW, MAIN_SOURCE
from meshmart.project.tables import KINDS, ROW_KEY, keeps_changes, reserved_columns
from meshmart.sources import source_at
from meshmart.state.target import Target


@dataclass(frozen=True)
class Added:
    path: Path
    preview: str
    """The columns with their types and, from a file, their first values."""
    notes: Sequence[str]


# Until the table is declared, nothing says that its rows are not personal.
@quoting(is_allowed=False)
def add_table(target: Target, wishes: Wishes) -> Added:
    project, table, name = target.project, wishes.table, _table_name(wishes.table)
    if name in project.steps and project.steps[name].connection != wishes.connection:
        name = _table_name(f"{wishes.connection}_{table}")
    if project.declares(name):
        raise MeshmartError(f"{name} is declared already, in {project.tables[name].file}. Edit that file.")
    if wishes.cursor and not keeps_changes(wishes.kind):
        raise MeshmartError(f"A {wishes.kind} table is always read whole, so it takes no --cursor.")
    key, cursor = [part.strip().lower() for part in wishes.key], wishes.cursor and wishes.cursor.strip().lower()
    source = source_at(target.connections.location_of(wishes.connection))
    proposal = proposal_of(source, replace(wishes, key=key, cursor=cursor))
    if keeps_changes(wishes.kind) and not (proposal.key or wishes.keyless):
        otherwise = ", or give --keyless if there are none" * (wishes.kind == "incremental")
        raise SourceError(f"{table} has no primary key. Name the columns that identify a row with --key{otherwise}.")
    names = declared_names(proposal, wishes)
    path = _write(project, name, declared_fields(name, wishes, proposal, names))
    notes = [*proposal.notes, *sensitive.warnings(table, proposal, names)]
    return Added(path, sensitive.preview(table, proposal, names), notes)


def _table_name(source_table: str) -> str:
    return "ods_" + re.sub(r"_?\*[\W_]*|\W+", "_", source_table.lower()).strip("_")[:48]


def declared_names(proposal: Proposal, wishes: Wishes) -> dict[str, str]:
    reserved = (*reserved_columns(wishes.kind), *[ROW_KEY] * wishes.keyless)
    names = {column: proposal.names.get(column, column) for column in proposal.types}
    for column, name in names.items():
        if name in reserved:
            names[column] = free_name(f"source_{name}", names.values())
    return names


def _modified_at(stamped: Sequence[str], cursor: str | None, types: Columns) -> str | None:
    """A column that the server sets goes before a cursor that the application does."""
    candidates = [cursor] if cursor in stamped else [*stamped, cursor]
    return next((name for name in candidates if name and types[name] == TIMESTAMP), None)


def declared_fields(name: str, wishes: Wishes, proposal: Proposal, names: Mapping[str, str]) -> dict[str, Any]:
    fields: dict[str, Any] = {"kind": wishes.kind}
    if proposal.description:
        fields["description"] = proposal.description
    fields["source"] = wishes.table
    if wishes.connection != MAIN_SOURCE:
        fields["connection"] = wishes.connection
    if wishes.flow != DAILY_FLOW:
        fields["flow"] = wishes.flow
    if proposal.key:
        fields["key"] = [names[column] for column in proposal.key]
    if wishes.keyless:
        fields["keyless"] = True
    if proposal.cursor:
        fields["cursor"] = names[proposal.cursor]
    if wishes.kind == "zipper":
        if modified_at := _modified_at(proposal.stamped, proposal.cursor, proposal.types):
            fields["modified_at"] = names[modified_at]
        if (usual := name.removeprefix("ods_").removeprefix("dim_") + "_key") in names.values():
            fields["surrogate_key"] = usual.removesuffix("key") + "version_key"
    if proposal.exports:
        fields["exports"] = proposal.exports
    if proposal.window:
        fields["window"] = proposal.window | {"column": names[proposal.window["column"]]}
    if file := proposal.file.renamed(names).model_dump(mode="json", exclude_defaults=True):
        fields["file"] = file
    if proposal.collations:
        fields["collations"] = {names[column]: collation for column, collation in proposal.collations.items()}
    fields["columns"] = {names[column]: _column(proposal, column, names[column]) for column in proposal.types}
    return fields


def _column(proposal: Proposal, column: str, name: str) -> str | dict[str, str]:
    options = {} if proposal.found_as(column, name) else {"from": column}
    if description := proposal.descriptions.get(column):
        options["description"] = description
    return {"type": str(proposal.types[column]), **options} if options else str(proposal.types[column])


def _write(project: Project, name: str, fields: dict[str, Any]) -> Path:
    relative = f"{TABLES_FOLDER}/{name}.yaml"
    parse(KINDS[fields["kind"]], fields, relative)
    path = project.root / relative
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(fields, sort_keys=False, allow_unicode=True), encoding="utf-8")
    if broken := Project.read(project.root).broken.get(name):
        path.unlink()
        raise MeshmartError(broken.problem)
    return path

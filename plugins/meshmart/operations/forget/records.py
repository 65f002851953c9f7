"""Erases a person in the state: quarantined rows, profiles and check results."""

import json
import re
import uuid
from collections.abc import Collection
from dataclasses import replace

from meshmart.checks.quarantine import BROKEN_LINE
from meshmart.core.erasure import FORGOTTEN
from meshmart.core.statements import Sql, all_of, among, sql
from meshmart.loads.forgotten import fields_of
from meshmart.operations.forget.person import Person, Values
from meshmart.project.privacy import MASK, personal_columns, relations
from meshmart.state.schema import META
from meshmart.state.session import Session
from meshmart.state.wrong_rows import WrongRows


def held_rows(person: Person) -> dict[str, dict[str, object]]:
    """The person's quarantined rows as they are to be, by their present ids, which are digests of their values."""
    columns = META["meta_quarantine"].columns
    query = "SELECT {names} FROM meta_quarantine WHERE table_name = {table:value}"
    held = person.warehouse.state.pull(sql(query, names=columns, table=person.table), columns)
    texts = {name: _field(name) for name in (*person.by, *person.marked)}
    is_named = all_of(
        sql(
            "row_id IN (SELECT row_id FROM (SELECT row_id, {fields} AS field FROM {held}) WHERE {is_given})",
            held=held,
            fields=fields_of(_field(BROKEN_LINE)),
            is_given=sql("trim(field) = {value:value}", value=value),
        )
        for value in person.given
    )
    found = person.stage.local.rows(
        sql(
            "SELECT {names}, {erased} FROM {held} WHERE {is_theirs} OR {is_named}",
            held=held,
            names=columns,
            erased=[person.erased(name, texts[name]) for name in person.marked],
            is_theirs=person.is_in([person.typed(texts[name], name) for name in person.by]),
            is_named=is_named,
        )
    )
    rows = {}
    for values in found:
        row = dict(zip(columns, values, strict=False))
        data, stand_ins = json.loads(row["row_data"]), dict(zip(person.marked, values[len(columns) :], strict=True))
        stand_ins[BROKEN_LINE] = FORGOTTEN
        rows[row["row_id"]] = row | {
            "row_key": row["row_key"] and _key_text(person, row["row_key"], stand_ins),
            "row_data": json.dumps({name: stand_ins.get(name, text) for name, text in data.items()}),
            "row_id": uuid.uuid4().hex,
        }
    return rows


def _key_text(person: Person, text: str, stand_ins: dict[str, str]) -> str:
    key = person.state.key
    if len(key) == 1:
        return stand_ins.get(key[0], text)
    parts = [stand_ins.get(name, part) for name, part in zip(key, json.loads(text), strict=True)]
    return json.dumps(parts, ensure_ascii=False, separators=(",", ":"))


def read_again(person: Person, batches: Collection[object]) -> None:
    """A row may have been bad only in what is erased, and is good the next time that it is read."""
    for read in person.session.ledger.batches(among("batch_id", batches)):
        person.session.ledger.save_batch(replace(read, fingerprint=None))
        person.state.fingerprint = ""


def erase_statistics(session: Session, theirs: Values) -> None:
    """Profiles, checks, audits' rows and messages from before a column was marked quote its values."""
    state, project = session.warehouse.state, session.project
    for table, name in state.rows(sql("SELECT DISTINCT table_name, column_name FROM meta_profile")):
        if table not in project.steps or relations(project)[table].hides(name):
            profiles = """UPDATE meta_profile SET minimum = NULL, maximum = NULL, mean = NULL, commonest = '[]'
                          WHERE table_name = {table:value} AND column_name = {name:value}"""
            checks = """UPDATE meta_check SET detail = {mask:value} WHERE table_name = {table:value}
                        AND detail LIKE 'observed %' AND strpos(check_name, {name:value}) > 0"""
            for statement in (profiles, checks):
                state.execute(sql(statement, table=table, name=name, mask=MASK))
    personal = personal_columns(project)
    kept = state.rows(sql("SELECT DISTINCT wrong_rows FROM meta_check WHERE wrong_rows IS NOT NULL"))
    if outdated := [text for (text,) in kept if not WrongRows.model_validate_json(text).is_masked_for(personal)]:
        state.execute(sql("UPDATE meta_check SET wrong_rows = NULL WHERE {old}", old=among("wrong_rows", outdated)))
    for table, stored in session.ledger.states().items():
        if stored.drop_unmasked_rows(personal):
            session.ledger.save_state(table, stored)
    for table, column in (("meta_run_log", "note"), ("meta_batch", "note"), ("meta_check", "detail")):
        failures = "SELECT DISTINCT {c} FROM {table} WHERE status IN ('failed', 'blocked', 'crashed')"
        notes = [note for (note,) in state.rows(sql(failures, c=column, table=table))]
        if quoting := [note for note in notes if re.search(theirs.pattern, (note or "").lower())]:
            erase = "UPDATE {table} SET {c} = {mask:value} WHERE {quotes}"
            state.execute(sql(erase, table=table, c=column, mask=MASK, quotes=among(column, quoting)))


def drop_leftover_quarantines(session: Session) -> None:
    """Of DW and DM tables that are no longer declared. They follow from ODS, if they are declared again."""
    for (table,) in session.warehouse.state.rows(sql("SELECT DISTINCT table_name FROM meta_quarantine")):
        if table.startswith(("dw_", "dm_")) and table not in session.project.steps:
            session.ledger.delete("meta_quarantine", table)


def _field(name: str) -> Sql:
    return sql(
        "json_extract_string(row_data, {pointer:value})", pointer="/" + name.replace("~", "~0").replace("/", "~1")
    )

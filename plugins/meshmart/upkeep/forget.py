"""Erases a person from a source table's ODS and quarantine. The tables below follow from that, like any change."""

import json
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from meshmart.checkpoint.quarantine import BROKEN_LINE
from meshmart.declarations.documents import suggestion
from meshmart.declarations.privacy import MASK, personal_columns
from meshmart.declarations.project import Project, Step, table_behind
from meshmart.erasure import FORGOTTEN, PSEUDONYM_LENGTH, erased, person_digest
from meshmart.errors import MeshmartError
from meshmart.run import Run, Session
from meshmart.state.ledger import LIVE, Batch, TableState
from meshmart.state.schema import META
from meshmart.statements import Sql, all_of, among, each, literal, matching, sql
from meshmart.steps.landing import landing_lock
from meshmart.steps.landing.forgotten import fields_of, marked_columns
from meshmart.steps.landing.inspection import source_clock
from meshmart.steps.landing.values import parsed
from meshmart.steps.ods import ods_shape


@dataclass(frozen=True)
class Erasure:
    table: str
    by: Sequence[str]
    columns: Sequence[str]
    rows: int
    others: Sequence[str]
    """Source tables that have personal columns, and columns with the names in `by`."""


def forget(run: Run, table: str, values: Sequence[str], by: Sequence[str]) -> Erasure:
    step = _source_step(run.project, table.strip().lower())
    by = [name.strip().lower() for name in by] or list(step.declaration.key)
    with run.engine.lock(landing_lock(step.table)), run.session(step) as session:
        rows = _Eraser(session, session.ledger.state(step.table), by, values).erase()
    others = [
        other.table
        for other in run.project.steps.values()
        if other.layer == "ods" and other != step and marked_columns(other) and {*by} <= {*other.declaration.columns}
    ]
    return Erasure(step.table, by, marked_columns(step), rows, others)


def scrub(run: Run, table: str) -> None:
    """Once the tables below have followed: takes the old values out of the space that they were deleted from."""
    personal = personal_columns(run.project)
    run.engine.scrub([*(name for name in (table, *run.project.below(table)) if personal[name]), "meta_quarantine"])


def _source_step(project: Project, name: str) -> Step:
    landings = {table: step for table, step in project.steps.items() if step.layer == "ods"}
    histories = {table: landings[step.upstream[0]] for table, step in project.steps.items() if step.kind == "history"}
    if step := (landings | histories).get(table_behind(name)):
        return step
    found = [step for step in landings.values() if name in (step.source_table.lower(), step.table[len("ods_") :])]
    if len(found) != 1:
        choices = [step.table for step in found] or landings
        raise MeshmartError(f"{name} does not name one source table. {suggestion(name, choices)}")
    return found[0]


class _Eraser:
    def __init__(self, session: Session, state: TableState, by: Sequence[str], values: Sequence[str]) -> None:
        self.session, self.state, self.by, self.given = session, state, by, values
        self.stage, self.warehouse, self.table = session.stage, session.warehouse, session.table
        self.marked, self.ids = marked_columns(session.step), {*state.key, *by}
        self._refuse_the_impossible()
        self.shape = ods_shape(session.step, state.columns)
        self.values = [self._typed(literal(value), name) for name, value in zip(by, values, strict=True)]

    def _typed(self, text: Sql, name: str) -> Sql:
        return parsed(text, self.state.columns[name], source_clock(self.session))

    def _refuse_the_impossible(self) -> None:
        step, columns, project = self.session.step, self.state.columns, self.session.run.project
        if not self.marked:
            raise step.mistake("no column is marked `personal: true`, so there is nothing to erase.")
        if not set(self.marked) <= columns.keys():
            raise MeshmartError(f"{self.table} has not been loaded with its personal columns. First: meshmart run")
        if not self.by:
            raise MeshmartError(f"{self.table} has no key. Name the columns that identify the person with --by.")
        for name in set(self.by) - columns.keys():
            raise MeshmartError(f"{self.table} has no column {name}. {suggestion(name, columns)}")
        if len(self.given) != len(self.by):
            raise MeshmartError(f"Give one value for each of: {', '.join(self.by)}.")
        for name in self.ids.intersection(self.marked):
            if name not in self.by:
                raise MeshmartError(f"{name} is personal and part of the key, so it has to be among --by.")
            if columns[name].kind != "text" or (columns[name].size or PSEUDONYM_LENGTH) < PSEUDONYM_LENGTH:
                raise step.mistake(
                    f"columns.{name}: a personal id is replaced by a pseudonym. Declare it as text of at least "
                    f"{PSEUDONYM_LENGTH} characters, or not as personal. Nothing was erased."
                )
        personal, states = personal_columns(project), self.session.ledger.states()
        for table in states.keys() & {self.table, *project.below(self.table)}:
            for name in personal[table] & project.steps[table].never_null & states[table].columns.keys():
                if states[table].columns[name].kind != "text":
                    raise project.steps[table].mistake(
                        f"{name} would be erased to NULL, which this table does not allow. Allow it, for example "
                        "with `else: warn`. Nothing was erased."
                    )

    def _is_the_person(self, columns: Sequence[Sql]) -> Sql:
        """Also under the pseudonym of an earlier time, as more columns may have been marked since."""
        conditions = []
        for name, column, value in zip(self.by, columns, self.values, strict=True):
            forms = [value, self._erased(name, value)] if name in self.marked else [value]
            (known,) = self.stage.local.rows(sql("SELECT {forms}", forms=forms))
            if known[0] is None:
                raise MeshmartError(f"The value for {name} is not a valid {self.state.columns[name]}.")
            conditions.append(sql("{column} IN ({known:value})", column=column, known=known))
        return all_of(conditions)

    def _erased(self, name: str, value: Sql) -> Sql:
        return erased(value, self.state.columns[name], name in self.ids)

    def erase(self) -> int:
        """Returns the number of the person's rows."""
        ledger, batch = self.session.ledger, self.session.new_batch()
        is_theirs = self._is_the_person(each("{c}", self.by))
        query = "SELECT {names} FROM {table} WHERE {is_theirs}"
        names = self.shape.columns
        rows = self.warehouse.pull(
            "stage_theirs", sql(query, names=names, table=self.table, is_theirs=is_theirs), names
        )
        held = self._held_rows()
        if not rows and not held:
            raise MeshmartError(f"No row of {self.table} has that {', '.join(self.by)}. Nothing was erased.")
        sources = [self.state.landed[name].source for name in self.by]
        digest = self.stage.local.value(sql("SELECT {digest}", digest=person_digest(sources, self.values)))
        batch.rows_in, batch.rows_out, batch.note = rows, rows, "forgets a person"
        with self.warehouse.transaction():
            if self.state.kind in ("incremental", "zipper"):
                self._rewrite_changes(is_theirs)
            else:
                self._rewrite_copies(is_theirs, batch)
            ledger.delete("meta_quarantine", self.table, among("row_id", held))
            ledger.insert("meta_quarantine", held.values())
            self._read_again({row["batch_id"] for row in held.values()})
            self._erase_statistics()
            ledger.delete("meta_forgotten", self.table, among("digest", [digest]))
            ledger.insert("meta_forgotten", [{"table_name": self.table, "digest": digest}])
            if sources not in self.state.forgets_by:
                self.state.forgets_by.append(sources)
            self.state.last_batch = self.state.last_rewrite = batch.batch_id
            ledger.save_batch(batch)
            ledger.save_state(self.table, self.state)
        return rows + len(held)

    def _without_them(self, is_theirs: Sql) -> Sql:
        values = [
            sql("CASE WHEN {is_theirs} THEN {value} ELSE {c} END AS {c}", is_theirs=is_theirs, value=value, c=name)
            if name in self.marked and (value := self._erased(name, sql("{c}", c=name)))
            else sql("{c}", c=name)
            for name in self.shape.columns
        ]
        return sql("SELECT {values} FROM stage_theirs", values=values)

    def _rewrite_copies(self, is_theirs: Sql, batch: Batch) -> None:
        if self.state.kind == "snapshot":
            days = [day for (day,) in self.stage.rows(sql("SELECT DISTINCT dt FROM stage_theirs"))]
            self.session.ledger.mark_days(self.table, days, batch.batch_id)
        self.warehouse.execute(sql("DELETE FROM {table} WHERE {is_theirs}", table=self.table, is_theirs=is_theirs))
        self.warehouse.append(self.table, self._without_them(is_theirs), self.shape.columns)

    def _rewrite_changes(self, is_theirs: Sql) -> None:
        """A day whose only change was in a personal column has none now, and landing its file again would agree."""
        columns, key = self.shape.columns, {name: self.state.columns[name] for name in self.state.key}
        self.stage.create("stage_keys", sql("SELECT DISTINCT {key} FROM stage_theirs", key=key))
        self.warehouse.share("stage_keys", key)
        history = "SELECT {names:t} FROM stage_keys AS k JOIN {table} AS t ON {on}"
        query = sql(history, names=columns, table=self.table, on=matching(key, "t", "k"))
        self.warehouse.pull("stage_theirs", query, columns)
        days = [
            read.batch_id for read in self.session.ledger.reads(self.table) if read.is_whole and read.origin != LIVE
        ]
        same = "{c} IS NOT DISTINCT FROM lag({c}) OVER by_stamp"
        kept = """SELECT {names} FROM (SELECT *, {is_same} AS _is_same FROM ({rows})
                                       WINDOW by_stamp AS (PARTITION BY {key} ORDER BY _stamp))
                  WHERE NOT (_is_same AND {is_day})"""
        rows = sql(
            kept,
            names=columns,
            is_same=all_of(each(same, [*self.state.columns, "_op"])),
            rows=self._without_them(is_theirs),
            key=key,
            is_day=among("_batch", days),
        )
        self.warehouse.remove(self.table, "stage_keys", key)
        self.warehouse.append(self.table, rows, columns)

    def _held_rows(self) -> dict[str, dict[str, object]]:
        """The person's quarantined rows as they are to be, by their present ids, which are digests of their values."""
        columns = META["meta_quarantine"].columns
        held = "SELECT {names} FROM meta_quarantine WHERE table_name = {table:value}"
        self.warehouse.state.pull("stage_held", sql(held, names=columns, table=self.table), columns)
        texts = {name: _field(name) for name in (*self.by, *self.marked)}
        is_named = all_of(
            sql(
                "row_id IN (SELECT row_id FROM (SELECT row_id, {fields} AS field FROM stage_held) WHERE {is_given})",
                fields=fields_of(_field(BROKEN_LINE)),
                is_given=sql("trim(field) = {value:value}", value=value),
            )
            for value in self.given
        )
        found = self.stage.local.rows(
            sql(
                "SELECT {names}, {erased} FROM stage_held WHERE {is_theirs} OR {is_named}",
                names=columns,
                erased=[self._erased(name, texts[name]) for name in self.marked],
                is_theirs=self._is_the_person([self._typed(texts[name], name) for name in self.by]),
                is_named=is_named,
            )
        )
        rows = {}
        for values in found:
            row = dict(zip(columns, values, strict=False))
            data, stand_ins = json.loads(row["row_data"]), dict(zip(self.marked, values[len(columns) :], strict=True))
            stand_ins[BROKEN_LINE] = FORGOTTEN
            rows[row["row_id"]] = row | {
                "row_key": row["row_key"] and self._key_text(row["row_key"], stand_ins),
                "row_data": json.dumps({name: stand_ins.get(name, text) for name, text in data.items()}),
                "row_id": uuid.uuid4().hex,
            }
        return rows

    def _key_text(self, text: str, stand_ins: dict[str, str]) -> str:
        key = self.state.key
        if len(key) == 1:
            return stand_ins.get(key[0], text)
        parts = [stand_ins.get(name, part) for name, part in zip(key, json.loads(text), strict=True)]
        return json.dumps(parts, ensure_ascii=False, separators=(",", ":"))

    def _read_again(self, batches: Collection[object]) -> None:
        """A row may have been bad only in what is erased, and is good the next time that it is read."""
        for read in self.session.ledger.batches(among("batch_id", batches)):
            self.session.ledger.save_batch(replace(read, fingerprint=None))
            self.state.fingerprint = ""

    def _erase_statistics(self) -> None:
        """Profiles and checks from before a column was marked quote its values."""
        for table, names in personal_columns(self.session.run.project).items():
            for name in names:
                profiles = """UPDATE meta_profile SET minimum = NULL, maximum = NULL, mean = NULL, commonest = '[]'
                              WHERE table_name = {table:value} AND column_name = {name:value}"""
                checks = """UPDATE meta_check SET detail = {mask:value} WHERE table_name = {table:value}
                            AND detail LIKE 'observed %' AND strpos(check_name, {name:value}) > 0"""
                for statement in (profiles, checks):
                    self.warehouse.execute(sql(statement, table=table, name=name, mask=MASK))


def _field(name: str) -> Sql:
    return sql(
        "json_extract_string(row_data, {pointer:value})", pointer="/" + name.replace("~", "~0").replace("/", "~1")
    )

"""Types the rows of a read, and checks them."""

from collections.abc import Sequence
from dataclasses import dataclass

from meshmart.checks.gate import Gate, Result, misfit
from meshmart.checks.quarantine import BROKEN_LINE, key_text, row_text
from meshmart.core.business_time import Clock
from meshmart.core.erasure import FORGOTTEN
from meshmart.core.statements import FALSE, Sql, Staged, all_of, each, literal, sql
from meshmart.core.undecodable import MARK
from meshmart.engines.stage import Stage
from meshmart.loads.forgotten import Forgotten, fields_of
from meshmart.loads.reads import Read
from meshmart.loads.row_keys import with_row_keys
from meshmart.loads.values import is_zero_date, parsed
from meshmart.project.tables import SourceTable
from meshmart.sources.base import LINE, PROBLEM
from meshmart.sources.files.numbers import CODE
from meshmart.state.session import Session

_TERMS_A_GROUP = 50
_LINE = sql("substr(_problem, strpos(_problem, ': ') + 2)")


@dataclass(frozen=True)
class Inspection:
    gate: Gate
    decisive: slice
    """The results that keep a row out of ODS."""
    raw: Sql
    """The rows as the source gave them, with `_row` and `_key`."""
    raw_text: Sql
    logged: Sql
    """Like `raw`, with a log's deletions and without `_key`."""
    broken_lines: Sql
    """The `_row` and the `line` of each that could not be split into columns."""
    is_keyless: bool
    """A bad row then says nothing of an earlier one that has the same key."""

    @property
    def typed(self) -> Staged:
        """All rows, good or bad."""
        return self.gate.staged

    @property
    def good(self) -> Sql:
        return self.gate.passing(self.decisive)

    @property
    def has_usable_key(self) -> Sql:
        key, columns = self.gate.key, self.gate.columns
        fits = [sql("NOT {misfit}", misfit=misfit(c, columns[c])) for c in key]
        return FALSE if self.is_keyless else all_of([*each("{c} IS NOT NULL", key), *fits])

    @property
    def unknown_rows(self) -> Sql:
        """Rows that cannot be trusted, of keys that can."""
        bad = self.gate.failures(self.decisive)
        query = "FROM {typed} SEMI JOIN ({bad}) USING (_row) WHERE {usable}"
        return sql(query, typed=self.typed, bad=bad, usable=self.has_usable_key)


def source_clock(session: Session) -> Clock:
    table = session.step.declaration
    assert isinstance(table, SourceTable)
    return Clock(table.timezone) if table.timezone else session.clock


def _sum(terms: Sequence[Sql]) -> Sql:
    """In groups, since a parser takes only so many in a row."""
    groups = (" + ".join(terms[at : at + _TERMS_A_GROUP]) for at in range(0, len(terms), _TERMS_A_GROUP))
    return Sql(" + ".join(f"({group})" for group in groups) or "0")


def _raw_rows(stage: Stage, read: Read) -> Sql:
    """The read's text under the warehouse's column names, numbered in `_row`."""
    plan, no_text = read.plan, sql("CAST(NULL AS VARCHAR)")
    return sql(
        "SELECT _row, {texts}, {problem} AS _problem, {line} AS _line {logged} FROM ({file})",
        texts=[
            sql("{text} AS {c}", c=c, text=plan.landed[c].source if c in plan.present else no_text)
            for c in plan.columns
        ],
        problem=PROBLEM if read.digest else no_text,
        line=LINE if read.digest else sql("CAST(NULL AS BIGINT)"),
        logged=sql(", _op, _changed_at" if read.is_log else ""),
        file=stage.file(read.path),
    )


def inspect(session: Session, read: Read, forgets_by: Sequence[Sequence[str]], keeps_failing: bool) -> Inspection:
    """With `keeps_failing`, a row that breaks only a declared check is good enough for ODS."""
    stage, table, plan = session.stage, session.step.declaration, read.plan
    assert isinstance(table, SourceTable)
    logged = _raw_rows(stage, read)
    if forgotten := Forgotten(session, plan, forgets_by, source_clock(session)) if forgets_by else None:
        logged = forgotten.erased_from(logged, ["_row", "_problem", "_line", *("_op", "_changed_at") * read.is_log])
    raw = sql("FROM ({logged}) WHERE _op = 'upsert'", logged=logged) if read.is_log else logged
    values = {
        c: parsed(sql("{c:r}", c=c), type, source_clock(session), c in plan.held, c in plan.exact)
        for c, type in plan.columns.items()
    }
    for name in plan.coded:
        whole = "CASE WHEN NOT regexp_matches({c:r}, {code:value}) THEN {value} END"
        values[name] = sql(whole, c=name, code=CODE, value=values[name])
    typed = [c for c in plan.present if plan.columns[c].kind != "text"]
    rows = sql(
        "SELECT _row, {values}, {given} AS _given, _problem FROM ({raw}) AS r",
        values=[sql("{value} AS {c}", value=value, c=c) for c, value in values.items()],
        given=_sum(each("CAST({c:r} IS NOT NULL AS INTEGER)", typed)),
        raw=raw,
    )
    staged = stage.create(with_row_keys(session.step, read, rows) if table.keyless else rows)
    understood = _sum(each("CAST({c} IS NOT NULL AS INTEGER)", typed))
    # Few rows lose a value to typing, so that only those are looked at column by column.
    query = "SELECT _row FROM {staged} WHERE _given <> {understood} OR _problem IS NOT NULL"
    lossy = sql(query, staged=staged, understood=understood)
    chosen = sql("SEMI JOIN ({lossy}) AS o ON o._row = r._row" if stage.count(lossy) else "LIMIT 0", lossy=lossy)
    odd = stage.create(sql("SELECT r.* FROM ({raw}) AS r {chosen}", raw=raw, chosen=chosen))
    unsplit = sql("FROM {odd} WHERE _problem IS NOT NULL", odd=odd)
    broken_lines = sql("SELECT _row, {line} AS line {unsplit}", line=_LINE, unsplit=unsplit)
    gate = Gate(session, staged, plan.columns)
    if read.digest:
        where = sql("concat('line ' || _line || ': ', split_part(_problem, ': ', 1))")
        gate.rule("each line splits into the header's columns", "quarantine", unsplit, where)
    if read.file and read.file.left_out:
        gate.results.append(Result("titles and totals are left out", "warn", "passed", 0, detail=read.file.left_out))
    for name in typed:
        text, column = sql("{c:r}", c=name), plan.columns[name]
        lost = sql(
            "FROM {odd} AS r WHERE {text} IS NOT NULL AND {value} IS NULL", odd=odd, text=text, value=values[name]
        )
        zero = is_zero_date(text, column)
        invalid, zeros = (
            sql(query, lost=lost, zero=zero) if odd.count else None
            for query in ("{lost} AND NOT {zero}", "{lost} AND {zero}")
        )
        gate.rule(f"{name} is a valid {column}", "quarantine", invalid)
        if column.is_time:
            gate.rule(f"{name} is not a zero date; those land as NULL", "warn", zeros)
    gate.complete([*table.key, *table.required], "quarantine", unless=sql("_problem IS NOT NULL"))
    if not read.digest:
        texts = (c for c in plan.present if plan.columns[c].kind == "text")
        marked = {f"{c} is valid UTF-8": sql("starts_with({c}, {mark:value})", c=c, mark=MARK) for c in texts}
        gate.conditions(marked, "quarantine")
    if table.source_key and not read.is_log:
        gate.unique_key("quarantine", drop_copies=True)
    own_rules = len(gate.results)
    readable = gate.passing()
    gate.expect_of_each_row(table.checks, readable)
    # A log may hold several rows of a key, of which only the last says how things stand.
    is_last = sql("row_number() OVER (PARTITION BY {key} ORDER BY _row DESC) = 1", key=table.key)
    standing = sql("QUALIFY {is_last}" if read.is_log else "", is_last=is_last)
    gate.expect_of_all_rows(table.checks, sql("FROM ({rows}) {standing}", rows=gate.passing(), standing=standing))
    decisive = slice(own_rules if keeps_failing else None)
    keyed = sql(
        "SELECT r.*, COALESCE(t._key, {raw_key}) AS _key FROM ({raw}) AS r "
        "JOIN (SELECT _row, {typed_key} AS _key FROM {staged} {standing}) AS t USING (_row)",
        staged=staged,
        standing=standing,
        raw=raw,
        raw_key=key_text(table.key),
        typed_key=key_text(table.key),
    )
    line = _LINE
    if table.omit:
        line = literal("(not kept, as it may hold an omitted column)")
    elif forgotten:
        erased = stage.create(forgotten.lines_naming_one(broken_lines))
        withheld = "CASE WHEN _row IN (SELECT _row FROM {erased}) THEN {mark:value} ELSE {line} END"
        line = sql(withheld, erased=erased, mark=FORGOTTEN, line=line)
    # The line may hold values of these, so the pages have to know of them.
    undeclared = each("{c:value}, CAST(NULL AS VARCHAR)", (c for c in plan.present if c not in table.columns))
    pairs = [sql("{name:value}, {line}", name=BROKEN_LINE, line=line), *undeclared]
    line = sql("CAST(json_object({pairs}) AS VARCHAR)", pairs=pairs)
    text = sql("CASE WHEN _problem IS NULL THEN {row} ELSE {line} END", row=row_text(plan.present), line=line)
    return Inspection(gate, decisive, keyed, text, logged, broken_lines, table.keyless)


def named_in_broken_lines(lines: Sql, keys: Sql, key: Sequence[str]) -> Sql:
    """Of some keys, those that stand in a line which could not be split. They are unreadable, not deleted."""
    fields = sql(
        "SELECT trim(piece) AS field FROM (SELECT {pieces} AS piece FROM ({lines}))",
        pieces=fields_of(sql("line")),
        lines=lines,
    )
    is_named = all_of(each("CAST({c} AS VARCHAR) IN (SELECT field FROM named)", key))
    return sql("WITH named AS ({fields}) FROM ({keys}) WHERE {is_named}", fields=fields, keys=keys, is_named=is_named)

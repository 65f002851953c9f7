"""A zipper's DW table: one row for each version, computed again for the keys whose ODS rows changed."""

from collections.abc import Iterator, Mapping

from meshmart.builds.base import Build, Slice
from meshmart.builds.cache import BuildCache
from meshmart.builds.history.certainty import blind_spans
from meshmart.builds.history.imported import Handover, ImportedVersions
from meshmart.builds.history.placeholder import NONE_KEY, PLACEHOLDER_KEY, is_version, none_row, placeholder_row
from meshmart.builds.history.versions import overlapping, reads, versions
from meshmart.builds.spellings import Spellings
from meshmart.checks.gate import Gate, Result
from meshmart.checks.quarantine import Quarantine, key_text, row_text
from meshmart.core.business_time import BEGINNING
from meshmart.core.statements import Sql, Staged, matching, sql
from meshmart.engines import Shape
from meshmart.loads.ods import stored_shape
from meshmart.loads.replacement import Replacement
from meshmart.project.key_columns import key_foldings
from meshmart.project.tables import ZipperTable
from meshmart.state.ledger import Batch
from meshmart.state.schema import META
from meshmart.state.session import Session

_NO_OVERLAP = "versions do not overlap, and at most one is open"
_READ = {name: META["meta_batch"].columns[name] for name in ("batch_id", "stamp", "read_at", "origin", "is_whole")}
# A sale that is timed to the second may have been made at any time within it.
_EARLIEST = """
    WITH old AS ({old}), new AS (SELECT v.* FROM ({new}) AS v SEMI JOIN old AS o ON {same}),
         firsts AS (SELECT {key}, MIN(valid_from) AS _first
                    FROM (SELECT {key}, valid_from FROM old UNION ALL SELECT {key}, valid_from FROM new) GROUP BY ALL),
         versions AS ((SELECT {seen} FROM old EXCEPT SELECT {seen} FROM new)
                      UNION ALL (SELECT {seen} FROM new EXCEPT SELECT {seen} FROM old))
    SELECT MIN(_moment) FROM (
        SELECT CASE WHEN valid_from = _first THEN {beginning} ELSE valid_from END AS _moment
        FROM versions JOIN firsts USING ({key})
        UNION ALL SELECT date_trunc('second', least(v._sure_to, o._sure_to))
        FROM new AS v JOIN old AS o ON {same} AND v.valid_from = o.valid_from WHERE v._sure_to <> o._sure_to)"""


class HistoryBuild(Build):
    """Its slice holds ODS rows, which are what declared checks judge. Versions follow from those that pass."""

    def __init__(self, session: Session, cache: BuildCache | None = None) -> None:
        super().__init__(session, cache)
        assert isinstance(self.step.declaration, ZipperTable)
        self.table, self.ods = self.step.declaration, self.step.upstream[0]
        self.landed = self.states[self.ods].columns
        self.unit = self.table.key
        self.spellings = Spellings(self.table.key, key_foldings(self.table, self.states[self.ods]))
        lookups = session.project.lookups_in(session.table)
        needed = self._stand_ins_of_broken_facts()
        self.is_master = bool(lookups) or PLACEHOLDER_KEY in needed
        self.is_optional = any(one.optional for one in lookups) or NONE_KEY in needed
        self.handover = Handover.of(self) if self.table.imported else None
        self.imported: ImportedVersions | None = None

    def _stand_ins_of_broken_facts(self) -> set[int]:
        """The published rows of such a fact still point at them."""
        table, key, broken = self.step.table, self.step.surrogate_key, self.session.project.broken
        readers = (state for name, state in self.states.items() if name in broken and table in state.used)
        if not any(state.kind == "fact" for state in readers) or key not in self.state.columns:
            return set()
        query = sql(
            "SELECT {key} FROM {table} WHERE NOT {is_version}", key=key, table=table, is_version=is_version(key)
        )
        return {one for (one,) in self.warehouse.rows(query)}

    def shape(self) -> Shape:
        return Shape(
            self.columns,
            [*self.table.key, "valid_from"],
            [["_batch"], *([[self.step.surrogate_key]] if self.is_master else [])],
        )

    def definition(self) -> list[object]:
        imported = [self.table.imported, self.handover.definition] if self.handover else []
        return [self.is_master, self.spellings.definition, *["optional"] * self.is_optional, *map(repr, imported)]

    def _stand_ins(self) -> Sql:
        def selected(row: Mapping[str, object], is_wanted: bool) -> Sql:
            typed = "TRY_CAST({value:value} AS {type}) AS {c}"
            values = [sql(typed, value=row[c], type=type, c=c) for c, type in self.columns.items()]
            return sql("SELECT {values} WHERE {is_wanted}", values=values, is_wanted=is_wanted)

        shape = self.columns, self.table.key, self.step.surrogate_key
        rows = selected(placeholder_row(*shape), self.is_master), selected(none_row(*shape), self.is_optional)
        return Sql(" UNION ALL ".join(rows))

    def compute(self, is_whole: bool) -> Slice:
        self.imported = ImportedVersions(self, self.spellings, self.handover) if self.handover else None
        keys = None if is_whole or {*self.changed_upstream()} - {self.ods} else self._changed_keys()

        def of_keys(table: str) -> Sql:
            rows = "{keys} AS k JOIN {table} AS t ON {on}" if keys else "{table} AS t"
            return sql(rows, keys=keys, table=table, on=matching(self.table.key, "t", "k"))

        columns = stored_shape(self.states[self.ods]).columns
        changes = self.warehouse.pull(
            sql("SELECT {names:t} FROM {rows}", names=columns, rows=of_keys(self.ods)), columns
        )
        if self.imported:
            changes = self.stage.replace(changes, self._after_imported(self.imported, changes, keys))
        readable = "SELECT row_number() OVER () AS _row, * FROM {changes} WHERE _op <> 'unknown'"
        new = self.stage.create(sql(readable, changes=changes))
        self._unknown = self.stage.create(sql("FROM {changes} WHERE _op = 'unknown'", changes=changes))
        self.stage.drop(changes)
        self.rows_in = new.count
        if not keys:
            return Slice(new)
        covered = sql("row_key IN (SELECT {text} FROM {keys})", text=key_text(self.table.key), keys=keys)
        return Slice(new, of_keys(self.step.table), covered)

    def _after_imported(self, imported: ImportedVersions, changes: Staged, keys: Staged | None) -> Sql:
        earlier = imported.changes(stored_shape(self.states[self.ods]).columns, changes)
        if keys:
            wanted = "SELECT t.* FROM ({rows}) AS t SEMI JOIN {keys} AS k ON {on}"
            earlier = sql(wanted, rows=earlier, keys=keys, on=matching(self.table.key, "t", "k"))
        elif left_out := imported.left_out:
            self.notes.append(f"{left_out:,} imported versions are left out, as they start after the first read")
        return sql("FROM {changes} UNION ALL FROM ({earlier})", changes=changes, earlier=earlier)

    def _changed_keys(self) -> Staged:
        key = {name: self.landed[name] for name in self.table.key}
        newer = sql("SELECT {key} FROM {ods} WHERE _batch > {used}", key=key, ods=self.ods, used=self.used(self.ods))
        changed = self.warehouse.pull(newer, key)
        if self.spellings.foldings:
            spelled = self.warehouse.pull(sql("SELECT DISTINCT {key} FROM {ods}", key=key, ods=self.ods), key)
            if self.imported:
                both = "FROM {spelled} UNION SELECT {key} FROM {periods}"
                spelled = self.stage.create(sql(both, spelled=spelled, key=key, periods=self.imported.periods))
            same = "FROM {spelled} AS s SEMI JOIN {changed} AS c ON {same}"
            changed = self.stage.create(sql(same, spelled=spelled, changed=changed, same=self.spellings.same("s", "c")))
        # A real key may equal the placeholder's, and the rows of one key are replaced together.
        keys = sql("FROM {changed} UNION SELECT {key} FROM ({row})", changed=changed, key=key, row=self._stand_ins())
        return self.warehouse.share(self.stage.create(keys), key)

    def _stamps(self) -> Staged:
        query = """SELECT {names} FROM meta_batch
                   WHERE table_name = {ods:value} AND status = 'accepted' AND stamp IS NOT NULL"""
        stamps = self.warehouse.pull(sql(query, names=_READ, ods=self.ods), _READ)
        if not self.imported:
            return stamps
        return self.stage.create(
            sql("FROM {stamps} UNION ALL {read}", stamps=stamps, read=self.imported.as_read(_READ))
        )

    def check(self, gate: Gate, old: Staged, is_whole: bool) -> Sql:
        """Checks that warn or block have judged each read as it landed."""
        checks = [check for check in self.table.checks if check.severity == "quarantine"]
        gate.expect_of_each_row(checks, sql("FROM {new} WHERE _op = 'upsert'", new=gate.staged))
        spellings, clock, stamps, surrogate = (
            self.spellings,
            self.session.clock,
            self._stamps(),
            self.step.surrogate_key,
        )
        if self.imported:
            self.imported.check(gate)
        changes = spellings.as_one_key(gate, self.landed, stamps, self.step.file)
        bad = sql(
            """SELECT {names} FROM {unknown}
               UNION ALL SELECT {names} FROM {new} AS n ANTI JOIN ({passing}) AS p ON p._row = n._row""",
            names=[*self.table.key, "_stamp", "_changed_at", "_batch"],
            unknown=self._unknown,
            new=gate.staged,
            passing=gate.passing(),
        )
        blind = self.stage.create(blind_spans(changes, spellings.keyed(bad), spellings.key, reads(stamps, clock)))
        self._versions = history = self.stage.create(
            versions(self.table, self.landed, surrogate, changes, spellings.key, clock, stamps, blind)
        )
        overlaps = self.stage.count(overlapping(history.rows, self.table.key))
        gate.verdict(_NO_OVERLAP, f"{overlaps:,} do" if overlaps else "")
        repeated = self.stage.value(sql("SELECT COUNT(*) - COUNT(DISTINCT {c}) FROM {rows}", c=surrogate, rows=history))
        gate.verdict("surrogate keys are unique", f"{repeated:,} repeat" if repeated else "")
        return sql("FROM {history} UNION ALL {row}", history=history, row=self._stand_ins())

    def audit_published(self, since: int, trusted: int) -> Iterator[Result]:
        changed = sql("SELECT * FROM {table} WHERE _batch > {since}", table=self.step.table, since=since)
        found = sql("SELECT COUNT(*) FROM ({found}) AS found", found=overlapping(changed, self.table.key))
        yield Result.of(_NO_OVERLAP, self.warehouse.value(found))

    def collect(self, quarantine: Quarantine, gate: Gate) -> None:
        """A bad row is released once the source has put a later one in its place."""
        latest = sql(
            "FROM {new} AS n WHERE _row IN (SELECT _row FROM {failing}) "
            "AND NOT EXISTS (FROM {new} AS l WHERE {same} AND l._stamp > n._stamp)",
            new=gate.staged,
            failing=gate.listed,
            same=matching(self.table.key, "l", "n"),
        )
        quarantine.collect(gate.failures(), latest, key_text(self.table.key), row_text(self.landed))

    def shares(self, quarantine: Quarantine, gate: Gate) -> list[tuple[int, int]]:
        return []

    def is_rewrite(self, batch: Batch, replacement: Replacement) -> bool:
        """Facts find changed keys by batch number, which a key that lost all its rows no longer has."""
        if self.is_master and self.is_redefined:
            # Under another collation the same rows are found by other facts.
            self.state.last_batch = batch.batch_id
            return True
        if not (self.is_master and replacement.rows and replacement.old.count):
            return False
        key, real = (
            self.spellings.key,
            is_version(self.step.surrogate_key),
        )
        seen = dict.fromkeys([*key, *self.table.key, "valid_from", "_sure_from", *self.table.tracked(self.landed)])
        old = sql("FROM {old} WHERE {real}", old=replacement.old, real=real)
        parts = {
            "old": self.spellings.keyed(old),
            "new": self.spellings.keyed(self._versions.rows),
            "same": matching(key, "v", "o"),
        }
        batch.affects_from = self.stage.value(sql(_EARLIEST, seen=seen, key=key, beginning=BEGINNING, **parts))
        lost = "FROM ({old}) AS o ANTI JOIN {new} AS v ON {same}"
        return bool(self.stage.count(sql(lost, old=old, new=self._versions, same=matching(self.table.key, "v", "o"))))

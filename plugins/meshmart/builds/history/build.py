"""A zipper's DW table: one row for each version, computed again for the keys whose ODS rows changed."""

from meshmart.builds.base import Build
from meshmart.builds.history.certainty import blind_spans
from meshmart.builds.history.placeholder import PLACEHOLDER_KEY, placeholder_row
from meshmart.builds.history.spellings import Spellings
from meshmart.builds.history.versions import overlapping, reads, versions
from meshmart.checks.gate import Gate
from meshmart.checks.quarantine import Quarantine, key_text, row_text
from meshmart.core.business_time import BEGINNING
from meshmart.core.column_types import Columns
from meshmart.core.statements import Sql, matching, sql
from meshmart.engines import Shape
from meshmart.loads.ods import ods_shape
from meshmart.loads.replacement import Replacement
from meshmart.project.tables import ZipperTable
from meshmart.runtime.run import Session
from meshmart.state.ledger import Batch
from meshmart.state.schema import META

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


class ZipperBuild(Build):
    """stage_new holds ODS rows, which are what declared checks judge. Versions follow from those that pass."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        assert isinstance(self.step.declaration, ZipperTable)
        self.table, self.ods = self.step.declaration, self.step.upstream[0]
        self.landed = self.states[self.ods].columns
        self.unit = self.table.key
        self.spellings = Spellings(self.table, self.states[self.ods])
        self.is_master = session.run.project.is_master(session.table)

    def shape(self) -> Shape:
        return Shape(
            self.columns,
            [*self.table.key, "valid_from"],
            [["_batch"], *([[self.step.surrogate_key]] if self.is_master else [])],
        )

    def definition(self) -> list[object]:
        return [self.is_master, self.spellings.definition]

    def _placeholder(self) -> Sql:
        row = placeholder_row(self.columns, self.table.key, self.step.surrogate_key)
        values = [
            sql("TRY_CAST({value:value} AS {type}) AS {c}", value=row[c], type=type, c=c)
            for c, type in self.columns.items()
        ]
        return sql("SELECT {values} WHERE {is_master}", values=values, is_master=self.is_master)

    def compute(self, is_whole: bool) -> Sql | None:
        key = {name: self.landed[name] for name in self.table.key}
        rows = "{table} AS t" if is_whole else "stage_keys AS k JOIN {table} AS t ON {on}"
        if not is_whole:
            changed = sql(
                "SELECT {key} FROM {ods} WHERE _batch > {used}", key=key, ods=self.ods, used=self.used(self.ods)
            )
            self.warehouse.pull("stage_changed", changed, key)
            if self.spellings.foldings:
                self._add_other_spellings(key)
            # A real key may equal the placeholder's, and the rows of one key are replaced together.
            self.stage.create(
                "stage_keys",
                sql("FROM stage_changed UNION SELECT {key} FROM ({row})", key=key, row=self._placeholder()),
            )
            self.warehouse.share("stage_keys", key)
            self.covered = sql("row_key IN (SELECT {text} FROM stage_keys)", text=key_text(self.table.key))
        on, columns = matching(key, "t", "k"), ods_shape(self.session.run.project.steps[self.ods], self.landed).columns
        changes = sql("SELECT {names:t} FROM {rows}", names=columns, rows=sql(rows, table=self.ods, on=on))
        self.warehouse.pull("stage_changes", changes, columns)
        readable = sql("SELECT row_number() OVER () AS _row, * FROM stage_changes WHERE _op <> 'unknown'")
        self.rows_in = self.stage.create("stage_new", readable)
        self.stage.create("stage_unknown", sql("FROM stage_changes WHERE _op = 'unknown'"))
        self.stage.drop("stage_changes")
        stamps = """SELECT {names} FROM meta_batch
                    WHERE table_name = {ods:value} AND status = 'accepted' AND stamp IS NOT NULL"""
        self.warehouse.pull("stage_stamps", sql(stamps, names=_READ, ods=self.ods), _READ)
        return None if is_whole else sql(rows, table=self.step.table, on=on)

    def _add_other_spellings(self, key: Columns) -> None:
        self.warehouse.pull("stage_spelled", sql("SELECT DISTINCT {key} FROM {ods}", key=key, ods=self.ods), key)
        same = "FROM stage_spelled AS s SEMI JOIN stage_changed AS c ON {same}"
        self.stage.create("stage_changed", sql(same, same=self.spellings.same("s", "c")))

    def check(self, gate: Gate, replacement: Replacement) -> Sql:
        """Checks that warn or block have judged each read as it landed."""
        checks = [check for check in self.table.checks if check.severity == "quarantine"]
        gate.expect_of_each_row(checks, sql("FROM stage_new WHERE _op = 'upsert'"))
        spellings, clock = self.spellings, self.session.clock
        changes = spellings.as_one_key(gate, self.stage, self.step.file)
        unusable = """SELECT {names} FROM stage_unknown
                      UNION ALL SELECT {names} FROM stage_new AS n ANTI JOIN ({passing}) AS p ON p._row = n._row"""
        bad = sql(unusable, names=[*self.table.key, "_stamp", "_changed_at", "_batch"], passing=gate.passing())
        self.stage.create("stage_blind", blind_spans(changes, spellings.keyed(bad), spellings.key, reads(clock)))
        history = versions(self.table, self.landed, self.step.surrogate_key, changes, spellings.key, clock)
        self.stage.create("stage_versions", history)
        overlaps = self.stage.count(overlapping(sql("FROM stage_versions"), self.table.key))
        gate.verdict("versions do not overlap, and at most one is open", f"{overlaps:,} do" if overlaps else "")
        repeated = self.stage.value(
            sql("SELECT COUNT(*) - COUNT(DISTINCT {c}) FROM stage_versions", c=self.step.surrogate_key)
        )
        gate.verdict("surrogate keys are unique", f"{repeated:,} repeat" if repeated else "")
        return sql("FROM stage_versions UNION ALL {row}", row=self._placeholder())

    def collect(self, quarantine: Quarantine, gate: Gate) -> None:
        """A bad row is released once the source has put a later one in its place."""
        latest = sql(
            "FROM stage_new AS n WHERE _row IN (SELECT _row FROM stage_failures) "
            "AND NOT EXISTS (FROM stage_new AS l WHERE {same} AND l._stamp > n._stamp)",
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
        if not (self.is_master and replacement.rows and replacement.old_rows):
            return False
        key, real = (
            self.spellings.key,
            sql("{c} <> {placeholder}", c=self.step.surrogate_key, placeholder=PLACEHOLDER_KEY),
        )
        seen = dict.fromkeys([*key, *self.table.key, "valid_from", "_sure_from", *self.table.tracked(self.landed)])
        parts = {
            "old": self.spellings.keyed(sql("FROM stage_old WHERE {real}", real=real)),
            "new": self.spellings.keyed(sql("FROM stage_versions")),
            "same": matching(key, "v", "o"),
        }
        batch.affects_from = self.stage.value(sql(_EARLIEST, seen=seen, key=key, beginning=BEGINNING, **parts))
        lost = "FROM (FROM stage_old WHERE {real}) AS o ANTI JOIN stage_versions AS v ON {same}"
        return bool(self.stage.count(sql(lost, real=real, same=matching(self.table.key, "v", "o"))))

"""A master's key whose spellings, such as `P1` and `p1 `, are one to the source."""

from collections.abc import Iterable, Mapping, Sequence

from meshmart.checks.gate import Gate
from meshmart.core.statements import Sql, Staged, all_of, matching, sql
from meshmart.project.collations import Folding

# Within one read, the spelling that stays comes last; but a query's deletions follow the rows that it found.
_IN_ORDER = """
    WITH placed AS (
        SELECT c.*, s.stamp AS _read, CASE WHEN _changed_at IS NULL THEN _op = 'delete' ELSE first_value(_op)
            OVER (PARTITION BY {spelled}, _batch ORDER BY _stamp DESC) <> 'delete' END AS _is_later
        FROM ({rows}) AS c JOIN {stamps} AS s ON s.batch_id = c._batch
    ), ordered AS (
        SELECT {kept}, make_timestamp(epoch_us(_read) + 1 - row_number()
            OVER (PARTITION BY {key}, _batch ORDER BY _is_later DESC, _stamp DESC, {spelled})) AS _stamp
        FROM placed
    ), known AS (
        SELECT *, MAX(CASE WHEN _op = 'upsert' THEN _stamp END) OVER (PARTITION BY {key} ORDER BY _stamp) AS _of_key,
               MAX(CASE WHEN _op = 'upsert' THEN _stamp END) OVER (PARTITION BY {spelled} ORDER BY _stamp) AS _of_own
        FROM ordered
    )
    SELECT {kept}, _stamp FROM known WHERE _of_key = _of_own"""
_AT_ONCE = """
    SELECT {key} FROM (
        SELECT {key} FROM ({rows}) WHERE _stamp <= (SELECT MAX(stamp) FROM {stamps} WHERE is_whole)
        GROUP BY {both} HAVING MAX(CASE WHEN _op = 'upsert' THEN _stamp END) = MAX(_stamp))
    GROUP BY {key} HAVING COUNT(*) > 1"""


class Spellings:
    def __init__(self, key: Sequence[str], foldings: Mapping[str, Folding]) -> None:
        self.spelled, self.foldings = key, foldings
        self.key = [f"_key_{at}" if name in foldings else name for at, name in enumerate(key)]
        """The columns that tell keys apart in `keyed` rows."""

    @property
    def definition(self) -> list[str]:
        return [self._folded(name, sql("{c}", c=name)) for name in self.foldings]

    def _folded(self, name: str, value: Sql) -> Sql:
        return self.foldings[name].in_stage(value) if name in self.foldings else value

    def keyed(self, rows: Sql) -> Sql:
        return self.looked_up_by(rows, self.spelled, "")[0]

    def looked_up_by(self, rows: Sql, by: Sequence[str], prefix: str) -> tuple[Sql, list[str]]:
        """The rows with the columns that are to be compared with `key`, and the names of these."""
        names, added = list(by), []
        for at, name in enumerate(self.spelled):
            if name in self.foldings:
                names[at] = prefix + self.key[at]
                added.append(sql("{value} AS {c}", value=self._folded(name, sql("{c}", c=by[at])), c=names[at]))
        return sql("SELECT *, {added} FROM ({rows})", added=added, rows=rows) if added else rows, names

    def same(self, left: str, right: str, by: Sequence[str] = ()) -> Sql:
        """A join condition. The left table may have the key in the columns `by`."""
        return all_of(
            sql(
                "{a} = {b}",
                a=self._folded(name, sql(f"{{c:{left}}}", c=ours)),
                b=self._folded(name, sql(f"{{c:{right}}}", c=name)),
            )
            for ours, name in zip(by or self.spelled, self.spelled, strict=True)
        )

    def as_one_key(self, gate: Gate, landed: Iterable[str], stamps: Staged, file: str) -> Sql:
        """The passing ODS rows, keyed. A key that is respelled has changed, and was not deleted."""
        if not self.foldings:
            return gate.passing()
        stage, rows, both = gate.stage, self.keyed(gate.passing()), list(dict.fromkeys([*self.key, *self.spelled]))
        several = "SELECT {key} FROM (SELECT DISTINCT {both} FROM ({rows})) GROUP BY {key} HAVING COUNT(*) > 1"
        if not (keys := stage.create(sql(several, key=self.key, both=both, rows=rows))).count:
            return rows
        of_side = "SELECT c.* FROM ({rows}) AS c {side} JOIN {keys} AS r ON {on}"
        respelled, others = (
            sql(of_side, rows=rows, keys=keys, side=Sql(side), on=matching(self.key, "c", "r"))
            for side in ("SEMI", "ANTI")
        )
        if twice := stage.count(sql(_AT_ONCE, stamps=stamps, key=self.key, both=both, rows=respelled)):
            exact = ", ".join(f"{name}: binary" for name in self.foldings)
            gate.verdict(
                "each key has one spelling at a time",
                f"{twice:,} have several, which their collation treats as equal. If those are one key, keep one row "
                f"of each in the source. If they are not, declare `collations: {{{exact}}}` in {file}",
            )
        kept = dict.fromkeys([*landed, *self.key, "_op", "_changed_at", "_batch"])
        ordered = sql(_IN_ORDER, rows=respelled, stamps=stamps, kept=kept, key=self.key, spelled=self.spelled)
        query = "SELECT {kept}, _stamp FROM ({others}) UNION ALL FROM {ordered}"
        return sql(query, kept=kept, others=others, ordered=stage.create(ordered))

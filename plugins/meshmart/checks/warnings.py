"""The warnings that stand in a table. One about rows lasts until a batch corrects or removes those rows."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from meshmart.checks.expectations import is_row_wise
from meshmart.checks.gate import Gate
from meshmart.checks.quarantine import key_text, row_text
from meshmart.checks.samples import sample_of
from meshmart.checks.verdict import failed_checks
from meshmart.core.statements import Sql, among, sql
from meshmart.state.session import Session
from meshmart.state.tables import FailedCheck
from meshmart.state.wrong_rows import KEPT_ROWS

KEPT_KEYS = 1_000


def standing_warnings(
    session: Session,
    gate: Gate,
    before: Sequence[FailedCheck],
    seen: Callable[[Sequence[str]], Sql] | None,
    built_in: Mapping[str, Sql | None] | None = None,
) -> list[FailedCheck]:
    """After a batch.

    `seen` gives some columns of the rows that the batch judges, replaces or deletes, and is None if it has all rows.
    `built_in` has further warnings, each with the rows of the batch that it finds, if there can be any.
    """
    declared = {one.name for one in session.step.declaration.checks if one.severity == "warn" and is_row_wise(one)}
    found = dict.fromkeys(sorted(declared)) | {
        result.check_name: gate.warned(at)
        for at, result in enumerate(gate.results)
        if result.check_name in declared and result.status == "failed"
    }
    found |= built_in or {}
    key, earlier = list(gate.key or gate.columns), {one.name: one for one in before if seen and one.name in found}
    digest = sql("left(md5(COALESCE({text}, '')), 12)", text=key_text(key) if gate.key else row_text(key))

    @cache
    def judged_again() -> set[str]:
        assert seen
        known = among("_digest", sorted({one for check in earlier.values() for one in check.keys}))
        query = "SELECT DISTINCT _digest FROM (SELECT {digest} AS _digest FROM ({seen})) WHERE {known}"
        return {one for (one,) in session.stage.rows(sql(query, digest=digest, seen=seen(key), known=known))}

    standing = [one for one in failed_checks(gate.results) if one.name not in found]
    for name, rows in found.items():
        check = _of_rows(session, name, rows, list(gate.columns), key, digest) if rows else None
        if name in earlier:
            kept = _without(earlier[name], judged_again(), counts_again=session.request.full_refresh)
            check = _joined(kept, check) if check else kept
        if check and check.rows:
            standing.append(check)
    return standing


def _of_rows(session: Session, name: str, rows: Sql, columns: list[str], key: list[str], digest: Sql) -> FailedCheck:
    if not (count := session.stage.count(rows)):
        return FailedCheck(name=name, rows=0, blocks=False)
    query = sql(
        "SELECT {digest} FROM ({rows}) ORDER BY {key} LIMIT {n}", digest=digest, rows=rows, key=key, n=KEPT_KEYS
    )
    keys = [one for (one,) in session.stage.rows(query)]
    return FailedCheck(name=name, rows=count, blocks=False, keys=keys, sample=sample_of(session, rows, columns, key))


def _without(check: FailedCheck, gone: set[str], counts_again: bool) -> FailedCheck:
    keys, sample = [one for one in check.keys if one not in gone], check.sample
    if sample:
        rows = [row for one, row in zip(check.keys, sample.rows, strict=False) if one not in gone]
        sample = sample.model_copy(update={"rows": rows})
    count = len(keys) + (0 if counts_again else check.rows - len(check.keys))
    return check.model_copy(update={"rows": count, "keys": keys, "sample": sample})


def _joined(old: FailedCheck, new: FailedCheck) -> FailedCheck:
    """The rows that are shown stay first among the keys."""
    if not new.sample:
        return old
    alike = old.sample and (old.sample.columns, old.sample.marks) == (new.sample.columns, new.sample.marks)
    shown = old.sample.rows if old.sample and alike else []
    keys = [*old.keys[: len(shown)], *new.keys[:KEPT_ROWS], *old.keys[len(shown) :], *new.keys[KEPT_ROWS:]]
    sample = new.sample.model_copy(update={"rows": [*shown, *new.sample.rows][:KEPT_ROWS]})
    return new.model_copy(update={"rows": old.rows + new.rows, "keys": keys[:KEPT_KEYS], "sample": sample})

"""Collects what the checks say about one staged table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property, partial
from typing import Literal

from meshmart.checks.expectations import (
    FINDINGS,
    Finding,
    Suite,
    columns_needed,
    findings_of_whole,
    follows_order,
    is_row_wise,
    verify_checks,
)
from meshmart.checks.row_wise import judge_rows
from meshmart.checks.samples import sample_of
from meshmart.checks.screening import screened
from meshmart.core.column_types import INTEGER, TEXT, Columns, ColumnType
from meshmart.core.erasure import is_erased
from meshmart.core.statements import FALSE, Sql, Staged, all_of, among, any_of, each, matching, no_rows, sql
from meshmart.project.privacy import MASK, personal_columns, relations
from meshmart.project.tables import Check, Severity
from meshmart.state.session import Session

_FAILURES = {"_row": INTEGER, "position": INTEGER, "reason": TEXT}

Published = Callable[[Sequence[str]], Sql]
"""Gives a stage query for some columns of the published rows that a batch leaves in place."""


def misfit(name: str, column: ColumnType) -> Sql:
    """SQL for whether a staged value is one that a warehouse would refuse, or could not give back."""
    if column.kind == "text" and column.size:
        return sql("(strlen({c}) > {size} AND length({c}) > {size})", c=name, size=column.size)
    if column.is_time:
        first, last = (date.min, date.max) if column.kind == "date" else (datetime.min, datetime.max)
        return sql("({c} NOT BETWEEN {first} AND {last})", c=name, first=first, last=last)
    return sql("(NOT isfinite({c}))", c=name) if column.kind == "double" else FALSE


@dataclass(frozen=True)
class Result:
    check_name: str
    severity: Severity
    status: Literal["passed", "failed", "crashed"]
    rows_checked: int
    rows_bad: int = 0
    detail: str = ""
    wrong_rows: str | None = None
    """WrongRows as JSON. Rows that a check holds back are in the quarantine instead."""

    @classmethod
    def found(cls, session: Session, name: str, rows: Sql, columns: Sequence[str]) -> "Result":
        """Of a built-in audit, whose stage query gives the wrong rows."""
        if not (wrong := session.stage.count(rows)):
            return cls.of(name, 0)
        return cls(name, "block", "failed", 0, wrong, "", sample_of(session, rows, columns).model_dump_json())

    @classmethod
    def of(cls, name: str, wrong_rows: int, severity: Severity = "block") -> "Result":
        return cls(name, severity, "failed" if wrong_rows else "passed", 0, wrong_rows)

    @classmethod
    def equal(cls, name: str, found: object, expected: object, severity: Severity = "block") -> "Result":
        if found == expected:
            return cls(name, severity, "passed", 0, detail=f"{found:,}")
        return cls(name, severity, "failed", 0, detail=f"{found:,} instead of {expected:,}")

    @property
    def blocks(self) -> bool:
        return self.status == "crashed" or (self.status == "failed" and self.severity == "block")

    def __str__(self) -> str:
        among = f" of {self.rows_checked:,}" if self.rows_checked else ""
        how = f" on {self.rows_bad:,}{among} rows" if self.rows_bad else ""
        return f'the check "{self.check_name}" {self.status}{how}' + (f": {self.detail}" if self.detail else "")


class Gate:
    """The staged table numbers its rows in `_row`."""

    def __init__(self, session: Session, staged: Staged, columns: Columns) -> None:
        stage, key = session.stage, session.step.declaration.key
        self.stage, self.staged, self.columns, self.key = stage, staged, columns, key
        self._session = session
        self.rows = staged.count
        self.results: list[Result] = []
        self.listed = stage.create(no_rows(_FAILURES))
        """The `_row` of each row that fails a check, with the check's position and the reason."""

    @cached_property
    def personal(self) -> set[str]:
        return personal_columns(self._session.project)[self._session.table]

    @property
    def blockers(self) -> list[Result]:
        return [result for result in self.results if result.blocks]

    def _holding(self, results: slice) -> list[int]:
        held = (at for at, one in enumerate(self.results) if one.status == "failed" and one.severity != "warn")
        return sorted(set(range(len(self.results))[results]).intersection(held))

    def failures(self, results: slice = slice(None)) -> Sql:
        """The rows that are held back, with their reasons, by all checks or some."""
        held = among("position", self._holding(results))
        return sql("SELECT * FROM {listed} WHERE {held}", listed=self.listed, held=held)

    def passing(self, results: slice = slice(None)) -> Sql:
        kept = "SELECT s.* FROM {staged} AS s ANTI JOIN ({bad}) AS b ON b._row = s._row"
        return sql(kept if self._holding(results) else "FROM {staged}", staged=self.staged, bad=self.failures(results))

    def _list(self, name: str, failing: Sql, reason: Sql | None = None) -> int:
        listed = "SELECT _row, {position}, {reason:value} FROM ({failing})"
        before, added = self.listed, sql(listed, position=len(self.results), reason=reason or name, failing=failing)
        self.listed = self.stage.insert(before, added)
        return self.listed.count - before.count

    def rule(self, name: str, severity: Severity, failing: Sql | None, reason: Sql | None = None) -> None:
        """`failing` selects the `_row` of each row that breaks the rule. None says that no row has been found to."""
        bad = self._list(name, failing, reason) if failing else 0
        self._add(Result(name, severity, "failed" if bad else "passed", self.rows, bad))

    def _add(self, result: Result) -> None:
        if result.status == "failed" and result.severity == "warn" and result.rows_bad:
            rows = self._listed_by(len(self.results), self.staged.rows)
            sample = sample_of(self._session, rows, list(self.columns), self.key)
            result = replace(result, wrong_rows=sample.model_dump_json())
        self.results.append(result)

    def _listed_by(self, position: int, rows: Sql) -> Sql:
        query = "SELECT s.* FROM ({rows}) AS s SEMI JOIN (FROM {listed} WHERE position = {at}) AS l ON l._row = s._row"
        return sql(query, rows=rows, listed=self.listed, at=position)

    def warned(self, position: int) -> Sql:
        """The rows that pass, and fail the check at this place among the results."""
        return self._listed_by(position, self.passing())

    def conditions(self, broken: Mapping[str, Sql], severity: Severity) -> None:
        """Rules by their names. One pass finds those that are broken at all."""
        if not broken:
            return
        counts = [sql("COUNT(CASE WHEN {one} THEN 1 END)", one=one) for one in broken.values()]
        (found,) = self.stage.rows(sql("SELECT {counts} FROM {staged}", counts=counts, staged=self.staged))
        for (name, one), bad in zip(broken.items(), found, strict=True):
            failing = sql("SELECT _row FROM {staged} WHERE {one}", staged=self.staged, one=one)
            self.rule(name, severity, failing if bad else None)

    def verdict(self, name: str, problem: str, severity: Severity = "block") -> None:
        """A check on the batch as a whole, which passes if there is no problem."""
        self.results.append(Result(name, severity, "failed" if problem else "passed", self.rows, detail=problem))

    def complete(self, required: Iterable[str], severity: Severity, unless: Sql = FALSE) -> None:
        """That some columns are not null, and that each value fits its column."""
        broken = {f"{c} is not null": sql("{c} IS NULL AND NOT ({unless})", c=c, unless=unless) for c in required}
        for name, column in self.columns.items():
            if (condition := misfit(name, column)) != FALSE:
                broken[f"{name} fits {column}"] = condition
        self.conditions(broken, severity)

    def unique_key(self, severity: Severity, drop_copies: bool = False) -> None:
        """With `drop_copies`, rows that are equal in every column count as one, unless they have failed a check."""
        name = f"key ({', '.join(self.key)}) is unique"
        if self.stage.is_seen_unique(self.staged, {c: self.columns[c] for c in self.key}):
            self.rule(name, severity, None)
            return
        shared = sql(
            "SELECT s.* FROM {staged} AS s SEMI JOIN "
            "(SELECT {key} FROM {staged} WHERE {complete} GROUP BY ALL HAVING COUNT(*) > 1) AS k ON {on}",
            staged=self.staged,
            key=self.key,
            complete=all_of(each("{c} IS NOT NULL", self.key)),
            on=matching(self.key, "s", "k"),
        )
        if (repeated := self.stage.create(shared)).count and drop_copies:
            copies = sql(
                "SELECT _row FROM {repeated} ANTI JOIN ({bad}) USING (_row) "
                "QUALIFY row_number() OVER (PARTITION BY {columns} ORDER BY _row) > 1",
                repeated=repeated,
                bad=self.failures(),
                columns=self.columns,
            )
            self.rule("no row is an exact copy; copies are dropped", "warn", copies)
            if self.results[-1].rows_bad:
                others = "SELECT s.* FROM {staged} AS s ANTI JOIN ({copies}) AS c ON c._row = s._row"
                self.staged = self.stage.replace(self.staged, sql(others, staged=self.staged, copies=copies))
                repeated = self.stage.replace(repeated, shared)
        self.rule(name, severity, repeated.rows)

    def _erasable(self, columns: Sequence[str]) -> list[str]:
        """What stands in these for a forgotten person breaks no expectation, or their sales would be held back."""
        return [name for name in columns if name in self.personal and self.columns[name].kind == "text"]

    def _unless_erased(self, name: str) -> Sql:
        kept = "CASE WHEN NOT {is_erased} THEN {c} END AS {c}" if self._erasable([name]) else "{c}"
        return sql(kept, is_erased=is_erased(sql("{c}", c=name)), c=name)

    def expect_of_each_row(self, checks: Sequence[Check], rows: Sql) -> None:
        """Runs the row-wise checks among these over some of the staged rows, a chunk at a time."""
        if not (checks := [check for check in checks if is_row_wise(check)]) or not (count := self.stage.count(rows)):
            return
        verify_checks(self._session.step, self.columns)
        tallies = judge_rows(self.stage, checks, self.columns, self._session.clock, rows, count)
        for check, tally in zip(checks, tallies, strict=True):
            unexpected = tally.unexpected
            if unexpected and (erasable := self._erasable(columns_needed(check, self.columns))):
                unexpected = sql(
                    "FROM ({unexpected}) ANTI JOIN (FROM {staged} WHERE {is_erased}) USING (_row)",
                    unexpected=unexpected,
                    staged=self.staged,
                    is_erased=any_of(map(is_erased, each("{c}", erasable))),
                )
            bad = self._list(check.name, unexpected) if unexpected else 0
            passed = not bad or (tally.judged - bad) / tally.judged >= float(check.arguments.get("mostly", 1))
            self._record(check, Finding(passed, crash=tally.crash), tally.judged, bad)

    def expect_of_all_rows(self, checks: Sequence[Check], rows: Sql, published: Published | None = None) -> None:
        """Runs the other checks, each over just its columns, of the table as it would be after publishing."""
        if (checks := [check for check in checks if not is_row_wise(check)]) and self.rows:
            verify_checks(self._session.step, self.columns)
        for check in checks:
            needed = columns_needed(check, self.columns) or list(self.columns)[:1]
            both = list(dict.fromkeys([*needed, *self.key]))
            query = sql("SELECT _row, {both} FROM ({rows})", both=both, rows=rows)
            if published and check.scope == "table":
                query = sql(
                    "{query} UNION ALL SELECT -1, {both} FROM ({rest})", query=query, both=both, rest=published(both)
                )
            query = sql("SELECT _row, {both} FROM ({query})", both=map(self._unless_erased, both), query=query)
            count = self.stage.count(query)
            if count and (clear := screened(self.stage, [check], self.columns, self._session.clock, query)):
                self._record(check, Finding(passed=True), clear[0].judged, 0)
            elif count:
                judge = partial(findings_of_whole, check, self.columns, self._session.clock, needed)
                order = self.key or (["_row"] if follows_order(check) else both)
                found = self.stage.transform(query, judge, FINDINGS, order=order)
                summary = "SELECT bool_and(passed), SUM(passed_over), MAX(observed), MAX(crash), COUNT(_row) FROM {t}"
                ((passed, passed_over, observed, crash, bad),) = self.stage.rows(sql(summary, t=found))
                if bad:
                    self._list(check.name, sql("FROM {found} WHERE _row >= 0", found=found))
                self._record(check, Finding(passed, observed=observed, crash=crash), count - passed_over, bad)
            elif check.expect.startswith("table_"):
                nothing = self.stage.local.arrow(no_rows({name: self.columns[name] for name in needed}))
                self._record(check, Suite([check], self.columns, self._session.clock).run(nothing)[0], 0, 0)

    def _record(self, check: Check, finding: Finding, judged: int, bad: int) -> None:
        status: Literal["passed", "failed", "crashed"] = (
            "crashed" if finding.crash else "passed" if finding.passed else "failed"
        )
        detail = finding.crash or (f"observed {finding.observed}" if finding.observed else "")
        table = relations(self._session.project)[self._session.table]
        if detail and any(map(table.hides, columns_needed(check, self.columns))):
            detail = MASK
        self._add(Result(check.name, check.severity, status, judged, bad, detail))

"""Which table's step judges a blocking audit before it publishes, and which tables must have had their turn by then."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from meshmart.project.selects import Select
from meshmart.project.steps import Step, table_behind
from meshmart.project.tables import Audit


@dataclass(frozen=True)
class DeclaredAudit:
    owner: str
    audit: Audit
    select: Select
    tables: frozenset[str]
    """Those that it reads, directly or through their views."""

    def judge_among(self, steps: Mapping[str, Step]) -> str:
        """The last to be built. Held against a table that has to wait for it, an earlier one would never get out."""
        return max({self.owner, *self.tables}, key=list(steps).index)


def audits_of(step: Step) -> Iterator[DeclaredAudit]:
    for audit, select in step.audits:
        yield DeclaredAudit(step.table, audit, select, frozenset(map(table_behind, select.inputs)))


def _blocking(steps: Mapping[str, Step]) -> Iterator[DeclaredAudit]:
    """One of a zipper that needs no history also judges its reads, so that a bad one does not become history."""
    for step in steps.values():
        for one in audits_of(step):
            if one.audit.severity == "block":
                yield one
                is_of_reads = step.kind == "history" and all(steps[table].layer == "ods" for table in one.tables)
                if is_of_reads and step.upstream[0] in one.tables:
                    yield DeclaredAudit(step.upstream[0], one.audit, one.select, one.tables)


def judged_by(steps: Mapping[str, Step], table: str) -> list[DeclaredAudit]:
    return [one for one in _blocking(steps) if one.judge_among(steps) == table]


def awaited_by(steps: Mapping[str, Step], table: str) -> list[str]:
    """The other tables of its layer that the audits which it judges read."""
    read = {name for one in judged_by(steps, table) for name in one.tables} - {table}
    return sorted(name for name in read if steps[name].layer == steps[table].layer)


def predecessors(steps: Mapping[str, Step]) -> dict[str, list[str]]:
    """A table follows its inputs and, where that makes no circle, what its blocking audits read."""
    before = {table: list(step.upstream) for table, step in steps.items()}

    def above(table: str) -> set[str]:
        found, new = set[str](), {table}
        while new:
            found |= new
            new = {name for one in new for name in before[one]} - found
        return found

    for one in _blocking(steps):
        for table in sorted(one.tables):
            if one.owner not in above(table):
                before[one.owner].append(table)
    return before

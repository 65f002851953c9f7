"""What a column's values have proved in a table's other exports: its decimal mark, its dates' order, its currency."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache

from meshmart.core.errors import SourceError
from meshmart.loads.drift import Plan, declared_sources, file_format
from meshmart.loads.landing import Landing
from meshmart.sources.files import Export, FolderSource
from meshmart.sources.files.respelling import Earlier, Findings
from meshmart.state.tables import Proof

_OPTIONS = ("decimal", "dates", "currency")


class Memory:
    """Reads that have landed are asked first. Then the folder is, so that days may land in any order."""

    def __init__(self, landing: Landing, source: FolderSource) -> None:
        self._landing, self._source = landing, source
        self._proof_in = cache(self._look_at)

    def earlier(self, plan: Plan, export: Export) -> Earlier:
        @cache
        def proved(column: str, option: str) -> Collection[str]:
            proofs = (proof for landed in plan.landed.values() if landed.source == column for proof in landed.proofs)
            found = {proof.value for proof in proofs if proof.option == option}
            return found if found or option == "currency" else set(self._nearest(export, column, option))

        return proved

    def _nearest(self, export: Export, column: str, option: str) -> Iterator[str]:
        """The last export before it that proves anything, and the first after it."""
        exports, day = self._source.exports(self._landing.step.source_table), export.day or date.min
        before = [one for one in reversed(exports) if one.day and one.day < day]
        after = [one for one in exports if one.day and one.day > day]
        for others in (before, after):
            if found := next(filter(None, (self._proof_in(one, column, option) for one in others)), None):
                yield found

    def _look_at(self, export: Export, column: str, option: str) -> str | None:
        table = self._landing.table
        with suppress(SourceError):
            return self._source.proof(export, file_format(table), declared_sources(table).values(), column, option)
        return None


def forgetting(plan: Plan, digests: Collection[str | None]) -> Plan:
    """A file that is discarded or replaced proves nothing."""
    landed = {
        name: one.model_copy(update={"proofs": [proof for proof in one.proofs if proof.digest not in digests]})
        for name, one in plan.landed.items()
    }
    return replace(plan, landed=landed)


def remembering(plan: Plan, findings: Findings, digest: str) -> Plan:
    landed = {}
    for name, one in plan.landed.items():
        known = {(proof.option, proof.value) for proof in one.proofs}
        found = {(option, value) for option in _OPTIONS for value in findings.proved[one.source, option]}
        new = [Proof(option=option, value=value, digest=digest) for option, value in sorted(found - known)]
        landed[name] = one.model_copy(update={"proofs": [*one.proofs, *new]})
    coded = frozenset(name for name in plan.present if plan.landed[name].source in findings.coded)
    return replace(plan, landed=landed, coded=coded)

"""A dimension or a mart: the result of one SELECT."""

from collections.abc import Iterator, Mapping

from sqlglot import exp

from meshmart.builds.base import Build, Candidate, Slice
from meshmart.builds.following import Following
from meshmart.builds.mart.audit import audit_totals, audit_totals_of_batch
from meshmart.builds.mart.increments import apply_delta
from meshmart.builds.mart.inputs import MartInputs
from meshmart.builds.mart.restated import MartRecorder
from meshmart.builds.mart.spans import spans_of
from meshmart.builds.pulling import pull_pieces, pull_selected
from meshmart.builds.restating.recorder import Change, Recorded
from meshmart.builds.validity import check_periods, spellings_in
from meshmart.checks.gate import Gate, Result
from meshmart.checks.quarantine import Quarantine, key_text, row_text
from meshmart.core.statements import TRUE, Sql, Staged, among, no_rows, sql
from meshmart.engines import Shape
from meshmart.loads.replacement import Replacement
from meshmart.state.ledger import Batch

_MOST_FOLLOWED = 0.1
"""With more changed partitions than this share of its rows, a table is computed whole, which then costs less."""


class MartBuild(MartInputs, Build):
    def shape(self) -> Shape:
        by_date = [[self.date_column]] if self.date_column and self.table.key[:1] != (self.date_column,) else []
        return Shape(self.columns, self.table.key, [*by_date, *self.table.indexes])

    def is_rewrite(self, batch: Batch, replacement: Replacement) -> bool:
        """The same rows hold at other times once `valid` is edited."""
        if is_retimed := bool(self.table.valid) and self.is_redefined:
            self.state.last_batch = batch.batch_id
        return is_retimed

    def restatement(self, change: Change) -> Recorded | None:
        return MartRecorder(self, change).record()

    def definition(self) -> list[object]:
        return [spellings_in(self.session.project, self.states, self.step).definition] if self.table.valid else []

    def compute(self, is_whole: bool) -> Slice:
        # Periods are checked against their neighbours.
        is_whole = is_whole or bool(self.table.valid)
        selected = (None if is_whole else self._by_delta() or self._by_dates() or self._by_keys()) or Slice(
            self._select_all()
        )
        new = self.stage.create(sql("SELECT row_number() OVER () AS _row, * FROM {selected}", selected=selected.new))
        self.stage.drop(selected.new)
        self.rows_in = new.count
        return Slice(new, selected.published, selected.covered)

    def _by_delta(self) -> Slice | None:
        table, *others = self.changed_upstream()
        delta = None if others else self.delta_of(table)
        return apply_delta(self, table, delta) if delta else None

    def _by_dates(self) -> Slice | None:
        changed = self.changed_upstream()
        dates = self.changed_dates(self.used(changed[0]))
        if not dates or changed != [dates.table]:
            return None
        days = among(str(self.date_column), dates.ours)
        return Slice(
            self._select({dates.table: among(dates.column, dates.theirs)}),
            sql("{table} AS t WHERE {days}", table=self.step.table, days=days),
            among("scope", map(str, dates.ours)),
        )

    def _by_keys(self) -> Slice | None:
        """Where the SELECT keeps some of the key's columns apart, as sessions do visitors."""
        if any(check.severity == "quarantine" for check in self.table.checks):
            return None
        if not (tree := self.catalog.join_tree(self.step, self.columns)):
            return None
        following, changed = Following(self, tree), self.changed_upstream()
        if not all(map(following.can_follow, changed)):
            return None
        keys = following.distinct([no_rows(following.partition), *following.touched_by(changed)])
        if keys.count > _MOST_FOLLOWED * self.state.audited_rows or not following.are_usable(keys):
            return None
        following.add_indexes()
        if tree.partition != self.table.key[: len(tree.partition)]:
            self.warehouse.add_index(self.step.table, tree.partition)
        query = self._reading({}, following.narrowed_to(keys))
        rows = pull_selected(self.warehouse, query, self.columns, self.step.table)
        return Slice(following.within(rows, keys), following.published(keys))

    def _select(self, chosen: Mapping[str, Sql]) -> Staged:
        return pull_selected(self.warehouse, self._reading(chosen), self.columns, self.step.table)

    def _reading(self, chosen: Mapping[str, Sql], narrowed: Mapping[str, Sql] | None = None) -> exp.Query:
        """The SELECT over some rows of its inputs. A star does not stand for meshmart's own columns."""
        has_star = any(output.is_star for one in self.select.tree.find_all(exp.Select) for output in one.expressions)
        inputs = dict.fromkeys(self.select.inputs if has_star else (), TRUE) | dict(chosen)
        rows = "SELECT {names} FROM {table} WHERE {where}"
        return self.select.reading(
            {name: sql(rows, names=self.catalog.visible(name), table=name, where=one) for name, one in inputs.items()}
            | dict(narrowed or {})
        )

    def _select_all(self) -> Staged:
        if not (spans := spans_of(self)):
            return self._select({})
        return pull_pieces(self.warehouse, [*map(self._reading, spans)], self.columns, self.step.table)

    def check(self, gate: Gate, old: Staged, is_whole: bool) -> Sql:
        gate.complete([*self.unit, *filter(None, [self.date_column]), *self.table.required], "block")
        if self.table.key:
            gate.unique_key("block")
        if self.table.valid:
            check_periods(
                gate, self.table.valid, spellings_in(self.session.project, self.states, self.step), self.session.clock
            )
        return super().check(gate, old, is_whole)

    def collect(self, quarantine: Quarantine, gate: Gate) -> None:
        scope = sql("CAST({c} AS VARCHAR)", c=self.date_column) if self.date_column else None
        quarantine.collect(gate.failures(), gate.staged.rows, key_text(self.table.key), row_text(self.columns), scope)

    def audit_batch(self, candidate: Candidate) -> Iterator[Result]:
        replacement = candidate.replacement
        return audit_totals_of_batch(self, replacement.new, None if candidate.slice.is_whole else replacement.old)

    def audit_published(self, since: int, trusted: int) -> Iterator[Result]:
        if self.state.last_batch > trusted:
            yield from audit_totals(self, trusted, "block")
        yield from audit_totals(self, since, "warn")

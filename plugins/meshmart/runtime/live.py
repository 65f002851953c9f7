"""The live loop: the daily flow's own steps, round after round, in one process."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from meshmart.builds.cache import BuildCache
from meshmart.core.errors import MeshmartError, RenamedError, UnreachableError
from meshmart.loads.kind import load_kind
from meshmart.loads.polling import Polling
from meshmart.pages import publish_freshness
from meshmart.project.audit_order import awaited_by
from meshmart.project.current import declared_in
from meshmart.project.graph import Project
from meshmart.project.settings import DAILY_FLOW
from meshmart.project.tables import keeps_changes
from meshmart.runtime.parquet.publisher import publish_parquet
from meshmart.runtime.preflight import preflight
from meshmart.runtime.run import Run
from meshmart.runtime.runner import logging_failure, perform, run_step
from meshmart.state.ledger import Ledger
from meshmart.state.request import Request
from meshmart.state.session import Outcome
from meshmart.state.tables import TableState

log = logging.getLogger(__name__)

FULL_ROUND_SECONDS = 60.0
"""How often a round also logs every step, profiles its batches, runs the checkpoints, serves tables and publishes."""
LONGEST_WAIT = 60.0
# Polls that find nothing, and the layers' checkpoints, each get at most about this share of the time.
_IDLE_SHARE = 0.1
_SURVEY_SECONDS = 3.0
_SLOW_POLL = 1.0
_OUTAGE_WAIT = 32
_OUTAGES = (UnreachableError, RenamedError)
"""What ends by itself: a database restarts, or the files of a renamed table are about to be edited."""


@dataclass
class _Pace:
    not_before: float = 0.0
    wait: float = 0.0
    failure: MeshmartError | None = None


@dataclass(frozen=True)
class _Round:
    run: Run
    request: Request
    polling: Polling
    cache: BuildCache

    def run_step(self, name: str, is_retry: bool) -> Outcome:
        work = partial(perform, self.run, self.request, name, self.polling, self.cache)
        if self.polling.is_full or is_retry:
            return run_step(self.run, name, work)
        with logging_failure(self.run, name):
            return work()

    def has_work(self, name: str, states: dict[str, TableState], changed: set[str]) -> bool:
        """`states` are those from before the round, in which some tables have `changed` so far."""
        step = self.run.project.steps.get(name)
        if step and step.layer == "ods":
            # Whole copies belong to the daily flow, once they exist.
            return keeps_changes(step.kind) or name not in states
        if not step or self.polling.is_full:
            return self.polling.is_full
        used = states[name].used if name in states else {}
        is_behind = any(table in states and states[table].last_batch > used.get(table, 0) for table in step.upstream)
        return is_behind or not changed.isdisjoint(step.upstream)


@dataclass
class LiveLoop:
    """Every step commits by itself, so the loop can be stopped or killed anywhere, and another can take over."""

    run: Run
    stop: threading.Event = field(default_factory=threading.Event)
    on_failure: Callable[[str, MeshmartError], None] = lambda name, error: None
    """Hears of a step that has begun to fail. The loop goes on with the tables that are not below it."""
    on_round: Callable[[int, float], None] = lambda rows, seconds: None
    _paces: dict[str, _Pace] = field(default_factory=dict)
    _rounds: Iterator[int] = field(default_factory=count)

    @property
    def failures(self) -> list[MeshmartError]:
        return [pace.failure for pace in self._paces.values() if pace.failure]

    def work(self, seconds: float = float("inf")) -> None:
        """Until stopped, or for about so long. A database that does not answer is waited for."""
        deadline, outage = time.monotonic() + seconds, self._paces.setdefault("connection", _Pace())
        while not self.stop.is_set() and time.monotonic() < deadline:
            try:
                self._work_while_unchanged(deadline, outage)
            except _OUTAGES as error:
                self._failed("connection", outage, error)
                self.stop.wait(min(outage.wait, LONGEST_WAIT / 6))

    def _work_while_unchanged(self, deadline: float, outage: _Pace) -> None:
        """An edited project is read again: old declarations would undo what a daily run builds from the new."""
        files = declared_in(root := self.run.project.root)
        run = replace(self.run, project=Project.read(root), flow=DAILY_FLOW, load_id=self.run.run_id)
        polling, cache = Polling(), BuildCache(2 * run.project.settings.live.batch_rows)
        preflight(run)
        full_at = surveyed_at = 0.0
        self._paces = {name: pace for name, pace in self._paces.items() if pace is outage or name in run.tasks}
        for pace in self._paces.values():
            pace.not_before = 0
        with run.engine.kept_open():
            while not self.stop.is_set() and (started := time.monotonic()) < deadline and files == declared_in(root):
                polling.begin_round(is_full=started >= full_at)
                request = replace(run, load_id=f"{run.run_id}/{next(self._rounds)}", keeps_details=polling.is_full)
                with run.engine.back_to_back():
                    rows = self._round(_Round(run, request, polling, cache))
                if polling.is_full:
                    self._publish(run)
                    # From its end, or on a slow engine every round would be a full one.
                    full_at = time.monotonic() + FULL_ROUND_SECONDS
                outage.failure, outage.wait = None, 0
                if started >= surveyed_at + _SURVEY_SECONDS:
                    surveyed_at = started
                    with run.writing() as warehouse:
                        publish_freshness(run, run, warehouse)
                self.on_round(rows, time.monotonic() - started)
                self.stop.wait(started + run.project.settings.live.poll_seconds - time.monotonic())

    def _round(self, round: _Round) -> int:
        """Returns how many rows landed."""
        run, polling, project, held_back, landed = round.run, round.polling, round.run.project, set[str](), 0
        # Sales first, so that the masters read after them are at least as new. But an audit needs what it reads.
        sales = (step.table for step in run.steps if step.layer == "ods" and load_kind(step.kind).is_stream)
        first = [table for table in sales if not awaited_by(project.steps, table)]
        names = sorted(run.tasks, key=lambda name: name not in first)
        states, changed = _states(run), set[str]()
        for name in names:
            pace, started = self._paces.setdefault(name, _Pace()), time.monotonic()
            is_due = pace.failure is not None or round.has_work(name, states, changed)
            if is_due and name not in held_back and started >= pace.not_before and not self.stop.is_set():
                searched = polling.search(name).seconds
                try:
                    outcome = round.run_step(name, is_retry=pace.failure is not None)
                except _OUTAGES:
                    raise
                except MeshmartError as error:
                    # What the search found has not landed, and the next read must not pass without it.
                    del polling.searches[name]
                    self._failed(name, pace, error)
                else:
                    # A search through a large table keeps its own pace.
                    took = time.monotonic() - started - (polling.search(name).seconds - searched)
                    is_landing = name in project.steps and project.steps[name].layer == "ods"
                    is_idle = name in project.checkpoints or (is_landing and not outcome.changed and took > _SLOW_POLL)
                    self._paces[name] = pace = _Pace(started + min(took / _IDLE_SHARE, LONGEST_WAIT) if is_idle else 0)
                    landed += outcome.rows_out if is_landing else 0
                    if outcome.changed:
                        changed.add(name)
            if pace.failure:
                held_back.update(project.below(name))
        return landed

    def _publish(self, run: Run) -> None:
        try:
            publish_parquet(run)
        except UnreachableError:
            raise
        except MeshmartError as error:
            self._failed("publish_parquet", self._paces.setdefault("publish_parquet", _Pace()), error)
        else:
            self._paces.pop("publish_parquet", None)

    def _failed(self, name: str, pace: _Pace, error: MeshmartError) -> None:
        log.warning("%s", error)
        # A database that restarts is not worth an alert.
        if pace.wait == (_OUTAGE_WAIT if isinstance(error, _OUTAGES) else 0):
            self.on_failure(name, error)
        pace.failure, pace.wait = error, min(max(2 * pace.wait, 1), LONGEST_WAIT)
        pace.not_before = time.monotonic() + pace.wait


def _states(run: Run) -> dict[str, TableState]:
    with run.writing() as warehouse:
        return Ledger(warehouse).shared_states()

"""How the warehouse stands. The pages, the reports and `status` all say what this says."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal

from meshmart.core.business_time import DAY, now
from meshmart.project.graph import Project
from meshmart.project.settings import DAILY_FLOW
from meshmart.project.steps import checkpoint_of
from meshmart.state.status import Survey, TableStatus
from meshmart.state.tables import FailedCheck

Level = Literal["bad", "warn", "good", "busy", "idle"]
"""How a thing stands. Pages colour by it."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True)
class Verdict:
    level: Level
    word: str
    headline: str


@dataclass(frozen=True)
class Stop:
    """A task that does not get through."""

    task: str
    why: Literal["blocked", "failed", "mistake"]
    held_back: list[str]

    @property
    def headline(self) -> str:
        return f"{self.task} " + {"blocked": "is blocked", "failed": "failed", "mistake": "has a mistake"}[self.why]


def verdict_on(headline: str, is_blocked: bool, more: int) -> Verdict:
    others = f", and {counted(more, 'more task')} failed" if more else ""
    return Verdict("bad", "Blocked" if is_blocked else "Failed", headline + others)


@dataclass(frozen=True)
class Account:
    project: Project
    survey: Survey
    failed_since: Collection[str] = ()
    """Tasks that failed without reaching the warehouse's log."""
    failed_reports: Mapping[str, str] = field(default_factory=dict)
    """Why, for those that failed when they were last written."""
    hidden: Collection[str] = ()
    """Tables, tasks and reports that the reader may not see."""

    @cached_property
    def tables(self) -> dict[str, TableStatus]:
        """As they are declared now, which may be later than the survey."""
        found, declared = self.survey.tables, self.project.tables
        return {
            name: found.get(name) or TableStatus(name, one.kind, pending="not built yet")
            for name, one in declared.items()
            if name not in self.hidden
        }

    @cached_property
    def stops(self) -> list[Stop]:
        project, stops = self.project, list[Stop]()
        for task in dict.fromkeys([*project.tasks, *self.failed_since]):
            status = self.tables.get(task)
            if task in self.hidden:
                continue
            if task in project.broken:
                stops += [Stop(task, "mistake", project.below(task))] if project.broken[task].is_cause else []
            elif status and status.is_blocked:
                stops.append(Stop(task, "blocked", project.below(task)))
            elif refused := self.refused_by(task):
                flows = set().union(*(project.flows_of[table] for table in refused))
                later = [one for one in project.below(task) if flows & project.flows_of.get(one, set())]
                stops.append(Stop(task, "blocked", later))
            # One that failed and is held back gets its turn only after the other task, and may well pass then.
            elif self._has_failed(task) and not any(task in stop.held_back for stop in stops):
                stops.append(Stop(task, "failed", [one for one in project.below(task) if project.declares(one)]))
        return stops

    def _has_failed(self, task: str) -> bool:
        status = self.tables.get(task)
        return task in (*self.failed_since, *self.survey.failed_checkpoints) or bool(status and status.has_failed)

    def refused_by(self, checkpoint: str) -> list[str]:
        """The tables whose published rows fail it."""
        return [
            name
            for name, status in self.tables.items()
            if any(check.blocks for check in status.failed_checks)
            and checkpoint_of(self.project.tables[name].layer) == checkpoint
        ]

    def holding(self, table: str) -> list[str]:
        return [stop.task for stop in self.stops if table in stop.held_back]

    @cached_property
    def held_back(self) -> list[str]:
        return [name for name in self.tables if self.holding(name)]

    @cached_property
    def holds_all_reports(self) -> list[str]:
        """A checkpoint of the daily flow that blocks has found published rows that no report should spread."""
        flows_of = self.project.flows_of
        daily = (
            one for one in self.project.checkpoints if any(DAILY_FLOW in flows_of[t] for t in self.refused_by(one))
        )
        return list(daily)

    @cached_property
    def held_reports(self) -> dict[str, list[str]]:
        """The tasks for which each waits."""
        held = {name: [one.cause] for name, one in self.project.broken_reports.items() if one.cause}
        for name, report in self.project.reports.items():
            above = self.above(report.tables)
            tasks = [one.task for one in self.stops if above & {one.task, *one.held_back, *self.refused_by(one.task)}]
            held[name] = list(dict.fromkeys(tasks + self.holds_all_reports * (report.fields.flow == "olap_reports")))
        return {name: tasks for name, tasks in sorted(held.items()) if tasks and name not in self.hidden}

    def reports_held_by(self, task: str) -> list[str]:
        return [name for name, tasks in self.held_reports.items() if task in tasks]

    def flow_of(self, report: str) -> str:
        broken = self.project.broken_reports.get(report)
        return broken.flow if broken else self.project.reports[report].fields.flow

    def above(self, tables: Collection[str]) -> set[str]:
        """These tables, and all that they are built from."""
        found = set(tables)
        for table, step in reversed(self.project.steps.items()):
            found.update(step.upstream if table in found else ())
        return found

    @cached_property
    def report_problems(self) -> dict[str, str]:
        """By report, for those that fail by themselves."""
        mistakes = {name: one.problem for name, one in self.project.broken_reports.items() if not one.cause}
        failed = {name: why for name, why in self.failed_reports.items() if name in self.project.reports}
        failed = {name: why for name, why in failed.items() if name not in self.held_reports}
        return {name: why for name, why in sorted((failed | mistakes).items()) if name not in self.hidden}

    @cached_property
    def warnings(self) -> list[tuple[str, FailedCheck]]:
        return [(name, check) for name, one in self.tables.items() for check in one.failed_checks if not check.blocks]

    @property
    def quarantined(self) -> int:
        return sum(status.quarantined for status in self.tables.values())

    @property
    def pending(self) -> int:
        return sum(bool(status.pending) for status in self.tables.values())

    @property
    def fresh_as_of(self) -> datetime | None:
        return min(filter(None, (status.fresh_as_of for status in self.tables.values())), default=None)

    def state_of(self, task: str) -> tuple[Level, str]:
        for stop in self.stops:
            if stop.task == task:
                return "bad", stop.why
        if any(task in self.refused_by(stop.task) for stop in self.stops):
            return "bad", "fails an audit"
        if self.holding(task):
            return "warn", "held back"
        if not (status := self.tables.get(task)):
            return "good", "passed"
        if status.pending:
            return "busy", "pending"
        if status.is_left_out:
            return "busy", "left out"
        return ("warn", "warnings") if status.quarantined or status.failed_checks else ("good", "current")

    @property
    def verdict(self) -> Verdict:
        if self.stops:
            return verdict_on(self.stops[0].headline, self.stops[0].why == "blocked", len(self.stops) - 1)
        if self.survey.last_step_at is None and not any(status.fresh_as_of for status in self.tables.values()):
            return Verdict("idle", "Empty", "Nothing has been loaded yet")
        if staleness := self._staleness():
            return Verdict("warn", "Stale", staleness)
        if left_out := sum(status.is_left_out for status in self.tables.values()):
            return Verdict("busy", "Partial", f"A run of selected tables left out {counted(left_out, 'table')}")
        if self.pending:
            waiting = counted(self.pending, "table")
            return Verdict("busy", "Pending", f"Nothing has failed, and work waits for {waiting}")
        flaws = [
            counted(self.quarantined, "quarantined row") if self.quarantined else "",
            f"warnings on {counted(len(dict(self.warnings)), 'table')}" if self.warnings else "",
            counted(len(self.report_problems), "failing report") if self.report_problems else "",
        ]
        if any(flaws):
            return Verdict("warn", "Published", f"The data is in, with {' and '.join(filter(None, flaws))}")
        return Verdict("good", "Good", "The data is in, and every check passed")

    def _staleness(self) -> str:
        alerts, last = self.project.settings.alerts, self.survey.last_step_at
        limit = timedelta(hours=alerts.stale_after_hours)
        if last and (silence := now() - last) > limit:
            return f"Nothing has run for {counted(round(silence / timedelta(hours=1)), 'hour')}"
        for name, status in self.tables.items():
            is_watched = self.project.tables[name].layer == "ods" and name not in alerts.may_be_stale
            # A day's export is stamped at midnight but made after it, and so waits a day for the next run.
            if is_watched and status.fresh_as_of and (age := now() - status.fresh_as_of) > limit + DAY:
                return f"{name} shows the source as it was {counted(age.days, 'day')} ago"
        return ""

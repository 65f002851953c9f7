"""`add --all`: from a database to the files of a project, with an account of what was assumed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from meshmart.connections.databases import failures_of
from meshmart.core.errors import MeshmartError, SourceError, quoting
from meshmart.operations.add.proposal import Wishes
from meshmart.operations.add.star.events import Event, find_events
from meshmart.operations.add.star.evidence import Evidence
from meshmart.operations.add.star.facts import Fact, obstacle
from meshmart.operations.add.star.files import (
    FACT_NAMES,
    Files,
    declaration,
    files_of,
    mistakes_with,
    names_in_use,
    write,
)
from meshmart.operations.add.star.landings import existing_landing, load_kind, pattern_reading, propose_landing
from meshmart.operations.add.star.names import free_stem
from meshmart.operations.add.star.schema import Landing, Table
from meshmart.operations.add.star.survey import survey
from meshmart.project.graph import Project
from meshmart.sources import source_at
from meshmart.sources.database import DatabaseSource
from meshmart.state.target import Target


@dataclass(frozen=True)
class AddedAll:
    files: Sequence[str]
    account: Sequence[str]
    """Lines that say what became of each table, and what was assumed."""
    reports: Sequence[str]


@quoting(is_allowed=False)
def add_all(target: Target, connection: str, flow: str) -> AddedAll:
    source = source_at(target.connections.location_of(connection))
    if not isinstance(source, DatabaseSource):
        raise MeshmartError(
            f"The source {connection} is a folder, and its files have no keys for --all to go by. "
            "Declare each export by itself: meshmart add TABLE --load KIND --key A,B"
        )
    with failures_of("source", source.location), source.connect() as opened:
        tables, left_out = survey(source, evidence := Evidence(opened))
        events = find_events(tables, evidence)
    if not tables:
        reasons = "".join(f" {name}: {reason}." for name, reason in left_out.items())
        raise SourceError(f"The source {connection} has no tables that this user may read.{reasons}")
    plan = _Plan(target.project, source.url.database, left_out)
    plan.land(tables, events, connection, flow)
    plan.model(events)
    write(target.project.root, plan.files)
    return AddedAll(list(plan.files), list(plan.account()), [FACT_NAMES[2].format(stem) for stem in plan.facts])


class _Plan:
    def __init__(self, project: Project, database: str | None, left_out: dict[str, str]) -> None:
        self.database = database
        self.project, self.left_out, self.taken = project, left_out, names_in_use(project)
        self.files: Files = {}
        self.landings: dict[Table, Landing] = {}
        self.facts: dict[str, Fact] = {}
        """By the stem of their names."""
        self.calendar = ""
        self.remarks: list[str] = []

    def land(self, tables: Sequence[Table], events: Mapping[Table, Event], connection: str, flow: str) -> None:
        if not any(step.kind == "calendar" for step in self.project.steps.values()):
            self.calendar = "dw_dim_" + free_stem("date", ["dw_dim_{}"], self.taken)
        parents = {reference.parent for table in tables for reference in table.references}
        for table in tables:
            wishes = Wishes(table.name, load_kind(table, table in events, table in parents), (), None, connection, flow)
            if reader := pattern_reading(self.project, connection, self.database, table):
                self.left_out[table.name] = f"{reader} reads them already"
            elif landing := existing_landing(self.project, connection, table):
                self.landings[table], table.notes = landing, []
            elif proposed := propose_landing(table, wishes, self.taken):
                self.landings[table], fields = proposed
                self.files |= declaration(self.landings[table].name, fields)
            else:
                self.left_out[table.name] = "all of its columns look secret, or are binary"

    def _fact_reading(self, landing: Landing) -> str | None:
        facts = (step for step in self.project.steps.values() if step.kind == "fact")
        return next((f"{step.table} reads it already" for step in facts if landing.name in step.upstream), None)

    def model(self, events: Mapping[Table, Event]) -> None:
        for table, event in events.items():
            if not (landing := self.landings.get(table)):
                continue
            if reason := self._fact_reading(landing) or obstacle(event, self.landings):
                table.notes.append(f"no fact is added: {reason}")
            else:
                stem = free_stem(landing.name.removeprefix("ods_")[:40], FACT_NAMES, self.taken)
                self.facts[stem] = Fact(event, events, self.landings)
        files = {stem: files_of(fact, stem) for stem, fact in self.facts.items()}
        proposed = self.files | {name: text for some in files.values() for name, text in some.items()}
        mistakes = mistakes_with(self.project, proposed)
        for stem, some in files.items():
            if found := [mistakes[name] for pattern in FACT_NAMES if (name := pattern.format(stem)) in mistakes]:
                self.facts.pop(stem).table.notes.append(f"no fact is added: {found[0]}".rstrip("."))
            else:
                self.files |= some
        covers = [FACT_NAMES[0].format(stem) for stem in self.facts]
        if covers and self.calendar:
            self.files |= declaration(self.calendar, {"kind": "calendar", "covers": covers})
        elif covers:
            self.remarks.append(f"Add to your calendar's `covers`: {', '.join(covers)}.")

    def account(self) -> Iterator[str]:
        for table, landing in self.landings.items():
            yield f"{landing.name}: {self._summary(landing)}"
            yield from (f"    {note}" for note in table.notes)
        for stem, fact in self.facts.items():
            yield f"{FACT_NAMES[0].format(stem)}: one row for each row of {fact.table.name}"
            masters = ", ".join(dict.fromkeys(one["master"] for one in fact.lookups.enrich))
            yield from (f"    {note}" for note in (*fact.notes, *[f"looks up {masters}"] * bool(masters)))
        for reason in dict.fromkeys(self.left_out.values()):
            yield f"Left out {', '.join(name for name, one in self.left_out.items() if one == reason)}: {reason}."
        yield from self.remarks
        if self.files:
            yield "Secret and personal columns are found by their names, and by e-mail addresses. Look for others."
            yield f"Times without a zone are taken to be in {self.project.settings.timezone}, the project's `timezone`."
        if any(fact.lookups.enrich for fact in self.facts.values()):
            yield "History starts at the first run. Earlier facts get each master's first version, and are is_assumed."

    def _summary(self, landing: Landing) -> str:
        if landing.name in self.project.steps:
            return "declared already"
        fields = {name: getattr(landing.declaration, name, None) for name in ("cursor", "modified_at", "history")}
        key = f"key ({', '.join(landing.declaration.key)})" if landing.declaration.source_key else "no key"
        return ", ".join([landing.declaration.kind, key, *(f"{name} {one}" for name, one in fields.items() if one)])

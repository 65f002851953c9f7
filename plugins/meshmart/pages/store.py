"""The files under quality/ in the project's storage. They are written under the warehouse's lock, and read without."""

import hashlib
import time
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from meshmart.connections.storage import Place, storage_of
from meshmart.pages.records import QuarantineRecord, RestatementsPrint, RestatementsRecord, StepRecord, TableRecord
from meshmart.project.graph import Project
from meshmart.state.status import Survey

Record = TypeVar("Record", bound=BaseModel)

_STAMP = ".stamp"
_REFUSAL = "refusal.txt"


def _read(model: type[Record], file: Place) -> Record | None:
    """A file that was pruned, or damaged by a power cut, counts as not written."""
    try:
        return model.model_validate_json(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None


def _write(file: Place, record: BaseModel) -> None:
    file.write_bytes(record.model_dump_json().encode())


def _file_name(text: str) -> str:
    """An id may hold any character, and comes from a URL."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


class _StoredRun(NamedTuple):
    folder: Place
    stamp: Place
    """An empty file beside the folder, which has the run's age, since a folder in object storage has none."""
    is_stamped: bool
    changed_at: float


def _runs_in(dag: Place) -> list[_StoredRun]:
    """The newest first. Those that releases before 0.3 wrote have no stamp, and are older than those with one."""
    listed = {one.place.name: one for one in dag.listing()}
    runs = [
        _StoredRun(one.place, dag / (name + _STAMP), name + _STAMP in listed, listed.get(name + _STAMP, one).changed_at)
        for name, one in listed.items()
        if not one.is_file
    ]
    return sorted(runs, key=lambda run: (run.is_stamped, run.changed_at), reverse=True)


class Store:
    """Takes only the names of declared tables."""

    def __init__(self, project: Project) -> None:
        self.folder = storage_of(project) / "quality"

    def run_folder(self, dag_id: str, run_id: str) -> Place:
        """Two DAGs with the same schedule give their runs the same ids."""
        return self.folder / "runs" / _file_name(dag_id) / _file_name(run_id)

    def run_stamp(self, dag_id: str, run_id: str) -> Place:
        return self.folder / "runs" / _file_name(dag_id) / (_file_name(run_id) + _STAMP)

    def step(self, dag_id: str, run_id: str, table: str) -> StepRecord | None:
        return _read(StepRecord, self.run_folder(dag_id, run_id) / f"{table}.json")

    def steps(self, dag_id: str, run_id: str) -> list[StepRecord]:
        return list(_steps_in(self.run_folder(dag_id, run_id)))

    def all_steps_of(self, table: str) -> list[StepRecord]:
        return list(filter(None, (_read(StepRecord, run.folder / f"{table}.json") for run in self._runs())))

    def recent_runs(self, each: int) -> Iterator[tuple[str, str]]:
        """DAG and run ids, as many for each DAG, so that a frequent one does not crowd out the nightly one."""
        for dag in (self.folder / "runs").children():
            for run in _runs_in(dag)[:each]:
                if step := next(_steps_in(run.folder), None):
                    yield step.dag_id, step.run_id

    def save_step(self, step: StepRecord) -> None:
        self.run_stamp(step.dag_id, step.run_id).write_bytes(b"")
        self.amend_step(step)

    def amend_step(self, step: StepRecord) -> None:
        """Leaves the run its age, by which runs are listed and pruned."""
        _write(self.run_folder(step.dag_id, step.run_id) / f"{step.table}.json", step)

    def refusal(self, dag_id: str, run_id: str) -> str:
        """Why a run did nothing, if its form was refused."""
        file = self.run_folder(dag_id, run_id) / _REFUSAL
        return file.read_text() if file.is_file() else ""

    def save_refusal(self, dag_id: str, run_id: str, reason: str) -> None:
        self.run_stamp(dag_id, run_id).write_bytes(b"")
        (self.run_folder(dag_id, run_id) / _REFUSAL).write_bytes(reason.encode())

    def table(self, table: str) -> TableRecord:
        return _read(TableRecord, self.folder / "tables" / f"{table}.json") or TableRecord()

    def save_table(self, table: str, record: TableRecord) -> None:
        _write(self.folder / "tables" / f"{table}.json", record)

    def quarantine(self, table: str) -> QuarantineRecord:
        return _read(QuarantineRecord, self.folder / "quarantine" / f"{table}.json") or QuarantineRecord()

    def save_quarantine(self, table: str, record: QuarantineRecord) -> None:
        _write(self.folder / "quarantine" / f"{table}.json", record)

    def restatements(self) -> RestatementsRecord:
        return _read(RestatementsRecord, self.folder / "restatements.json") or RestatementsRecord()

    def restatements_print(self) -> str:
        return (_read(RestatementsPrint, self.folder / "restatements.json") or RestatementsPrint()).listed_print

    def save_restatements(self, record: RestatementsRecord) -> None:
        _write(self.folder / "restatements.json", record)

    def survey(self) -> Survey:
        return _read(Survey, self.folder / "survey.json") or Survey()

    def save_survey(self, survey: Survey) -> None:
        _write(self.folder / "survey.json", survey)

    def files_of_tables(self) -> Iterator[Place]:
        """Each is named after its table, unless it is a killed writer's draft."""
        for folder in (self.folder / "quarantine", self.folder / "tables", *(run.folder for run in self._runs())):
            yield from folder.children()

    def _runs(self) -> list[_StoredRun]:
        return [run for dag in (self.folder / "runs").children() for run in _runs_in(dag)]


def _steps_in(folder: Place) -> Iterator[StepRecord]:
    return filter(None, (_read(StepRecord, file) for file in folder.children() if file.name.endswith(".json")))


def prune(project: Project, keep_days: int) -> int:
    """Removes the quality reports of runs that have published nothing for that many days, and returns their number.

    A table's last run stays however old it is, because it says how the table stands.
    """
    store, oldest = Store(project), time.time() - keep_days * 86_400
    records = map(store.table, project.tasks)
    last_points = (point for record in records for point in (*record.trend[-1:], *record.failures.values()))
    needed = {store.run_folder(point.dag_id, point.run_id) for point in last_points}
    old = [run for run in store._runs() if run.folder not in needed and run.changed_at < oldest]
    for run in old:
        run.folder.remove()
        run.stamp.remove()
    for file in (*(store.folder / "tables").listing(), *(store.folder / "quarantine").listing()):
        if file.place.name.removesuffix(".json") not in project.tasks and file.changed_at < oldest:
            file.place.remove()
    return len(old)

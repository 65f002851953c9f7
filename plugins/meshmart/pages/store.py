"""The files under .meshmart/quality/. They are written under the warehouse's lock, and read without any."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from meshmart.connections.locations import STATE_FOLDER
from meshmart.pages.records import QuarantineRecord, StepRecord, Survey, TableRecord
from meshmart.project.graph import Project

Record = TypeVar("Record", bound=BaseModel)


def _read(model: type[Record], file: Path) -> Record | None:
    """A file that was pruned, or damaged by a power cut, counts as not written."""
    try:
        return model.model_validate_json(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None


def _write(file: Path, record: BaseModel) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".draft")
    draft.write_text(record.model_dump_json(), encoding="utf-8")
    draft.replace(file)


def _file_name(text: str) -> str:
    """An id may hold any character, and comes from a URL."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def _changed_at(path: Path) -> float:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0


class Store:
    """Takes only the names of declared tables."""

    def __init__(self, project: Project) -> None:
        self.folder = project.root / STATE_FOLDER / "quality"

    def run_folder(self, dag_id: str, run_id: str) -> Path:
        """Two DAGs with the same schedule give their runs the same ids."""
        return self.folder / "runs" / _file_name(dag_id) / _file_name(run_id)

    def step(self, dag_id: str, run_id: str, table: str) -> StepRecord | None:
        return _read(StepRecord, self.run_folder(dag_id, run_id) / f"{table}.json")

    def steps(self, dag_id: str, run_id: str) -> list[StepRecord]:
        return _steps_in(self.run_folder(dag_id, run_id), "*.json")

    def all_steps_of(self, table: str) -> list[StepRecord]:
        return _steps_in(self.folder, f"runs/*/*/{table}.json")

    def recent_runs(self, each: int) -> Iterator[tuple[str, str]]:
        """DAG and run ids, as many for each DAG, so that a frequent one does not crowd out the nightly one."""
        for dag in self.folder.glob("runs/*"):
            for run in sorted(dag.glob("*"), key=_changed_at, reverse=True)[:each]:
                if step := next(filter(None, (_read(StepRecord, file) for file in run.glob("*.json"))), None):
                    yield step.dag_id, step.run_id

    def save_step(self, step: StepRecord) -> None:
        _write(self.run_folder(step.dag_id, step.run_id) / f"{step.table}.json", step)

    def amend_step(self, step: StepRecord) -> None:
        """Leaves the run its age, by which runs are listed and pruned."""
        folder = self.run_folder(step.dag_id, step.run_id)
        changed_at = _changed_at(folder)
        self.save_step(step)
        os.utime(folder, (changed_at, changed_at))

    def table(self, table: str) -> TableRecord:
        return _read(TableRecord, self.folder / "tables" / f"{table}.json") or TableRecord()

    def save_table(self, table: str, record: TableRecord) -> None:
        _write(self.folder / "tables" / f"{table}.json", record)

    def quarantine(self, table: str) -> QuarantineRecord:
        return _read(QuarantineRecord, self.folder / "quarantine" / f"{table}.json") or QuarantineRecord()

    def save_quarantine(self, table: str, record: QuarantineRecord) -> None:
        _write(self.folder / "quarantine" / f"{table}.json", record)

    def survey(self) -> Survey:
        return _read(Survey, self.folder / "survey.json") or Survey()

    def save_survey(self, survey: Survey) -> None:
        _write(self.folder / "survey.json", survey)


def _steps_in(folder: Path, pattern: str) -> list[StepRecord]:
    return list(filter(None, (_read(StepRecord, file) for file in folder.glob(pattern))))


def prune(project: Project, keep_days: int) -> int:
    """Removes the quality reports of runs that have published nothing for that many days, and returns their number.

    A table's last run stays however old it is, because it says how the table stands.
    """
    store, oldest = Store(project), time.time() - keep_days * 86_400
    records = map(store.table, project.tasks)
    last_points = (point for record in records for point in (*record.trend[-1:], *record.failures.values()))
    needed = {store.run_folder(point.dag_id, point.run_id) for point in last_points}
    old = [run for run in store.folder.glob("runs/*/*") if run not in needed and _changed_at(run) < oldest]
    for run in old:
        shutil.rmtree(run, ignore_errors=True)
    for file in (*store.folder.glob("tables/*"), *store.folder.glob("quarantine/*")):
        if file.stem not in project.tasks and _changed_at(file) < oldest:
            file.unlink(missing_ok=True)
    return len(old)

"""Whether a DuckDB file can serve as the warehouse."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import duckdb

from meshmart.core.errors import MeshmartError
from meshmart.core.findings import Finding
from meshmart.engines.base import Warehouse
from meshmart.engines.duckdb import DuckDbEngine, DuckDbWarehouse
from meshmart.engines.examination import SUBJECT, Examination
from meshmart.engines.local_stage import LocalStage, reason_of


def examine(engine: DuckDbEngine) -> Examination:
    path, findings = engine.file, []
    folder = next(filter(os.path.exists, path.parents))
    remedy = "Change its permissions, or set MESHMART_WAREHOUSE to another path."
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        findings.append(Finding("failure", SUBJECT, f"{folder} is not a folder that this user may write. {remedy}"))
    for existing in filter(os.path.exists, (path, _locks(path))):
        if not os.access(existing, os.R_OK | os.W_OK):
            findings.append(Finding("failure", SUBJECT, f"This user may not write {existing}. {remedy}"))
    if findings:
        return Examination(findings, str(path))
    if not path.exists():
        return Examination([Finding("ok", SUBJECT, f"The first run can make {path}.")], str(path))
    # Without the lock, a look at the file would make a step fail that opens it just then.
    return Examination([], str(path), engine.reading if _locks(path).is_dir() else partial(_unlocked, engine))


def _locks(path: Path) -> Path:
    return path.with_name(path.name + ".locks")


@contextmanager
def _unlocked(engine: DuckDbEngine) -> Iterator[Warehouse]:
    try:
        with LocalStage.open(engine.stage_memory) as stage, stage.attached(engine.file, read_only=True):
            yield DuckDbWarehouse(stage)
    except duckdb.Error as error:
        raise MeshmartError(
            f"{engine.file} cannot be opened: {reason_of(error)} Close what holds it, or choose another file."
        ) from None

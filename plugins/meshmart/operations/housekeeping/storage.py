"""What takes up the warehouse, and whether the disks on this machine have room."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import gettempdir

from pydantic import ByteSize

from meshmart.core.errors import MeshmartError
from meshmart.core.statements import sql
from meshmart.runtime.run import Run
from meshmart.state.environments import summaries


def check_storage(run: Run) -> Iterator[str]:
    with run.reading() as warehouse:
        sizes = warehouse.sizes()
        rows = {table: warehouse.value(sql("SELECT COUNT(*) FROM {table}", table=table)) for table in sizes}
        environments = summaries(warehouse)
        places = {
            "warehouse": warehouse.folder(),
            "stage": Path(gettempdir()),
            "project": run.project.root,
        }
    for table in sorted(sizes, key=lambda table: (-sizes[table], table)):
        yield f"{table:<28} {rows[table]:>13,} rows {_size(sizes[table]):>11}"
    for one in environments:
        since = f"last ran on {one.last_run:%Y-%m-%d}" if one.last_run else "has not run"
        yield f"The environment {one.name} {since}. If it is no longer needed: meshmart drop-env {one.name}"
    least, full = run.project.settings.housekeeping.min_free_disk, []
    for what, folder in places.items():
        if folder is None:
            yield f"The {what}'s disk cannot be seen from this machine, and is not checked."
            continue
        free = shutil.disk_usage(folder).free
        finding = f"The {what}'s disk, at {folder}, has {_size(free)} free."
        yield finding
        if free < least:
            full.append(finding)
    if full:
        raise MeshmartError("\n".join([f"Less than {_size(least)} of disk is free (min_free_disk).", *full]))


def _size(size: int) -> str:
    return ByteSize(size).human_readable(separator=" ")

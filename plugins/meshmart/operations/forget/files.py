"""Erases what the project's own files may hold from before a column was marked, or a declaration removed."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from meshmart.connections.locations import STATE_FOLDER
from meshmart.connections.storage import VARIABLE, is_storage_named, place_at, storage_of
from meshmart.core.errors import MeshmartError
from meshmart.pages.masking import Masker
from meshmart.pages.served.copies import ServedTable, served_folder
from meshmart.pages.store import Store
from meshmart.project.graph import Project
from meshmart.project.privacy import personal_columns
from meshmart.runtime.parquet.folder import ParquetFolder
from meshmart.runtime.run import Run
from meshmart.state.tables import LoadState, TableState, states_of


def require_storage(project: Project, states: Mapping[str, TableState]) -> None:
    """Airflow's workers may have a variable that this terminal lacks."""
    used = sorted({state.storage for state in states_of(LoadState, states).values()} - {"", str(storage_of(project))})
    if used and not is_storage_named(project):
        raise MeshmartError(
            f"This warehouse's pages and copies were written to {' and '.join(used)}, and no storage is named here. "
            f"Nothing was erased. Set {VARIABLE} as the loads have it, or to {STATE_FOLDER} if that place is gone."
        )


@contextmanager
def in_storage(project: Project) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MeshmartError(
            f"The files in {storage_of(project)} may still hold the values: {error}\nMend this, then forget again."
        ) from None


def erase_former_storage(project: Project) -> None:
    """What runs wrote into the project's folder before another storage was named, or without its variable."""
    former, used = project.root / STATE_FOLDER, storage_of(project).local
    if not former.is_dir() or (used and used.exists() and used.samefile(former)):
        return
    in_use = [place.local.resolve() for place in (storage_of(project), ParquetFolder(project).place) if place.local]
    for folder in (former / name for name in ("quality", "served", "parquet")):
        if not any(one.is_relative_to(folder.resolve()) for one in in_use):
            place_at(str(folder), project.root).remove()


def erase_served(run: Run, followed: Collection[str]) -> None:
    """The `followed` tables have just been brought up to date, with their current copies."""
    project = run.project
    for folder in served_folder(project).children():
        step = project.steps.get(folder.name)
        if not step or not step.is_served:
            folder.remove()
        elif step.table in followed:
            served = ServedTable(project, step.table)
            with run.engine.lock(served.lock_name):
                served.keep_only(served.copies()[:1])


def erase_pages(project: Project, followed: Collection[str]) -> None:
    """The caller holds the warehouse's lock."""
    store, masker = Store(project), Masker(project)
    personal = personal_columns(project)
    (survey := store.survey()).drop_unmasked_rows(personal)
    store.save_survey(survey)
    # Any task may have judged an audit that read the person's table.
    for task in project.tasks:
        for record in store.all_steps_of(task):
            if record.drop_unmasked_rows(personal) or task in followed:
                store.amend_step(masker.step(record))
    for table in followed:
        if (held := store.quarantine(table)).rows:
            store.save_quarantine(
                table, held.model_copy(update={"rows": [masker.row(table, row) for row in held.rows]})
            )
    for file in store.files_of_tables():
        if file.name.removesuffix(".json") not in project.tasks:
            file.remove()

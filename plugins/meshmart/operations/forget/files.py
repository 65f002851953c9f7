"""Erases what the project's own files may hold from before a column was marked, or a declaration removed."""

from collections.abc import Collection

from meshmart.pages.masking import Masker
from meshmart.pages.served.copies import ServedTable, served_folder
from meshmart.pages.store import Store
from meshmart.project.graph import Project
from meshmart.project.privacy import personal_columns
from meshmart.runtime.run import Run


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

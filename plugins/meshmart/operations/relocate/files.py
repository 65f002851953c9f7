"""What the project's storage holds of a table. Each function takes new names by old ones, with None for a drop."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from meshmart.connections.storage import storage_of
from meshmart.core.errors import MeshmartError
from meshmart.engines import Warehouse
from meshmart.operations.housekeeping.archive import relabel_archive
from meshmart.pages import publish_freshness
from meshmart.pages.served.copies import ServedTable
from meshmart.pages.served.publisher import publish_copy
from meshmart.pages.store import Store
from meshmart.runtime.parquet.folder import ParquetFolder
from meshmart.runtime.parquet.publisher import erase_parquet, publish_parquet
from meshmart.runtime.run import Run

Names = Mapping[str, str | None]


@contextmanager
def _in_storage(run: Run) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MeshmartError(
            f"The table's files in {storage_of(run.project)} could not be changed: {error}\n"
            "Mend this, then run the same command again."
        ) from None


def follow_in_pages(run: Run, warehouse: Warehouse, names: Names) -> None:
    with _in_storage(run):
        store = Store(run.project)
        for old, new in names.items():
            for record in store.all_steps_of(old) if new else ():
                if new and not store.step(record.dag_id, record.run_id, new):
                    store.amend_step(record.model_copy(update={"table": new}))
            if new and (kept := store.table(old)).trend and not store.table(new).trend:
                store.save_quarantine(new, store.quarantine(old))
                store.save_table(new, kept)
        for file in store.files_of_tables():
            if file.name.removesuffix(".json") in names:
                file.remove()
    publish_freshness(run, run, warehouse)


def follow_in_copies(run: Run, names: Names) -> None:
    """Served copies, published Parquet files and the archive. The caller does not hold the warehouse's lock."""
    with _in_storage(run):
        for old, new in names.items():
            if (step := run.project.steps.get(new or "")) and step.is_served:
                publish_copy(run, step.table)
            served = ServedTable(run.project, old)
            with run.engine.lock(served.lock_name):
                served.folder.remove()
        published = ParquetFolder(run.project).manifest()
        if published.warehouse == run.connections.warehouse_name and published.tables.keys() & names.keys():
            (publish_parquet if all(names.values()) else erase_parquet)(run)
        relabel_archive(run.project, names)

"""The task that follows a flow's steps when meshmart.yaml has `parquet`."""

from typing import TYPE_CHECKING

from airflow.sdk import Context

from meshmart.airflow.operators import ProjectOperator

if TYPE_CHECKING:
    from meshmart.runtime.run import Run


class PublishParquetOperator(ProjectOperator):
    """Brings the Parquet files of DW and DM up to date, and returns how many it wrote."""

    ui_color = "#ede9fe"

    def perform(self, run: "Run", context: Context) -> int:
        from meshmart.runtime.parquet.publisher import publish_parquet

        return len(publish_parquet(run))

"""The link from a task to its run's quality report."""

from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperator, BaseOperatorLink, conf

if TYPE_CHECKING:
    from airflow.sdk.types import TaskInstanceKey

URL_PREFIX = "/meshmart"
RUN_TAB = "quality"


def airflow_path() -> str:
    """Empty, unless a proxy serves Airflow under a path."""
    return urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")


class QualityReportLink(BaseOperatorLink):
    name = "Quality report"

    def get_link(self, operator: BaseOperator, *, ti_key: "TaskInstanceKey") -> str:
        run = f"{airflow_path()}/dags/{ti_key.dag_id}/runs/{quote(ti_key.run_id, safe='')}"
        return f"{run}/plugin/{RUN_TAB}#{ti_key.task_id}"

"""What Airflow's real OpenLineage provider writes to a file when the daily DAG runs."""

import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest
import sqlalchemy as sa

from meshmart.connections.datasets import dataset_in, dataset_under
from meshmart.local.home import AirflowHome
from meshmart.local.scaffold import create_project
from tests.airflow import probes
from tests.support.mariadb_server import execute
from tests.support.projects import Project
from tests.support.shops import GOODS, create_shop, declare_shop

PASSWORD = "sesame-1234"


def origins(fields):
    return {
        (f"{one['name'].rpartition('.')[2]}.{one['field']}", how["subtype"])
        for one in fields
        for how in one["transformations"]
    }


@pytest.mark.system
def test_tasks_tell_their_datasets_and_columns_and_no_password(tmp_path, mariadb):
    create_project(root := tmp_path / "shop")
    shop, url = Project(root, f"duckdb:///{root}/mart.duckdb"), sa.make_url(create_shop(mariadb.new_database()))
    user = f"'{url.database}'@'%'"
    execute(
        mariadb.url,
        f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'",
        f"GRANT SELECT ON {url.database}.* TO {user}",
        f"INSERT INTO {url.database}.sales () VALUES ()",
    )
    declare_shop(shop, goods={"columns": GOODS | {"price": {"type": "decimal(8,2)", "description": "With tax."}}})
    shop.declare("kept", kind="view")
    shop.write("include/sql/views/kept.sql", "SELECT * FROM ods_sales_current WHERE quantity > 0")
    shop.edit("include/sql/dw/dw_sales.sql", "ods_sales_current", "kept")
    (home := AirflowHome(root)).folder.mkdir(parents=True)
    file = tmp_path / "events.jsonl"
    environment = home.environment({"PATH": os.environ["PATH"]}) | {
        "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps({"type": "file", "log_file_path": str(file), "append": True}),
        "OPENLINEAGE_DISABLED": "false",
        "MESHMART_SOURCE": url.set(username=url.database, password=PASSWORD).render_as_string(hide_password=False),
        "MESHMART_WAREHOUSE": shop.warehouse,
    }

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), probes.set_up, (environment,)) as process:
        assert process.submit(probes.run_dag, "warehouse_daily", {}).result()["loaded"] == "success"

    assert PASSWORD not in file.read_text()
    events = (json.loads(line) for line in file.read_text().splitlines())
    done = {one["job"]["name"].partition(".")[2]: one for one in events if one["eventType"] == "COMPLETE"}
    (source,), (landed,) = done["ods_goods"]["inputs"], done["ods_goods"]["outputs"]
    assert (source["namespace"], source["name"]) == (f"mysql://{url.host}:{url.port}", f"{url.database}.goods")
    assert (landed["namespace"], landed["name"]) == (f"duckdb://{root}/mart.duckdb", "mart.main.ods_goods")
    assert origins(landed["facets"]["columnLineage"]["fields"]["price"]["inputFields"]) == {("goods.price", "IDENTITY")}
    assert [one["name"] for one in done["dw_sales"]["inputs"]] == ["mart.main.dw_goods", "mart.main.ods_sales"]
    facets = done["dw_sales"]["outputs"][0]["facets"]
    schema = {one["name"]: (one["type"], one.get("description")) for one in facets["schema"]["fields"]}
    assert (schema["price"], schema["sale_date"]) == (("decimal(8,2)", "With tax."), ("date", None))
    assert origins(facets["columnLineage"]["fields"]["total"]["inputFields"]) == {
        *(("ods_sales.quantity", "TRANSFORMATION"), ("dw_goods.price", "TRANSFORMATION")),
        *(("ods_sales.goods_id", "JOIN"), ("ods_sales.sold_at", "JOIN"), ("dw_goods.id", "JOIN")),
    }
    assert origins(facets["columnLineage"]["dataset"]) == {("ods_sales.quantity", "FILTER")}


def test_datasets_are_named_by_the_conventions():
    named = {
        ("mysql+pymysql://me:p@ss/w@DB/shop?ssl_ca=x", "orders"): ("mysql://db:3306", "shop.orders"),
        ("mysql+pymysql://db:3307/shop", "store_*.orders"): ("mysql://db:3307", "store_*.orders"),
        ("postgresql://me:secret@db/shop", "orders"): ("postgres://db:5432", "shop.public.orders"),
        ("postgresql://[::1]/shop", "sales.orders"): ("postgres://[::1]:5432", "shop.sales.orders"),
        ("/data/exports", "orders"): ("file", "/data/exports/orders"),
    }
    assert {given: dataset_in(*given) for given in named} == named
    assert dataset_under("s3a://key:secret@bucket/mart", "dw_sales") == ("s3://bucket", "mart/dw_sales")

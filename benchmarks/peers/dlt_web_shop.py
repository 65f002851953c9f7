"""Brings the web shop's tables into warehouse.duckdb with dlt. Argument: the source's URL."""

import sys
from pathlib import Path

import dlt
from dlt.sources.sql_database import sql_database

WAREHOUSE = Path("warehouse.duckdb")
ONLY_GROWING = ("order_lines", "refunds")
CHANGING = ("orders", "customers", "products")
SMALL = ("prices", "rates")

shop = sql_database(
    sys.argv[1],
    table_names=[*ONLY_GROWING, *CHANGING, *SMALL],
    backend="connectorx",
    backend_kwargs={"return_type": "arrow_stream"},
    chunk_size=100_000,
).parallelize()
# Without a key of its own, a cursor does not hash rows to drop repeats. The open range and the merge see to that.
for name in ONLY_GROWING:
    cursor = dlt.sources.incremental("id", primary_key=(), range_start="open")
    shop.resources[name].apply_hints(incremental=cursor, write_disposition="append")
for name in CHANGING:
    cursor = dlt.sources.incremental("updated_at", primary_key=())
    # A merge goes through a staging table, which the first load does not need.
    shop.resources[name].apply_hints(incremental=cursor, write_disposition="merge" if WAREHOUSE.exists() else "append")
for name in SMALL:
    shop.resources[name].apply_hints(write_disposition="replace")

pipeline = dlt.pipeline("web_shop", destination=dlt.destinations.duckdb(str(WAREHOUSE)), dataset_name="shop")
pipeline.run(shop, loader_file_format="parquet")

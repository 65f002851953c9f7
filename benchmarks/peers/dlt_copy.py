"""Copies the table `transactions` with dlt. Arguments: source URL, target URL, and connectorx's return type."""

import sys
from importlib.util import find_spec

import dlt
from dlt.sources.sql_database import sql_table
from sqlalchemy import make_url

source, target, return_type = sys.argv[1:]
if target.startswith("duckdb:///"):
    destination, dataset = dlt.destinations.duckdb(target.removeprefix("duckdb:///")), "main"
else:
    if find_spec("MySQLdb"):
        target = target.replace("+pymysql:", "+mysqldb:", 1)
    destination, dataset = dlt.destinations.sqlalchemy(target), make_url(target).database
    # A file is loaded by one thread, so several files let the server work while Python prepares rows.
    dlt.config["data_writer.file_max_items"] = 100_000

lines = sql_table(
    source, "transactions", backend="connectorx", chunk_size=100_000, backend_kwargs={"return_type": return_type}
)
pipeline = dlt.pipeline("copy", destination=destination, dataset_name=dataset)
pipeline.run(lines, write_disposition="append", loader_file_format="parquet")

"""Keeps the history of goods.parquet with dlt's SCD2 merge."""

import dlt
import duckdb

# For Arrow input dlt needs a hash of each row. Its own helper goes through pandas, which is slower than this.
HASHED = "SELECT *, CAST(hash(id, name, price) >> 1 AS BIGINT) AS row_hash FROM 'goods.parquet'"

dlt.pipeline("goods", destination=dlt.destinations.duckdb("warehouse.duckdb"), dataset_name="history").run(
    duckdb.sql(HASHED).to_arrow_table(),
    table_name="goods",
    write_disposition={"disposition": "merge", "strategy": "scd2", "row_version_column_name": "row_hash"},
    loader_file_format="parquet",
)

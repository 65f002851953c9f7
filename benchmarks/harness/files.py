"""Makes input files, and loads them into MariaDB."""

import time
from pathlib import Path

import duckdb
import sqlalchemy as sa


def write_rows(select: str, file: Path) -> Path:
    """Parquet, or CSV as `load_csv` reads it, by the file's suffix."""
    options = "FORMAT csv, HEADER false, NULLSTR 'NULL'" if file.suffix == ".csv" else "FORMAT parquet"
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute(f"COPY ({select}) TO ? ({options})", [str(file)])
    return file


def load_csv(url: str, table: str, columns: str, file: Path) -> float:
    """Creates the table, and gives the seconds that the LOAD DATA statement and its commit took."""
    load = f"""LOAD DATA LOCAL INFILE %s INTO TABLE {table}
               FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' ESCAPED BY ''"""
    with sa.create_engine(url, poolclass=sa.NullPool, connect_args={"local_infile": True}).connect() as connection:
        connection.exec_driver_sql(f"CREATE TABLE {table} ({columns})")
        started = time.perf_counter()
        connection.exec_driver_sql(load, (str(file),))
        connection.commit()
        return time.perf_counter() - started

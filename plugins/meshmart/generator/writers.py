"""Puts generated batches into a folder or a database."""

import tempfile
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import sqlalchemy as sa

from meshmart.core.errors import MeshmartError
from meshmart.generator.tables import ALL_SCHEMAS, KEY_COLUMNS, sql_table

Contents = Mapping[str, Iterable[pa.RecordBatch]]


def write_folder(
    folder: Path, contents: Contents, day: date | None, replace: bool, schemas: Mapping[str, pa.Schema] = ALL_SCHEMAS
) -> None:
    paths = {table: folder / (f"{table}/{day}.csv" if day else f"{table}.csv") for table in contents}
    if not replace:
        _refuse_existing([str(path) for path in paths.values() if path.exists()])
    for table, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        # A loader that is watching the folder must not meet half a file.
        unfinished = path.with_name(f".{path.name}.part")
        with pyarrow.csv.CSVWriter(str(unfinished), schemas[table]) as writer:
            for batch in contents[table]:
                writer.write(batch)
        unfinished.replace(path)


def write_database(
    url: str,
    contents: Contents,
    replace: bool,
    schemas: Mapping[str, pa.Schema] = ALL_SCHEMAS,
    key_columns: Mapping[str, int] = KEY_COLUMNS,
) -> None:
    is_pymysql = sa.make_url(url).drivername.endswith("+pymysql")
    engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args={"local_infile": True} if is_pymysql else {})
    with engine.connect() as connection:
        if not replace:
            _refuse_existing([name for name in sa.inspect(connection).get_table_names() if name.lower() in contents])
        # MySQL 8 has LOAD DATA LOCAL off by default.
        can_load = is_pymysql and connection.scalar(sa.text("SELECT @@local_infile"))
        write_batch = _load_data if can_load else _insert
        for name, batches in contents.items():
            table = sql_table(name, schemas, key_columns)
            table.drop(connection, checkfirst=True)
            table.create(connection)
            for batch in batches:
                write_batch(connection, table, batch)
            connection.commit()


def _refuse_existing(existing: list[str]) -> None:
    if existing:
        raise MeshmartError(f"The target already has {', '.join(existing)}. Pass replace=True to overwrite.")


def _insert(connection: sa.Connection, table: sa.Table, batch: pa.RecordBatch) -> None:
    connection.execute(table.insert(), batch.to_pylist())


def _load_data(connection: sa.Connection, table: sa.Table, batch: pa.RecordBatch) -> None:
    quote = connection.dialect.identifier_preparer.quote
    variables = ", ".join(f"@{name}" for name in batch.column_names)
    # Arrow writes NULL as an empty field, and no generated text is empty.
    assignments = ", ".join(f"{quote(name)} = NULLIF(@{name}, '')" for name in batch.column_names)
    statement = sa.text(
        f"LOAD DATA LOCAL INFILE :path INTO TABLE {quote(table.name)} "
        f"FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' IGNORE 1 LINES ({variables}) SET {assignments}"
    )
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        pyarrow.csv.write_csv(batch, file.name)
        connection.execute(statement, {"path": file.name})

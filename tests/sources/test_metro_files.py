"""The files of the METRO project give the same answers however they were saved."""

import csv
import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from meshmart.generator import Shop
from tests.support.projects import Project, assert_metro_answers

TABLES = ("transactions", "products", "customers")
TYPES = {"TRANSACTION_ID": int, "QUANTITY": int, "PRICE": Decimal, "T_DATE": date.fromisoformat}
# The shop's own text is ASCII, which reads the same in GBK and in UTF-8.
CHINESE_TITLE = "麦德龙销售报表"


def spelled(rows, type, spell):
    return [[spell(value) if isinstance(value, type) else value for value in row] for row in rows]


def dates_as(pattern, rows):
    return spelled(rows, date, pattern.format)


def decimal_commas(rows):
    return spelled(rows, Decimal, lambda price: str(price).replace(".", ","))


def titled(rows, title="METRO export"):
    return [[title], ["Printed on", "1 January 2018"], [], *rows[:20], [], [None] * len(rows[0]), *rows[20:], []]


def reordered(rows):
    header = [name.replace("_", " ").title() if at % 2 else name.lower() for at, name in enumerate(rows[0])]
    return [row[::-1] for row in (header, *rows[1:])]


def as_csv(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return "csv", text.getvalue().encode(encoding)


def as_xlsx(rows):
    book, content = Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(content)
    return "xlsx", content.getvalue()


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def as_json_lines(rows):
    lines = (json.dumps(record, default=str) + "\n" for record in records(spelled(rows, Decimal, float)))
    return "jsonl", "".join(lines).encode()


def as_parquet(rows):
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records(rows)), content)
    return "parquet", content.getvalue()


def gzipped(saved):
    return f"{saved[0]}.gz", gzip.compress(saved[1], compresslevel=1)


WAYS = {
    "xlsx": as_xlsx,
    "json lines": as_json_lines,
    "parquet": as_parquet,
    "parquet with floats": lambda rows: as_parquet(spelled(rows, int | Decimal, float)),
    "gzipped csv": lambda rows: gzipped(as_csv(rows)),
    "gzipped json lines": lambda rows: gzipped(as_json_lines(rows)),
    "semicolons and decimal commas": lambda rows: as_csv(decimal_commas(rows), delimiter=";"),
    "byte-order mark": lambda rows: as_csv(rows, "utf-8-sig", quoting=csv.QUOTE_ALL),
    "gbk": lambda rows: as_csv(titled(dates_as("{0.year}年{0.month}月{0.day}日", rows), CHINESE_TITLE), "gbk"),
    "day first": lambda rows: as_csv(dates_as("{:%d.%m.%Y}", rows)),
    "month first": lambda rows: as_csv(dates_as("{0.month}/{0.day}/{0:%y}", rows)),
    "month names": lambda rows: as_csv(dates_as("{:%d-%b-%y}", rows)),
    "dates as digits": lambda rows: as_csv(dates_as("{:%Y%m%d}", rows)),
    "title and empty rows": lambda rows: as_csv(titled(rows)),
    "other column order and case": lambda rows: as_csv(reordered(rows)),
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A generated shop in METRO's form, which has its header in capitals and no times of day."""
    folder, shop = tmp_path_factory.mktemp("exports"), Shop(sales=1_000, faulty_share=0)
    for table in TABLES:
        rows = pa.Table.from_batches(shop.batches(table))
        lines = [[name.upper() for name in rows.column_names], *(row.values() for row in rows.to_pylist())]
        (folder / f"{table}.csv").write_bytes(as_csv(spelled(lines, datetime, datetime.date))[1])
    return folder


def tables_in(folder):
    """Each table's header and typed rows."""
    found = {}
    for table in TABLES:
        header, *rows = csv.reader((folder / f"{table}.csv").read_text().splitlines())
        typed = ([TYPES.get(name, str)(value) for name, value in zip(header, row, strict=True)] for row in rows)
        found[table] = [header, *typed]
    return found


def save(project, table, saved, encoding=None):
    extension, content = saved
    (project.exports / f"{table}.{extension}").write_bytes(content)
    if encoding:
        file = f"include/tables/ods_{table.lower()}.yaml"
        project.edit(file, "columns:", f"file: {{encoding: {encoding}}}\ncolumns:")


def landed(project):
    project.run(tables=[f"ods_{table}" for table in TABLES])
    assert project.count("meta_quarantine") == 0
    return project.rows(layers="ods_", audit=("_batch", "_stamp"))


@pytest.fixture(scope="module")
def landed_from_the_originals(originals, tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    rows = landed(Project(root, f"duckdb:///{root / 'warehouse.duckdb'}", str(originals)).as_metro())
    assert [len(rows[f"ods_{table}"]) for table in TABLES] == [1_000, 100, 50]
    return rows


@pytest.mark.system
@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_saving_lands_the_same_rows(embedded, originals, landed_from_the_originals, way):
    embedded.as_metro()
    for table, rows in tables_in(originals).items():
        save(embedded, table, WAYS[way](rows), "gbk" if way == "gbk" else None)
    assert landed(embedded) == landed_from_the_originals


@pytest.mark.system
def test_many_ways_at_once_give_the_nine_answers(embedded, metro_data):
    sales, products, customers = map(reordered, tables_in(metro_data).values())
    sales, products = titled(dates_as("{:%d/%m/%Y}", sales), CHINESE_TITLE), titled(decimal_commas(products))
    embedded.as_metro()
    save(embedded, "TRANSACTIONS", gzipped(as_csv(sales, "gbk", delimiter="\t")), "gbk")
    save(embedded, "Products", as_csv(products, "utf-8-sig", delimiter=";"))
    save(embedded, "customers", as_xlsx(titled(customers)))
    embedded.run()
    assert_metro_answers(embedded.root, embedded.warehouse)

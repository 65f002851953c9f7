import csv
import gzip
import io
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import patch

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from meshmart.core.column_types import ColumnType
from meshmart.core.errors import SourceError, quoting
from meshmart.project.file_format import FileFormat
from meshmart.sources.base import BATCH_ROWS, LINE, PROBLEM
from meshmart.sources.files import Export, FolderSource, delimited, records
from meshmart.sources.files.survey import survey

SALES = {"product_id": "text", "sold_on": "date", "price": "decimal(9,2)"}
CLEAN = "product_id,sold_on,price\n007,2017-09-07,1.79\n茶,2017-03-28,1234.50\n"
ROWS = [("007", "2017-09-07", "1.79"), ("茶", "2017-03-28", "1234.50")]
ABC = dict.fromkeys("abc", "text")


@pytest.fixture
def save(tmp_path):
    def write(content, name="sales.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def batches(path, columns, **file):
    types = {name: ColumnType.parse(type) for name, type in columns.items()}
    return list(FolderSource(path.parent).read(Export(path, None), FileFormat(**file), types))


def numbered(path, columns, **file):
    """Each row's values, line and problem."""
    found = batches(path, columns, **file)
    assert all(batch.schema.names == [*columns, LINE, PROBLEM] for batch in found)
    assert all(batch.schema.types == [pa.string()] * len(columns) + [pa.int64(), pa.string()] for batch in found)
    return [tuple(row.values()) for batch in found for row in batch.to_pylist()]


def read(path, columns, **file):
    return [row[:-2] for row in numbered(path, columns, **file)]


def inferred(path, **file):
    return {name: str(type) for name, type in survey([Export(path, None)], FileFormat(**file)).types.items()}


def one_column(values, name="value"):
    return f"row;{name}\n" + "".join(f"1;{value}\n" for value in values)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def test_dated_exports_come_by_day_in_any_letter_case_without_temporary_files(save, tmp_path):
    for name in ("2017-01-02.CSV", "2017-01-01.jsonl.gz", ".x.csv", "~$2017-01-02.xlsx", "2017-01-03.csv.part", "a.md"):
        save("", f"Sales/{name}")
    assert [export.day for export in FolderSource(tmp_path).exports("SALES")] == [date(2017, 1, 1), date(2017, 1, 2)]


def test_an_empty_subfolder_has_no_exports(tmp_path):
    (tmp_path / "sales").mkdir()
    assert FolderSource(tmp_path).exports("sales") == []


def test_a_source_must_be_a_folder(save):
    with pytest.raises(SourceError, match="not a folder"):
        FolderSource(save(CLEAN))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["sale.csv"], "no export of table 'sales'.*holds sale.csv"),
        (["sales.csv", "Sales.xlsx"], "Both"),
        (["sales/2017-01-01.csv", "sales/2017-01-01.parquet"], "Both.*on 2017-01-01"),
        (["sales.csv", "sales/2017-01-01.csv"], "both an undated"),
        (["sales/2017-01-01 (1).csv"], "not a dated export"),
        (["sales/2017-02-30.csv"], "not a dated export"),
        (["sales/2017-01-01.xls"], "not a dated export"),
    ],
)
def test_files_that_are_missing_doubled_or_misnamed_are_refused(save, tmp_path, names, message):
    for name in names:
        save(CLEAN, name)
    with pytest.raises(SourceError, match=message):
        FolderSource(tmp_path).exports("sales")


def test_the_digest_follows_the_content_alone(save):
    one, same, other = (Export(save(text, f"{n}.csv"), None).digest() for n, text in enumerate("aab"))
    assert one == same != other


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n0", "\n\n,,\n  \n0") + ",,\n",
        "sep=:\n" + CLEAN.replace(",", ":"),
        'Sales report\nExported,today\n"draft\n\n' + CLEAN,
        "Product ID;Sold-On; PRICE \n007;07.09.2017;1,79\n茶;28.03.2017;1.234,50\n",
        ',price,note,sold_on,product_id\n0,$1.79,,9/7/17,007\n1,"1,234.50",x,3/28/17,"茶"\n',
        'product_id, sold_on, price\n007, "Sep 7, 2017", 1.79\n茶, 28-Mar-17, "1,234.50"\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_same_rows(save, content):
    assert read(save(content), SALES) == ROWS


def test_the_header_is_found_under_titles_without_declared_names(save):
    path = save("Sales, all stores\nExported;today\n\n" + CLEAN.replace(",", ";"))
    assert inferred(path) == {"product_id": "text", "sold_on": "date", "price": "decimal(18,2)"}


def test_a_gzipped_file_gives_the_same_rows(save):
    assert read(save(gzip.compress(CLEAN.replace(",", "\t").encode()), "sales.tsv.gz"), SALES) == ROWS


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_is_read_once_declared(save, encoding):
    path = save(CLEAN.encode(encoding))
    with pytest.raises(SourceError, match=r"file: \{encoding:"):
        read(path, SALES)
    assert read(path, SALES, encoding=encoding) == ROWS


@pytest.mark.parametrize("file", [{"encoding": "utf-9"}, {"separator": "||"}, {"separator": '"'}])
def test_an_unusable_option_is_refused_when_declared(file):
    with pytest.raises(ValidationError):
        FileFormat(**file)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("sales.csv.gz", gzip.compress(CLEAN.encode())[:-12]),
        ("sales.parquet", CLEAN),
        ("sales.xlsx", CLEAN),
        ("sales.jsonl", CLEAN),
        ("sales.csv", "product_id,sold_on,price,Price\n"),
        ("sales.csv", "product_id,sold_on\n"),
    ],
    ids=["cut short", "no parquet", "no workbook", "no json", "doubled column", "missing column"],
)
def test_an_unusable_file_is_named(save, name, content):
    with pytest.raises(SourceError, match=name):
        read(save(content, name), SALES)


@pytest.mark.parametrize("name", ["sales.csv", "sales.parquet", "sales.xlsx", "sales.jsonl"])
def test_a_zero_byte_file_has_no_columns_and_no_rows(save, tmp_path, name):
    path = save("", name)
    assert FolderSource(tmp_path).layout(Export(path, None), FileFormat()).columns == ()
    assert read(path, SALES) == []


def test_only_text_tells_empty_from_null(save):
    path = save('a,b,c\n1,,\n2,"",""\n3,NULL,NULL\n4,\\N,\\N\n5,tea , 7 \n')
    assert read(path, {"b": "text", "c": "integer"}, dialect="csv") == [
        (None, None),
        ("", None),
        ("NULL", None),
        ("\\N", None),
        ("tea ", "7"),
    ]


@pytest.mark.parametrize(
    ("type", "spellings"),
    [
        ("double", {"1 234,5": "1234.5", "(2.50)": "-2.50", "3-": "-3", "1'000": "1000", "12,34,567": "1234567"}),
        ("double", {"1,79 €": "1.79", ".5": "0.5", "1.5e-5": "0.000015", "n/a": "n/a", "1,2,3": "1,2,3", "5%": "5%"}),
        ("integer", {"12.0": "12", "+3": "3", "2.5": "2.5", "1.23457E+11": "1.23457E+11"}),
        ("date", {"2017/9/7": "2017-09-07", "20170908": "2017-09-08", "2017年9月9日": "2017-09-09"}),
        ("date", {"2017-09-07 00:00:00": "2017-09-07", "42985": "2017-09-07", "31/02/2017": "31/02/2017"}),
        ("timestamp", {"2017-09-07T13:05:00.250Z": "2017-09-07 13:05:00.25+00:00", "May 2017": "May 2017"}),
        ("date or timestamp", {"9/13/2017 12:05 AM": "2017-09-13 00:05:00", "1/2/2017": "2017-01-02"}),
        ("boolean", {"Yes": "true", "0": "false", "maybe": "maybe"}),
    ],
)
def test_values_are_respelled_or_left_as_they_are(save, type, spellings):
    assert read(save(one_column(spellings)), {"value": type}) == [(text,) for text in spellings.values()]


@pytest.mark.parametrize(
    ("type", "values", "file", "meant"),
    [
        ("date", ["01/02/2024"], {"dates": "day-first"}, "2024-02-01"),
        ("date", ["01/02/2024", "13/01/2024", "01/13/2024"], {"dates": "month-first"}, "2024-01-02"),
        ("date", ["17-09-13"], {"dates": "year-first"}, "2017-09-13"),
        ("double", ["1.234", "5"], {"decimal": ","}, "1234"),
        ("double", ["1,234"], {"decimal": ","}, "1.234"),
    ],
)
def test_an_ambiguous_value_stops_the_read_until_declared(save, type, values, file, meant):
    path = save(one_column(values))
    with (
        pytest.raises(SourceError, match=rf"sales.csv, line 2: '{values[0]}'.*file: \{{{next(iter(file))}:"),
        quoting(True),
    ):
        read(path, {"value": type})
    assert read(path, {"value": type}, **file)[0] == (meant,)


def test_a_value_in_a_later_batch_settles_the_column(save):
    found = batches(save(one_column(["01/02/2024"] * BATCH_ROWS + ["13/02/2024"])), {"value": "date"})
    assert [(len(batch), batch["value"][0].as_py()) for batch in found] == [
        (BATCH_ROWS, "2024-02-01"),
        (1, "2024-02-13"),
    ]


@pytest.mark.parametrize(
    ("content", "type", "option"),
    [
        ("a;b\n1.200;1,5\n", "decimal(9,3)", "decimal"),
        ('a,b\n1.200,"1,5"\n', "decimal(9,3)", "decimal"),
        ('a,b\n"1,200",1.5\n', "decimal(9,3)", "decimal"),
        ("a,b\n01/02/2024,13/02/2024\n", "date", "dates"),
    ],
)
def test_another_column_settles_nothing(save, content, type, option):
    for attempt in (inferred, lambda path: read(path, {"a": type, "b": type})):
        with pytest.raises(SourceError, match=rf"line 2: the value in column a .*{option}: \{{a: .*--{option} "):
            attempt(save(content))


def test_a_file_that_contradicts_a_declared_decimal_comma_is_not_multiplied_by_a_thousand(save):
    with pytest.raises(SourceError, match=r"line 3.*declared decimal comma"):
        read(save(one_column(["2.50", "1.250"])), {"value": "decimal(9,3)"}, decimal=",")


def test_three_decimals_in_a_comma_separated_file_are_decimals(save):
    assert read(save("id,kilos\n1,1.234\n"), {"kilos": "decimal(9,3)"}) == [("1.234",)]


def test_a_malformed_line_becomes_a_problem_with_its_number(save):
    assert numbered(save('Title\na,b,c\n1,"two\nlines",x\n\n2,short\n3,too,long,x\n4,12" pizza,x\n'), ABC) == [
        ("1", "two\nlines", "x", 3, None),
        (None, None, None, 6, "expected 3 fields, found 2: 2,short"),
        (None, None, None, 7, "expected 3 fields, found 4: 3,too,long,x"),
        ("4", '12" pizza', "x", 8, None),
    ]


@pytest.mark.parametrize(("written", "meant"), [("tea", "tea"), ('"tea"', "tea"), ('12"', '12"')])
def test_an_unclosed_quote_costs_only_its_own_line(save, written, meant):
    assert numbered(save(f'a,b,c\n1,"open,x\n2,b,x\n3,{written},x\n'), ABC) == [
        (None, None, None, 2, 'a quote is unclosed or misplaced: 1,"open,x'),
        ("2", "b", "x", 3, None),
        ("3", meant, "x", 4, None),
    ]


@settings(max_examples=100, deadline=None)
@given(
    rows=st.lists(st.lists(st.text('a茶 ,"\\\n\r\t', max_size=4), min_size=2, max_size=2), max_size=20),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.integers(1, 200),
)
def test_what_a_csv_writer_wrote_comes_back_wherever_the_blocks_end(tmp_path_factory, rows, quoting, block):
    text = io.StringIO(newline="")
    writer = csv.writer(text, quoting=quoting)
    writer.writerow("abc")
    expected = []
    for row in rows:
        line = len(text.getvalue().splitlines()) + 1
        expected.append(("id", *(value if quoting == csv.QUOTE_ALL else value or None for value in row), line, None))
        writer.writerow(["id", *row])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    with patch.object(delimited, "BLOCK_CHARACTERS", block), patch.object(records, "LOOKAHEAD_CHARACTERS", 40):
        assert numbered(path, ABC) == expected


def test_a_clean_file_is_read_without_importing_pandas(save):
    script = """
import pathlib, sys
from meshmart.project.file_format import FileFormat
from meshmart.sources.files import FolderSource
from meshmart.sources.files.survey import survey
source = FolderSource(pathlib.Path(sys.argv[1]))
[export] = source.exports("sales")
types = survey([export], FileFormat()).types
assert list(source.read(export, FileFormat(), types)) and "pandas" not in sys.modules
"""
    folder = save(CLEAN.replace("茶", '"a, b"')).parent
    subprocess.run([sys.executable, "-c", script, folder], check=True)


@pytest.mark.parametrize(
    ("name", "values", "type"),
    [
        ("units", ["1", "-20", "", "NULL"], "integer"),
        ("price", ["1", "2.5"], "decimal(18,2)"),
        ("price", ["1.234,5", "0,1234"], "decimal(18,4)"),
        ("price", ["12345678901234567.5"], "decimal(38,2)"),
        ("day", ["2017-09-07", "13/02/2017"], "date"),
        ("day", ["2017-09-07", "2017-09-07T10:00"], "timestamp"),
        ("store", ["12", "007"], "text"),
        ("card", ["1" * 20], "text"),
        ("note", ["", ""], "text"),
        ("units", ["1"] * 999 + ["n/a"], "text"),
        ("sold_on", ["45294", ""], "date"),
        ("sold_at", ["45294.5"], "timestamp"),
        ("visitors", ["45294"], "integer"),
        ("units", ["007", "12"], "integer"),
        ("caller", ["+4930123456"], "text"),
        ("version_no", ["1.1", "1.10"], "text"),
        ("customerid", ["17850.0", ""], "integer"),
        ("day", ["2017-09-07", "2017-02-30"], "text"),
        ("day", ["2017-09-07", "0000-00-00"], "date"),
        ("day", ["2017-09-07 10:00:00.1234567"], "text"),
        ("store_id", ["1"] * 99 + ["A7"], "text"),
    ],
)
def test_types_are_inferred_from_all_values(save, name, values, type):
    assert inferred(save(one_column(values, name)))[name] == type


def test_parquet_keeps_its_own_types_and_exact_values(tmp_path):
    path = tmp_path / "sales.parquet"
    at = datetime(2017, 9, 7, 13, 5, 0, 250_000, UTC)
    columns = {
        "ID": (pa.array(["12"]).dictionary_encode(), "text", "12"),
        "big": (pa.array([2**64 - 1], pa.uint64()), "decimal(20,0)", "18446744073709551615"),
        "price": (pa.array([Decimal("1.234")]), "decimal(4,3)", "1.234"),
        "tiny": (pa.array([1e-7]), "double", "0.0000001"),
        "zoned": (pa.array([at], pa.timestamp("ns", "Asia/Karachi")), "timestamp", "2017-09-07 13:05:00.25+00:00"),
        "local": (pa.array([datetime(2017, 9, 7, 10)]), "timestamp", "2017-09-07 10:00:00"),
        "day": (pa.array([at.date()]), "date", "2017-09-07"),
        "tags": (pa.array([["a"]]), "text", '["a"]'),
    }
    pq.write_table(pa.table({name: values for name, (values, _, _) in columns.items()}), path)
    assert inferred(path) == {name.lower(): type for name, (_, type, _) in columns.items()}
    assert read(path, inferred(path), decimal=",") == [tuple(text for _, _, text in columns.values())]


def test_json_lines_keep_their_digits_and_report_broken_lines(save):
    path = save(
        '{"ID": "007", "price": 1.234}\n\n{"id": "8", "pri\n{"id": 9, "price": "1,5", "tags": {"a": 1.5}}\n',
        "sales.jsonl",
    )
    first, broken, last = numbered(path, {"id": "text", "price": "decimal(9,3)", "tags": "text"})
    assert first == ("007", "1.234", None, 1, None)
    assert broken[:4] == (None, None, None, 3) and broken[4].endswith('{"id": "8", "pri')
    assert last == ("9", "1.5", '{"a": 1.5}', 4, None)


def test_a_json_key_that_first_shows_late_is_a_column(save):
    path = save('{"a": 1}\n' * 500 + '{"a": 1, "b": 2}\n', "sales.jsonl")
    assert read(path, {"a": "integer", "b": "integer"})[-1] == ("1", "2")


def test_a_workbook_is_read_as_it_shows(tmp_path):
    path = tmp_path / "sales.xlsx"
    rows = [[7, date(2017, 9, 7), 1.234], [], ["P-1", "28/03/2017", 0.1 + 0.2], ["P-2", None, "#N/A"]]
    book = workbook(Notes=[["Read me"]], Sales=[["Sales report"], [], ["Product ID", "Sold on", "Price"], *rows])
    book["Sales"]["A4"].number_format = "000"
    book.save(path)
    assert numbered(path, SALES) == [
        ("007", "2017-09-07", "1.234", 4, None),
        ("P-1", "2017-03-28", "0.3", 6, None),
        ("P-2", None, None, 7, "price holds a spreadsheet's error: P-2,,#N/A"),
    ]


def test_one_of_several_fitting_sheets_must_be_declared(tmp_path):
    path = tmp_path / "sales.xlsx"
    workbook(May=[["a"], [5]], June=[["a"], [6]]).save(path)
    with pytest.raises(SourceError, match=r"May, June.*file: \{sheet:"):
        read(path, {"a": "integer"})
    with pytest.raises(SourceError, match="no sheet 'July'"):
        read(path, {"a": "integer"}, sheet="July")
    assert read(path, {"a": "integer"}, sheet="june") == [("6",)]

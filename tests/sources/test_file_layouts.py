"""Which lines of a sheet or a text file are the header, rows, titles and totals."""

import csv
import io
import random
import re
import zipfile

import pyarrow as pa
import pyarrow.csv
import pytest

from meshmart.core.errors import SourceError
from meshmart.project.file_format import FileFormat
from meshmart.sources.base import BATCH_ROWS, PROBLEM
from meshmart.sources.files import Export, FolderSource
from meshmart.sources.files.respelling import Findings
from meshmart.sources.files.survey import survey
from tests.support.exports import workbook

HEADER, ROWS = "sale,item,amount", ["1,tea,1.50", "2,gin,2.50", "3,rum,7.25"]
BODY = " / ".join(ROWS)
CLEAN = f"{HEADER} / {BODY}"


@pytest.fixture(params=["csv", "xlsx"])
def format(request):
    return request.param


@pytest.fixture
def take(tmp_path):
    """Gives the header, the rows and what is left out, as `add` and then a run would find them."""

    def taken(content, format="csv", key=(), **options):
        if isinstance(content, str):
            lines = content.split(" / ")
            is_sheet = format == "xlsx"
            cells = ([_cell(cell) for cell in row] for row in csv.reader(lines))
            content = workbook(Sales=cells) if is_sheet else "".join(f"{line}\n" for line in lines).encode()
        (path := tmp_path / f"t.{format}").write_bytes(content)
        found, findings = survey([export := Export(path, None)], FileFormat(**options), key), Findings()
        batches = FolderSource(tmp_path).read(export, found.file, found.types, findings=findings)
        rows = [row for batch in batches for row in batch.to_pylist()]
        lines = [
            "!" + row[PROBLEM].partition(":")[0] if row[PROBLEM] else ",".join(row[c] or "" for c in found.types)
            for row in sorted(rows, key=lambda row: row["_line"])
        ]
        return ",".join(found.types), lines, str(findings.left_out)

    return taken


def _cell(text):
    return int(text) if text.isdigit() else text or None


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "name,town / Ann,Nelson / Bob,Otaki",
        "Kunde,Ort / Ann,Bonn",
        "fruit,shade / Apple,Red / Plum,Blue",
        "Ref,Buyer / C001,Ann / C002,Bob",
        "sku / A / B",
        "amount / 1 / 2 / 3",
        "store,2023,2024 / North,10,20 / South,5,7",
        "store,2024-01-01,2024-01-02 / North,10,20",
        "sku,qty / A,n/a / B,2 / C,3",
        "unit,factor / kg,1 / t,1000",
        "brand,amount / Total,7 / Shell,1 / BP,2",
        "brand,amount / a,1 / b,2 / c,3",
        "sale,item,amount / 1,tea,1 / 2,gin,2 / 3,Total,3.50",
        "sale,item,note,amount / 1,tea,a,1 / 2,gin,b,2 / 3,Colgate Total,,3",
        "item,note,amount / tea,a,1 / gin,b,2 / rum,,9",
        "item,note,amount / tea,a,1 / gin,b,2 / green tea,,",
        "id,name,price",
        "id,brand,note,litres / 1,Shell,a,10 / 2,BP,b,20 / 3,Total,,5",
        "brand,fills / Shell,1 / BP,1 / Total,2 / BP,10 / Total,50 / Shell,3 / Total,40 / BP,2 / Total,70 / BP,9",
    ],
)
def test_a_clean_file_is_taken_whole_without_a_question(take, format, content):
    header, *rows = content.split(" / ")
    assert take(content, format) == (header.lower(), rows, "")


@pytest.mark.parametrize(
    ("content", "left_out"),
    [
        (f"Sales report,,March 2024 / {CLEAN}", "1 title or note (line 1)"),
        (f"Sales report,, / Store,North, / Year,2024, / ,, / {CLEAN}", "3 titles or notes (lines 1, 2, 3)"),
        (f"# Exported: 2024-03-01, 10:00 / {CLEAN}", "1 title or note (line 1)"),
        (f"Details,,Values / {CLEAN}", "1 title or note (line 1)"),
        (f"{HEADER} / ,,EUR / {BODY}", "1 further header line (line 2)"),
        (f"{HEADER} / -,(text),[kr] / {BODY}", "1 further header line (line 2)"),
        (f"{HEADER} / {ROWS[0]} / {HEADER} / {ROWS[1]} / {ROWS[2]}", "1 further header line (line 3)"),
        (f"{CLEAN} / Total,,11.25", "1 total (line 5)"),
        (f"{CLEAN} / TOTAL:,,99", "1 total (line 5)"),
        (f"{CLEAN} / ,Grand total,11.25", "1 total (line 5)"),
        (f"{CLEAN} / 4,Total,11.25", "1 total (line 5)"),
        (f"{CLEAN} / ---,---,--- / ,,11.25", "1 title or note (line 5); 1 total (line 6)"),
        (f"{CLEAN} / ,,11.25", "1 total (line 5)"),
        (f"{CLEAN} / 合计,,11.25", "1 total (line 5)"),
        (f"{CLEAN} / Iš viso,,11.25", "1 total (line 5)"),
        (f"{CLEAN} / Total,3 items,11.25", "1 total (line 5)"),
        (f"{CLEAN} / Total,,11.25 / Average,,3.75", "2 totals (lines 5, 6)"),
        (f"{CLEAN} / Total,,11.25 / ,, / Printed by the till,,", "1 title or note (line 7); 1 total (line 5)"),
        (f"{HEADER} / Total,,11.25 / {BODY}", "1 total (line 2)"),
        (
            f"{HEADER} / {ROWS[0]} / {ROWS[1]} / ,North total,4.00 / {ROWS[2]} / ,South total,7.25 / ,Total,11.25",
            "3 totals (lines 4, 6, 7)",
        ),
        (f"{HEADER} / {ROWS[0]} / South region,, / {ROWS[1]} / {ROWS[2]}", "1 title or note (line 3)"),
    ],
)
def test_titles_units_and_totals_are_left_out_and_counted(take, format, content, left_out):
    assert take(content, format) == (HEADER, ROWS, left_out)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("item,amount / tea,1 / gin,3 / Total,4", ["tea,1", "gin,3"]),
        ("sale,item,amount / S1,tea,4.00 / Total,,4.00", ["S1,tea,4.00"]),
        ("sale,item,amount / Total,,0.00", []),
        ("item;amount / tea;1.000,5 / gin;2,25 / Summe;1.002,75", ["tea,1000.5", "gin,2.25"]),
        ("item,shop,amount / Total yoghurt,,2 / gin,b,3 / Total,,5", ["Total yoghurt,,2", "gin,b,3"]),
    ],
)
def test_a_total_under_text_is_known_by_its_sum(take, content, rows):
    assert take(content)[1:] == (rows, f"1 total (line {len(rows) + 2})")


@pytest.mark.parametrize("groups", [2, 200])
def test_subtotals_that_look_like_rows_are_known_by_all_having_their_sums(take, groups):
    lines = [line for n in range(groups) for line in (f"S{n},tea,{n + 1}", f"S{n},gin,2", f"S{n},Total,{n + 3}")]
    assert take(" / ".join(["store,item,amount", *lines]))[1] == [line for line in lines if "Total" not in line]


def test_a_brand_called_total_is_a_row_even_where_it_holds_a_sum_by_chance(take):
    chance = random.Random(1)
    lines = [f"{chance.choice(['Total', 'Shell', 'BP'])},{chance.randint(1, 9)}" for _ in range(2000)]
    assert take(" / ".join(["brand,fills", *lines, "BP,1"]))[1:] == ([*lines, "BP,1"], "")


def test_a_title_above_text_and_a_single_column_of_decimal_commas_are_told_from_headers(take):
    assert take("Staff list,,March / name,town,role / Ann,Nelson,cook")[:2] == ("name,town,role", ["Ann,Nelson,cook"])
    assert take("amount / 1,5 / 2,25")[:2] == ("amount", ["1.5", "2.25"])


def test_a_total_is_known_by_the_sum_of_all_batches(take):
    rows = [f"s{number},x,2" for number in range(BATCH_ROWS + 5)]
    _, taken, left_out = take(" / ".join([HEADER, *rows, f",,{2 * len(rows)}"]))
    assert (taken, left_out) == (rows, f"1 total (line {len(rows) + 2})")


@pytest.mark.parametrize(
    "content",
    [
        "sale,item,amount / S1,tea,1 / S2,gin,2 / Total,,9",
        "brand,amount / Shell,1 / BP,2 / Total,9",
        "sale,item,amount / S1,tea,1 / S2,gin,2 / Total sales,,9",
        "brand,fills,litres / Shell,1,10 / BP,1,20 / Total,2,35",
        "item,amount / a,1 / b,2 / c,4 / d,8 / Alles,15",
    ],
)
def test_a_line_that_could_be_a_total_or_a_row_is_a_question(take, format, content):
    rows = content.split(" / ")[1:]
    with pytest.raises(SourceError, match=r"totals: true.*--totals.*totals: false.*--no-totals"):
        take(content, format)
    assert take(content, format, totals=True)[1] == rows[:-1]
    assert take(content, format, totals=False)[1] == rows


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        "Ann,Nelson / Bob,Otaki",
        "C001,Ann / C002,Bob",
        "tea,n/a / gin,2",
        "ann@example.com,Ann / bob@example.com,Bob",
        "2024-03-01,tea / 2024-03-02,gin",
        "2023,tea / 2024,gin",
        "Corner Store,North / Big Store,South / Kiosk,East",
        "1,tea,2.50",
    ],
)
def test_a_file_without_a_header_is_a_question(take, format, content):
    with pytest.raises(SourceError, match=r"line 1: nothing shows.*--header 1.*--header none"):
        take(content, format)
    header, rows, _ = take(content, format, header="none")
    assert header.startswith("column_1,column_2") and rows == content.split(" / ")


@pytest.mark.parametrize(
    ("content", "header"),
    [
        (f"Sale,Item,Unit / no.,name,price / {BODY}", "sale no.,item name,unit price"),
        (f"{HEADER} / running,word,crowns / {BODY}", "sale running,item word,amount crowns"),
        (f"{HEADER} / ,,crowns / {BODY}", "sale,item,amount crowns"),
        (f"sale,Line, / ,item,amount / {BODY}", "sale,line item,line amount"),
    ],
)
@pytest.mark.parametrize("key", [(), ("sale",)])
def test_a_header_of_two_lines_is_a_question(take, format, content, header, key):
    with pytest.raises(SourceError, match=r"--header 1`.*--header 2`.*--header 1-2"):
        take(content, format, key)
    assert take(content, format, header="1-2") == (header, ROWS, "")


def test_a_column_without_a_heading_keeps_its_values_unless_it_numbers_the_rows(take, format):
    assert take(f"{HEADER}, / 1,tea,2.50,ok / 2,gin,3,ok", format)[:2] == (
        f"{HEADER},column_4",
        ["1,tea,2.50,ok", "2,gin,3,ok"],
    )
    assert take("name,town, / Ann,Nelson,ok / Bob,Otaki,ok", format)[1] == ["Ann,Nelson,ok", "Bob,Otaki,ok"]
    assert take(",item,amount / 0,tea,2 / 1,gin,3", format)[:2] == ("item,amount", ["tea,2", "gin,3"])


def test_rows_that_were_sorted_above_the_header_are_not_taken_for_titles(take, format):
    content = f"{ROWS[0]} / {HEADER} / {ROWS[1]} / {ROWS[2]}"
    with pytest.raises(SourceError, match="line 1 and line 2"):
        take(content, format)
    assert take(content, format, header=2) == (HEADER, ["!a row stands above the header", *ROWS[1:]], "")


def test_merged_text_holds_for_each_row_and_a_merged_amount_does_not(take):
    rows = [["order", "store", "item", "amount"], [7, "North", "tea", 1], [None, None, "gin", 2]]
    rows += [[8, "South", "rum", 9], [9, "South", "ale", None], [10, "East", None, 4]]
    assert take(workbook(["A2:A3", "B2:B3", "D4:D5", "B6:C6"], Sales=rows), "xlsx")[1] == [
        "7,North,tea,1",
        "7,North,gin,2",
        "8,South,rum,9",
        "!amount is merged with the row above",
        "!item is merged with the cell to its left",
    ]


def with_sheet_edited(content, old, new):
    edited = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as before, zipfile.ZipFile(edited, "w") as after:
        for name in before.namelist():
            after.writestr(name, re.sub(old, new, before.read(name)) if "sheets/" in name else before.read(name))
    return edited.getvalue()


@pytest.mark.parametrize(
    ("result", "row"),
    [
        (rb"<v/>", "!amount is a formula that has no saved result"),
        (rb"<v>0</v>", "!amount is a formula that has no saved result"),
        (rb"<v>4</v>", "2,4"),
    ],
)
def test_a_formula_gives_its_saved_result_or_is_held_back(take, result, row):
    content = with_sheet_edited(workbook(Sales=[["id", "amount"], [1, 2], [2, "=B2*2"]]), rb"<v ?/>|<v></v>", result)
    assert take(content, "xlsx")[1] == ["1,2", row]


def test_a_total_that_was_never_calculated_is_left_out(take):
    content = workbook(Sales=[["id", "amount"], [1, 2], [2, 3], ["Total", "=SUM(B2:B3)"]])
    assert take(content, "xlsx")[1:] == (["1,2", "2,3"], "1 total (line 4)")


def test_currencies_in_the_formats_of_cells_count(take):
    content = workbook(formats={"B2": '"$"0.00', "B3": "[$€-407]0.00"}, Sales=[["id", "price"], [1, 10], [2, 10]])
    with pytest.raises(SourceError, match=r"amounts in \$ and €"):
        take(content, "xlsx")
    assert take(content, "xlsx", currency="EUR")[1] == ["!price is in another currency", "2,10"]


def test_why_neither_library_splits_a_file_alone():
    """Each of these is what a part of the reader makes up for."""
    assert next(csv.reader(['"",'])) == ["", ""]
    assert next(csv.reader([r"\N,N"], escapechar="\\")) == ["N", "N"]
    options = pyarrow.csv.ParseOptions(newlines_in_values=True)
    swallowed = pyarrow.csv.read_csv(pa.BufferReader(b'a,b\n1,"open\n2,"tea"\n'), parse_options=options)
    assert swallowed.num_rows == 1

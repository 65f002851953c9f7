"""The METRO warehouse on the case study's own data."""

import shutil

import pytest

from tests.support.examples import metro_in_mariadb
from tests.support.projects import assert_metro_answers


@pytest.mark.parametrize("source", ["files", pytest.param("database", marks=pytest.mark.system)])
def test_gives_the_nine_answers_and_a_second_run_changes_nothing(project, metro_data, source, request):
    is_files = source == "files"
    project.source = str(metro_data) if is_files else metro_in_mariadb(request.getfixturevalue("mariadb"), metro_data)
    project.as_metro().run()
    assert_metro_answers(project.root, project.warehouse)

    before = project.rows(audit=())
    assert not any(outcome.changed for outcome in project.run().values())
    assert project.rows(audit=()) == before
    assert project.differences() == {}


@pytest.mark.system
def test_january_first_and_then_the_year_gives_every_sale_once(project, metro_data):
    project.source = str(metro_data)
    project.as_metro().run("2017-01-01", "2017-01-31")
    assert project.lines("SELECT MIN(sale_date), MAX(sale_date) FROM dw_fact_sales") == ["2017-01-01,2017-01-31"]
    project.run("2017-01-01", "2017-12-31")
    assert_metro_answers(project.root, project.warehouse)


@pytest.mark.system
def test_a_sale_of_an_unknown_product_waits_on_the_placeholder_until_the_product_arrives(project, metro_data):
    shutil.copytree(metro_data, project.exports, dirs_exist_ok=True, copy_function=shutil.copyfile)
    with (project.exports / "transactions.csv").open("a") as file:
        file.write("10001,P-NEW,C-1,S-1,Queen St.,Time-1,2017-03-04,2\n")
    project.as_metro().run()
    sale = """SELECT f.product_id, p.product_id, f.supplier_id, total_sale, is_placeholder
              FROM dw_fact_sales f JOIN dw_dim_product p USING (product_key) WHERE transaction_id = 10001"""
    totals = "SELECT SUM(revenue), SUM(sales), SUM(placeholder_sales) FROM dm_store_product_analysis"
    assert project.lines(sale) == ["P-NEW,(unknown),(unknown),,1"]
    assert project.lines(totals) == ["715716.76,10001,1"]

    with (project.exports / "products.csv").open("a") as file:
        file.write("P-NEW,Feijoas,SP-1,3Com Corp,4.50\n")
    outcomes = project.run()
    assert project.lines(sale) == ["P-NEW,P-NEW,SP-1,9.00,0"]
    assert project.lines(totals) == ["715725.76,10001,0"]
    assert outcomes["dw_fact_sales"].rows_in == 1
    assert outcomes["dm_daily_sales"].rows_in < 100
    assert outcomes["dm_monthly_sales"].rows_in < 1000


@pytest.mark.system
def test_the_same_shop_under_other_names_loads_after_edits_to_yaml_alone(embedded, metro_data):
    renamed = {
        "transactions": ("till_lines", "line_no,sku,member,branch,branch name,slot,sold,units"),
        "products": ("articles", "sku,title,vendor,vendor_title,unit_price"),
        "customers": ("members", "member,member_name"),
    }
    embedded.as_metro()
    for table, (name, header) in renamed.items():
        original, *lines = (metro_data / f"{table}.csv").read_text().splitlines()
        embedded.export(name, header, *lines)
        file = f"include/tables/ods_{table}.yaml"
        embedded.edit(file, f"source: {table}", f"source: {name}")
        declared = embedded.context().project.steps[f"ods_{table}"].declaration.types
        text = (embedded.root / file).read_text()
        columns = zip(original.lower().split(","), header.split(","), strict=True)
        mapped = "".join(f"  {ours}: {{type: '{declared[ours]}', from: {theirs}}}\n" for ours, theirs in columns)
        embedded.edit(file, text[text.index("columns:") : text.index("checks:")], f"columns:\n{mapped}")
    embedded.run()
    assert_metro_answers(embedded.root, embedded.warehouse)

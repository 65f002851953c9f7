"""The source's columns change."""

import pytest

from meshmart.core.errors import DeclarationError, SourceError
from tests.support.mariadb_server import execute
from tests.support.shops import GOODS_HEADER, declare_goods


@pytest.fixture
def goods(project, mariadb):
    project.source = mariadb.new_database()
    execute(
        project.source,
        "CREATE TABLE goods (id VARCHAR(8) PRIMARY KEY, name VARCHAR(20), price DECIMAL(6,2))",
        "INSERT INTO goods VALUES ('1', 'tea', 2.50), ('2', 'jam', 3.00)",
    )
    declare_goods(project)
    project.run()
    return project


def test_a_new_column_lands_and_makes_no_version_where_it_is_null(goods):
    execute(goods.source, "ALTER TABLE goods ADD weight INT AFTER id", "UPDATE goods SET weight = 5 WHERE id = '2'")
    goods.run()
    assert goods.lines("SELECT id, weight FROM dw_goods ORDER BY id, valid_from") == ["1,", "2,", "2,5"]

    execute(goods.source, "ALTER TABLE goods DROP weight")
    with pytest.raises(SourceError, match="no longer has the column weight"):
        goods.run()


def test_a_dropped_column_stops_the_load_until_it_is_omitted(goods):
    before = goods.rows()
    execute(goods.source, "ALTER TABLE goods DROP name", "UPDATE goods SET price = 9 WHERE id = '2'")
    with pytest.raises(SourceError, match="no column name"):
        goods.run()
    assert goods.rows() == before

    declare_goods(goods, columns={"id": "text", "price": "decimal(8,2)"}, omit=["name"])
    goods.run()
    assert goods.lines("SELECT id, name, price FROM dw_goods ORDER BY id, valid_from") == [
        "1,tea,2.50",
        "2,jam,3.00",
        "2,,9.00",
    ]


def test_a_narrowed_type_stops_the_load_and_a_widened_one_does_not(goods):
    execute(goods.source, "ALTER TABLE goods MODIFY name TEXT, MODIFY price DECIMAL(8,2)")
    goods.run()
    before = goods.rows()
    execute(goods.source, "ALTER TABLE goods MODIFY price DECIMAL(8,0)")
    with pytest.raises(SourceError, match=r"goods\.price was narrowed from decimal\(8, 2\) to decimal\(8, 0\)"):
        goods.run()
    assert goods.rows() == before
    goods.run(accept=["ods_goods"])
    assert goods.lines("SELECT price FROM ods_goods_current ORDER BY id") == ["3.00", "3.00"]


def test_an_older_export_may_lack_a_column_that_came_later(project):
    declare_goods(project)
    project.export("goods/2024-01-02", f"{GOODS_HEADER},End_Date", "1,tea,2,soon")
    project.run()
    project.export("goods/2024-01-01", GOODS_HEADER, "1,tea,2")
    project.run()
    assert project.lines("SELECT start_date, source_end_date FROM dw_goods ORDER BY valid_from") == [
        "2024-01-01,",
        "2024-01-02,soon",
    ]


def test_a_declaration_may_rename_or_widen_a_column_but_not_lose_history(project):
    declare_goods(project)
    project.export("goods", GOODS_HEADER, "01,tea,2.25")
    project.run()
    declare_goods(project, columns={"id": "text", "title": {"type": "text", "from": "name"}, "price": "decimal(12,4)"})
    project.run()
    assert project.lines("SELECT id, title, price FROM dw_goods") == ["01,tea,2.2500"]
    before = project.rows()
    for fields, message in (
        ({"columns": {"id": "text", "price": "decimal(12,1)"}}, "price: 1 stored values do not fit"),
        ({"columns": {"id": "integer"}}, "id: 1 stored values do not fit"),
        ({"key": ["name"]}, "Neither can change"),
        ({"kind": "full"}, "Neither can change"),
    ):
        declare_goods(project, **fields)
        with pytest.raises(DeclarationError, match=message):
            project.run()
    assert project.rows() == before

"""A few facts take only their own keys' versions from a large master. The truth is the source server's own join."""

import pytest

from meshmart.builds.fact import masters
from meshmart.core.errors import BlockedError
from meshmart.core.statements import sql
from meshmart.engines import local_join
from tests.support.mariadb_server import execute
from tests.support.shops import FACTS, GOODS_HEADER, SALES_HEADER, create_shop, declare_shop

JOINED = """SELECT CONCAT(sale_id, ',', COALESCE(quantity * price, ''))
            FROM sales LEFT JOIN goods ON id = goods_id ORDER BY sale_id"""
LATER = "NOW() + INTERVAL 1 MINUTE"


@pytest.mark.system
@pytest.mark.parametrize("collation", ["utf8mb4_general_ci", "utf8mb4_nopad_bin"])
def test_a_few_sales_find_every_spelling_and_version_without_the_whole_master(project, mariadb, monkeypatch, collation):
    sizes, prepare = [], local_join.MeshJoin

    def watched(given, **options):
        sizes.append(sum(len(batch) for batch in given[0].rows))
        return prepare(given, **options)

    def run():
        project.run()
        return project.lines(FACTS), [line for (line,) in execute(project.source, JOINED)]

    monkeypatch.setattr(masters, "MIN_ROWS_TO_NARROW", 100)
    monkeypatch.setattr(local_join, "MeshJoin", watched)
    project.source = create_shop(mariadb.new_database())
    collation = collation if mariadb.is_mariadb else collation.replace("nopad", "0900")
    execute(
        project.source,
        f"ALTER TABLE goods MODIFY id VARCHAR(8) COLLATE {collation}",
        f"ALTER TABLE sales MODIFY goods_id VARCHAR(30) COLLATE {collation}",
        "INSERT INTO goods SELECT CONCAT('P', seq), 'tea', seq FROM seq_1_to_200",
        "INSERT INTO goods VALUES ('Café', 'jam', 0.5), ('PE', 'oil', 0.25), ('Ж1', 'rye', 0.75), ('q ', 'nut', 0.1)",
        "INSERT INTO sales (goods_id) SELECT CONCAT('P', seq) FROM seq_1_to_100",
        "ALTER TABLE sales AUTO_INCREMENT = 101",
    )
    declare_shop(project, goods={"columns": {"id": "varchar(8)", "name": "text", "price": "decimal(8,2)"}})
    facts, truth = run()
    assert facts == truth

    execute(project.source, "UPDATE goods SET id = 'p150', price = 7 WHERE id = 'P150'")
    spellings = ("P7", "p7", "P150", "p150 ", "CAFE", "Café", "pé", "ж1", "Q", "q ", " P7", "P7" + " " * 20, "x" * 30)
    rows = ", ".join(f"({text}, {LATER})" for text in (*(f"'{one}'" for one in spellings), "NULL"))
    execute(project.source, f"INSERT INTO sales (goods_id, sold_at) VALUES {rows}")
    facts, truth = run()
    # Where the spellings differ, the first is a deleted key, whose last version still holds.
    assert facts == (truth if collation.endswith("_ci") else [line.replace("103,", "103,150.00") for line in truth])

    # An old sale takes the version that has the old spelling.
    execute(project.source, "INSERT INTO sales (sale_id, goods_id) VALUES (200, 'P150')")
    assert run()[0][-1] == "200,150.00"
    if not project.warehouse.startswith("sc://"):
        assert sizes[0] == 205 and max(sizes[1:]) < 12
    monkeypatch.undo()
    assert project.differences() == {}


@pytest.mark.system
def test_the_audit_stops_a_batch_whose_join_was_not_given_a_known_key(embedded, monkeypatch):
    monkeypatch.setattr(masters, "MIN_ROWS_TO_NARROW", 10)
    monkeypatch.setattr(masters, "of_keys", lambda *_: sql("(FROM dw_goods WHERE id <> 'P7') AS m"))
    declare_shop(embedded)
    embedded.export("goods/2024-03-01", GOODS_HEADER, *(f"P{number},tea,2" for number in range(20)))
    embedded.export("sales/2024-03-01", SALES_HEADER, "1,P6,2024-03-01,1", "2,P7,2024-03-01,1")
    with pytest.raises(BlockedError, match="on the version of dw_goods"):
        embedded.run()

"""Keys that the source treats as equal meet in the warehouse. The truth is the source server's own answer."""

import pytest

from meshmart.core.errors import BlockedError
from meshmart.core.statements import sql
from meshmart.engines import engine_for
from meshmart.engines.dialects import to_mysql
from meshmart.project.collations import Folding
from meshmart.reports import answer
from tests.support.mariadb_server import execute
from tests.support.shops import FACTS, GOODS, GOODS_HEADER, SALES_HEADER, create_shop, declare_shop

CI = "utf8mb4_general_ci"
SELECTS = {
    "on": "SELECT s.n, p.price FROM {s} AS s LEFT JOIN {p} AS p ON p.id = s.id",
    "right": "SELECT s.n, price FROM {p} AS p RIGHT JOIN {s} AS s ON (p.id, p.id) = (s.id, s.id)",
    "using": "SELECT * FROM {s} AS s LEFT JOIN {p} AS p USING (id) WHERE id IS NOT NULL",
    "where": "SELECT s.*, price FROM {s} AS s, {p} AS p WHERE s.id = p.id",
    "in": "SELECT n FROM {s} WHERE id NOT IN (SELECT id FROM {p} WHERE price > 2)",
    "exists": "SELECT price FROM {p} AS p WHERE EXISTS (SELECT 1 FROM {s} AS s WHERE s.id = p.id AND n > 2)",
    "summed": """WITH sums AS (SELECT id AS code, SUM(n) AS units FROM {s} GROUP BY 1)
                 SELECT price, units FROM {p} AS p JOIN sums ON code = p.id""",
    "rollup": """SELECT price, SUM(units) FROM (SELECT id, SUM(n) AS units FROM {s} GROUP BY id WITH ROLLUP) AS t
                 LEFT JOIN {p} AS p ON p.id = t.id GROUP BY price""",
    "union": "SELECT price FROM (SELECT id FROM {s} UNION SELECT id FROM {p}) AS u JOIN {p} AS p ON p.id = u.id",
    "distinct": "SELECT price FROM {p} AS p JOIN (SELECT DISTINCT id FROM {s}) AS d USING (id)",
    "latest": """SELECT price, n FROM {p} AS p JOIN (
                     SELECT id, n, ROW_NUMBER() OVER (PARTITION BY id ORDER BY n DESC) AS place FROM {s}
                 ) AS l ON l.id = p.id AND place = 1""",
}


def in_order(rows):
    return sorted(rows, key=lambda row: [(value is not None, value) for value in row])


def declare_copies(project, mariadb, **fields):
    project.source = mariadb.new_database()
    execute(
        project.source,
        f"CREATE TABLE p (id VARCHAR(8) PRIMARY KEY, price INT, name VARCHAR(8)) COLLATE {CI}",
        f"CREATE TABLE s (n INT PRIMARY KEY, id VARCHAR(8), note VARCHAR(8)) COLLATE {CI}",
        "INSERT INTO p VALUES ('P1', 2, 'tea'), ('Café', 3, 'jam'), ('P3', 4, 'oil')",
        "INSERT INTO s VALUES (1, 'P1', 'tea'), (2, 'p1', 'TEA'), (3, 'P1 ', ''), (4, 'CAFE', ''), (5, ' P1', '')",
    )
    columns = {"id": "varchar(8)", "price": "integer", "name": "varchar(8)"}
    project.declare("ods_p", kind="full", key=["id"], columns=columns, **fields)
    project.declare("ods_s", kind="incremental", key=["n"], columns={"n": "integer", "id": "text", "note": "text"})


def test_joins_on_a_key_give_the_rows_that_the_source_gives(project, mariadb):
    declare_copies(project, mariadb)
    for name, select in SELECTS.items():
        project.write(f"include/sql/reports/{name}.sql", select.format(s="ods_s_current", p="dw_p"))
    project.write("include/sql/reports/names.sql", "SELECT n FROM ods_s_current JOIN ods_p ON note = name")
    project.declare("dw_p", "SELECT id, price, name FROM ods_p", kind="dimension")
    project.declare("dw_sums", "SELECT id, SUM(n) AS units FROM ods_s_current GROUP BY id", kind="dimension")
    wrong = "SELECT 1 FROM ods_s_current AS s LEFT JOIN ods_p AS p USING (id) WHERE price IS NULL AND n < 5"
    audits = [{"name": "each sale has its product", "wrong_rows": wrong}]
    project.declare("dm_units", "SELECT price, units FROM dw_p JOIN dw_sums USING (id)", kind="mart", audits=audits)
    project.run()
    run = project.context()
    with run.reading() as warehouse:
        found = {name: in_order(answer(warehouse, report, {}).rows) for name, report in run.project.reports.items()}
    truth = {name: in_order(execute(project.source, select.format(s="s", p="p"))) for name, select in SELECTS.items()}
    assert found == truth | {"names": [(1,)]}
    assert in_order(project.query("SELECT price, units FROM dm_units")) == truth["summed"]


@pytest.mark.only_on_mariadb
def test_mariadb_joins_such_keys_by_an_index(embedded, mariadb):
    declare_copies(embedded, mariadb, collations={"id": CI})
    execute(embedded.source, "INSERT INTO p SELECT seq, 1, '' FROM seq_1_to_2000")
    execute(embedded.source, "INSERT INTO s SELECT seq, seq, '' FROM seq_6_to_2000")
    for name, select in SELECTS.items():
        embedded.declare(f"dm_{name}", select.format(s="ods_s_current", p="dw_p"), kind="mart")
    embedded.declare("dw_p", "SELECT id, price, name FROM ods_p", kind="dimension")
    execute(embedded.source, "ANALYZE TABLE p, s", "RENAME TABLE p TO dw_p, s TO ods_s_current")
    steps = embedded.context().project.steps
    with engine_for(embedded.source).reading() as warehouse:
        for name in SELECTS:
            with warehouse.driver.cursor() as cursor:
                cursor.execute("EXPLAIN " + to_mysql(steps[f"dm_{name}"].select.tree))
                plan = cursor.fetchall()
            assert any(row[3] in ("ref", "eq_ref") or row[1] == "MATERIALIZED" for row in plan), (name, plan)


@pytest.mark.system
def test_a_sale_finds_its_product_when_that_comes_late_and_when_it_is_respelled(project, mariadb):
    project.source = create_shop(mariadb.new_database())
    for table in ("goods", "sales"):
        execute(project.source, f"ALTER TABLE {table} CONVERT TO CHARACTER SET utf8mb4 COLLATE {CI}")
    execute(project.source, "INSERT INTO sales (goods_id) VALUES ('G'), ('g '), ('pé'), (' g')")
    declare_shop(project, goods={"max_shrink": 1})
    project.run()
    assert project.lines(FACTS) == ["1,2.00", "2,2.00", "3,", "4,"]
    execute(project.source, "INSERT INTO goods VALUES ('PE', 'jam', 5)", "UPDATE goods SET id = 'G', price = 3 LIMIT 1")
    execute(project.source, "INSERT INTO sales (goods_id, sold_at) VALUES ('g', NOW() + INTERVAL 1 MINUTE)")
    project.run()
    assert project.lines(FACTS) == ["1,2.00", "2,2.00", "3,5.00", "4,", "5,3.00"]
    assert project.differences() == {}


def test_a_stream_joins_by_a_declared_collation_and_passes_the_key_on_to_a_mart(project):
    columns = {"columns": GOODS | {"at": "timestamp"}, "modified_at": "at"}
    declare_shop(project, goods=columns | {"collations": {"id": CI}, "max_shrink": 1})
    stream = """SELECT s.*, name FROM ods_sales_current AS s JOIN ods_goods_current AS g ON id = goods_id"""
    project.write("include/sql/dw/dw_sales.sql", stream)
    mart = "SELECT sale_id, total, is_assumed, g.name FROM dw_sales JOIN ods_goods_current AS g ON g.id = goods_id"
    project.declare("dm_revenue", mart, kind="mart")
    project.export("goods/2024-03-01", f"{GOODS_HEADER},at", "Cafe,tea,2,2024-01-01 00:00:00")
    project.export("goods/2024-03-02", f"{GOODS_HEADER},at", "CAFÉ,jam,3,2024-01-01 00:00:00")
    project.export("sales", SALES_HEADER, *(f"{n},café ,2024-03-0{n} 12:00:00,1" for n in (1, 2, 3)))
    project.run()
    assert project.lines("SELECT total, is_assumed, name FROM dm_revenue ORDER BY sale_id") == [
        "2.00,0,jam",
        "3.00,1,jam",
        "3.00,0,jam",
    ]


@pytest.mark.system
def test_a_respelled_key_keeps_its_past_and_a_declared_collation_takes_effect_at_once(embedded):
    goods = {"columns": {"id": "text", "price": "decimal(8,2)", "at": "timestamp"}, "modified_at": "at"}
    declare_shop(embedded, goods=goods | {"max_shrink": 1})
    embedded.export("goods/2024-03-01", "id,price,at", "P1,2,2024-01-01 08:00:00")
    embedded.export("sales", SALES_HEADER, "1,p1,2024-03-01,1", "2,P1,2024-03-02,1")
    embedded.run()
    assert embedded.lines(FACTS) == ["1,", "2,2.00"]
    declare_shop(embedded, goods=goods | {"max_shrink": 1, "collations": {"id": CI}})
    embedded.run()
    assert embedded.lines(FACTS) == ["1,2.00", "2,2.00"]
    embedded.export("goods/2024-03-02", "id,price,at", "p1,3,2024-01-01 08:00:00")
    embedded.run()
    assert embedded.lines(FACTS) == ["1,2.00", "2,3.00"]
    assert embedded.differences() == {}


@pytest.mark.system
def test_two_spellings_of_a_key_in_one_read_are_a_question(embedded):
    declare_shop(embedded, goods={"collations": {"id": CI}})
    embedded.export("goods", GOODS_HEADER, "a,tea,2", "A,jam,3")
    embedded.export("sales", SALES_HEADER, "1,a,2024-03-01,1")
    with pytest.raises(BlockedError, match="id: binary"):
        embedded.run()
    declare_shop(embedded, goods={"collations": {"id": "binary"}})
    embedded.run()
    assert embedded.lines(FACTS) == ["1,2.00"]


@pytest.mark.parametrize(
    "collation", [CI, "utf8mb4_unicode_ci", "utf8mb4_bin", "utf8mb4_general_nopad_ci", "latin1_swedish_ci"]
)
def test_no_two_spellings_are_taken_for_one_that_the_server_tells_apart(embedded, mariadb, collation):
    collation = collation if mariadb.is_mariadb else collation.replace("general_nopad", "0900_ai")
    codes = range(0xC0, 0x100) if collation.startswith("latin1") else [*range(0xC0, 0x220), *range(0x1EA0, 0x1EFA)]
    texts = [*"abcdefghijklmnopqrstuvwxyzAZ", "a ", "a\t", *map(chr, codes)]
    with engine_for(embedded.warehouse).writing() as warehouse:
        folded = Folding.of(collation).in_stage(sql("t"))
        rows = warehouse.stage.rows(sql("SELECT t, {f} FROM unnest([{texts:value}]) AS u (t)", f=folded, texts=texts))
    pairs = [(text, plain) for text, plain in rows if text != plain]
    typed = f"CONVERT('{{}}' USING {collation.partition('_')[0]}) COLLATE {collation}"
    (answers,) = execute(
        mariadb.new_database(), "SELECT " + ", ".join(f"{typed.format(a)} = {typed.format(b)}" for a, b in pairs)
    )
    assert [pair for pair, is_equal in zip(pairs, answers, strict=True) if not is_equal] == []

"""A change in a joined table computes only the rows that it reaches. SQLite says what each SELECT gives."""

import os
import random
import sqlite3
from contextlib import closing

import pytest

from meshmart.core.errors import DeclarationError
from meshmart.operations.check import check
from tests.support.mariadb_server import execute

TABLES = {
    "orders": {"id": "integer", "day": "date", "customer": "integer"},
    "items": {"id": "integer", "order_id": "integer", "amount": "integer"},
    "refunds": {"id": "integer", "item_id": "integer", "amount": "integer"},
    "customers": {"id": "integer", "region": "integer"},
    "tills": {"no": "integer", "day": "date", "amount": "integer"},
}
ORDERS, ITEMS, REFUNDS, CUSTOMERS, TILLS = (f"ods_{table}_current" for table in TABLES)
FACTS = {
    "chain": f"""SELECT i.id, o.day, i.amount, c.region FROM {ITEMS} i JOIN {ORDERS} o ON o.id = i.order_id
                 LEFT JOIN {CUSTOMERS} c ON c.id = o.customer AND c.region > 0""",
    "comma": f"""SELECT i.id, o.day, c.region FROM {CUSTOMERS} c, {ORDERS} o, {ITEMS} i
                 WHERE o.id = i.order_id AND (c.id = o.customer AND i.amount > 1)""",
    "summed": f"""WITH back AS (SELECT i.order_id, SUM(r.amount) AS back FROM {ITEMS} i
                                JOIN {REFUNDS} r ON r.item_id = i.id GROUP BY 1)
                  SELECT o.id, o.day, b.back FROM {ORDERS} o LEFT JOIN back b ON b.order_id = o.id""",
    "twice": f"""WITH sums AS (SELECT order_id, SUM(amount) AS total FROM {ITEMS} GROUP BY order_id)
                 SELECT o.id, o.day, a.total, b.total AS other FROM {ORDERS} o
                 LEFT JOIN sums a ON a.order_id = o.id LEFT JOIN sums b ON b.order_id = o.customer""",
    "latest": f"""SELECT o.id, o.day, l.amount FROM {ORDERS} o JOIN (
                      SELECT order_id, amount, ROW_NUMBER() OVER (PARTITION BY order_id ORDER BY id DESC) AS place
                      FROM {ITEMS}) l ON l.order_id = o.id AND l.place = 1""",
    "correlated": f"""SELECT o.id, o.day, (SELECT SUM(amount) FROM {ITEMS} i WHERE i.order_id = o.id) AS total
                      FROM {ORDERS} o
                      WHERE NOT EXISTS (SELECT 1 FROM {CUSTOMERS} c WHERE c.id = o.customer AND region = 0)""",
    "union": f"""SELECT 'web' AS channel, i.id, o.day, i.amount FROM {ITEMS} i JOIN {ORDERS} o ON o.id = i.order_id
                 UNION ALL SELECT 'shop', no, day, amount FROM {TILLS}""",
}
UNTIED = {
    "unequal": f"""SELECT o.id, o.day, i.total FROM {ORDERS} o LEFT JOIN (
                       SELECT order_id, SUM(amount) AS total FROM {ITEMS} GROUP BY order_id
                   ) i ON i.order_id = o.id + 1""",
    "shares": f"""SELECT o.id, o.day, i.total FROM {ORDERS} o LEFT JOIN (
                      SELECT order_id, SUM(SUM(amount)) OVER (ORDER BY order_id) AS total FROM {ITEMS} GROUP BY order_id
                  ) i ON i.order_id = o.id""",
    "limited": f"""SELECT o.id, o.day, i.total FROM {ORDERS} o LEFT JOIN (
                       SELECT order_id, SUM(amount) AS total FROM {ITEMS} GROUP BY order_id ORDER BY 2 DESC, 1 LIMIT 9
                   ) i ON i.order_id = o.id""",
    "on_the_left": f"""SELECT o.id, o.day, i.most, c.region FROM {ORDERS} o
                       CROSS JOIN (SELECT order_id, MAX(amount) AS most FROM {ITEMS} WHERE order_id = 1 GROUP BY 1) i
                       LEFT JOIN {CUSTOMERS} c ON c.id = o.customer AND i.order_id = o.id""",
}
MARTS = {
    "dm_running": "SELECT order_id, id, SUM(amount) OVER (PARTITION BY order_id ORDER BY id) AS so_far FROM dw_items",
    "dm_customers": f"""SELECT o.customer, COUNT(*) AS n, SUM(i.amount) AS total FROM {ORDERS} o
                        JOIN {ITEMS} i ON i.order_id = o.id WHERE o.customer IS NOT NULL GROUP BY o.customer""",
}
ITEM_FACTS = f"SELECT id, order_id, amount, DATE('2024-03-01') AS day FROM {ITEMS} WHERE order_id IS NOT NULL"
ROWS = 60


class Shop:
    def __init__(self, project, seed=0):
        self.project, self.chance, self.day = project, random.Random(seed), 0
        self.rows = {table: {id: self._row(table, id) for id in range(1, ROWS)} for table in TABLES}
        for table, columns in TABLES.items():
            kind = "zipper" if table == "customers" else "incremental"
            project.declare(f"ods_{table}", kind=kind, key=[next(iter(columns))], columns=columns)

    def _row(self, table, id):
        def value(name):
            if name == "day":
                return f"2024-03-0{self.chance.randint(1, 3)}"
            is_link = name not in ("amount", "region")
            return self.chance.choice([None, *range(1, ROWS + 4)] if is_link else range(4))

        return [id, *map(value, list(TABLES[table])[1:])]

    def declare(self, name, stream):
        key = ["channel", "id"] if "channel" in stream else ["id"]
        self.project.declare(f"dw_{name}", stream, kind="fact", key=key, event_time="day")

    def change(self, *tables):
        for table in tables:
            id = self.chance.randint(1, ROWS + 3)
            if self.chance.random() < 0.3:
                self.rows[table].pop(id, None)
            else:
                self.rows[table][id] = self._row(table, id)

    def load(self):
        self.day += 1
        for table, rows in self.rows.items():
            lines = (",".join("" if value is None else str(value) for value in row) for row in rows.values())
            self.project.export(f"{table}/2024-04-{self.day:02}", ",".join(TABLES[table]), *lines)
        return self.project.run()

    def assert_holds(self, table, select):
        with closing(sqlite3.connect(":memory:")) as model:
            for name, rows in self.rows.items():
                model.execute(f"CREATE TABLE ods_{name}_current ({', '.join(TABLES[name])})")
                model.executemany(
                    f"INSERT INTO ods_{name}_current VALUES ({', '.join('?' * len(TABLES[name]))})", rows.values()
                )
            model.execute(f"CREATE VIEW dw_items AS {ITEM_FACTS}")
            answer = model.execute(select)
            names = ", ".join(column[0] for column in answer.description)
            expected = [",".join("" if value is None else str(value) for value in row) for row in answer]
        assert sorted(self.project.lines(f"SELECT {names} FROM {table}")) == sorted(expected), table


@pytest.mark.parametrize("seed", range(int(os.environ.get("MESHMART_TEST_HISTORIES", 1))))
@pytest.mark.system
def test_every_shape_equals_its_select_after_random_changes_and_computes_few_rows(project, seed):
    shop, selects = Shop(project, seed), {f"dw_{name}": one for name, one in (FACTS | UNTIED).items()} | MARTS
    for name, stream in (FACTS | UNTIED | {"items": ITEM_FACTS}).items():
        shop.declare(name, stream)
    project.declare("dm_running", MARTS["dm_running"], kind="mart", key=["order_id", "id"])
    project.declare("dm_customers", MARTS["dm_customers"], kind="mart", key=["customer"])
    shop.load()
    for _ in range(5):
        shop.change(*shop.chance.choices(list(TABLES), k=4))
        outcomes = shop.load()
        for table, select in selects.items():
            shop.assert_holds(table, select)
        assert all(outcomes[f"dw_{name}"].rows_in < ROWS / 3 for name in FACTS)


def test_a_moved_line_changes_both_of_its_orders_and_computes_no_other(project):
    shop = Shop(project)
    shop.declare("summed", FACTS["summed"])
    shop.rows["items"][1], shop.rows["refunds"][1] = [1, 2, 5], [1, 1, 3]
    shop.load()
    shop.rows["items"][1] = [1, 7, 5]
    outcome = shop.load()["dw_summed"]
    assert (outcome.rows_in, outcome.rows_out) == (2, 2)
    shop.assert_holds("dw_summed", FACTS["summed"])


@pytest.mark.system
def test_a_partitioned_table_follows_new_and_edited_rows_and_is_computed_whole_after_a_loss(embedded):
    shop = Shop(embedded)
    shop.declare("items", ITEM_FACTS)
    embedded.declare("dm_running", MARTS["dm_running"], kind="mart", key=["order_id", "id"])
    shop.rows["items"] = {id: [id, id // 2, 1] for id in range(100)}
    shop.load()
    computed = []
    for id, row in ((100, [100, 3, 2]), (6, [6, 3, 3]), (6, [6, 4, 3])):
        shop.rows["items"][id] = row
        computed.append(shop.load()["dm_running"].rows_in)
        shop.assert_holds("dm_running", MARTS["dm_running"])
    assert computed == [3, 3, 101]


@pytest.mark.system
def test_a_branch_of_a_union_quarantines_its_bad_row_and_releases_it(embedded):
    shop = Shop(embedded)
    stream = FACTS["union"].replace("day, amount FROM", "day, amount * 4000000000000000000 FROM")
    shop.declare("union", stream)
    shop.rows["tills"] = {no: [no, "2024-03-01", 1] for no in range(9)}
    shop.load()
    for amount, held in ((3, ['"[""shop"",""2""]"']), (2, [])):
        shop.rows["tills"][2][2] = amount
        assert shop.load()["dw_union"].rows_in <= 2
        assert embedded.lines("SELECT row_key FROM meta_quarantine") == held
    shop.assert_holds("dw_union", stream)
    embedded.edit("include/tables/dw_union.yaml", "kind:", "void_days: 7\nkind:")
    with pytest.raises(DeclarationError, match="void_days: a stream with UNION ALL"):
        embedded.run()


def test_a_change_reaches_the_rows_that_spell_its_key_differently(project, mariadb):
    project.source = mariadb.new_database()
    execute(
        project.source,
        "CREATE TABLE orders (code VARCHAR(9) PRIMARY KEY, day DATE) COLLATE utf8mb4_general_ci",
        "CREATE TABLE items (id INT PRIMARY KEY, code VARCHAR(9) REFERENCES orders (code)) COLLATE utf8mb4_general_ci",
        "INSERT INTO orders VALUES ('Ré1', '2024-03-01'), ('b', '2024-03-01')",
        "INSERT INTO items VALUES (1, 'RE1 '), (2, 'b')",
    )
    project.declare("ods_orders", kind="incremental", key=["code"], columns={"code": "varchar(9)", "day": "date"})
    project.declare("ods_items", kind="incremental", key=["id"], columns={"id": "integer", "code": "varchar(9)"})
    stream = f"SELECT i.id, o.day FROM {ITEMS} i JOIN {ORDERS} o ON o.code = i.code"
    project.declare("dw_lines", stream, kind="fact", key=["id"], event_time="day")
    project.run()
    execute(
        project.source, "UPDATE orders SET day = '2024-03-02' WHERE code = 're1'", "INSERT INTO items VALUES (3, 'B')"
    )
    assert project.run()["dw_lines"].rows_in == 2
    assert project.lines("SELECT id, day FROM dw_lines ORDER BY id") == ["1,2024-03-02", "2,2024-03-01", "3,2024-03-01"]


def test_check_says_which_changes_compute_a_fact_whole_and_why(embedded):
    shop = Shop(embedded)
    for name, stream in (FACTS | UNTIED).items():
        shop.declare(name, stream)
    embedded.declare("ods_regions", kind="full", columns={"id": "integer"})
    shop.declare("copied", f"SELECT o.id, o.day FROM {ORDERS} o JOIN ods_regions r ON r.id = o.customer")
    said = {one.text.split()[0]: one.text for one in check(embedded.root) if "computed whole" in one.text}
    assert said.keys() == {f"dw_{name}" for name in (*UNTIED, "copied")}
    assert "when ods_items changes: include/sql/dw/dw_unequal.sql does not tie that table" in said["dw_unequal"]
    assert "a full table does not say which rows it lost" in said["dw_copied"]


def test_text_that_an_inner_query_lengthens_under_the_same_name_is_kept_whole(project):
    project.declare("ods_shops", kind="full", columns={"code": "varchar(2)", "town": "varchar(2)"})
    longer = """WITH coded AS (SELECT CONCAT('shop ', code) AS code, town FROM ods_shops)
                SELECT code, town FROM (SELECT code, CONCAT(town, ' town') AS town FROM coded) AS named"""
    project.declare("dm_shops", longer, kind="mart")
    project.export("shops", "code,town", "A1,Bo")
    project.run()
    assert project.query("SELECT code, town FROM dm_shops") == [("shop A1", "Bo town")]

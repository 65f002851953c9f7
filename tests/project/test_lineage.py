"""Column lineage, held against what really changes when a source column does."""

import pytest

from meshmart.cli.lineage import lineage as command
from meshmart.core.errors import MeshmartError
from meshmart.project.graph import Project
from meshmart.project.lineage import ROWS, Lineage, Node
from meshmart.reports import answer
from tests.support.shops import declare_shop

GOODS = {"id": ["a", "b", "c"], "name": ["Tea", "Jam", "Salt"], "price": [2, 3, 7], "shelf": [1, 1, 2]}
SALES = {
    "sale_id": [1, 2, 3, 4],
    "goods_id": ["a", "b", "a", "c"],
    "sold_at": ["2024-03-01", "2024-03-01", "2024-03-02", "2024-03-03"],
    "quantity": [1, 2, 3, 5],
    "till": [7, 7, 8, 9],
    "Memo Text": ["w", "x", "y", "z"],
}
REFUNDS = {"sale_id": [1, 3], "amount": [1, 2], "reason": ["broken", "test"]}
SOURCE = {"goods": GOODS, "sales": SALES, "refunds": REFUNDS}
CHANGES = {
    "goods.name": ["Chai", "Jam", "Salt"],
    "goods.price": [20, 3, 7],
    "goods.shelf": [2, 1, 2],
    "sales.goods_id": ["b", "b", "a", "x"],
    "sales.sold_at": ["2023-03-05", "2024-03-01", "2024-03-02", "2024-03-03"],
    "sales.quantity": [9, 2, 3, 5],
    "sales.till": [9, 7, 8, 9],
    "sales.Memo Text": ["v", "x", "y", "z"],
    "refunds.amount": [4, 2],
    "refunds.reason": ["test", "late"],
}
NET = """WITH everything AS (SELECT * FROM dw_sales), ranked AS (
             SELECT e.*, RANK() OVER by_size AS place FROM everything AS e WINDOW by_size AS (ORDER BY quantity))
         SELECT sale_id, place, total, (SELECT SUM(amount) FROM refunded AS r WHERE r.sale_id = ranked.sale_id) AS back
         FROM ranked"""
MONEY = """SELECT sale_id, 'sale' AS kind, total AS amount FROM dm_net
           UNION ALL SELECT sale_id, 'refund', -amount FROM refunded"""
SHELVES = """SELECT goods_id, SUM(quantity) AS units
             FROM ods_sales_current JOIN (SELECT id AS goods_id, shelf FROM dw_goods) AS g USING (goods_id)
             WHERE shelf = 1 AND till < 9 GROUP BY 1"""


def export(project, **changed):
    for table, columns in SOURCE.items():
        columns = {name: changed.get(f"{table}.{name}", values) for name, values in columns.items()}
        project.export(table, *(",".join(map(str, row)) for row in (columns, *zip(*columns.values(), strict=True))))


def declare(project):
    goods = {"id": "text", "name": "text", "price": {"type": "decimal(8,2)", "description": "With tax."}}
    sales = {"sale_id": "integer", "goods_id": "text", "sold_at": "date", "quantity": "integer", "till": "integer"}
    check = {"expect": "column_values_to_not_be_null", "column": "memo", "else": "warn"}
    declare_shop(
        project,
        goods={"columns": goods | {"shelf": "integer"}},
        sales={"columns": sales | {"memo": {"type": "text", "from": "memo text"}}, "checks": [check]},
    )
    project.declare("ods_refunds", kind="full", columns={"sale_id": "integer", "amount": "integer", "reason": "text"})
    project.declare("refunded", kind="view", columns={"amount": {"description": "Paid back."}})
    project.write("include/sql/views/refunded.sql", "SELECT sale_id, amount FROM ods_refunds WHERE reason <> 'test'")
    project.declare("dw_days", kind="calendar", covers=["dw_sales"])
    project.declare("dm_net", NET, kind="mart", key=["sale_id"])
    project.declare("dm_money", MONEY, kind="mart", key=["sale_id", "kind"])
    audit = {"name": "named", "wrong_rows": "SELECT id FROM dw_goods WHERE name = ''"}
    project.declare("dm_shelves", SHELVES, kind="mart", key=["goods_id"], audits=[audit])
    project.write("include/sql/reports/money.sql", "SELECT kind, SUM(amount) AS amount FROM dm_money GROUP BY kind")


def stored_values(project):
    """Each column's values, in no order, and the number of rows of each table."""
    run, found = project.context(), {}
    with run.reading() as warehouse:
        results = {Node(name, kind="report"): answer(warehouse, one, {}) for name, one in run.project.reports.items()}
        results = {node: (result.columns, result.rows) for node, result in results.items()}
        for table, step in run.project.steps.items():
            names, rows = warehouse.query(
                f"SELECT * FROM {table}{'_current' * (step.kind in ('zipper', 'incremental'))}"
            )
            results[Node(table)] = names, list(rows)
    for whole, (names, rows) in results.items():
        found[whole] = len(rows)
        for at, name in enumerate(names):
            if not name.startswith("_"):
                found[whole._replace(column=name)] = sorted(repr(row[at]) for row in rows)
    return found


def reached(branches):
    return {node for one in branches for node in one.nodes()}


@pytest.mark.system
def test_all_that_changes_with_a_source_column_is_in_its_lineage(embedded, tmp_path, set_time):
    def built(name, **changed):
        embedded.warehouse = f"duckdb:///{tmp_path}/{name}.duckdb"
        export(embedded, **changed)
        embedded.run()
        return stored_values(embedded)

    set_time("2024-04-01")
    declare(embedded)
    before, lineage = built("before"), Lineage(Project.load(embedded.root))
    traced = {whole._replace(column=name) for whole, one in lineage.traces.items() for name in (ROWS, *one.columns)}
    assert {node for node in traced if node.table != "refunded"} == before.keys()

    for at, (name, values) in enumerate(CHANGES.items()):
        after = built(at, **{name: values})
        source = Node(*name.lower().split("."), "source", "main")
        changed = {node for node in before if before[node] != after[node]}
        listed = reached(lineage.below(source))
        assert changed and not {node for node in changed if not {node, node.whole} & listed}, name
        if name in ("goods.price", "sales.quantity", "refunds.amount"):
            # No condition has these, so each column that they feed is named, and has changed.
            fed = {node for node in before if source in lineage.origins(node)}
            assert fed and fed <= changed, name
        if name in ("goods.name", "sales.Memo Text", "refunds.amount"):
            assert not {Node("dw_sales"), Node("dm_revenue"), Node("dm_revenue", "revenue")} & listed, name


def test_the_command_needs_no_source_and_marks_each_use(embedded, monkeypatch, capsys):
    def printed(name):
        command(name)
        return capsys.readouterr().out

    declare(embedded)
    embedded.exports.rmdir()
    monkeypatch.chdir(embedded.root)

    assert printed("DW_SALES.Price").startswith(
        "dw_sales.price: With tax.\n\nComes from\n"
        "  dw_goods.price  (copy)\n    ods_goods.price  (copy)\n      source main: goods.price  (copy)\n"
        "  dw_goods.id  (join)\n"
    )
    assert printed("ods_refunds.amount").endswith(
        "Used by\n  refunded.amount  (copy)\n"
        "    dm_money.amount  (computed)\n      report money.amount  (aggregated)\n    dm_net.back  (aggregated)\n"
    )
    assert printed("ods_sales_current.till").endswith("Used by\n  dm_shelves  (filter)\n")
    assert "source main: sales.memo text  (copy)" in (memo := printed("ods_sales.memo"))
    assert memo.endswith("Used by\n  ods_sales  (check)\n")
    assert printed("dw_goods.name").endswith("Used by\n  dm_shelves  (audit)\n")
    assert "dm_net.place  (window)" in printed("dw_sales.quantity")
    assert "  refunded  (rows)\n    ods_refunds  (rows)\n      source main: refunds" in (table := printed("dm_money"))
    assert "dm_money.kind is used by\n  report money.kind  (copy)\n" in table
    for wrong, hint in (("dm_nett", "Did you mean dm_net?"), ("dm_net.plaice", "Did you mean place?")):
        with pytest.raises(MeshmartError, match=hint):
            command(wrong)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT a AS x FROM (SELECT a, b FROM ods_t) AS s", "x: t.a copy; rows: t.b selected only"),
        ("SELECT a FROM (SELECT * FROM ods_t) AS s", "a: t.a copy"),
        ("SELECT DISTINCT a FROM ods_t", "a: t.a copy; rows: t.a grouping"),
        ("SELECT a FROM ods_t NATURAL JOIN (SELECT a FROM ods_u) AS v", "a: t.a copy; rows: t.a join, u.a join"),
        ("SELECT a FROM ods_t RIGHT JOIN ods_u USING (a)", "a: t.a computed, u.a computed; rows: t.a join, u.a join"),
        ("SELECT a FROM ods_t UNION ALL SELECT 1", "a: t.a computed"),
        ("(SELECT b FROM ods_t) UNION ALL (SELECT c FROM ods_u)", "b: t.b copy, u.c copy"),
        ("SELECT a FROM ods_t EXCEPT SELECT c FROM ods_u", "a: t.a copy; rows: t.a filter, u.c filter"),
        (
            "SELECT a FROM ods_t WHERE EXISTS (SELECT * FROM ods_u WHERE c = b)",
            "a: t.a copy; rows: t.b filter, u.c filter",
        ),
        ("SELECT a FROM ods_t WHERE b IN (SELECT c FROM ods_u)", "a: t.a copy; rows: t.b filter, u.c filter"),
        (
            "SELECT a, SUM(b) AS s FROM ods_t GROUP BY a WITH ROLLUP HAVING s > 1",
            "a: t.a copy; s: t.b aggregated; rows: t.a grouping, t.b filter",
        ),
        ("SELECT -b AS a FROM ods_t ORDER BY a LIMIT 1", "a: t.b computed; rows: t.b order"),
        ("SELECT GROUP_CONCAT(a ORDER BY b) AS g FROM ods_t", "g: t.a aggregated, t.b order"),
        ("SELECT b FROM (ods_t JOIN ods_u AS v ON c = 1)", "b: t.b copy; rows: u.c join"),
        ("WITH ods_t (z) AS (SELECT c FROM ods_u) SELECT z FROM ods_t", "z: u.c copy"),
        (
            "WITH RECURSIVE r (n, m) AS (SELECT a, b FROM ods_t UNION ALL SELECT m, c FROM r JOIN ods_u ON n = 1) "
            "SELECT n FROM r",
            "n: t.a copy, t.b copy, u.c copy; rows: t.a join, t.b join, u.c join",
        ),
        ("SELECT later + 1 AS x FROM ods_t", "x: t.later computed"),
        ("SELECT s.later FROM (SELECT * FROM ods_t) AS s", "later: t.later computed"),
    ],
)
def test_a_select_is_traced(embedded, query, expected):
    embedded.declare("ods_t", kind="full", columns={"a": "integer", "b": "integer"})
    embedded.declare("ods_u", kind="full", columns={"a": "integer", "c": "integer"})
    embedded.declare("dm_x", query, kind="mart")

    trace = Lineage(Project.load(embedded.root)).of("dm_x")

    parts = {
        name: ", ".join(f"{node.table[4:]}.{node.column} {role}" for node, role in sorted(links) if node.column)
        for name, links in (trace.columns | {"rows": trace.rows}).items()
    }
    assert "; ".join(f"{name}: {links}" for name, links in parts.items() if links) == expected

"""A project of 200 tables against one of 50."""

from benchmarks.harness.measuring import measure
from benchmarks.harness.results import Target, print_table, seconds
from benchmarks.harness.workbench import Workbench, say
from tests.support.mariadb_server import execute
from tests.support.projects import Project

TABLES, GROWTH, SALES = 50, 4, 200
_TABLES_A_SHOP = 5


def _add_shop(project: Project, number: int) -> None:
    """Two landed tables, a dimension, a fact and a mart."""
    goods, sales = f"goods_{number}", f"sales_{number}"
    execute(
        project.source,
        f"""CREATE TABLE {goods} (id VARCHAR(8) PRIMARY KEY, price DECIMAL(8,2))
            SELECT CONCAT('G', seq) AS id, seq / 4 AS price FROM seq_1_to_20""",
        f"""CREATE TABLE {sales} (id INT PRIMARY KEY, good_id VARCHAR(8), sold_on DATE, units INT)
            SELECT seq AS id, CONCAT('G', 1 + seq % 20) AS good_id,
                DATE '2025-01-01' + INTERVAL seq % 7 DAY AS sold_on, {number} + seq % 3 AS units
            FROM seq_1_to_{SALES}""",
    )
    project.declare(
        f"ods_{goods}",
        kind="zipper",
        key=["id"],
        history=f"dw_dim_{goods}",
        columns={"id": "varchar(8)", "price": "decimal(8,2)"},
    )
    project.declare(
        f"ods_{sales}",
        kind="incremental",
        key=["id"],
        cursor="id",
        columns={"id": "integer", "good_id": "varchar(8)", "sold_on": "date", "units": "integer"},
    )
    project.declare(
        f"dw_fact_{sales}",
        f"SELECT id, good_id, sold_on, units FROM ods_{sales}_current",
        kind="fact",
        key=["id"],
        event_time="sold_on",
        date_column="sale_date",
        enrich=[{"master": f"dw_dim_{goods}", "by": "good_id", "take": ["price"]}],
        measures={"amount": "units * price"},
        checks=[{"expect": "column_values_to_not_be_null", "column": "amount"}],
    )
    project.declare(
        f"dm_{sales}",
        f"SELECT sale_date, SUM(amount) AS amount FROM dw_fact_{sales} GROUP BY sale_date",
        kind="mart",
        key=["sale_date"],
        date_column="sale_date",
    )


def _check(project: Project, shops: int) -> None:
    sold = """SELECT {0}, sold_on, SUM(units * price) FROM sales_{0} JOIN goods_{0} AS g ON g.id = good_id
              GROUP BY sold_on"""
    marts = "SELECT {0}, sale_date, amount FROM dm_sales_{0}"
    right, found = (" UNION ALL ".join(map(query.format, range(shops))) for query in (sold, marts))
    if sorted(execute(project.source, right)) != sorted(project.query(found)):
        raise SystemExit("The marts differ from the source's own sums.")


def _runs(bench: Workbench, kind: str, shops: int) -> tuple[float, float]:
    say(f"Loading {shops * _TABLES_A_SHOP} tables into {kind}")
    project = bench.new_project("tables", kind, bench.mariadb.new_database())
    for number in range(shops):
        _add_shop(project, number)
    first, idle = measure(project), measure(project)
    _check(project, shops)
    return first.seconds, idle.seconds


def tables(bench: Workbench) -> None:
    shops, lines = bench.scaled(TABLES // _TABLES_A_SHOP, least=1), []
    for kind in bench.warehouses:
        small, large = _runs(bench, kind, shops), _runs(bench, kind, shops * GROWTH)
        for work, few, many in zip(("First load", "A run that finds nothing"), small, large, strict=True):
            lines.append([kind, work, seconds(few), seconds(many), *Target("at most", GROWTH).judge(many / few)])
    print_table(
        "Four times the tables, from MariaDB to the marts",
        ["Warehouse", "Work", *(f"{shops * _TABLES_A_SHOP * n} tables" for n in (1, GROWTH)), "Ratio", "Target"],
        lines,
        f"Each ran once. A fifth of the tables are facts of {SALES} sales. The marts have the source's own sums.",
    )

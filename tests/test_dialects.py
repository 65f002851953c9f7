"""SQL in MySQL's dialect means the same on every engine."""

from meshmart.column_types import ColumnType
from meshmart.declarations.selects import parse_mysql
from meshmart.engines import engine_for
from meshmart.statements import sql

SATURDAY = "CAST('2017-09-09' AS DATE)"
EXPRESSIONS = {
    f"WEEKDAY({SATURDAY})": "5",
    f"DAYOFWEEK({SATURDAY})": "7",
    f"DAYOFWEEK({SATURDAY} + INTERVAL 1 DAY)": "1",
    f"DAYOFYEAR({SATURDAY})": "252",
    f"QUARTER({SATURDAY})": "3",
    f"DAYOFMONTH(LAST_DAY({SATURDAY}))": "30",
    f"DATEDIFF({SATURDAY}, '2017-09-01')": "8",
    f"DATE_FORMAT({SATURDAY}, '%Y%m')": "201709",
    "MONTH(MAKEDATE(2017, 32))": "2",
    "TIME_TO_SEC(CAST('2017-09-09 01:00:05' AS DATETIME))": "3605",
    "TIMESTAMPDIFF(MINUTE, CAST('2017-09-09 01:00:50' AS DATETIME), CAST('2017-09-09 01:02:10' AS DATETIME))": "1",
    "7 DIV 2": "3",
    "2.01 / 2": "1.01",
    "CAST(2.5 AS SIGNED)": "3",
    "(SELECT SUM(n > 1) FROM (SELECT 1 AS n UNION ALL SELECT 2 UNION ALL SELECT 3) AS numbers)": "2",
    "(SELECT COUNT(*) FROM (SELECT 0 AS n UNION ALL SELECT 2) AS numbers WHERE n AND (n > 1) = 1)": "1",
    f"DAYOFMONTH({SATURDAY} - INTERVAL (4 + 4) DAY)": "1",
    f"CHAR_LENGTH(DAYNAME({SATURDAY}))": "8",
    "CHAR_LENGTH('${user.name}\\\\')": "13",
    "CONCAT_WS('0', 1, NULL, 2)": "102",
    "CHAR_LENGTH('é')": "1",
    "IF(CONCAT('a', NULL) IS NULL, 1, 0)": "1",
    "IF(GREATEST(1, NULL) IS NULL, 1, 0)": "1",
    "IF(1 / 0 IS NULL, 1, 0)": "1",
    "IF('a' = 'A' OR 'a' = 'a ', 1, 0)": "0",
    "IF('Tea' LIKE 't%', 1, 0)": "0",
}


def test_expressions_give_mysqls_results(new_warehouse):
    found = {}
    with engine_for(new_warehouse()).writing() as warehouse:
        for expression, expected in EXPRESSIONS.items():
            column = ColumnType("decimal", 18, len(expected.partition(".")[2]))
            warehouse.pull("stage_value", parse_mysql(f"SELECT {expression} AS x", "test"), {"x": column})
            found[expression] = str(warehouse.stage.value(sql("FROM stage_value")))
    assert found == EXPRESSIONS

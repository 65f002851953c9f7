"""What would not give MySQL's result is refused, with advice that is accepted."""

import pytest

from meshmart.core.errors import DeclarationError
from tests.mysql_dialect.differential import awkward_warehouse, typed

REFUSED = [
    ("CAST(x AS DECIMAL(38,18)) / 3", r"18 places .* Write ROUND\(…, 17\)", "ROUND(CAST(x AS DECIMAL(38,18)) / 3, 17)"),
    ("CONCAT((i / n - 1) / 7 / 3)", r"12 places .* Write ROUND\(…, 8\)", "CONCAT(ROUND((i / n - 1) / 7 / 3, 8))"),
    ("ROUND(IF(b, i, x) / y * x, 2)", "multiply first and divide once", "ROUND(IF(b, i, x) * x / y, 2)"),
    ("SQRT(COALESCE(x, i) / y)", r"Write ROUND\(…, 8\)", "SQRT(ROUND(COALESCE(x, i) / y, 6))"),
    ("CAST(CAST(x AS DOUBLE) AS SIGNED)", "Write ROUND or TRUNCATE", "CAST(ROUND(CAST(x AS DOUBLE)) AS SIGNED)"),
    ("CAST(REGEXP_REPLACE(s, 'a', '') AS DECIMAL)", "CONCAT", "CAST(CONCAT(REGEXP_REPLACE(s, 'a', '')) AS DECIMAL)"),
    ("CAST(d AS DECIMAL)", r"DECIMAL\) of \(date\)", "CAST(d AS SIGNED)"),
    ("CAST(UNIX_TIMESTAMP(FROM_UNIXTIME(x)) AS SIGNED)", "Write FLOOR", "FLOOR(UNIX_TIMESTAMP(FROM_UNIXTIME(x)))"),
    ("UNIX_TIMESTAMP(FROM_UNIXTIME(x)) / 7 / 3", "places", "UNIX_TIMESTAMP(FROM_UNIXTIME(x)) / 21"),
    ("NULLIF(YEAR(d), 0) / 7", "as a double", "NULLIF(YEAR(d) + 0, 0) / 7"),
    ("DAYNAME(d) = 5", "Write WEEKDAY", "WEEKDAY(d) = 5"),
    ("ELT(n, 1, d) + 0", "Choose among numbers", "ELT(n, 1, CAST(d AS SIGNED)) + 0"),
    ("EXTRACT(DAY_HOUR FROM ts)", r"DAY\(x\) \* 100", "DAY(ts) * 100 + HOUR(ts)"),
    ("TIME(ts) > '9:00'", "like '09:00:00'", "TIME(ts) > '09:00:00'"),
    ("TIME(ts) IN ('21:05:00', t)", "CAST each AS TIME", "TIME(ts) IN (TIME '21:05:00', CAST(t AS TIME))"),
    ("LOWER(CONCAT(s, CHAR(10)))", "USING utf8mb4", "LOWER(CONCAT(s, CHAR(10 USING utf8mb4)))"),
    ("99999999999999.99 / (x / 3 / 7 / 3)", "divide once", "99999999999999.99 * 63 / x"),
    ("CAST(SEC_TO_TIME(x) AS TIME)", "Round its seconds", "SEC_TO_TIME(ROUND(x))"),
    ("HOUR(COALESCE(ts, '9999-12-31'))", "AS DATETIME", "HOUR(CAST(COALESCE(ts, '9999-12-31') AS DATETIME))"),
    ("COALESCE(d, '9999-12-31') > 20230101", "AS DATE", "CAST(COALESCE(d, '9999-12-31') AS DATE) > 20230101"),
    ("GREATEST(d, day_text)", "CAST all AS DATE", "GREATEST(d, CAST(day_text AS DATE))"),
    ("TIMEDIFF(COALESCE(ts, d), ts)", "CAST each choice", "TIMEDIFF(COALESCE(ts, CAST(d AS DATETIME)), ts)"),
    ("UNIX_TIMESTAMP(UTC_TIMESTAMP())", "TIMESTAMPDIFF", "TIMESTAMPDIFF(SECOND, '1970-01-01', UTC_TIMESTAMP())"),
    ("CASE j->'$.a' WHEN 'x' THEN 1 END", "with ->>", "CASE j->>'$.a' WHEN 'x' THEN 1 END"),
    ("JSON_VALUE(j, '$.a' DEFAULT 'x' ON EMPTY)", "ON EMPTY .* Write COALESCE", "COALESCE(JSON_VALUE(j, '$.a'), 'x')"),
    ("MATCH (s) AGAINST ('tea')", "Write LIKE", "s LIKE '%tea%'"),
]


@pytest.mark.parametrize(("expression", "advice", "advised"), REFUSED)
def test_what_a_refusal_advises_is_accepted(expression, advice, advised):
    with pytest.raises(DeclarationError, match=advice):
        typed(f"SELECT {expression} FROM awkward")
    typed(f"SELECT {advised} FROM awkward")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (
            "SELECT k FROM awkward, JSON_TABLE(j, '$[*]' COLUMNS (k INT PATH '$', m FOR ORDINALITY)) AS items",
            "JSON_TABLE in FROM is not accepted. Join to a list of positions",
        ),
        ("SELECT IFNULL(YEAR(d), 0) FROM awkward GROUP BY YEAR(d) WITH ROLLUP", "a name in a WITH step"),
        (f"SELECT {'DATE(FROM_UNIXTIME(UNIX_TIMESTAMP(' * 4}d{')))' * 4} FROM awkward", "so deeply .* WITH step"),
        ("SELECT nothing", "there is no column nothing. The SELECT reads no table."),
        (
            "SELECT b.till FROM (SELECT 1 AS till) AS a, (SELECT 1 AS tills) AS b",
            "there is no column b.till. Did you mean tills",
        ),
        ("SELECT (SELECT day_txt) FROM awkward", "there is no column day_txt. Did you mean day_text"),
    ],
)
def test_a_query_is_refused_by_what_is_wrong_with_it(query, message):
    with pytest.raises(DeclarationError, match=message):
        typed(query)


@pytest.mark.also_on_spark
def test_a_value_that_its_type_cannot_hold_is_an_error(new_warehouse):
    errors = {"FROM_DAYS(i)": "outside the years 1 to 9999", "CAST(x AS DECIMAL(4,2))": "RANGE|range"}
    with awkward_warehouse(new_warehouse()) as warehouse:
        for expression, message in errors.items():
            with pytest.raises(Exception, match=message):
                warehouse.rows(typed(f"SELECT {expression} AS c FROM awkward"))

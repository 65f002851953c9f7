"""Comparisons and control flow. Most are typed as syntax, and are here for their samples and the reference."""

from meshmart.mysql_dialect.common import common_type, refuse_to_order
from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError, may_come_from

logic = Family("logic", "Comparisons and control flow")

logic.syntax(
    "a = b, <>, <, <=, >, >=, <=>",
    "i = x",
    "s < t",
    "x <=> y",
    "f >= x",
    "b = 1",
    "(i > 0) = (x > 0)",
    "s = 'tea'",
    "SUM(x) OVER () > 1234574.455",
)
logic.syntax("(a, b) = (c, d)", "(i, n) = (1, 0)", "(i, n) <> (7, 3)", "(i, n) IN ((1, 0), (7, -1))")
logic.syntax("a AND b, a OR b, NOT a", "i AND x", "b OR n > 1", "NOT b", "!i", "i && n", "i || n")
logic.syntax(
    "a IS [NOT] NULL, TRUE, FALSE", "x IS NULL", "i > 0 IS NOT NULL", "i IS TRUE", "x IS NOT FALSE", "b IS FALSE"
)
logic.syntax(
    "a [NOT] BETWEEN b AND c",
    "x BETWEEN n AND 20",
    "s NOT BETWEEN 'a' AND 'z'",
    "d BETWEEN '2023-01-01' AND '2024-03-10'",
)
logic.syntax(
    "a [NOT] IN (…)", "i IN (1, 7, NULL)", "s NOT IN ('Tea', t)", "x IN (1.5, 100)", "d IN ('2023-01-01', '2024-02-29')"
)
logic.syntax(
    "a IN (SELECT …), EXISTS (SELECT …), (SELECT …)",
    "SELECT id FROM awkward WHERE i IN (SELECT n FROM awkward) ORDER BY id",
    "SELECT id FROM awkward WHERE i = ANY (SELECT digits FROM awkward) ORDER BY id",
    "SELECT id FROM awkward AS a WHERE NOT EXISTS (SELECT 1 FROM awkward AS o WHERE o.n = a.i) ORDER BY id",
    "x / (SELECT SUM(y) FROM awkward)",
)
logic.syntax(
    "CASE … END",
    "CASE n WHEN 1 THEN 'one' WHEN 2 THEN i END",
    "CASE WHEN i THEN x / 3 WHEN b THEN y ELSE 0 END",
    "CASE WHEN b THEN i / 7 WHEN n THEN IF(n > 2, x / 7, i / 3) ELSE y / 7 END",
)
logic.syntax("IF(condition, a, b)", "IF(x, i, y)", "IF(b, s, NULL)", "IF(n > 1, b, 2)", "IF(b, SUM(x) OVER (), y / 3)")
logic.syntax(
    "COALESCE(a, …), IFNULL(a, b)",
    "COALESCE(x, y, 0)",
    "IFNULL(i, 'none')",
    "IFNULL(f, x)",
    "COALESCE(d, '9999-12-31')",
    "COALESCE(ts, '9999-12-31') IN ('9999-12-31', '2023-01-01')",
)
logic.syntax(
    "WITH, UNION, GROUP BY … WITH ROLLUP, HAVING, LIMIT",
    "SELECT i FROM awkward WHERE id < 4 UNION ALL SELECT y FROM awkward UNION SELECT b FROM awkward ORDER BY 1",
    "WITH RECURSIVE c (k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM c WHERE k < 4) SELECT k / 3 FROM c ORDER BY k",
    "WITH g AS (SELECT b, SUM(i) / 7 AS r FROM awkward GROUP BY b) SELECT r * 1000 FROM g ORDER BY b",
    "SELECT n DIV 2 AS h, SUM(x) AS x FROM awkward GROUP BY h HAVING x / 2 > 1 ORDER BY -SUM(x), h",
    "SELECT i / 3 AS r, COUNT(*) AS k FROM awkward GROUP BY i / 3 HAVING k ORDER BY r DESC LIMIT 2, 3",
    "SELECT * FROM (SELECT id, x / 3 r FROM awkward) a JOIN (SELECT id, n FROM awkward) o USING (id) ORDER BY id",
    "SELECT * FROM (SELECT b, AVG(x) AS m FROM awkward WHERE b IS NOT NULL GROUP BY b WITH ROLLUP) AS r ORDER BY b",
    "SELECT YEAR(ts), TIME(ts), SUM(i) AS k FROM awkward WHERE id < 4 GROUP BY YEAR(ts), TIME(ts) WITH ROLLUP "
    "ORDER BY -k, 1, SUM(x), 2 LIMIT 6",
    "SELECT DISTINCT x / 3 AS r FROM awkward ORDER BY x / 3",
    "SELECT n, AVG(x) AS x FROM awkward GROUP BY n HAVING SUM(x) > 1 ORDER BY AVG(x) DESC, n",
    ("SELECT n FROM awkward ORDER BY b LIMIT 4", "SELECT n FROM awkward ORDER BY b, n LIMIT 4"),
)

logic.add("XOR", "boolean, boolean", "@0 <> @1", "b XOR i", written="@0 XOR @1")
logic.add("ISNULL", "any", "@0 IS NULL", "ISNULL(x)")


@logic.rule("NULLIF", "any, any", "NULLIF(i, 0)", "NULLIF(s, '')", "NULLIF(x, 1.5)", "NULLIF(i, x)")
def _null_if(call: Call) -> str:
    refuse_to_order(*call.types)
    if may_come_from(call.arguments[0], "YEAR"):
        raise RefusalError("MySQL then computes with the year as a double. Write NULLIF(YEAR(…) + 0, …).")
    return "IF(@0 = @1, NULL, @0)"


@logic.rule(
    "GREATEST, LEAST",
    "same, same...",
    "GREATEST(i, x, 0)",
    "LEAST(s, t)",
    "LEAST(f, y)",
    "GREATEST(d, '2023-06-01')",
    "LEAST(b, n)",
    note="NULL if any is NULL.",
)
def _extreme(call: Call) -> Form:
    refuse_to_order(*call.types)
    is_null = " OR ".join(f"@{at} IS NULL" for at in range(len(call.arguments)))
    form = f"CASE WHEN {is_null} THEN NULL ELSE {call.name}(@*) END"
    return Form(common_type(call.arguments, is_compared=False), form, form)


logic.refuse("NVL", "Write IFNULL(a, b).")
logic.refuse("IIF", "Write IF(condition, a, b).")
logic.refuse("ANY, ALL", "Compare with (SELECT MIN(…) …) or (SELECT MAX(…) …), or write IN.")
logic.refuse("PARAMETER, SESSIONPARAMETER, PROPERTYEQ", "A variable depends on the order of rows. Use a window.")
logic.refuse("TRY_CAST", "Write CAST.")
logic.refuse("HEXSTRING, BITSTRING", "Write the number or the text itself.")

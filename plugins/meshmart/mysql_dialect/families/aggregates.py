"""Aggregates and window functions. One with a form stays as it is written on every engine."""

from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError
from meshmart.mysql_dialect.types import DOUBLE, INTEGER, TEXT, decimal

aggregates = Family("aggregates", "Aggregates")
windows = Family("windows", "Window functions")


def _grouped(*values: str) -> str:
    return f"SELECT {', '.join(values)} FROM awkward GROUP BY b ORDER BY b"


aggregates.add("COUNT", "any?", Form(INTEGER), _grouped("COUNT(*)", "COUNT(s)"), "COUNT(x) OVER (ORDER BY n)")
aggregates.add(
    "COUNT DISTINCT",
    "any...",
    Form(INTEGER),
    _grouped("COUNT(DISTINCT n)", "COUNT(DISTINCT n, s)", "COUNT(DISTINCT LEFT(s, 1))"),
    written="COUNT(DISTINCT @*)",
)


@aggregates.rule(
    "SUM",
    "number",
    _grouped("SUM(i)", "SUM(x)", "SUM(f)", "SUM(i > 1)", "SUM(digits)", "SUM(x * y)", "SUM(i) / SUM(n)"),
    "SUM(x) OVER (PARTITION BY b ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)",
    "SUM(f) OVER (ORDER BY n)",
    "SUM(i) OVER (ORDER BY d RANGE BETWEEN INTERVAL 30 DAY PRECEDING AND CURRENT ROW)",
    "SUM(i) OVER (ORDER BY ts RANGE BETWEEN INTERVAL 1 HOUR PRECEDING AND INTERVAL 30 DAY FOLLOWING)",
    "SELECT SUM(SUM(x)) OVER w FROM awkward GROUP BY n WINDOW w AS (ORDER BY n) ORDER BY n",
    "SELECT SUM(x) FROM awkward WHERE id > 99",
    "SELECT SUM(i / 7) * 1000, AVG(x / 1.19), MAX(i / 7) * 1000 FROM awkward",
    _grouped("SUM(i / 7) * 1000", "AVG(x / 1.19)", "MAX(i / 7) * 1000", "SUM(i) * (b / 7)"),
    _grouped("SUM(i / 7) * 1000", "COUNT(DISTINCT n)"),
    _grouped("(AVG(i) - LAG(AVG(i)) OVER (ORDER BY b)) * 1000"),
    "(i / 7 + SUM(i / 7) OVER (ORDER BY id)) * 1000",
    note="Doubles are added exactly, so that their order does not matter.",
)
def _sum(call: Call) -> Form | str:
    (type,) = call.types
    if type.kind != "double":
        return Form(decimal(type.scale, type.carried, sure=type.sure) if type.kind == "decimal" else INTEGER)
    high = "CAST(@0 AS DECIMAL(38,8))"
    return f"CAST(SUM({high}) AS DOUBLE) + CAST(SUM(CAST((@0 - {high}) * 1e18 AS DECIMAL(38,12))) AS DOUBLE) / 1e18"


@aggregates.rule("SUM DISTINCT", "number", _grouped("SUM(DISTINCT n)"), written="SUM(DISTINCT @0)")
def _sum_distinct(call: Call) -> Form | str:
    if call.types[0].kind == "double":
        raise RefusalError("Write CAST(… AS DECIMAL(18,2)) first.")
    return _sum(call)


aggregates.add(
    "AVG",
    "number",
    "SUM(@0) / COUNT(@0)",
    _grouped("AVG(i)", "AVG(x)", "AVG(f)", "ROUND(AVG(x), 2)", "AVG(i > 1)"),
    "AVG(x) OVER (ORDER BY id ROWS 2 PRECEDING)",
)
aggregates.add(
    "AVG DISTINCT",
    "number",
    "SUM(DISTINCT @0) / COUNT(DISTINCT @0)",
    _grouped("AVG(DISTINCT n)"),
    written="AVG(DISTINCT @0)",
)
aggregates.rule(
    "MIN, MAX",
    "any",
    _grouped("MIN(s)", "MAX(s)", "MIN(x)", "MAX(d)", "MAX(ts)", "MAX(b)", "MIN(i > 0)"),
    "MAX(x) OVER (PARTITION BY b)",
)(lambda call: Form(call.types[0]))
aggregates.add(
    "ANY_VALUE", "any", "MIN(@0)", "SELECT ANY_VALUE(s) FROM awkward GROUP BY id ORDER BY id", note="The least value."
)


def _variance(call: Call, divisor: str) -> str:
    """From sums, which do not depend on the order of rows. Equal doubles would leave a rounding error."""
    if call.types[0].kind == "double" or call.types[0].carried > 6:
        spread = "COUNT(@0) * SUM(@0:double * @0:double) - POW(SUM(@0:double), 2)"
        spread = f"IF(MIN(@0) = MAX(@0), 0e0, ABS({spread}))"
    else:
        spread = "CAST(COUNT(@0) * SUM(@0:decimal * @0) - SUM(@0:decimal) * SUM(@0) AS DOUBLE)"
    return f"{spread} / COUNT(@0) / ({divisor})"


for _name, _divisor in (("POP", "COUNT(@0)"), ("SAMP", "COUNT(@0) - 1")):
    aggregates.rule(
        f"VAR_{_name}",
        "number",
        _grouped(f"VAR_{_name}(x)", f"VAR_{_name}(f)", "VARIANCE(i)"),
        note="VARIANCE is the same." * (_name == "POP"),
    )(lambda call, divisor=_divisor: _variance(call, divisor))  # type: ignore[misc]
    aggregates.add(
        f"STDDEV_{_name}",
        "number",
        f"SQRT(VAR_{_name}(@0))",
        _grouped(f"STDDEV_{_name}(x)", f"STDDEV_{_name}(f)", "STD(i)", "STDDEV(n)"),
        f"STDDEV_{_name}(i) OVER (PARTITION BY b)",
        note="STD and STDDEV are the same." * (_name == "POP"),
    )

aggregates.add(
    "GROUP_CONCAT",
    "any...",
    Form(TEXT),
    _grouped("GROUP_CONCAT(s ORDER BY id DESC SEPARATOR '; ')", "GROUP_CONCAT(i, ':', x ORDER BY n, id)"),
    _grouped("GROUP_CONCAT(DISTINCT n ORDER BY n DESC)", "GROUP_CONCAT(DISTINCT s ORDER BY s)"),
    (
        _grouped("GROUP_CONCAT(DISTINCT n)", "GROUP_CONCAT(s)"),
        _grouped("GROUP_CONCAT(DISTINCT n ORDER BY n)", "GROUP_CONCAT(s ORDER BY s)"),
    ),
    "SELECT GROUP_CONCAT(s ORDER BY s), GROUP_CONCAT(DISTINCT s ORDER BY s) FROM awkward WHERE id = 7",
    note="Takes DISTINCT, ORDER BY and SEPARATOR. It is never cut short.",
)
aggregates.add("GROUPING", "any", Form(INTEGER), note="MariaDB does not have it.")
aggregates.refuse("BIT_AND, BIT_OR, BIT_XOR", "For flags, write MIN or MAX.")
aggregates.refuse("JSON_ARRAYAGG, JSON_OBJECTAGG", "Its order is left to chance. Write GROUP_CONCAT(… ORDER BY …).")
aggregates.refuse("STRING_AGG, LISTAGG, ARRAY_AGG", "Write GROUP_CONCAT(… ORDER BY … SEPARATOR …).")
aggregates.refuse("MEDIAN, PERCENTILE_CONT, WITHINGROUP", "MySQL does not have it. Number the rows with ROW_NUMBER.")
aggregates.refuse("COUNT_IF, FILTER", "Write SUM(condition), or SUM(CASE WHEN … THEN … END).")

windows.add(
    "ROW_NUMBER, RANK, DENSE_RANK",
    "",
    Form(INTEGER),
    "ROW_NUMBER() OVER (PARTITION BY b ORDER BY x DESC)",
    "RANK() OVER (ORDER BY n)",
    "DENSE_RANK() OVER (ORDER BY n DESC)",
    "RANK() OVER ()",
    "RANK() OVER (ORDER BY i / 70000)",
    "SELECT RANK() OVER (ORDER BY x), SUM(i) OVER (), AVG(x) OVER (PARTITION BY n) FROM awkward ORDER BY id",
    ("ROW_NUMBER() OVER (ORDER BY id) - 5", "id - 5"),
)
windows.add(
    "PERCENT_RANK, CUME_DIST",
    "",
    Form(DOUBLE),
    "PERCENT_RANK() OVER (ORDER BY n)",
    "CUME_DIST() OVER (ORDER BY n)",
)
windows.add("NTILE", "integer!", Form(INTEGER), "NTILE(5) OVER (ORDER BY x)")


@windows.rule(
    "LAG, LEAD",
    "any, integer!?, any?",
    "LAG(x) OVER (ORDER BY id)",
    "LEAD(s, 2) OVER (PARTITION BY b ORDER BY id)",
    "LAG(x, 1, 0) OVER (ORDER BY id)",
    "LEAD(i, 1, x) OVER (ORDER BY id)",
)
def _neighbour(call: Call) -> Form | str:
    """MariaDB takes no default."""
    if len(call.arguments) < 3:
        return Form(call.types[0])
    return f"IF({call.name}(1, @1) IS NULL, @2, {call.name}(@0, @1))"


windows.rule(
    "FIRST_VALUE, LAST_VALUE",
    "any",
    "FIRST_VALUE(x) OVER (PARTITION BY b ORDER BY id)",
    "LAST_VALUE(x) OVER (ORDER BY id)",
    ("LAST_VALUE(x) OVER (ORDER BY n)", "MAX(x) OVER (PARTITION BY n)"),
    "LAST_VALUE(s) OVER (PARTITION BY b ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)",
)(lambda call: Form(call.types[0]))
windows.rule("NTH_VALUE", "any, integer!", "NTH_VALUE(d, 2) OVER (ORDER BY id)")(lambda call: Form(call.types[0]))

"""Looking for given values in JSON."""

import json
from decimal import Decimal
from typing import Any

from meshmart.mysql_dialect.families.json_values import NUMBER, documents, string_pattern
from meshmart.mysql_dialect.table import Call, Form, RefusalError, quoted
from meshmart.mysql_dialect.types import BOOLEAN, TEXT

_FOUND = -1
_ADVICE = """Look for a literal value or a list of them, such as '"a"' or '[1, 2]'. For a member, give its path."""


def _is_token(value: Any, unquoted: str) -> str:
    if isinstance(value, str):
        return f"CASE WHEN left(_t, 1) = '\"' THEN {unquoted}(_t, '$') = {quoted(value)} END"
    if value is None or isinstance(value, bool):
        return f"_t = '{json.dumps(value)}'"
    # Doubles cannot tell long whole numbers apart.
    return f"_t = '{value}'" if abs(value) >= 2**53 else f"TRY_CAST(_t AS DOUBLE) = CAST('{value}' AS DOUBLE)"


def _holds(value: Any, is_nested: bool, document: str = "@0") -> Form:
    """Reads the tokens in turn, and counts the brackets in which a value does not count."""
    opening, closing = ("'{'", "'}'") if is_nested else ("'{', '['", "'}', ']'")
    # The outermost list is no such bracket.
    start = "0" if is_nested else f"CAST(left({document}, 1) <> '[' AS INT)"
    level = int(not is_nested)

    def tokens(repeat: str) -> str:
        return f"{document}, " + quoted(rf"{string_pattern(repeat)}|{NUMBER}|[a-z]+|[\[\]{{}}]")

    def step(unquoted: str, depth: str) -> str:
        return (
            f"CASE WHEN {depth} = {_FOUND} OR {depth} = {level} AND {_is_token(value, unquoted)} THEN {_FOUND} "
            f"WHEN _t IN ({opening}) THEN {depth} + 1 WHEN _t IN ({closing}) THEN {depth} - 1 ELSE {depth} END"
        )

    # MariaDB compares strings as they are spelled.
    texts = [json.dumps(value, ensure_ascii=is_ascii) for is_ascii in (False, True)]
    spellings = dict.fromkeys([*texts, *(text.replace("/", r"\/") for text in texts)])
    function, shape = ("JSON_CONTAINS", "{}") if is_nested else ("JSON_OVERLAPS", "[{}]")
    native = [f"{function}({document}, {quoted(shape.format(text))})" for text in spellings]
    # DuckDB folds a list only into its own type.
    on_duckdb = f"CAST({step('json_extract_string', 'CAST(_d AS INT)')} AS VARCHAR)"
    on_spark = step("get_json_object", "_d")
    return Form(
        BOOLEAN,
        f"list_reduce(regexp_extract_all({tokens('*')}), lambda _d, _t: {on_duckdb}, {start} || '') = '{_FOUND}'",
        f"aggregate(regexp_extract_all({tokens('*+')}, 0), {start}, (_d, _t) -> {on_spark}) = {_FOUND}",
        native[0],
        " OR ".join(native),
    )


def _wanted(text: str) -> Any:
    try:
        wanted = json.loads(text)
        json.dumps(wanted, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise RefusalError(_ADVICE) from None
    values = wanted if isinstance(wanted, list) else [wanted]
    if not values or any(isinstance(one, list | dict) for one in values):
        raise RefusalError(_ADVICE)
    return wanted


def _joined(joint: str, forms: list[Form]) -> Form:
    duckdb, spark, mysql, mariadb = (
        f" {joint} ".join(f"({getattr(form, engine)})" for form in forms)
        for engine in ("duckdb", "spark", "mysql", "mariadb")
    )
    return Form(BOOLEAN, duckdb, spark, mysql, mariadb)


_LISTS = r"""ELT(id, '[1.0]', '[[1], 2]', '[{"a": 1}]', '1', '["1", "x"]', '{"x": 1}', '["\\u00e9\\/"]', '[true, null]',
    '[{}, "}", 2, 1]', '"x"', '["X", "x "]')""".replace("\n   ", "")


@documents.rule(
    "JSON_CONTAINS",
    "json, text!, text!?",
    """JSON_CONTAINS(j, '"x"', '$.a')""",
    "JSON_CONTAINS(j, '[3, 1]', '$.a.b')",
    *(f"JSON_CONTAINS({_LISTS}, '{value}')" for value in ("1", "[1]", "[1, 2]", '"x"', '"é/"', "true", "null")),
    note="Of a literal value, or a list of them.",
)
def _contains(call: Call) -> Form | str:
    if len(call.arguments) > 2:
        return "JSON_CONTAINS(JSON_EXTRACT(@0, @2), @1)"
    if not isinstance(wanted := _wanted(call.constant(1)), list):
        return _holds(wanted, is_nested=True)
    is_list = "left(@0, 1) = '['"
    return _joined("AND", [Form(BOOLEAN, is_list, is_list, is_list, is_list), *(_holds(one, True) for one in wanted)])


@documents.rule(
    "JSON_OVERLAPS",
    "json, text!",
    f"""JSON_OVERLAPS({_LISTS}, '[1, "x"]')""",
    "JSON_OVERLAPS(j, 'true')",
    note="With a literal value, or a list of them.",
)
def _overlaps(call: Call) -> Form:
    wanted = _wanted(call.constant(1))
    return _joined("OR", [_holds(one, is_nested=False) for one in (wanted if isinstance(wanted, list) else [wanted])])


@documents.rule(
    "MEMBER OF",
    "text|integer|decimal!, json",
    "'x' MEMBER OF (j->'$.a')",
    f"1 MEMBER OF ({_LISTS})",
    written="@0 MEMBER OF (@1)",
)
def _member_of(call: Call) -> Form:
    value = call.constant(0)
    return _holds(float(value) if isinstance(value, Decimal) else value, is_nested=False, document="@1")


documents.add(
    "JSON_QUOTE",
    "text",
    Form(
        TEXT,
        "CAST(to_json(@0) AS VARCHAR)",
        "nullif(btrim(to_json(array(@0)), '[]'), 'null')",
        "CAST(JSON_QUOTE(@0) AS CHAR)",
    ),
    "JSON_QUOTE(s)",
)
documents.refuse("JSON_CONTAINS, JSON_OVERLAPS", _ADVICE)

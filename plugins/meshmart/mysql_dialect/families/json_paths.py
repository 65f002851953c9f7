"""Taking values out of JSON."""

import json
import re

from meshmart.mysql_dialect.families.json_values import documents
from meshmart.mysql_dialect.table import Call, Form, RefusalError, quoted
from meshmart.mysql_dialect.types import INTEGER, JSON

_LEG = re.compile(r"""\s*(?:\.\s*((?!\d)[\w$]+)|\.\s*"([^"'\\?*\x00-\x1f]+)"|\[\s*([0-9]{1,9})\s*\])\s*""")
_LONGEST_VALUE = 512
_NOT_NULL = "NULLIF(@0, 'null')"
# Spark takes a member that is null for a missing one, so a number stands in while it searches.
_NULL_MEMBER, _STAND_IN = r"(?<=[:\s])null", "730194628557301946285573019462855"


def _legs(path: str) -> list[str | int]:
    start, _, rest = path.strip().partition("$")
    if start or "$" not in path or _LEG.sub("", rest):
        raise RefusalError(
            """Write a path of keys and positions, such as '$.items[0]."unit price"', without * or last."""
        )
    return [int(position) if position else bare or enclosed for bare, enclosed, position in _LEG.findall(rest)]


def _path(legs: list[str | int], is_ascii: bool = False) -> str:
    written = (f"[{leg}]" if isinstance(leg, int) else f".{json.dumps(leg, ensure_ascii=is_ascii)}" for leg in legs)
    return quoted("$" + "".join(written))


def _on_duckdb(value: str, legs: list[str | int]) -> str:
    return f"CAST(json_extract({value}, {_path(legs)}) AS VARCHAR)"


def _on_spark(value: str, legs: list[str | int]) -> str:
    """Behind a wildcard, a string keeps its quotes."""
    path = "".join(f"[{leg}]" if isinstance(leg, int) else f"['{leg}']" for leg in legs)
    listed = f"concat('[', regexp_replace({value}, {quoted(_NULL_MEMBER)}, '{_STAND_IN}'), ']')"
    found = f"get_json_object({listed}, {quoted('$[*]' + re.sub(_NULL_MEMBER, _STAND_IN, path))})"
    return f"replace({found}, '{_STAND_IN}', 'null')"


@documents.rule(
    "JSON_EXTRACT",
    "json, text!",
    "j->'$.a'",
    "JSON_EXTRACT(j, '$')",
    "j->'$.a.b[2]'",
    "j->'$[1]'",
    "j->'$[0].a[0]'",
    """j->'$."k y"'""",
    "j->'$.a' IS NULL",
    "JSON_EXTRACT(j->'$.a', '$.b')",
    r"""JSON_EXTRACT('{"\\u00e9": {"a.b": "is null"}}', '$.é."a.b"')""",
    """JSON_EXTRACT('{"0": 1, "a": [{"b": 2}]}', '$.a.b')""",
    """JSON_EXTRACT('[5, 6]', '$."1"')""",
    """JSON_EXTRACT('{"1": 5}', '$[1]')""",
    note="Also `->`. One path, of keys and positions. Of a key that an object has twice, only MySQL takes the last.",
)
def _extract(call: Call) -> Form | str:
    if not (legs := _legs(call.constant(1))):
        return "@0"
    duckdb = spark = "@0"
    # To MySQL, [0] of what is no array is the value itself.
    lone = quoted(r"(?s)\A([^\[].*)\z")
    starts = sorted({0, *(at for at, leg in enumerate(legs) if leg == 0)})
    for start, end in zip(starts, [*starts[1:], len(legs)], strict=True):
        if legs[start] == 0:
            duckdb, spark = rf"regexp_replace({duckdb}, {lone}, '[\1]')", f"regexp_replace({spark}, {lone}, '[$1]')"
        duckdb, spark = _on_duckdb(duckdb, legs[start:end]), _on_spark(spark, legs[start:end])
    # MariaDB compares keys as they are spelled.
    spellings = [f"JSON_EXTRACT(@0, {path})" for path in dict.fromkeys([_path(legs), _path(legs, is_ascii=True)])]
    return Form(JSON, duckdb, spark, spellings[0], f"CAST(COALESCE({', '.join(spellings)}) AS CHAR)")


def _found(call: Call) -> str:
    """JSON_VALUE takes text that is no JSON without a complaint."""
    return f"JSON_EXTRACT({'@0' if call.types[0] == JSON else 'MESHMART_JSON_OR_NULL(@0)'}, @1)"


documents.add(
    "MESHMART_JSON_KNOWN",
    "json",
    Form(JSON, _NOT_NULL, _NOT_NULL, "IF(CAST(JSON_TYPE(@0) AS CHAR) = 'NULL', NULL, @0)", _NOT_NULL),
)


def _value(call: Call, longest: int) -> str:
    text = f"JSON_UNQUOTE(MESHMART_JSON_KNOWN({_found(call)}))"
    return f"IF(CHAR_LENGTH({text}) <= {longest}, {text}, NULL)"


@documents.rule(
    "JSON_VALUE",
    "json|text, text!",
    "JSON_VALUE(j, '$.a')",
    "JSON_VALUE(j, '$.a') = 'x'",
    "JSON_VALUE(j, '$.n') + 1",
    "JSON_VALUE(s, '$.a')",
    """LENGTH(JSON_VALUE(CONCAT('"', REPEAT('é', 510 + n), '"'), '$'))""",
    note="Also with RETURNING SIGNED, UNSIGNED, DOUBLE, DECIMAL, CHAR, DATE or DATETIME.",
)
def _json_value(call: Call) -> str:
    return _value(call, _LONGEST_VALUE)


_RETURNED = """ELT(id, '2.7', '"2.7"', '"2"', 'true', '2.755', '"2.7x"', '27000', 'null', '-2.5', '[1]', '""', '1e2')"""


@documents.rule(
    "MESHMART_JSON_RETURNING",
    "json|text, text!, text!, integer!?, integer!?",
    *(
        f"JSON_VALUE({_RETURNED}, '$' RETURNING {type})"
        for type in ("SIGNED", "UNSIGNED", "DOUBLE", "DECIMAL(5,2)", "CHAR(3)", "CHAR")
    ),
    """JSON_VALUE(CONCAT('{"d": "', d, '"}'), '$.d' RETURNING DATE)""",
    """JSON_VALUE(CONCAT('{"d": "', d, ' 10:30:00"}'), '$.d' RETURNING DATETIME)""",
)
def _returning(call: Call) -> str:
    """Unlike CAST, it gives NULL for what does not fit."""
    type, size, scale = call.constant(2), call.constant(3), call.constant(4) or 0
    numeral = f"MESHMART_JSON_NUMERAL({_found(call)})"
    number = f"REGEXP_SUBSTR({numeral}, '^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?$')"
    match type:
        case "CHAR":
            return _value(call, size) if size is not None else f"JSON_UNQUOTE(MESHMART_JSON_KNOWN({_found(call)}))"
        case "DATE" | "DATETIME":
            return f"CAST({_value(call, _LONGEST_VALUE)} AS {type}{f'({size})' if size else ''})"
        case "DOUBLE":
            return f"IF({numeral} = '', 0e0, CAST({number} AS DOUBLE))"
        case "DECIMAL":
            size = size or 10
            fits = f"ABS(CAST({number} AS DOUBLE)) < 1e{size - scale} - 5e-{scale + 1}"
            return f"CAST(IF({fits}, {number}, NULL) AS DECIMAL({size}, {scale}))"
        case "SIGNED" | "UNSIGNED":
            sign = "-?" * (type == "SIGNED")
            whole = f'^(true|false|{sign}[0-9][-+.eE0-9]*|"{sign}[0-9]+")$'
            return f"IF(MESHMART_JSON_TEXT({_found(call)}) REGEXP '{whole}', CAST({_found(call)} AS SIGNED), NULL)"
    raise RefusalError("After RETURNING write SIGNED, UNSIGNED, DOUBLE, DECIMAL, CHAR, DATE or DATETIME.")


@documents.rule("JSON_LENGTH", "json, text!?", "JSON_LENGTH(j)", "JSON_LENGTH(j, '$.a')", "JSON_LENGTH(j->'$.a.b')")
def _length(call: Call) -> Form | str:
    if len(call.arguments) > 1:
        return "JSON_LENGTH(JSON_EXTRACT(@0, @1))"
    duckdb, spark = (
        f"CASE WHEN left(@0, 1) = '[' THEN CAST(json_array_length(@0) AS BIGINT) WHEN left(@0, 1) = '{{' THEN {keys} "
        "WHEN @0 IS NOT NULL THEN 1 END"
        for keys in ("len(list_distinct(json_keys(@0)))", "size(array_distinct(json_object_keys(@0)))")
    )
    return Form(INTEGER, duckdb, spark)


@documents.rule(
    "JSON_CONTAINS_PATH",
    "json, text!, text!...",
    "JSON_CONTAINS_PATH(j, 'one', '$.a', '$[1]')",
    "JSON_CONTAINS_PATH(j, 'all', '$.a', '$.n')",
)
def _contains_path(call: Call) -> str:
    if not (joint := {"one": " OR ", "all": " AND "}.get(call.constant(1).lower())):
        raise RefusalError("Write 'one' or 'all'.")
    found = joint.join(f"JSON_EXTRACT(@0, @{at}) IS NOT NULL" for at in range(2, len(call.arguments)))
    return f"CASE WHEN @0 IS NOT NULL THEN {found} END"


documents.refuse("JSON_EXTRACT", "Write JSON_EXTRACT(document, '$.key'), once for each path.")
documents.refuse("JSON_KEYS, JSON_DEPTH, JSON_SEARCH", "Write JSON_CONTAINS_PATH, JSON_CONTAINS or JSON_LENGTH.")
documents.refuse("JSON_VALUE WITH ON EMPTY OR ON ERROR", "Write COALESCE(JSON_VALUE(…), default).")
documents.refuse("JSON_TABLE", "Join to a list of positions, and take each with CASE and `->>`.")
documents.refuse("JSON_EXTRACT_STRING, GET_JSON_OBJECT, JSON_QUERY", "Write document->>'$.key'.")
documents.refuse(
    "JSON_OBJECT, JSON_ARRAY, JSON_SET, JSON_INSERT, JSON_REPLACE, JSON_REMOVE, JSON_ARRAY_APPEND, JSON_ARRAY_INSERT, "
    "JSON_MERGE, JSON_MERGE_PATCH, JSON_MERGE_PRESERVE, JSON_PRETTY",
    "Give each value a column of its own, or write the text with CONCAT and JSON_QUOTE.",
)

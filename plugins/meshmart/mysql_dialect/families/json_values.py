"""JSON as a type. Off MySQL a value is valid JSON text in any spelling, without space around it."""

from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError, quoted
from meshmart.mysql_dialect.types import BOOLEAN, JSON, TEXT

documents = Family("json", "JSON")

NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_SPACE = quoted(" \t\r\n")
_IS_CONTAINER = "left(@0, 1) IN ('[', '{')"
_IS_STRING = "left(@0, 1) = '\"'"


def string_pattern(repeat: str) -> str:
    """Java and PCRE need a possessive repeat, or a long text fills their stack. RE2 has none."""
    return rf'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{{4}}){repeat}"'


def _tokens(repeat: str) -> str:
    """The engines' parsers let through NaN, `1.`, single quotes or a comma at the end of a list."""
    opening = rf"(?:{string_pattern(repeat)}|{NUMBER}|true|false|null|[\[{{])"
    return quoted(rf"\A(?:(?:,[ \t\r\n]*)?{opening}|[ \t\r\n:\]}}]){repeat}\z")


_VALID = Form(
    BOOLEAN,
    f"json_valid(@0) AND regexp_matches(@0, {_tokens('*')})",
    f"@0 RLIKE {_tokens('*+')} AND (json_array_length(concat('[', @0, ',0,0]')) <=> 3 OR @0 <> @0)",
    "JSON_VALID(@0)",
    f"JSON_VALID(@0) AND @0 REGEXP {_tokens('*+')}",
)


def _parsed(can_fail: bool) -> Form:
    return Form(
        JSON,
        f"CASE WHEN {_VALID.duckdb} THEN trim(@0, {_SPACE}) END",
        f"CASE WHEN {_VALID.spark} THEN btrim(@0, {_SPACE}) END",
        "CAST(IF(JSON_VALID(@0), @0, NULL) AS JSON)",
        f"IF({_VALID.mariadb}, CAST(JSON_EXTRACT(@0, '$') AS CHAR), NULL)",
        can_fail=can_fail,
    )


@documents.rule(
    "JSON_VALID",
    "any",
    "JSON_VALID(j)",
    "JSON_VALID(s)",
    "JSON_VALID(digits)",
    r"""JSON_VALID(ELT(id, '[1,]', 'NaN', '1.', '"\\x"', '''a''', '[1]]', '1,2', ' 1 ', '{"a"}', '[,1]', '1 2'))""",
    """JSON_VALID(CONCAT('["', REPEAT('a', 20000), '"', REPEAT(', 1', 20000), ']'))""",
)
def _valid(call: Call) -> Form | str:
    if (kind := call.types[0].kind) not in ("text", "json", "null"):
        raise RefusalError("Give it text.")
    return _VALID if kind == "text" else "JSON_VALID(@0:text)"


documents.conversion("text", "json")(lambda _: _parsed(can_fail=True))
documents.add("MESHMART_JSON_OR_NULL", "text", _parsed(can_fail=False))
documents.add(
    "CAST AS JSON",
    "json",
    "@0",
    "CAST(j AS JSON)",
    written="CAST(@0 AS JSON)",
    note="Text that is no JSON gives NULL, here and in each JSON function, where MySQL would stop the query.",
)


def _written(keeps_quotes: bool) -> Form:
    """MySQL's spelling of a value."""
    is_plain = quoted(r"\A(?:-?[0-9]{1,20}|true|false|null)\z")
    double = "CAST(@0 AS DOUBLE)"

    def off_mysql(matches: str, text: str, compact: str, repeat: str, group: str, flags: str) -> str:
        shortest = f"CAST({double} AS STRING)"
        item = quoted(rf'((?:{string_pattern(repeat)}|[^",:]){repeat}[,:])')
        spaced = f"regexp_replace({compact} || ',', {item}, '{group}1 '{flags})"
        # DuckDB still writes 1e15 in full.
        exponential = f"regexp_replace(lower({shortest}), '^(-?[0-9])([0-9]*?)0*[.]0$', '{group}1.{group}2e15')"
        fixed = f"CAST(CAST({shortest} AS DECIMAL(38,23)) AS STRING)"
        return (
            f"CASE WHEN {_IS_STRING} THEN {text} WHEN {matches}(@0, {is_plain}) THEN @0 "
            f"WHEN {_IS_CONTAINER} THEN regexp_replace({spaced}, ', $', '') "
            f"WHEN abs({double}) < 1e15 AND (abs({double}) >= 1e-15 OR {double} = 0) "
            f"THEN regexp_replace({fixed}, '([.][0-9]*[1-9]|[.]0)0*$', '{group}1') "
            f"ELSE replace(replace(replace({exponential}, '.0e', 'e'), '.e', 'e'), '+', '') END"
        )

    duckdb, spark, mariadb = "json_extract_string(@0, '$')", "get_json_object(@0, '$')", "JSON_UNQUOTE(@0)"
    compact = spark
    if keeps_quotes:
        duckdb, mariadb = (
            f"CAST(to_json({duckdb}) AS VARCHAR)",
            f"IF({_IS_STRING}, CAST(JSON_QUOTE({mariadb}) AS CHAR), @0)",
        )
        spark = f"btrim(to_json(array({spark})), '[]')"
    whole = quoted(r"\1.0")
    return Form(
        TEXT,
        off_mysql("regexp_matches", duckdb, "CAST(json(@0) AS VARCHAR)", "*", "\\", ", 'g'"),
        off_mysql("regexp_like", spark, compact, "*+", "$", ""),
        f"CAST({'@0' if keeps_quotes else 'JSON_UNQUOTE(@0)'} AS CHAR)",
        f"CASE WHEN @0 REGEXP '^-?[0-9]+[.eE]' THEN REGEXP_REPLACE(CAST({double} AS CHAR), '^(-?[0-9]+)$', {whole}) "
        f"ELSE CAST({mariadb} AS CHAR) END",
    )


_SPELLINGS = r"""ELT(id, '1.50', '1e2', '12345678.90', '-0.00001', '1E15', '0.0', '9007199254740993',
    ' "\\u00e9\\/\\n😀" ', '[ 1,"a,b: \\"c",{"k":null} ]', '0.30000000000000004', '1.5e-20', 'false')""".replace(
    "\n   ", ""
)

documents.conversion("json", "text", "CONCAT(j->'$.a')", f"CAST({_SPELLINGS} AS JSON)")(
    lambda _: _written(keeps_quotes=True)
)


@documents.rule(
    "JSON_UNQUOTE",
    "json|text",
    "JSON_UNQUOTE(JSON_EXTRACT(j, '$.a'))",
    "j->>'$.n'",
    ("j->>'$.a' = 'x'", "CAST(j->>'$.a' AS CHAR) = 'x'"),
    ("j->>'$.a' = 'x '", "CAST(j->>'$.a' AS CHAR) = 'x '"),
    "JSON_UNQUOTE(j)",
    "JSON_UNQUOTE(s)",
    f"JSON_UNQUOTE(CAST({_SPELLINGS} AS JSON))",
    note="Also `->>`. Off MySQL, the text of a whole object or array keeps its stored order of keys, "
    "and its numbers and escapes may be spelled otherwise.",
)
def _unquoted(call: Call) -> Form | str:
    if call.types[0].kind == "text":
        return """IF(@0 LIKE '"%"', JSON_UNQUOTE(MESHMART_JSON_OR_NULL(@0)), @0)"""
    return _written(keeps_quotes=False)


@documents.rule(
    "JSON_TYPE",
    "json",
    "JSON_TYPE(j->'$.a')",
    f"JSON_TYPE({_SPELLINGS})",
    "JSON_TYPE(CONCAT(4294967295 + n))",
    ("JSON_TYPE(j) = 'OBJECT'", "CAST(JSON_TYPE(j) AS CHAR) = 'OBJECT'"),
)
def _type(call: Call) -> Form:
    names = {"{": "OBJECT", "[": "ARRAY", '"': "STRING", "t": "BOOLEAN", "f": "BOOLEAN", "n": "NULL"}
    by_start = " ".join(f"WHEN '{start}' THEN '{name}'" for start, name in names.items())
    template = (
        f"CASE left(@0, 1) {by_start} ELSE CASE WHEN @0 LIKE '%.%' OR lower(@0) LIKE '%e%' THEN 'DOUBLE' "
        "WHEN CAST(@0 AS DOUBLE) >= 4294967296 THEN 'UNSIGNED INTEGER' WHEN @0 IS NOT NULL THEN 'INTEGER' END END"
    )
    return Form(TEXT, template, template, "CAST(JSON_TYPE(@0) AS CHAR)", template)


documents.add("MESHMART_JSON_TEXT", "json", Form(TEXT, "@0", "@0", "CAST(@0 AS CHAR)"))
documents.add(
    "MESHMART_JSON_NUMERAL",
    "json",
    """CASE MESHMART_JSON_TEXT(@0) WHEN 'true' THEN '1' WHEN 'false' THEN '0'
    ELSE TRIM('"' FROM MESHMART_JSON_TEXT(@0)) END""",
)
documents.conversion("json", "double", "j->'$.n' * 2", "j->'$.a' + 1", "CAST(j->'$.n' AS DECIMAL(9,2))")(
    lambda _: "CAST(MESHMART_JSON_NUMERAL(@0) AS DOUBLE)"
)
documents.conversion("json", "integer", "CAST(j->'$.n' AS SIGNED)", f"CAST(CAST({_SPELLINGS} AS JSON) AS SIGNED)")(
    lambda _: (
        "IF(MESHMART_JSON_TEXT(@0) REGEXP '^-?[0-9]+[.eE]', "
        "CAST(ROUND(@0:double) AS SIGNED), CAST(MESHMART_JSON_NUMERAL(@0) AS SIGNED))"
    )
)


# In comparisons, null and numbers come before strings, and objects, arrays and truths after them.
documents.conversion("text", "ranked text")(lambda _: "CONCAT('s', @0)")
documents.conversion("json", "ranked text", "j->'$.a' = 'x'", "j->'$.n' = '7'", "j->'$.a' > 'a'", "j->'$.a' <> 'X'")(
    lambda _: (
        """CASE WHEN MESHMART_JSON_TEXT(@0) LIKE '"%' THEN CONCAT('s', JSON_UNQUOTE(@0))
    ELSE ELT(1 + (MESHMART_JSON_TEXT(@0) REGEXP '^[-0-9n]'), 'z', 'a') END"""
    )
)
for _kind in ("integer", "decimal", "double"):
    documents.conversion(_kind, "ranked number")(lambda _: "@0:double")
documents.conversion("integer", "ranked integer")(lambda _: "CAST(@0 AS DECIMAL(38,1))")
documents.conversion("decimal", "ranked integer")(lambda _: "CAST(@0 AS DECIMAL(38,1))")


@documents.conversion(
    "json",
    "ranked integer",
    f"CAST({_SPELLINGS} AS JSON) > 9007199254740992",
    f"CAST({_SPELLINGS} AS JSON) <= n",
    "CAST('18446744073709551615' AS JSON) = 18446744073709551614",
)
def _ranked_among_integers(call: Call) -> str:
    """A double would take neighbours above 2^53 for equal. A fraction counts as a half."""
    text, number = "MESHMART_JSON_TEXT(@0)", "GREATEST(LEAST(@0:double, 1e30), -1e30)"
    return f"""CASE WHEN {text} REGEXP '^-?[0-9]{{1,20}}$' THEN CAST({text} AS DECIMAL(38,1))
        WHEN {text} REGEXP '^[-0-9]' THEN CAST(FLOOR({number}) / 2 + CEIL({number}) / 2 AS DECIMAL(38,1))
        WHEN {text} = 'null' THEN -{10**31} WHEN @0 IS NOT NULL THEN {10**31} END"""


documents.conversion("json", "ranked number", "j->'$.n' = 7", "j->'$.n' >= 5", "j->'$.a' < x", "j->'$.n' = -2.5")(
    lambda _: (
        """CASE WHEN MESHMART_JSON_TEXT(@0) REGEXP '^[-0-9]' THEN @0:double
    WHEN MESHMART_JSON_TEXT(@0) = 'null' THEN -1.7e308 WHEN @0 IS NOT NULL THEN 1.7e308 END"""
    )
)

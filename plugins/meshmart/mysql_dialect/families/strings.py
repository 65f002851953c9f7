"""Joining, cutting, padding and searching text."""

import re

from meshmart.mysql_dialect.families.character_sets import escaped
from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError, everywhere, may_come_from, quoted
from meshmart.mysql_dialect.types import INTEGER, NUMBERS, TEXT, Type

strings = Family("strings", "Text")

_LONGEST = 10**9


def off_mysql(type: Type, template: str, mysql: str | None = None) -> Form:
    """For what DuckDB and Spark spell alike."""
    return Form(type, template, template, mysql)


def _count(call: Call, at: int) -> str:
    """A number of characters, as an INT that is not negative."""
    if (count := call.constant(at)) is not None:
        return str(min(max(count, 0), _LONGEST))
    return f"CAST(CASE WHEN @{at} < 0 THEN 0 WHEN @{at} > {_LONGEST} THEN {_LONGEST} ELSE @{at} END AS INT)"


strings.add("LENGTH, OCTET_LENGTH", "text", Form(INTEGER, "strlen(@0)", "octet_length(@0)"), "LENGTH(s)", "LENGTH(i)")
strings.add("CHAR_LENGTH, CHARACTER_LENGTH", "text", off_mysql(INTEGER, "length(@0)"), "CHAR_LENGTH(s)")
strings.add("BIT_LENGTH", "text", "8 * LENGTH(@0)", "BIT_LENGTH(s)")
strings.add("LTRIM", "text", "TRIM(LEADING ' ' FROM @0)", "LTRIM(s)")
strings.add("RTRIM", "text", "TRIM(TRAILING ' ' FROM @0)", "RTRIM(s)")
strings.add("SPACE", "integer", "REPEAT(' ', @0)", "SPACE(n)")
strings.add("INSTR", "text, text", "LOCATE(@1, @0)", "INSTR(s, t)")
strings.add("STRCMP", "text, text", "(@0 > @1) - (@0 < @1)", "STRCMP(s, t)", "STRCMP('😀', 'ﬁ')")
strings.add(
    "REVERSE",
    "text",
    Form(TEXT, "array_to_string(list_reverse(string_split(@0, '')), '')"),
    "REVERSE(s)",
    "REVERSE('e\u0301a\\r\\n')",
)
strings.add(
    "FIND_IN_SET",
    "text, text",
    Form(
        INTEGER,
        "CASE WHEN @0 IS NULL OR @1 IS NULL THEN NULL WHEN @1 = '' THEN 0 "
        "ELSE coalesce(list_position(string_split(@1, ','), @0), 0) END",
        "find_in_set(@0, @1) * CAST(@1 <> '' AS INT)",
    ),
    "FIND_IN_SET(t, 'a,tea,,É,e')",
    "FIND_IN_SET('', s)",
    "FIND_IN_SET('b', s)",
    "FIND_IN_SET('', 'a,')",
    "FIND_IN_SET(i, '7,1')",
)


def _refuse_bytes(call: Call) -> None:
    if any(may_come_from(one, "CHAR") for one in call.arguments):
        raise RefusalError("With CHAR(…), MySQL gives bytes and not text. Write CHAR(… USING utf8mb4).")


@strings.rule("CONCAT_WS", "text, text...", "CONCAT_WS(t, s, i, x)", "CONCAT_WS('-', NULL, s, '')")
def _concat_ws(call: Call) -> Form:
    _refuse_bytes(call)
    return Form(TEXT)


@strings.rule("CONCAT", "text...", "CONCAT(s, t)", "CONCAT(i, ': ', x, b)", "CONCAT(s)", "CONCAT(s, NULL)")
def _concat(call: Call) -> Form:
    _refuse_bytes(call)
    return Form(TEXT, " || ".join(f"@{at}" for at in range(len(call.arguments))))


@strings.rule("LEFT, RIGHT", "text, integer", "LEFT(s, n)", "RIGHT(s, n)", "LEFT(s, 2)", "RIGHT(s, -1)", "LEFT(s, y)")
def _end(call: Call) -> Form:
    cut = f"{call.name}(@0, {_count(call, 1)})"
    # Spark's RIGHT takes a NULL count for 0.
    return Form(TEXT, cut, cut if call.constant(1) is not None else f"CASE WHEN @1 IS NOT NULL THEN {cut} END")


@strings.rule(
    "REPLACE",
    "text, text, text",
    "REPLACE(s, t, '<>')",
    "REPLACE(s, 't', t)",
    "REPLACE(t, 'e', s)",
    "REPLACE(x, '.', ',')",
)
def _replace(call: Call) -> Form:
    """MariaDB overlooks a NULL that it has no place for."""
    return Form(TEXT, mariadb="IF(@2 IS NULL, NULL, REPLACE(@*))" if call.constant(2) is None else None)


@strings.rule("REPEAT", "text, integer", "REPEAT(t, n)", "REPEAT('ab', 2)")
def _repeat(call: Call) -> Form:
    return off_mysql(TEXT, f"repeat(@0, {_count(call, 1)})")


@strings.rule(
    "SUBSTRING",
    "text, integer, integer?",
    "SUBSTRING(s, n)",
    "SUBSTRING(s, i, n)",
    "SUBSTR(s, -4, 2)",
    "SUBSTRING(s, 0)",
    "SUBSTRING(s, i * 9999999999)",
    "MID(s, 2, n)",
    "SUBSTRING(s FROM 2 FOR 9999999999)",
    note="Also SUBSTR and MID.",
)
def _substring(call: Call) -> Form:
    start = "CAST(CASE WHEN @1 = 0 OR @1 NOT BETWEEN -length(@0) AND length(@0) THEN length(@0) + 1 "
    start += "WHEN @0 IS NOT NULL THEN @1 END AS INT)"
    start = _count(call, 1) if (call.constant(1) or 0) > 0 else start
    return off_mysql(TEXT, f"substring(@0, {start}{f', {_count(call, 2)}' if len(call.arguments) > 2 else ''})")


@strings.rule(
    "SUBSTRING_INDEX",
    "text, text!, integer",
    "SUBSTRING_INDEX(s, ',', n)",
    "SUBSTRING_INDEX(s, '.', -1)",
    "SUBSTRING_INDEX(s, ' ', 2)",
    "SUBSTRING_INDEX('a---b--c---', '--', n)",
    "SUBSTRING_INDEX(s, '', n)",
)
def _substring_index(call: Call) -> Form | str:
    if not (delimiter := call.constant(1)):
        return "LEFT(@0, 0 * @2)"
    # Spark's own function lets delimiters overlap.
    parts = f"split(@0, {quoted(escaped(delimiter))}, -1)"
    count = f"CAST(least(abs(@2), size({parts})) AS INT)"
    joined = f"array_join(slice({parts}, CASE WHEN @2 < 0 THEN -{count} ELSE 1 END, {count}), @1)"
    spark = f"CASE WHEN @2 IS NOT NULL THEN {joined} END"
    first, last = "CASE WHEN @2 < 0 THEN @2 ELSE 1 END", "CASE WHEN @2 < 0 THEN -1 ELSE @2 END"
    return Form(TEXT, f"array_to_string(list_slice(string_split(@0, @1), {first}, {last}), @1)", spark)


@strings.rule(
    "LOCATE",
    "text, text, integer?",
    "LOCATE(t, s)",
    "LOCATE('', s)",
    "LOCATE('t', s)",
    "LOCATE(t, s, n)",
    "LOCATE(',', s, 4)",
    "LOCATE('', 'é茶', n)",
    "POSITION('a' IN s)",
    note="Also POSITION(… IN …).",
)
def _locate(call: Call) -> Form | str:
    if len(call.arguments) == 2:
        return off_mysql(INTEGER, "instr(@1, @0)")
    found = "LOCATE(@0, SUBSTRING(@1, @2))"
    # MySQL finds the empty text at a position that it counts in bytes.
    empty = "IF(@2 > CHAR_LENGTH(@1) + 1, 0, LENGTH(LEFT(@1, @2 - 1)) + 1)"
    return f"CASE WHEN {found} = 0 OR @2 < 1 THEN 0 * {found} WHEN @0 = '' THEN {empty} ELSE {found} + @2 - 1 END"


@strings.rule(
    "LPAD, RPAD", "text, integer, text", "LPAD(i, 4, '0')", "LPAD(s, n, t)", "RPAD(s, 6, t)", "RPAD(s, n, 'é-')"
)
def _padded(call: Call) -> Form:
    padded = f"{call.name}(@0, {_count(call, 1)}, @2)"
    if call.constant(2) and (call.constant(1) or 0) > 0:
        return off_mysql(TEXT, padded)
    unpadded = f"CASE WHEN @1 > char_length(@0) THEN '' ELSE left(@0, {_count(call, 1)}) END"
    whole = f"CASE WHEN @1 >= 0 THEN CASE WHEN @2 = '' THEN {unpadded} ELSE {padded} END END"
    # With nothing to pad with, MySQL 9.6 gives the text as it is.
    mysql = f"IF(CHAR_LENGTH(@2) = 0 AND @1 > CHAR_LENGTH(@0), '', {call.name}(@0, @1, @2))"
    return Form(TEXT, whole, whole, mysql, whole)


@strings.rule(
    "TRIM",
    "text, text!, text!",
    "TRIM(s)",
    "TRIM(LEADING '0' FROM digits)",
    "TRIM(TRAILING 'ea' FROM s)",
    "TRIM('..' FROM CONCAT('.....', s, '...'))",
    "TRIM(BOTH '' FROM s)",
    "TRIM('\\t a\u00a0')",
    written="TRIM(BOTH @1 FROM @0)",
    note="Also TRIM(text), LEADING and TRAILING.",
)
def _trim(call: Call) -> Form | str:
    unwanted, side = call.constant(1), call.constant(2)
    if not re.fullmatch("BOTH|LEADING|TRAILING", side):
        raise RefusalError("Write BOTH, LEADING or TRAILING.")
    if not unwanted:
        return "@0"
    mysql = f"TRIM({side} @1 FROM @0)"
    if len(unwanted) == 1:
        return everywhere(TEXT, mysql)
    trimmed, run = "@0", f"(?:{escaped(unwanted)})+"
    for pattern, other_side in ((f"^{run}", "TRAILING"), (rf"{run}\z", "LEADING")):
        trimmed = trimmed if side == other_side else f"regexp_replace({trimmed}, {quoted(pattern)}, '')"
    return off_mysql(TEXT, trimmed, mysql)


strings.add(
    "INSERT",
    "text, integer, integer, text",
    # MySQL holds the position against the length in bytes.
    "CASE WHEN @1 IS NULL OR @2 IS NULL OR @3 IS NULL THEN NULL "
    "WHEN @1 < 1 OR @1 > LENGTH(@0) OR @1 > CHAR_LENGTH(@0) + 1 THEN @0 "
    "ELSE CONCAT(LEFT(@0, @1 - 1), @3, IF(@2 < 0, '', SUBSTRING(SUBSTRING(@0, @1), @2 + 1))) END",
    "INSERT(s, n, 2, t)",
    "INSERT(s, 2, n, '**')",
    "INSERT('éé', id, 1, 'x')",
    "INSERT('ab', id, 1, 'x')",
)


@strings.rule(
    "FIELD", "any, any...", "FIELD(t, 'tea', 'E', 'e', NULL, s)", "FIELD(i, 7, 1.0, n)", "FIELD(digits, 7, '12')"
)
def _field(call: Call) -> str:
    are_numbers = {type.kind in NUMBERS for type in call.types if type.kind != "null"}
    kind = ":double" if len(are_numbers) > 1 else "" if True in are_numbers else ":text"
    return f"CASE {' '.join(f'WHEN @0{kind} = @{at}{kind} THEN {at}' for at in range(1, len(call.types)))} ELSE 0 END"


@strings.rule("ELT", "integer, text...", "ELT(n, 'a', s, i)")
def _elt(call: Call) -> Form:
    return off_mysql(TEXT, f"CASE @0 {' '.join(f'WHEN {at} THEN @{at}' for at in range(1, len(call.types)))} END")


strings.refuse("SOUNDEX, SOUNDS LIKE", "Compare LOWER(LEFT(…, 4)), or match with REGEXP.")
strings.refuse("MAKE_SET, EXPORT_SET", "Write CONCAT_WS(',', IF(bits & 1, 'a', NULL), IF(bits & 2, 'b', NULL)).")
strings.refuse("SPLIT_PART", "Write SUBSTRING_INDEX(SUBSTRING_INDEX(text, ',', n), ',', -1).")
strings.refuse("LEN", "Write CHAR_LENGTH.")
strings.refuse("STRPOS, CHARINDEX", "Write LOCATE(part, text).")
strings.refuse("INITCAP", "Write CONCAT(UPPER(LEFT(text, 1)), LOWER(SUBSTRING(text, 2))).")

"""The functions of regular expressions."""

import re
from collections.abc import Sequence

from meshmart.mysql_dialect.families.patterns import patterns
from meshmart.mysql_dialect.families.regex_syntax import LAST_LINE_END, Pattern
from meshmart.mysql_dialect.table import Call, Form, RefusalError, quoted
from meshmart.mysql_dialect.types import BOOLEAN, INTEGER, TEXT

_MOST_GROUPS = 9


def _pattern(call: Call, flags_at: int) -> Pattern:
    flags = call.constant(flags_at) or "c"
    if flags.strip("ci"):
        raise RefusalError(
            r"The match types are 'c' and 'i'. Write [\\s\\S] for any character, (^|\\n) for a line's start."
        )
    pattern = Pattern(call.constant(1), ignores_case=flags.endswith("i"))
    if pattern.has_boundary and call.name != "REGEXP_LIKE":
        raise RefusalError(r"Only REGEXP takes \\b. Write (^|\\W) or (\\W|$).")
    return pattern


def _from_start(call: Call, at: int) -> None:
    if call.constant(at) not in (None, 1):
        raise RefusalError("The position must be 1. Search in SUBSTRING(text, position).")


def _as_text(call: Call) -> str:
    """MySQL would drop the fraction in casting these functions' own results to a decimal."""
    return f"CAST({call.name}(@*) AS CHAR)"


def _matches(pattern: Pattern) -> tuple[str, str, str]:
    """On DuckDB, Spark and MariaDB. RE2 cannot look ahead, so its `$` takes the line's end into the match."""
    plain = quoted(pattern.written())
    return f"regexp_matches(@0, {quoted(pattern.written(LAST_LINE_END))})", f"@0 RLIKE {plain}", f"@0 REGEXP {plain}"


@patterns.rule(
    "REGEXP_LIKE",
    "text, text!, text!?",
    "s REGEXP 'b'",
    "s NOT RLIKE '^[A-Z][a-z]+$'",
    "REGEXP_LIKE(s, '^tea|é$', 'i')",
    "REGEXP_LIKE(s, '(?i)STRASSE|^[à-ÿ]')",
    "s REGEXP '^.{1,5}$'",
    r"CONCAT(t, '\r\n') REGEXP '^.$'",
    r"s REGEXP '^\\w+\\s?$'",
    r"CONCAT(digits, '٣') REGEXP '^[+-]?\\d+(\\.\\d{1,3})?$'",
    "s REGEXP '^[[:alpha:]]+$'",
    "s REGEXP '[[:upper:]][[:lower:]]|[[:punct:]]$'",
    r"s REGEXP '\\b(Stra|tea|b)\\b'",
    r"s REGEXP '(^|,)c( |$)'",
    r"s REGEXP '\\\\|[]%]|''|\\x{1F600}'",
    r"s REGEXP '^[^\\p{L}\\d-]'",
    r"s REGEXP 'c[\\s\\S]\\u00c9'",
    note="Also REGEXP and RLIKE. Capitals count, unless the match type is 'i'. "
    "Lookarounds, back references and possessive repeats are refused.",
)
def _regexp_like(call: Call) -> Form:
    duckdb, spark, mariadb = _matches(_pattern(call, 2))
    return Form(BOOLEAN, duckdb, spark, mariadb=mariadb)


@patterns.rule(
    "REGEXP_INSTR",
    "text, text!",
    "REGEXP_INSTR(s, '[a,ئ]')",
    "REGEXP_INSTR(s, 'É|.$')",
    "REGEXP_INSTR(digits, '[0-9]+')",
)
def _regexp_instr(call: Call) -> Form:
    pattern = _pattern(call, 2)
    before = quoted(rf"\A((?s:.*?))(?:{pattern.written(LAST_LINE_END)})")
    duckdb, spark, _ = (
        f"(length(regexp_extract(@0, {before}, 1)) + 1) * CAST({matches} AS INT)" for matches in _matches(pattern)
    )
    return Form(INTEGER, duckdb, spark, mariadb=f"REGEXP_INSTR(@0, {quoted(pattern.written())})")


@patterns.rule(
    "REGEXP_SUBSTR",
    "text, text!, integer!?, integer!?, text!?",
    "REGEXP_SUBSTR(digits, '[0-9]+')",
    "REGEXP_SUBSTR(s, '[a-z]*')",
    (
        "CAST(REGEXP_SUBSTR(x, '[0-9.]+') AS DECIMAL(12,2))",
        "CAST(CONCAT(REGEXP_SUBSTR(x, '[0-9.]+')) AS DECIMAL(12,2))",
    ),
    "REGEXP_SUBSTR(s, '[^,. ]+', 1, 2)",
    "REGEXP_SUBSTR(s, 't(e|ea)', 1, 1, 'i')",
    r"REGEXP_SUBSTR(CONCAT(s, '\n'), '\\w+$')",
    "REGEXP_SUBSTR(s, '.+?(,|$)')",
    note="The position must be 1.",
)
def _regexp_substr(call: Call) -> Form:
    _from_start(call, 2)
    pattern, nth = _pattern(call, 4), max(call.constant(3) or 1, 1)
    ends = pattern.openings().count("END")
    if nth > 1 and (pattern.can_be_empty or ends):
        raise RefusalError("For a later occurrence, write a pattern without $ that matches at least one character.")
    re2, plain = quoted(pattern.written(f"({LAST_LINE_END})")), quoted(pattern.written())
    if nth > 1:
        later = quoted(rf"\A(?>(?s:.*?)\K(?:{pattern.written()})){{{nth}}}")
        return Form(
            TEXT,
            f"regexp_extract_all(@0, {re2})[{nth}]",
            f"get(regexp_extract_all(@0, {plain}, 0), {nth - 1})",
            _as_text(call),
            f"NULLIF(REGEXP_SUBSTR(@0, {later}), '')",
        )
    first = f"regexp_extract(@0, {re2})"
    beyond = "".join(f" - length(regexp_extract(@0, {re2}, {at + 1}))" for at in range(ends))
    values = (
        f"left({first}, length({first}){beyond})" if ends else first,
        f"regexp_extract(@0, {plain}, 0)",
        f"REGEXP_SUBSTR(@0, {plain})",
    )
    duckdb, spark, mariadb = (
        f"CASE WHEN {matches} THEN {value} END" if pattern.can_be_empty else f"NULLIF({value}, '')"
        for matches, value in zip(_matches(pattern), values, strict=True)
    )
    return Form(TEXT, duckdb, spark, _as_text(call), mariadb)


def _replacement(text: str, pattern: Pattern) -> list[str | int]:
    """Its characters, and the numbers of its groups."""
    parts: list[str | int] = []
    for part in re.findall(r"\$[0-9]?|\\?.", text, re.DOTALL):
        if part in ("$", "\\", r"\u", r"\U") or (part[0] == "$" and int(part[1]) > pattern.groups):
            raise RefusalError(r"In the replacement write $1 for a group of the pattern, and \\$ for a dollar sign.")
        parts.append(int(part[1]) if part[0] == "$" else part[-1])
    if re.search(r"\$0[0-9]", text):
        raise RefusalError(r"Write \\ between $0 and a digit.")
    return parts


@patterns.rule(
    "REGEXP_REPLACE",
    "text, text!, text!, integer!?, integer!?, text!?",
    "REGEXP_REPLACE(digits, '[^0-9]', '')",
    r"REGEXP_REPLACE(s, '^\\s+|\\s+$', '')",
    r"REGEXP_REPLACE(s, '(\\w)(\\W)', '$2$11\\$\\\\')",
    "REGEXP_REPLACE(s, '[a-e]', '<$0>', 1, 0, 'i')",
    "REGEXP_REPLACE(s, '[a,]+', '-', 1, 1)",
    "REGEXP_REPLACE(s, '[a,]*', '')",
    "REGEXP_REPLACE(s, '^.', '*')",
    r"REGEXP_REPLACE(CONCAT(s, '\n'), 'a*$', '')",
    r"REGEXP_REPLACE(CONCAT(s, '\n'), '\\W$', '-')",
    r"REGEXP_REPLACE(CONCAT(s, '\n'), '(a)$|(x)?(.)$', '[$3$1]')",
    "REGEXP_REPLACE(s, '[^[:alnum:] ]', '_')",
    note="The position must be 1, and the occurrence 0 or 1.",
)
def _regexp_replace(call: Call) -> Form:
    _from_start(call, 3)
    pattern = _pattern(call, 5)
    parts, openings, is_once = _replacement(call.constant(2), pattern), pattern.openings(), call.constant(4) == 1
    groups = {part for part in parts if isinstance(part, int)}
    if call.constant(4) not in (None, 0, 1):
        raise RefusalError("The occurrence must be 0 or 1. Put what comes before a later one into a group.")
    if pattern.can_be_empty and (parts or pattern.has_choice or is_once):
        raise RefusalError("Engines differ where a pattern matches no character. Write + for *.")
    if ("END" in openings and 0 in groups) or (pattern.has_inner_end and groups):
        raise RefusalError("Write the pattern as (…)$ and the replacement with $1.")
    if len(openings) > _MOST_GROUPS:
        raise RefusalError(f"Write at most {_MOST_GROUPS} groups, and (?:…) for the others.")
    if is_once and 0 in groups:
        raise RefusalError("Put the pattern into a group, and write $1 for $0.")
    plain, own = pattern.written(group="("), range(pattern.groups + 1)
    java, pcre = (plain, _for_java(parts, own)), ("(*NOTEMPTY)" + plain, _with_backslashes(parts, own))
    if is_once:
        java = rf"\A((?s:.*?))(?:{plain})", "$1" + _for_java(parts, range(1, pattern.groups + 2))
        pcre = rf"\A(?s:.*?)\K(?:{plain})", pcre[1]
    spark, mariadb = (f"REGEXP_REPLACE(@0, {quoted(search)}, {quoted(put)})" for search, put in (java, pcre))
    return Form(TEXT, _replaced_on_duckdb(pattern, parts, is_once), spark, _as_text(call), mariadb)


def _for_java(parts: list[str | int], numbers: Sequence[int]) -> str:
    return "".join(
        f"${numbers[one]}" if isinstance(one, int) else re.sub(r"[\\$0-9]", r"\\\g<0>", one) for one in parts
    )


def _with_backslashes(parts: list[str | int], numbers: Sequence[int]) -> str:
    return "".join(rf"\{numbers[one]}" if isinstance(one, int) else one.replace("\\", r"\\") for one in parts)


def _replaced_on_duckdb(pattern: Pattern, parts: list[str | int], is_once: bool) -> str:
    """Each `$` is one more group, whose line end is put back, and may be the next match."""
    groups, ends = ([at for at, one in enumerate(pattern.openings(), 1) if one == kind] for kind in ("GROUP", "END"))
    search, put = pattern.written(f"({LAST_LINE_END})", "("), _with_backslashes(parts, [0, *groups])
    keeping = quoted(put + "".join(rf"\{at}" for at in ends))
    if is_once:
        return f"regexp_replace(@0, {quoted(search)}, {keeping})"
    replaced = f"regexp_replace(@0, {quoted(search)}, {quoted(put)}, 'g')"
    line_end = ", ".join(f"array_to_string(regexp_extract_all(@0, {quoted(search)}, {at}), '')" for at in ends)
    after_start = quoted(search.replace(r"\A", r"[^\s\S]"))
    return replaced + f" || regexp_replace(concat({line_end}), {after_start}, {keeping}, 'g')" * bool(ends)


patterns.refuse("REGEXP_EXTRACT", "Write REGEXP_SUBSTR, or REGEXP_REPLACE with $1 for a group.")
patterns.refuse("REGEXP_MATCHES, REGEXP_CONTAINS", "Write text REGEXP 'pattern'.")
patterns.refuse("REGEXP_INSTR", "Write REGEXP_INSTR(text, 'pattern'), with (?i) first in the pattern to ignore case.")
patterns.refuse("MATCH, MATCH_AGAINST", "Write LIKE or REGEXP.")

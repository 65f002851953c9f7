"""Capitals and small letters. MySQL maps one letter to one, by Unicode 9."""

from meshmart.mysql_dialect.families.strings import strings
from meshmart.mysql_dialect.table import Form, quoted
from meshmart.mysql_dialect.types import TEXT

_WITHOUT_CAPITAL = "ßŉǰΐΰևẖ-ẚა-ჿﬀ-ﬗ"


def _mapped(function: str, text: str, kept: str) -> Form:
    """Only a text with a letter that must be kept is taken apart."""
    pattern = quoted(f"[{kept}]")
    duckdb = (
        f"CASE WHEN regexp_matches(@0, {pattern}) THEN array_to_string(list_transform(string_split({text}, ''), "
        f"lambda _c: CASE WHEN regexp_matches(_c, {pattern}) THEN _c ELSE {function}(_c) END), '') "
        f"ELSE {function}({text}) END"
    )
    spark = (
        f"CASE WHEN @0 RLIKE {pattern} THEN array_join(transform(regexp_extract_all({text}, '(?s).', 0), "
        f"_c -> CASE WHEN _c RLIKE {pattern} THEN _c ELSE {function}(_c) END), '') ELSE {function}({text}) END"
    )
    return Form(TEXT, duckdb, spark)


strings.add("UPPER, UCASE", "text", _mapped("upper", "@0", _WITHOUT_CAPITAL), "UPPER(s)", "UCASE('ßẞ ﬁ ı ǆ ა')")
strings.add(
    "LOWER, LCASE", "text", Form(TEXT, "lower(@0)", "lower(translate(@0, 'İΣ', 'iσ'))"), "LOWER(s)", "LCASE('İ ΟΔΟΣ')"
)

"""Capitals and small letters. MySQL maps one letter to one, by Unicode 9."""

from meshmart.mysql_dialect.families.character_sets import spans
from meshmart.mysql_dialect.families.strings import strings
from meshmart.mysql_dialect.table import Form, quoted
from meshmart.mysql_dialect.types import TEXT

# Letters that later versions of Unicode map, or that become several, as ß becomes SS.
_WITHOUT_CAPITAL = """df 149 1f0 282 390 3b0 587 10d0-10ff 1d8e 1e96-1e9a 1f50 1f52 1f54 1f56 1f88-1f8f 1f98-1f9f
    1fa8-1faf 1fb2 1fb4-1fb7 1fbc 1fc2 1fc4-1fc7 1fcc 1fd2-1fd7 1fe2-1fe4 1fe6-1fe7 1ff2 1ff4-1ff7 1ffc 2c5f a794
    a7b8-a7f6 fb00-fb17 10597-105bc 16e60-16e7f"""
_WITHOUT_SMALL = "1c90-1cbf 2c2f a7b8-a7f5 10570-10595 16e40-16e5f"
_WITH_IOTA = "ᾀᾁᾂᾃᾄᾅᾆᾇᾐᾑᾒᾓᾔᾕᾖᾗᾠᾡᾢᾣᾤᾥᾦᾧᾳῃῳ"
_DOTTED_I_AND_SIGMA = "\u0130\u03a3"


def _mapped(function: str, kept: str, letters: str, into: str) -> Form:
    """Only a text with a letter that must be kept is taken apart. Spark would not map `letters` one to one."""
    pattern = quoted(f"[{spans(kept)}]")
    duckdb = (
        f"CASE WHEN regexp_matches(@0, {pattern}) THEN array_to_string(list_transform(string_split(@0, ''), "
        f"lambda _c: CASE WHEN regexp_matches(_c, {pattern}) THEN _c ELSE {function}(_c) END), '') "
        f"ELSE {function}(@0) END"
    )
    spark = (
        f"CASE WHEN @0 RLIKE {quoted(f'[{spans(kept)}{letters}]')} THEN array_join(transform("
        f"regexp_extract_all(translate(@0, '{letters}', '{into}'), '(?s).', 0), "
        f"_c -> CASE WHEN _c RLIKE {pattern} THEN _c ELSE {function}(_c) END), '') ELSE {function}(@0) END"
    )
    mariadb = f"{function}(CONVERT(@0 USING utf8mb4) COLLATE utf8mb4_unicode_520_ci) COLLATE utf8mb4_nopad_bin"
    return Form(TEXT, duckdb, spark, mariadb=mariadb)


strings.add(
    "UPPER, UCASE",
    "text",
    _mapped("upper", _WITHOUT_CAPITAL, _WITH_IOTA, _WITH_IOTA.translate({ord(one): one.title() for one in _WITH_IOTA})),
    "UPPER(s)",
    "UCASE('ßẞ ﬁ \u0131 ǆ ა ᾳ ΐ ƀ \u04cf')",
    "UPPER(t) = 'E'",
    "UPPER(s) IN ('TEA', 'E')",
    note="A letter stays one letter, so ß stays ß. MariaDB knows the letters of Unicode 5.2.",
)
strings.add(
    "LOWER, LCASE",
    "text",
    _mapped("lower", _WITHOUT_SMALL, _DOTTED_I_AND_SIGMA, "i\u03c3"),
    "LOWER(s)",
    "LCASE('İ ΟΔΟΣ ẞ Ა')",
    "LOWER(s) = LOWER(t)",
)

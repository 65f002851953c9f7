"""Which spellings of a key a MySQL collation treats as one, and the SQL that gives them all the same text."""

import re
import unicodedata
from dataclasses import dataclass

from sqlglot import exp

from meshmart.core.statements import Sql, sql
from meshmart.mysql_dialect.parsing import call

COLLATION = r"^(binary|[a-z0-9]+(_[a-z0-9]+)*_(ci|cs|ks|bin|w2))$"
"""The form of a collation's name."""

_NO_PAD = re.compile(r"^binary$|_nopad_|_0900_")
# A language's own collation makes letters of some accented ones, and so do the general ones of one-byte sets.
_NO_ACCENTS = re.compile(r"utf\w+?_(general|unicode|unicode_520|0900|uca1400)(_nopad)?(_ci|_ai_c[is])")
_SWEDISH = re.compile(r"latin1_swedish(_nopad)?_ci")
_LATIN = (*range(0xC0, 0x180), 0x1A0, 0x1A1, 0x1AF, 0x1B0, *range(0x218, 0x21C), *range(0x1EA0, 0x1EFA))
_PLAIN = {chr(code): plain for code in _LATIN if (plain := unicodedata.normalize("NFD", chr(code))[0]).isascii()}
_PLAIN_IN_SWEDISH = frozenset("àáâãçèéêëìíîïñòóôõùúûý")


@dataclass(frozen=True)
class Folding:
    """What a comparison overlooks."""

    case: bool = False
    trailing_blanks: bool = False
    accents: frozenset[str] = frozenset()
    """The letters that equal their plain one."""

    @classmethod
    def of(cls, collation: str) -> "Folding":
        case, accents = collation.endswith("_ci"), frozenset[str]()
        if _NO_ACCENTS.fullmatch(collation):
            accents = frozenset(letter for letter in _PLAIN if letter.islower() or not case)
        elif _SWEDISH.fullmatch(collation):
            accents = _PLAIN_IN_SWEDISH
        return cls(case, not _NO_PAD.search(collation), accents)

    def __bool__(self) -> bool:
        return self.case or self.trailing_blanks or bool(self.accents)

    def __and__(self, other: "Folding") -> "Folding":
        return Folding(
            self.case and other.case, self.trailing_blanks and other.trailing_blanks, self.accents & other.accents
        )

    def in_stage(self, given: Sql) -> Sql:
        """Trimming and translating are slow, and few values need them."""
        trimmed = "CASE WHEN ends_with({value}, ' ') THEN rtrim({value}, ' ') ELSE {value} END"
        value = sql(trimmed, value=given) if self.trailing_blanks else given
        value = sql("lower({value})", value=value) if self.case else value
        if not self.accents:
            return value
        accented = sorted(self.accents)
        return sql(
            """CASE WHEN strlen({given}) = length({given}) THEN {value}
                    ELSE translate({value}, {accented:value}, {plain:value}) END""",
            given=given,
            value=value,
            accented="".join(accented),
            plain="".join(_PLAIN[letter] for letter in accented),
        )

    def in_select(self, value: exp.Expr) -> exp.Expr:
        """The same for a user's SELECT, in which MySQL has no TRANSLATE."""
        value = value.copy()
        if self.trailing_blanks:
            value = exp.Trim(this=value, expression=exp.Literal.string(" "), position="TRAILING")
        value = exp.Lower(this=value) if self.case else value
        if not self.accents:
            return value
        replaced = value.copy()
        for plain in sorted({_PLAIN[letter] for letter in self.accents}):
            accented = "".join(sorted(letter for letter in self.accents if _PLAIN[letter] == plain))
            replaced = exp.RegexpReplace(
                this=replaced, expression=exp.Literal.string(f"[{accented}]"), replacement=exp.Literal.string(plain)
            )
        is_ascii = call("LENGTH", value.copy()).eq(call("CHAR_LENGTH", value.copy()))
        return exp.case().when(is_ascii, value).else_(replaced)


def described(native: str, collation: str, is_key: bool) -> str:
    """A column's type with its collation, as MySQL would define it."""
    return f"{native.partition(' collate ')[0]} collate {collation}{' key' * is_key}"


def collation_in(native: str) -> tuple[str | None, bool]:
    """The collation in such a definition, and whether the column is part of a primary, unique or foreign key."""
    found = re.search(r" collate (\w+)( key)?$", native)
    return (found[1], bool(found[2])) if found else (None, False)

"""Reads a regular expression as MySQL's ICU does, and writes it so that PCRE, RE2 and Java read the same."""

import re
from dataclasses import dataclass, replace

from meshmart.mysql_dialect.families.character_sets import LINE_ENDS, NAMED, SHORTHANDS, WORD, escaped, in_any_case
from meshmart.mysql_dialect.table import RefusalError

_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_CATEGORY = r"\\[pP]\{(?:L[ultmo]?|M[nce]?|N[dlo]?|P[cdseifo]?|S[mcko]?|Z[slp]?|C[cf])\}"
_MOST_REPEATS = 1000
LAST_LINE_END = rf"(?:\r\n|[{LINE_ENDS}])?\z"
"""What may follow where `$` matches."""


@dataclass(frozen=True)
class Piece:
    """`{END}` stands for `$` in the text, and `{GROUP}` opens a group that captures."""

    text: str
    can_be_empty: bool = False
    starts_word: bool = False
    """Whether the first character that it matches is sure to be one of a word."""
    ends_word: bool = False


_BOUNDARY = Piece("", can_be_empty=True)
_END = Piece("{END}", can_be_empty=True)


class Pattern:
    def __init__(self, source: str, ignores_case: bool) -> None:
        self.ignores_case = ignores_case or source.startswith("(?i)")
        self.groups = 0
        self.has_boundary = self.has_choice = self.has_inner_end = False
        self._rest = source.removeprefix("(?i)")
        if not self._rest:
            raise RefusalError("The pattern is empty.")
        self._whole = self._alternatives(depth=0)
        if self._rest:
            raise RefusalError(r"The pattern has a ) too many. Write \\) for the character.")
        self.can_be_empty = self._whole.can_be_empty

    def written(self, end: str = f"(?={LAST_LINE_END})", group: str = "(?:") -> str:
        return self._whole.text.replace("{END}", end).replace("{GROUP}", group)

    def openings(self) -> list[str]:
        """GROUP or END for each of those, from the left."""
        return re.findall(r"\{(GROUP|END)\}", self._whole.text)

    def _take(self, syntax: str) -> re.Match[str] | None:
        if found := re.match(syntax, self._rest, re.DOTALL):
            self._rest = self._rest[found.end() :]
        return found

    def _alternatives(self, depth: int) -> Piece:
        choices = [self._sequence(depth)]
        while self._take(r"\|"):
            self.has_choice = True
            choices.append(self._sequence(depth))
        return Piece(
            "|".join(one.text for one in choices),
            any(one.can_be_empty for one in choices),
            all(one.starts_word for one in choices),
            all(one.ends_word for one in choices),
        )

    def _sequence(self, depth: int) -> Piece:
        pieces: list[Piece] = []
        while self._rest[:1] not in ("", "|", ")"):
            if pieces and "{END}" in pieces[-1].text:
                raise RefusalError(r"Write $ last in the pattern, or \\$ for a dollar sign.")
            pieces.append(self._repeated(self._atom(depth)))
        if not pieces:
            return Piece("", can_be_empty=True)
        return Piece(
            "".join(
                self._bounded(pieces, at, depth) if one is _BOUNDARY else one.text for at, one in enumerate(pieces)
            ),
            all(one.can_be_empty for one in pieces),
            pieces[0].starts_word,
            pieces[-1].ends_word,
        )

    def _bounded(self, pieces: list[Piece], at: int, depth: int) -> str:
        r"""RE2's own \b takes é for the end of a word."""
        self.has_boundary = True
        if depth == 0 and at == 0 and pieces[1:] and pieces[1].starts_word:
            return rf"(?:\A|[^{WORD}])"
        if depth == 0 and 0 < at == len(pieces) - 1 and pieces[-2].ends_word:
            return rf"(?:[^{WORD}]|\z)"
        raise RefusalError(r"Write \\b first or last in the pattern and next to a letter, or write (^|\\W) or (\\W|$).")

    def _repeated(self, atom: Piece) -> Piece:
        if not (count := self._take(r"([*+?]|\{([0-9]+)(?:,([0-9]*))?\})(\??)")):
            return atom
        least = int(count[2] or count[1] == "+")
        if not least <= int(count[3] or least) <= _MOST_REPEATS:
            raise RefusalError(f"Write counts in rising order, up to {_MOST_REPEATS}.")
        if atom is _BOUNDARY or "{END}" in atom.text or (atom.can_be_empty and count[1] != "?"):
            raise RefusalError("Repeat only what matches at least one character: write (a+)* for (a*)*.")
        self.has_choice |= bool(count[4])
        text = f"(?:{atom.text}){count[0]}" if atom.can_be_empty else atom.text + count[0]
        return replace(atom, text=text) if least else Piece(text, can_be_empty=True)

    def _atom(self, depth: int) -> Piece:
        if opening := self._take(r"\(\?:|\((?![?*])"):
            return self._group(opening[0] == "(", depth)
        if self._take(r"\(\?"):
            raise RefusalError("Of (?…), only (?:…) and a leading (?i) are taken. Write two conditions, or a group.")
        if anchor := self._take(r"\^|\\[Az]"):
            return Piece(r"\A" if anchor[0] == "^" else anchor[0], can_be_empty=True)
        if self._take(r"\$|\\Z"):
            self.has_inner_end |= depth > 0
            return _END
        if self._take(r"\\b"):
            return _BOUNDARY
        if self._take(r"\."):
            return Piece(f"[^{LINE_ENDS}]")
        if self._take(r"\[(\\s\\S|\\S\\s|\\w\\W|\\d\\D)\]"):
            return Piece("(?s:.)")
        if short := self._take(r"\\([dswDSW])"):
            is_word = short[1] in "dw"
            return Piece(f"[{'^' * short[1].isupper()}{SHORTHANDS[short[1].lower()]}]", False, is_word, is_word)
        if re.match(r"\[:\w+:\]", self._rest) or self._rest.startswith((r"\p", r"\P")):
            return Piece(f"[{self._member()[0]}]")
        if self._take(r"\["):
            return self._set()
        if stray := self._take(r"[*+?{}]"):
            raise RefusalError(rf"The pattern has a stray {stray[0]}. Write \\{stray[0]} for the character.")
        return self._letter()

    def _group(self, captures: bool, depth: int) -> Piece:
        self.groups += captures
        inner = self._alternatives(depth + 1)
        if not self._take(r"\)"):
            raise RefusalError(r"The pattern lacks a ). Write \\( for the character.")
        return replace(inner, text=f"{'{GROUP}' if captures else '(?:'}{inner.text})")

    def _letter(self) -> Piece:
        if self.ignores_case and self._take("(?:[sS]{2}|[ßẞ])(?![*+?{])"):
            return Piece(f"(?:[{in_any_case('s', 's')}]{{2}}|[ßẞ])", False, True, True)
        letter = self._character()
        alike = in_any_case(letter, letter) if self.ignores_case else ""
        is_word = letter.isalpha() or letter.isdecimal() or letter == "_"
        return Piece(f"[{escaped(alike)}]" if alike else escaped(letter), False, is_word, is_word)

    def _character(self) -> str:
        if code := self._take(r"\\(?:x([0-9a-fA-F]{2})|x\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4}))"):
            if 0xD800 <= (point := int(code[1] or code[2] or code[3], 16)) <= 0xDFFF:
                raise RefusalError(r"Write the character itself, or \\x{1F600}, for a pair of surrogates.")
            return chr(point)
        if control := self._take(r"\\([tnrfae])"):
            return _CONTROLS[control[1]]
        if plain := self._take(r"\\[^A-Za-z0-9]|[^\\]"):
            return plain[0][-1]
        if not self._rest:
            raise RefusalError(r"The pattern lacks a ]. Write \\[ for the character.")
        raise RefusalError(f"Engines differ on {self._rest[:2]} here. List the characters in brackets, such as [a-z].")

    def _set(self) -> Piece:
        is_negated = bool(self._take(r"\^"))
        members = [self._member()]
        while not self._take(r"\]"):
            members.append(self._member())
        is_word = not is_negated and all(is_word for _, is_word in members)
        return Piece(f"[{'^' * is_negated}{''.join(text for text, _ in members)}]", False, is_word, is_word)

    def _member(self) -> tuple[str, bool]:
        """Its spelling, and whether it holds only characters of words."""
        if named := self._take(rf"\[:({'|'.join(NAMED)}):\]|{_CATEGORY}"):
            if self.ignores_case and re.search("upper|lower|L[ult]", named[0]):
                raise RefusalError("Write [[:alpha:]] where case is ignored.")
            return NAMED.get(named[1], named[0]), named[1] in ("alpha", "alnum", "digit", "upper", "lower")
        if short := self._take(r"\\([dswD])"):
            return SHORTHANDS.get(short[1], r"\P{Nd}"), short[1] in "dw"
        if self._take(r"\[|&&|--"):
            names = ", ".join(f"[:{name}:]" for name in NAMED)
            raise RefusalError(
                rf"Within brackets write \\[, \\& and \\- for those characters. The classes are {names}."
            )
        first = self._character()
        last = self._character() if self._take(r"-(?![\]\[-]|\\[dswDSWpP])") else first
        if last < first:
            raise RefusalError(f"The range {first}-{last} runs backwards. Write a - last within the brackets.")
        span = escaped(first) + f"-{escaped(last)}" * (last != first)
        is_word = all(chr(one).isalpha() or chr(one) in "0123456789_" for one in range(ord(first), ord(last) + 1))
        return span + escaped(in_any_case(first, last) if self.ignores_case else ""), is_word

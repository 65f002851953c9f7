"""LIKE."""

import re

from meshmart.mysql_dialect.families.character_sets import escaped
from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError, everywhere, quoted
from meshmart.mysql_dialect.types import BOOLEAN

patterns = Family("patterns", "Patterns")


@patterns.rule(
    "LIKE",
    "text, text, text!?",
    "s LIKE 'T%'",
    "s NOT LIKE '_'",
    "s LIKE 'tea'",
    r"s LIKE 'A\_%'",
    r"s LIKE '%\%'",
    r"s LIKE '%\\\\b'",
    r"s LIKE '%\\a%'",
    r"t LIKE '\\'",
    "s LIKE '%c_É'",
    "s LIKE '%|%' ESCAPE '|'",
    r"s NOT LIKE '%\\%' ESCAPE '|'",
    "'a!_' LIKE 'a!_'",
    "s LIKE CONCAT('%', t, '%')",
    "t LIKE t",
    "s LIKE CONCAT('%|', t, '%') ESCAPE '|'",
    "i LIKE '1%'",
    written="@0 LIKE @1",
    note="Also with ESCAPE. Capitals and accents count.",
)
def _like(call: Call) -> Form:
    """In MySQL any character may follow the escape, and at the pattern's end it stands for itself."""
    escape = call.constant(2) if len(call.arguments) > 2 else "\\"
    if not re.fullmatch(r"[!-~]", escape) or escape in "%_":
        raise RefusalError("Write one ASCII character other than % and _ after ESCAPE, such as '!'.")
    if (pattern := call.constant(1)) is not None:
        parts = re.findall(f"{re.escape(escape)}?.", pattern, re.DOTALL)
        plain = "".join(part if part in "%_" else "!" * (part[-1] in "%_!") + part[-1] for part in parts)
        return everywhere(BOOLEAN, f"@0 LIKE {quoted(plain)}" + " ESCAPE '!'" * ("!" in plain or "\\" in plain))
    mark = escaped(escape)
    escapes, ending = quoted(rf"(?s)({mark}[%_{mark}])|{mark}(.)|({mark})\z"), f"ESCAPE {quoted(escape)}"
    return Form(
        BOOLEAN,
        rf"@0 LIKE regexp_replace(@1, {escapes}, '\1\2\3\3', 'g') {ending}",
        f"@0 LIKE regexp_replace(@1, {escapes}, '$1$2$3$3') {ending}",
        f"@0 LIKE @1 {ending}",
    )


patterns.refuse("ILIKE", "Write LOWER(text) LIKE 'small letters'.")

"""Which tables a statement in the log may have changed. In doubt it has, which costs only a comparison."""

import re
from collections.abc import Collection

# The server runs what is inside /*!50000 … */, so only the opening of such a comment is passed over.
_VERB = re.compile(r"(?:\s|/\*M?!\d*|\*/|/\*.*?\*/|(?:--|#)[^\n]*)*+(\w*)(?:\s+OR\s+REPLACE)?\W*(\w*)", re.S | re.I)
_HARMLESS = {"analyze", "flush", "grant", "optimize", "revoke"}
_DEFINING = {"alter", "create", "drop", "rename", "repair", "truncate"}


def tables_changed(statement: bytes, default_database: str, database: str, tables: Collection[str]) -> set[str]:
    text = statement.decode(errors="replace")
    match = _VERB.match(text)
    assert match
    verb, subject = match[1].lower(), match[2].lower()

    def mentions(name: str) -> bool:
        # A statement is in its client's character set, which may hide a name that is not ASCII.
        if "\ufffd" in text and not name.isascii():
            return True
        return re.search(rf"(?<![\w$]){re.escape(name.replace('`', '``'))}(?![\w$])", text, re.I) is not None

    if verb in _HARMLESS or not (default_database.lower() == database.lower() or mentions(database)):
        return set()
    if verb not in _DEFINING:
        # Through a trigger, a view or a function, DML reaches tables that it does not name.
        return set(tables)
    if subject in ("database", "schema"):
        return set(tables) if verb != "alter" and mentions(database) else set()
    return set(filter(mentions, tables))

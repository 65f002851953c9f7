"""Which of its primary's changes a replica applies."""

import re
from collections.abc import Mapping

FILTERS = tuple(
    f"replicate_{name}"
    for name in ("do_db", "ignore_db", "do_table", "ignore_table", "wild_do_table", "wild_ignore_table")
)


def hiding_filter(channel: Mapping[str, str], database: str, table: str, any_case: bool) -> str | None:
    """The filter that keeps a table's changes from being applied, by the server's order of precedence."""
    flags, name = re.IGNORECASE if any_case else re.NOFLAG, f"{database}.{table}"

    def lists(setting: str, wanted: str) -> bool:
        entries = filter(None, (channel.get(setting) or "").split(","))
        if "wild" in setting:
            return any(re.fullmatch(_like(entry), wanted, re.IGNORECASE) for entry in entries)
        return any(re.fullmatch(re.escape(entry), wanted, flags) for entry in entries)

    do_db, ignore_db, *of_tables = FILTERS
    if channel.get(do_db) and not lists(do_db, database):
        return do_db
    if not channel.get(do_db) and lists(ignore_db, database):
        return ignore_db
    for setting in of_tables:
        if lists(setting, name):
            return setting if "ignore" in setting else None
    return next((setting for setting in of_tables if "_do_" in setting and channel.get(setting)), None)


def _like(pattern: str) -> str:
    signs = {"%": ".*", "_": "."}
    return "".join(signs.get(part) or re.escape(part[-1]) for part in re.findall(r"\\?.", pattern))

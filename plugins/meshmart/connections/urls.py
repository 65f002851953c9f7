"""URLs as they may be shown."""

import re

FILE_URL = re.compile(r"(duckdb|sqlite)(?:\+\w+)?:///(.+)")


def safe_name(location: str) -> str:
    """A URL without its login and options. Everything up to the last @ goes, since a password may hold any sign."""
    scheme, separator, rest = location.partition("://")
    if FILE_URL.fullmatch(location) or (not separator and "@" not in location):
        return location
    if re.search(r"\?.*=.*@", rest):
        return f"{scheme}://…"
    if not separator:
        return "…@" + location.rpartition("@")[2]
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"

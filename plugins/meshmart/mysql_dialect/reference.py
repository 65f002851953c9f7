"""Writes the list in docs/reference/sql.md: python -m meshmart.mysql_dialect.reference docs/reference/sql.md"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from meshmart.mysql_dialect import families  # noqa: F401
from meshmart.mysql_dialect.table import ADVICE, ENTRIES, FAMILIES, Entry, Parameter

MARK = "<!-- The rest is generated. -->"


def _shown(parameter: Parameter) -> str:
    kinds = "/".join(parameter.kinds).replace("double/decimal/integer", "number")
    kinds = re.sub(
        r"any|same", "value", kinds.replace("/instant", "").replace("instant/", "").replace("instant", "datetime")
    )
    name = f"{'literal ' * parameter.is_literal}{kinds}{', …' * parameter.is_repeated}"
    return f"[{name}]" if parameter.is_optional else name


def _signature(entry: Entry) -> str:
    names = [_shown(one) for one in entry.takes]
    if entry.name.startswith("CAST AS"):
        names[0] = "value"
    written = (entry.written or f"{entry.name}(@*)").replace("@*", ", ".join(names))
    return re.sub(r"@(\d+)", lambda place: names[min(int(place[1]), len(names) - 1)], written)


def _row(written: list[str], note: str) -> str:
    cells = (", ".join(f"`{one}`" for one in dict.fromkeys(written)), note)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _lines() -> Iterator[str]:
    entries = [entry for name, listed in sorted(ENTRIES.items()) for entry in listed if "MESHMART" not in name]
    for family in sorted(FAMILIES.values(), key=lambda one: one.title):
        rows: dict[tuple[int, str], list[str]] = {}
        for entry in (one for one in entries if one.family == family.name):
            rows.setdefault((id(entry.rule), entry.note), []).append(_signature(entry))
        if rows or family.constructs:
            yield from (f"## {family.title}", "", "| Accepted | Note |", "|---|---|")
            yield from (_row([one], "") for one in family.constructs)
            yield from (_row(written, note) for (_, note), written in rows.items())
            yield ""
    refused: dict[str, list[str]] = {}
    for name in sorted(ADVICE.keys() - ENTRIES.keys()):
        refused.setdefault(ADVICE[name], []).append(name)
    yield from ("## Refused", "", "So is all that is not listed above.", "", "| Refused | Instead |", "|---|---|")
    yield from (_row(names, advice) for advice, names in refused.items())


def regenerated(page: str) -> str:
    return "\n".join([page.partition(MARK)[0] + MARK, "", *_lines(), ""])


if __name__ == "__main__":
    (path := Path(sys.argv[1])).write_text(regenerated(path.read_text(encoding="utf-8")), encoding="utf-8")

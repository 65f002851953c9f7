"""Which columns look personal or secret, and how the first rows are shown without them."""

import re
from collections.abc import Mapping

from tabulate import tabulate

from meshmart.core.column_names import is_measure, plain_name
from meshmart.core.errors import MASK
from meshmart.operations.add.proposal import Proposal

_PEOPLE = "customer|client|member|employee|staff|user|person|people|contact|buyer|cashier|patient|guest|holder"
_PERSONAL = re.compile(
    r"e_?mail|phone|address|birth|passport|surname|salary|姓名|电话|手机|地址|身份证|geburt|telefon|(vor|nach)name"
    r"|(^|_)(mobile|tel|fax|street|zip|zipcode|post_?code|postal_?code|born|dob|ssn|iban|ip|gender)($|_)"
    rf"|(first|last|middle|full|given|family|{_PEOPLE})_?name|card_?(no|num)|credit_?card|national_id|tax_id"
)
_SECRET = re.compile(r"passw|secret|(api|private|access)_?key|(^|_)(pwd|token|salt|cvv|cvc|pin)($|_)")
_THINGS = re.compile("product|goods|item|menu|store|shop|categor|stock|price|article|brand")
_COLUMNS_SHOWN = 40
_CHARACTERS_SHOWN = 24


def secret_columns(proposal: Proposal) -> list[str]:
    return [column for column in proposal.types if _SECRET.search(plain_name(column))]


def personal_columns(table: str, proposal: Proposal) -> list[str]:
    """A bare `name` is a person's, unless the table is plainly one of things."""
    found = {column for column in proposal.types if _PERSONAL.search(plain_name(column))} | proposal.with_emails
    is_of_things = _THINGS.search(table.lower()) or any(map(is_measure, proposal.types))
    if found or re.search(_PEOPLE, table.lower()) or not is_of_things:
        found.add("name")
    return [column for column in proposal.types if column in found]


def warnings(table: str, proposal: Proposal, names: Mapping[str, str]) -> list[str]:
    advice = {
        "Looks personal: {}. Declare `personal: true` for each that is, so that it is masked and can be forgotten.": (
            personal_columns(table, proposal)
        ),
        "Looks secret: {}. Move each that is from `columns` to `omit`, so that it never lands.": secret_columns(
            proposal
        ),
    }
    return [text.format(", ".join(names[column] for column in found)) for text, found in advice.items() if found]


def preview(table: str, proposal: Proposal, names: Mapping[str, str]) -> str:
    """One line for each column. Beside a personal column, any text may be personal too."""
    hidden = {*personal_columns(table, proposal), *secret_columns(proposal)}
    hidden |= {column for column, type in proposal.types.items() if hidden and type.kind == "text"}
    lines = [
        [names[column], str(type), *(MASK if column in hidden else _cut(row[column]) for row in proposal.first_rows)]
        for column, type in list(proposal.types.items())[:_COLUMNS_SHOWN]
    ]
    headings = ["column", "type", *(f"row {number}" for number, _ in enumerate(proposal.first_rows, 1))]
    more = f"\nand {len(names) - len(lines):,} more columns" * (len(names) > len(lines))
    return tabulate(lines, headings, disable_numparse=True) + more


def _cut(value: str | None) -> str:
    text = "NULL" if value is None else "".join(c if c.isprintable() else " " for c in value[: _CHARACTERS_SHOWN + 1])
    return text if len(text) <= _CHARACTERS_SHOWN else text[: _CHARACTERS_SHOWN - 3] + "..."

"""Options that several commands take."""

from typing import Annotated

import typer

from meshmart.core.errors import MeshmartError

Param = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A parameter of a report.")]
Env = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="An environment: edited DW and DM tables, beside production's."),
]


def parameters_in(pairs: list[str] | None) -> dict[str, str]:
    given = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise MeshmartError(f"--param takes NAME=VALUE, not '{pair}'.")
        given[name.strip().lower()] = value
    return given

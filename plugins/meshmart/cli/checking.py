"""The commands that find mistakes before a run does."""

import json
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from meshmart.cli.context import say


class File(StrEnum):
    table = "table"
    settings = "settings"
    report = "report"
    test = "test"


def check() -> None:
    """Check declarations, SQL, connections, privileges and server settings, without writing."""
    from meshmart.operations.check import check as findings_in

    levels: Counter[str] = Counter()
    for finding in findings_in(Path.cwd()):
        print(finding, flush=True)
        levels[finding.level] += 1
    say(f"Failures: {levels['failure']}. Warnings: {levels['warning']}.")
    if levels["failure"]:
        raise typer.Exit(1)


def schema(file: Annotated[File, typer.Argument(help="The kind of YAML file.")]) -> None:
    """Print the JSON Schema of a YAML file, for an editor."""
    from meshmart.project.json_schema import SCHEMAS

    print(json.dumps(SCHEMAS[file.value](), indent=2))

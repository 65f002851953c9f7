"""The files of a fact with its mart and report, and how all files are tried and then written."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from meshmart.builds.catalog import Catalog
from meshmart.core.column_names import free_name
from meshmart.core.errors import DeclarationError, MeshmartError
from meshmart.engines.local_stage import LocalStage
from meshmart.operations.add.star.facts import Fact
from meshmart.operations.add.star.stream import quoted, select
from meshmart.project.graph import TABLES_FOLDER, Project, settings_file

Files = dict[str, str]
"""Their texts, by their paths in the project."""
FACT_NAMES = ("dw_fact_{}", "dm_{}_days", "{}_by_year")
_FOLDERS = (TABLES_FOLDER, "include/sql", "include/reports")


def names_in_use(project: Project) -> set[str]:
    paths = (path for folder in _FOLDERS for path in (project.root / folder).rglob("*"))
    return {*project.steps, *(path.stem.lower() for path in paths)}


def _yaml(fields: Mapping[str, Any]) -> str:
    def written(name: str, value: Any) -> str:
        """A line for each column and measure, and lists of names on one."""
        parts = value.values() if isinstance(value, dict) else ()
        is_inline = isinstance(value, list) or any(isinstance(part, list | dict) for part in parts)
        style = None if is_inline else False
        return yaml.safe_dump({name: value}, sort_keys=False, allow_unicode=True, default_flow_style=style, width=120)

    return "".join(written(name, value) for name, value in fields.items())


def declaration(table: str, fields: Mapping[str, Any]) -> Files:
    return {f"{TABLES_FOLDER}/{table}.yaml": _yaml(fields)}


def files_of(fact: Fact, stem: str) -> Files:
    name, mart, report = (pattern.format(stem) for pattern in FACT_NAMES)
    day, apart = fact.date_column, {one: quoted(one) for one in filter(None, [fact.currency])}
    count, year = (free_name(one, fact.stream.taken) for one in ("row_count", "year"))
    sums = {one: f"SUM({quoted(one)})" for one in fact.sums}
    days, years = {day: quoted(day)} | apart, {year: f"YEAR({quoted(day)})"} | apart
    # A currency may be NULL, which no key may.
    key = {} if apart else {"key": [day]}
    by_day = select(days | {count: "COUNT(*)"} | sums, f"FROM {quoted(name)}", f"GROUP BY {', '.join(days.values())}")
    by_year = select(
        years | {count: f"SUM({count})"} | sums,
        f"FROM {quoted(mart)}",
        f"GROUP BY {', '.join(years.values())}",
        f"ORDER BY {', '.join(map(quoted, years))}",
    )
    title = stem.replace("_", " ").capitalize() + " by year"
    return {
        **declaration(name, fact.fields(f"dw/{name}.sql")),
        f"include/sql/dw/{name}.sql": str(fact.stream),
        **declaration(mart, {"kind": "mart", **key, "date_column": day}),
        f"include/sql/dm/{mart}.sql": by_day,
        f"include/sql/reports/{report}.sql": by_year,
        f"include/reports/{report}.yaml": _yaml(
            {"title": title, "chart": {"by": list(years), "values": [count, *fact.sums][-1]}}
        ),
    }


def mistakes_with(project: Project, files: Files) -> dict[str, DeclarationError]:
    """By table, in a copy of the project that has these files too."""
    with TemporaryDirectory() as folder:
        root = Path(folder)
        for name in _FOLDERS:
            if (project.root / name).is_dir():
                shutil.copytree(project.root / name, root / name, ignore_dangling_symlinks=True)
        if settings := settings_file(project.root):
            write(root, {settings: (project.root / settings).read_text(encoding="utf-8")})
        write(root, files)
        trial = Project.load(root)
    found = {}
    with LocalStage.open(trial.settings.stage_memory) as stage:
        catalog = Catalog(trial, stage, {})
        for name, step in trial.steps.items():
            try:
                if step.layer == "ods":
                    catalog.known[name] = step.declaration.types
                elif all(other in catalog.known for other in step.upstream):
                    catalog.known[name] = catalog.columns_of(step)
            except DeclarationError as error:
                found[name] = error
    return found


def write(root: Path, files: Files) -> None:
    """All of them or none, and none over another file."""
    with ExitStack() as undo:
        for name, text in files.items():
            try:
                (path := root / name).parent.mkdir(parents=True, exist_ok=True)
                with path.open("x", encoding="utf-8") as file:
                    undo.callback(path.unlink)
                    file.write(text)
            except OSError as error:
                raise MeshmartError(f"{name} cannot be written: {error.strerror}. No file was added.") from None
        undo.pop_all()

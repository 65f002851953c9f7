"""Writes a new project folder."""

from pathlib import Path

from meshmart.errors import MeshmartError

EXAMPLES = ("metro",)

_FOLDERS = ("include/tables", "include/sql/dw", "include/sql/dm", "include/sql/reports", "include/reports")
_SETTINGS = """\
# Business dates, and the daily run's midnight, are in this time zone. Set it before the first load.
timezone: UTC

# How many tasks of one run may work at once.
parallel_tasks: 4

# Memory for joining a fact's rows to their masters.
meshjoin_budget: 64MiB

# Who is told of failures, blocked batches and stale data, and who gets the reports.
# Mail goes through the Airflow connection smtp_default.
alerts:
  to: []
report_mail:
  to: []
"""
_GITIGNORE = ".meshmart/\n.meshmart-demo/\n.env\n__pycache__/\n"


def create_project(folder: Path, example: str | None = None) -> None:
    """An empty project has the DAG files and no tables. If any file is in the way, nothing is written."""
    if example is not None and example not in EXAMPLES:
        raise MeshmartError(f"There is no example '{example}'. Choose from: {', '.join(EXAMPLES)}.")
    files = _shipped("dags", "include", "meshmart.yaml") if example else _shipped("dags")
    files.setdefault(Path("meshmart.yaml"), _SETTINGS.encode())
    if in_the_way := sorted(str(name) for name in files if (folder / name).exists() or (folder / name).is_symlink()):
        more = f" and {len(in_the_way) - 3} more" if len(in_the_way) > 3 else ""
        raise MeshmartError(f"{folder} already has {', '.join(in_the_way[:3])}{more}. Nothing was written.")
    if not (folder / ".gitignore").exists():
        files[Path(".gitignore")] = _GITIGNORE.encode()
    try:
        for name in {*map(Path, _FOLDERS), *(name.parent for name in files)}:
            (folder / name).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise MeshmartError(f"Cannot write {error.filename}: {error.strerror}.") from None


def _shipped(*parts: str) -> dict[Path, bytes]:
    """Files of the METRO project. A wheel carries it inside the package; in a checkout it is around the package."""
    package = Path(__file__).parent
    root = package / "examples" / "metro"
    if not root.is_dir():
        root = package.parent.parent
    paths = (path for part in parts for path in (root / part, *(root / part).rglob("*")))
    return {path.relative_to(root): path.read_bytes() for path in paths if path.suffix in (".py", ".sql", ".yaml")}

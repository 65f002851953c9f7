"""The project's declarations under declarations/ in its storage, for an API server that has no copy of the project."""

from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter, ValidationError

from meshmart.connections.storage import Place, storage_of
from meshmart.core.errors import DeclarationError
from meshmart.core.fingerprints import fingerprint
from meshmart.project.current import declared_in
from meshmart.project.graph import Project

_TEXTS = TypeAdapter(dict[str, str])
"""By path from the project's folder."""


def save_declarations(project: Project, commit: str | None) -> None:
    """A commit is saved once, so that a rerun of an old one does not undo a later one's `personal: true`."""
    folder, files = storage_of(project) / "declarations", sorted(declared_in(project.root).items())
    texts = {
        path.relative_to(project.root).as_posix(): content.decode(errors="replace")
        for path, content in files
        if content is not None
    }
    file = folder / f"{fingerprint(commit, texts)}.json"
    if not (file.is_file() if commit else file == _latest(folder)):
        file.write_bytes(_TEXTS.dump_json(texts))


def saved_project(storage: Place) -> Project:
    if not (file := _latest(storage / "declarations")):
        raise DeclarationError(f"No task has saved the project's declarations in {storage} yet. Run one of its DAGs.")
    return _unpacked(file)[0]


def _latest(folder: Place) -> Place | None:
    saved = (one for one in folder.listing() if one.place.name.endswith(".json"))
    return latest.place if (latest := max(saved, key=lambda one: one.changed_at, default=None)) else None


@lru_cache(maxsize=2)
def _unpacked(file: Place) -> tuple[Project, TemporaryDirectory[str]]:
    """The folder lasts as long as it is cached."""
    folder = TemporaryDirectory(prefix="meshmart-")
    root = Path(folder.name).resolve()
    try:
        texts = {(root / name).resolve(): text for name, text in _TEXTS.validate_json(file.read_bytes()).items()}
    except ValidationError:
        texts = {}
    if not texts or not all(path.is_relative_to(root) for path in texts):
        raise DeclarationError(f"{file} is damaged. Delete it, and the next task saves it again.")
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return Project.read(root), folder

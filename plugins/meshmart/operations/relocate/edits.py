"""Changes to a project's files. They keep comments and layout, and can be worked out again after any part of them."""

import json
import os
import re
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from uuid import uuid4

import yaml

from meshmart.core.errors import MeshmartError
from meshmart.core.scratch import scratch_folder
from meshmart.operations.relocate.declarations import Declaration, Files, name_of
from meshmart.project.graph import Project
from meshmart.project.mentions import mentions_in, replaced, scalars_in
from meshmart.project.steps import default_source, default_surrogate_key


@dataclass(frozen=True)
class Edits:
    """The table's own declaration comes last, so the project has the old name until all is done."""

    texts: dict[str, str] = field(default_factory=dict)
    moves: dict[str, str] = field(default_factory=dict)
    """Made after the texts are written."""

    def verify_possible(self, root: Path) -> None:
        for file in self.moves.values():
            if os.path.lexists(root / file):
                raise MeshmartError(f"{file} is in the way. Nothing was changed. Move it, or choose another name.")
        for file in (*self.texts, *self.moves):
            if not os.access((root / file).resolve().parent, os.W_OK):
                raise MeshmartError(
                    f"{file} would have to change, and its folder cannot be written. Nothing was changed. Edit the "
                    "project where it is kept, deploy it, and run this command again."
                )

    def tried_on(self, project: Project, files: Files) -> Project:
        """The project as it would be."""
        selects = {step.select.file for step in project.steps.values() if step.select} - files.texts.keys()
        texts = {file: (project.root / file).read_text(encoding="utf-8") for file in selects} | files.texts | self.texts
        with scratch_folder() as folder:
            # A SELECT's path may lead out of the project's folder, and must not out of this one.
            root = folder / project.root.relative_to(project.root.anchor)
            for file, text in texts.items():
                if (path := Path(os.path.normpath(root / self.moves.get(file, file)))).is_relative_to(folder):
                    _write(path, text)
            return replace(Project.under(root, project.settings), root=project.root)

    def make(self, root: Path) -> None:
        for file, text in self.texts.items():
            _write((root / file).resolve(), text)
        for file, new in self.moves.items():
            (root / new).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(root / file, root / new)


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    (draft := file.with_name(f".{uuid4().hex}.draft")).write_bytes(text.encode(errors="surrogateescape"))
    if file.exists():
        shutil.copymode(file, draft)
    draft.replace(file)


def renaming(files: Files, declaration: Declaration, old: str, new: str) -> Edits:
    texts = {file: _with_name(file, text, old, new) for file, text in files.texts.items()}
    for one in files.declarations:
        for name in one.fields.keys() & {"select", "stream"}:
            if name_of(query := str(one.fields[name])) == old and not query.startswith("reports/"):
                texts[one.file] = _with_field(texts[one.file], name, _renamed(query, new))
    own = texts.pop(declaration.file)
    for name, value in reversed(_fields_to_set(declaration, old, new).items()):
        own = _with_field(own, name, value)
    texts[declaration.file] = own
    moved = [*files.queries_named(old), *files.tests_of(old), *[declaration.file] * (declaration.name == old)]
    changed = {file: text for file, text in texts.items() if text != files.texts[file]}
    return Edits(changed, {file: _renamed(file, new) for file in moved})


def _with_name(file: str, text: str, old: str, new: str) -> str:
    spans = [one.span for one in mentions_in(file, text, old)]
    edited = replaced(text, spans, new)
    if spans and len(mentions_in(file, edited, new)) != len(spans):
        raise MeshmartError(
            f"{file} already uses the name {new}, such as for a named step or an alias. Nothing was renamed. "
            "Change it there, or choose another name."
        )
    return edited


def _renamed(file: str, new: str) -> str:
    path = PurePosixPath(file)
    return str(path.with_name(new + path.name[len(name_of(file)) :]))


def _fields_to_set(declaration: Declaration, old: str, new: str) -> dict[str, str]:
    """What followed from the old name is written down, so that nothing else changes its name."""
    followed, given = dict[str, str | None](), dict[str, str]()
    if declaration.name != old:
        given["history"] = new
        if default_surrogate_key(old) != default_surrogate_key(new):
            followed["surrogate_key"] = default_surrogate_key(old)
    elif old.startswith("ods_"):
        followed = {"source": default_source(old), "history": declaration.history}
    return given | {name: value for name, value in followed.items() if value and not declaration.fields.get(name)}


def _with_field(text: str, name: str, value: str) -> str:
    is_plain = re.fullmatch(r"[\w./]+", value) and yaml.safe_load(value) == value
    written, spans = value if is_plain else json.dumps(value), {one.place: one.span for one in scalars_in(text)}
    if span := spans.get(name):
        return replaced(text, [span], written if span[0] < span[1] else f" {written}")
    start, end = spans["kind"]
    if isinstance(top := yaml.compose(text, yaml.SafeLoader), yaml.MappingNode) and top.flow_style:
        return replaced(text, [(end, end)], f", {name}: {written}")
    line = text[text.rfind("\n", 0, start) + 1 :].splitlines()[0]
    end, newline = text.rfind("\n", 0, start) + 1 + len(line), "\r\n" if "\r\n" in text else "\n"
    return replaced(text, [(end, end)], f"{newline}{' ' * (len(line) - len(line.lstrip(' ')))}{name}: {written}")

"""`kind: view`: a named SELECT that is not stored. Whatever reads it gets it as a part of its own SELECT."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator
from sqlglot import exp

from meshmart.core.errors import DeclarationError
from meshmart.project.documents import Document, Name, parse, read_fields
from meshmart.project.selects import Select, read_select
from meshmart.project.tables import SelectTable
from meshmart.project.view_expansion import expanded

VIEW = "view"
VIEWS_FOLDER = "views"
"""In include/sql."""
_NAME = r"(?!(ods|meta|checkpoint)_|dual$|\w*_current$)[a-z]\w{0,51}"


class ViewColumn(Document):
    description: str = ""


class ViewFields(Document):
    kind: Literal["view"]
    description: str = ""
    select: str | None = None
    columns: dict[Name, ViewColumn] = {}

    @model_validator(mode="before")
    @classmethod
    def _has_nothing_of_a_table(cls, fields: Any) -> Any:
        for name in fields if isinstance(fields, dict) else ():
            if name in SelectTable.model_fields and name not in cls.model_fields:
                raise ValueError(f"{name}: a view is not stored, and takes no {name}. Move it to a table that reads it")
        return fields


@dataclass(frozen=True)
class View:
    name: str
    file: str
    declaration: ViewFields
    select: Select

    @property
    def description(self) -> str:
        return self.declaration.description


@dataclass(frozen=True)
class Views:
    sound: dict[str, View] = field(default_factory=dict)
    """Each comes after those that it reads."""
    broken: dict[str, str] = field(default_factory=dict)
    """The mistake of each that has one, or rests on one."""

    def named(self, name: str) -> View | None:
        """Raises for one that is broken."""
        if name in self.broken:
            raise DeclarationError(self.broken[name])
        return self.sound.get(name)

    def expand(self, select: Select) -> Select:
        """Takes a SELECT as its file has it."""
        read: dict[str, Select] = {}
        for name in select.inputs:
            if view := self.named(name):
                read |= {**view.select.views, name: view.select}
        if not read:
            return select
        tree = expanded(select.tree, {name: one.tree for name, one in read.items()}, select.file)
        return Select(select.file, tree, views=read, unexpanded=select)


def read_views(root: Path, files: Mapping[str, list[str]]) -> Views:
    """Takes the files that declare each."""
    views, waiting = Views(), dict[str, View]()
    for name, (file, *others) in files.items():
        try:
            if others:
                raise DeclarationError(f"{others[0]}: {name} is also declared in {file}.")
            waiting[name] = _view_in(root, file, name)
        except DeclarationError as error:
            views.broken[name] = str(error)
    for name in _in_order(waiting, views.broken):
        try:
            one = waiting[name]
            views.sound[name] = View(name, one.file, one.declaration, views.expand(one.select))
        except DeclarationError as error:
            views.broken[name] = str(error)
    return views


def _in_order(views: Mapping[str, View], broken: dict[str, str]) -> list[str]:
    """Those that read each other in a circle are added to the broken ones."""
    while True:
        left = [name for name in views if name not in broken]
        inputs = {name: [one for one in views[name].select.inputs if one in left] for name in left}
        try:
            return list(TopologicalSorter(inputs).static_order())
        except CycleError as error:
            circle = error.args[1]
            problem = f"{views[circle[0]].select.file}: views read each other in a circle: {' → '.join(circle)}."
            broken |= dict.fromkeys(circle, problem)


def _view_in(root: Path, file: str, name: str) -> View:
    declaration = parse(ViewFields, read_fields(root, file), file)
    if not re.fullmatch(_NAME, name, re.ASCII):
        raise DeclarationError(
            f"{file}: the name {name} does not fit a view. It is a letter and up to 51 more letters, digits or "
            "underscores, is not dual, does not start with ods_, meta_ or checkpoint_, and does not end in _current."
        )
    select = read_select(root, declaration.select or f"{VIEWS_FOLDER}/{name}.sql", file)
    if parameter := select.tree.find(exp.Placeholder):
        raise DeclarationError(
            f"{select.file}: a view takes no parameters. Move the condition on :{parameter.name} into the report."
        )
    select.require_names()
    return View(name, file, declaration, select)

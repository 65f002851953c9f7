"""Reads a YAML file into a typed object, and words what is wrong with it."""

from contextlib import suppress
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from meshmart.core.errors import DeclarationError
from meshmart.core.suggestions import suggestion


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)


D = TypeVar("D", bound=BaseModel)

Name = Annotated[str, Field(min_length=1, max_length=64), AfterValidator(lambda name: name.strip().lower())]
Names = Annotated[tuple[Name, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


class Loader(yaml.SafeLoader):
    """YAML would let the second of two equal fields win without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _fraction(loader: Loader, node: yaml.ScalarNode) -> float | Decimal:
    """A number keeps the digits that a float would lose."""
    rounded = loader.construct_yaml_float(node)
    with suppress(InvalidOperation):
        if (written := Decimal(node.value)) != Decimal(repr(rounded)):
            return written
    return rounded


Loader.add_constructor("tag:yaml.org,2002:float", _fraction)


def read_text(root: Path, file: str) -> str:
    try:
        return (root / file).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DeclarationError(f"{file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise DeclarationError(f"{file}: not UTF-8 text. Save it as UTF-8.") from None


def read_fields(root: Path, file: str, loader: type[Loader] = Loader) -> dict[str, Any]:
    try:
        fields = yaml.load(read_text(root, file), loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DeclarationError(f"{file}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise DeclarationError(f"{file}: not valid YAML: {error}.") from None
    if not isinstance(fields, dict | None):
        raise DeclarationError(f"{file}: expected lines of the form `field: value`.")
    return fields or {}


def parse(model: type[D], fields: dict[str, Any], file: str) -> D:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        # A misspelt field also shows as a missing one, and the misspelling is the more useful of the two.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        place = ".".join(map(str, first["loc"]))
        if first["type"] == "extra_forbidden":
            known = (field.alias or name for name, field in model.model_fields.items())
            problem = "unknown field. " + (suggestion(place, known) if len(first["loc"]) == 1 else "Remove it.")
        elif first["type"] == "missing":
            problem = "missing. Add this field."
        else:
            problem = first["msg"].removeprefix("Value error, ").rstrip(".?") + "."
        raise DeclarationError(f"{file}: {place}: {problem}" if place else f"{file}: {problem}") from None

"""JSON Schemas of the YAML files, for editors. They come from the models, with the shorthands that those accept."""

import re
from collections.abc import Callable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from meshmart.core.column_types import PLAIN_TYPES
from meshmart.project.documents import Document
from meshmart.project.reports import ReportFields
from meshmart.project.settings import Settings
from meshmart.project.tables import KINDS, Column, SourceTable
from meshmart.project.unit_tests import UnitTests
from meshmart.project.views import VIEW, ViewFields

_TEXT: JsonSchemaValue = {"type": "string"}


def _any_case(words: str) -> str:
    """A pattern in a JSON Schema has no flags."""
    return re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", words)


_COLUMN_TYPE: JsonSchemaValue = {
    "type": "string",
    "pattern": _any_case(rf"^ *({'|'.join(PLAIN_TYPES)}|(varchar|decimal) *\( *[0-9]+ *(, *[0-9]+ *)?\)) *$"),
    "examples": [*PLAIN_TYPES, "varchar(64)", "decimal(18,2)"],
}


def _expands(shorten: Callable[[Any], Any], sample: object, into: type) -> bool:
    try:
        return isinstance(shorten(sample), into)
    except (TypeError, ValueError, AttributeError):
        return False


class _WithShorthands(GenerateJsonSchema):
    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """Tries each kind of shorthand on the field's own validator, so that a new field needs no entry here."""
        full = super().function_before_schema(schema)
        expand: Any = schema["function"]["function"]
        forms: list[JsonSchemaValue] = []
        if full.get("type") == "array":
            forms += [full.get("items", _TEXT)] if _expands(expand, "name", list) else []
            forms += [{"type": "null"}] if _expands(expand, None, list) else []
        elif "enum" in full:
            forms += [_TEXT | {"pattern": _any_case(f"^({'|'.join(full['enum'])})$")}]
        elif full.get("type") == "string":
            forms += [{"type": "number"}] if _expands(expand, 1, str) else []
        else:
            forms += [_COLUMN_TYPE] if _expands(expand, "text", dict) else []
            forms += [{"type": "array", "items": _TEXT}] if _expands(expand, ["name"], dict) else []
        return {"anyOf": [full, *forms]} if forms else full

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        found, model = super().model_schema(schema), schema["cls"]
        if model is Column:
            found["properties"]["type"] = {"anyOf": [_COLUMN_TYPE, {"type": "null"}]}
        if issubclass(model, SourceTable):
            found.setdefault("required", []).append("columns")
        return found

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def table_schema() -> JsonSchemaValue:
    kinds: dict[str, type[Document]] = {**KINDS, VIEW: ViewFields}
    models = list(dict.fromkeys(kinds.values()))
    references, definitions = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_WithShorthands
    )
    # With `oneOf` an editor would list why the file is none of the other kinds either.
    by_kind = [
        {"if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]}, "then": references[model, "validation"]}
        for kind, model in kinds.items()
    ]
    return {
        "$schema": _WithShorthands.schema_dialect,
        "title": "A meshmart table",
        "type": "object",
        "properties": {"kind": {"enum": list(kinds)}},
        "required": ["kind"],
        "allOf": by_kind,
        **definitions,
    }


def _optional_file(model: type[Document], title: str) -> JsonSchemaValue:
    """A file that holds only comments is null."""
    schema = model.model_json_schema(schema_generator=_WithShorthands)
    return {"$schema": _WithShorthands.schema_dialect} | schema | {"title": title, "type": ["object", "null"]}


SCHEMAS: dict[str, Callable[[], JsonSchemaValue]] = {
    "table": table_schema,
    "settings": lambda: _optional_file(Settings, "meshmart.yaml"),
    "report": lambda: _optional_file(ReportFields, "A meshmart report"),
    "test": lambda: _optional_file(UnitTests, "A meshmart table's unit tests") | {"type": "object"},
}

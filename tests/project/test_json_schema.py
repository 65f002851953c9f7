"""The JSON Schemas accept what the loader accepts, and mark typical mistakes."""

import json
from functools import cache

import pytest
import yaml
from jsonschema import Draft202012Validator
from pydantic import ValidationError
from typer.testing import CliRunner

from meshmart.cli import app
from meshmart.project.reports import ReportFields
from meshmart.project.settings import Settings
from meshmart.project.tables import KINDS
from tests.support.projects import REPOSITORY

FILES = {
    "settings": "meshmart.yaml",
    "table": "include/tables/*.yaml",
    "report": "include/reports/*.yaml",
    "test": "include/tables/*.test.yaml",
}
FULL = "kind: full\ncolumns: {id: text}\n"
FACT = "kind: fact\nkey: id\nstream: dw/sales.sql\nevent_time: sold_at\n"


@cache
def validator(file):
    schema = json.loads(CliRunner().invoke(app, ["schema", file]).stdout)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def loader_accepts(file, fields):
    try:
        model = {"settings": Settings, "report": ReportFields}.get(file) or KINDS[fields["kind"]]
        model.model_validate(fields or {})
    except (KeyError, ValidationError):
        return False
    return True


@pytest.mark.parametrize("file", FILES)
def test_every_shipped_file_is_valid(file):
    paths = [
        path
        for root in (REPOSITORY, REPOSITORY / "include", *REPOSITORY.glob("examples/*"))
        for path in root.glob(FILES[file])
        if (file == "test") == path.stem.endswith(".test")
    ]
    assert len(paths) > 1
    for path in paths:
        # An editor follows YAML 1.2, in which a date is text.
        fields = json.loads(json.dumps(yaml.safe_load(path.read_text(encoding="utf-8")), default=str))
        errors = validator(file).iter_errors(fields)
        assert [error.message for error in errors] == [], path


@pytest.mark.parametrize(
    ("file", "text", "is_valid"),
    [
        ("table", "kind: zipper\nkey: id\ntrack: id\ncolumns: {id: 'DECIMAL(8, 2)', at: date or timestamp}", True),
        ("table", "kind: full\ncolumns: {id: {type: varchar(8), from: 2017, required: true}}", True),
        ("table", FULL + "checks: [{expect: column_values_to_be_unique, column: id, else: warn}]", True),
        ("table", FACT + "enrich: [{master: dw_goods, by: id, take: [price]}]", True),
        ("table", FACT + "enrich: [{master: dw_goods, by: [id], take: {cost: price}}]", True),
        ("table", "kind: mart\nindexes: [day, [store, day]]", True),
        ("settings", "# nothing yet", True),
        ("settings", "weekend: [Friday]\nstage_memory: 1GB\nalerts: {to: a@example.com}\nreport_mail: {to: }", True),
        ("report", "chart: {by: store, values: revenue}", True),
        ("table", "columns: {id: text}", False),
        ("table", "kind: ziper\ncolumns: {id: text}", False),
        ("table", "kind: full", False),
        ("table", FULL + "kye: id", False),
        ("table", FULL + "cursor: id", False),
        ("table", FULL + "file: {encodng: gbk}", False),
        ("table", FULL + "checks: [{expect: column_to_exist, else: ignore}]", False),
        ("table", "kind: full\ncolumns: {id: integr}", False),
        ("table", "kind: full\ncolumns: {id: {type: integr}}", False),
        ("table", "kind: full\ncolumns: {id: {type: text, form: code}}", False),
        ("table", "kind: incremental\ncolumns: {id: text}", False),
        ("table", "kind: incremental\nkey: []\ncolumns: {id: text}", False),
        ("table", FACT + "enrich: [{master: dw_goods, by: id, take: price}]", False),
        ("settings", "time_zone: UTC", False),
        ("settings", "weekend: [caturday]", False),
        ("settings", "live: {capture: binlogs}", False),
        ("settings", "flows: {hourly: {shedule: '0 * * * *'}}", False),
        ("report", "formats: {revenue: cash}", False),
        ("report", "parameters: {year: {type: integer}}", False),
    ],
)
def test_the_schema_and_the_loader_agree(file, text, is_valid):
    fields = yaml.safe_load(text)
    assert (validator(file).is_valid(fields), loader_accepts(file, fields)) == (is_valid, is_valid)

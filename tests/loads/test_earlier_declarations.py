"""Declarations that 0.2.1 wrote for files land the rows that they landed then, and those files are not read again."""

import pytest
import yaml

from meshmart.loads.landing import load_fingerprint
from tests.support.projects import REPOSITORY

CASES = yaml.safe_load((REPOSITORY / "tests/stored/file-declarations-0.2.1.yaml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", CASES)
def test_a_declaration_of_the_last_release_still_loads_its_file(embedded, name):
    case = CASES[name]
    table = "ods_" + (source := case["declaration"]["source"])
    embedded.write(f"exports/{source}.csv", case["file"])
    embedded.declare(table, **case["declaration"])
    embedded.run(tables=[table])
    columns = ", ".join(f"`{column}`" for column in case["declaration"]["columns"])
    assert embedded.lines(f"SELECT {columns} FROM {table} ORDER BY 1") == case["rows"].splitlines()
    project = embedded.context().project
    assert load_fingerprint(project, project.steps[table]) == case["fingerprint"]

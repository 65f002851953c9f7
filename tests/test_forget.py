"""Personal data: `meshmart forget`, and columns that are left out at the source."""

import pyarrow.parquet as pq
import pytest

from meshmart.errors import MeshmartError
from meshmart.state.schema import META
from meshmart.upkeep.backup import back_up, restore
from meshmart.upkeep.forget import forget
from support import Project

PEOPLE = {
    "id": "integer",
    "name": {"type": "text", "personal": True, "required": True},
    "born": {"type": "date", "personal": True},
    "town": "text",
}
SPENT = "SELECT name, spent FROM dm_spent ORDER BY spent"


def traces(project, *words):
    """The tables, Spark's files and the project's own in which any of the words stands."""
    rows = project.rows(layers=("ods_", "dw_", "dm_", *META))
    found = [table for table in rows if any(word in str(rows[table]) for word in words)]
    files = (path for path in project.root.parent.rglob("*") if path.is_file() and "exports" not in path.parts)
    with project.context().reading() as warehouse:
        stored = [] if warehouse.state is warehouse else list(warehouse.folder().rglob("*.parquet"))
    found += [path for path in stored if any(word in str(pq.read_table(path).to_pylist()) for word in words)]
    return found + [path.name for path in files if any(word.encode() in path.read_bytes() for word in words)]


def declare_club(project):
    capitalised = {"expect": "column_values_to_match_regex", "column": "name", "regex": "^[A-Z]", "else": "quarantine"}
    unique = {"expect": "column_values_to_be_unique", "column": "name"}
    project.declare("ods_people", kind="zipper", key=["id"], columns=PEOPLE, checks=[capitalised, unique])
    columns = {"sale_id": "integer", "id": "integer", "sold_on": "date", "amount": "decimal(8,2)"}
    project.declare("ods_sales", kind="incremental", key=["sale_id"], columns=columns)
    project.declare(
        "dw_sales",
        "SELECT sale_id, id, sold_on, amount FROM ods_sales_current",
        kind="fact",
        key=["sale_id"],
        event_time="sold_on",
        enrich=[{"master": "dw_people", "by": "id", "take": ["name"]}],
        checks=[capitalised, {"expect": "column_values_to_not_be_null", "column": "name"}],
    )
    project.declare(
        "dm_spent", "SELECT name, SUM(amount) AS spent FROM dw_sales GROUP BY name", kind="mart", key="name"
    )
    header, others = ",".join(PEOPLE), ("8,Bob,1980-01-01,Napier", "9,Cy,1981-01-01,Napier")
    project.export("people/2024-03-01", header, "7,Zelda Quill,1971-02-03,Nelson", *others)
    project.export("people/2024-03-02", header, "7,Zelda Marsh,1971-02-03,Nelson", *others)
    project.export("people/2024-03-03", header, "7,Zelda Marsh,1971-02-03,Otaki", "7,Zelda Moor,,Otaki", *others)
    project.export("people/2024-03-04", header, "7,Zelda Marsh,1971-02-03,Otaki,one field too many", *others)
    project.export("people/2024-03-05", header, "7,Zelda Marsh,1971-02-03,Otaki", *others)
    sales = ("1,7,2024-03-01,10.00", "2,7,2024-03-02,20.00", "3,8,2024-03-02,5.00", "4,9,2024-03-02,1.00")
    project.export("sales", ",".join(columns), *sales)


def test_a_forgotten_person_is_gone_from_every_layer_and_stays_gone(project):
    declare_club(project)
    project.run()
    assert {"ods_people", "dw_people", "dw_sales", "dm_spent", "meta_quarantine"} <= {*traces(project, "Zelda")}
    held = project.count("meta_quarantine")

    done = project.command("forget", "people", "7")
    assert done.returncode == 0, done.stderr
    assert traces(project, "Zelda", "1971") == []
    assert project.lines(SPENT) == ["Cy,1.00", "Bob,5.00", "(forgotten),30.00"]
    assert project.lines("SELECT name, born, town, start_date FROM dw_people WHERE id = 7 ORDER BY valid_from") == [
        "(forgotten),,Nelson,2024-03-01",
        "(forgotten),,Otaki,2024-03-05",
    ]
    assert project.count("meta_quarantine") == held
    # The two rows of the third day differed only in what is erased.
    project.run()
    assert project.count("meta_quarantine") == held - 2
    assert project.differences() == {}

    forget(project.context(), "dw_people", ["9"], [])
    project.export("people/2024-03-06", ",".join(PEOPLE), "007,Zelda Fox,1971-02-03,Otaki", "8,Bob,,", "9,Cy,,Napier")
    project.run(mode="whole")
    assert traces(project, "Zelda", "1971") == []
    assert project.lines(SPENT) == ["Bob,5.00", "(forgotten),31.00"]


def test_a_backup_remembers_whom_to_forget(embedded, tmp_path):
    declare_club(embedded)
    embedded.run("2024-03-01")
    forget(embedded.context(), "people", ["7"], [])
    back_up(embedded.context(), tmp_path / "backup")
    moved = Project(embedded.root, f"duckdb:///{tmp_path / 'moved.duckdb'}")
    restore(moved.context(), tmp_path / "backup")
    moved.run()
    assert moved.lines(SPENT) == ["Cy,1.00", "Bob,5.00", "(forgotten),30.00"]


@pytest.mark.parametrize("kind", ["full", "snapshot", "incremental"])
def test_a_personal_id_becomes_a_pseudonym_that_keeps_the_rows_apart(project, kind):
    columns = {"mail": {"type": "text", "personal": True}, "visit": "integer", "pages": "integer"}
    project.declare("ods_visits", kind=kind, key=["mail", "visit"], columns=columns)
    project.export("visits/2024-03-01", "mail,visit,pages", "zelda@x,1,3", "zelda@x,2,many", "zed@x,1,4", "bob@x,1,5")
    project.run()
    for mail in ("zelda@x", "zed@x", "zelda@x"):
        forget(project.context(), "visits", [mail], ["mail"])
    rows = project.query("SELECT mail, pages FROM ods_visits WHERE pages IS NOT NULL ORDER BY pages")
    assert [(mail[0], pages) for mail, pages in rows] == [("~", 3), ("~", 4), ("b", 5)]
    assert rows[0][0] != rows[1][0]
    assert project.lines("SELECT row_key FROM meta_quarantine") == [f'"[""{rows[0][0]}"",""2""]"']
    assert project.differences() == {}
    project.run(mode="whole")
    assert "zelda" not in str(project.rows(layers=("ods_", "meta_")))


def test_what_cannot_be_forgotten_is_refused_and_changes_nothing(embedded):
    declare_club(embedded)
    embedded.run()
    before = embedded.rows()
    for table, values, message in (
        ("peple", ["7"], "Did you mean ods_people"),
        ("people", ["70"], "No row of ods_people has that id"),
        ("people", ["seven"], "not a valid integer"),
        ("people", ["7", "8"], "one value for each of: id"),
        ("sales", ["1"], "no column is marked"),
    ):
        with pytest.raises(MeshmartError, match=message):
            forget(embedded.context(), table, values, [])
    embedded.edit("include/tables/ods_people.yaml", "type: date", "type: date\n    required: true")
    with pytest.raises(MeshmartError, match="born would be erased to NULL"):
        forget(embedded.context(), "people", ["7"], [])
    assert embedded.rows() == before


def test_an_omitted_column_is_never_stored(embedded):
    embedded.declare("ods_people", kind="zipper", key=["id"], columns={"id": "integer"}, omit=["card"])
    embedded.export("people", "id,card,town", "1,4111-secret,Nelson", "x,4111-secret,Otaki", "3,4111-secret,a,b")
    embedded.run()
    assert embedded.lines("SELECT id, town FROM dw_people") == ["1,Nelson"]
    assert embedded.count("meta_quarantine") == 2
    assert traces(embedded, "secret") == []

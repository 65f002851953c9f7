"""Personal data: `meshmart forget`, and columns that are left out at the source."""

import pyarrow.parquet as pq
import pytest

from meshmart.core.errors import MeshmartError
from meshmart.operations.backup import back_up, restore
from meshmart.operations.forget import forget
from meshmart.state.ledger import Ledger
from meshmart.state.schema import META
from tests.support.projects import Project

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
    project.run(full_refresh=True)
    assert traces(project, "Zelda", "1971") == []
    assert project.lines(SPENT) == ["Bob,5.00", "(forgotten),31.00"]


@pytest.mark.system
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
    project.run(full_refresh=True)
    assert "zelda" not in str(project.rows(layers=("ods_", "meta_")))


@pytest.mark.system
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


def rename(project, old, new):
    for file in [*project.root.glob(f"include/**/{old}.*")]:
        file.rename(file.with_stem(new))


def as_format_2(project):
    """Which recorded neither personal columns nor sources."""
    with project.context().writing() as warehouse, warehouse.transaction():
        ledger = Ledger(warehouse)
        for table, state in ledger.states().items():
            ledger.save_state(table, state.model_copy(update={"personal": None, "provenance": None}))


@pytest.mark.system
def test_a_renamed_mart_forgets_too_and_keeps_what_is_known_to_be_of_others(project):
    declare_club(project)
    project.run()
    rename(project, "dm_spent", "dm_takings")
    done = project.command("forget", "people", "7")
    assert "no longer declared: dm_spent" in done.stderr
    assert traces(project, "Zelda") == []
    rows = project.query(SPENT)
    assert [(name[0], spent) for name, spent in rows] == [("C", 1), ("B", 5), ("~", 10), ("~", 20)]
    rename(project, "dm_takings", "dm_spent")
    project.run(tables=["dm_spent"])
    assert project.lines(SPENT) == ["Cy,1.00", "Bob,5.00", "(forgotten),30.00"]


@pytest.mark.system
@pytest.mark.parametrize("is_recorded", [True, False])
def test_tables_whose_declarations_were_renamed_or_removed_forget_too(embedded, is_recorded):
    declare_club(embedded)
    short = {"expect": "column_value_lengths_to_be_between", "column": "who", "max_value": 9, "else": "quarantine"}
    select = "SELECT DISTINCT REVERSE(name) AS who, town FROM dw_people WHERE id IS NOT NULL"
    embedded.declare("dm_mirrored", select, kind="mart", serve=True)
    embedded.declare("dm_short", select, kind="mart", checks=[short])
    embedded.declare("ods_firms", kind="full", key=["id"], columns=PEOPLE)
    embedded.export("firms", ",".join(PEOPLE), "7,Acme,1900-01-01,Nelson")
    embedded.run()
    if not is_recorded:
        as_format_2(embedded)
    for table in ("dm_mirrored", "dm_short", "dm_spent", "dw_sales", "ods_firms"):
        (embedded.root / f"include/tables/{table}.yaml").unlink()
    rename(embedded, "ods_people", "ods_members")
    embedded.edit("include/tables/ods_members.yaml", "kind: zipper", "kind: zipper\nsource: people")
    embedded.run()
    assert {"ods_people", "dw_people", "dw_sales", "dm_mirrored"} <= {*traces(embedded, "Zelda", "adleZ")}

    done = embedded.command("forget", "members", "7")
    assert done.returncode == 0, done.stderr
    assert traces(embedded, "Zelda", "adleZ", "1971-") == []
    assert embedded.lines("SELECT DISTINCT name, born, town FROM dw_people WHERE id = 8") == ["Bob,1980-01-01,Napier"]
    assert embedded.lines("SELECT SUM(amount) FROM dw_sales") == ["36.00"]
    assert embedded.lines("SELECT name FROM ods_firms") == ["Acme"]
    assert "ods_firms has personal columns too" in done.stderr
    assert not (embedded.root / ".meshmart/served/dm_mirrored").exists()
    assert embedded.command("forget", "ods_firms", "7").returncode == 0
    assert traces(embedded, "Acme") == []


@pytest.mark.system
def test_archived_facts_and_a_column_that_left_its_declaration_forget_too(embedded):
    buyer, sales = {"type": "text", "personal": True}, {"sale_id": "integer", "id": "integer", "sold_on": "date"}
    embedded.declare("ods_sales", kind="incremental", key=["sale_id"], columns=sales | {"buyer": buyer, "mail": buyer})
    stream = "SELECT sale_id, sold_on, buyer FROM ods_sales_current"
    embedded.declare("dw_sales", stream, kind="fact", key=["sale_id"], event_time="sold_on", void_days=1)
    header, bob = "sale_id,id,sold_on,buyer,mail", "2,8,2024-03-01,Bob,b@x"
    embedded.export("sales/2024-03-10", header, "1,7,2024-03-01,Zelda,Zelda@x", bob)
    embedded.export("sales/2024-03-11", header, bob)
    embedded.run()
    embedded.declare("ods_sales", kind="incremental", key=["sale_id"], columns=sales | {"buyer": buyer})
    done = embedded.command("forget", "sales", "7", "--by", "id")
    assert done.returncode == 0, done.stderr
    assert embedded.lines("SELECT buyer FROM dw_sales WHERE is_archived") == ["(forgotten)"]
    embedded.run(full_refresh=True)
    assert traces(embedded, "Zelda") == []


def test_the_draft_of_a_swap_that_was_cut_short_goes(mariadb, tmp_path):
    project, draft = Project(tmp_path / "project", mariadb.new_database()), "meta_swap_" + "0f" * 16
    project.declare("ods_people", kind="full", key=["id"], columns=PEOPLE)
    project.export("people", ",".join(PEOPLE), "7,Zelda,1971-02-03,Nelson")
    project.run()
    project.tamper(*(f"CREATE TABLE {name} AS SELECT * FROM ods_people" for name in (draft, "meta_swap_rates")))
    assert project.command("forget", "people", "7").returncode == 0
    assert list(project.rows(layers=("meta_swap_",))) == ["meta_swap_rates"]


@pytest.mark.system
def test_what_was_recorded_before_a_column_was_marked_goes_too(embedded):
    commonest = {"expect": "column_most_common_value_to_be_in_set", "column": "name", "value_set": ["Bob"]}
    fields = {"kind": "full", "key": ["id"], "serve": True}
    audits = [{"name": "nobody", "wrong_rows": "SELECT name FROM ods_people", "else": "warn"}]
    embedded.declare("ods_people", columns=PEOPLE | {"name": "text"}, audits=audits, **fields)
    embedded.export("people", ",".join(PEOPLE), "7,Zelda,,Nelson", "7,Zelda,never,Nelson", "8,Zelda,,Otaki")
    embedded.run()
    embedded.declare("ods_people", columns=PEOPLE | {"name": "text"}, checks=[commonest], **fields)
    with pytest.raises(MeshmartError, match="Zelda"):
        embedded.run()
    embedded.declare("ods_people", columns=PEOPLE, **fields)
    for id in ("7", "8"):
        assert embedded.command("forget", "people", id).returncode == 0
    assert traces(embedded, "Zelda") == []

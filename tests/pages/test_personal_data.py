"""No personal value is shown. Each personal cell holds a marker, which is then looked for in all that users see."""

import logging
import traceback
from pathlib import Path
from types import SimpleNamespace

import pytest
from openpyxl import load_workbook
from typer.testing import CliRunner

from meshmart.airflow.alerts import alert_for
from meshmart.airflow.failures import failure_for
from meshmart.builds.catalog import CALENDAR
from meshmart.builds.mart.build import MartBuild
from meshmart.cli import app
from meshmart.core.errors import MeshmartError, UnexpectedError
from meshmart.pages.rendering import Paths
from meshmart.pages.served.paging import page_of
from meshmart.pages.site import Site
from meshmart.project.privacy import CALENDAR_NAMES, MASK, outputs_of
from meshmart.project.selects import Select, parse_mysql

MARKERS = ("zqx", "xqz", "/1917", "1917-0", "90817263")
PEOPLE = {
    "id": "integer",
    "name": {"type": "text", "personal": True},
    "born": {"type": "date", "personal": True},
    "phone": {"type": "integer", "personal": True},
    "town": "text",
}
HEADER = "id,name,born,phone,town"
GOOD = ("1,Zqx One,1917-02-03,908172631,Nelson", "2,Zqx Two,1917-04-05,908172632,Otaki")
ANYONE = SimpleNamespace(may_see=lambda _: True, latest_run=lambda _: None, task_states=lambda *_: {})


class Witness:
    """Runs commands, and keeps all that they print, log, raise and would alert."""

    def __init__(self, project, monkeypatch, caplog):
        self.project, self.caplog, self.seen = project, caplog, []
        caplog.set_level(logging.DEBUG, "meshmart")
        monkeypatch.chdir(project.root)
        monkeypatch.setenv("MESHMART_SOURCE", project.source)
        monkeypatch.setenv("MESHMART_WAREHOUSE", project.warehouse)

    def command(self, *arguments):
        done = CliRunner().invoke(app, arguments)
        said, error = done.output, done.exception
        if isinstance(error, MeshmartError):
            said += f"{error}\n{self._alert(error)}"
        self.seen.append(said)
        while error:
            self.seen.append(f"{error!r} {traceback.format_exception_only(error)}")
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        return said

    def _alert(self, error):
        task = SimpleNamespace(project_root=self.project.root, dag=SimpleNamespace(task_ids=[]))
        instance = SimpleNamespace(task_id="ods_people", dag_id="daily", run_id="night", log_url="", task=task)
        return alert_for({"ti": instance, "exception": failure_for(error)}).html

    def pages(self):
        project = self.project.context().project
        site = Site(project, ANYONE, Paths("", "/meshmart"))
        yield from (site.overview(), site.lineage(), site.catalogue(), site.reports())
        yield from (site.run(*run) for run in site.store.recent_runs(100))
        for table in project.steps:
            yield from (site.quarantine(table), site.quarantine_csv(table))

    def files(self):
        for file in filter(Path.is_file, (self.project.root / ".meshmart").rglob("*")):
            is_workbook = file.suffix == ".xlsx"
            yield str([list(one.values) for one in load_workbook(file)] if is_workbook else file.read_bytes())

    def leaks(self, records=("run_log", "batch", "check", "profile")):
        with self.project.context().writing():
            pass
        logged = [str(self.project.query(f"SELECT * FROM meta_{table}")) for table in records]
        texts = [text.lower() for text in (*self.seen, self.caplog.text, *logged, *self.pages(), *self.files())]
        return [text[max(0, at - 200) : at + 50] for text in texts for one in MARKERS if (at := text.find(one)) >= 0]


@pytest.fixture
def watch(monkeypatch, caplog):
    return lambda project: Witness(project, monkeypatch, caplog)


def declare_people(project, *rows, header=HEADER, **fields):
    project.declare("ods_people", **{"kind": "full", "key": ["id"], "columns": PEOPLE} | fields)
    if rows:
        project.export("people", header, *rows)


BAD_FILES = {
    "no header": ("csv", "\n".join(GOOD), "has no column id"),
    "no header, and equal cells": ("csv", "1,Zqx,Zqx,3,a\n2,Zqx,Zqx,4,b", "has no column id"),
    "an ambiguous date": ("csv", f"{HEADER}\n1,Zqx,2/3/1917,,Nelson", "line 2: the value in column born"),
    "an array": ("jsonl", '[{"id": 1, "name": "Zqx"}]', "See line 1"),
    "no JSON": ("jsonl", "Zqx One\n", "See line 1"),
    "another encoding": ("csv", f"{HEADER}\n1,Zqx \udce9,,,", "is not utf-8 text"),
    "no archive": ("csv.gz", "Zqx", "cannot be read as csv"),
    "no workbook": ("xlsx", "Zqx", "cannot be read as xlsx"),
    "no Parquet": ("parquet", "Zqx", "cannot be read as parquet"),
}


@pytest.mark.parametrize("name", ["people", "people/2024-03-01"])
@pytest.mark.parametrize("case", BAD_FILES)
def test_a_file_that_cannot_be_read_is_not_quoted(embedded, watch, case, name):
    (suffix, content, message), witness = BAD_FILES[case], watch(embedded)
    (file := embedded.exports / f"{name}.{suffix}").parent.mkdir(exist_ok=True)
    file.write_bytes(content.encode(errors="surrogateescape"))
    witness.command("add", "people", "--load", "zipper", "--key", "number")
    witness.command("add", "people", "--load", "zipper")
    declare_people(embedded)
    assert message in witness.command("run")
    for command in ("check", "verify", "status", "batches"):
        witness.command(command)
    assert witness.leaks() == []


def test_a_table_without_personal_columns_is_quoted(embedded, watch):
    declare_people(embedded, "1,Zqx,2/3/1917,,Nelson", columns=dict.fromkeys(PEOPLE, "text") | {"born": "date"})
    witness = watch(embedded)
    assert "'2/3/1917' in column born" in witness.command("run")
    assert len(witness.leaks()) > 3


def test_a_first_row_that_shares_a_cell_with_the_header_is_not_quoted(embedded, watch):
    declare_people(embedded, *GOOD, header="1,Zqx One,1917-02-03,908172631,town")
    witness = watch(embedded)
    assert "has no column id" in witness.command("run")
    assert witness.leaks() == []


def test_bad_rows_failed_checks_and_a_databases_errors_show_no_value(project, watch):
    checks = [
        {"expect": "column_distinct_values_to_be_in_set", "column": "name", "value_set": ["x"], "else": "warn"},
        {"expect": "column_max_to_be_between", "column": "phone", "max_value": 1, "else": "warn"},
        {"expect": "column_values_to_match_regex", "column": "name", "regex": "One|Two", "else": "quarantine"},
    ]
    bad = ("3,Zqx,1917-02-30,908172633x,a", "4,Zqx,,,a,b", '5,"Zqx,,,', "6,Zqx,,,", "7,Zqx One,,,", "7,Zqx Two,,,")
    declare_people(project, *GOOD, *bad, kind="zipper", checks=checks, bad_rows={"rows": 100})
    rows = "FROM ods_people_current"
    project.declare("dm_twice", f"SELECT LEFT(name, 3) AS who {rows}", kind="mart", key="who")
    project.declare("dm_narrow", f"SELECT id, name {rows}", kind="mart", columns={"name": "integer"})
    project.declare("dm_huge", f"SELECT phone * phone * phone AS n {rows}", kind="mart")
    project.declare("dm_served", f"SELECT id, REVERSE(name) AS who {rows}", kind="mart", serve=True)
    project.write("include/sql/reports/huge.sql", f"SELECT phone * phone * phone AS n {rows}")
    witness = watch(project)
    said = witness.command("run")
    assert all(table in said for table in ("dm_twice", "dm_narrow", "dm_huge"))
    assert "Its text is withheld" in witness.command("report", "huge")
    assert "Its text is withheld" in witness.command("run", "olap_reports")
    for command in ("check", "verify", "status", "batches"):
        witness.command(command)
    assert page_of(project.context().project, "dm_served").rows == [{"id": id, "who": MASK} for id in (1, 2, 6)]
    assert project.count("meta_quarantine") >= len(bad)
    assert witness.leaks() == []
    assert "withheld" not in witness.command("sql", f"SELECT phone * phone * phone {rows}")


def test_an_unexpected_error_keeps_its_traceback_and_loses_its_text(embedded, watch, monkeypatch):
    def compute(build, is_whole):
        int(build.warehouse.value(parse_mysql("SELECT MAX(name) FROM ods_people", "")))

    declare_people(embedded, *GOOD)
    embedded.declare("dm_people", "SELECT id FROM ods_people", kind="mart")
    monkeypatch.setattr(MartBuild, "compute", compute)
    with pytest.raises(UnexpectedError, match="ValueError") as failure:
        embedded.run()
    assert failure.traceback[-1].name == "compute"
    witness = watch(embedded)
    witness.command("run")
    assert witness.leaks() == []


def test_a_column_that_is_not_declared_shows_no_values(embedded, watch):
    rows = ("1,Nelson,Zqx", "x,Otaki,Zqx", "3,Otaki,Zqx,more")
    declare_people(embedded, *rows, header="id,town,mail", columns={"id": "integer", "town": "text"})
    embedded.declare("dm_people", "SELECT id, town, mail, UPPER(mail) AS loud FROM ods_people", kind="mart", serve=True)
    embedded.write("include/sql/reports/all.sql", "SELECT id, town, mail, loud FROM dm_people")
    witness = watch(embedded)
    witness.command("run")
    witness.command("run", "olap_reports")
    assert f"1,Nelson,{MASK},{MASK}" in witness.command("report", "all")
    assert "Otaki" in "".join(witness.pages())
    assert witness.leaks(records=["run_log"]) == []
    declare_people(embedded, columns={"id": "integer", "town": "text", "mail": "text"})
    assert "1,Nelson,Zqx,ZQX" in witness.command("report", "all")


@pytest.mark.parametrize("severity", ["warn", "block"])
def test_the_rows_of_a_failed_audit_show_no_value(embedded, watch, severity):
    selects = ("SELECT *, TRIM(name) FROM ods_people", "SELECT * FROM ods_towns UNION SELECT * FROM ods_people")
    audits = [{"name": f"audit {at}", "wrong_rows": one, "else": severity} for at, one in enumerate(selects)]
    declare_people(embedded, *(f"{row},Zqx" for row in GOOD), header=f"{HEADER},mail")
    embedded.declare("ods_towns", kind="full", columns=dict.fromkeys("abcdef", "text"))
    embedded.export("towns", "a,b,c,d,e,f", "1,2,3,4,5,6")
    embedded.declare("dm_people", "SELECT id FROM ods_people", kind="mart", audits=audits)
    witness = watch(embedded)
    assert "audit 1" in witness.command("run")
    assert "Otaki" in str(embedded.query("SELECT wrong_rows FROM meta_check"))
    assert witness.leaks(records=["run_log", "check"]) == []


def test_reports_show_no_value(embedded, watch):
    declare_people(embedded, *GOOD)
    selects = {
        "listed": "SELECT town, GROUP_CONCAT(name ORDER BY id) AS who FROM ods_people GROUP BY town",
        "joined": "SELECT town FROM ods_people UNION SELECT name FROM ods_people",
        "bare": "SELECT TRIM(name), p.*, phone + 1 FROM ods_people AS p",
        "twice": "SELECT a.town, b.name AS town FROM ods_people AS a JOIN ods_people AS b USING (id)",
        "one": "WITH p AS (SELECT id, name AS who FROM ods_people) SELECT id FROM p WHERE who = :who",
    }
    for name, select in selects.items():
        embedded.write(f"include/sql/reports/{name}.sql", select)
    embedded.write("include/reports/one.yaml", "parameters: {who: {type: text, default: SELECT 'nobody'}}")
    witness = watch(embedded)
    witness.command("run")
    assert ".meshmart/reports" in witness.command("run", "olap_reports")
    assert f"Nelson,{MASK}" in witness.command("report", "listed")
    declare_people(embedded, columns=dict(reversed(PEOPLE.items())))
    assert "Nelson" in witness.command("report", "bare")
    assert "id\n1" in witness.command("report", "one", "--param", "who=Zqx One")
    assert witness.leaks() == []


@pytest.mark.parametrize(
    ("select", "hidden"),
    [
        ("SELECT id, GROUP_CONCAT(name ORDER BY id) a, GROUP_CONCAT(town ORDER BY name) b FROM ods_people", "-xx"),
        ("SELECT COUNT(*) a, COUNT(DISTINCT name) b, COUNT(name) + MAX(phone) c FROM ods_people", "--x"),
        ("SELECT CASE WHEN name = 'a' THEN 1 END a, IF(id = 1, town, '') b FROM ods_people", "x-"),
        ("SELECT LAG(name) OVER (ORDER BY id) a, RANK() OVER (ORDER BY born) b FROM ods_people", "xx"),
        ("SELECT COUNT(*) OVER (PARTITION BY name) a, SUM(id) OVER (PARTITION BY town) b FROM ods_people", "--"),
        (
            "SELECT RANK() OVER v a, RANK() OVER u b FROM ods_people WINDOW w AS (ORDER BY name), v AS (w), u AS ()",
            "x-",
        ),
        ("SELECT (SELECT MAX(name) FROM ods_people) a, (SELECT COUNT(*) FROM ods_people WHERE name = '') b", "x-"),
        ("SELECT (SELECT name) a, (SELECT p.name FROM dw_days) b, (SELECT town) c FROM ods_people p", "xx-"),
        ("SELECT EXISTS (SELECT * FROM ods_people WHERE name = '') a, EXISTS (SELECT * FROM ods_people) b", "x-"),
        ("SELECT (SELECT id FROM ods_people ORDER BY born LIMIT 1) a, 'a' IN (SELECT name FROM ods_people) b", "xx"),
        ("SELECT id, town FROM ods_people UNION ALL (SELECT id, TRIM(name) FROM ods_people)", "-x"),
        ("SELECT 1 a, 'b' b, NULL c, 4 d, 'e' e UNION SELECT * FROM ods_people", "xxxxx"),
        ("WITH p (a, b) AS (SELECT id, TRIM(name) FROM ods_people) SELECT b, a FROM p", "x-"),
        ("WITH ods_people AS (SELECT name AS town FROM ods_people) SELECT town FROM ods_people", "x"),
        (
            "WITH RECURSIVE r (n, a, b, c) AS (SELECT 1, name, '', '' FROM ods_people "
            "UNION ALL SELECT n + 1, '', a, b FROM r WHERE n < 3) SELECT n, c FROM r",
            "-x",
        ),
        ("SELECT name AS a, a AS b, p FROM ods_people p", "xxx"),
        ("SELECT a, id FROM ods_people p, LATERAL (SELECT p.name AS a) l", "xx"),
        ("SELECT q.name, year, town FROM (dw_days d JOIN ods_people q ON TRUE)", "x--"),
        (
            "SELECT TIMESTAMPDIFF(DAY, id, id) a, id + INTERVAL 1 DAY b, EXTRACT(HOUR FROM id) c FROM ods_people",
            "---",
        ),
        ("SELECT who, loud, size, twice, sold_on, is_assumed, people_key FROM dw_sales", "xxx----"),
    ],
)
def test_an_expression_that_touches_a_personal_column_is_hidden_unless_it_only_counts(embedded, select, hidden):
    declare_people(embedded, kind="zipper")
    embedded.declare("ods_sales", kind="full", columns={"id": "integer", "sold_on": "date"})
    embedded.declare(
        "dw_sales",
        "SELECT * FROM ods_sales",
        kind="fact",
        key=["id"],
        event_time="sold_on",
        enrich=[{"master": "dw_people", "by": "id", "take": {"who": "name"}}],
        measures={"loud": "UPPER(who)", "size": "LENGTH(loud)", "twice": "id * 2"},
    )
    embedded.declare("dw_days", kind="calendar", covers=["dw_sales"])
    outputs = outputs_of(embedded.context().project, Select.of("query", parse_mysql(select, "query")))
    assert "".join("x" if exposure else "-" for _, exposure in outputs.leading) == hidden


def test_the_calendars_columns_are_known():
    assert tuple(CALENDAR) == CALENDAR_NAMES

"""The cheap ways of comparing a table with its source find what reading it would."""

import hashlib
from datetime import datetime
from functools import partial

import pytest
import sqlalchemy as sa

from meshmart.loads.database.first_read import Cutter
from meshmart.sources.mysql.source import MySqlSource
from tests.support.mariadb_server import execute
from tests.support.things import declare_things

# Each value is nearly its neighbour.
NEAR = {
    "VARCHAR(9)": ["NULL", "'NULL'", "''", "' '", "'a'", "'A'", "'a '", "'\N{GRINNING FACE}'", "'\N{WINKING FACE}'"],
    "VARCHAR(9) CHARSET latin1": ["NULL", "_latin1 x'fe'", "_latin1 x'ff'", "''"],
    "VARCHAR(9) CHARSET utf16": ["NULL", "'\N{LATIN SMALL LETTER THORN}'", "''"],
    "VARBINARY(9)": ["NULL", "x'fe'", "x'ff'", "x'00'", "''"],
    "MEDIUMTEXT": ["REPEAT('a', 99999)", "CONCAT(REPEAT('a', 99998), 'b')"],
    "DOUBLE": ["-1.234567890123457e-300", "-1.2345678901234568e-300", "0.3e0", "0.30000000000000004e0"],
    "DECIMAL(40,20)": ["1", "1.00000000000000000001"],
    "BIGINT UNSIGNED": ["18446744073709551615", "18446744073709551614"],
    "DATETIME(6)": ["NULL", "'2024-01-01'", "'2024-01-01 00:00:00.000001'"],
    "TIMESTAMP(6) NULL": ["NULL", "'2024-01-01'", "'2024-01-01 00:00:00.000001'"],
    "TIME(6)": ["'-00:00:00.000001'", "'00:00:00.000001'"],
    "BIT(8)": ["NULL", "254", "255"],
    "ENUM('', 'a')": ["NULL", "''", "'a'"],
    "JSON": ["NULL", "'null'", "'[1]'"],
    "POINT": ["NULL", "POINT(1, 2)", "POINT(2, 1)"],
    "FLOAT": ["12345.67", "12345.671"],
}


@pytest.mark.short_on_mysql
def test_a_digest_tells_near_values_apart_and_is_that_of_the_rows_as_they_are_read(mariadb):
    url = mariadb.new_database()
    columns = ", ".join(f"c{number} {type}" for number, type in enumerate(NEAR))
    values = [(f"c{number}", value) for number, near in enumerate(NEAR.values()) for value in near]
    rows = (f"INSERT INTO t (id, {name}) VALUES ({id}, {value})" for id, (name, value) in enumerate(values))
    execute(url, f"CREATE TABLE t (id INT PRIMARY KEY, {columns})", *rows)
    with MySqlSource(url).open("t") as table:
        for ask in (partial(table.digest, keys=None), table.checksum):
            found = [(name, ask([name], table.columns["id"] == id)) for id, (name, _) in enumerate(values)]
            assert [value for value, one in zip(values, found, strict=True) if found.count(one) > 1] == []

        *names, single_precision = table.columns
        assert (table.digests_as_read(names), table.digests_as_read([single_precision])) == (True, False)
        cutter, (batch,) = Cutter("id", 20, datetime.min), table.read(names, sa.true())
        list(cutter.passing(lambda: (batch.slice(start, 7) for start in range(0, len(values), 7))))
        spans = map(partial(table.within, "id"), [(None, "20"), ("20", "40"), ("40", None)])
        expected = [table.digest(names, span, None)[:2] for span in spans]
        assert [(one.row_count, one.checksum) for one in cutter.ranges] == expected
        list(cutter.passing(lambda: iter([batch.slice(7), batch.slice(0, 7)])))
        assert cutter.ranges == []


@pytest.mark.short_on_mysql
def test_a_digest_is_of_a_text_that_no_other_rows_have_and_of_all_of_it(mariadb, monkeypatch):
    url = mariadb.new_database()
    execute(
        url,
        "CREATE TABLE t (n INT PRIMARY KEY, a VARCHAR(9), b TEXT)",
        "INSERT INTO t VALUES (1, 'a,b', NULL), (2, NULL, ''), (3, 'a', REPEAT('b', 5000))",
    )
    monkeypatch.setattr("meshmart.sources.mysql.table.DIGEST_BYTES", 2000)
    expected = hashlib.sha256(b"1\xffa,b\xff\xfe\xff,2\xff\xfe\xff\xff").hexdigest()
    with MySqlSource(url).open("t") as table:
        found = table.digest(["n", "a", "b"], table.columns["n"] < 3, None)
        assert found[:2] == (2, f"sha256:{int(expected[:32], 16)}")
        assert table.digest(["n", "a", "b"], sa.true(), None) is None


def things(project, server, rows, capture="cursor", **reconcile):
    declare_things(project, url := server.new_database(), capture, note="text")
    project.settings(live={"capture": capture}, reconcile={"range_rows": 10} | reconcile)
    execute(
        url,
        "CREATE TABLE things (id INT PRIMARY KEY, note TEXT)",
        f"INSERT INTO things SELECT seq, seq FROM seq_1_to_{rows}",
    )
    project.run()

    def agrees():
        return project.query("SELECT id, note FROM ods_things_current ORDER BY id") == execute(
            url, "SELECT * FROM things"
        )

    return url, agrees


def test_sums_become_digests_without_a_read_and_a_range_of_too_much_text_keeps_its_sum(embedded, mariadb, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("meshmart.sources.mysql.table.MySqlTable.digest", lambda *_: None)
        url, agrees = things(embedded, mariadb, 39)
    digests = "meta_range WHERE checksum LIKE 'sha256:%'"
    assert (embedded.count(digests), embedded.run()["ods_things"].rows_in, embedded.count(digests)) == (0, 0, 4)

    monkeypatch.setattr("meshmart.sources.mysql.table.DIGEST_BYTES", 2000)
    for last in "ab":
        execute(url, f"UPDATE things SET note = CONCAT(REPEAT('a', 5000), '{last}') WHERE id = 25")
        assert (embedded.run()["ods_things"].rows_in, agrees()) == (10, True)
    execute(url, "UPDATE things SET note = 7 - id WHERE id IN (3, 4)")
    assert (embedded.run()["ods_things"].rows_in, agrees(), embedded.count(digests)) == (9, True, 3)


@pytest.mark.system
def test_with_the_binlog_ranges_take_turns_and_one_change_that_it_lacks_has_all_compared(embedded, binlog_server):
    url, agrees = things(embedded, binlog_server, 49, "binlog", binlog_rows=9)
    unlogged = partial(execute, url, "SET sql_log_bin = 0")

    def runs_until_it_agrees():
        return next(number for number in range(1, 6) if embedded.run() and agrees())

    execute(url, "UPDATE things SET note = 'logged' WHERE id = 35", "DELETE FROM things WHERE id = 36")
    assert runs_until_it_agrees() == 1
    # The range is again as its checksum knew it. Two others have waited longer.
    unlogged("UPDATE things SET note = 35 WHERE id = 35", "INSERT INTO things VALUES (36, 36)")
    assert runs_until_it_agrees() == 3
    unlogged("INSERT INTO things VALUES (50, 'new')", "DELETE FROM things WHERE id IN (15, 25)")
    assert runs_until_it_agrees() == 1

    execute(url, "CREATE TABLE ids (id INT PRIMARY KEY) SELECT id FROM things")
    execute(url, "ALTER TABLE things ADD FOREIGN KEY (id) REFERENCES ids (id) ON DELETE CASCADE")
    embedded.run()
    unlogged("DELETE FROM ids WHERE id = 33")
    assert runs_until_it_agrees() == 1


def test_ten_times_the_rows_with_a_text_key_and_an_unindexed_cursor_take_hardly_more_scans(embedded, mariadb):
    url = embedded.source = mariadb.new_database()
    embedded.settings(reconcile={"range_rows": 100})

    def scans():
        return int(execute(url, "SHOW GLOBAL STATUS LIKE 'Com_select'")[0][1])

    counts = []
    for name, rows in (("few", 240), ("many", 2400)):
        execute(
            url,
            f"CREATE TABLE {name} (id CHAR(36) PRIMARY KEY, at INT)",
            f"INSERT INTO {name} SELECT UUID(), NULLIF(seq DIV 3, 5) FROM seq_1_to_{rows}",
        )
        embedded.declare(
            f"ods_{name}", kind="incremental", key=["id"], cursor="at", columns={"id": "text", "at": "int"}
        )
        before = scans()
        embedded.run(tables=[f"ods_{name}"])
        execute(url, f"DELETE FROM {name} WHERE at IS NULL OR at = 70")
        assert embedded.run(tables=[f"ods_{name}"])[f"ods_{name}"].rows_out == 6
        counts.append(scans() - before)
    assert counts[1] <= counts[0] + 4
    assert embedded.count("meta_range WHERE table_name = 'ods_many'") in (24, 25)

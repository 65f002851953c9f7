"""A replica's binlog is captured only if its primary's changes reach it."""

from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from meshmart.core.errors import SourceError
from meshmart.operations.check import check
from meshmart.sources.mysql.binlog import Binlog
from meshmart.sources.mysql.source import MySqlSource
from tests.support.mariadb_server import BINLOG, QUICK, execute, own_server
from tests.support.mysql_users import reader
from tests.support.things import declare_things


@contextmanager
def replica_of(primary, *options):
    """Gives a database's URL on the replica, and a function that changes it on the primary."""
    address, (file, offset) = sa.make_url(primary.url), execute(primary.url, "SHOW MASTER STATUS")[0][:2]
    with own_server(*BINLOG, *QUICK, "--server-id=2", *options) as replica:
        execute(
            replica.url,
            f"CHANGE MASTER TO MASTER_HOST = '{address.host}', MASTER_PORT = {address.port}, "
            f"MASTER_USER = '{address.username}', MASTER_PASSWORD = '{address.password}', "
            f"MASTER_LOG_FILE = '{file}', MASTER_LOG_POS = {offset}",
            "START REPLICA",
        )
        shop = primary.new_database()

        def change(*statements):
            file, offset = execute(shop, *statements, "SHOW MASTER STATUS")[0][:2]
            assert execute(replica.url, f"SELECT MASTER_POS_WAIT('{file}', {offset}, 60) >= 0") == [(1,)]

        change("CREATE TABLE things (id INT PRIMARY KEY)", "INSERT INTO things VALUES (1)")
        yield f"{replica.url}/{sa.make_url(shop).database}", change


def findings(project, monkeypatch, level="failure"):
    monkeypatch.setenv("MESHMART_SOURCE", project.source)
    monkeypatch.setenv("MESHMART_WAREHOUSE", project.warehouse)
    return [finding.text for finding in check(project.root) if finding.level == level]


@pytest.mark.only_on_mariadb
def test_a_replica_that_does_not_log_what_it_applies_is_refused(embedded, binlog_server, monkeypatch):
    with replica_of(binlog_server) as (url, _):
        least = reader(url)
        for user in (least, url):
            declare_things(embedded, user, "binlog")
            with pytest.raises(SourceError, match="log_slave_updates is OFF"):
                embedded.run()
            assert ["log_slave_updates is OFF" in text for text in findings(embedded, monkeypatch)] == [True]
        assert findings(embedded, monkeypatch, "warning") == []
        execute(url, "STOP REPLICA")
        assert ["does not follow its primary" in text for text in findings(embedded, monkeypatch, "warning")] == [True]
        execute(url, "RESET REPLICA ALL")
        assert Binlog(url).problems() == Binlog(least).problems() == []


@pytest.mark.system
@pytest.mark.only_on_mariadb
def test_a_replica_that_logs_is_followed_unless_a_filter_hides_the_table(embedded, binlog_server, monkeypatch):
    with replica_of(binlog_server, "--log-slave-updates") as (url, change):
        declare_things(embedded, reader(url), "binlog")

        def shop():
            yield
            change("INSERT INTO things VALUES (2)")
            yield

        embedded.live(shop())
        assert embedded.lines("SELECT id FROM ods_things_current ORDER BY id") == ["1", "2"]
        database = sa.make_url(url).database
        filters = [
            ("do_db", "other"),
            ("do_db", f"other,{database}"),
            ("ignore_db", database),
            ("do_table", f"{database}.other"),
            ("do_table", f"{database}.things"),
            ("ignore_table", f"{database}.things"),
            ("wild_do_table", r"meshmart\_%.th_ngs"),
            ("wild_do_table", "%.other%"),
            ("wild_ignore_table", "%.other%"),
            ("wild_ignore_table", "%.thing%"),
        ]
        for n, (name, value) in enumerate(filters, 3):
            execute(url, "STOP REPLICA", f"SET GLOBAL replicate_{name} = '{value}'", "START REPLICA")
            change(f"INSERT INTO things VALUES ({n})")
            is_applied = bool(execute(url, f"SELECT 1 FROM things WHERE id = {n}"))
            for user in (url, embedded.source):
                try:
                    with MySqlSource(user).open("things", with_position=True):
                        assert is_applied, (name, value)
                except SourceError as refusal:
                    assert (is_applied, f"replicate_{name} is" in str(refusal)) == (False, True), (name, value)
            if n == len(filters) + 2:
                assert ["replicate_wild_ignore_table" in text for text in findings(embedded, monkeypatch)] == [True]
            execute(url, "STOP REPLICA", f"SET GLOBAL replicate_{name} = ''")

"""A pytest plugin that says on which engines a test runs, and in which tier.

A test is in the quick tier unless it is marked `system`, takes one of SYSTEM_FIXTURES, or is a turn of the engines'
contract on a server.
"""

import pytest

from tests.support.mysql_server import VERSIONS

SYSTEM_FIXTURES = {"initdb", "object_store", "airflow", "browser", "checkout", "journey_data", "pyspark"}
"""Each stands for a further server, a browser, an install or large data."""


def pytest_addoption(parser):
    parser.addoption("--spark", action="store_true", help="run the tests that hold for every engine, on Spark alone")
    parser.addoption("--local-rows", type=int, help="for Spark's URL; with 0 the executors compute everything")
    parser.addoption("--mysql", choices=VERSIONS, help="run the tests that use MariaDB, on this MySQL in its place")


def pytest_generate_tests(metafunc):
    """A test that takes a warehouse is part of the contract that every engine keeps."""
    if "new_warehouse" not in metafunc.fixturenames:
        return
    marked = metafunc.definition.get_closest_marker
    if metafunc.config.getoption("--spark") or marked("only_on_spark"):
        engines = ["spark"]
    elif metafunc.config.getoption("--mysql"):
        engines = ["mariadb"]
    else:
        engines = ["duckdb", "mariadb", *(["spark"] if marked("also_on_spark") else [])]
    quick = {"duckdb", *(["mariadb"] if marked("quick_on_mariadb") else [])}
    turns = [pytest.param(engine, marks=[] if engine in quick else [pytest.mark.system]) for engine in engines]
    metafunc.parametrize("new_warehouse", turns, indirect=True)


def pytest_itemcollected(item):
    if SYSTEM_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.system)
    if group := _group_of(item):
        item.add_marker(pytest.mark.xdist_group(group))


def _group_of(item):
    """Tests that share a Spark server or a module's fixture go to one process, in order. The rest go anywhere."""
    if hasattr(item, "callspec") and item.callspec.params.get("new_warehouse") == "spark":
        return "spark"
    fixtures = item._fixtureinfo.name2fixturedefs.values()
    return item.path.stem if any(definitions[-1].scope == "module" for definitions in fixtures) else None


def _can_take_mysql(item):
    """A test that starts a MariaDB of its own cannot, and one that needs another large part is not about the server."""
    needs_others = {"mariadbd", *SYSTEM_FIXTURES}.intersection(item.fixturenames)
    if needs_others or any(map(item.get_closest_marker, ("only_on_mariadb", "only_on_spark"))):
        return False
    return bool({"mariadb", "binlog_server", "new_warehouse"}.intersection(item.fixturenames))


def pytest_collection_modifyitems(config, items):
    def is_chosen(item):
        if config.getoption("--mysql"):
            return _can_take_mysql(item)
        if item.get_closest_marker("long_on_spark"):
            return config.getoption("--spark")
        return "new_warehouse" in item.fixturenames or not config.getoption("--spark")

    config.hook.pytest_deselected(items=[item for item in items if not is_chosen(item)])
    items[:] = filter(is_chosen, items)

"""dags/, plugins/ and include/ copied into the home of an Airflow that has the requirements, but not meshmart."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.projects import REPOSITORY, query

OWN_DAG = "from airflow.sdk import DAG\n\ndag = DAG('payroll')\n"
OWN_PLUGIN = "from airflow.plugins_manager import AirflowPlugin\n\nclass Own(AirflowPlugin):\n    name = 'own'\n"
PLUGINS = """
import json, sys
from airflow import plugins_manager

found = {
    "plugins": [plugin["name"] for plugin in plugins_manager.get_plugin_info()],
    "errors": plugins_manager.get_import_errors(),
    "files": [name for name in sys.modules if name.endswith(("wiring", "business_time")) and "." not in name],
}
"""
RUN = """
import os, subprocess
from airflow.cli.cli_parser import get_parser
from airflow.dag_processing.dagbag import DagBag

os.rename("include/meshmart.yaml", "settings")
bag = DagBag()
found["without_settings"] = {"dags": list(bag.dags), "errors": list(bag.import_errors.values())}
os.rename("settings", "include/meshmart.yaml")
for command in (["db", "migrate"], ["dags", "reserialize"]):
    arguments = get_parser().parse_args(command)
    arguments.func(arguments)
dags = DagBag().dags
found["dags"], found["zone"] = sorted(dags), dags["warehouse_daily"].timetable.timezone
found["unasked"] = [dags["inventory_sync"].test(logical_date=None).state, os.path.exists(".meshmart/warehouse.duckdb")]
command = [sys.executable, "-m", "meshmart", "run", "inventory_sync"]
subprocess.run(command, env=os.environ | {"PYTHONPATH": "plugins"}, check=True)
open("exports/stock.csv", "w").write("store_id,product_id,units_on_hand\\ns1,tea,8\\n")
found["state"] = dags["inventory_sync"].test(logical_date=None).state
found["package"] = sys.modules["meshmart"].__file__
"""


def python_without_meshmart(folder):
    """A new environment with links to all of this one's packages but meshmart."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "meshmart" not in package.name:
            (packages / package.name).symlink_to(package)
    return folder / "bin/python"


def ask(python, script, home, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PYTHONPATH"))}
    environment = inherited | {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"} | variables
    command = [python, "-P", "-c", f"{script}\nopen('found.json', 'w').write(json.dumps(found, default=str))"]
    done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return json.loads((home / "found.json").read_text())


@pytest.mark.system
def test_the_copied_folders_run_beside_other_dags_and_plugins_but_not_without_their_settings(tmp_path):
    home = tmp_path / "airflow"
    own = {
        "dags/payroll.py": OWN_DAG,
        "plugins/own.py": OWN_PLUGIN,
        "plugins/.airflowignore": "draft.py\n",
        "plugins/draft.py": "raise NotImplementedError\n",
        "exports/stock.csv": "store_id,product_id,units_on_hand\ns1,tea,7\n",
    }
    for name, text in own.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    for folder in ("dags", "plugins", "include", "examples/demo/include"):
        shutil.copytree(REPOSITORY / folder, home / Path(folder).name, dirs_exist_ok=True)

    found = ask(python_without_meshmart(tmp_path / "venv"), PLUGINS + RUN, home, MESHMART_SOURCE="exports")

    assert (found["plugins"].count("meshmart"), "own" in found["plugins"]) == (1, True)
    assert (found["errors"], found["files"]) == ({}, [])
    assert found["without_settings"]["dags"] == ["payroll"]
    assert {"has no meshmart.yaml" in error for error in found["without_settings"]["errors"]} == {True}
    assert (len(found["dags"]), "Pacific/Auckland" in found["zone"], found["state"]) == (9, True, "success")
    # The default warehouse is made by the command line alone, and then a task loads it.
    assert found["unasked"] == ["failed", False]
    assert found["package"] == str(home / "plugins/meshmart/__init__.py")
    assert query(f"duckdb:///{home}/.meshmart/warehouse.duckdb", "SELECT units_on_hand FROM ods_stock") == [(8,)]


def test_an_installed_package_that_is_also_in_the_plugins_folder_registers_once(tmp_path):
    found = ask(sys.executable, PLUGINS, tmp_path, AIRFLOW__CORE__PLUGINS_FOLDER=str(REPOSITORY / "plugins"))

    assert (found["plugins"].count("meshmart"), found["errors"], found["files"]) == (1, {}, [])

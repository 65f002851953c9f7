"""docs/tutorial.md, pasted into a shell that has only an installed wheel."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from meshmart.project.graph import Project
from tests.support.airflow_api import DAILY, Airflow, wait_for
from tests.support.installs import install, project_files, run
from tests.support.projects import REPOSITORY

pytestmark = pytest.mark.system

TUTORIAL = (REPOSITORY / "docs/tutorial.md").read_text(encoding="utf-8")
STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
END_OF_STEP = "-- end of step --"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, REPOSITORY)
    meshmart = install(next(folder.glob("meshmart-*.whl")), folder / "venv")
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("MESHMART", "AIRFLOW", "PYTHONPATH"))
    }
    return inherited | {"PATH": f"{meshmart.parent}{os.pathsep}{os.defpath}"}


def test_the_commands_print_what_the_tutorial_shows_and_airflow_takes_over(environment, tmp_path):
    *steps, (serve, _) = STEP.findall(TUTORIAL)
    assert sum(bool(shown) for _, shown in steps) == TUTORIAL.count("```text") > 0

    # One shell for all, as for the reader, so that `cd` lasts.
    script = "".join(f"{commands}echo {END_OF_STEP}\n" for commands, _ in steps)
    printed = run("sh", "-ec", script, cwd=tmp_path, env=environment).split(f"{END_OF_STEP}\n")[:-1]
    for (commands, shown), output in zip(steps, printed, strict=True):
        if shown:
            assert output == shown, commands

    (root,) = tmp_path.iterdir()
    with subprocess.Popen(shlex.split(serve), cwd=root, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            login = [process.stdout.readline().partition(": ")[2].strip() for _ in ("URL", "Login", "Password")]
            assert all(login), f"{serve} did not start"
            airflow = Airflow(root, process, *login)
            wait_for("the first run to start", airflow.runs)
            tasks = {task["task_id"].rpartition(".")[2] for task in airflow.call("GET", f"{DAILY}/tasks")["tasks"]}
        finally:
            process.terminate()
    assert tasks >= {"ods_menu", "ods_till", "dw_menu", "dw_fact_sales", "dw_dim_date", "dm_section_days"}


def test_the_wheel_carries_the_larger_example_that_the_tutorial_points_to(journey_data, environment, tmp_path):
    run("meshmart", "init", tmp_path, "--example", "complete-journey", env=environment)

    assert project_files(tmp_path).items() >= project_files(REPOSITORY / "examples/complete-journey").items()
    assert "dw_fact_sales" in Project.load(tmp_path).steps
    assert "84.51°" in (tmp_path / "exports/README.md").read_text(encoding="utf-8")

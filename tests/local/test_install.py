"""meshmart installed outside the checkout, and the projects that it writes."""

import csv
import os
import shutil
import sys
from pathlib import Path

import pytest

from meshmart.core.errors import MeshmartError
from meshmart.local.scaffold import create_project
from meshmart.pages.served.paging import page_of
from meshmart.project.graph import Project
from tests.support.installs import install, project_files, run
from tests.support.projects import REPOSITORY, query

SHIPPED = ("pyproject.toml", "README.md", ".gitignore", "dags", "examples", "include", "plugins")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes are tested too."""
    root = tmp_path_factory.mktemp("checkout")
    for name in SHIPPED:
        (shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy)(REPOSITORY / name, root / name)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Test"]):
        run(*git, *arguments, cwd=root)
    return root


@pytest.fixture(scope="module")
def from_wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, checkout)
    (wheel,) = folder.glob("meshmart-*.whl")
    return install(wheel, folder / "venv")


def installed_files(command):
    (package,) = command.parents[1].glob("lib/*/site-packages/meshmart")
    files = (path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(package): path.read_bytes() for path in files}


def test_an_install_from_git_has_the_files_of_the_wheel(checkout, from_wheel, tmp_path):
    from_git = install(f"git+{checkout.as_uri()}", tmp_path / "venv")

    assert installed_files(from_git) == installed_files(from_wheel)
    assert "demo" in run(from_git, "--help")


def test_an_installed_meshmart_runs_the_demo_afresh_and_leaves_real_data_alone(from_wheel, tmp_path):
    meshmart, demo_folder = from_wheel, tmp_path / "demo"
    for left_over in ("meshmart.yaml", "shop.db", "include/tables/ods_old.yaml", ".meshmart/warehouse.duckdb"):
        (demo_folder / ".meshmart-demo" / left_over).parent.mkdir(parents=True, exist_ok=True)
        (demo_folder / ".meshmart-demo" / left_over).write_text("from an earlier demo")
    real = tmp_path / "real"
    real.mkdir()
    users_own = {
        "MESHMART_SOURCE": str(real),
        "MESHMART_WAREHOUSE": f"duckdb:///{real}/warehouse.duckdb",
        "AIRFLOW_CONN_MESHMART_WAREHOUSE": f"duckdb:///{real}/other.duckdb",
        "AIRFLOW_HOME": str(real / "airflow"),
    }

    printed = run(meshmart, "demo", cwd=demo_folder, env=os.environ | users_own)

    demo = demo_folder / ".meshmart-demo"
    indexes = [Path(line.partition(": ")[2]) for line in printed.splitlines()[-2:]]
    assert [index.name for index in indexes if index.is_file()] == ["index.html"] * 2
    written = [path.stem for index in indexes for path in index.parent.glob("*.csv")]
    assert sorted(written) == sorted(Project.load(demo).reports)
    reports = indexes[0].parent
    best_store = next(csv.DictReader((reports / "top_stores.csv").read_text("utf-8-sig").splitlines()))
    assert best_store["revenue"] in printed
    warehouse = f"duckdb:///{demo}/.meshmart/warehouse.duckdb"
    ((sales, products, prices),) = query(
        warehouse,
        "SELECT COUNT(*), COUNT(DISTINCT product_id), COUNT(DISTINCT CONCAT(product_id, price)) FROM dw_fact_sales",
    )
    assert 49_500 < sales < 50_000
    assert prices > products
    # The price lists are a month apart, and each changes a tenth of the prices at some time in between.
    ((assumed,),) = query(warehouse, "SELECT COUNT(*) FROM dw_fact_sales WHERE is_assumed")
    assert 0 < assumed < sales / 5
    spells = query(warehouse, "SELECT status FROM dw_store_status WHERE store_id = 'S-1' ORDER BY valid_from")
    assert spells == [("open",), ("closed",), ("open",)]
    assert query(warehouse, "SELECT COUNT(*) FROM dm_funnel WHERE reached_purchase > 10") == [(6,)]
    assert page_of(Project.load(demo), "ods_stock").total_rows == 2_000
    shipped, original, settings = project_files(demo), project_files(REPOSITORY), Path("meshmart.yaml")
    assert shipped.pop(settings).startswith(original.pop("include" / settings))
    assert {name: shipped.get(name) for name in original} == original
    assert (list(demo_folder.iterdir()), list(real.iterdir())) == ([demo], [])


def test_a_new_project_is_empty_and_valid(tmp_path):
    run(Path(sys.executable).with_name("meshmart"), "init", tmp_path / "shop")

    project = Project.load(tmp_path / "shop")
    assert (project.steps, project.reports) == ({}, {})
    assert (project.root / "dags/warehouse_daily.py").is_file()
    assert (project.root / "include/sql/dm").is_dir()


def test_init_writes_nothing_if_one_file_is_in_the_way(tmp_path):
    (tmp_path / "meshmart.yaml").write_text("timezone: Europe/Oslo\n")

    with pytest.raises(MeshmartError, match=r"already has meshmart\.yaml"):
        create_project(tmp_path, "metro")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["timezone: Europe/Oslo\n"]


def test_init_names_the_examples_when_given_another(tmp_path):
    with pytest.raises(MeshmartError, match="Choose from: metro, complete-journey"):
        create_project(tmp_path, "tesco")

"""Pages, reports, served tables and the archive in a storage that the user names."""

import io
import os
import shutil
import time
from datetime import timedelta

import pyarrow.parquet as pq
import pytest

from meshmart.connections.storage import storage_of
from meshmart.core.business_time import now
from meshmart.core.errors import DeclarationError, IdentityError, MeshmartError
from meshmart.operations.check import check
from meshmart.operations.forget import forget
from meshmart.operations.housekeeping import do_chore
from meshmart.pages.declarations import save_declarations, saved_project
from meshmart.pages.served.paging import page_of
from meshmart.project.privacy import personal_columns
from meshmart.reports import write_reports
from tests.support.projects import Project
from tests.support.shops import GOODS, GOODS_HEADER, declare_goods

PERSONAL = GOODS | {"name": {"type": "text", "personal": True}}


@pytest.fixture
def goods(embedded):
    declare_goods(embedded, "full", serve=True)
    embedded.write("include/sql/reports/prices.sql", "SELECT id, price FROM ods_goods")
    embedded.export("goods", GOODS_HEADER, "g,Marguerite,2", "h,Marguerite,bad")
    return embedded


@pytest.fixture
def objects(s3, monkeypatch):
    monkeypatch.setenv("MESHMART_STORAGE", s3.url(f"{(bucket := s3.new_bucket())}/shop"))
    return lambda: s3.objects(bucket)


def test_forget_reaches_object_storage_and_what_was_written_before_it_was_named(goods, objects, monkeypatch):
    with monkeypatch.context() as before:
        before.delenv("MESHMART_STORAGE")
        goods.run()
    goods.run()
    assert {key.split("/")[1] for key, content in objects().items() if b"Marguerite" in content} == {
        "quality",
        "served",
    }
    declare_goods(goods, "full", serve=True, columns=PERSONAL)

    done = goods.command("forget", "goods", "g")

    assert done.returncode == 0, done.stderr
    here = [file.read_bytes() for file in (goods.root / ".meshmart").rglob("*") if file.is_file()]
    assert b"Marguerite" not in b"".join([*objects().values(), *here])


def test_forget_stops_where_the_loads_storage_is_not_named(goods, tmp_path, monkeypatch):
    declare_goods(goods, "full", columns=PERSONAL)
    monkeypatch.setenv("MESHMART_STORAGE", str(tmp_path / "shared"))
    goods.run()
    monkeypatch.delenv("MESHMART_STORAGE")

    with pytest.raises(MeshmartError, match=r"written to .*/shared, and no storage is named here. Nothing was erased"):
        forget(goods.context(), "goods", ["g"], [])
    assert not (goods.root / ".meshmart").exists()


def test_housekeeping_archives_and_prunes_in_object_storage(goods, objects, monkeypatch):
    goods.settings(housekeeping={"keep_report_days": 1})
    for run_id in ("first", "second"):
        goods.run(run_id=run_id)
        newest = write_reports(goods.context())
        goods.tamper("UPDATE meta_run_log SET started_at = started_at - INTERVAL 1000 DAY")
        do_chore(goods.context(), "archive_logs", print)
    goods.run(run_id="last")
    do_chore(goods.context(), "archive_logs", print)
    later = time.time() + 3 * 86_400
    monkeypatch.setattr("meshmart.operations.housekeeping.pruning.now", lambda: now() + timedelta(days=3))
    monkeypatch.setattr("meshmart.pages.store.time", type("Clock", (), {"time": lambda: later}))

    do_chore(goods.context(), "prune_reports", print)

    found = objects()
    logs = (pq.read_table(io.BytesIO(content)) for key, content in found.items() if "/archive/meta_run_log/" in key)
    assert sorted(run_id for log in logs for run_id in log["run_id"].to_pylist()) == ["first"] * 2 + ["second"] * 2
    assert {key.split("/")[2] for key in found if key.startswith("shop/reports/")} == {newest.name}
    assert len([key for key in found if "/runs/" in key and key.endswith("ods_goods.json")]) == 1


def test_pages_of_a_served_table_in_object_storage_cross_its_batches(goods, objects, monkeypatch):
    monkeypatch.setattr("meshmart.pages.served.copies._BATCH_ROWS", 3)
    goods.export("goods", GOODS_HEADER, *(f"{id},Tea,1" for id in "abcdefgh"))
    goods.run()

    for offset, limit in ((0, 2), (2, 5), (6, 5), (8, 1), (9, 1), (99, 1)):
        rows = page_of(goods.context().project, "ods_goods", offset=offset, limit=limit).rows
        assert "".join(row["id"] for row in rows) == "abcdefgh"[offset : offset + limit]


@pytest.mark.parametrize("location", ["", "nonsense://key:hunter2@bucket"])
def test_a_storage_that_is_no_location_is_named_without_its_secret(goods, monkeypatch, location):
    monkeypatch.setenv("MESHMART_STORAGE", location)

    with pytest.raises(MeshmartError, match=r"set but empty|Cannot open nonsense://bucket\. Name a folder") as raised:
        goods.run()
    assert "hunter2" not in str(raised.value)


def test_check_fails_for_a_missing_bucket_and_for_a_personal_column_that_is_none(goods, s3):
    def failures(**settings):
        goods.settings(sources={"main": "exports"}, **settings)
        return [finding.text for finding in check(goods.root) if finding.level == "failure"]

    assert failures(storage=s3.url(f"{s3.new_bucket()}/shop"), parquet=True) == []
    assert failures(storage=s3.url("missing/shop")) == [
        "The bucket of s3://missing/shop does not exist. Create it, or name another."
    ]
    assert "dm_names is no DW or DM table" in failures(parquet={"personal": ["dm_names.name"]})[0]


def test_a_rerun_of_an_old_commit_does_not_undo_a_later_ones_declarations(goods, tmp_path):
    goods.settings(storage=str(tmp_path / "shared"))
    storage = storage_of(goods.context().project)
    with pytest.raises(DeclarationError, match="Run one of its DAGs"):
        saved_project(storage)

    for commit, columns in (("old", GOODS), ("new", PERSONAL), ("old", GOODS)):
        for file in storage.local.glob("declarations/*"):
            os.utime(file, (file.stat().st_mtime - 10,) * 2)
        declare_goods(goods, "full", columns=columns)
        save_declarations(goods.context().project, commit)

    assert personal_columns(saved_project(storage))["ods_goods"] == {"name"}


def test_a_project_is_the_same_in_each_commits_folder_and_another_bundle_is_not(goods, tmp_path):
    def checked_out(folder, *tables):
        project = Project(shutil.copytree(goods.root, tmp_path / folder), goods.warehouse)
        for table in tables:
            project.declare(table, kind="full", source="goods", columns={"id": "text"})
        return project

    checked_out(f"shop/versions/{'a' * 40}", "ods_ids").run()
    with pytest.raises(IdentityError, match=r"shop/versions/<commit> and not declared here"):
        checked_out(f"other/versions/{'b' * 40}").run()

    assert "ods_goods" in checked_out(f"shop/versions/{'c' * 40}").run()

"""Backups, and the version of the stored format."""

import pytest

from meshmart.core.errors import MeshmartError
from meshmart.operations.backup import back_up, restore
from tests.support import crashes


@pytest.mark.system
def test_a_backup_restored_into_either_engine_goes_on_like_the_original(project, mariadb, tmp_path):
    crashes.prepare(project)
    project.run("2024-03-01")
    project.run("2024-03-03")
    back_up(project.context(), tmp_path / "backup")
    for export in project.exports.glob("*/2024-03-0[13].csv"):
        export.unlink()
    project.run()
    undisturbed = crashes.stored(project)
    for project.warehouse in (mariadb.new_database(), f"duckdb:///{tmp_path / 'restored.duckdb'}"):
        restore(project.context(), tmp_path / "backup")
        project.run()
        assert crashes.stored(project) == undisturbed


def test_neither_a_backup_nor_a_warehouse_is_overwritten_and_a_damaged_backup_is_refused(embedded, tmp_path):
    crashes.prepare(embedded)
    embedded.run()
    back_up(embedded.context(), folder := tmp_path / "backup")
    with pytest.raises(MeshmartError, match="exists already"):
        back_up(embedded.context(), folder)
    with pytest.raises(MeshmartError, match="is not empty"):
        restore(embedded.context(), folder)
    (folder / "ods_goods.parquet").write_bytes(b"")
    with pytest.raises(MeshmartError, match=r"damaged.*ods_goods"):
        restore(embedded.context(), folder)
    (folder / "manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(MeshmartError, match="format 99"):
        restore(embedded.context(), folder)


@pytest.mark.system
def test_a_warehouse_in_a_newer_format_is_neither_written_nor_read(project):
    crashes.prepare(project)
    project.run("2024-03-01")
    before = project.rows()
    project.tamper("UPDATE meta_format SET version = 99")
    with pytest.raises(MeshmartError, match=r"format 99.*Upgrade"):
        project.run()
    with pytest.raises(MeshmartError, match="format 99"):
        project.context().require_warehouse()
    assert project.rows() == before

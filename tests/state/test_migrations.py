"""The steps that bring a stored format up to date, in a warehouse and in a backup."""

from dataclasses import replace

import pytest

from meshmart.core.column_types import INTEGER, TEXT
from meshmart.core.statements import sql
from meshmart.engines import engine_for
from meshmart.operations.backup import back_up, restore
from meshmart.state import migrations
from meshmart.state.ledger import Ledger
from meshmart.state.migrations import Step, set_up
from meshmart.state.schema import FORMAT_VERSION, META
from meshmart.state.tables import ChangesState
from tests.support.projects import Project

RANGES = "SELECT position, checksum, key_sum FROM meta_range ORDER BY position"


def store_as(project, version, table, columns, rows):
    """A warehouse of that format, with one table in the shape that it had then."""
    with engine_for(project.warehouse).writing() as warehouse:
        set_up(warehouse)
        casts = [sql("CAST({c} AS {type}) AS {c}", c=name, type=type) for name, type in columns.items()]
        values = [sql("({row:value})", row=row) for row in rows]
        given = sql("SELECT {casts} FROM (VALUES {values}) AS t ({names})", casts=casts, values=values, names=columns)
        warehouse.state.replace_table(table, replace(META[table], columns=columns), given)
    project.tamper(f"UPDATE meta_format SET version = {version}")


def store_ranges_in_format_3(project):
    columns = {name: type for name, type in META["meta_range"].columns.items() if name != "key_sum"}
    sums = ["11", "22:5", ":6", None]
    store_as(
        project, 3, "meta_range", columns, [("ods_t", at, None, 1, one, None, None) for at, one in enumerate(sums)]
    )


def test_a_step_splits_a_column_and_is_not_repeated_after_a_crash(project, monkeypatch):
    store_ranges_in_format_3(project)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(migrations, "drop_unusable_days", lambda _: 1 / 0)
        with project.context().writing():
            pass
    assert project.lines("SELECT MAX(version) FROM meta_format") == ["3"]
    with project.context().writing():
        pass
    assert project.lines(RANGES) == ["0,11,", "1,22,5", "2,,6", "3,,"]
    assert project.lines("SELECT MAX(version) FROM meta_format") == [str(FORMAT_VERSION)]


def test_a_backup_of_an_older_format_goes_through_the_same_steps(project, new_warehouse, tmp_path):
    store_ranges_in_format_3(project)
    back_up(project.context(), tmp_path / "backup")
    restored = Project(project.root, new_warehouse())
    restore(restored.context(), tmp_path / "backup")
    assert restored.lines(RANGES) == ["0,11,", "1,22,5", "2,,6", "3,,"]


def test_steps_run_in_their_order_and_can_rename_and_retype_a_column(project, monkeypatch):
    columns = {name: META["meta_day"].columns[name] for name in ("table_name", "day")} | {"number": TEXT}
    store_as(project, 1, "meta_day", columns, [("dw_t", "2024-03-01", "no. 7")])
    steps = [
        Step(2, "meta_day", changes={"number": "CAST(substr(number, 5) AS BIGINT)"}, former_types={"number": TEXT}),
        Step(3, "meta_day", adds={"batch_id": "number + 1"}, former_types={"number": INTEGER}),
    ]
    monkeypatch.setattr(migrations, "STEPS", steps)
    with project.context().writing():
        pass
    assert project.query("SELECT * FROM meta_day")[0][2:] == (8,)


def test_a_state_keeps_what_it_said_under_its_former_field_names(embedded):
    state = '{"kind": "zipper", "is_doubtful": true, "watch": {"lapses": [{"since": "2024-03-01T00:00:00"}]}}'
    store_as(embedded, 3, "meta_table", META["meta_table"].columns, [("ods_t", state)])
    with embedded.context().writing() as warehouse:
        found = Ledger(warehouse).state("ods_t", ChangesState)
    assert found.needs_full_read and found.watermark.is_in_gap

"""The record of restatements shows no personal value, and `forget` reaches it."""

from meshmart.operations.forget import forget, scrub
from meshmart.state.restatements.model import row_id
from meshmart.state.restatements.records import TABLES
from tests.support.explanations import explained
from tests.support.pages import on_disk, site


def test_personal_values_are_never_recorded_and_forget_reaches_those_from_before_their_mark(project):
    columns = {"id": "integer", "email": "varchar(40)", "day": "date", "paid": "decimal(8,2)"}
    stream = "SELECT id, email, day, paid FROM ods_orders_current"
    project.declare("ods_orders", kind="incremental", key=["id"], columns=columns)
    project.declare("dw_orders", stream, kind="fact", key=["id"], event_time="day", date_column="day")
    project.declare(
        "dm_buyers", "SELECT email, SUM(paid) AS paid FROM dw_orders GROUP BY email", kind="mart", key=["email"]
    )

    def load(day, email, paid):
        project.export(
            f"orders/{day}", "id,email,day,paid", f"1,{email},2024-03-01,{paid}", f"2,bo@b.example,2024-03-01,{paid}"
        )
        project.run()

    def recorded():
        return str([project.query(f"SELECT * FROM {table}") for table in TABLES]) + on_disk(project)

    load("2024-03-01", "ann@a.example", 5)
    load("2024-03-02", "ann@new.example", 6)
    assert "ann@a.example" in recorded()
    columns["email"] = {"type": "varchar(40)", "personal": True}
    project.declare("ods_orders", kind="incremental", key=["id"], columns=columns)
    shown = [
        explained(project, *row) for row in (("dw_orders", 1), ("ods_orders", 1), ("dm_buyers", "ann@new.example"))
    ]
    assert "example" not in "".join([*shown, site(project).restatements()])
    load("2024-03-03", "ann@third.example", 8)
    assert "third" not in recorded()

    erasure = forget(project.context(), "ods_orders", ["1"], [])
    project.run(tables=erasure.to_follow)
    scrub(project.context(), erasure)
    digests = [row_id([f"ann@{host}.example"]) for host in ("a", "new", "third")]
    assert not any(one in recorded() for one in ("ann@", *digests))
    assert "paid 6.00 → 8.00 (+2.00)" in explained(project, "dm_buyers", "bo@b.example")

"""Brings a mart up to date from its input's last change, at a cost that follows that change.

The SELECT runs over the rows that the input gained, and again over those that it lost. Each group's sums and counts
then move by the difference. Where that leaves any doubt, such as a removed maximum, the caller computes the dates.
"""

from typing import TYPE_CHECKING

from meshmart.core.statements import FALSE, TRUE, Sql, all_of, any_of, each, matching, no_rows, sql
from meshmart.engines.dialects import to_duckdb
from meshmart.project.increments import Merge
from meshmart.runtime.warmth import Delta

if TYPE_CHECKING:
    from meshmart.builds.mart.build import SelectedBuild

_MERGED: dict[Merge, str] = {
    "group": "COALESCE({c:o}, {c:a}, {c:r})",
    "sum": "COALESCE({c:o} + {c:a}, {c:o}, {c:a}) - COALESCE({c:r}, 0)",
    "count": "COALESCE({c:o}, 0) + COALESCE({c:a}, 0) - COALESCE({c:r}, 0)",
    "rows": "COALESCE({c:o}, 0) + COALESCE({c:a}, 0) - COALESCE({c:r}, 0)",
    "min": "least({c:o}, {c:a})",
    "max": "greatest({c:o}, {c:a})",
}
# A sum of zero may be one of no values, which is NULL. An extreme may have been that of a removed row.
_DOUBTS: dict[Merge, str] = {
    "sum": "({c:r} IS NOT NULL AND {c:a} IS NULL AND {c:o} = {c:r})",
    "min": "({c:r} = {c:o} AND NOT COALESCE({c:a} <= {c:o}, false))",
    "max": "({c:r} = {c:o} AND NOT COALESCE({c:a} >= {c:o}, false))",
}


def apply_delta(build: "SelectedBuild", table: str, delta: Delta) -> Sql | None:
    """Fills stage_selected and returns the FROM clause of the rows that it replaces, or None if it cannot."""
    merges = build.select.merges(build.catalog.visible_to(build.select), table)
    holds_rows_back = any(check.severity == "quarantine" for check in build.table.checks)
    if not merges or holds_rows_back or not build.unit or not _is_exact(build, merges):
        return None
    if any(merges[name] != "group" for name in build.unit):
        return None
    stage, warehouse, columns = build.stage, build.warehouse, build.catalog.visible(table)
    for name, rows in (("stage_gained", delta.added), ("stage_lost", delta.removed)):
        if not rows.num_rows:
            stage.create(name, no_rows(build.columns))
            continue
        with stage.local.spooled(rows.schema, rows.to_batches()) as spooled:
            stage.take("stage_delta", spooled)
        warehouse.share("stage_delta", columns, is_key=False)
        warehouse.pull(name, build.select.reading({table: sql("SELECT * FROM stage_delta")}), build.columns)
    unit = {name: build.columns[name] for name in build.unit}
    stage.create("stage_touched", sql("SELECT {unit} FROM stage_gained UNION SELECT {unit} FROM stage_lost", unit=unit))
    unusable = [
        sql("{c} IS NULL OR length(CAST({c} AS VARCHAR)) > {n}", c=c, n=type.size if type.kind == "text" else None)
        for c, type in unit.items()
    ]
    if stage.count(sql("FROM stage_touched WHERE {unusable}", unusable=any_of(unusable))):
        return None
    warehouse.share("stage_touched", unit)
    published = sql("stage_touched AS k JOIN {table} AS t ON {on}", table=build.step.table, on=matching(unit, "t", "k"))
    warehouse.pull(
        "stage_kept", sql("SELECT {names:t} FROM {rows}", names=build.columns, rows=published), build.columns
    )
    if set(merges.values()) == {"group"}:
        stage.create("stage_selected", sql("(FROM stage_kept UNION ALL FROM stage_gained) EXCEPT ALL FROM stage_lost"))
        return published
    return published if _merge_groups(build, merges) else None


def _is_exact(build: "SelectedBuild", merges: dict[str, Merge]) -> bool:
    """Rounded sums, and sums of floats, do not add up."""
    inferred = dict(
        build.catalog.describe(
            build.select.file, to_duckdb(build.catalog.over_no_rows(build.select, build.table.types))
        )
    )
    for name in (name for name, merge in merges.items() if merge == "sum"):
        scale = int(inferred[name].rpartition(",")[2].rstrip(")")) if inferred[name].startswith("DECIMAL") else 0
        if "DOUBLE" in (inferred[name], build.columns[name].kind.upper()) or scale > build.columns[name].scale:
            return False
    return True


def _merge_groups(build: "SelectedBuild", merges: dict[str, Merge]) -> bool:
    def of(*kinds: Merge) -> list[str]:
        return [name for name, merge in merges.items() if merge in kinds]

    totals, steps = build.select.totals(build.catalog.visible_to(build.select)), build.session.run.project.steps
    never_null = {
        name for name, total in totals.items() if total.table in steps and total.column in steps[total.table].never_null
    }
    is_left = any_of([sql("r._is IS NULL OR a._is"), *each("{c:o} <> {c:r}", of("sum", "count", "rows", "min", "max"))])
    is_gone = sql("NOT COALESCE({is_left}, false)", is_left=is_left) if of("rows") else FALSE
    doubts = [sql(_DOUBTS[merges[name]], c=name) for name in of(*_DOUBTS) if name not in never_null]
    merged = sql(
        """SELECT {values}, {is_gone} AS _is_gone, NOT COALESCE({is_left}, false) OR {doubts} AS _is_doubtful
           FROM stage_kept AS o
           FULL JOIN (SELECT *, {true} AS _is FROM stage_gained) AS a ON {gained}
           LEFT JOIN (SELECT *, {true} AS _is FROM stage_lost) AS r ON {lost}""",
        values=[
            sql(f"CAST({_MERGED[merge]} AS {{type}}) AS {{c}}", c=c, type=build.columns[c])
            for c, merge in merges.items()
        ],
        is_gone=is_gone,
        is_left=is_left,
        doubts=any_of(doubts),
        true=TRUE,
        gained=all_of(each("{c:o} IS NOT DISTINCT FROM {c:a}", of("group"))),
        lost=all_of(each("{c:o} IS NOT DISTINCT FROM {c:r}", of("group"))),
    )
    build.stage.create("stage_merged", merged)
    if build.stage.count(sql("FROM stage_merged WHERE _is_doubtful AND NOT _is_gone")):
        return False
    build.stage.create(
        "stage_selected", sql("SELECT {names} FROM stage_merged WHERE NOT _is_gone", names=build.columns)
    )
    return True

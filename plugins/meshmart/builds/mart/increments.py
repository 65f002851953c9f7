"""Brings a mart up to date from its input's last change, at a cost that follows that change.

The SELECT runs over the rows that the input gained, and again over those that it lost. Each group's sums and counts
then move by the difference. Where that leaves any doubt, such as a removed maximum, the caller computes the dates.
"""

from collections.abc import Iterable

import pyarrow as pa

from meshmart.builds.base import Slice
from meshmart.builds.cache import Delta
from meshmart.builds.mart.inputs import MartInputs
from meshmart.core.statements import FALSE, TRUE, Staged, all_of, any_of, each, matching, no_rows, sql
from meshmart.project.increments import Merge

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


def apply_delta(mart: MartInputs, table: str, delta: Delta) -> Slice | None:
    """The changed groups, not yet numbered, or None if they cannot be had this way."""
    merges = mart.once(("merges", table), lambda: mart.select.merges(mart.catalog.visible_to(mart.select), table))
    holds_rows_back = any(check.severity == "quarantine" for check in mart.table.checks)
    if not merges or holds_rows_back or not mart.unit:
        return None
    sums = [name for name, merge in merges.items() if merge == "sum"]
    if not are_sums_exact(mart, sums) or any(merges[name] != "group" for name in mart.unit):
        return None
    stage, warehouse, unit = mart.stage, mart.warehouse, {name: mart.columns[name] for name in mart.unit}
    gained, lost = (_selected_from(mart, table, rows) for rows in (delta.added, delta.removed))
    both = "SELECT {unit} FROM {gained} UNION SELECT {unit} FROM {lost}"
    touched = stage.create(sql(both, unit=unit, gained=gained, lost=lost))
    unusable = [
        sql("{c} IS NULL OR length(CAST({c} AS VARCHAR)) > {n}", c=c, n=type.size if type.kind == "text" else None)
        for c, type in unit.items()
    ]
    if stage.count(sql("FROM {touched} WHERE {unusable}", touched=touched, unusable=any_of(unusable))):
        return None
    keys, on = warehouse.share(touched, unit), matching(unit, "t", "k")
    published = sql("{keys} AS k JOIN {table} AS t ON {on}", keys=keys, table=mart.step.table, on=on)
    kept = warehouse.pull(sql("SELECT {names:t} FROM {rows}", names=mart.columns, rows=published), mart.columns)
    if set(merges.values()) == {"group"}:
        rows = sql("(FROM {kept} UNION ALL FROM {gained}) EXCEPT ALL FROM {lost}", kept=kept, gained=gained, lost=lost)
        return Slice(stage.create(rows), published)
    merged = _merged_groups(mart, merges, kept, gained, lost)
    return Slice(merged, published) if merged else None


def _selected_from(mart: MartInputs, table: str, rows: pa.Table) -> Staged:
    if not rows.num_rows:
        return mart.stage.create(no_rows(mart.columns))
    staged = mart.stage.take_batches(rows.schema, rows.to_batches())
    shared = mart.warehouse.share(staged, mart.catalog.visible(table), is_key=False)
    return mart.warehouse.pull(mart.select.reading({table: sql("SELECT * FROM {rows}", rows=shared)}), mart.columns)


def are_sums_exact(mart: MartInputs, names: Iterable[str]) -> bool:
    """Rounded sums, and sums of floats, do not add up."""
    inferred = mart.once("inferred", lambda: dict(mart.catalog.prove(mart.select, mart.table.types)[1]))
    for name in names:
        scale = int(inferred[name].rpartition(",")[2].rstrip(")")) if inferred[name].startswith("DECIMAL") else 0
        if "DOUBLE" in (inferred[name], mart.columns[name].kind.upper()) or scale > mart.columns[name].scale:
            return False
    return True


def _merged_groups(
    mart: MartInputs, merges: dict[str, Merge], kept: Staged, gained: Staged, lost: Staged
) -> Staged | None:
    def of(*kinds: Merge) -> list[str]:
        return [name for name, merge in merges.items() if merge in kinds]

    totals, steps = mart.totals, mart.session.project.steps
    never_null = {
        name for name, total in totals.items() if total.table in steps and total.column in steps[total.table].never_null
    }
    is_left = any_of([sql("r._is IS NULL OR a._is"), *each("{c:o} <> {c:r}", of("sum", "count", "rows", "min", "max"))])
    is_gone = sql("NOT COALESCE({is_left}, false)", is_left=is_left) if of("rows") else FALSE
    doubts = [sql(_DOUBTS[merges[name]], c=name) for name in of(*_DOUBTS) if name not in never_null]
    merged = sql(
        """SELECT {values}, {is_gone} AS _is_gone, NOT COALESCE({is_left}, false) OR {doubts} AS _is_unsure
           FROM {kept} AS o
           FULL JOIN (SELECT *, {true} AS _is FROM {gained}) AS a ON {is_gained}
           LEFT JOIN (SELECT *, {true} AS _is FROM {lost}) AS r ON {is_lost}""",
        values=[
            sql(f"CAST({_MERGED[merge]} AS {{type}}) AS {{c}}", c=c, type=mart.columns[c])
            for c, merge in merges.items()
        ],
        is_gone=is_gone,
        is_left=is_left,
        doubts=any_of(doubts),
        true=TRUE,
        kept=kept,
        gained=gained,
        lost=lost,
        is_gained=all_of(each("{c:o} IS NOT DISTINCT FROM {c:a}", of("group"))),
        is_lost=all_of(each("{c:o} IS NOT DISTINCT FROM {c:r}", of("group"))),
    )
    groups = mart.stage.create(merged)
    if mart.stage.count(sql("FROM {groups} WHERE _is_unsure AND NOT _is_gone", groups=groups)):
        return None
    return mart.stage.create(sql("SELECT {names} FROM {groups} WHERE NOT _is_gone", names=mart.columns, groups=groups))

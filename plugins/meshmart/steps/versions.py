"""The SQL that turns a zipper's ODS rows into versions. Times are whole microseconds until the last step."""

from collections.abc import Sequence

from meshmart.business_time import END, Clock
from meshmart.column_types import Columns
from meshmart.declarations.tables import ZipperTable
from meshmart.statements import Sql, any_of, each, matching, sql

# A change whose time is not known took effect at the start of its read's day, or at the previous read if later.
_READS = """
    SELECT batch_id AS _batch, greatest({day_start}, lag(stamp) OVER (ORDER BY stamp)) AS _earliest
    FROM stage_stamps"""

# An event is a run of ODS rows with the same tracked values, or a deletion. It shows its last row's other values.
_EVENTS = """
    WITH compared AS (
        SELECT *, {differs} AS _opens, epoch_us(COALESCE(_changed_at, _earliest)) AS _assumed,
               CASE WHEN _changed_at IS NOT NULL THEN NULL
                    WHEN {modified} IS DISTINCT FROM lag({modified}) OVER by_stamp AND {modified} <= _stamp
                    THEN epoch_us({modified}) END AS _declared
        FROM ({changes}) JOIN ({reads}) USING (_batch)
        WINDOW by_stamp AS (PARTITION BY {key} ORDER BY _stamp)
    ), numbered AS (
        SELECT *, COUNT(*) FILTER (_opens) OVER (PARTITION BY {key} ORDER BY _stamp) AS _n FROM compared
    )
    SELECT {columns}, _op, _n, _first_assumed AS _assumed, _first_declared AS _declared FROM (
        SELECT *, first_value(_assumed) OVER run AS _first_assumed, first_value(_declared) OVER run AS _first_declared,
               lead(_stamp) OVER run AS _next
        FROM numbered WINDOW run AS (PARTITION BY {key}, _n ORDER BY _stamp))
    WHERE _next IS NULL"""

# A modification time counts if it is after the start of the event before, and that start is that event's
# modification time only if that one counted. Each event thus settles the question, repeats the previous answer, or
# inverts it; so the answer is the last settled one, inverted once for each inversion since.
_TIMED = """
    WITH candidates AS (
        SELECT *, COALESCE(_declared > lag(_assumed) OVER by_n, _declared IS NOT NULL) AS _if_assumed,
                  COALESCE(_declared > lag(_declared) OVER by_n, _if_assumed) AS _if_declared
        FROM ({events}) WINDOW by_n AS (PARTITION BY {key} ORDER BY _n)
    ), chained AS (
        SELECT *, COUNT(*) FILTER (_if_assumed = _if_declared) OVER (PARTITION BY {key} ORDER BY _n) AS _chain
        FROM candidates
    )
    SELECT {columns}, _op, _n,
           CASE WHEN first_value(_if_assumed) OVER link
                     <> (COUNT(*) FILTER (_if_assumed AND NOT _if_declared) OVER link % 2 = 1)
                THEN _declared ELSE _assumed END AS _start
    FROM chained WINDOW link AS (PARTITION BY {key}, _chain ORDER BY _n)"""

# Most keys have one row, which needs none of the sorting.
_SEVERAL = """
    SELECT c.* FROM ({changes}) AS c {side} JOIN (SELECT {key} FROM ({changes}) GROUP BY {key} HAVING COUNT(*) > 1) AS k
    ON {on}"""
_SINGLE = """
    SELECT {columns}, _op, COALESCE(_changed_at, CASE WHEN {modified} <= _stamp THEN {modified} END, _earliest),
           CAST(NULL AS TIMESTAMP)
    FROM ({changes}) JOIN ({reads}) USING (_batch)"""

_VERSIONS = """
    WITH spaced AS (
        SELECT *, make_timestamp(_n + MAX(_start - _n) OVER (PARTITION BY {key} ORDER BY _n)) AS valid_from
        FROM ({timed})
    ), closed AS (
        SELECT {columns}, _op, valid_from, lead(valid_from) OVER (PARTITION BY {key} ORDER BY _n) AS _end FROM spaced
        UNION ALL {single}
    )
    SELECT {surrogate} AS {surrogate_key}, {columns}, valid_from, COALESCE(_end, {end}) AS valid_to,
           CAST({local_start} AS DATE) AS start_date, COALESCE(CAST({local_end} AS DATE) - 1, {last_day}) AS end_date
    FROM closed WHERE _op = 'upsert'"""


def surrogate(key: Sequence[str], columns: Columns) -> Sql:
    """The first 60 bits of the MD5 of `<length>:<value>|` for each key part, then valid_from in microseconds."""
    texts = [
        sql("CAST(epoch_us({c}) AS VARCHAR)" if columns[c].kind == "timestamp" else "CAST({c} AS VARCHAR)", c=c)
        for c in key
    ]
    parts = [sql("length({text}), ':', {text}, '|'", text=text) for text in texts]
    return sql("CAST('0x' || left(md5(concat({parts}, epoch_us(valid_from))), 15) AS BIGINT)", parts=parts)


def versions(table: ZipperTable, columns: Columns, surrogate_key: str, changes: Sql, clock: Clock) -> Sql:
    """`changes` has all usable ODS rows of some keys; stage_stamps has the stamps of the accepted reads."""
    tracked = [name for name in table.tracked(columns) if name not in table.omit]
    several, single = (
        sql(_SEVERAL, changes=changes, side=Sql(side), key=table.key, on=matching(table.key, "c", "k"))
        for side in ("SEMI", "ANTI")
    )
    day_start = clock.instant(sql("date_trunc('day', {local})", local=clock.local(sql("stamp"))))
    common = {
        "modified": table.modified_at or sql("CAST(NULL AS TIMESTAMP)"),
        "reads": sql(_READS, day_start=day_start),
        "columns": columns,
    }
    differs = any_of(each("{c} IS DISTINCT FROM lag({c}) OVER by_stamp", ["_op", *tracked]))
    events = sql(_EVENTS, differs=differs, changes=several, key=table.key, **common)
    timed = _TIMED if table.modified_at else "SELECT *, _assumed AS _start FROM ({events})"
    return sql(
        _VERSIONS,
        timed=sql(timed, events=events, key=table.key, columns=columns),
        key=table.key,
        columns=columns,
        single=sql(_SINGLE, changes=single, **common),
        surrogate=surrogate(table.key, columns),
        surrogate_key=surrogate_key,
        end=END,
        last_day=END.date(),
        local_start=clock.local(sql("valid_from")),
        local_end=clock.local(sql("_end")),
    )


def overlapping(rows: Sql, key: Sequence[str]) -> Sql:
    """Also finds a key with two open versions, since the first of them overlaps the second."""
    return sql(
        """SELECT {key} FROM (
               SELECT {key}, valid_from, valid_to,
                      LEAD(valid_from) OVER (PARTITION BY {key} ORDER BY valid_from) AS next_from
               FROM ({rows}) AS versions) AS ordered
           WHERE valid_to < valid_from OR next_from < valid_to""",
        key=key,
        rows=rows,
    )

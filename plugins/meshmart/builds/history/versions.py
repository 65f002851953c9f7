"""The SQL that turns a zipper's ODS rows into versions. Times are whole microseconds until the last step."""

from collections.abc import Sequence

from meshmart.builds.history.certainty import MADE_BEFORE, MADE_FROM
from meshmart.core.business_time import END, Clock
from meshmart.core.column_types import Columns
from meshmart.core.statements import Sql, Staged, any_of, each, hashable_text, matching, sql
from meshmart.project.tables import ZipperTable
from meshmart.state.ledger import LIVE

# A change whose time is not known took effect at the start of its read's day, or at the previous read if later.
# A poll may have missed what a whole read finds, whereas a file of changes holds them all.
# A modification time may come from a clock that is a little ahead, and a day's export is made during the next day.
_READS = """
    SELECT batch_id AS _batch, greatest({day_start}, lag(stamp) OVER by_stamp) AS _earliest,
           CASE WHEN is_whole
                THEN MAX(CASE WHEN is_whole THEN stamp END)
                     OVER (ORDER BY stamp ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
                ELSE lag(stamp) OVER by_stamp END AS _looked_at,
           COALESCE(read_at, stamp) AS _read_at, origin <> {live:value} AS _is_dated,
           CASE WHEN origin <> {live:value} THEN stamp + INTERVAL 24 HOUR
                ELSE COALESCE(read_at, stamp) + INTERVAL 1 HOUR END AS _latest
    FROM {stamps} WINDOW by_stamp AS (ORDER BY stamp)"""

# An event is a run of ODS rows with the same tracked values, or a deletion. It shows its last row's other values.
_EVENTS = """
    WITH compared AS (
        SELECT *, {differs} AS _opens, epoch_us(COALESCE(_changed_at, _earliest)) AS _assumed,
               CASE WHEN _changed_at IS NOT NULL THEN NULL
                    WHEN {modified} IS DISTINCT FROM lag({modified}) OVER by_stamp AND {modified} <= _latest
                    THEN epoch_us({modified}) END AS _declared,
               epoch_us(greatest(_looked_at, lag(_stamp) OVER by_stamp)) + 1 AS _unseen_from
        FROM ({changes}) JOIN ({reads}) USING (_batch)
        WINDOW by_stamp AS (PARTITION BY {key} ORDER BY _stamp)
    ), numbered AS (
        SELECT *, COUNT(*) FILTER (_opens) OVER (PARTITION BY {key} ORDER BY _stamp) AS _n FROM compared
    )
    SELECT {columns}, _op, _n, _stamp, {as_first} FROM (
        SELECT *, {firsts}, lead(_stamp) OVER run AS _next
        FROM numbered WINDOW run AS (PARTITION BY {key}, _n ORDER BY _stamp))
    WHERE _next IS NULL"""
_OF_FIRST_ROW = ("_assumed", "_declared", "_changed_at", "_unseen_from", "_read_at", "_is_dated")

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
    SELECT {columns}, _op, _n, _stamp, _assumed, _changed_at, _unseen_from, _read_at, _is_dated,
           CASE WHEN first_value(_if_assumed) OVER link
                     <> (COUNT(*) FILTER (_if_assumed AND NOT _if_declared) OVER link % 2 = 1)
                THEN _declared END AS _declared
    FROM chained WINDOW link AS (PARTITION BY {key}, _chain ORDER BY _n)"""

# Most keys have one row, which needs none of the sorting.
_SEVERAL = """
    SELECT c.* FROM ({changes}) AS c {side} JOIN (SELECT {key} FROM ({changes}) GROUP BY {key} HAVING COUNT(*) > 1) AS k
    ON {on}"""
_SINGLE = """
    SELECT {columns}, _op, COALESCE(_changed_at, make_timestamp(_declared), _earliest), CAST(NULL AS TIMESTAMP),
           {made_before}, _blind_from
    FROM (SELECT *, CASE WHEN _changed_at IS NULL AND {modified} <= _latest THEN epoch_us({modified}) END AS _declared
          FROM ({changes}) JOIN ({reads}) USING (_batch)) LEFT JOIN {blind} USING ({key}, _stamp)"""

_VERSIONS = """
    WITH spaced AS (
        SELECT *, make_timestamp(_n + MAX(COALESCE(_declared, _assumed) - _n) OVER by_n) AS valid_from,
               MAX(CASE WHEN _op = 'upsert' THEN {made_before} END) OVER by_n AS _sure_from,
               least(_blind_from, MIN(least(_blind_from, CASE WHEN _op = 'upsert' THEN {made_from} END)) OVER (
                   PARTITION BY {key} ORDER BY _n DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) AS _sure_to
        FROM ({timed}) LEFT JOIN {blind} USING ({key}, _stamp) WINDOW by_n AS (PARTITION BY {key} ORDER BY _n)
    ), closed AS (
        SELECT {columns}, _op, valid_from, lead(valid_from) OVER (PARTITION BY {key} ORDER BY _n) AS _end,
               _sure_from, _sure_to
        FROM spaced
        UNION ALL {single}
    )
    SELECT {surrogate} AS {surrogate_key}, {landed}, valid_from, COALESCE(_end, {end}) AS valid_to,
           CAST({local_start} AS DATE) AS start_date, COALESCE(CAST({local_end} AS DATE) - 1, {last_day}) AS end_date,
           make_timestamp(_sure_from) AS _sure_from, COALESCE(make_timestamp(_sure_to), {end}) AS _sure_to
    FROM closed WHERE _op = 'upsert'"""


def surrogate(key: Sequence[str], columns: Columns) -> Sql:
    """The first 60 bits of the MD5 of `<length>:<value>|` for each key part, then valid_from in microseconds."""
    texts = [hashable_text(c, columns) for c in key]
    parts = [sql("length({text}), ':', {text}, '|'", text=text) for text in texts]
    return sql("CAST('0x' || left(md5(concat({parts}, epoch_us(valid_from))), 15) AS BIGINT)", parts=parts)


def reads(stamps: Staged, clock: Clock) -> Sql:
    """What each of the reads says about the time of the changes that it found."""
    day_start = clock.instant(sql("date_trunc('day', {local})", local=clock.local(sql("stamp"))))
    return sql(_READS, stamps=stamps, day_start=day_start, live=LIVE)


def versions(
    table: ZipperTable,
    landed: Columns,
    surrogate_key: str,
    changes: Sql,
    key: Sequence[str],
    clock: Clock,
    stamps: Staged,
    blind: Staged,
) -> Sql:
    """`changes` has all usable ODS rows of some keys, which the columns `key` tell apart."""
    tracked = [name for name in table.tracked(landed) if name not in table.omit]
    spelled = [name for name in table.key if name not in key]
    several, single = (
        sql(_SEVERAL, changes=changes, side=Sql(side), key=key, on=matching(key, "c", "k")) for side in ("SEMI", "ANTI")
    )
    common = {
        "modified": table.modified_at or sql("CAST(NULL AS TIMESTAMP)"),
        "reads": reads(stamps, clock),
        "blind": blind,
        "columns": dict.fromkeys([*landed, *key]),
        "key": key,
        "made_from": MADE_FROM,
        "made_before": MADE_BEFORE,
    }
    events = sql(
        _EVENTS,
        differs=any_of(each("{c} IS DISTINCT FROM lag({c}) OVER by_stamp", ["_op", *spelled, *tracked])),
        changes=several,
        firsts=[sql("first_value({c}) OVER run AS {first}", c=c, first=f"_first{c}") for c in _OF_FIRST_ROW],
        as_first=[sql("{first} AS {c}", c=c, first=f"_first{c}") for c in _OF_FIRST_ROW],
        **common,
    )
    return sql(
        _VERSIONS,
        timed=sql(_TIMED, events=events, **common) if table.modified_at else events,
        single=sql(_SINGLE, changes=single, **common),
        landed=landed,
        surrogate=surrogate(table.key, landed),
        surrogate_key=surrogate_key,
        end=END,
        last_day=END.date(),
        local_start=clock.local(sql("valid_from")),
        local_end=clock.local(sql("_end")),
        **common,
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

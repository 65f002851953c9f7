"""How well the time of a change is known, and so which sales can be sure of their version. Times are microseconds."""

from collections.abc import Sequence

from meshmart.core.statements import Sql, matching, sql

# The half-open span in which an event happened: that of its own time, or else between the two reads.
# A time without a fraction stands for its whole second, and one that is ahead of its read only gives the end.
MADE_FROM = Sql("""
    CASE WHEN _changed_at IS NOT NULL THEN epoch_us(_changed_at)
         WHEN _is_dated AND _declared IS NOT NULL OR _declared <= epoch_us(_read_at) THEN _declared
         ELSE _unseen_from END""")
_TIME = "COALESCE(epoch_us(_changed_at), _declared)"
MADE_BEFORE = Sql(
    f"COALESCE({_TIME} + CASE WHEN {_TIME} % 1000000 = 0 THEN 1000000 ELSE 0 END, epoch_us(_read_at) + 1)"
)

_BLIND = """
    WITH merged AS (
        SELECT {key}, _stamp, _stamp AS _good, CAST(NULL AS TIMESTAMP) AS _changed_at,
               CAST(NULL AS TIMESTAMP) AS _looked_at
        FROM ({good}) AS g SEMI JOIN ({bad}) AS b ON {on}
        UNION ALL SELECT {key}, _stamp, NULL, _changed_at, _looked_at FROM ({bad}) JOIN ({reads}) USING (_batch)
    ), placed AS (
        SELECT *, MAX(_good) OVER (PARTITION BY {key} ORDER BY _stamp) AS _after FROM merged
    )
    SELECT {key}, _after AS _stamp,
           MIN(COALESCE(epoch_us(_changed_at), epoch_us(greatest(_looked_at, _after)) + 1)) AS _blind_from
    FROM placed WHERE _good IS NULL AND _after IS NOT NULL GROUP BY {key}, _after"""


def blind_spans(good: Sql, bad: Sql, key: Sequence[str], reads: Sql) -> Sql:
    """For each good ODS row that an unusable one follows, from when nothing is known of its key."""
    return sql(_BLIND, good=good, bad=bad, key=key, reads=reads, on=matching(key, "g", "b"))


def is_in_doubt(event: str, sure_from: str, sure_to: str) -> Sql:
    """Whether an event may lie outside the span in which its version is known to have held."""
    return sql(
        """COALESCE({event} < {sure_from} OR {event} >= {sure_to}
                    OR epoch_us({event}) % 1000000 = 0 AND epoch_us({event}) + 1000000 > epoch_us({sure_to}), false)""",
        event=event,
        sure_from=sure_from,
        sure_to=sure_to,
    )

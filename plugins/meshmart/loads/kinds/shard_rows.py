"""What a batch of changes has to know about the shards that stored rows came from."""

from meshmart.core.column_types import TEXT
from meshmart.core.errors import BlockedError
from meshmart.core.statements import Sql, Staged, literal, matching, sql
from meshmart.loads.inspection import source_clock
from meshmart.loads.kinds.merge import Merge
from meshmart.loads.reads import Read
from meshmart.loads.values import parsed
from meshmart.project.readable import CHANGE_COLUMNS
from meshmart.state.session import Session

_IN_TWO_SHARDS = """
    SELECT 1 FROM (
        SELECT _row, {origin}, lag(_op) OVER (PARTITION BY {key} ORDER BY _stamp, _row) AS _op_before,
               lag({origin}) OVER (PARTITION BY {key} ORDER BY _stamp, _row) AS _origin_before
        FROM (SELECT {key}, {origin}, _op, _stamp, CAST(NULL AS BIGINT) AS _row FROM {stored}
              UNION ALL SELECT {key}, {origin}, _op, {stamp}, _row FROM {changes})
    ) WHERE _row IS NOT NULL AND _op_before <> 'delete' AND _origin_before IS DISTINCT FROM {origin}"""


def without_kept(session: Session, read: Read, merge: Merge, gone: Staged) -> tuple[Staged, int]:
    """Of the keys that a read lacks, those not of a kept shard. Also how many of the others have a readable row."""
    if not ((origin := read.plan.origin) and (kept := read.plan.shards.after.kept)):
        return gone, 0
    stage, key = session.stage, merge.key
    values = [parsed(literal(one), read.plan.columns[origin], source_clock(session)) for one in kept]
    last = "SELECT {key} FROM {rows} WHERE {origin} IN ({values})"
    staying = sql(last, key=key, rows=merge.last_with(origin), origin=origin, values=values)
    left = stage.create(sql("FROM {gone} ANTI JOIN ({staying}) USING ({key})", gone=gone, staying=staying, key=key))
    readable = """FROM {before} SEMI JOIN (FROM {gone} ANTI JOIN {left} USING ({key})) USING ({key})
                  WHERE _op = 'upsert'"""
    return left, stage.count(sql(readable, before=merge.before, gone=gone, left=left, key=key))


def unless_kept(session: Session, read: Read, covered: Sql) -> Sql:
    """Takes the quarantined rows that a read would release, and leaves out those of a kept shard."""
    if not ((origin := read.plan.origin) and (kept := read.plan.shards.after.kept)):
        return covered
    query = "SELECT row_id, row_data FROM meta_quarantine WHERE table_name = {table:value} AND NOT is_blocked"
    held = session.warehouse.pull(sql(query, table=session.table), {"row_id": TEXT, "row_data": TEXT})
    query = "SELECT row_id AS kept FROM {held} WHERE json_extract_string(row_data, {path:value}) IN ({kept:value})"
    staying = session.stage.create(sql(query, held=held, path=f'$."{origin}"', kept=kept))
    return sql("{covered} AND row_id NOT IN (SELECT kept FROM {staying})", covered=covered, staying=staying)


def refuse_key_in_two_shards(session: Session, read: Read, logged: Sql) -> None:
    """Without the origin in the key, a change says how a key stands only while no other shard has that key."""
    origin, key, warehouse = read.plan.origin, session.step.declaration.key, session.warehouse
    if not origin or origin in key:
        return
    columns = {name: read.plan.columns[name] for name in (*key, origin)}
    typed = [
        sql("{value} AS {c}", value=parsed(sql("{c:r}", c=c), type, source_clock(session)), c=c)
        for c, type in columns.items()
    ]
    changes = session.stage.create(sql("SELECT {typed}, _op, _row FROM ({logged}) AS r", typed=typed, logged=logged))
    usable = "SELECT DISTINCT {key:a} FROM {changes} AS a WHERE {on}"
    keys = session.stage.create(sql(usable, key=key, changes=changes, on=matching(key, "a", "a")))
    shared, on = warehouse.share(keys, {name: columns[name] for name in key}), matching(key, "t", "k")
    columns |= {name: CHANGE_COLUMNS[name] for name in ("_op", "_stamp")}
    query = "SELECT {names:t} FROM {keys} AS k JOIN {table} AS t ON {on}"
    stored = warehouse.pull(sql(query, names=columns, keys=shared, table=session.table, on=on), columns)
    clashes = sql(_IN_TWO_SHARDS, key=key, origin=origin, stored=stored, changes=changes, stamp=read.stamp)
    if session.stage.count(clashes):
        raise BlockedError("The binlog shows a key that may be in two shards at once.")

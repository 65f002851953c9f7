"""After any changes to its shards, a table holds the source's own UNION ALL, and the last rows of the kept shards."""

import random
from collections import Counter
from itertools import count

import pytest

from meshmart.core.errors import SourceError
from tests.support.shards import ShardedShop


class Trade:
    """Each shard counts its versions by itself, and so its ids if the origin is in the key."""

    def __init__(self, shop, seed, has_own_ids):
        self.shop, self.random, self.has_own_ids = shop, random.Random(seed), has_own_ids
        self.ids, self.versions, self.names = Counter(), Counter(), count()
        for rows in (45, 25, 4):
            self.open_shard(rows)

    def next_id(self, origin):
        self.ids[counter := origin if self.has_own_ids else None] += self.random.randint(1, 2)
        return self.ids[counter]

    def open_shard(self, rows):
        origin = f"s{next(self.names)}"
        self.versions[origin] = self.random.choice([0, 500])
        self.shop.create(origin, [self.next_id(origin) for _ in range(rows)])

    def change(self):
        shop, pick, statements = self.shop, self.random, []
        for origin, id, amount in pick.sample(shop.in_source(), 6):
            action, other = pick.choice(["insert", "update", "delete", "move", "renumber"]), pick.choice(shop.origins)
            self.versions.update([origin, other])
            name, version, new_id = shop.name(origin), self.versions[origin], self.next_id(other)
            remove = f"DELETE FROM {name} WHERE id = {id}"
            arrive = f"INSERT INTO {shop.name(other)} VALUES ({{}}, {amount}, {self.versions[other]})".format
            if action == "update":
                statements += [f"UPDATE {name} SET amount = amount + 1, version = {version} WHERE id = {id}"]
            elif action == "renumber":
                statements += [f"UPDATE {name} SET id = {self.next_id(origin)}, version = {version} WHERE id = {id}"]
            elif action == "move" and other != origin:
                statements += pick.sample([remove, arrive(new_id if self.has_own_ids else id)], 2)
            else:
                statements += [remove if action == "delete" else arrive(new_id)]
        shop.execute(*statements)


def case(*values, is_quick=False):
    return pytest.param(*values, marks=[] if is_quick else [pytest.mark.system])


@pytest.mark.parametrize(
    ("seed", "over", "capture", "flow", "kind", "key"),
    [
        case(1, "tables", "cursor", "daily", "incremental", "shard id", is_quick=True),
        case(2, "databases", "binlog", "live", "incremental", "id shard", is_quick=True),
        case(3, "databases", "cursor", "live", "incremental", "id shard"),
        case(4, "tables", "binlog", "daily", "incremental", "id shard"),
        case(5, "databases", "cursor", "daily", "incremental", "id"),
        case(6, "tables", "cursor", "live", "incremental", "id"),
        case(7, "tables", "binlog", "live", "incremental", "id"),
        case(8, "databases", "binlog", "daily", "zipper", "id"),
        case(9, "tables", "cursor", "live", "zipper", "shard id"),
    ],
)
def test_a_table_holds_the_union_of_its_shards(embedded, binlog_server, seed, over, capture, flow, kind, key):
    shop, kept = ShardedShop(embedded, binlog_server, over, capture), {}
    trade = Trade(shop, seed, has_own_ids="shard" in key)

    def declare():
        shop.declare(kind, key.split(), cursor="version", max_shrink=1, shards={"keep": list(map(shop.name, kept))})

    def compare():
        assert shop.in_warehouse() == sorted(shop.in_source() + [row for rows in kept.values() for row in rows])

    def trading():
        for has_new_shard in trade.random.sample([True, False], 2):
            if has_new_shard:
                trade.open_shard(trade.random.randint(0, 15))
            trade.change()
            yield
            compare()

    declare()
    embedded.run()
    for answer in trade.random.sample(["keep", "accept"], 2):
        if flow == "live":
            embedded.live(trading())
        for _ in trading() if flow == "daily" else ():
            embedded.run()
        origin, before = trade.random.choice(shop.origins), shop.in_warehouse()
        shop.drop(origin)
        with pytest.raises(SourceError, match=f"no longer has the shard {shop.name(origin)}"):
            embedded.run()
        assert shop.in_warehouse() == before
        if answer == "keep":
            kept[origin] = [row for row in before if row[0] == origin]
            declare()
        embedded.run(accept=["ods_orders"] * (answer == "accept"))
        compare()
    assert embedded.differences() == {}

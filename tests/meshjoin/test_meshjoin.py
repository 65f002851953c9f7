"""MESHJOIN gives the rows of a plain SQL join, by a shared cyclic scan inside its budget."""

import random
import subprocess
import sys
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshmart.meshjoin import ArrowFile, Master, MeshJoin, master_copy, probe

KB, MB = 1 << 10, 1 << 20
INSTANT = pa.timestamp("us")
TEXTS = ["", "a", "A", "a ", "a\0", "é", "12345678", "123456789", "12345678901234567", "12345678901234568"]
VALUES: dict[pa.DataType, list[Any]] = {
    pa.string(): TEXTS,
    pa.large_string(): TEXTS,
    pa.int64(): [0, 1, -1, 2, 3, 2**53, 2**53 + 1, 2**63 - 1, -(2**63)],
    pa.decimal128(30, 2): [Decimal(cents) / 100 for cents in (0, 1, -1, 100, 2**64, 2**64 + 1)],
    pa.date32(): [date(1, 1, 1), date(1969, 12, 31), date(1970, 1, 1), date(9999, 12, 31)],
    INSTANT: [datetime(1969, 1, 1), datetime(2017, 1, 1), datetime(2017, 1, 1, 0, 0, 0, 1)],
    pa.bool_(): [False, True],
    pa.float64(): [0.0, 0.1, -0.1, float("inf"), float("nan")],
}


def day(number: int) -> datetime:
    return datetime(1969, 12, 25) + timedelta(days=number)


def products(rows: pa.Table, valid_from: str | None = None, name: str = "product") -> Master:
    return Master(name, rows.to_reader(1000), ["id"], ["product_id"], {f"{name}_price": "price"}, valid_from)


def in_file(folder: Path, rows: pa.Table, batch_rows: int = 1000) -> ArrowFile:
    path = folder / f"{uuid.uuid4().hex}.master"
    with pa.ipc.new_stream(str(path), rows.schema) as writer:
        writer.write_batch(pa.RecordBatch.from_pylist([], rows.schema))
        writer.write_table(rows, batch_rows)
    return ArrowFile(path)


def price_list(count: int) -> pa.Table:
    ids = np.random.default_rng(0).permutation(count)
    return pa.table({"id": ids, "price": ids * 10})


def sales(ids: Any) -> pa.RecordBatch:
    return pa.record_batch({"product_id": pa.array(ids, pa.int64())})


def arrow_bytes() -> int:
    pools = {pool.backend_name: pool for pool in (pa.default_memory_pool(), pa.system_memory_pool())}
    return sum(pool.bytes_allocated() for pool in pools.values())


def rows_of(batches: Iterable[pa.RecordBatch]) -> Counter[str]:
    """Compared as text, because NaN differs from itself."""
    return Counter(repr(row) for batch in batches for row in batch.to_pylist())


def assert_priced(batches: Iterable[pa.RecordBatch], ids: np.ndarray) -> None:
    joined = pa.Table.from_batches(list(batches))
    assert np.array_equal(np.sort(joined["product_id"]), np.sort(ids))
    assert np.array_equal(joined["product_price"], joined["product_id"].to_numpy() * 10)


@pytest.fixture(scope="module")
def database() -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


def sql_join(database: duckdb.DuckDBPyConnection, stream: pa.Table, master: Master, rows: pa.Table) -> pa.Table:
    """The slow, plain way: pair each row with every version of its key, and keep the best."""
    # Tables, because filters pushed into an Arrow scan would compare NaN by Arrow's rules.
    for name, table in (("stream", stream), ("master", rows)):
        database.register("given", table)
        database.execute(f"CREATE OR REPLACE TABLE {name} AS FROM given")
    same_key = " AND ".join(f"s.{by} = m.{key}" for by, key in zip(master.by, master.key, strict=True))
    too_early = "coalesce(m.since > s.sold_at, false)" if master.valid_from else "false"
    taken = "".join(f"m.{column} AS {output}, " for output, column in master.take.items())
    return database.sql(f"""
        SELECT s.*, {taken} m.since IS NOT NULL AS {master.matched_column}, {too_early} AS {master.assumed_column}
        FROM stream s LEFT JOIN master m ON {same_key}
        QUALIFY row_number() OVER (
            PARTITION BY s.line ORDER BY CASE WHEN NOT {too_early} THEN m.since END DESC NULLS LAST, m.since
        ) = 1
    """).to_arrow_table()


@settings(max_examples=160)
@given(
    shapes=st.lists(
        st.tuples(
            st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=2),
            st.sampled_from(list(VALUES)),
            st.sampled_from([None, 1, 3, 12]),
        ),
        min_size=1,
        max_size=3,
    ),
    length=st.sampled_from([120, 40, 1, 0]),
    budget=st.sampled_from([1, 2 * KB, 20 * KB, 64 * MB]),
    partition_rows=st.none() | st.integers(1, 9),
    batch_rows=st.none() | st.integers(1, 9),
    seed=st.integers(0, 2**32),
)
def test_equals_a_plain_sql_join(
    database: duckdb.DuckDBPyConnection,
    tmp_path_factory: pytest.TempPathFactory,
    shapes: list[tuple[list[pa.DataType], pa.DataType, int | None]],
    length: int,
    budget: int,
    partition_rows: int | None,
    batch_rows: int | None,
    seed: int,
) -> None:
    chance = random.Random(seed)

    def some(kind: pa.DataType, count: int) -> pa.Array:
        return pa.array(chance.choices([*VALUES[kind], None], k=count), kind)

    times = pa.array(chance.choices([None, *map(day, range(-1, 16))], k=length), INSTANT)
    stream = pa.table({"line": pa.array(range(length), pa.int64()), "sold_at": times})
    masters = []
    for number, (kinds, payload, versions) in enumerate(shapes):
        known = chance.choice([0, 0.5, 0.9, 1])
        found = [
            (key, day(since))
            for key in product(*([*VALUES[kind], None] for kind in kinds))
            if chance.random() < known
            for since in chance.sample(range(15), chance.randint(1, versions or 1))
        ]
        chance.shuffle(found)
        columns = {f"k{i}": pa.array([key[i] for key, _ in found], kind) for i, kind in enumerate(kinds)}
        by = [f"m{number}_{name}" for name in columns]
        since = pa.array([since for _, since in found], INSTANT)
        rows = pa.table({**columns, "since": since, "payload": some(payload, len(found))})
        for name, kind in zip(by, kinds, strict=True):
            stream = stream.append_column(name, some(kind, length))
        take = chance.choice([{}, {f"v{number}": "payload", f"key{number}": "k0", f"since{number}": "since"}])
        size = chance.randint(1, 50)
        reader = rows.to_reader(size) if chance.random() < 0.5 else in_file(tmp_path_factory.getbasetemp(), rows, size)
        masters.append((Master(f"m{number}", reader, list(columns), by, take, "since" if versions else None), rows))
    batches = []
    for batch in stream.to_batches(chance.randint(1, 60)):
        batches += [batch, batch.slice(0, 0)] if chance.random() < 0.1 else [batch]
    expected = stream
    for master, rows in masters:
        expected = sql_join(database, expected, master, rows)

    with MeshJoin(
        [master for master, _ in masters],
        budget=budget,
        folder=tmp_path_factory.getbasetemp(),
        at="sold_at",
        partition_rows=partition_rows,
        batch_rows=batch_rows,
    ) as mesh:
        joined = list(mesh.join(batches))
        assert all(batch.schema == mesh.output_schema(stream.schema) for batch in joined)

    assert rows_of(joined) == rows_of(expected.to_batches())
    assert mesh.stats.rows_in == length
    assert mesh.stats.unmatched == sum(
        not all(row[master.matched_column] for master, _ in masters) for row in expected.to_pylist()
    )


@pytest.mark.parametrize("is_file", [False, True])
def test_a_row_takes_the_version_of_its_time_from_a_history_of_many_partitions(tmp_path: Path, is_file: bool) -> None:
    days = np.random.default_rng(0).permutation(5000).tolist()
    history = pa.table({"id": [7] * 5000, "price": days, "since": [day(number) for number in days]})
    times = [day(-1), day(0), day(2500) - timedelta(microseconds=1), day(2500), day(9000), None]
    stream = pa.record_batch({"line": range(6), "product_id": [7] * 6, "sold_at": times})
    master = replace(
        products(history, "since"), rows=in_file(tmp_path, history) if is_file else history.to_reader(1000)
    )

    with MeshJoin([master], budget=2 * KB, folder=tmp_path, at="sold_at") as mesh:
        joined = pa.Table.from_batches(mesh.join([stream])).sort_by("line")

    assert joined["product_price"].to_pylist() == [0, 0, 2499, 2500, 4999, 4999]
    assert joined["_product_assumed"].to_pylist() == [True, False, False, False, False, False]


@pytest.mark.parametrize(("budget", "is_file"), [(200 * KB, False), (200 * KB, True), (64 * MB, True)])
def test_many_keys_with_histories_take_the_versions_of_a_plain_sql_join(
    database: duckdb.DuckDBPyConnection, tmp_path: Path, budget: int, is_file: bool
) -> None:
    """Enough keys that some share a slot of the index, and that a step has several partitions."""
    chance = np.random.default_rng(4)
    ids, days = np.divmod(chance.choice(200_000, 30_000, replace=False), 20)
    rows = pa.table({"id": ids, "price": np.arange(len(ids)), "since": pa.array(days, INSTANT)})
    wanted, times = chance.integers(0, 11_000, 20_000), pa.array(chance.integers(-1, 21, 20_000), INSTANT)
    stream = pa.table({"line": np.arange(20_000), "product_id": wanted, "sold_at": times})
    master = replace(products(rows, "since"), rows=in_file(tmp_path, rows) if is_file else rows.to_reader(1000))

    with MeshJoin([master], budget=budget, folder=tmp_path, at="sold_at") as mesh:
        assert rows_of(mesh.join(stream.to_batches())) == rows_of(sql_join(database, stream, master, rows).to_batches())
    assert bool(mesh.stats.held_whole) == (budget > MB)


def test_a_null_key_does_not_match_the_value_stored_under_it(tmp_path: Path) -> None:
    ids = pa.array(np.array([1, 1]), mask=np.array([False, True]))
    with MeshJoin([products(price_list(3))], budget=MB, folder=tmp_path) as mesh:
        (joined,) = mesh.join([pa.record_batch({"product_id": ids})])
    assert joined["product_price"].to_pylist() == [10, None]


def test_negative_zero_matches_zero(tmp_path: Path) -> None:
    with MeshJoin([products(pa.table({"id": [0.0, 1.0], "price": [5, 6]}))], budget=MB, folder=tmp_path) as mesh:
        (joined,) = mesh.join([pa.record_batch({"product_id": [-0.0]})])
    assert joined["product_price"].to_pylist() == [5]


@pytest.mark.parametrize("partition_rows", [1, 2, None])
def test_keys_with_the_same_hash_are_told_apart(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, partition_rows: int | None
) -> None:
    def weak_hash(columns: list[pa.Array], seed: int) -> np.ndarray:
        """First the master's keys collide with each other, then only with the stream's unknown ones."""
        return np.array(columns[0].to_pylist(), np.uint64) % (3 if seed == 0 else 10)

    monkeypatch.setattr(master_copy, "hash_keys", weak_hash)
    monkeypatch.setattr(probe, "hash_keys", weak_hash)
    # Text, because the real hash of an integer cannot collide, and the probe relies on that.
    rows = price_list(10).cast(pa.schema({"id": pa.string(), "price": pa.int64()}))
    stream = pa.record_batch({"line": range(20), "product_id": [str(number) for number in range(20)]})
    with MeshJoin([products(rows)], budget=MB, folder=tmp_path, partition_rows=partition_rows) as mesh:
        joined = pa.Table.from_batches(mesh.join([stream])).sort_by("line")
    assert joined["product_price"].to_pylist() == [*range(0, 100, 10), *[None] * 10]


@pytest.fixture
def reads(monkeypatch: pytest.MonkeyPatch) -> list[int]:
    """The partitions that are read, in order."""
    numbers: list[int] = []
    read = master_copy.MasterCopy.map

    def recording(copy: master_copy.MasterCopy, partition: int) -> master_copy.Partition:
        numbers.append(partition)
        return read(copy, partition)

    monkeypatch.setattr(master_copy.MasterCopy, "map", recording)
    return numbers


def test_the_scan_is_cyclic_and_shared_by_the_waiting_rows(tmp_path: Path, reads: list[int]) -> None:
    ids = np.random.default_rng(1).integers(0, 2000, 50_000)
    reads_at_arrival = []

    def stream() -> Iterator[pa.RecordBatch]:
        for start in range(0, len(ids), 100):
            reads_at_arrival.append(len(reads))
            yield sales(ids[start : start + 100])

    with MeshJoin([products(price_list(2000))], budget=100 * KB, folder=tmp_path, partition_rows=125) as mesh:
        assert_priced(mesh.join(stream()), ids)

    assert all(after == (before + 1) % 16 for before, after in pairwise(reads))
    assert 3 * 16 < len(reads) == mesh.stats.partitions_read < len(ids) / 100
    # Rows join the scan wherever it stands; they do not wait for a cycle to begin.
    assert len({count % 16 for count in reads_at_arrival}) > 4


def test_partitions_that_no_row_needs_are_skipped(tmp_path: Path) -> None:
    ids = np.array([5, 5, 900, 1500])
    with MeshJoin([products(price_list(2000))], budget=MB, folder=tmp_path, partition_rows=20) as mesh:
        assert_priced(mesh.join([sales(ids)]), ids)
        assert mesh.stats.partitions_read <= 3
        assert mesh.stats.partitions_skipped > 30

        mesh.skips_partitions = False
        assert_priced(mesh.join([sales(ids)]), ids)
        assert mesh.stats.partitions_read > 30


def test_a_master_in_a_file_is_scanned_in_place_by_windows_within_the_budget(tmp_path: Path) -> None:
    rows = price_list(40_000).append_column("name", pa.array(["x" * 200] * 40_000))
    file, ids = in_file(tmp_path, rows), np.random.default_rng(6).integers(0, 40_000, 200_000)
    master = Master("product", file, ["id"], ["product_id"], {"product_price": "price", "name": "name"})
    stream, before = sales(ids), arrow_bytes()

    with MeshJoin([master], budget=2 * MB, folder=tmp_path / "copies") as mesh:
        assert sum(path.stat().st_size for path in tmp_path.rglob("*.arrows")) < file.nbytes / 8
        assert max(arrow_bytes() - before for _ in mesh.join([stream])) <= mesh.stats.peak_bytes <= 2 * MB
        assert 2 * 40 < mesh.stats.partitions_read <= 6 * 40
        assert_priced(mesh.join([stream]), ids)
        read = mesh.stats.partitions_read
        assert_priced(mesh.join([sales([5, 5, 900])]), np.array([5, 5, 900]))
        assert mesh.stats.partitions_read - read <= 2


def test_a_file_with_a_duplicate_key_or_a_dictionary_is_refused(tmp_path: Path) -> None:
    twice = pa.concat_tables([price_list(1500), pa.table({"id": [77], "price": [0]})])
    coded = price_list(1500).append_column("brand", pa.array(["a"] * 1500).dictionary_encode())
    for rows, message in ((twice, "Master product: duplicate key id = 77"), (coded, "has a dictionary")):
        with pytest.raises(ValueError, match=message):
            MeshJoin([replace(products(rows), rows=in_file(tmp_path, rows))], budget=2 * KB, folder=tmp_path)


def test_only_a_master_that_fits_is_held_whole(tmp_path: Path) -> None:
    masters = [products(price_list(20_000)), products(price_list(100), name="small")]
    with MeshJoin(masters, budget=200 * KB, folder=tmp_path) as mesh:
        assert_priced(mesh.join([sales(range(500))]), np.arange(500))
    assert mesh.stats.held_whole == ["small"]
    assert mesh.stats.unmatched == 400


@pytest.mark.parametrize("budget", [MB, 2 * MB])
@pytest.mark.parametrize("distinct", [1, 40_000])
def test_memory_keeps_to_the_budget(tmp_path: Path, budget: int, distinct: int) -> None:
    rows = price_list(40_000)
    rows = rows.append_column("name", pa.array(["x" * (number % 100) for number in range(40_000)]))
    masters = [
        Master("named", rows.to_reader(), ["id"], ["product_id"], {"name": "name"}),
        products(rows),
        products(price_list(1000), name="small"),
    ]
    stream = sales(np.random.default_rng(2).integers(0, distinct, 100_000))
    before = arrow_bytes()

    with MeshJoin(masters, budget=budget, folder=tmp_path) as mesh:
        seen = [(batch.num_rows, arrow_bytes() - before) for batch in mesh.join([stream])]

    assert sum(count for count, _ in seen) == 100_000
    assert budget / 2 < mesh.stats.peak_bytes <= budget
    assert max(allocated for _, allocated in seen) <= mesh.stats.peak_bytes


def test_a_large_budget_leaves_room_for_the_process_itself(tmp_path: Path) -> None:
    stream = sales(np.random.default_rng(5).integers(0, 2000, 100_000))
    with MeshJoin([products(price_list(2000))], budget=32 * MB, folder=tmp_path, partition_rows=100) as mesh:
        assert sum(batch.num_rows for batch in mesh.join([stream] * 40)) == 4_000_000
    assert 12 * MB < mesh.stats.peak_bytes <= 21 * MB


def test_a_tiny_budget_still_shares_each_read_among_many_rows(tmp_path: Path) -> None:
    ids = np.random.default_rng(3).integers(0, 50, 10_000)
    masters = [products(price_list(100)), products(price_list(50), name="other")]
    with MeshJoin(masters, budget=2 * KB, folder=tmp_path) as mesh:
        assert_priced(mesh.join([sales(ids)]), ids)
    assert mesh.stats.held_whole == []
    assert mesh.stats.partitions_read < 200


@pytest.mark.parametrize("partition_rows", [10, None])
def test_a_pause_drains_every_master(tmp_path: Path, partition_rows: int | None) -> None:
    joined: list[pa.RecordBatch] = []

    def stream() -> Iterator[pa.RecordBatch]:
        for sent in (3, 6):
            yield sales([1, 50, 999])
            yield sales([])
            assert sum(batch.num_rows for batch in joined) == sent

    masters = [products(price_list(100)), products(price_list(60), name="other")]
    with MeshJoin(masters, budget=MB, folder=tmp_path, partition_rows=partition_rows) as mesh:
        for batch in mesh.join(stream()):
            joined.append(batch)
    assert mesh.stats.rows_in == 6


def test_an_abandoned_join_leaves_no_rows_for_the_next(tmp_path: Path) -> None:
    with MeshJoin([products(price_list(1000))], budget=2 * KB, folder=tmp_path) as mesh:
        next(mesh.join([sales(range(1000))]))
        assert_priced(mesh.join([sales([4, 2])]), np.array([4, 2]))


def test_the_copies_are_removed_on_exit(tmp_path: Path) -> None:
    with MeshJoin([products(price_list(5000))], budget=2 * KB, folder=tmp_path) as mesh:
        assert len(list(tmp_path.rglob("*.arrows"))) == 1
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="closed"):
        list(mesh.join([sales([1])]))


@pytest.mark.parametrize("partition_rows", [1, None])
def test_a_duplicate_key_is_refused(tmp_path: Path, partition_rows: int | None) -> None:
    rows = pa.concat_tables([price_list(1500), pa.table({"id": [77], "price": [0]})])
    with pytest.raises(ValueError, match="Master product: duplicate key id = 77"):
        MeshJoin([products(rows)], budget=2 * KB, folder=tmp_path, partition_rows=partition_rows)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("since", "at", "message"),
    [
        ([day(1), day(1)], "sold_at", "duplicate key id = 1 with the same since"),
        ([day(1), None], "sold_at", "a version has no since"),
        ([day(1), day(2)], None, "needs `at`"),
        ([date(2017, 1, 1), date(2017, 1, 2)], "sold_at", "since must be timestamp"),
    ],
)
def test_versions_without_an_order_are_refused(tmp_path: Path, since: list[Any], at: str | None, message: str) -> None:
    rows = pa.table({"id": [1, 1], "price": [5, 6], "since": since})
    with pytest.raises(ValueError, match=message):
        MeshJoin([products(rows, "since")], budget=MB, folder=tmp_path, at=at)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"sku": [1]}, "the stream has no column product_id"),
        ({"product_id": ["1"]}, "id is int64, but the stream's product_id is string"),
        ({"product_id": [1], "product_price": [1]}, "more than one column named product_price"),
    ],
)
def test_a_stream_that_does_not_fit_is_refused(tmp_path: Path, columns: dict[str, Any], message: str) -> None:
    mesh = MeshJoin([products(price_list(3))], budget=MB, folder=tmp_path)
    with mesh, pytest.raises(ValueError, match=message):
        list(mesh.join([pa.record_batch(columns)]))


def test_a_join_does_not_import_pandas(tmp_path: Path) -> None:
    script = """
import pathlib, sys
import pyarrow as pa, pyarrow.csv
from meshmart.meshjoin import Master, MeshJoin

rows = pa.csv.read_csv(pa.BufferReader(b"id\\na\\nb\\n"))
master = Master("m", rows.to_reader(), ["id"], ["id"], {"found": "id"})
with MeshJoin([master], budget=1, folder=pathlib.Path(sys.argv[1])) as mesh:
    assert list(mesh.join(rows.to_batches()))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, str(tmp_path)], check=True)

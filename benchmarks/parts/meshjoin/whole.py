"""The warehouse's common case: a year of sales lines against a product history that is held whole."""

import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from meshmart.meshjoin import Master, MeshJoin

PRODUCTS = 92_000
REPRICED = 9_000
LINES = 1_500_000
BUDGET = 64 << 20
BATCH_ROWS = 65_536
INSTANT = pa.timestamp("us")


def held_whole(folder: Path, key: str) -> tuple[float, float]:
    """Seconds to prepare and to join, with keys of the named Arrow type."""
    chance = np.random.default_rng(0)
    versions = np.arange(PRODUCTS + REPRICED)
    prices = pa.array(versions, pa.int32()).cast(pa.decimal128(12, 2))
    ids, starts = pa.array(versions % PRODUCTS).cast(key), pa.array(versions // PRODUCTS * 500, INSTANT)
    history = pa.table({"id": ids, "valid_from": starts, "version": versions, "price": prices})
    products, times, lines = chance.integers(0, PRODUCTS, LINES), chance.integers(0, 1000, LINES), np.arange(LINES)
    columns = {"line": lines, "product_id": pa.array(products).cast(key), "sold_at": pa.array(times, INSTANT)}
    columns |= {f"number_{number}": lines for number in range(7)}
    columns |= {f"text_{number}": pa.array(lines).cast(pa.string()) for number in range(2)}
    stream = pa.table(columns).to_batches(BATCH_ROWS)

    taken = {"version": "version", "price": "price"}
    master = Master("product", history.to_reader(BATCH_ROWS), ["id"], ["product_id"], taken, "valid_from")
    with MeshJoin([master], budget=BUDGET, folder=folder, at="sold_at") as mesh:
        started = time.perf_counter()
        for _ in mesh.join(stream):
            pass
        seconds = time.perf_counter() - started
        joined = pa.Table.from_batches(mesh.join(stream)).select(["line", "version"]).sort_by("line")
    expected = products + PRODUCTS * ((products < REPRICED) & (times >= 500))
    if not mesh.stats.held_whole or not np.array_equal(joined["version"], expected):
        raise SystemExit("The product history was not held whole, or a line took the wrong version")
    return mesh.stats.prepare_seconds, seconds

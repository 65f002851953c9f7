"""Rows into and out of MySQL in bulk."""

import io
import random

import pytest

from meshmart.connections import mysql_rows
from meshmart.core.column_types import INTEGER, TEXT, ColumnType
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import sql
from meshmart.engines import Shape, engine_for
from tests.support.mariadb_server import execute


def packets(payloads):
    return b"".join(len(one).to_bytes(3, "little") + bytes([at % 256]) + one for at, one in enumerate(payloads))


@pytest.mark.parametrize("seed", range(8))
def test_rows_are_found_whatever_in_them_looks_like_a_packet(seed):
    chance = random.Random(seed)

    def payload(at):
        decoy = b"".join(b"\x01\x00\x00" + bytes([(at + n) % 256]) + b"x" for n in range(chance.randrange(9)))
        noise = bytes(
            chance.choices([0, 0, 1, 2, at % 256, 97], k=chance.choice([0, 5, 40, 300, 70_000 * (at % 500 == 0)]))
        )
        return b"r" + chance.choice([b"plain", decoy, noise, noise + decoy][: seed % 4 + 1])

    rows = [payload(at) for at in range(4000)]
    found = []
    for block, starts in mysql_rows._blocks(io.BufferedReader(io.BytesIO(packets([*rows, b"\xfe\x00\x00"])))):
        found += [bytes(block[at : at + int.from_bytes(block[at - 4 : at - 1], "little")]) for at in starts]
    assert found == rows


def test_a_table_filled_over_several_connections_has_every_row_or_stays_as_it_was(mariadb, monkeypatch):
    monkeypatch.setattr("meshmart.engines.mysql.loading.FILE_BYTES", 100_000)
    engine = engine_for(mariadb.new_database())
    rows = sql("SELECT range AS n, repeat('a\n\"', range // 50000 * 10 + 1) AS note FROM range(50001)")
    totals = sql("SELECT COUNT(*), SUM(n), SUM(length(note)) FROM dw_t")
    with engine.writing() as warehouse:
        warehouse.replace_table("dw_t", Shape({"n": INTEGER, "note": TEXT}, ["n"]), rows)
    with pytest.raises(MeshmartError, match="did not take its rows as they are"), engine.writing() as warehouse:
        warehouse.replace_table("dw_t", Shape({"n": INTEGER, "note": ColumnType("text", 16)}, ["n"]), rows)
    with engine.writing() as warehouse:
        assert warehouse.rows(totals) == [(50_001, sum(range(50_001)), 3 * 50_011)]
        warehouse.replace_table("dw_t", Shape({"n": INTEGER}), rows)
        assert warehouse.tables() == {"dw_t"}


def test_text_that_looks_like_null_stays_text_beside_values_without_quotes(mariadb):
    engine = engine_for(url := mariadb.new_database())
    rows = sql(r"""FROM (VALUES (1, 'NULL', NULL), (2, NULL, 7), (3, '', -1), (4, '\N', 0)) AS t (n, "a.b c", m)""")
    with engine.writing() as warehouse:
        warehouse.replace_table("dw_t", Shape({"n": INTEGER, "a.b c": TEXT, "m": INTEGER}, ["n"]), rows)
    assert execute(url, "SELECT * FROM dw_t ORDER BY n") == [
        (1, "NULL", None),
        (2, None, 7),
        (3, "", -1),
        (4, r"\N", 0),
    ]

"""Operators without parentheses bind as they do on the server."""

import random
from contextlib import suppress

import pymysql
import pytest

from tests.mysql_dialect.differential import awkward_warehouse, differences
from tests.support.mariadb_server import execute

ARITHMETIC = ("+", "*", "DIV", "%", "|", "&")
LOGIC = ("=", "<>", "<=>", "<", ">=", "AND", "&&", "OR", "XOR")


def chain(chance):
    def number():
        first = chance.choice(["", "", "", "!"]) + str(chance.randrange(4))
        more = (f"{chance.choice(ARITHMETIC)} {chance.randrange(1, 4)}" for _ in range(chance.randrange(3)))
        return " ".join([first, *more])

    def test():
        return number() + chance.choice(["", "", "", " IS NULL", " IS NOT NULL", " IN (1, 2)", " BETWEEN 1 AND 2"])

    more = (f"{chance.choice(LOGIC)} {test()}" for _ in range(chance.randrange(3)))
    return " ".join([chance.choice(["", "", "NOT "]) + test(), *more])


@pytest.mark.system
def test_random_chains_of_operators_give_the_servers_answers(embedded, mariadb):
    chance, answers = random.Random(1), {}
    for expression in {chain(chance) for _ in range(150)}:
        # Not every chain is MySQL.
        with suppress(pymysql.ProgrammingError):
            ((value,),) = execute(mariadb.url, f"SELECT {expression}")
            answers[f"SELECT {expression} AS a FROM awkward WHERE id = 1"] = [None if value is None else str(value)]

    with awkward_warehouse(embedded.warehouse) as warehouse:
        assert differences(warehouse, answers) == {}
    assert len(answers) > 100

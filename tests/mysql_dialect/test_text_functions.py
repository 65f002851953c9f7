"""What the samples of the text functions cannot show: odd literals, and what is refused."""

import json

import pytest
from sqlglot import exp

from meshmart.core.errors import DeclarationError
from meshmart.mysql_dialect.parsing import parse
from tests.mysql_dialect.differential import ROWS, awkward_warehouse, differences, typed

ODD_TEXTS = ["'); --", "\\", "@0 @*", "$1 \\1", "{END}", "%s :a ? ${x}", '"\n/*', "\\E.*", "😀"]


def test_a_literal_stays_text_in_every_function_that_rewrites_it(new_warehouse):
    def literal(text):
        return exp.Literal.string(text).sql("mysql")

    expected = {}
    for text in ODD_TEXTS:
        part, whole = literal(text), literal(f"a{text}b")
        escaped = literal("".join(one if one.isalnum() else f"\\{one}" for one in text))
        as_json = literal(json.dumps(text))
        expected |= {
            f"SUBSTRING_INDEX({whole}, {part}, -1)": "b",
            f"TRIM({part} FROM CONCAT({part}, 'c', {part}))": "c",
            f"{part} LIKE {escaped}": "1",
            f"REGEXP_SUBSTR({whole}, {escaped})": text,
            f"REGEXP_REPLACE('a-b', '-', {escaped})": f"a{text}b",
            f"JSON_CONTAINS(CONCAT('[', {as_json}, ']'), {as_json})": "1",
            f"JSON_VALUE({as_json}, '$')": text,
        }
    with awkward_warehouse(new_warehouse()) as warehouse:
        assert differences(warehouse, {one: [value] * len(ROWS) for one, value in expected.items()}) == {}


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        ("s REGEXP t", "as a literal"),
        ("s REGEXP 'a(?=b)'", "two conditions"),
        (r"s REGEXP '(a)\\1'", r"differ on \\1"),
        ("s REGEXP 'a++'", r"stray \+"),
        ("s REGEXP '(a*)*'", "at least one character"),
        ("s REGEXP 'a$b'", "dollar sign"),
        ("s REGEXP '[a'", "lacks a ]"),
        ("s REGEXP '[a-z&&[^b]]'", "Within brackets"),
        ("REGEXP_LIKE(s, 'a', 'm')", "match types"),
        ("REGEXP_REPLACE(s, 'a*', '-')", r"Write \+ for \*"),
        ("REGEXP_REPLACE(s, 'a', '$1')", "group of the pattern"),
        ("REGEXP_SUBSTR(s, 'a', 2)", "SUBSTRING"),
        ("s LIKE 'a' ESCAPE '%'", "after ESCAPE"),
        ("j->'$.a[*]'", "keys and positions"),
        ("j->'$.a' = j->'$.n'", "JSON_UNQUOTE"),
        ("""JSON_CONTAINS(j, '{"a": 1}')""", "give its path"),
        ("SHA2(s, 512)", "256"),
        ("FORMAT(x, 2, 'fr_FR')", "REPLACE"),
    ],
)
def test_what_engines_would_answer_differently_is_refused_with_advice(expression, advice):
    with pytest.raises(DeclarationError, match=advice):
        typed(f"SELECT {expression} FROM awkward")


@pytest.mark.parametrize("name", ["REPLACE", "INSERT", "TRUNCATE"])
def test_an_expression_may_begin_with_the_name_of_a_statement(name):
    assert parse(f"{name}(a, b, c)")[0].unnest().name == name

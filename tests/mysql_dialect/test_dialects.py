"""SQL in MySQL's dialect means on every engine what it means in MySQL 8.4, whose answers differential.py records."""

import pytest

from meshmart.mysql_dialect.reference import regenerated
from meshmart.mysql_dialect.table import ENTRIES, FAMILIES
from tests.mysql_dialect.differential import awkward_warehouse, differences, everyday_samples, is_accepted, recorded
from tests.support.projects import REPOSITORY


@pytest.mark.also_on_spark
def test_expressions_give_mysqls_results(new_warehouse):
    samples = [one[0] if isinstance(one, tuple) else one for family in FAMILIES.values() for one in family.samples]
    answers = {question: values for name in FAMILIES for question, values in recorded(name).items()}
    with awkward_warehouse(new_warehouse()) as warehouse:
        assert differences(warehouse, {sample: answers[sample] for sample in samples}) == {}


@pytest.mark.also_on_spark
def test_composed_expressions_give_mysqls_results(new_warehouse):
    with awkward_warehouse(new_warehouse()) as warehouse:
        assert differences(warehouse, recorded("composed")) == {}


def test_at_most_a_tenth_of_everyday_sql_is_refused():
    questions = [question for question, _ in everyday_samples()]
    assert len([one for one in questions if not is_accepted(one)]) <= len(questions) // 10


def test_everyday_sql_gives_mysqls_results(new_warehouse):
    answers = recorded("everyday")
    accepted = {question: answers[question] for question, _ in everyday_samples() if is_accepted(question)}
    with awkward_warehouse(new_warehouse()) as warehouse:
        assert differences(warehouse, accepted) == {}


@pytest.mark.short_on_mysql
def test_what_mysql_9_computes_otherwise_gives_the_results_of_8_4(new_warehouse):
    answers = recorded("arithmetic") | recorded("strings")
    questions = ("x / 3 * 3", "x / 7 / 3", "ROUND((i / n - 1) / 7 * 100, 6)", "RPAD(s, 6, t)")
    with awkward_warehouse(new_warehouse()) as warehouse:
        assert differences(warehouse, {question: answers[question] for question in questions}) == {}


def test_a_choice_that_was_cast_to_text_is_read_as_text(new_warehouse):
    """MySQL reads '1.50' as 1, and would round the number to 2."""
    question = "SELECT CAST(CAST(IF(b, x, i) AS CHAR) AS SIGNED) FROM awkward WHERE id = 1"
    with awkward_warehouse(new_warehouse()) as warehouse:
        assert differences(warehouse, {question: ["1"]}) == {}


def test_every_entry_has_samples():
    bare = {name for name, entries in ENTRIES.items() if not any(entry.samples for entry in entries)}
    assert {name for name in bare if not name.startswith("MESHMART_")} == {"GROUPING"}


def test_the_reference_page_is_current():
    page = (REPOSITORY / "docs/reference/sql.md").read_text(encoding="utf-8")
    assert page == regenerated(page)

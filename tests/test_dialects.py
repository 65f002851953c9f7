"""SQL in MySQL's dialect means on every engine what it means in MySQL 8.4, whose answers differential.py records."""

from differential import awkward_warehouse, differences, recorded
from meshmart.mysql_dialect.table import FAMILIES


def test_expressions_give_mysqls_results(new_warehouse):
    samples = [one[0] if isinstance(one, tuple) else one for family in FAMILIES.values() for one in family.samples]
    answers = {question: values for name in FAMILIES for question, values in recorded(name).items()}
    with awkward_warehouse(new_warehouse()) as warehouse:
        assert differences(warehouse, {sample: answers[sample] for sample in samples}) == {}

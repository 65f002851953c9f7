"""What the recorded answers do not show of dates in users' SQL: other zones, and refusals."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from meshmart.core.errors import DeclarationError
from tests.mysql_dialect.differential import awkward_warehouse, engines_answers, typed

# Changes of half an hour, at midnight, around Ramadan, and of a whole day.
CHANGES = {
    "Australia/Lord_Howe": datetime(2024, 4, 6, 15),
    "America/Sao_Paulo": datetime(2018, 2, 18, 2),
    "Africa/Casablanca": datetime(2024, 4, 14, 2),
    "Pacific/Apia": datetime(2011, 12, 30, 10),
    "Europe/Dublin": datetime(2060, 10, 31, 1),
}


def test_zones_change_their_offsets_when_pythons_do(new_warehouse):
    expected = {}
    for name, change in CHANGES.items():
        instants = [change + timedelta(minutes=20 * (row - 6)) for row in range(1, 13)]
        there = [one.replace(tzinfo=UTC).astimezone(ZoneInfo(name)) for one in instants]
        assert there[0].utcoffset() != there[-1].utcoffset()
        local = f"CONVERT_TZ('{change}' + INTERVAL (20 * (id - 6)) MINUTE, 'UTC', '{name}')"
        expected[local] = [f"{one:%F %T}" for one in there]
        first = [one.replace(fold=0).astimezone(UTC) for one in there]
        expected[f"CONVERT_TZ({local}, '{name}', 'UTC')"] = [f"{one:%F %T}" for one in first]
    with awkward_warehouse(new_warehouse()) as warehouse:
        assert engines_answers(warehouse, expected) == expected


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        ("d >= '31/12/2024'", "like '2024-12-31'"),
        ("CONVERT_TZ(ts, 'UTC', 'Europe/Berlim')", "such as 'Europe/Berlin'"),
        ("CONVERT_TZ(ts, 'SYSTEM', 'UTC')", "such as 'Europe/Berlin'"),
        ("CONVERT_TZ(ts, 'UTC', s)", "as a literal"),
        ("STR_TO_DATE(s, '%Y-%m')", "CONCAT"),
        ("STR_TO_DATE(s, '%Y %v %W')", "%x with %v"),
        ("DATE_TRUNC('month', d)", "DATE_FORMAT"),
        ("TIMEDIFF(ts, d)", "CAST both"),
        ("d + INTERVAL 1 FORTNIGHT", "YEAR_MONTH"),
    ],
)
def test_a_refusal_says_what_to_write(expression, advice):
    with pytest.raises(DeclarationError, match=advice):
        typed(f"SELECT {expression} AS c FROM awkward")

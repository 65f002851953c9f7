"""A source table `things`, and an awkward value of each of MySQL's types to put in it."""

from datetime import date, datetime
from decimal import Decimal

from meshmart.operations.add import Wishes, add_table
from tests.support.mariadb_server import execute

AWKWARD = "tab\t line\n return\r back\\slash \\N NULL 'one' \"two\", %s :x 😀 اردو 中文 \0 end "
# The column's type, a value as SQL on a server at UTC+8, and the value that the warehouse holds.
VALUES = {
    "flag": ("TINYINT(1)", "3", 3),
    "huge": ("BIGINT UNSIGNED", "18446744073709551615", Decimal(18446744073709551615)),
    "least": ("BIGINT", "-9223372036854775808", -9223372036854775808),
    "price": ("DOUBLE(5,2)", "19.4", Decimal("19.40")),
    "ratio": ("DOUBLE", "0.1e0 + 0.2e0", 0.30000000000000004),
    "wide": (
        "DECIMAL(38,18)",
        "12345678901234567890.123456789012345678",
        Decimal("12345678901234567890.123456789012345678"),
    ),
    "wider": ("DECIMAL(50,2)", f"{'9' * 48}.25", f"{'9' * 48}.25"),
    "zero_day": ("DATE", "'0000-00-00'", None),
    "zero_time": ("TIMESTAMP NULL", "'0000-00-00 00:00:00'", None),
    "born": ("DATE", "'1000-01-01'", date(1000, 1, 1)),
    "instant": ("TIMESTAMP(6) NULL", "'2024-03-01 08:00:00.000001'", datetime(2024, 3, 1, 0, 0, 0, 1)),
    "never": ("DATETIME", "'9999-12-31 23:59:59'", datetime(9999, 12, 31, 23, 59, 59)),
    "lasted": ("TIME", "'-838:59:59'", "-838:59:59"),
    "vintage": ("YEAR", "2024", 2024),
    "bits": ("BIT(10)", "b'1000000001'", 513),
    "uuid": ("BINARY(4)", "x'00ff10ab'", "00ff10ab"),
    "size": ("ENUM('s', 'm')", "'m'", "m"),
    "tags": ("SET('a', 'b')", "'a,b'", "a,b"),
    "latin": ("VARCHAR(9) CHARACTER SET latin1", "'café'", "café"),
    "awkward": ("TEXT", f"x'{AWKWARD.encode().hex()}'", AWKWARD),
    "word": ("CHAR(4)", "'NULL'", "NULL"),
    "long": ("LONGTEXT", "REPEAT('é', 70000)", "é" * 70_000),
    '100% "odd": name': ("INT", "1", 1),
}


def load_values(project, source):
    project.source = source
    columns = ", ".join(f"`{name}` {type}" for name, (type, _, _) in VALUES.items())
    execute(
        source,
        "SET sql_mode = '', time_zone = '+08:00'",
        f"CREATE TABLE Things (id INT PRIMARY KEY, {columns})",
        f"INSERT INTO Things VALUES (1, {', '.join(value for _, value, _ in VALUES.values())})",
        "INSERT INTO Things (id, flag) VALUES (2, 0), (3, 1), (4, 2)",
    )
    add_table(project.context(), Wishes("things", "incremental"))
    project.run()
    (row,) = project.query("SELECT * FROM ods_things_current WHERE id = 1")
    assert dict(zip(VALUES, row[1:], strict=True)) == {name: held for name, (_, _, held) in VALUES.items()}


def declare_things(project, source, capture="cursor", **columns):
    project.source = source
    project.settings(live={"capture": capture})
    project.declare("ods_things", kind="incremental", key=["id"], cursor="id", columns={"id": "bigint"} | columns)

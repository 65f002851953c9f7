"""What the forms of dates and times are built from. A TIME is a number of microseconds on every engine."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from meshmart.mysql_dialect.table import Call, Form, RefusalError, everywhere, form_of, quoted, unwrapped
from meshmart.mysql_dialect.types import Type

SECOND = 10**6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONGEST_TIME = 839 * HOUR - SECOND
MICROSECONDS = {"MICROSECOND": 1, "SECOND": SECOND, "MINUTE": MINUTE, "HOUR": HOUR, "DAY": DAY, "WEEK": 7 * DAY}
MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
EPOCH = datetime(1970, 1, 1)
DAYS_TO_1970 = 719528
"""From the year 0, as TO_DAYS counts."""


@dataclass(frozen=True)
class Spelling:
    """The few operations that engines spell differently, each from SQL to SQL."""

    engine: str

    def pick(self, duckdb: str, spark: str, mysql: str, mariadb: str = "") -> str:
        return {"duckdb": duckdb, "spark": spark, "mysql": mysql, "mariadb": mariadb or mysql}[self.engine]

    def div(self, whole: str, by: int) -> str:
        """Towards zero."""
        return f"(({whole}) {self.pick('//', 'DIV', 'DIV')} {by})"

    def whole(self, value: str) -> str:
        return f"CAST({value} AS {self.pick('BIGINT', 'BIGINT', 'SIGNED')})"

    def text(self, value: str) -> str:
        return f"CAST({value} AS {self.pick('VARCHAR', 'STRING', 'CHAR')})"

    def padded(self, whole: str, width: int = 2) -> str:
        return f"lpad({self.text(whole)}, {width}, '0')"

    def joined(self, *texts: str) -> str:
        return self.pick(f"({' || '.join(texts)})", *[f"concat({', '.join(texts)})"] * 2)

    def matches(self, text: str, pattern: str) -> str:
        written = quoted(pattern)
        return self.pick(f"regexp_matches({text}, {written})", f"({text} RLIKE {written})", f"({text} RLIKE {written})")

    def replaced(self, text: str, pattern: str, by: str) -> str:
        """`by` names groups as Python does."""
        slashes, dollars = (f"{text}, {quoted(pattern)}, {quoted(one)}" for one in (by, by.replace("\\", "$")))
        arguments = self.pick(f"{slashes}, 'g'", dollars, dollars, slashes)
        return f"regexp_replace({arguments})"

    def group(self, text: str, pattern: str, at: int) -> str:
        """Of a pattern that matches the whole text. It is empty if it took no part."""
        extracted = f"regexp_extract({text}, {quoted(pattern)}, {at})"
        return self.pick(extracted, extracted, self.replaced(text, pattern, f"\\{at}"))

    def datetime(self, value: str) -> str:
        return f"CAST({value} AS {self.pick('TIMESTAMP', 'TIMESTAMP', 'DATETIME(6)')})"

    def epoch(self, moment: str) -> str:
        """The microseconds since 1970."""
        given = self.datetime(moment)
        return self.pick(
            f"epoch_us({given})", f"unix_micros({given})", f"TIMESTAMPDIFF(MICROSECOND, {written(EPOCH)}, {moment})"
        )

    def at(self, epoch: str) -> str:
        return self.pick(
            f"make_timestamp({self.whole(epoch)})",
            f"timestamp_micros({self.whole(epoch)})",
            f"({written(EPOCH)} + INTERVAL ({epoch}) MICROSECOND)",
        )

    def clock(self, moment: str) -> str:
        """The microseconds since midnight."""
        return f"(({self.epoch(moment)} % {DAY} + {DAY}) % {DAY})"

    def stop(self, reason: str, value: str) -> str:
        """A whole number in type, and an error that quotes the reason. With a value in it, it is not raised early."""
        text = self.joined(quoted(reason), f"left({self.text(value)}, 0)")
        overflow = f"9223372036854775807 + LENGTH({text})"
        return self.pick(self.whole(text), self.whole(text), overflow)

    def days_later(self, day: str, days: str) -> str:
        added = f"(CAST({day} AS DATE) + CAST({days} AS INT))"
        return self.pick(added, added, f"({day} + INTERVAL ({days}) DAY)")


def each(type: Type, write: Callable[[Spelling], str], mysql: str = "", can_fail: bool = False) -> Form:
    """`mysql` is for MariaDB too, where both have the function themselves."""
    duckdb, spark, *servers = (write(Spelling(engine)) for engine in ("duckdb", "spark", "mysql", "mariadb"))
    return Form(type, duckdb, spark, mysql or servers[0], mysql or servers[1], can_fail=can_fail)


def written(moment: datetime) -> str:
    return f"TIMESTAMP '{moment.isoformat(' ')}'"


def literal(type: Type, moment: datetime) -> Form:
    return everywhere(type, f"DATE '{moment.date()}'" if type.kind == "date" else written(moment))


def known_moment(call: Call) -> datetime | None:
    """The first argument, if it is a literal by now."""
    form = form_of(unwrapped(call.arguments[0]))
    found = form and re.fullmatch(r"(?:DATE|TIMESTAMP) '([^']*)'", form.duckdb or "")
    return datetime.fromisoformat(found[1]) if found else None


def digits_of_seconds(call: Call, at: int) -> int:
    if not 0 <= (digits := call.constant(at) or 0) <= 6:
        raise RefusalError("Give 0 to 6 digits of seconds.")
    return digits

"""The date dimension: every day of each year in which the tables that it covers have rows."""

from datetime import date
from typing import get_args

from meshmart.builds.base import Build, Slice
from meshmart.core.errors import DeclarationError
from meshmart.core.statements import sql
from meshmart.engines import Shape
from meshmart.project.settings import Weekday

_DAYS = """
    WITH days AS (
        SELECT unnest(generate_series(make_date(year, 1, 1), make_date(year, 12, 31), INTERVAL 1 DAY))::DATE AS d
        FROM (SELECT unnest(CAST([{years}] AS INTEGER[])) AS year)
    ), holidays AS (
        SELECT unnest(CAST([{holidays}] AS DATE[])) AS d, unnest(CAST([{names:value}] AS VARCHAR[])) AS holiday_name
    )
    SELECT row_number() OVER () AS _row, year(d) * 10000 + month(d) * 100 + day(d) AS date_key, d AS calendar_date,
           year(d) AS year, (month(d) + 5) // 6 AS half, quarter(d) AS quarter, month(d) AS month, day(d) AS day,
           isodow(d) AS weekday, CAST(date_trunc('month', d) AS DATE) AS month_start, monthname(d) AS month_name,
           dayname(d) AS weekday_name, list_contains([{weekend}], isodow(d)) AS is_weekend,
           holiday_name IS NOT NULL AS is_holiday, holiday_name
    FROM days LEFT JOIN holidays USING (d)"""


def public_holidays(place: str | None, years: list[int]) -> dict[date, str]:
    if not place:
        return {}
    import holidays

    country, _, region = place.upper().partition("-")
    try:
        return dict(holidays.country_holidays(country, region or None, years, language="en_US"))
    except NotImplementedError:
        raise DeclarationError(
            f"meshmart.yaml: holidays: '{place}' is not known. Use a code such as NZ or NZ-AUK."
        ) from None


class CalendarBuild(Build):
    unit = ("date_key",)

    def shape(self) -> Shape:
        return Shape(self.columns, self.unit, [["calendar_date"]])

    def definition(self) -> list[object]:
        settings = self.session.project.settings
        return [settings.weekend, settings.holidays]

    @property
    def rows_to_read(self) -> float:
        return 0

    def _years(self, table: str) -> list[int]:
        column = self.session.project.steps[table].date_column
        any_row = "SELECT 1 FROM {table} WHERE {column} BETWEEN {first} AND {last} LIMIT 1"
        return [
            year
            for year in {day.year for day in self.session.ledger.days(table)}
            if self.warehouse.rows(
                sql(any_row, table=table, column=column, first=date(year, 1, 1), last=date(year, 12, 31))
            )
        ]

    def compute(self, is_whole: bool) -> Slice:
        settings = self.session.project.settings
        years = sorted({year for table in self.step.upstream for year in self._years(table)})
        holidays = public_holidays(settings.holidays, years)
        weekend = [get_args(Weekday).index(day) + 1 for day in settings.weekend]
        days = self.stage.take(sql(_DAYS, years=years, holidays=holidays, names=holidays.values(), weekend=weekend))
        self.rows_in = days.count
        return Slice(days)

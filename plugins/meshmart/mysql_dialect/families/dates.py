"""Dates and times."""

from meshmart.mysql_dialect.table import Family, Form
from meshmart.mysql_dialect.types import INTEGER

dates = Family("dates", "Dates and times")

dates.add("YEAR", "datetime|date", Form(INTEGER), "YEAR(d)")

"""Turns templates into pages that escape every value and need no other file."""

import base64
import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.parse import quote
from zoneinfo import ZoneInfo

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from meshmart.core.business_time import now
from meshmart.state.account import counted

_TEMPLATES = Path(__file__).with_name("templates")
_STYLE, _SCRIPT = ((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("pages.css", "pages.js"))


def _allowed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


_COMMON = "default-src 'none'; img-src data:; base-uri 'none'; frame-ancestors 'self'"
PAGE_POLICY = (
    f"{_COMMON}; form-action 'self'; style-src {_allowed(_STYLE)}; script-src {_allowed(_SCRIPT)}; frame-src 'self'"
)
REPORT_POLICY = (
    f"sandbox allow-scripts; {_COMMON}; form-action 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)
"""The sandbox gives a report an origin of its own, so its scripts cannot read Airflow's cookies, storage or pages."""


@dataclass(frozen=True)
class Paths:
    """Where links start, without a closing slash."""

    airflow: str
    pages: str


@pass_context
def _shop_time(context: Context, moment: datetime | None) -> str:
    if moment is None:
        return "never"
    local = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(ZoneInfo(context["timezone"]))
    return f"{local.day} {local:%b %Y, %H:%M}"


def _age(moment: datetime) -> str:
    seconds = (now() - moment).total_seconds()
    for unit, length, fewest in (("day", 86_400, 2), ("hour", 3_600, 1), ("minute", 60, 1), ("second", 1, 1)):
        if seconds >= fewest * length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "age": _age,
        "counted": counted,
        "duration": _duration,
        "number": "{:,}".format,
        "segment": lambda text: quote(text, safe=""),
        "shop_time": _shop_time,
    }
    return environment


def render(template: str, paths: Paths, **values: object) -> str:
    page = _environment().get_template(f"{template}.html")
    return page.render(style=_STYLE, script=_SCRIPT, airflow=paths.airflow, home=paths.pages, **values)

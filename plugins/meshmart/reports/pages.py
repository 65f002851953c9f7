"""A report as one HTML file that needs nothing else, and the page that lists a folder's reports."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from meshmart.reports.edition import Edition
from meshmart.reports.manifest import Failure
from meshmart.reports.views import first_view, table_of

PAGE_ROWS = 50


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("meshmart.reports", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates


@cache
def _asset(name: str) -> str:
    return (files("meshmart.reports") / "assets" / name).read_text(encoding="utf-8")


def _allowed(texts: Sequence[str]) -> str:
    digests = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in texts)
    return " ".join(f"'sha256-{digest}'" for digest in digests) or "'none'"


def _render(template: str, script_files: Sequence[str], **values: object) -> str:
    """The page carries its own policy, so that it runs only our scripts and asks for nothing, wherever it is opened."""
    style, scripts = _asset("report.css"), [_asset(name) for name in script_files]
    policy = f"default-src 'none'; style-src {_allowed([style])}; script-src {_allowed(scripts)}"
    return _templates().get_template(template).render(style=style, scripts=scripts, policy=policy, **values)


def report_page(edition: Edition) -> str:
    view = first_view(edition)
    extras = [
        (extra.title, table_of(edition.columns_of_extra(extra), extra.rows, edition.currency))
        for extra in edition.answer.extras
    ]
    drawing = ["vendor/chart.umd.min.js", "chart.js"] if view.get("chart") or view.get("noChart") else []
    report = edition.answer.report
    return _render(
        "report.html",
        ["theme.js", *drawing, "table.js", "report.js"],
        title=report.title,
        in_tab=", ".join(edition.parameters.values()),
        description=report.fields.description,
        facts=edition.facts,
        edition=edition,
        view=view,
        extras=extras,
        page_rows=PAGE_ROWS,
    )


def index_page(editions: Sequence[Edition], failed: Sequence[Failure], facts: Sequence[tuple[str, str]]) -> str:
    return _render(
        "index.html", [], title="Reports", in_tab="", description="", facts=facts, editions=editions, failed=failed
    )

"""A plan as text, and as Markdown for a pull request."""

import re
from collections.abc import Iterator, Sequence
from decimal import localcontext
from textwrap import indent

from tabulate import tabulate

from meshmart.operations.plan.model import Amount, Cause, FailingCheck, Plan, RowChanges, TablePlan, Values

_LONGEST_CELL = 40
_CAUSES = {
    "new": "new table",
    "edited": "edited: {}",
    "redefined": "redefined",
    "gone": "no longer declared",
    "below": "below {}",
    "pending": "work is pending: behind {}",
}
_EFFECTS = {"block": "Blocks", "quarantine": "Holds rows back", "warn": "Warns"}


def as_text(plan: Plan) -> str:
    parts = [f"{one.table} ({_why(one)})\n{indent(_details(one), '  ')}" for one in plan.tables]
    return "\n\n".join([*parts, *filter(None, [_others(plan)]), _verdict(plan)])


def as_markdown(plan: Plan) -> str:
    """Values and messages stand only in code blocks, where no link, mention or tag takes effect."""
    parts = [f"### meshmart plan\n\n**{_escaped(_verdict(plan))}**"]
    if plan.tables:
        rows = [[_escaped(cell) for cell in (one.table, _why(one), _outcome(one))] for one in plan.tables]
        parts.append(tabulate(rows, ["Table", "Why", "Outcome"], "github", disable_numparse=True))
    if others := _others(plan):
        parts.append(_fenced(others))
    for one in plan.tables:
        summary = f"<details{' open' * one.fails}><summary>{one.table}</summary>"
        parts.append(f"{summary}\n\n{_fenced(_details(one))}\n\n</details>")
    return "\n\n".join(parts)


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*|<>\[\]&~]|\b_|_\b)", r"\\\1", text)


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _plain(text: str) -> str:
    """On one line, and without what a terminal would obey."""
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _verdict(plan: Plan) -> str:
    if plan.verdict == "would fail":
        failing = [*(one.table for one in plan.tables if one.fails), *(one.report for one in plan.reports if one.error)]
        return f"Would fail: {', '.join(failing) or 'the project'}."
    if plan.verdict == "no change":
        return "No change: every table keeps its columns and its rows."
    changing = _counted(sum(one.changes for one in plan.tables), "table")
    return f"Changes: {changing}" + (f", read by {_counted(len(plan.reports), 'report')}." if plan.reports else ".")


def _cause(cause: Cause) -> str:
    if cause.kind == "pending" and not cause.of:
        return "work is pending: dates wait to be built"
    return _CAUSES[cause.kind].format(", ".join(cause.of))


def _why(table: TablePlan) -> str:
    return "; ".join(map(_cause, table.causes)) or ("has a mistake" if table.error else "not edited")


def _counts(rows: RowChanges) -> str:
    counts = {"added": rows.added, "removed": rows.removed, "changed": rows.changed}
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "none differs"


def _outcome(table: TablePlan) -> str:
    if table.fails or table.held_back_by:
        return "would fail" if table.fails else f"held back by {table.held_back_by}"
    parts = [f"{_counted(len(names), 'column')} {what}" for what, names in table.columns if names]
    parts += [f"rows: {_counts(table.rows)}"] if table.rows else []
    parts += [f"{table.quarantine.entering:,} to quarantine"] if table.quarantine.entering else []
    parts += ["the next read is not predicted"] if table.awaits else []
    return "; ".join(parts) or "keeps its rows"


def _others(plan: Plan) -> str:
    lines = [f"Would fail: {_plain(error)}" for error in plan.errors]
    if names := [_plain(one.report) for one in plan.reports if not one.error]:
        lines.append(f"Reports that read these tables: {', '.join(names)}.")
    lines += [_plain(f"The report {one.report} would fail: {one.error}") for one in plan.reports if one.error]
    return "\n".join(lines)


def _details(table: TablePlan) -> str:
    return "\n".join(_lines(table)) or "It keeps its rows."


def _lines(table: TablePlan) -> Iterator[str]:
    columns, quarantine = table.columns, table.quarantine
    if any(cause.kind == "gone" for cause in table.causes):
        yield f"It stays, and is no longer kept up to date. To remove it: meshmart drop {table.table}"
    if table.error:
        yield f"Would fail: {_plain(table.error)}"
    if table.held_back_by:
        yield f"Held back by {table.held_back_by}. It would stay as it is."
    retyped = {name: f"{before} -> {after}" for name, (before, after) in columns.retyped.items()}
    for what, types in {"gained": columns.gained, "lost": columns.lost, "retyped": retyped}.items():
        if types:
            yield _plain(f"Columns {what}: {', '.join(f'{name} {type}' for name, type in types.items())}")
    if table.rows:
        yield from _row_lines(table.rows)
    if table.awaits and not (table.fails or table.held_back_by):
        known = "These rows are from ODS as it stands" if table.rows else "Rows are not predicted"
        yield f"{known}: the next run reads {', '.join(table.awaits)} from the source under another declaration."
    if table.amounts:
        rows = [(_plain(name), *_totals(one)) for name, one in table.amounts.items()]
        align = ("left", "right", "right", "right")
        yield tabulate(rows, ("Total", "before", "after", "difference"), disable_numparse=True, colalign=align)
    for check in table.checks:
        yield _check(check)
        yield from _sample(check.examples)
    if quarantine.entering or quarantine.leaving:
        yield f"Quarantine: {quarantine.entering:,} would enter, {quarantine.leaving:,} would leave"
        yield from _sample(quarantine.examples)


def _totals(amount: Amount) -> tuple[str, str, str]:
    if amount.before is None:
        return "", f"{amount.after:,f}", ""
    with localcontext(prec=100):
        difference = amount.after - amount.before
    return f"{amount.before:,f}", f"{amount.after:,f}", f"{difference:+,f}" if difference else "0"


def _check(check: FailingCheck) -> str:
    rows = f", on {_counted(check.rows, 'row')}" if check.rows else ""
    return _plain(f'{_EFFECTS[check.effect]}: "{check.name}"{rows}' + (f": {check.detail}" if check.detail else ""))


def _row_lines(rows: RowChanges) -> Iterator[str]:
    yield f"Rows: {rows.before:,} -> {rows.after:,}; {_counts(rows)}"
    if rows.changed:
        yield _plain("Changed: " + ", ".join(f"{name} in {count:,}" for name, count in rows.changed_by_column.items()))
        yield from _grid(
            [
                {name: _cell(value) for name, value in one.key.items()}
                | {name: f"{_cell(one.before[name])} -> {_cell(value)}" for name, value in one.after.items()}
                for one in rows.changed_examples
            ]
        )
    for what, examples in {"Added": rows.added_examples, "Removed": rows.removed_examples}.items():
        if examples:
            yield f"{what}:"
            yield from _sample(examples)


def _cell(value: str | None) -> str:
    text = "NULL" if value is None else _plain(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…"


def _sample(rows: Sequence[Values]) -> Iterator[str]:
    return _grid([{name: _cell(value) for name, value in row.items()} for row in rows])


def _grid(rows: Sequence[dict[str, str]]) -> Iterator[str]:
    if rows:
        named = [{_plain(name): cell for name, cell in row.items()} for row in rows]
        yield indent(tabulate(named, "keys", "plain", disable_numparse=True), "  ")

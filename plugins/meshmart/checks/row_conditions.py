"""A check's `row_condition`, in any of Great Expectations' three notations, evaluated on exact values.

As in pandas, a comparison with NULL is false, so that `!=`, `not in` and `not` hold for it.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Any

import pyarrow as pa

from meshmart.checks.values import Domain, common_domain, domain_of, exact, local_time, typed
from meshmart.core.business_time import Clock
from meshmart.core.column_types import Columns
from meshmart.project.tables import check_columns

Row = Mapping[str, Any]

_TOKEN = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`|([&|])""")
_COMPARISONS = {
    ast.Eq: operator.eq,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_TIME_PARTS: dict[str, Callable[[datetime], int]] = {
    **{part: operator.attrgetter(part) for part in ("year", "month", "day", "hour", "minute", "second")},
    "quarter": lambda moment: (moment.month + 2) // 3,
    **dict.fromkeys(("weekday", "dayofweek", "day_of_week"), datetime.weekday),
}
_TEXT_METHODS: dict[str, tuple[Domain, Callable[..., Any]]] = {
    **{name: ("text", getattr(str, name)) for name in ("lower", "upper", "strip", "lstrip", "rstrip")},
    **{name: ("number", getattr(str, name)) for name in ("startswith", "endswith", "isdigit", "isalpha")},
    "len": ("number", len),
    "contains": ("number", lambda text, pat, case=True, regex=True: _matches(re.search, text, pat, case, regex)),
    "match": ("number", lambda text, pat, case=True: _matches(re.match, text, pat, case)),
    "fullmatch": ("number", lambda text, pat, case=True: _matches(re.fullmatch, text, pat, case)),
}


def _matches(find: Callable[..., object], text: str, pattern: str, case: bool, regex: bool = True) -> bool:
    return bool(find(pattern if regex else re.escape(pattern), text, re.NOFLAG if case else re.IGNORECASE))


def _as_text(condition: object) -> str:
    def column(named: Any) -> str:
        return f"col({str(named['name'] if isinstance(named, dict) else named)!r})"

    def constant(value: object) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(constant, value))}]"
        return str(value) if isinstance(value, int | float | Decimal | None) else repr(str(value))

    match condition:
        case str(text) | {"type": "pass_through", "pass_through_filter": str(text)}:
            return text
        case {"type": "and" | "or" as word, "conditions": list(parts)}:
            return f" {word} ".join(f"({_as_text(part)})" for part in parts)
        case {"type": "nullity", "column": named, "is_null": bool(is_null)}:
            return f"{column(named)}.{'isnull' if is_null else 'notnull'}()"
        case {"type": "comparison", "column": named, "operator": str(sign), "parameter": value}:
            return f"{column(named)} {sign.lower().replace('_', ' ')} {constant(value)}"
        case {"type": "column_comparison", "column": named, "operator": sign, "other_column": other}:
            left, right = column(named), column(other)
            return f"{left} {sign} {right} and {left}.notnull() and {right}.notnull()"
    raise ValueError(f'{condition} is no condition. Write one such as: store == "S-1" and quantity > 0')


def _as_python(token: re.Match[str]) -> str:
    """In pandas' notation `&` and `|` bind as loosely as `and` and `or`."""
    text, name, sign = token.groups()
    return text or {"&": " and ", "|": " or "}.get(sign) or f"col({name!r})"


@dataclass(frozen=True)
class _Term:
    domain: Domain
    value: Callable[[Row], Any]

    def then(self, domain: Domain, change: Callable[[Any], Any], of_null: object = None) -> "_Term":
        return _Term(domain, lambda row: of_null if (value := self.value(row)) is None else change(value))


def _negated(term: _Term) -> _Term:
    return _Term("number", lambda row: not term.value(row))


def _joined(join: Callable[..., bool], terms: list[_Term]) -> _Term:
    return _Term("number", lambda row: join(term.value(row) for term in terms))


def _combined(domain: Domain, combine: Callable[[Any, Any], Any], left: _Term, right: _Term) -> _Term:
    def value(row: Row) -> Any:
        one, other = left.value(row), right.value(row)
        try:
            return None if one is None or other is None else combine(one, other)
        except ZeroDivisionError:
            return None

    return _Term(domain, value)


class RowCondition:
    def __init__(self, declared: object, columns: Columns, clock: Clock) -> None:
        self._columns, self._clock = columns, clock
        self.columns: list[str] = []
        try:
            self._text = f"({_TOKEN.sub(_as_python, _as_text(declared))}\n)"
            self._holds = self._truth(ast.parse(self._text, mode="eval").body)
        except SyntaxError:
            raise ValueError('row_condition: not valid. Write it as: store == "S-1" and quantity > 0') from None
        except (ValueError, TypeError, KeyError, re.error) as error:
            raise ValueError(f"row_condition: {error}") from None
        if not self.columns:
            raise ValueError("row_condition: it names no column.")

    def positions(self, rows: pa.Table) -> pa.Array:
        """Of the rows for which it holds, in order. Each combination of values is judged once."""
        values = {f"c{at}": exact(rows[name].combine_chunks(), self._clock) for at, name in enumerate(self.columns)}
        numbered = pa.table(values | {"at": pa.arange(0, len(rows))})
        groups = numbered.group_by(list(values)).aggregate([("at", "list")])
        distinct = groups.select(list(values)).rename_columns(self.columns).to_pylist()
        holds = pa.array((bool(self._holds.value(row)) for row in distinct), pa.bool_())
        return groups["at_list"].filter(holds).combine_chunks().flatten().sort()

    def _truth(self, node: ast.expr) -> _Term:
        if (term := self._term(node)).domain != "number":
            raise ValueError(f"{ast.unparse(node)} is neither true nor false. Compare it with something.")
        return term

    def _constant(self, node: ast.expr) -> list[Any]:
        """The node's value in a list, or an empty list if it is no constant."""
        match node:
            case ast.Constant(float()):
                return [Decimal(str(ast.get_source_segment(self._text, node)))]
            case ast.Constant(value) | ast.Call(ast.Name("date"), [ast.Constant(value)]):
                return [value]
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as number):
                return [Decimal(self._constant(number)[0]).copy_negate()]
        return []

    def _term(self, node: ast.expr) -> _Term:
        if constant := self._constant(node):
            number = typed(constant[0], "number", self._clock)
            return _Term("number", lambda _: number)
        match node:
            case ast.Name(name) | ast.Call(ast.Name("col"), [ast.Constant(str(name))]):
                return self._column(name.lower())
            case ast.BoolOp(word, parts):
                return _joined(all if isinstance(word, ast.And) else any, [self._truth(part) for part in parts])
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return _negated(self._truth(operand))
            case ast.UnaryOp(ast.USub(), operand):
                return self._term(ast.BinOp(ast.Constant(0), ast.Sub(), operand))
            case ast.Compare(first, signs, others):
                links = zip(signs, pairwise([first, *others]), strict=True)
                return _joined(all, [self._comparison(left, sign, right) for sign, (left, right) in links])
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                domain, terms = self._alike(left, right)
                if domain in ("number", "double"):
                    exactly = (term.then(domain, Fraction if domain == "number" else float) for term in terms)
                    return _combined(domain, _ARITHMETIC[type(sign)], *exactly)
            case ast.Call() | ast.Attribute() if term := self._method(node):
                return term
        raise _unknown(node)

    def _column(self, name: str) -> _Term:
        check_columns("column", [name], self._columns)
        if name not in self.columns:
            self.columns.append(name)
        return _Term(domain_of(self._columns[name]), operator.itemgetter(name))

    def _alike(self, *nodes: ast.expr) -> tuple[Domain, list[_Term]]:
        """Constants take the domain of what they stand beside."""
        terms = {node: self._term(node) for node in nodes if not self._constant(node)}
        domain = common_domain([term.domain for term in terms.values()] or ["number"])

        def in_domain(node: ast.expr) -> _Term:
            if node in terms:
                return terms[node].then(domain, float) if domain == "double" else terms[node]
            value = typed(self._constant(node)[0], domain, self._clock)
            return _Term(domain, lambda _: value)

        return domain, [in_domain(node) for node in nodes]

    def _comparison(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> _Term:
        match sign, right:
            case ast.NotEq(), _:
                return _negated(self._comparison(left, ast.Eq(), right))
            case ast.NotIn(), _:
                return _negated(self._comparison(left, ast.In(), right))
            case ast.In() | ast.Eq(), ast.List(items) | ast.Tuple(items) if all(map(self._constant, items)):
                _, (term, *members) = self._alike(left, *items)
                values = {member.value({}) for member in members}
                return _Term("number", lambda row: term.value(row) in values)
            case _ if type(sign) in _COMPARISONS:
                return _combined("number", _COMPARISONS[type(sign)], *self._alike(left, right)[1])
        raise _unknown(ast.Compare(left, [sign], [right]))

    def _method(self, node: ast.expr) -> _Term | None:
        match node:
            case ast.Call(ast.Attribute(owner, "isnull" | "isna" | "notnull" | "notna" as name), [], []):
                is_known = self._term(owner).then("number", lambda _: True, of_null=False)
                return is_known if name.startswith("not") else _negated(is_known)
            case ast.Call(ast.Attribute(owner, "isin"), [members], []):
                return self._comparison(owner, ast.In(), members)
            case ast.Call(ast.Attribute(owner, "between"), [low, high], []):
                return self._term(ast.Compare(low, [ast.LtE(), ast.LtE()], [owner, high]))
            case ast.Call(ast.Attribute(owner, "abs"), [], []) | ast.Call(ast.Name("abs"), [owner], []):
                if (term := self._term(owner)).domain in ("number", "double"):
                    return term.then(term.domain, lambda one: abs(Fraction(one) if term.domain == "number" else one))
            case ast.Attribute(ast.Attribute(owner, "dt"), part) if part in _TIME_PARTS:
                if (term := self._term(owner)).domain == "time":
                    return term.then("number", lambda instant: _TIME_PARTS[part](local_time(instant, self._clock)))
            case ast.Call(ast.Attribute(ast.Attribute(owner, "str"), name), given, named) if name in _TEXT_METHODS:
                if (term := self._term(owner)).domain == "text":
                    arguments = [ast.literal_eval(one) for one in given]
                    options = {str(one.arg): ast.literal_eval(one.value) for one in named}
                    (domain, method), of_null = _TEXT_METHODS[name], options.pop("na", None)
                    # Wrong arguments show now, and not at the first row.
                    method("", *arguments, **options)
                    return term.then(domain, lambda text: method(text, *arguments, **options), of_null)
        return None


def _unknown(node: ast.expr) -> ValueError:
    return ValueError(f"{ast.unparse(node)} cannot be judged exactly and row by row. Use an audit.")

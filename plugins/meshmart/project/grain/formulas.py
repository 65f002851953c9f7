"""What one output of a SELECT inherits from the columns that it reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from meshmart.project.grain.model import Adds, Trait

_CENT_PLACES = 2


def _is_constant(node: exp.Expr) -> bool:
    return not node.find(exp.Column, exp.AggFunc, exp.Window, exp.Query)


def _is_nothing(node: exp.Expr) -> bool:
    return isinstance(node, exp.Null) or (node.is_number and not node.to_py())


def _results(node: exp.Expr) -> list[exp.Expr]:
    """The expressions among which a conditional one chooses."""
    if isinstance(node, exp.Coalesce):
        return [node.this, *node.expressions]
    branches = node.args["ifs"] if isinstance(node, exp.Case) else [node]
    otherwise = node.args.get("default") or node.args.get("false") or exp.Null()
    return [*(branch.args["true"] for branch in branches), otherwise]


@dataclass(frozen=True)
class Formulas:
    """Those of one SELECT."""

    trait_of: Callable[[exp.Column], Trait]
    rollup: Sequence[exp.Expr] = ()
    counts_groups: bool = False

    def trait(self, node: exp.Expr) -> Trait:
        parts = node.walk(prune=lambda part: self._is_leaf(part) or self._is_aggregate(part))
        leaves = [self._leaf(part) for part in parts if self._is_leaf(part)]
        marker = self._marker(node)
        level = max((leaf.level for leaf in leaves), default=0)
        is_marker = marker is not None and marker.level == level
        return Trait(
            self._adds(node),
            level,
            is_marker,
            marker.blank if marker and is_marker else None,
            any(leaf.is_snapshot_date for leaf in leaves),
        )

    def _is_leaf(self, node: exp.Expr) -> bool:
        return isinstance(node, exp.Column) or node in self.rollup

    @staticmethod
    def _is_aggregate(node: exp.Expr) -> bool:
        return isinstance(node, exp.AggFunc | exp.Window | exp.Query) and not isinstance(node, exp.Grouping)

    def _leaf(self, node: exp.Expr) -> Trait:
        is_snapshot_date = any(self.trait_of(column).is_snapshot_date for column in node.find_all(exp.Column))
        if node in self.rollup:
            return Trait(level=self.rollup.index(node) + 1, marks_level=True, is_snapshot_date=is_snapshot_date)
        assert isinstance(node, exp.Column)
        return self.trait_of(node)

    def _marker(self, node: exp.Expr) -> Trait | None:
        """A key of a ROLLUP, as it is or with a label such as 'All' in the place of its NULL."""
        if self._is_leaf(node):
            return leaf if (leaf := self._leaf(node)).marks_level else None
        if isinstance(node, exp.Paren | exp.Cast):
            return self._marker(node.this)
        if isinstance(node, exp.Coalesce):
            key, label = node.this, node.expressions[0] if node.expressions else None
        elif isinstance(node, exp.If) or (isinstance(node, exp.Case) and not node.this):
            branch = node if isinstance(node, exp.If) else node.args["ifs"][0]
            key, label = _tested_key(branch.this), branch.args["true"]
        else:
            return None
        marker = key and self._marker(key)
        if not marker or marker.blank is not None or not isinstance(label, exp.Literal | exp.Null):
            return None
        return replace(marker, blank=label.to_py())

    def _adds(self, node: exp.Expr) -> Adds:
        match node:
            case exp.Column():
                return self.trait_of(node).adds
            case exp.Sum() | exp.Count() if isinstance(node.this, exp.Distinct):
                return Adds.NEVER
            case exp.Count():
                return Adds.NEVER if self.counts_groups else Adds.ALWAYS
            case exp.Sum():
                return Adds.ALWAYS if self._adds(node.this) else Adds.NEVER
            case exp.Min() | exp.Max() | exp.AnyValue():
                return min(self._adds(node.this), Adds.UNKNOWN)
            case exp.AggFunc() | exp.Window():
                return Adds.NEVER
            case exp.Paren() | exp.Neg() | exp.Cast():
                return self._adds(node.this)
            case exp.Add() | exp.Sub():
                return min(self._adds(node.left), self._adds(node.right))
            case exp.Coalesce() | exp.If() | exp.Case():
                return min(map(self._adds, _results(node)))
            case exp.Mul() | exp.Div():
                return self._product(node)
            case exp.Anonymous() if node.expressions and node.name.upper() in ("ROUND", "NULLIF"):
                return min(self._adds(node.expressions[0]), Adds.ALWAYS if _keeps_sums(node) else Adds.UNKNOWN)
        return Adds.ALWAYS if _is_nothing(node) else Adds.UNKNOWN

    def _product(self, node: exp.Mul | exp.Div) -> Adds:
        if _is_constant(node.right):
            return self._adds(node.left)
        if isinstance(node, exp.Mul):
            return self._adds(node.right) if _is_constant(node.left) else Adds.UNKNOWN
        # An amount over an exchange rate may be summed. One over another amount is a ratio.
        return Adds.UNKNOWN if self._adds(node.right) is Adds.UNKNOWN else Adds.NEVER


def _keeps_sums(call: exp.Anonymous) -> bool:
    """NULLIF(x, 0), or rounding to cents or finer."""
    last = call.expressions[-1]
    if call.name.upper() == "NULLIF":
        return _is_nothing(last)
    return last.is_int and last.to_py() >= _CENT_PLACES


def _tested_key(condition: exp.Expr) -> exp.Expr | None:
    """The k of `k IS NULL`, `GROUPING(k)` or `GROUPING(k) = 1`."""
    condition = condition.unnest()
    if isinstance(condition, exp.Is) and isinstance(condition.expression, exp.Null):
        return None if condition.args.get("negate") else condition.this
    if isinstance(condition, exp.EQ) and condition.expression == exp.Literal.number(1):
        condition = condition.this
    return condition.expressions[0] if isinstance(condition, exp.Grouping) else None

"""MySQL's order of operators. SQLGlot's differs from it, and from one of its own releases to the next."""

from collections.abc import Callable, Mapping

from sqlglot import exp
from sqlglot.parsers.mysql import MySQLParser
from sqlglot.tokens import TokenType

_COMPARISONS = {**MySQLParser.EQUALITY, **MySQLParser.COMPARISON}
_SHIFTS = {TokenType.LT: exp.BitwiseLeftShift, TokenType.GT: exp.BitwiseRightShift}


def _grouped(operand: exp.Expr | None) -> exp.Expr | None:
    """A tree is written without parentheses of its own, and the engine that reads it may have another order."""
    is_test = isinstance(operand, exp.Is | exp.Not | exp.Between) or type(operand) in _COMPARISONS.values()
    return exp.Paren(this=operand) if is_test else operand


class OrderedParser(MySQLParser):
    """From the loosest: OR, XOR, AND, NOT, comparisons and IS, LIKE and its kind, |, &, shifts, sums, products, ^, !"""

    RANGE_PARSERS = {token: parse for token, parse in MySQLParser.RANGE_PARSERS.items() if token != TokenType.IS}
    EXPONENT = {TokenType.CARET: exp.BitwiseXor}
    UNARY_PARSERS = {**MySQLParser.UNARY_PARSERS, TokenType.NOT: lambda self: self._negation()}

    def _chain(
        self, operators: Mapping[TokenType, type[exp.Expr]], operand: Callable[[], exp.Expr | None]
    ) -> exp.Expr | None:
        this = operand()
        while self._match_set(operators):
            this = self.expression(operators[self._prev.token_type](this=this, expression=operand()))
        return this

    def _parse_conjunction(self) -> exp.Expr | None:
        both = dict.fromkeys((TokenType.AND, TokenType.DAMP), exp.And)
        return self._chain({TokenType.XOR: exp.Xor}, lambda: self._chain(both, self._parse_equality))

    def _negation(self) -> exp.Expr:
        if self._prev.text == "!":
            return exp.Paren(this=self.expression(exp.Not(this=self._parse_unary())))
        return self.expression(exp.Not(this=self._parse_equality()))

    def _parse_equality(self, parse_is: bool = True) -> exp.Expr | None:
        this = self._parse_range()
        while True:
            if self._match_set(_COMPARISONS):
                compare = _COMPARISONS[self._prev.token_type]
                this = self.expression(compare(this=_grouped(this), expression=_grouped(self._parse_range())))
            elif parse_is and self._match(TokenType.IS) and (tested := self._parse_is(_grouped(this))):
                this = tested
            else:
                return this

    def _parse_bitwise(self) -> exp.Expr | None:
        return self._chain(
            {TokenType.PIPE: exp.BitwiseOr}, lambda: self._chain({TokenType.AMP: exp.BitwiseAnd}, self._shifted)
        )

    def _shifted(self) -> exp.Expr | None:
        this = self._parse_term()
        while shift := next((shift for sign, shift in _SHIFTS.items() if self._match_pair(sign, sign)), None):
            this = self.expression(shift(this=this, expression=self._parse_term()))
        return this

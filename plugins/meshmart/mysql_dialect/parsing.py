"""Parses MySQL, and keeps calls as they are written: SQLGlot would rename them and rewrite their formats."""

import re

import sqlglot
from sqlglot import exp
from sqlglot.parsers.mysql import MySQLParser
from sqlglot.tokens import TokenType

from meshmart.mysql_dialect.precedence import OrderedParser

# Other modules know these by their classes.
_KEPT = """AVG COUNT MAX MIN SUM STDDEV_POP STDDEV_SAMP VAR_POP VAR_SAMP BIT_AND BIT_OR BIT_XOR
    ANY_VALUE GROUPING ROW_NUMBER RANK DENSE_RANK PERCENT_RANK CUME_DIST NTILE LAG LEAD FIRST_VALUE LAST_VALUE NTH_VALUE
    COALESCE IFNULL IF"""
# SQLGlot 30.18 lacks some of these, and takes others for a sample's statistics.
_SYNONYMS = {"STD": "STDDEV_POP", "STDDEV": "STDDEV_POP", "VARIANCE": "VAR_POP"}
_WITH_KEYWORDS = "CAST CONVERT EXTRACT GROUP_CONCAT POSITION SUBSTRING SUBSTR TRIM CHAR"
_BARE = ("UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP")
_UNIT_FIRST = ("TIMESTAMPADD", "TIMESTAMPDIFF", "GET_FORMAT")


def call(name: str, *arguments: exp.Expr | None) -> exp.Anonymous:
    return exp.Anonymous(this=name, expressions=[one for one in arguments if one is not None])


class _Parser(OrderedParser):
    FUNCTIONS = {name: MySQLParser.FUNCTIONS[_SYNONYMS.get(name, name)] for name in (*_KEPT.split(), *_SYNONYMS)}
    FUNCTION_PARSERS = {
        **{name: MySQLParser.FUNCTION_PARSERS[name] for name in _WITH_KEYWORDS.split()},
        "MID": MySQLParser.FUNCTION_PARSERS["SUBSTRING"],
        "JSON_VALUE": lambda self: self._json_value(),
        "JSON_TABLE": lambda self: self._unread("JSON_TABLE"),
        "MATCH": MySQLParser.FUNCTION_PARSERS["MATCH"],
    }
    COLUMN_OPERATORS = {
        **MySQLParser.COLUMN_OPERATORS,
        TokenType.ARROW: lambda _, this, path: call("JSON_EXTRACT", this, path),
        TokenType.DARROW: lambda _, this, path: call("JSON_UNQUOTE", call("JSON_EXTRACT", this, path)),
    }
    # In a call, `j -> '$.a'` would be taken for a lambda.
    LAMBDAS = {}

    def _json_value(self) -> exp.Expr:
        arguments = self._parse_csv(self._parse_bitwise)
        value = call("JSON_VALUE", *arguments)
        if self._match(TokenType.RETURNING) and self._curr:
            name, type = exp.Literal.string(self._curr.text.upper()), self._parse_types()
            sizes = [exp.Literal.number(size.name) for size in type.expressions] if type else []
            value = call("MESHMART_JSON_RETURNING", *arguments, name, *sizes)
        if self._match_texts(("DEFAULT", "NULL", "ERROR")):
            return self._unread("JSON_VALUE WITH ON EMPTY OR ON ERROR")
        return value

    def _unread(self, name: str) -> exp.Expr:
        """Skips to the end of a call that will be refused by this name."""
        depth = 0
        while self._curr and (depth or self._curr.token_type != TokenType.R_PAREN):
            depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(self._curr.token_type, 0)
            self._advance()
        return call(name)


def parse(text: str) -> list[exp.Expr]:
    # SQLGlot would take these functions for the statements of the same names.
    text = f"({text}\n)" if re.match(r"\s*(REPLACE|INSERT|TRUNCATE)\s*\(", text, re.IGNORECASE) else text
    parsed = _Parser(dialect="mysql").parse(sqlglot.tokenize(text, "mysql"), text)
    statements = [one for one in parsed if one and not isinstance(one, exp.Semicolon)]
    for statement in statements:
        for one in statement.find_all(exp.Anonymous):
            if one.name.upper() in _UNIT_FIRST and one.expressions:
                one.expressions[0].replace(exp.var(one.expressions[0].name.upper().removeprefix("SQL_TSI_")))
        # SQLGlot takes these for columns.
        for name in statement.find_all(exp.Column):
            if name.name.upper() in _BARE and not name.table and not name.this.args.get("quoted") and name.parent:
                name.replace(call(name.name.upper()))
    return statements

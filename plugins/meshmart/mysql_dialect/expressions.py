"""Types an expression, and spells out the conversions that MySQL makes unasked."""

from abc import abstractmethod
from collections.abc import Sequence

from sqlglot import exp

from meshmart.core.column_types import MAX_PRECISION
from meshmart.mysql_dialect.calls import Calls, NotAcceptedError, enclosed, marked
from meshmart.mysql_dialect.common import common_type, refuse_to_order
from meshmart.mysql_dialect.kept import is_kept
from meshmart.mysql_dialect.spelling import as_call
from meshmart.mysql_dialect.table import ADVICE, branches_of, constant_of, type_of
from meshmart.mysql_dialect.types import BOOLEAN, DOUBLE, NULL, TEXT, Type

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ)


def _literal(node: exp.Literal) -> Type:
    value = constant_of(node)
    if isinstance(value, str | float):
        return TEXT if node.is_string else DOUBLE
    if isinstance(value, int) and abs(value) < 2**63:
        return Type("integer", precision=len(str(abs(value))))
    whole, _, fraction = node.name.lstrip("-").partition(".")
    if len(whole + fraction) > MAX_PRECISION:
        raise NotAcceptedError(f"A number of more than {MAX_PRECISION} digits", "Round it.")
    return Type("decimal", len(fraction), precision=len(whole + fraction))


def _refuse_time_among_texts(values: Sequence[exp.Expr]) -> None:
    """MySQL compares them as texts if all are literals, and otherwise as times."""
    texts = [one for one in values if type_of(one).kind == "text"]
    if type_of(values[0]).kind == "time" and any(constant_of(one) is None for one in texts):
        raise NotAcceptedError("Looking for a time among these texts", "CAST each AS TIME.")


class Expressions(Calls):
    @abstractmethod
    def column(self, node: exp.Column) -> exp.Expr: ...

    @abstractmethod
    def subquery(self, query: exp.Expr) -> list[exp.Expr]:
        """Types a query in its place, and returns a stand-in for each of its columns."""

    @abstractmethod
    def fit_query(self, query: exp.Expr, types: Sequence[Type]) -> None: ...

    @abstractmethod
    def aggregate(self, node: exp.Expr) -> exp.Expr: ...

    def place(self, node: exp.Expr, kind: str | None = None) -> exp.Expr:
        """Types a node where it stands."""
        parent, key, index = node.parent, node.arg_key, node.index
        assert parent is not None and key is not None
        result = self.typed(node)
        if kind and type_of(result).kind != "unknown":
            result = self.converted(result, kind)
        parent.set(key, result, index)
        return result

    def fit(self, node: exp.Expr, type: Type) -> None:
        """Converts a typed node where it stands."""
        parent, key, index = node.parent, node.arg_key, node.index
        assert parent is not None and key is not None
        parent.set(key, self.fitted(node, type), index)

    def unify(self, nodes: Sequence[exp.Expr], is_compared: bool) -> Type:
        values = [self.place(one) for one in nodes]
        type = common_type(values, is_compared)
        for value in values:
            self.fit(value, type)
        return type

    def typed(self, node: exp.Expr) -> exp.Expr:
        if "type" in node.meta:
            return node
        value = self._typed(node)
        return self.rounded(value, type_of(value).scale) if is_kept(node) and type_of(value).hidden else value

    def _typed(self, node: exp.Expr) -> exp.Expr:
        match node:
            case exp.Column():
                return self.column(node)
            case exp.Literal():
                return marked(node, _literal(node))
            case exp.Neg(this=exp.Literal(is_string=False)):
                number = node.this.name
                return self.typed(exp.Literal(this=number[1:] if number[0] == "-" else f"-{number}", is_string=False))
            case exp.Concat() if all(one.is_string for one in node.expressions):
                return self.typed(exp.Literal.string("".join(one.name for one in node.expressions)))
            case exp.National() | exp.Introducer(this="_utf8mb4", expression=exp.Literal()):
                return self.typed(node.expression or exp.Literal.string(node.name))
            case exp.Null() | exp.Boolean():
                return marked(node, NULL if isinstance(node, exp.Null) else BOOLEAN)
            case exp.Paren():
                return marked(node, type_of(self.place(node.this)))
            case exp.Left() | exp.Lower() | exp.RegexpReplace():
                # Only joins on keys make these nodes, for which SQLGlot's translation is enough.
                self.place(node.this, "text")
                return marked(node, TEXT)
            case exp.Subquery() | exp.Select():
                return marked(node, type_of(self.subquery(node)[0]))
            case exp.Window() | exp.AggFunc() | exp.Grouping():
                return self.aggregate(node)
        if (spelled := as_call(node)) is not None:
            return (
                self.called(spelled.name, spelled.expressions)
                if type(spelled) is exp.Anonymous
                else self.typed(spelled)
            )
        if isinstance(node, exp.Case | exp.If | exp.Coalesce):
            return self._choice(node)
        return self._condition(node)

    def _choice(self, node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Coalesce):
            branches = node.args["ifs"] if isinstance(node, exp.Case) else [node]
            if isinstance(node, exp.Case) and node.this:
                refuse_to_order(type_of(self.place(node.this)))
                for branch in branches if type_of(node.this).kind == "time" else ():
                    self.place(branch.this, "time")
                self.unify([node.this, *(one.this for one in branches)], is_compared=True)
            else:
                for branch in branches:
                    self.place(branch.this, "boolean")
        for branch in branches_of(node):
            self.place(branch).meta["is_branch"] = True
        return marked(node, self.unify(branches_of(node), is_compared=False))

    def _condition(self, node: exp.Expr) -> exp.Expr:
        match node:
            case exp.And() | exp.Or() | exp.Not():
                for part in list(node.iter_expressions()):
                    self.place(part, "boolean")
            case exp.Is(expression=exp.Boolean()):
                return self.expanded(
                    f"COALESCE({'' if node.expression.this else 'NOT '}@0:boolean, FALSE)", [self.typed(node.this)]
                )
            case exp.Is(expression=exp.Null()):
                node.set("this", enclosed(self.place(node.this)))
            case exp.Exists():
                self.subquery(node.this)
            case exp.Between():
                refuse_to_order(type_of(self.place(node.this)))
                self.unify([node.this, node.args["low"], node.args["high"]], is_compared=True)
            case exp.In() if node.args.get("query"):
                self._compare_with_query(node.this, node.args["query"])
            case exp.In(this=exp.Tuple()) if node.expressions:
                rows = (exp.EQ(this=node.this.copy(), expression=row) for row in node.expressions)
                return self.typed(exp.paren(exp.or_(*rows)))
            case exp.In() if node.expressions:
                _refuse_time_among_texts([self.place(one) for one in (node.this, *node.expressions)])
                self.unify([node.this, *node.expressions], is_compared=True)
            case exp.EQ(this=exp.Tuple(), expression=exp.Tuple()) | exp.NEQ(this=exp.Tuple(), expression=exp.Tuple()):
                return self._compare_rows(node)
            case exp.EQ(expression=exp.Any()) | exp.NEQ(expression=exp.All()):
                query = node.expression.this
                among = exp.In(this=node.this, query=query if isinstance(query, exp.Subquery) else query.subquery())
                return self.typed(among if isinstance(node, exp.EQ) else exp.Not(this=exp.Paren(this=among)))
            case _ if isinstance(node, _COMPARISONS):
                self.unify([node.this, node.expression], is_compared=True)
                for side in ("this", "expression"):
                    node.set(side, enclosed(node.args[side]))
            case _:
                name = node.sql_name() if isinstance(node, exp.Func) else node.key.upper()
                raise NotAcceptedError(name, ADVICE.get(name, ""))
        return marked(node, BOOLEAN)

    def _compare_rows(self, node: exp.Expr) -> exp.Expr:
        if len(node.this.expressions) != len(node.expression.expressions):
            raise NotAcceptedError("Comparing rows of different lengths", "Give both sides as many values.")
        pairs = zip(node.this.expressions, node.expression.expressions, strict=True)
        same = exp.paren(exp.and_(*(exp.EQ(this=a, expression=b) for a, b in pairs)))
        return self.typed(same if isinstance(node, exp.EQ) else exp.Not(this=same))

    def _compare_with_query(self, ours: exp.Expr, query: exp.Expr) -> None:
        values = [self.place(one) for one in (list(ours.expressions) if isinstance(ours, exp.Tuple) else [ours])]
        types = [common_type(pair, is_compared=True) for pair in zip(values, self.subquery(query), strict=False)]
        for value, type in zip(values, types, strict=False):
            self.fit(value, type)
        self.fit_query(query, types)

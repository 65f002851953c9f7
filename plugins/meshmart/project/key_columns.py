"""Follows a column of a SELECT back to the source's, to learn how it compares."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from meshmart.project.collations import Folding, collation_in
from meshmart.project.readable import audit_columns
from meshmart.project.steps import Step, table_behind
from meshmart.project.stored import StoredTable
from meshmart.project.tables import FACT_FLAGS, SURE_SPAN, VALIDITY, FactTable, SourceTable

Source = exp.Table | Scope
_PASSING_ON = (exp.Paren, exp.Alias, exp.Min, exp.Max, exp.AnyValue, exp.Coalesce, exp.Trim, exp.Window)
_PASSING_CALLS = ("NULLIF", "LTRIM", "RTRIM")
_RESPELLING_CALLS = ("UPPER", "UCASE", "LOWER", "LCASE")


@dataclass(frozen=True)
class Passage:
    """A column by which a SELECT on the way may group its rows."""

    scope: Scope
    column: exp.Column
    is_stored: bool = False
    """Whether that SELECT is another table's."""


@dataclass(frozen=True)
class Collated:
    """A text column."""

    folding: Folding | None
    """None where its collation is not known."""
    is_key: bool
    size: int | None
    passages: tuple[Passage, ...] = ()


def collated_columns(table: SourceTable, state: StoredTable | None) -> dict[str, Collated]:
    """What the declaration says, or else what the source said at the last read."""
    found = {}
    for name, column in (table.types | (state.columns if state else {})).items():
        collation, is_key = collation_in(state.native_types.get(name, "") if state else "")
        if column.kind == "text":
            collation = table.collations.get(name, collation)
            is_key |= name in table.key or name in table.collations
            found[name] = Collated(Folding.of(collation) if collation else None, is_key, column.size)
    return found


def key_foldings(table: SourceTable, state: StoredTable) -> dict[str, Folding]:
    """For the columns of a table's key that have more than one spelling."""
    columns = collated_columns(table, state)
    return {name: folding for name in table.key if name in columns and (folding := columns[name].folding)}


def sources_of(scope: Scope) -> dict[str, Source]:
    return {alias: source for alias, (_, source) in scope.selected_sources.items()}


def branches_of(query: exp.Expr) -> list[exp.Expr]:
    query = query.unnest()
    return [*branches_of(query.left), *branches_of(query.right)] if isinstance(query, exp.SetOperation) else [query]


class KeyColumns:
    def __init__(self, steps: Mapping[str, Step], states: Mapping[str, StoredTable]) -> None:
        self.steps, self.states = steps, states
        self.trees: dict[str, exp.Query] = {}
        self.scopes: dict[int, Scope] = {}
        """By the id of their query."""

    def scopes_in(self, tree: exp.Query) -> list[Scope]:
        scopes = traverse_scope(tree)
        self.scopes |= {id(scope.expression): scope for scope in scopes}
        return scopes

    def _step(self, name: str) -> Step:
        return self.steps.get(name) or self.steps[table_behind(name)]

    def names(self, source: Source) -> list[str]:
        """The columns that a star stands for."""
        if isinstance(source, Scope):
            first = branches_of(source.expression)[0]
            return source.outer_columns or [name for name, _ in self.outputs(first)]
        step = self._step(source.name)
        state = self.states.get(step.table)
        names = list(state.columns if state and state.columns else self._declared_names(step))
        if step.layer != "ods":
            return [name for name in names if name not in SURE_SPAN]
        if source.name != step.table:
            return names
        return [*names, *audit_columns(step.kind)]

    def _declared_names(self, step: Step) -> list[str]:
        table = step.declaration
        if step.kind == "history":
            return [step.surrogate_key, *table.columns, *VALIDITY]
        names = [name for name, _ in self.outputs(branches_of(self.trees[step.table])[0])] if step.select else []
        if isinstance(table, FactTable):
            names += [table.date_column, "date_key", "time_key"]
            for one in table.enrich:
                names += self.steps[one.master].taken_by(one)
            names += [*table.measures, *FACT_FLAGS]
        return list(dict.fromkeys(names or table.columns))

    def outputs(self, select: exp.Expr) -> Iterator[tuple[str, exp.Expr]]:
        """With each star spelled out."""
        for output in select.expressions if isinstance(select, exp.Select) else ():
            if output.is_star:
                yield from ((one.name, one) for one in self._starred(self.scopes[id(select)], output.text("table")))
            else:
                yield output.alias_or_name, output

    def _starred(self, scope: Scope, only: str) -> list[exp.Column]:
        """In MySQL's order, where the columns of a USING come first, and once."""
        joins = {join.alias_or_name: join for join in scope.expression.args.get("joins") or ()}
        found: list[exp.Column] = []
        for alias, source in sources_of(scope).items():
            if only and alias != only:
                continue
            own = [exp.column(name, alias, quoted=True) for name in self.names(source)]
            shared = self.shared(scope, joins[alias]) if alias in joins and not only else []
            first, second = (own, found) if shared and joins[alias].side == "RIGHT" else (found, own)
            common = [one for one in first if one.name in shared]
            found = common + [one for one in (*first, *second) if one.name not in shared]
        return found

    def shared(self, scope: Scope, join: exp.Join) -> list[str]:
        """The columns that a USING or a NATURAL join compares."""
        if join.method != "NATURAL":
            return [one.name for one in join.args.get("using") or ()]
        return [name for name in self.names(sources_of(scope)[join.alias_or_name]) if self.before(scope, join, name)]

    def before(self, scope: Scope, join: exp.Join, name: str) -> str | None:
        """The alias of the first table to the left of a join that has a column."""
        for alias, source in sources_of(scope).items():
            if alias == join.alias_or_name:
                break
            if name in self.names(source):
                return alias
        return None

    def home(self, scope: Scope | None, column: exp.Column) -> tuple[Scope, str] | None:
        """The SELECT and the alias of the table that a column belongs to."""
        while scope:
            for alias, source in sources_of(scope).items():
                if alias == column.table or (not column.table and column.name in self.names(source)):
                    return scope, alias
            scope = scope.parent
        return None

    def trace(self, scope: Scope, value: exp.Expr) -> Collated | None:
        while isinstance(value, _PASSING_ON):
            value = value.this
        call = value.name.upper() if isinstance(value, exp.Anonymous) and value.expressions else None
        if call in _PASSING_CALLS:
            return self.trace(scope, value.expressions[0])
        if call in _RESPELLING_CALLS and (found := self.trace(scope, value.expressions[0])):
            return replace(found, passages=())
        if not isinstance(value, exp.Column) or not (home := self.home(scope, value)):
            return None
        source = sources_of(home[0])[home[1]]
        if not isinstance(source, Scope):
            return self.of_table(self._step(source.name), value.name)
        names = self.names(source)
        # The inner mention of a recursive step leads back to itself.
        if value.name not in names or scope.expression.find_ancestor(exp.SetOperation) is source.expression:
            return None
        return self.of_output(source.expression, names.index(value.name))

    def of_output(self, query: exp.Expr, position: int) -> Collated | None:
        found = []
        for select in branches_of(query):
            for _, output in list(self.outputs(select))[position : position + 1]:
                scope, value = self.scopes.get(id(select)), output.unalias()
                if scope and (one := self.trace(scope, value)):
                    own = (Passage(scope, value),) if isinstance(value, exp.Column) else ()
                    found.append(replace(one, passages=(*one.passages, *own)))
        if not found:
            return None
        sizes = [one.size for one in found]
        return Collated(
            next((one.folding for one in found if one.folding is not None), None),
            any(one.is_key for one in found),
            None if None in sizes else max(filter(None, sizes)),
            tuple(passage for one in found for passage in one.passages),
        )

    def of_table(self, step: Step, name: str) -> Collated | None:
        table = step.declaration
        if isinstance(table, SourceTable):
            landing = step.upstream[0] if step.upstream else step.table
            return collated_columns(table, self.states.get(landing)).get(name)
        for enrichment in table.enrich if isinstance(table, FactTable) else ():
            if name in enrichment.take:
                return self.of_table(self.steps[enrichment.master], enrichment.take[name])
        tree = self.trees.get(step.table)
        names = [output for output, _ in self.outputs(branches_of(tree)[0])] if tree else []
        found = self.of_output(tree, names.index(name)) if tree and name in names else None
        found = found and replace(found, passages=tuple(replace(one, is_stored=True) for one in found.passages))
        # What a fact looks its master up by is that master's key, whatever the source declares.
        for enrichment in table.enrich if isinstance(table, FactTable) else ():
            master = self.steps[enrichment.master]
            for ours, theirs in zip(enrichment.by, master.declaration.key, strict=False):
                if ours == name and (key := self.of_table(master, theirs)):
                    return replace(found or replace(key, size=None), is_key=True, folding=key.folding)
        return found

"""Follows a change in a SELECT's inputs to the rows of its result, and narrows the inputs to what those rows need.

Both walks go through every stored version of a row, so they reach whatever was joined before a change or after it.
"""

from collections.abc import Iterable, Sequence

from meshmart.builds.inputs import Inputs
from meshmart.checks.gate import misfit
from meshmart.core.column_types import Columns
from meshmart.core.statements import Sql, Staged, all_of, any_of, each, matching, sql
from meshmart.loads.ods import last_good_rows
from meshmart.project.collations import Folding
from meshmart.project.join_tree import JoinTree, Mention
from meshmart.project.key_joins import KeyJoins
from meshmart.project.steps import table_behind
from meshmart.state.tables import BuildState, ChangesState

_LOOSEST = Folding.of("utf8mb4_general_ci")
_LONGEST_KEY = 700


def _is_key(columns: Columns) -> bool:
    """Whether an engine can index these columns together."""
    return sum((one.size or _LONGEST_KEY + 1) for one in columns.values() if one.kind == "text") <= _LONGEST_KEY


class Following:
    def __init__(self, inputs: Inputs, tree: JoinTree) -> None:
        self.inputs, self.tree, self.stage, self.warehouse = inputs, tree, inputs.stage, inputs.warehouse
        self.partition = {name: inputs.columns[name] for name in tree.partition}
        self._has_loose_keys = KeyJoins(inputs.session.project.steps, inputs.states).has_loose_keys

    def _types(self, mention: Mention, names: Iterable[str]) -> Columns:
        columns = self.inputs.catalog.visible(mention.name)
        return {name: columns[name] for name in names}

    def add_indexes(self) -> None:
        """For an engine that needs them to find the rows that the walks ask for."""
        ends = [(one, one.columns) for one in self.tree.mentions]
        ends += [(one.parent, one.parent_columns) for one in self.tree.mentions if one.parent]
        tables = {one.name for one in self.tree.mentions if isinstance(self.inputs.states.get(one.name), BuildState)}
        for table in tables:
            self.warehouse.add_index(table, ["_batch"])
        for mention, names in ends:
            if _is_key(self._types(mention, names)):
                self.warehouse.add_index(table_behind(mention.name), names)

    def can_follow(self, table: str) -> bool:
        """Whether every row that its last changes took away is known, or has a successor that is tied alike."""
        state, names = self.inputs.states[table], [name for name in self.tree.uses if table_behind(name) == table]
        if not all(map(self.tree.is_tied, names)):
            return False
        if not isinstance(state, BuildState):
            return isinstance(state, ChangesState)
        columns = (name for one in self.tree.mentions if one.name in names for name in one.columns)
        return state.last_loss is not None and all(
            state.last_loss.get(name, 0) <= self.inputs.used(table) for name in columns
        )

    def touched_by(self, tables: Sequence[str]) -> list[Sql]:
        """Stage queries for the partition's values, also incomplete ones, that the tables' last changes reach."""
        found: dict[Mention | None, list[Sql]] = {None: []}
        for mention in reversed(self.tree.mentions):
            if table_behind(mention.name) in tables:
                found.setdefault(mention, []).append(self._changed(mention))
            for values in found.get(mention, ()):
                if not mention.parent:
                    found[None].append(sql("FROM ({values}) AS v ({names})", values=values, names=self.partition))
                elif rows := self._rows_with(mention.parent, mention.parent_columns, values, mention.parent.columns):
                    found.setdefault(mention.parent, []).append(rows.rows)
        return found[None]

    def narrowed_to(self, partitions: Staged) -> dict[str, Sql]:
        """Warehouse queries to read in place of the inputs. The result is then right for these partitions alone."""
        keys: dict[Mention, Staged] = {}
        for mention in self.tree.mentions:
            if mention.is_in_expression:
                # An engine looks these up by itself, and MySQL opens a shared table only once in a query.
                continue
            if not (parent := mention.parent):
                values = partitions.rows
            elif set(mention.parent_columns) <= set(parent.columns):
                values = sql("SELECT {names} FROM {keys}", names=mention.parent_columns, keys=keys[parent])
            else:
                values = self._pull(parent, parent.columns, keys[parent], mention.parent_columns).rows
            keys[mention] = self._share(mention, mention.columns, values, is_exact=not parent)
        return {one.name: self._read(one, shared) for one, shared in keys.items() if self.tree.uses[one.name] == 1}

    def _read(self, mention: Mention, keys: Staged) -> Sql:
        table = table_behind(mention.name)
        if table != mention.name:
            return last_good_rows(table, self.inputs.states[table], keys=keys, by=mention.columns)
        names, on = self.inputs.catalog.visible(table), matching(mention.columns, "t", "k")
        query = "SELECT {names:t} FROM {keys} AS k JOIN {table} AS t ON {on}"
        return sql(query, names=names, keys=keys, table=table, on=on)

    def _changed(self, mention: Mention) -> Sql:
        table, types = table_behind(mention.name), self._types(mention, mention.columns)
        state, newer = self.inputs.states[table], "SELECT DISTINCT {names} FROM {table} WHERE _batch > {used}"
        if not isinstance(state, ChangesState) or set(types) <= set(state.key):
            return self.warehouse.pull(sql(newer, names=types, table=table, used=self.inputs.used(table)), types).rows
        key = {name: state.columns[name] for name in state.key}
        keys = self.warehouse.pull(sql(newer, names=key, table=table, used=self.inputs.used(table)), key)
        return self._pull(mention, state.key, self.warehouse.share(keys, key), mention.columns).rows

    def _rows_with(self, mention: Mention, by: Sequence[str], values: Sql, wanted: Sequence[str]) -> Staged | None:
        keys = self._share(mention, by, values, is_exact=False)
        return self._pull(mention, by, keys, wanted) if keys.count else None

    def _pull(self, mention: Mention, by: Sequence[str], keys: Staged, wanted: Sequence[str]) -> Staged:
        """Of the stored rows that have these keys. A deletion has only its key, and is of no use here."""
        table = table_behind(mention.name)
        query = sql(
            "SELECT DISTINCT {wanted:t} FROM {keys} AS k JOIN {table} AS t ON {on} {where}",
            wanted=wanted,
            keys=keys,
            table=table,
            on=matching(by, "t", "k"),
            where=sql("WHERE t._op = 'upsert'" if table != mention.name else ""),
        )
        return self.warehouse.pull(query, self._types(mention, wanted))

    def _share(self, mention: Mention, names: Sequence[str], values: Sql, is_exact: bool) -> Staged:
        """The values as keys of a table's columns, in each spelling that a join could find them by."""
        types = self._types(mention, names)
        casts = [sql("TRY_CAST({c} AS {type}) AS {c}", c=name, type=type) for name, type in types.items()]
        typed = sql("SELECT {casts} FROM ({values}) AS v ({names})", casts=casts, values=values, names=names)
        if not is_exact and self._has_loose_keys and any(one.kind == "text" for one in types.values()):
            typed = self._spellings(table_behind(mention.name), types, typed)
        query = "SELECT DISTINCT * FROM ({typed}) WHERE NOT {unusable}"
        keys = self.stage.create(sql(query, typed=typed, unusable=unusable(types)))
        return self.warehouse.share(keys, types, _is_key(types))

    def _spellings(self, table: str, types: Columns, values: Sql) -> Sql:
        """No index finds these, so the column's distinct values are read."""

        def folded(alias: str, name: str) -> Sql:
            value = sql(f"{{c:{alias}}}", c=name)
            return _LOOSEST.in_stage(value) if types[name].kind == "text" else value

        stored = self.warehouse.pull(sql("SELECT DISTINCT {names} FROM {table}", names=types, table=table), types)
        same = all_of(sql("{a} = {b}", a=folded("s", name), b=folded("v", name)) for name in types)
        return sql("FROM {stored} AS s SEMI JOIN ({values}) AS v ON {same}", stored=stored, values=values, same=same)

    def distinct(self, values: Iterable[Sql]) -> Staged:
        together = Sql(" UNION ALL ".join(f"({one})" for one in values))
        return self.stage.create(sql("SELECT DISTINCT {names} FROM ({rows})", names=self.partition, rows=together))

    def within(self, rows: Staged, partitions: Staged) -> Staged:
        """An input that is read twice is not narrowed, and then other partitions' rows come too, and wrong."""
        if all(self.tree.uses[one.name] == 1 for one in self.tree.mentions if not one.parent):
            return rows
        query = "SELECT r.* FROM {rows} AS r SEMI JOIN {keys} AS k ON {on}"
        return self.stage.replace(rows, sql(query, rows=rows, keys=partitions, on=matching(self.partition, "r", "k")))

    def published(self, partitions: Staged) -> Sql:
        """The FROM clause of the table's rows in these partitions."""
        keys = self.warehouse.share(partitions, self.partition)
        on = matching(self.partition, "t", "k")
        return sql("{keys} AS k JOIN {table} AS t ON {on}", keys=keys, table=self.inputs.step.table, on=on)

    def are_usable(self, partitions: Staged) -> bool:
        """A row whose key is incomplete or too long is in no partition, and must still meet the checks."""
        query = sql("FROM {keys} WHERE {unusable}", keys=partitions, unusable=unusable(self.partition))
        return not self.stage.count(query)


def unusable(columns: Columns) -> Sql:
    return any_of([*each("{c} IS NULL", columns), *(misfit(name, type) for name, type in columns.items())])

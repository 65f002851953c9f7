"""Whom to forget in one table, and whether that can be done."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from meshmart.core.erasure import PSEUDONYM_LENGTH, erased, is_erased
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import Sql, Staged, all_of, each, literal, sql
from meshmart.core.suggestions import suggestion
from meshmart.loads.forgotten import marked_columns
from meshmart.loads.inspection import source_clock
from meshmart.loads.ods import ods_shape
from meshmart.loads.values import parsed
from meshmart.project.exposure import Exposure
from meshmart.project.privacy import relations
from meshmart.state.session import Session
from meshmart.state.tables import LoadState

_SHORTEST_PART = 4
"""A shorter value, such as an initial, is part of other texts by chance."""


def plain(column: str) -> Sql:
    return sql("lower(trim(CAST({c} AS VARCHAR)))", c=column)


@dataclass(frozen=True)
class Values:
    """What a person's marked columns hold, as `plain` gives it."""

    columns: Collection[str]
    texts: Collection[str]

    @property
    def pattern(self) -> str:
        """Matches a text that is or contains one of them."""
        forms = [re.escape(text) if len(text) >= _SHORTEST_PART else f"^{re.escape(text)}$" for text in self.texts]
        return "|".join(forms) or "a^"


class Person:
    def __init__(self, session: Session, state: LoadState, by: Sequence[str], values: Sequence[str]) -> None:
        self.session, self.state, self.by, self.given = session, state, by, values
        self.stage, self.warehouse, self.table = session.stage, session.warehouse, session.table
        self.marked, self.ids = marked_columns(session.step, state), {*state.key, *by}
        self._refuse_the_impossible()
        self.shape = ods_shape(session.step, state.columns)
        self.values = [self.typed(literal(value), name) for name, value in zip(by, values, strict=True)]

    def typed(self, text: Sql, name: str) -> Sql:
        return parsed(text, self.state.columns[name], source_clock(self.session))

    def _refuse_the_impossible(self) -> None:
        step, columns, project = self.session.step, self.state.columns, self.session.project
        if not self.marked:
            raise step.mistake("no column is marked `personal: true`, so there is nothing to erase.")
        if not set(self.marked) <= columns.keys():
            raise MeshmartError(f"{self.table} has not been loaded with its personal columns. First: meshmart run")
        if not self.by or set(self.by) & columns.keys() - self.state.landed.keys():
            raise MeshmartError(f"{self.table} has no key. Name the columns that identify the person with --by.")
        for name in set(self.by) - columns.keys():
            raise MeshmartError(f"{self.table} has no column {name}. {suggestion(name, columns)}")
        if len(self.given) != len(self.by):
            raise MeshmartError(f"Give one value for each of: {', '.join(self.by)}.")
        for name in self.ids.intersection(self.marked):
            if name not in self.by:
                raise MeshmartError(f"{name} is personal and part of the key, so it has to be among --by.")
            if columns[name].kind != "text" or (columns[name].size or PSEUDONYM_LENGTH) < PSEUDONYM_LENGTH:
                raise step.mistake(
                    f"columns.{name}: a personal id is replaced by a pseudonym. Declare it as text of at least "
                    f"{PSEUDONYM_LENGTH} characters, or not as personal. Nothing was erased."
                )
        states = self.session.ledger.states()
        for table in states.keys() & {self.table, *project.below(self.table)}:
            for name in project.steps[table].never_null & states[table].columns.keys():
                if (
                    relations(project)[table].of(name) == Exposure.PERSONAL
                    and states[table].columns[name].kind != "text"
                ):
                    raise project.steps[table].mistake(
                        f"{name} would be erased to NULL, which this table does not allow. Allow it, for example "
                        "with `else: warn`. Nothing was erased."
                    )

    @property
    def is_theirs(self) -> Sql:
        return self.is_in(each("{c}", self.by))

    def pull(self) -> Staged:
        query, names = "SELECT {names} FROM {table} WHERE {is_theirs}", self.shape.columns
        return self.warehouse.pull(sql(query, names=names, table=self.table, is_theirs=self.is_theirs), names)

    def texts(self) -> set[str]:
        rows = self.pull()
        query = "SELECT DISTINCT {text} FROM {rows} WHERE {text} <> '' AND NOT {is_erased}"
        queries = (sql(query, rows=rows, text=plain(name), is_erased=is_erased(plain(name))) for name in self.marked)
        return {text for one in queries for (text,) in self.stage.rows(one)}

    def is_in(self, columns: Sequence[Sql]) -> Sql:
        """Also under the pseudonym of an earlier time, as more columns may have been marked since."""
        conditions = []
        for name, column, value in zip(self.by, columns, self.values, strict=True):
            forms = [value, self.erased(name, value)] if name in self.marked else [value]
            (known,) = self.stage.local.rows(sql("SELECT {forms}", forms=forms))
            if known[0] is None:
                raise MeshmartError(f"The value for {name} is not a valid {self.state.columns[name]}.")
            conditions.append(sql("{column} IN ({known:value})", column=column, known=known))
        return all_of(conditions)

    def erased(self, name: str, value: Sql) -> Sql:
        return erased(value, self.state.columns[name], name in self.ids)

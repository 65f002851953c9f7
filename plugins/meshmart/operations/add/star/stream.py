"""Puts a fact's SELECT together."""

import re
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.dialects.mysql import MySQL

from meshmart.core.column_names import free_name
from meshmart.core.column_types import Columns, ColumnType
from meshmart.project.tables import FACT_FLAGS

EXACT = ColumnType("decimal", 18, 6)
"""What a float becomes before it is multiplied or summed."""
_KEYWORDS = {*MySQL.Generator.RESERVED_KEYWORDS, *(word.lower() for word in MySQL.Tokenizer.KEYWORDS)}


def quoted(name: str) -> str:
    """Only where it has to be, since the user will edit the file."""
    is_plain = re.fullmatch("[a-z_][a-z0-9_]*", name) and name not in _KEYWORDS
    return exp.to_identifier(name, quoted=not is_plain).sql("mysql")


def cast(value: str, type: ColumnType) -> str:
    return f"CAST({value} AS {'SIGNED' if type.kind == 'integer' else str(type).upper()})"


def select(outputs: dict[str, str], *clauses: str) -> str:
    def output(name: str, value: str) -> str:
        return value if quoted(name) in (value, value.partition(".")[2]) else f"{value} AS {quoted(name)}"

    listed = ",\n".join(f"    {output(name, value)}" for name, value in outputs.items())
    return "\n".join(["SELECT", listed, *clauses, ""])


@dataclass
class Stream:
    outputs: dict[str, str] = field(default_factory=dict)
    types: Columns = field(default_factory=dict)
    clauses: list[str] = field(default_factory=list)
    taken: set[str] = field(default_factory=lambda: {"date_key", "time_key", *FACT_FLAGS})
    """The names of all of the fact's columns, also those that the stream does not give."""

    def name(self, *choices: str) -> str:
        """The first of them that the fact does not have yet."""
        name = free_name(next((one for one in choices if one not in self.taken), choices[-1]), self.taken)
        self.taken.add(name)
        return name

    def add(self, value: str, type: ColumnType, *choices: str) -> str:
        """The name under which it gives this value."""
        if not (name := next((name for name, other in self.outputs.items() if other == value), None)):
            name = self.name(*choices)
            self.outputs[name], self.types[name] = value, type
        return name

    def __str__(self) -> str:
        return select(self.outputs, *self.clauses)

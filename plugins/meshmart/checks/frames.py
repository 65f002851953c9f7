"""For each expectation, the columns and arguments on which Great Expectations gives the exact verdict."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.checks.aggregates import STATISTICS, quantile
from meshmart.checks.values import (
    Domain,
    Ranks,
    as_text,
    common_domain,
    domain_of,
    exact,
    in_last_places,
    mapped,
    shown,
    typed,
    widened,
    with_one_zero,
)
from meshmart.core.business_time import Clock
from meshmart.core.column_types import Columns, ColumnType
from meshmart.core.suggestions import suggestion

_NO_JSON = "\0 no JSON"
_TYPE_NAMES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("integer", "int", "int64", "int64dtype", "bigint", "long"), ("integer",)),
    **dict.fromkeys(("text", "varchar", "str", "string", "stringdtype", "object", "o"), ("text",)),
    **dict.fromkeys(("boolean", "bool"), ("boolean",)),
    **dict.fromkeys(("decimal", "numeric"), ("decimal",)),
    **{kind: (kind,) for kind in ("double", "date", "timestamp")},
    "datetime": ("timestamp",),
    # pandas has one name for fractions, and one for times.
    **dict.fromkeys(("float", "float64"), ("double", "decimal")),
    **{f"datetime64{unit}": ("date", "timestamp") for unit in ("", "[ms]", "[us]", "[ns]")},
}


@dataclass(frozen=True)
class Subject:
    """A check, and the rows that it judges."""

    expect: str
    arguments: dict[str, Any]
    names: Sequence[str]
    rows: pa.Table
    columns: Columns
    clock: Clock

    @property
    def column(self) -> ColumnType:
        return self.columns[self.names[0]]

    @property
    def domain(self) -> Domain:
        return common_domain(domain_of(self.columns[name]) for name in self.names)

    def exact(self, name: str) -> pa.Array:
        return exact(self.rows[name].combine_chunks(), self.clock)

    def typed(self, value: object) -> Any:
        return typed(value, self.domain, self.clock)

    def shown(self, value: object) -> str:
        return shown(value, self.column, self.clock)


@dataclass(frozen=True)
class Frame:
    columns: dict[str, pa.Array]
    arguments: dict[str, Any] = field(default_factory=dict)
    """Those that replace the declared ones."""
    show: Callable[[Any], str] = str
    """Words the observed value."""
    verdict: tuple[bool, str] | None = None
    """Whether it passed and what was observed, where no frame could tell Great Expectations."""


def presence(subject: Subject) -> Frame:
    frame = {name: _where_known(subject.rows[name], 0.0) for name in subject.rows.column_names}
    if isinstance(wanted := subject.arguments.get("column_set"), list):
        return Frame(frame, {"column_set": [str(name).lower() for name in wanted]})
    return Frame(frame)


def _where_known(column: pa.Array, value: object) -> pa.Array:
    return pc.if_else(column.is_valid(), value, pa.scalar(None, pa.float64()))


def text(subject: Subject) -> Frame:
    return Frame({name: as_text(subject.rows[name].combine_chunks(), subject.clock) for name in subject.names})


def documents(subject: Subject) -> Frame:
    """Text that is no JSON would crash the check. It becomes a document that the schema is made to refuse."""
    if not isinstance(schema := subject.arguments.get("json_schema"), dict):
        raise ValueError("json_schema: expected a mapping.")
    # Older drafts ignore whatever stands beside a $ref.
    rules = [*schema.get("allOf", ()), {"not": {"enum": [_NO_JSON]}}]
    rules += [{"$ref": schema["$ref"]}] if "$ref" in schema else []
    stricter = {word: rule for word, rule in schema.items() if word != "$ref"} | {"allOf": rules}
    parsable = {name: mapped(texts, _parsable, pa.large_string()) for name, texts in text(subject).columns.items()}
    return Frame(parsable, {"json_schema": stricter})


def _parsable(document: str) -> str:
    try:
        json.loads(document)
    except ValueError:
        return json.dumps(_NO_JSON)
    return document


def _listed(value: object, argument: str) -> list[Any]:
    if not isinstance(value, list | set):
        raise ValueError(f"{argument}: expected a list.")
    return list(value)


def _ranked(subject: Subject, names: Sequence[str], named: Sequence[Any]) -> tuple[Frame, list[Any]]:
    """Columns that are compared with each other and with the named values, and what stands for those values."""
    domain = common_domain(domain_of(subject.columns[name]) for name in names)
    arrays, values = [subject.exact(name) for name in names], [typed(one, domain, subject.clock) for one in named]
    if domain == "text":
        return Frame(dict(zip(names, arrays, strict=True))), values
    ranks = Ranks(arrays, values)

    def show(found: Sequence[float]) -> str:
        return ", ".join(subject.shown(ranks.values[int(rank)].as_py()) for rank in found[:20])

    return Frame(dict(zip(names, ranks.columns, strict=True)), show=show), [ranks.of(value) for value in values]


def compared(subject: Subject) -> Frame:
    return Frame(_ranked(subject, subject.names, [])[0].columns)


def told_apart(subject: Subject) -> Frame:
    """Where only equality within a column matters, numbering its values saves sorting them."""
    arrays = {name: with_one_zero(subject.exact(name)) for name in subject.names}
    return Frame({name: values.dictionary_encode().indices for name, values in arrays.items()})


def members(subject: Subject) -> Frame:
    frame, ranks = _ranked(subject, subject.names, _listed(subject.arguments.get("value_set"), "value_set"))
    return Frame(frame.columns, {"value_set": ranks}, frame.show if "most_common" in subject.expect else str)


def pairs(subject: Subject) -> Frame:
    listed = _listed(subject.arguments.get("value_pairs_set"), "value_pairs_set")
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in listed):
        raise ValueError("value_pairs_set: expected two values in each pair.")
    (left, firsts), (right, seconds) = (
        _ranked(subject, [name], [pair[side] for pair in listed]) for side, name in enumerate(subject.names)
    )
    return Frame(left.columns | right.columns, {"value_pairs_set": list(zip(firsts, seconds, strict=True))})


def bounded(subject: Subject) -> Frame:
    if subject.domain == "text":
        return compared(subject)
    bounds = ("min_value", "max_value")
    frame, ranks = _ranked(subject, subject.names, [subject.arguments.get(bound) for bound in bounds])
    return Frame(frame.columns, dict(zip(bounds, ranks, strict=True)))


def distribution(subject: Subject) -> Frame:
    if not isinstance(partition := subject.arguments.get("partition_object"), dict):
        raise ValueError("partition_object: give the expected weights, with their values or bins.")
    part = "bins" if "bins" in partition else "values"
    frame, ranks = _ranked(subject, subject.names, _listed(partition.get(part), f"partition_object.{part}"))
    return Frame(frame.columns, {"partition_object": partition | {part: ranks}})


def _require(subject: Subject, *domains: Domain) -> None:
    if subject.domain not in domains:
        raise ValueError(f"it needs numbers, and {subject.names[0]} is of the type {subject.column}.")


def row_sum(subject: Subject) -> Frame:
    """The first column carries the rank of the sum, and each keeps its NULLs for `ignore_row_if`."""
    _require(subject, "number", "double")
    arrays = widened([subject.exact(name) for name in subject.names])
    total = reduce(lambda a, b: pc.add(a, b).cast(a.type), (one.fill_null(0) for one in arrays))
    wanted = subject.typed(subject.arguments.get("sum_total"))
    ranks = Ranks([total], [wanted])
    frame = {name: _where_known(subject.rows[name], 0.0) for name in subject.names}
    frame[subject.names[0]] = _where_known(arrays[0], ranks.columns[0])
    return Frame(frame, {"sum_total": ranks.of(wanted)})


def spread(subject: Subject) -> Frame:
    """Outliers stay outliers when counted in last places from the least value, and floats hold those counts."""
    _require(subject, "number", "double", "time")
    values = subject.exact(subject.names[0])
    if subject.domain != "double":
        units = in_last_places(values)
        values = pc.subtract(units, pc.min(units)).cast(pa.float64())
    return Frame({subject.names[0]: values})


def _within(value: Any, low: Any, high: Any, strict_min: bool = False, strict_max: bool = False) -> bool:
    if value is None:
        return False
    is_above = low is None or (value > low if strict_min else value >= low)
    return is_above and (high is None or (value < high if strict_max else value <= high))


def statistic(subject: Subject) -> Frame:
    name, arguments = subject.names[0], subject.arguments
    if subject.expect in ("column_sum_to_be_between", "column_stdev_to_be_between"):
        _require(subject, "number", "double")
    elif subject.expect in ("column_mean_to_be_between", "column_median_to_be_between"):
        _require(subject, "number", "double", "time")
    if subject.domain in ("text", "double"):
        return Frame({name: subject.exact(name)})
    value = STATISTICS[subject.expect](subject.exact(name).drop_null())
    low, high = (subject.typed(arguments.get(bound)) for bound in ("min_value", "max_value"))
    passed = _within(value, low, high, bool(arguments.get("strict_min")), bool(arguments.get("strict_max")))
    bounds = {"min_value": low, "max_value": high}
    return Frame({}, bounds, verdict=(passed, subject.shown(value)))


def quantiles(subject: Subject) -> Frame:
    _require(subject, "number", "double")
    name, interpolation = subject.names[0], subject.arguments.get("allow_relative_error") or "nearest"
    if interpolation not in (ways := ("nearest", "linear", "lower", "higher", "midpoint")):
        raise ValueError(f"allow_relative_error: {suggestion(str(interpolation), ways)}")
    match subject.arguments.get("quantile_ranges"):
        case {"quantiles": list(shares), "value_ranges": list(ranges)} if len(shares) == len(ranges):
            bounds = [[subject.typed(bound) for bound in _listed(one, "value_ranges")] for one in ranges]
        case _:
            raise ValueError("quantile_ranges: expected a list of quantiles, and as many value_ranges.")
    if any(len(pair) != 2 for pair in bounds) or not all(0 <= float(share) <= 1 for share in shares):
        raise ValueError("quantile_ranges: a quantile lies between 0 and 1, and its range has two bounds.")
    if subject.domain == "double":
        return Frame({name: subject.exact(name)})
    ordered = subject.exact(name).drop_null().sort()
    found = [quantile(ordered, share, interpolation) for share in shares]
    passed = all(_within(value, *pair) for value, pair in zip(found, bounds, strict=True))
    return Frame({}, verdict=(passed, ", ".join(map(subject.shown, found))))


def declared_type(subject: Subject) -> Frame:
    wanted = subject.arguments.get("type_list") or [subject.arguments.get("type_")]
    names = [str(name).lower() for name in _listed(wanted, "type_list")]
    if not (known := [name for name in names if name in _TYPE_NAMES]):
        raise ValueError(f"no column has the type {names[0]}. {suggestion(names[0], _TYPE_NAMES)}")
    return Frame({}, verdict=(any(subject.column.kind in _TYPE_NAMES[name] for name in known), str(subject.column)))


Framing = Callable[[Subject], Frame]

ROW_WISE: dict[str, Framing] = {
    "column_values_to_be_null": presence,
    "column_values_to_not_be_null": presence,
    "column_values_to_be_between": bounded,
    "column_values_to_be_in_set": members,
    "column_values_to_not_be_in_set": members,
    "column_value_lengths_to_be_between": text,
    "column_value_lengths_to_equal": text,
    "column_values_to_match_regex": text,
    "column_values_to_match_regex_list": text,
    "column_values_to_not_match_regex": text,
    "column_values_to_not_match_regex_list": text,
    "column_values_to_match_strftime_format": text,
    "column_values_to_be_dateutil_parseable": text,
    "column_values_to_be_json_parseable": text,
    "column_values_to_match_json_schema": documents,
    "column_pair_values_a_to_be_greater_than_b": compared,
    "column_pair_values_to_be_equal": compared,
    "column_pair_values_to_be_in_set": pairs,
    "multicolumn_sum_to_equal": row_sum,
    "multicolumn_values_to_be_equal": compared,
    "select_column_values_to_be_unique_within_record": compared,
}
"""These judge each row by itself, and only these may see the rows a chunk at a time."""

IN_ORDER: dict[str, Framing] = {"column_values_to_be_increasing": compared, "column_values_to_be_decreasing": compared}

ACROSS_ROWS: dict[str, Framing] = IN_ORDER | {
    "column_values_to_be_unique": told_apart,
    "compound_columns_to_be_unique": told_apart,
    "column_value_z_scores_to_be_less_than": spread,
    "column_values_to_not_be_outliers": spread,
}
"""These name single rows, but judge each by the others."""

FRAMINGS: dict[str, Framing] = {
    **ROW_WISE,
    **ACROSS_ROWS,
    **dict.fromkeys(STATISTICS, statistic),
    "column_quantile_values_to_be_between": quantiles,
    "column_kl_divergence_to_be_less_than": distribution,
    "column_distinct_values_to_be_in_set": members,
    "column_distinct_values_to_contain_set": members,
    "column_distinct_values_to_equal_set": members,
    "column_most_common_value_to_be_in_set": members,
    "column_unique_value_count_to_be_between": told_apart,
    "column_proportion_of_unique_values_to_be_between": told_apart,
    "column_proportion_of_non_null_values_to_be_between": presence,
    "column_values_to_be_of_type": declared_type,
    "column_values_to_be_in_type_list": declared_type,
    "column_type_to_be": declared_type,
    "column_to_exist": presence,
    "table_column_count_to_be_between": presence,
    "table_column_count_to_equal": presence,
    "table_columns_to_match_ordered_list": presence,
    "table_columns_to_match_set": presence,
    "table_row_count_to_be_between": presence,
    "table_row_count_to_equal": presence,
}
"""Every expectation that is accepted."""

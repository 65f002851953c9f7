"""Whether a source column's new type may have cut its values."""

import re

_CAPACITY = {"tinyint": 3, "smallint": 5, "mediumint": 7, "int": 10, "integer": 10, "bigint": 19, "real": 7}
_CAPACITY |= {"tinytext": 255, "text": 65_535, "mediumtext": 2**24, "longtext": 2**32, "float": 7, "double": 17}
_FAMILIES = (("char|text|enum|set|json", "text"), ("int|dec|num|float|double|real", "number"), ("date|stamp", "time"))


def is_narrowed(before: str, after: str) -> bool:
    if not before or not after or before == after:
        return False
    (old_family, *old), (new_family, *new) = _capacity(before), _capacity(after)
    if old_family != new_family:
        return new_family != "text"
    return any(now < was for was, now in zip(old, new, strict=True))


def _capacity(native: str) -> tuple[str, int, int]:
    """A type's family, and how much it holds before and after the decimal point."""
    name = re.split(r"[ (]", native)[0]
    family = next((family for pattern, family in _FAMILIES if re.search(pattern, name)), name)
    size = re.match(r"\w+\((\d+)(?:, ?(\d+))?\)", native)
    if family == "time":
        return family, name != "date", int(size[1]) if size else 0
    if size and "int" not in name:
        return family, int(size[1]) - int(size[2] or 0), int(size[2] or 0)
    whole = _CAPACITY.get(name, 0 if name in ("enum", "set") else 2**32)
    return family, whole, whole if name in ("float", "real", "double", "numeric") else 0

"""`where` and `fields`: which rows, and which parts of each."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from unforge.core.errors import UnforgeError
from unforge.core.patterns import text_matcher
from unforge.evidence.arguments import convert
from unforge.evidence.views.collection import Row

_ADDRESS = re.compile(r"0[xX][0-9a-fA-F]{1,32}")
_CONDITIONS = (
    'A condition is a value, a list of values, {"contains": TEXT} or {"pattern": REGEX};'
    ' the last two also take "case_sensitive": false.'
)


class _Search(msgspec.Struct, forbid_unknown_fields=True):
    contains: str | None = None
    pattern: str | None = None
    case_sensitive: bool = True


def row_filter(where: dict[str, Any]) -> Callable[[Row], bool]:
    """All conditions must hold. One on a field that holds a list may hold for any element."""
    tests = [(field.split("."), _value_test(condition)) for field, condition in where.items()]
    return lambda row: all(any(map(test, _values_at(row, path))) for path, test in tests)


def project(row: Row, fields: list[str] | None) -> Row:
    if fields is None:
        return row
    picked = {"source_index": row["source_index"]}
    for field in fields:
        value: Any = row
        for key in field.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        picked[field] = value
    return picked


def _value_test(condition: Any) -> Callable[[Any], bool]:
    if isinstance(condition, dict):
        search = convert(condition, _Search, _CONDITIONS)
        if (search.contains is None) == (search.pattern is None):
            raise UnforgeError(
                "invalid_request", "A search needs either contains or pattern.", _CONDITIONS
            )
        matches = text_matcher(
            search.pattern or search.contains or "",
            pattern=search.pattern is not None,
            case_sensitive=search.case_sensitive,
        )
        return lambda value: isinstance(value, str) and matches(value)
    choices = condition if isinstance(condition, list | tuple) else [condition]
    if any(isinstance(choice, dict | list) for choice in choices):
        raise UnforgeError("invalid_request", "A list may hold only plain values.", _CONDITIONS)
    wanted = {_comparable(choice) for choice in choices}
    wanted |= {_comparable(hex(int(c, 16))) for c in choices if _ADDRESS.fullmatch(str(c))}
    return lambda value: not isinstance(value, dict) and _comparable(value) in wanted


def _comparable(value: Any) -> tuple[bool, Any]:
    return isinstance(value, bool), value  # Python holds True equal to 1; JSON does not


def _values_at(value: Any, path: list[str]) -> list[Any]:
    if isinstance(value, list):
        return [found for item in value for found in _values_at(item, path)]
    if not path:
        return [value]
    return _values_at(value.get(path[0]), path[1:]) if isinstance(value, dict) else [None]

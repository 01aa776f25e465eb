"""`where` and `fields`: which rows, and which parts of each."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from unforge.core.errors import UnforgeError
from unforge.core.patterns import text_matcher
from unforge.evidence.arguments import convert
from unforge.evidence.views.collection import Row, values_at

_ADDRESS = re.compile(r"0[xX][0-9a-fA-F]{1,32}")
_DECIMAL = re.compile(r"-?[0-9]{1,16}")
_CONDITIONS = (
    'A condition is a value, a list of values, {"contains": TEXT} or {"pattern": REGEX};'
    ' the last two also take "case_sensitive": false.'
)


class _Search(msgspec.Struct, forbid_unknown_fields=True):
    contains: str | None = None
    pattern: str | None = None
    case_sensitive: bool = True


def row_filter(where: dict[str, Any], defaults: dict[str, Any]) -> Callable[[Row], bool]:
    """All conditions must hold. One on a field that holds a list may hold for any element."""
    tests = [(key.split("."), defaults[key], _value_test(wanted)) for key, wanted in where.items()]
    return lambda row: all(
        any(map(test, values_at(row, path, default))) for path, default, test in tests
    )


def project(row: Row, fields: list[str] | None, defaults: dict[str, Any]) -> Row:
    if fields is None:
        return row
    picked = {field: _picked(row, field.split("."), defaults[field]) for field in fields}
    return {"source_index": row["source_index"]} | picked


def _picked(value: Any, path: list[str], default: Any) -> Any:
    if not path:
        return value
    if isinstance(value, list):
        return [_picked(item, path, default) for item in value]
    if not isinstance(value, dict):
        return None
    return _picked(value.get(path[0], None if path[1:] else default), path[1:], default)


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
        return lambda value: type(value) in (str, int) and matches(str(value))
    choices = condition if isinstance(condition, list | tuple) else [condition]
    if any(isinstance(choice, dict | list) for choice in choices):
        raise UnforgeError("invalid_request", "A list may hold only plain values.", _CONDITIONS)
    wanted = {_comparable(each) for choice in choices for each in _spellings(choice)}
    return lambda value: not isinstance(value, dict) and _comparable(value) in wanted


def _comparable(value: Any) -> tuple[bool, Any]:
    return isinstance(value, bool), value  # Python holds True equal to 1; JSON does not


def _spellings(choice: Any) -> list[Any]:
    """Addresses are kept as hex text and sizes as numbers; a caller may write either both ways."""
    if type(choice) is int:
        return [choice, hex(choice)]
    if isinstance(choice, str) and _ADDRESS.fullmatch(choice):
        return [choice, *_spellings(int(choice, 16))]
    if isinstance(choice, str) and _DECIMAL.fullmatch(choice):
        return [choice, int(choice)]
    return [choice]

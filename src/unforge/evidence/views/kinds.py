"""Declaring a kind of view. Most kinds are a thin spelling of the page, beside their producer."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

import msgspec

Offset = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
Limit = Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]

DEFAULT_LIMIT = 50


class ViewRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The base of what a caller writes beside `kind`."""


@dataclass(frozen=True)
class ViewKind:
    name: str
    operations: tuple[str, ...]
    function: Callable[..., object]

    @property
    def description(self) -> str:
        return " ".join(inspect.cleandoc(self.function.__doc__ or "").split())

    @property
    def request_type(self) -> type[ViewRequest]:
        found: type[ViewRequest] = get_type_hints(self.function)["request"]
        return found


def view_kind[F: Callable[..., Any]](name: str, *operations: str) -> Callable[[F], F]:
    """Declare `def view(context, source, request: SomeViewRequest)` as the kind `name`.

    `source` is the complete record, made by one of `operations` (by any, if none are named).
    """

    def declare(function: F) -> F:
        function.view_kind = ViewKind(name, operations, function)  # type: ignore[attr-defined]
        return function

    return declare

"""How a function of angr is replaced."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Patch:
    owner: Any
    attribute: str
    original: Any


PATCHES: dict[str, Patch] = {}


def replaces[F: Callable[..., Any]](owner: Any, attribute: str) -> Callable[[F], F]:
    """The function gets the first argument, then angr's own function, then the other arguments.

    An analysis of a project that is not ours is left alone.
    """

    def install(function: F) -> F:
        original = getattr(owner, attribute)
        PATCHES[function.__name__] = Patch(
            owner, attribute, inspect.getattr_static(owner, attribute)
        )

        def method(self: Any, *arguments: Any, **options: Any) -> Any:
            if hasattr(self, "project") and not hasattr(self.project, "scope"):
                return original(self, *arguments, **options)
            return function(self, original, *arguments, **options)

        static = isinstance(vars(owner).get(attribute), staticmethod)
        setattr(owner, attribute, staticmethod(method) if static else method)
        return function

    return install

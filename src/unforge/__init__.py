"""unforge takes shipped software apart and checks its own answers."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unforge.core.errors import UnforgeError
    from unforge.evidence.record import Evidence
    from unforge.session import Session

__all__ = ["Evidence", "Session", "UnforgeError"]

# Loaded on first use, so that a worker process does not pay for the session it never uses.
_HOMES = {
    "Evidence": "unforge.evidence.record",
    "Session": "unforge.session",
    "UnforgeError": "unforge.core.errors",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'unforge' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

"""How a result says what it could and could not read.

A result holds either `coverage`, for all of it, or `availability`, with an entry for each facet.
Views read these to tell a partial collection from a whole one.
"""

from typing import Literal

import msgspec


class Coverage(msgspec.Struct, frozen=True, omit_defaults=True):
    status: Literal["complete", "partial", "unavailable"]
    reason: str | None = None
    code: str | None = None  # the error code behind an unavailable facet


COMPLETE = Coverage("complete")


def coverage_given(gaps: list[str]) -> Coverage:
    """Complete if there is no gap, else partial for the first few."""
    return Coverage("partial", " ".join(gaps[:3])) if gaps else COMPLETE

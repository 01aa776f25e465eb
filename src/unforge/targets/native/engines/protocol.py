"""What unforge asks of a decompiler."""

from typing import TYPE_CHECKING, Protocol

import msgspec

if TYPE_CHECKING:
    from unforge.targets.native.code.model import Procedure
    from unforge.targets.native.program import Program


class Decompilation(msgspec.Struct, frozen=True):
    pseudocode: str
    signature: str
    limitations: list[str] = []
    omission: str | None = None  # the limitation that says what code is not shown, if any
    cut_short: bool = False  # the deadline stopped an attempt to improve on this text


class Engine(Protocol):
    """Runs in a worker. A module with this function is an engine."""

    def decompile(
        self, program: "Program", procedure: "Procedure", seconds: float
    ) -> Decompilation:
        """Decompile one function, or raise an `UnforgeError`.

        The result speaks in link-time addresses, shows the program's annotations, and depends
        neither on earlier calls nor, unless it is `cut_short`, on `seconds`. The engine calls
        `restart_deadline(seconds)` once it has loaded what it needs; then the worker is killed
        when they have passed.
        """

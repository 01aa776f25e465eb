"""What is known about the function being decompiled. angr's passes reach it as `project.scope`."""

from dataclasses import dataclass
from typing import Any

from unforge.targets.native.engines.angr.declarations import Declarations
from unforge.targets.native.engines.angr.graph import FlowGraph
from unforge.targets.native.engines.angr.prototypes import Prototypes
from unforge.targets.native.engines.angr.space import AddressSpace


@dataclass(frozen=True)
class Scope:
    function: Any  # angr's
    space: AddressSpace
    graph: FlowGraph
    prototypes: Prototypes
    declarations: Declarations
    prepared: dict[int, dict[str, int]]  # the argument registers set for each call, by its block
    flat: bool  # whether to give up on loops and branches, and print gotos

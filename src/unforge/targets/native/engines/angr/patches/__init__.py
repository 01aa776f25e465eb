"""Every change that unforge makes to angr's behaviour. Each has a test that fails without it."""

from unforge.targets.native.engines.angr.patches import calls, printing, structure, values
from unforge.targets.native.engines.angr.patches.registry import PATCHES

__all__ = ["PATCHES", "calls", "printing", "structure", "values"]

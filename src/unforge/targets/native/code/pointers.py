"""Pointers that are stored in a program's data."""

from bisect import bisect_right
from collections.abc import Sequence

from unforge.targets.native.code import scans
from unforge.targets.native.code.memory import Memory
from unforge.targets.native.code.model import Span


class Ranges:
    """Spans that do not nest, as a set of addresses."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = sorted(spans)
        self.low, self.high = min(spans, default=(0, 0))[0], max(map(sum, spans), default=0)

    def __contains__(self, address: int) -> bool:
        index = bisect_right(self._spans, (address, 1 << 64))
        return index > 0 and address < sum(self._spans[index - 1])


def pointers_to(memory: Memory, targets: Sequence[Span]) -> dict[int, int]:
    """Where each pointer into `targets` is stored, GOT slots included, and its value."""
    ranges = Ranges(targets)
    low, high = ranges.low, ranges.high
    near = (f for f in memory.image.fixups if f.target is not None and low <= f.target < high)
    marked = {f.address: f.target for f in near if f.target is not None and f.target in ranges}
    return unmarked_pointers(memory, memory.data, targets) | marked


def unmarked_pointers(
    memory: Memory, places: Sequence[Span], targets: Sequence[Span]
) -> dict[int, int]:
    """Words that equal an address, in a program whose pointers have no fixups."""
    if memory.marks_pointers:
        return {}
    found = map(scans.addresses, scans.matches(memory, places, scans.pointer_scan(memory), targets))
    return {site: value for site, value in zip(*found, strict=True) if not memory.fixup_at(site)}

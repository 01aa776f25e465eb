"""Turns storage that is written many times, registers or stack slots, into values set once."""

from collections.abc import Callable, Collection

from unforge.workflows.recover.ir.algebra import join, part
from unforge.workflows.recover.ir.graph import Block
from unforge.workflows.recover.ir.values import Value, variable


class Cells:
    """Visit the blocks in order, reading and writing, then call `finish`.

    `locate` gives the start and size of the cell that holds a byte. `steady` cells hold the same
    on every path to a block, as the stack pointer does.
    """

    def __init__(
        self,
        locate: Callable[[int], tuple[int, int]],
        initial: Callable[[int, int], Value],
        steady: Collection[int] = (),
    ) -> None:
        self._locate, self._initial, self._steady = locate, initial, steady
        self._held: dict[tuple[Block, int], Value] = {}
        self._open: list[tuple[Block, int, int, Value]] = []

    def read(self, block: Block, offset: int, bits: int) -> Value:
        start, size = self._locate(offset)
        here = min(bits, (start + size - offset) * 8)
        value = part(self._whole(block, start, size), (offset - start) * 8, here)
        if here == bits:
            return value
        return join([value, self.read(block, start + size, bits - here)])

    def write(self, block: Block, offset: int, value: Value) -> None:
        start, size = self._locate(offset)
        below = (offset - start) * 8
        above = size * 8 - below - value.bits
        if above < 0:
            self.write(block, start + size, part(value, value.bits + above, -above))
            value, above = part(value, 0, value.bits + above), 0
        if below or above:
            old = self._whole(block, start, size)
            parts = [part(old, 0, below)] if below else []
            parts += [value, part(old, below + value.bits, above)] if above else [value]
            value = join(parts)
        self._held[block, start] = value

    def _whole(self, block: Block, start: int, size: int) -> Value:
        passed = []
        while (value := self._held.get((block, start))) is None:
            passed.append(block)
            if not block.predecessors:
                value = self._initial(start, size)
                break
            if len(block.predecessors) > 1 and start not in self._steady:
                value = variable(size * 8)
                self._open.append((block, start, size, value))
                break
            block = block.predecessors[0]
        for each in passed:
            self._held[each, start] = value
        return value

    def finish(self) -> None:
        while self._open:
            block, start, size, phi = self._open.pop()
            block.phis[phi] = {p: self._whole(p, start, size) for p in block.predecessors}

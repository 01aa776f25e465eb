"""New cases from old ones: aimed at a comparison that a run made, or changed at random."""

from collections import Counter
from collections.abc import Iterator

from unforge.workflows.verify.emulation.outcome import Trace
from unforge.workflows.verify.inputs.case import ARGUMENTS, Case
from unforge.workflows.verify.inputs.shapes import Cell, Shapes
from unforge.workflows.verify.inputs.values import Values

_ROUNDS_A_SITE = 3
_SITES_A_RUN = 24


class Steering:
    def __init__(self, shapes: Shapes, values: Values) -> None:
        self._shapes, self._space, self._values = shapes, shapes.space, values
        self._rounds: Counter[object] = Counter()
        self._relations: set[tuple[int, int]] = set()

    def forget(self) -> None:
        """Aim at every comparison again, from the cases that come next."""
        self._rounds.clear()

    def is_novel(self, trace: Trace) -> bool:
        """Whether some comparison came out in a way that it has not before."""
        known = len(self._relations)
        equal = Counter(site for site, left, right in trace.comparisons if left == right)
        self._relations.update((site, 1 + min(count, 8)) for site, count in equal.items())
        self._relations.update((site, a < b) for site, a, b in trace.comparisons if a != b)
        return len(self._relations) > known

    def aimed(self, case: Case, cells: list[Cell], trace: Trace) -> list[Case]:
        """Cases in which the two sides of a comparison should be equal, or one apart."""
        random, made = self._values.random, []
        numbers = [
            (cell, int(cell.type.decode(case.blocks[cell.block][cell.offset :][: cell.type.size])))
            for cell in cells
            if cell.type.kind == "int"
        ]
        comparisons = list(dict.fromkeys(trace.comparisons))
        random.shuffle(comparisons)
        visited: set[int] = set()
        for site, left, right in comparisons:
            if (
                site in visited
                or self._rounds[site] >= _ROUNDS_A_SITE
                or len(visited) >= _SITES_A_RUN
            ):
                continue
            if min(left, right) >> 16 and any(map(self._is_pointer, (left, right))):
                if self._space.object_holding(left) is None:
                    continue
            elif self._is_pointer(left) or self._is_pointer(right):
                continue
            visited.add(site)
            self._rounds[site] += 1
            for cell, value in self._changes(numbers, left, right):
                made.append(case.patched(cell.block, cell.offset, cell.type.encode(value)))
        for address, text in dict.fromkeys(trace.texts):
            block = self._shapes.owner(case, address)
            if (
                block is not None
                and address >= block
                and text
                and self._rounds[text] < 2
                and len(made) < 160
            ):
                self._rounds[text] += 1
                made.append(case.patched(block, address - block, text[:256]))
        return made

    def _is_pointer(self, value: int) -> bool:
        space = self._space
        return (
            value > 0xFFFFF and (space.region_at(value) or self._shapes.promised(value)) is not None
        )

    def _changes(
        self, numbers: list[tuple[Cell, int]], left: int, right: int
    ) -> Iterator[tuple[Cell, int]]:
        random = self._values.random
        matches = [
            (cell, wanted)
            for cell, value in numbers
            for seen, wanted in ((left, right), (right, left))
            if not (value ^ seen) & ((1 << 8 * min(cell.type.size, 4)) - 1)
        ]
        for cell, wanted in random.sample(matches, min(len(matches), 2)):
            yield from ((cell, wanted + step) for step in (0, 1, -1))
            if 2 < wanted < 256:  # the bound of a switch
                yield cell, random.randrange(wanted)
        if not matches or min(left, right) < 4:
            distance = (right - left + (1 << 31)) % (1 << 32) - (1 << 31)
            for cell, value in random.sample(numbers, min(len(numbers), 2)):
                yield cell, value + distance
                yield cell, value + random.choice((-distance, distance + 1, distance - 1))

    def varied(self, case: Case, cells: list[Cell], spares: list[bytes], declared: int) -> Case:
        values = self._values
        chance = values.random.random
        for _ in range(values.pick((1, 1, 1, 2, 3)) if cells else 0):
            block, offset, type_ = values.pick(cells)
            old, draw = (
                case.blocks[block][offset : offset + type_.size].ljust(type_.size, b"\0"),
                chance(),
            )
            if draw < 0.15:
                other = values.pick([cell for cell in cells if cell.type.size == type_.size])
                new = case.blocks[other.block][other.offset :][: type_.size]
                new = new if other.type.kind == type_.kind else old
            elif draw < 0.3 and type_.kind == "int":
                new = type_.encode(type_.decode(old) + values.pick((1, -1)))
            elif draw < 0.42 and type_.kind == "int":
                new = type_.encode(int(type_.decode(old)) ^ 1 << int(chance() * 8 * type_.size))
            else:
                new = values.scalar(
                    type_, values.pick(("tame", "signed", "mixed", "mixed", "wild")), 8
                )
            case = case.patched(block, offset, new)
        if chance() < 0.2 and not any(
            at >= declared for at in self._shapes.roots[ARGUMENTS].placed.shape.links
        ):
            case = case.patched(ARGUMENTS, declared, values.pick(spares))
        return Case(case.blocks, values.random.getrandbits(31), case.failing)

"""Whether two different addresses, one from each side, point to the same thing."""

from typing import TYPE_CHECKING, Literal

from unforge.workflows.verify.building.names import plain_name
from unforge.workflows.verify.emulation.bridge import Bridge
from unforge.workflows.verify.emulation.machine import Side
from unforge.workflows.verify.emulation.space import EXECUTE, Fault

if TYPE_CHECKING:
    from unforge.workflows.verify.bench import Bench

_DEEPEST = 3
_LONGEST_CONSTANT = 1 << 16


class Referents:
    def __init__(self, bench: "Bench", side: Side) -> None:
        self._bench, self._space, self._side = bench, bench.space, side

    def label(self, address: int) -> str:
        side = self._side
        own = side.functions.get(address & ~1) or side.private.get(address)
        region = self._space.region_at(address)
        if own or (region and region.role == "candidate"):
            return plain_name(own) if own else "(a constant of the candidate)"
        start, name, _, _ = self._bench.learner.variable_at(address)
        return name if start == address else f"{name} + {address - start}"

    def same(self, one: int, other: int, depth: int = 0) -> bool | Literal["unsure"] | None:
        """None unless both are addresses."""
        space, side = self._space, self._side
        ours, theirs = (
            space.region_at(one),
            (side.bridge.other if side.bridge else space).region_at(other),
        )
        if ours is None or theirs is None:
            return None
        if ours is theirs is space.stack:
            return True  # the two frames have nothing in common
        if side.bridge and theirs.role == "image":
            return ours.role == "image" and self._same_in_builds(one, other, side.bridge)
        if theirs.role != "candidate":
            return self._function(one) == self._function(other)
        if theirs.access & EXECUTE:
            if other == side.entry or not ours.access & EXECUTE:
                return other == side.entry and one == self._bench.original.side.entry
            name = space.program.name_at(self._function(one) - space.slide & ~self._thumb)
            if name is None:
                return "unsure"
            return plain_name(name) == plain_name(side.functions.get(other & ~self._thumb, ""))
        if ours.role != "image":
            return False
        if not space.is_constant(other):
            return "unsure"  # a variable of the candidate's own
        try:
            return self._same_content(one, other, depth)
        except Fault:
            return False

    def _same_in_builds(self, one: int, other: int, bridge: Bridge) -> bool | Literal["unsure"]:
        places = ((bridge.first, one), (bridge.other, other))
        if not bridge.other.is_constant(other) and (known := bridge.counterpart(other)) is not None:
            return known == one
        linked = [(space.program, at - space.slide) for space, at in places]
        if all(
            program.memory.is_code(at) for program, at in linked
        ) or not bridge.first.is_constant(one):
            ours, theirs = (program.name_at(at & ~self._thumb) for program, at in linked)
            return ours == theirs if ours and theirs else one == other or "unsure"
        texts = [space.read_until(at, 0, _LONGEST_CONSTANT) for space, at in places]
        if all(program.string_at(at) for program, at in linked):
            return texts[0] == texts[1]
        ours, theirs = (program.name_at(at) for program, at in linked)
        return ours == theirs if ours and theirs else texts[0] == texts[1] or "unsure"

    @property
    def _thumb(self) -> int:
        return int(self._space.platform.machine == "arm")

    def _function(self, address: int) -> int:
        """Past the stub by which a program may name an import or one of its own exports."""
        space = self._space
        linked = address - space.slide
        stub = space.program.stub_at(linked) if space.program.memory.is_code(linked) else None
        if stub is None:
            return address
        return space.imported(stub.name) if stub.target is None else stub.target + space.slide

    def _same_content(self, one: int, other: int, depth: int) -> bool | Literal["unsure"]:
        space, word = self._space, self._space.word
        held = [
            (at, *rest) for at, rest in self._side.constants.items() if 0 <= other - at <= rest[0]
        ]
        if not held:
            return False
        start, size, literals = held[0]
        if literals:
            return space.read_until(one) == space.read_until(other)
        size = min(size, _LONGEST_CONSTANT)
        ours, theirs = space.read(one - (other - start), size), space.read(start, size)
        for at in range(0, size if ours != theirs else 0, word):
            a, b = (int.from_bytes(data[at : at + word], "little") for data in (ours, theirs))
            if a != b and (same := depth >= _DEEPEST or self.same(a, b, depth + 1)) is not True:
                return same or False
        return True

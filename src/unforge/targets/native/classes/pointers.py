"""Who points where, in a program's data."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy

from unforge.targets.native.program import Program

_MOST_SLOTS = 4096


class RawVtable(NamedTuple):
    address: int  # of the first slot, which is what an object points to
    offset: int  # of the part of the object that uses it
    slots: list[int | str | None]  # an address, an import's name, or an empty slot


class RawClass(NamedTuple):
    name: str
    abi: str
    type_info: int
    bases: list[str]
    vtables: list[RawVtable]


class Pointers:
    def __init__(self, program: Program) -> None:
        self.program, self.memory = program, program.memory
        self.step = program.image.bits // 8
        self.blocks = [(start, program.read(start, size)) for start, size in self.memory.data]

    def holders(self, values: Iterable[int], width: int = 0) -> dict[int, list[int]]:
        """For each value, the aligned places that hold it, as a pointer or in `width` bytes."""
        width = width or self.step
        order = "<" if self.program.image.endian == "little" else ">"
        wanted = numpy.array([v for v in values if 0 <= v < 1 << 8 * width], dtype=f"u{width}")
        found: dict[int, list[int]] = {}
        for start, data in self.blocks if len(wanted) else ():
            skip = min(-start % width, len(data))
            words = numpy.frombuffer(data, f"{order}u{width}", (len(data) - skip) // width, skip)
            for index in numpy.flatnonzero(numpy.isin(words, wanted)).tolist():
                found.setdefault(int(words[index]), []).append(start + skip + index * width)
        return found

    def occurrences(self, text: bytes) -> Iterator[int]:
        for start, data in self.blocks:
            position = data.find(text)
            while position >= 0:
                yield start + position
                position = data.find(text, position + 1)

    def word(self, address: int) -> int:
        return self.memory.number_at(address, self.step) or 0

    def number(self, address: int) -> int:
        return self.memory.number_at(address, 4) or 0

    def is_pointer(self, address: int) -> bool:
        """Where the loader moves the program, only a place with a fixup holds an address."""
        return self.memory.absolute or self.program.fixup_at(address) is not None

    def slots(self, start: int, *, gaps: bool) -> list[int | str | None]:
        """The function pointers from here on. `gaps` allows the empty pair of an abstract class."""
        found: list[int | str | None] = []
        for address in range(start, start + _MOST_SLOTS * self.step, self.step):
            fixup, value = self.program.fixup_at(address), self.word(address)
            if fixup and fixup.import_name and not fixup.import_name.startswith(("_ZT", "?_")):
                found.append(fixup.import_name)
            elif value and self.is_pointer(address) and self._is_function(value):
                target = value & ~1 if self.program.image.machine == "arm" else value
                stub = self.program.stub_at(target)
                found.append((stub.target or stub.name) if stub else target)
            elif gaps and not value and not fixup and found.count(None) < 2:
                found.append(None)
            else:
                break
        while found and found[-1] is None:
            found.pop()
        return found

    def _is_function(self, value: int) -> bool:
        # In firmware, and in a file without sections, constants lie among the code.
        return self.memory.is_code(value) and (
            bool(self.program.image.sections) or self.program.procedure_at(value) is not None
        )

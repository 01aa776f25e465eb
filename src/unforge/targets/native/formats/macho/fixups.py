"""What dyld binds and rebases, from its opcodes or from chained fixups (mach-o/fixup-chains.h).

These are read here and not by LIEF, which reports no damage and is slow to import.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from unforge.targets.native.formats.macho import file as macho_file
from unforge.targets.native.formats.macho.file import MachOFile
from unforge.targets.native.formats.source import Damaged, name_in, read_leb128

_MASK = 2**64 - 1
_ARM64E, _PLAIN, _PLAIN_OFFSET, _ARM64E_USERLAND, _ARM64E_USERLAND24 = 1, 2, 6, 9, 12
_NO_START = 0xFFFF


class DyldFixup(NamedTuple):
    address: int
    symbol: str | None  # a bind; else a rebase to `value`
    value: int


def dyld_fixups(macho: MachOFile) -> list[DyldFixup]:
    found: list[DyldFixup] = []
    if chained := macho.command(macho_file.LC_DYLD_CHAINED_FIXUPS, "II"):
        with macho.source.reading("chained fixups"):
            found.extend(_chained(macho, macho.link_data("chained fixups", *chained)))
    places = macho.command(macho_file.LC_DYLD_INFO, "8I") or ()
    # A later table wins: a lazy pointer is first rebased to its helper, then bound.
    for number, what in enumerate(("rebase", "bind", "weak bind", "lazy bind") if places else ()):
        with macho.source.reading(f"{what} table"):
            data = macho.link_data(f"{what} table", *places[2 * number : 2 * number + 2])
            machine = _Opcodes(macho, data)
            found.extend(machine.binds(lazy=number == 3) if number else machine.rebases())
    return sorted({fixup.address: fixup for fixup in found}.values(), key=lambda f: f.address)


class _Opcodes:
    def __init__(self, macho: MachOFile, data: bytes) -> None:
        self._macho, self._data, self._step = macho, data, macho.bits // 8
        self._position = self._address = 0
        self._allowance = macho.source.size // self._step  # counts in a damaged table can be huge

    def rebases(self) -> Iterator[DyldFixup]:
        for opcode, small in self._instructions():
            if opcode == 0:
                return
            if opcode == 2:
                self._address = self._macho.headers[small].address + self._number()
            elif opcode in (3, 4):
                self._address += self._number() if opcode == 3 else small * self._step
            elif 5 <= opcode <= 8:
                count = small if opcode == 5 else 1 if opcode == 7 else self._number()
                for address in self._places(count, self._number() if opcode >= 7 else 0):
                    yield DyldFixup(address, None, self._macho.memory.word(address))
            elif opcode != 1:
                raise Damaged(f"it has the unknown opcode {opcode << 4:#x}")

    def binds(self, *, lazy: bool) -> Iterator[DyldFixup]:
        name, addend = None, 0
        for opcode, small in self._instructions():
            if opcode == 0 and not lazy:
                return
            if opcode == 2:
                self._number()  # the library, which the symbol table gives too
            elif opcode == 4:
                name = name_in(self._data, self._position)
                self._position = self._data.find(b"\0", self._position) + 1 or len(self._data)
            elif opcode == 6:
                addend, self._position = read_leb128(self._data, self._position, signed=True)
                addend = _signed(addend, 64)
            elif opcode == 7:
                self._address = self._macho.headers[small].address + self._number()
            elif opcode == 8:
                self._address += self._number()
            elif 9 <= opcode <= 12:
                if not name:
                    raise Damaged("it binds a symbol that has no name")
                count = self._number() if opcode == 12 else 1
                skip = self._number() if opcode in (10, 12) else small * self._step * (opcode == 11)
                yield from (DyldFixup(at, name, addend) for at in self._places(count, skip))
            elif opcode > 12:
                raise Damaged(f"its opcode {opcode << 4:#x} is not supported")

    def _instructions(self) -> Iterator[tuple[int, int]]:
        while self._position < len(self._data):
            self._position += 1
            yield divmod(self._data[self._position - 1], 16)

    def _number(self) -> int:
        value, self._position = read_leb128(self._data, self._position)
        return value

    def _places(self, count: int, skip: int) -> Iterator[int]:
        self._allowance -= count
        if self._allowance < 0:
            raise Damaged("it names more pointers than the file could hold")
        for _ in range(count):
            self._macho.memory.offset_of(self._address & _MASK)
            yield self._address & _MASK
            self._address += self._step + skip


def _chained(macho: MachOFile, data: bytes) -> Iterator[DyldFixup]:
    imports, seen = _chained_imports(data), set()
    (starts,) = struct.unpack_from("<I", data, 4)
    (count,) = struct.unpack_from("<I", data, starts)
    for offset in dict.fromkeys(filter(None, struct.unpack_from(f"<{count}I", data, starts + 4))):
        page_size, form, segment, pages = struct.unpack_from("<4xHHQ4xH", data, starts + offset)
        for page, first in enumerate(struct.unpack_from(f"<{pages}H", data, starts + offset + 22)):
            address = macho.base + segment + page * page_size + first
            while first != _NO_START:
                if address in seen:
                    raise Damaged("two chains meet")
                seen.add(address)
                (word,) = macho.memory.unpack("Q", address)
                ordinal, value, step = _link(word, form, macho.base)
                if ordinal is None:
                    yield DyldFixup(address, None, value & _MASK)
                else:
                    name, addend = imports[ordinal]
                    yield DyldFixup(address, name, _signed(addend + value, 64))
                if not step:
                    break
                address += step


def _link(word: int, form: int, base: int) -> tuple[int | None, int, int]:
    """The import's number and the addend, or None and the target; then the way to the next."""
    if form in (_PLAIN, _PLAIN_OFFSET):
        step = 4 * (word >> 51 & 0xFFF)
        if word >> 63:
            return word & 0xFFFFFF, word >> 24 & 0xFF, step
        target = (word & 2**36 - 1) + base * (form == _PLAIN_OFFSET)
        return None, target | (word >> 36 & 0xFF) << 56, step
    if form not in (_ARM64E, _ARM64E_USERLAND, _ARM64E_USERLAND24):
        raise Damaged(f"its pointer format {form} is not supported")
    step, signed_pointer = 8 * (word >> 51 & 0x7FF), word >> 63
    if word >> 62 & 1:
        ordinal = word & (0xFFFFFF if form == _ARM64E_USERLAND24 else 0xFFFF)
        return ordinal, 0 if signed_pointer else _signed(word >> 32, 19), step
    if signed_pointer:
        return None, base + (word & 0xFFFFFFFF), step
    target = (word & 2**43 - 1) + base * (form != _ARM64E)
    return None, target | (word >> 43 & 0xFF) << 56, step


def _chained_imports(data: bytes) -> list[tuple[str, int]]:
    table, names, count, form, compressed = struct.unpack_from("<5I", data, 8)
    layout, shift = {1: ("<I", 9), 2: ("<Ii", 9), 3: ("<Qq", 32)}.get(form, ("", 0))
    if compressed or not layout:
        raise Damaged("its table of imports has an unknown form")
    found = []
    for index in range(count):
        word, *addend = struct.unpack_from(layout, data, table + index * struct.calcsize(layout))
        if not (name := name_in(data, names + (word >> shift))):
            raise Damaged("an import has no name")
        found.append((name, sum(addend)))
    return found


def _signed(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)

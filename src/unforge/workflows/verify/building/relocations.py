"""The relocations that gcc and clang leave in ELF objects for the four machines."""

from collections.abc import Callable
from dataclasses import dataclass

from unforge.workflows.verify.model import Undecided


@dataclass
class Site:
    memory: bytearray
    offset: int  # in `memory`
    address: int
    target: int
    addend: int | None
    slot: Callable[[int], int]  # makes a GOT slot that holds an address, and says where it is

    def read(self, size: int = 4) -> int:
        return int.from_bytes(self.memory[self.offset : self.offset + size], "little")

    def write(self, value: int, size: int = 4) -> None:
        data = (value & ((1 << 8 * size) - 1)).to_bytes(size, "little")
        self.memory[self.offset : self.offset + size] = data

    def insert(self, value: int, first: int, width: int) -> None:
        mask = ((1 << width) - 1) << first
        self.write(self.read() & ~mask | (value << first) & mask)


def relocate(machine: str, kind: int, site: Site) -> None:
    if not _MACHINES[machine](kind, site):
        raise Undecided(
            "unsupported_target",
            f"The candidate needs {machine} relocation {kind}, as thread-local variables do.",
        )


def _within(distance: int, bits: int) -> int:
    if not -(1 << bits - 1) <= distance < 1 << bits - 1:
        raise Undecided("unsupported_target", "The program is too large to link a candidate into.")
    return distance


def _signed(value: int, bits: int) -> int:
    value &= (1 << bits) - 1
    return value - (value >> bits - 1 << bits)


def _x86_64(kind: int, site: Site) -> bool:
    addend = site.addend or 0
    if kind == 1:  # 64
        site.write(site.target + addend, 8)
    elif kind in (2, 4):  # PC32, PLT32
        site.write(_within(site.target + addend - site.address, 32))
    elif kind in (9, 41, 42):  # GOTPCREL and its relaxable forms
        site.write(site.slot(site.target) + addend - site.address)
    elif kind in (10, 11):  # 32, 32S
        site.write(_within(site.target + addend, 32))
    else:
        return False
    return True


def _x86(kind: int, site: Site) -> bool:
    if kind not in (1, 2, 4):  # 32, PC32, PLT32
        return False
    site.write(site.read() + site.target - (site.address if kind != 1 else 0))
    return True


_LOW_12_SHIFTS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4, 312: 3}


def _aarch64(kind: int, site: Site) -> bool:
    value = site.target + (site.addend or 0)
    if kind in (311, 312):  # ADR_GOT_PAGE, LD64_GOT_LO12_NC
        value = site.slot(value)
    if kind == 257:  # ABS64
        site.write(value, 8)
    elif kind in (261, 314):  # PREL32, PLT32
        site.write(value - site.address)
    elif kind in (275, 311):  # ADR_PREL_PG_HI21
        pages = _within((value >> 12) - (site.address >> 12), 21)
        site.insert(pages, 29, 2)
        site.insert(pages >> 2, 5, 19)
    elif kind in _LOW_12_SHIFTS:
        site.insert((value & 0xFFF) >> _LOW_12_SHIFTS[kind], 10, 12)
    elif kind in (282, 283):  # JUMP26, CALL26
        site.insert(_within(value - site.address, 28) >> 2, 0, 26)
    else:
        return False
    return True


def _arm(kind: int, site: Site) -> bool:
    word = site.read()
    if kind in (2, 38):  # ABS32, TARGET1
        site.write(word + site.target)
    elif kind == 3:  # REL32
        site.write(word + site.target - site.address)
    elif kind in (43, 44):  # MOVW_ABS_NC, MOVT_ABS
        value = site.target + _signed((word >> 4) & 0xF000 | word & 0xFFF, 16)
        value >>= 16 if kind == 44 else 0
        site.insert(value, 0, 12)
        site.insert(value >> 12, 16, 4)
    elif kind == 28 or (kind == 29 and not site.target & 1):  # CALL, JUMP24
        distance = _within((site.target & ~1) + 4 * _signed(word, 24) - site.address, 26)
        if site.target & 1:
            site.write(0xFA000000 | (distance & 2) << 23)  # blx
        site.insert(distance >> 2, 0, 24)
    else:
        return kind in (0, 40)  # NONE, V4BX
    return True


_MACHINES = {"x86_64": _x86_64, "x86": _x86, "aarch64": _aarch64, "arm": _arm}

"""Byte scans of all code for places that may name an address.

They take a few milliseconds a megabyte, and miss no instruction of the forms that they know. They
also match bytes inside other instructions, so a caller confirms each match by decoding.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from unforge.targets.native.code.memory import Memory
from unforge.targets.native.code.model import Span

type Numbers = NDArray[np.int64]
type Matches = tuple[Numbers, Numbers]  # sites, and the addresses that they name
type Scan = Callable[[bytes, int], Iterator[Matches]]

_CHUNK = 1 << 21
_OVERLAP = 16


def matches(memory: Memory, spans: Sequence[Span], scan: Scan, within: Sequence[Span]) -> Matches:
    """What `scan` finds in `spans` that names an address `within` those ranges."""
    empty = np.empty(0, np.int64)
    sites, targets = [empty], [empty]
    # Addresses in the top half of a 64-bit space, as a kernel's are, wrap to negative here.
    ranges = sorted((signed(start), size) for start, size in within)
    starts = np.array([start for start, _ in ranges], np.int64)
    ends = np.maximum.accumulate(starts + np.array([size for _, size in ranges], np.int64))
    for start, size in spans if within else ():
        for offset in range(0, size, _CHUNK):
            data = memory.stored(start + offset, min(_CHUNK + _OVERLAP, size - offset))
            at = signed(start + offset)
            for found, named in scan(data, at) if len(data) >= 4 else ():
                near = np.flatnonzero((named >= starts[0]) & (named < ends[-1]))
                found, named = found[near], named[near]
                keep = named < ends[np.searchsorted(starts, named, "right") - 1]
                keep &= found - at < _CHUNK
                sites.append(found[keep])
                targets.append(named[keep])
    return np.concatenate(sites), np.concatenate(targets)


def signed(address: int) -> int:
    return (address + (1 << 63)) % (1 << 64) - (1 << 63)


def addresses(numbers: Numbers) -> list[int]:
    return numbers.view(np.uint64).tolist()  # type: ignore[no-any-return]


def call_scan(memory: Memory) -> Scan | None:
    scans = {"x86": _x86_calls, "x86_64": _x86_calls, "aarch64": _a64_calls, "arm": _arm_calls}
    return scans.get(memory.image.machine) if memory.image.endian == "little" else None


def jump_scan(memory: Memory, short: bool = True) -> Scan | None:
    x86 = _x86_jumps if short else _x86_long_jumps
    scans = {"x86": x86, "x86_64": x86, "aarch64": _a64_jumps, "arm": _arm_jumps}
    return scans.get(memory.image.machine) if memory.image.endian == "little" else None


def pointer_scan(memory: Memory) -> Scan:
    """Aligned words, read as addresses."""
    word = memory.word
    kind = np.dtype(
        ("<" if memory.image.endian == "little" else ">") + ("i8" if word == 8 else "u4")
    )

    def scan(data: bytes, at: int) -> Iterator[Matches]:
        skip = -at % word
        words = np.frombuffer(data, kind, (len(data) - skip) // word, skip).astype(np.int64)
        yield np.arange(len(words)) * word + at + skip, words

    return scan


def operand_scan(memory: Memory) -> Scan | None:
    """Operands that name an address. For AArch64's `adrp`, the address is that of a page."""
    if memory.image.machine == "aarch64":
        return _a64_operands
    if memory.image.machine not in ("x86", "x86_64"):
        return None
    table = memory.global_offset_table

    def scan(data: bytes, at: int) -> Iterator[Matches]:
        dwords = _dwords(data)
        if memory.image.machine == "x86_64":
            after = np.flatnonzero(np.frombuffer(data, np.uint8)[:-4] & 0xC7 == 0x05) + 1
            for immediate in (0, 1, 2, 4):
                yield after + at, after + (at + 4 + immediate) + dwords[after]
        elif table is not None:
            yield np.arange(len(dwords)) + at, dwords.astype(np.int64) + table
        if memory.absolute:
            values = dwords.astype(np.int64)
            wide = memory.word == 8 and at < 0
            yield np.arange(len(dwords)) + at, values if wide else values & 0xFFFFFFFF
            if memory.word == 8 and len(data) >= 8 and at >> 32:
                qwords = np.ndarray((len(data) - 7,), "<i8", data, 0, (1,))
                yield np.arange(len(qwords)) + at, qwords

    return scan


def _dwords(data: bytes) -> NDArray[np.int32]:
    return np.ndarray((len(data) - 3,), "<i4", data, 0, (1,))


def _x86_relative(data: bytes, at: int, opcodes: Numbers) -> Matches:
    return opcodes + at, opcodes + (at + 5) + _dwords(data)[opcodes + 1]


def _x86_calls(data: bytes, at: int) -> Iterator[Matches]:
    yield _x86_relative(data, at, np.flatnonzero(np.frombuffer(data, np.uint8)[:-4] == 0xE8))


def _x86_long_jumps(data: bytes, at: int) -> Iterator[Matches]:
    code = np.frombuffer(data, np.uint8)
    yield _x86_relative(data, at, np.flatnonzero(code[:-4] == 0xE9))
    escapes = np.flatnonzero(code[:-5] == 0x0F)
    sites, targets = _x86_relative(data, at, escapes[code[escapes + 1] & 0xF0 == 0x80] + 1)
    yield sites - 1, targets


def _x86_jumps(data: bytes, at: int) -> Iterator[Matches]:
    yield from _x86_long_jumps(data, at)
    code = np.frombuffer(data, np.uint8)[:-1]
    short = np.flatnonzero((code == 0xEB) | (code & 0xF0 == 0x70))
    yield short + at, short + (at + 2) + np.frombuffer(data, np.int8)[short + 1]


def _units(data: bytes, at: int, size: int) -> tuple[Numbers, Numbers]:
    skip = -at % size
    units = np.frombuffer(data, f"<u{size}", (len(data) - skip) // size, skip).astype(np.int64)
    return units, np.arange(len(units)) * size + at + skip


def _extend(values: Numbers, bits: int) -> Numbers:
    half = 1 << bits - 1
    return (values + half & (1 << bits) - 1) - half


def _a64_field(data: bytes, at: int, forms: list[tuple[int, int, int, int]]) -> Iterator[Matches]:
    words, sites = _units(data, at, 4)
    for mask, opcode, shift, bits in forms:
        chosen = words & mask == opcode
        yield sites[chosen], sites[chosen] + _extend(words[chosen] >> shift, bits) * 4


def _a64_calls(data: bytes, at: int) -> Iterator[Matches]:
    return _a64_field(data, at, [(0xFC000000, 0x94000000, 0, 26)])


def _a64_jumps(data: bytes, at: int) -> Iterator[Matches]:
    branch, conditional = (0xFC000000, 0x14000000, 0, 26), (0xFF000000, 0x54000000, 5, 19)
    on_zero, on_bit = (0x7E000000, 0x34000000, 5, 19), (0x7E000000, 0x36000000, 5, 14)
    return _a64_field(data, at, [branch, conditional, on_zero, on_bit])


def _a64_operands(data: bytes, at: int) -> Iterator[Matches]:
    yield from _a64_field(data, at, [(0x3B000000, 0x18000000, 5, 19)])  # ldr of a literal
    words, sites = _units(data, at, 4)
    chosen = words & 0x1F000000 == 0x10000000
    words, sites = words[chosen], sites[chosen]
    offset = _extend((words >> 5 & 0x7FFFF) << 2 | words >> 29 & 3, 21)
    yield sites, np.where(words >> 31, (sites & ~0xFFF) + offset * 0x1000, sites + offset)


def _thumb_long(data: bytes, at: int, second_bits: int) -> Matches:
    """`bl`, `blx` and `b.w`, which share one layout of the offset."""
    halves, sites = _units(data, at, 2)
    chosen = np.flatnonzero((halves[:-1] >> 11 == 0x1E) & (halves[1:] & 0xD000 == second_bits))
    first, second = halves[chosen], halves[chosen + 1]
    sign = first >> 10 & 1
    high = sign << 2 | (~(second >> 13 ^ sign) & 1) << 1 | ~(second >> 11 ^ sign) & 1
    offset = _extend(high << 22 | (first & 0x3FF) << 12 | (second & 0x7FF) << 1, 25)
    return sites[chosen], sites[chosen] + 4 + offset


def _arm_calls(data: bytes, at: int) -> Iterator[Matches]:
    yield _thumb_long(data, at, 0xD000)
    sites, targets = _thumb_long(data, at, 0xC000)
    yield sites, targets & ~3
    words, sites = _units(data, at, 4)
    exchanges = words >> 25 == 0x7D
    chosen = exchanges | (words >> 24 & 0xF == 0xB)
    half = np.where(exchanges, words >> 23 & 2, 0)
    yield sites[chosen], (sites + 8 + _extend(words, 24) * 4 + half)[chosen]


def _arm_jumps(data: bytes, at: int) -> Iterator[Matches]:
    yield _thumb_long(data, at, 0x9000)
    halves, sites = _units(data, at, 2)
    for chosen, bits in ((halves >> 11 == 0x1C, 11), (halves >> 12 == 0xD, 8)):
        yield sites[chosen], sites[chosen] + 4 + _extend(halves[chosen], bits) * 2
    wide = np.flatnonzero((halves[:-1] >> 11 == 0x1E) & (halves[1:] & 0xD000 == 0x8000))
    first, second = halves[wide], halves[wide + 1]
    high = (first >> 10 & 1) << 2 | (second >> 11 & 1) << 1 | second >> 13 & 1
    offset = _extend(high << 18 | (first & 0x3F) << 12 | (second & 0x7FF) << 1, 21)
    yield sites[wide], sites[wide] + 4 + offset
    words, sites = _units(data, at, 4)
    chosen = words >> 24 & 0xF == 0xA
    yield sites[chosen], sites[chosen] + 8 + _extend(words[chosen], 24) * 4

"""Function names from Go's own table (runtime.pclntab), which stripping leaves in place."""

import re
import struct
from collections.abc import Iterator

from unforge.targets.native.formats.source import Damaged, Memory, Source, name_in
from unforge.targets.native.image import Image, Symbol

_GO_1_2, _GO_1_16, _GO_1_18, _GO_1_20 = 0xFFFFFFFB, 0xFFFFFFFA, 0xFFFFFFF0, 0xFFFFFFF1
_HEADER = {
    "little": re.compile(rb"[\xfb\xfa\xf0\xf1]\xff\xff\xff\0\0[\x01\x02\x04][\x04\x08]"),
    "big": re.compile(rb"\xff\xff\xff[\xfb\xfa\xf0\xf1]\0\0[\x01\x02\x04][\x04\x08]"),
}
_BUILD_INFO = b"\xff Go buildinf:"


def go_functions(source: Source, image: Image) -> list[Symbol]:
    memory = Memory(source, image.segments, image.bits, image.endian)
    candidates = list(_candidates(memory, image))
    for address in candidates:
        try:
            found = list(_functions(memory, image, address))
        except (Damaged, struct.error):
            continue  # the eight bytes of a header also turn up by chance
        if found:
            return found
    if candidates:
        source.note("This looks like a Go program, but its function table could not be read.")
    return []


def _candidates(memory: Memory, image: Image) -> Iterator[int]:
    named = [s.address for s in image.sections if s.name.endswith("gopclntab")]
    yield from named
    # PE files, and ELF files linked by another linker, give the table no section of its own.
    starts = [s.address for s in image.sections or image.segments]
    if not named and any(_BUILD_INFO in memory.read(start, 4096) for start in starts):
        for segment in image.segments:
            data = memory.read(segment.address, segment.size)
            yield from (segment.address + m.start() for m in _HEADER[image.endian].finditer(data))


def _functions(memory: Memory, image: Image, address: int) -> Iterator[Symbol]:
    table, order, step = memory.read(address, memory.source.size), memory.order, memory.word_size
    word = "Q" if step == 8 else "I"
    magic, pointer_size, count, *fields = struct.unpack_from(f"{order}I3xB8{word}", table)
    if pointer_size != step or not 0 < count < len(table) // 8:
        raise Damaged("the header is wrong")
    text, entry = 0, word
    if magic in (_GO_1_18, _GO_1_20):
        names_at, list_at, records_at, entry = fields[2], fields[6], fields[6], "I"
        text = _text_start(image, address + 8 + 2 * step, fields[1])
    elif magic == _GO_1_16:
        names_at, list_at, records_at = fields[1], fields[5], fields[5]
    elif magic == _GO_1_2:
        names_at, list_at, records_at = 0, 8 + step, 0
    else:
        raise Damaged("the version is unknown")
    if max(names_at, list_at) > len(table):
        raise Damaged("an offset is wrong")
    numbers = struct.unpack_from(f"{order}{2 * count + 1}{entry}", table, list_at)
    for start, record, end in zip(numbers[::2], numbers[1::2], numbers[2::2], strict=False):
        if record > len(table) or end < start or not memory.is_code(text + start):
            raise Damaged("an entry is wrong")
        own_start, name_at = struct.unpack_from(f"{order}{entry}I", table, records_at + record)
        if own_start != start:
            raise Damaged("an entry and its record disagree")
        if name := name_in(table, names_at + name_at):
            yield Symbol(name, text + start, end - start, "function", "go")


def _text_start(image: Image, slot: int, stored: int) -> int:
    """In a position-independent program the loader fills this in."""
    moved = next((fixup.target for fixup in image.fixups if fixup.address == slot), None)
    return (
        moved or stored or next((s.address for s in image.sections if s.name.endswith("text")), 0)
    )

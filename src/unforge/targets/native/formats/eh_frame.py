"""Function ranges from DWARF call frame information, as ELF, Mach-O and MinGW files carry it."""

import struct
from collections.abc import Iterator

from unforge.targets.native.formats.source import Damaged, Memory, read_leb128

_FIXED_FORMS = {2: "H", 3: "I", 4: "Q", 10: "h", 11: "i", 12: "q"}
_PC_RELATIVE = 0x10


def frame_ranges(memory: Memory, address: int, size: int) -> Iterator[tuple[int, int]]:
    """The start and length of each range that the .eh_frame at `address` describes."""
    data = memory.read(address, size)
    header = struct.Struct(memory.order + "II").unpack_from
    mask = (1 << 8 * memory.word_size) - 1
    readers: dict[int, tuple[struct.Struct, bool]] = {}
    position = 0
    while position + 8 <= len(data):
        length, back_to_cie = header(data, position)
        if length == 0:
            return
        if position + 4 + length > len(data):
            raise Damaged(f"the record at {address + position:#x} runs past the end")
        if back_to_cie:
            cie = position + 4 - back_to_cie
            if cie not in readers:
                encoding = _pointer_encoding(memory, data, cie)
                layout = struct.Struct(memory.order + 2 * _form(memory, encoding))
                readers[cie] = layout, encoding & 0x70 == _PC_RELATIVE
            layout, relative = readers[cie]
            start, extent = layout.unpack_from(data, position + 8)
            if extent > 0:
                yield (start + address + position + 8 if relative else start) & mask, extent
        position += 4 + length


def frames_behind_header(memory: Memory, header: int) -> tuple[int, int]:
    """The address and size of the .eh_frame that an .eh_frame_hdr indexes."""
    version, encoding, count_encoding, table_encoding = memory.unpack("4B", header)
    if version != 1:
        raise Damaged(f"its index has version {version}")
    (start,) = memory.unpack(_form(memory, encoding), header + 4)
    start += header + 4 if encoding & 0x70 == _PC_RELATIVE else 0
    # Not every linker ends the frames with a zero, so the last indexed record marks the end.
    if (encoding & 7, count_encoding, table_encoding) == (3, 0x03, 0x3B):
        (count,) = memory.unpack("I", header + 8)
        table = memory.source.rows(
            "unwind index", memory.order + "ii", memory.offset_of(header + 8) + 4, count
        )
        if not table:
            return start, 0
        last = header + max(record for _, record in table)
        return start, last + 4 + memory.unpack("I", last)[0] - start
    return start, memory.source.size


def _form(memory: Memory, encoding: int) -> str:
    if encoding & 0x0F == 0:
        return "Q" if memory.word_size == 8 else "I"
    if encoding & 0x0F not in _FIXED_FORMS:
        raise Damaged(f"it uses the pointer encoding {encoding:#x}")
    return _FIXED_FORMS[encoding & 0x0F]


def _pointer_encoding(memory: Memory, data: bytes, cie: int) -> int:
    end = data.find(b"\0", cie + 9, cie + 32)
    if cie < 0 or end < 0 or data[cie + 4 : cie + 8] != bytes(4):
        raise Damaged("a record names no common entry")
    augmentation, position = data[cie + 9 : end], end + 1
    if not augmentation.startswith(b"z"):
        return 0
    for _field in ("code alignment", "data alignment", "return register", "augmentation size"):
        _, position = read_leb128(data, position)
    for letter in augmentation[1:].decode("latin-1"):
        if letter == "R":
            return data[position]
        if letter == "P":
            position += 1 + struct.calcsize("<" + _form(memory, data[position]))
        elif letter == "L":
            position += 1
    return 0

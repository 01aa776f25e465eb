"""A program's address space, as linked."""

import mmap
import re
from bisect import bisect_left, bisect_right
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from unforge.targets.native.code.model import Span
from unforge.targets.native.image import Fixup, Image, Section, Segment

_STUB_SECTION = re.compile(r"\.i?plt(\..*)?|\.MIPS\.stubs|.*__(auth_stubs|stubs|stub_helper)")
_SLOT_SECTION = re.compile(r"\.got(\.plt)?|\.idata|.*__(got|auth_got|[ln][al]_symbol_ptr)")
_METADATA_SECTION = re.compile(
    r"\.(dynsym|dynstr|dynamic|hash|rela?\..*|gnu\..*|note.*|eh_frame.*|gcc_except_table|ARM\.ex.*"
    r"|[px]data|reloc)|.*__(unwind_info|eh_frame|gcc_except_tab)"
)
_TEXT = re.compile(rb"[\t\n\r\x07\x08\x0b\x0c\x1b\x20-\x7e\x80-\xf4]*\0")
_WIDE_TEXT = re.compile(rb"(?:[\t\n\r\x20-\x7e]\0){3,}(?=\0\0)")
_LONGEST_STRING = 16384
_address = attrgetter("address")


class Memory:
    def __init__(self, path: Path, image: Image) -> None:
        self.image = image
        self.word = image.bits // 8
        with path.open("rb") as stream:
            self._file = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        self._segments = sorted((s for s in image.segments if s.size), key=_address)
        self._segment_starts = [segment.address for segment in self._segments]
        self._sections = sorted((s for s in image.sections if s.size), key=_address)
        self._section_starts = [section.address for section in self._sections]
        # Near address zero a number and an address look alike, so only pc-relative ones count.
        self.absolute = image.kind == "firmware" or min(self._segment_starts, default=0) >= 0x8000

    def segment_at(self, address: int) -> Segment | None:
        index = bisect_right(self._segment_starts, address) - 1
        if index >= 0 and address < (segment := self._segments[index]).address + segment.size:
            return segment
        return None

    def section_at(self, address: int) -> Section | None:
        index = bisect_right(self._section_starts, address) - 1
        if index >= 0 and address < (section := self._sections[index]).address + section.size:
            return section
        return None

    def stored(self, address: int, size: int) -> bytes:
        """The file's own bytes, cut short where the segment's part of the file ends."""
        segment = self.segment_at(address)
        if segment is None:
            return b""
        offset = address - segment.address
        start = segment.file_offset + offset
        return self._file[start : start + max(0, min(size, segment.file_size - offset))]

    def read(self, address: int, size: int) -> bytes:
        """Mapped memory with in-file fixups applied, cut short at the first unmapped byte."""
        data = bytearray()
        while len(data) < size and (segment := self.segment_at(at := address + len(data))):
            count = min(size - len(data), segment.address + segment.size - at)
            stored = self.stored(at, count)
            data += stored
            if len(stored) < min(count, segment.address + segment.file_size - at):
                break  # a truncated file: what is missing is unknown, not zero
            data += bytes(count - len(stored))
        for fixup in self.fixups_in(address - self.word + 1, address + len(data)):
            if fixup.target is not None:
                value = (fixup.target % (1 << self.image.bits)).to_bytes(
                    self.word, self.image.endian
                )
                offset = fixup.address - address
                part = value[max(0, -offset) : len(data) - offset]
                data[max(0, offset) : max(0, offset) + len(part)] = part
        return bytes(data)

    def number_at(self, address: int, size: int) -> int | None:
        data = self.read(address, size)
        return int.from_bytes(data, self.image.endian) if len(data) == size else None

    def fixups_in(self, start: int, end: int) -> list[Fixup]:
        fixups = self.image.fixups
        first = bisect_left(fixups, start, key=_address)
        return fixups[first : bisect_left(fixups, end, first, key=_address)]

    def fixup_at(self, address: int) -> Fixup | None:
        return next(iter(self.fixups_in(address, address + 1)), None)

    def string_at(self, address: int) -> str | None:
        """The terminated UTF-8 or UTF-16 text here, if it is not empty."""
        data = self.stored(address, _LONGEST_STRING)
        if not data or self.fixup_at(address):
            return None
        # "a\0b\0c\0" on other systems is more often three short strings than one wide one.
        if self.image.format == "pe" and (wide := _WIDE_TEXT.match(data)):
            return wide[0].decode("utf-16-le")
        match = _TEXT.match(data)
        try:
            return (match[0][:-1].decode() or None) if match else None
        except UnicodeDecodeError:
            return None

    def is_constant(self, address: int) -> bool:
        """Whether the running program would find here what the loader left."""
        if section := self.section_at(address):
            if section.constant or section.code or self.is_slot(address):
                return True
        elif self.is_slot(address):
            return True
        segment = self.segment_at(address)
        return segment is not None and not segment.writable

    def is_slot(self, address: int) -> bool:
        """Whether this is an entry of the GOT or the IAT."""
        section = self.section_at(address)
        if section and _SLOT_SECTION.fullmatch(section.name):
            return True
        if section and self.image.format != "pe":
            return False
        fixup = self.fixup_at(address)
        return fixup is not None and fixup.import_name is not None

    def _is_metadata(self, address: int) -> bool:
        """Whether this is in a table for the loader or the unwinder, not the program's own data."""
        section = self.section_at(address)
        return section is not None and _METADATA_SECTION.fullmatch(section.name) is not None

    def is_code(self, address: int) -> bool:
        return self.code_end(address) is not None

    def code_end(self, address: int) -> int | None:
        """The end of the run of code that holds this address."""
        index = bisect_right(self.code, (address, 1 << 64)) - 1
        end = sum(self.code[index]) if index >= 0 else 0
        return end if address < end else None

    def in_stub_section(self, address: int) -> bool:
        return any(start <= address < start + size for start, size in self.stub_sections)

    @cached_property
    def code(self) -> list[Span]:
        spans = [(s.address, s.size) for s in self._sections if s.code]
        return self._in_file(spans or [(s.address, s.size) for s in self._segments if s.executable])

    @cached_property
    def data(self) -> list[Span]:
        """Where pointers may be stored. Firmware mixes them with its code."""
        spans = [(s.address, s.size) for s in self._sections if not s.code]
        spans = [span for span in spans if not self._is_metadata(span[0])]
        return self._in_file(spans or [(s.address, s.size) for s in self._segments])

    @cached_property
    def marks_pointers(self) -> bool:
        """Whether every pointer has a fixup. In a program linked at a fixed address, none has."""
        moved = (f.target is not None and not self.is_slot(f.address) for f in self.image.fixups)
        return not self.absolute or (self.image.format != "elf" and any(moved))

    @cached_property
    def stub_sections(self) -> list[Span]:
        named = [(s.address, s.size) for s in self._sections if _STUB_SECTION.fullmatch(s.name)]
        return self._in_file(named)

    @property
    def global_offset_table(self) -> int | None:
        """What position-independent x86 code keeps in ebx."""
        return self.image.global_pointer if self.image.machine == "x86" else None

    def _in_file(self, spans: list[Span]) -> list[Span]:
        clipped = []
        for start, size in spans:
            if segment := self.segment_at(start):
                stored = min(segment.file_size, len(self._file) - segment.file_offset)
                clipped.append((start, min(size, segment.address + stored - start)))
        return [span for span in clipped if span[1] > 0]

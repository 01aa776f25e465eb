"""A Program as angr sees it: memory, sections and symbols, all read on demand.

CLE's file loaders make an object for every symbol and relocation, which takes most of a minute on
a large library. Nothing here grows with the file, so each function gets a project of its own.
"""

import bisect
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import angr
import archinfo
import cle

from unforge.core.errors import UnforgeError
from unforge.targets.native.image import Image, Segment, Symbol
from unforge.targets.native.program import Program

# A library linked at 0 is shown to angr far from there, or the number 0x20000 would be taken for
# the address of whatever lies at 0x20000. MIPS and PowerPC keep unrelocated pointers in the GOT.
_BIAS = {32: 0x5B30_0000, 64: 0x5B30_0000_0000}
_MOVABLE = {"x86_64", "x86", "aarch64", "arm", "riscv64"}
_IMPORT_SPACING = 0x40
_WINDOW = 0x4000
_MARGIN = 0x1000  # VEX reads past the start of a block, and in Thumb code before it
_SLOT_SECTIONS = (".got", ".idata", ".toc", "__got", "__auth_got", "__la_symbol", "__nl_symbol")


class AddressSpace:
    """Converts between link-time addresses and angr's, and gives each import an address."""

    def __init__(self, program: Program) -> None:
        image = program.image
        self.program = program
        self.arch = _architecture(image)
        self.word = image.bits // 8
        self.code_mask = ~1 if image.machine == "arm" else ~0  # clears the Thumb bit
        self.segments = sorted((s for s in image.segments if s.size), key=lambda s: s.address)
        end = max(segment.address + segment.size for segment in self.segments)
        movable = image.format == "elf" or image.format == "mach-o"
        movable &= image.machine in _MOVABLE and image.kind != "object"
        self.bias = _BIAS[image.bits] if movable and self.segments[0].address < 0x1000 else 0
        self.imports = list({each.name: each for each in image.imports}.values())
        self.imports_size = (len(self.imports) + 1) * _IMPORT_SPACING
        self.imports_start = (end + 0x1FFFF) & ~0xFFFF
        if self.imports_start + self.imports_size >= 1 << image.bits:
            self.imports_start = (self.segments[0].address - self.imports_size) & ~0xFFFF
        self._import_addresses = {
            each.name: self.imports_start + index * _IMPORT_SPACING
            for index, each in enumerate(self.imports)
        }
        self._end = max(end, self.imports_start + self.imports_size)

    def shown(self, address: int, thumb: bool = False) -> int:
        return address + self.bias + thumb

    def linked(self, shown: int) -> int:
        return shown - self.bias

    def linked_code(self, shown: int) -> int:
        return (shown - self.bias) & self.code_mask

    def is_biased(self, value: int) -> bool:
        """Whether a number can only be a moved address. Blocks that angr adds lie past the end."""
        return bool(self.bias) and -0x10000 <= value - self.bias <= self._end + 0x100000

    def import_address(self, name: str) -> int | None:
        return self._import_addresses.get(name)

    def import_at(self, address: int) -> Any:
        index, rest = divmod(address - self.imports_start, _IMPORT_SPACING)
        return self.imports[index] if 0 <= index < len(self.imports) and not rest else None

    def segment_at(self, address: int) -> Segment | None:
        index = bisect.bisect_right(self.segments, address, key=lambda s: s.address) - 1
        segment = self.segments[index]
        return segment if index >= 0 and address < segment.address + segment.size else None

    def starts_function(self, address: int) -> bool:
        segment = self.segment_at(address)
        if segment is None or not segment.executable:
            return False
        procedure = self.program.procedure_at(address)
        return bool((procedure and procedure.address == address) or self.program.stub_at(address))

    def is_constant_data(self, address: int) -> bool:
        """ARM code and firmware keep strings among the instructions, so code counts too."""
        segment = self.segment_at(address)
        if segment is None:
            return False
        sections = self.program.image.sections
        holders = [s for s in sections if s.address <= address < s.address + s.size]
        if holders:
            return any(s.constant or s.code for s in holders)
        return not sections and (not segment.writable or self.program.image.format == "raw")

    def pointer_at(self, address: int) -> int | None:
        """The link-time address that the loader would leave in this slot."""
        fixup = self.program.fixup_at(address)
        if fixup is None:
            return None
        if fixup.target is not None:
            return fixup.target
        imported = self.import_address(fixup.import_name or "")
        return None if imported is None else imported + fixup.addend

    def read(self, address: int, size: int) -> bytes:
        """Memory as angr should see it, with its pointers moved."""
        segment = self.segment_at(address)
        if segment is None:
            raise KeyError(address)
        data = bytearray(
            self.program.read(address, min(size, segment.address + segment.size - address))
        )
        for offset in range(-address % self.word, len(data) - self.word + 1, self.word):
            if (pointer := self.pointer_at(address + offset)) is not None:
                moved = self.shown(pointer) % (1 << self.word * 8)
                data[offset : offset + self.word] = moved.to_bytes(
                    self.word, self.program.image.endian
                )
        return bytes(data)

    def code(self, address: int, size: int, rewrites: dict[int, bytes]) -> bytes:
        data = self.program.read(address, size)
        for place, new in rewrites.items():
            if 0 <= (offset := place - address) <= len(data) - len(new):
                data = data[:offset] + new + data[offset + len(new) :]
        return data

    def code_window(self, address: int, rewrites: dict[int, bytes]) -> tuple[int, bytes] | None:
        segment = self.segment_at(address)
        if segment is None:
            return None
        page = address - address % _WINDOW
        start = max(segment.address, page - _MARGIN)
        end = min(segment.address + segment.size, page + _WINDOW + _MARGIN)
        return start, self.code(start, end - start, rewrites)

    def data_symbol_at(self, address: int) -> Symbol | None:
        """The named object that holds this address."""
        index = bisect.bisect_right(self._data_symbols, address, key=lambda s: s.address) - 1
        if index < 0:
            return None
        symbol = self._data_symbols[index]
        return symbol if address < symbol.address + max(symbol.size, 1) else None

    @cached_property
    def is_go(self) -> bool:
        return any(
            symbol.name.startswith("runtime.goexit") for symbol in self.program.image.symbols
        )

    @cached_property
    def _data_symbols(self) -> list[Symbol]:
        symbols = (symbol for symbol in self.program.image.symbols if symbol.kind == "data")
        return sorted(symbols, key=lambda symbol: (symbol.address, symbol.size))

    def new_project(self, rewrites: dict[int, bytes]) -> Any:
        loader = cle.Loader(_Backend(self), perform_relocations=False)
        loader._memory = loader.main_object.memory = _Memory(self, rewrites)
        limits = {"functions": None, "cfg_nodes": None, "cfg_segment_bytes": None}
        system = _Windows if self.program.image.format == "pe" else _Unix
        project = angr.Project(loader, simos=system, cache_limits=limits)
        project._languages = ["c"]  # the detector would read the whole file
        return project


def _architecture(image: Image) -> Any:
    endness = archinfo.Endness.LE if image.endian == "little" else archinfo.Endness.BE
    kinds = {
        "x86_64": archinfo.ArchAMD64,
        "x86": archinfo.ArchX86,
        "aarch64": archinfo.ArchAArch64,
        "arm": archinfo.ArchARMHF,
        "mips": archinfo.ArchMIPS32,
        "mips64": archinfo.ArchMIPS64,
        "ppc": archinfo.ArchPPC32,
        "ppc64": archinfo.ArchPPC64,
        "riscv64": archinfo.ArchRISCV64,
    }
    if image.machine not in kinds:
        raise UnforgeError(
            "unsupported_target",
            f"angr has no decompiler for {image.machine}.",
            "Read the assembly instead.",
        )
    return kinds[image.machine](endness)


class _Unix(angr.SimOS):  # type: ignore[misc]
    """Only the name matters, which selects calling conventions. Nothing is ever run."""

    NAME = "Linux"

    def __init__(self, project: Any) -> None:
        super().__init__(project, self.NAME)

    def configure_project(self) -> None:
        pass


class _Windows(_Unix):
    NAME = "Win32"


class _Memory(cle.Clemory):  # type: ignore[misc]
    def __init__(self, space: AddressSpace, rewrites: dict[int, bytes]) -> None:
        super().__init__(space.arch, root=True)
        self._rewrites = rewrites
        self._space = space

    def backers(self, addr: int = 0) -> Iterator[tuple[int, bytes]]:
        if window := self._space.code_window(self._space.linked(addr), self._rewrites):
            yield self._space.shown(window[0]), window[1]

    def load(self, addr: int, n: int) -> bytes:
        return self._space.read(self._space.linked(addr), n)

    def unpack(self, addr: int, fmt: str) -> tuple[Any, ...]:
        try:
            return struct.unpack(fmt, self.load(addr, struct.calcsize(fmt)))
        except struct.error:
            raise KeyError(addr) from None

    def __getitem__(self, addr: int) -> int:
        return self.load(addr, 1)[0]

    def __contains__(self, relative: int) -> bool:
        space = self._space
        address = relative + min(space.segments[0].address, space.imports_start)
        imported = 0 <= address - space.imports_start < space.imports_size
        return imported or space.segment_at(address) is not None


class _Region(cle.Section):  # type: ignore[misc]
    is_readable = True
    is_writable = is_executable = False
    only_contains_uninitialized_data = False

    def __init__(self, name: str, address: int, size: int, writable: bool, code: bool) -> None:
        super().__init__(name, 0, address, size)
        self.filesize = 0  # keeps angr's scans for C++ type names off the whole section
        self.is_writable, self.is_executable = writable, code


class _Backend(cle.Backend):  # type: ignore[misc]
    def __init__(self, space: AddressSpace) -> None:
        image = space.program.image
        super().__init__("program", None, is_main_bin=True, arch=space.arch, has_memory=False)
        start = min(space.segments[0].address, space.imports_start)
        self.linked_base = self.mapped_base = space.shown(start)
        self._entry = self.linked_base
        imports = _Region(
            "imports", space.shown(space.imports_start), space.imports_size, True, False
        )
        segments = [
            _Region("", space.shown(s.address), s.size, s.writable, s.executable)
            for s in space.segments
        ]
        # angr folds loads from constant sections, and from any with "got" in its name.
        sections = [
            _Region(
                "got" if s.name.startswith(_SLOT_SECTIONS) else "section",
                space.shown(s.address),
                s.size,
                not (s.constant or s.code),
                s.code,
            )
            for s in image.sections
            if s.size and not s.name.startswith(".tbss")
        ]
        self.segments = [*segments, imports]
        self.sections = [*(sections or segments), imports]

    def get_symbol(self, name: str) -> None:
        return None

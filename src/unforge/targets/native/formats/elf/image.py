"""An ELF file as an Image."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal

from unforge.targets.native.formats.eh_frame import frame_ranges, frames_behind_header
from unforge.targets.native.formats.elf import file as elf_file
from unforge.targets.native.formats.elf import symbols as elf_symbols
from unforge.targets.native.formats.elf.file import ElfFile
from unforge.targets.native.formats.elf.relocations import as_fixups, loader_relocations
from unforge.targets.native.formats.elf.symbols import SHN_UNDEF, STT_GNU_IFUNC, ElfSymbol
from unforge.targets.native.image import CodeHint, Fixup, Image, Import, Mode, Symbol

_KINDS: dict[int, Literal["function", "data"]] = {
    elf_symbols.STT_FUNC: "function",
    STT_GNU_IFUNC: "function",
    elf_symbols.STT_OBJECT: "data",
}
_MAPPING_SYMBOL = re.compile(r"\$([atdx])(?:\..*|rv.*)?")
_MODES: dict[str, Literal["code", "thumb", "data"]] = {
    "a": "code", "x": "code", "t": "thumb", "d": "data"
}  # fmt: skip
# A push from the GOT, or a jump through it after an optional endbr and bnd.
_X86_PLT = re.compile(rb"\xff[\x35\xb3]|(?:\xf3\x0f\x1e[\xfa\xfb])?\xf2?\xff[\x25\xa3]")
_PT_ARM_EXIDX = 0x70000001
_DT_INIT, _DT_FINI = 12, 13
_ARRAY_TAGS = ((25, 27), (26, 28), (32, 33))  # address and size: init, fini, preinit
_ARRAY_SECTIONS = (".init_array", ".fini_array", ".preinit_array", ".ctors", ".dtors")


def elf_image(elf: ElfFile, debug: ElfFile | None = None) -> Image:
    """`debug` is the separate file that holds the symbols stripped from this one."""
    source = elf.source
    if elf.machine is None:
        raise source.unsupported_machine(elf.machine_name)
    if elf.kind == "object":
        raise source.unlinked()
    if elf.only_debug_information:
        raise source.debug_companion()
    if not elf.memory.segments:
        raise source.damaged("none of its segments can be loaded")
    relocations = loader_relocations(elf)
    dynamic = elf_symbols.dynamic_symbols(elf, max((r[2] + 1 for r in relocations), default=0))
    static, origin = elf_symbols.static_symbols(elf), "symbol"
    if debug and not static:
        static, origin = elf_symbols.static_symbols(debug), "debug-file"
    fixups, copies = as_fixups(elf, relocations, dynamic, _ifunc_names([*dynamic, *static]))
    symbols = _symbols(elf, dynamic, static, origin)
    modes = _modes(elf, static)
    return Image(
        format="elf",
        machine=elf.machine,
        bits=elf.bits,
        endian=elf.endian,
        kind=elf.kind,
        base=elf.memory.segments[0].address & ~0xFFF,
        entry=_code_address(elf, elf.entry)[0] if elf.entry else None,
        segments=elf.memory.segments,
        sections=elf.mapped_sections,
        libraries=elf.dynamic_texts(elf_file.DT_NEEDED),
        symbols=symbols,
        imports=_imports(elf, dynamic),
        fixups=fixups,
        code_hints=_code_hints(elf, fixups, symbols, modes),
        issues=source.issues,
        copied_imports=copies,
        modes=modes,
        global_pointer=_global_pointer(elf, [*static, *dynamic]),
    )


def _code_address(elf: ElfFile, pointer: int) -> tuple[int, bool]:
    """Where a function pointer leads, and whether to Thumb code."""
    if elf.machine_code == elf_file.EM_ARM:
        return pointer & ~1, bool(pointer & 1)
    if elf.machine_code == elf_file.EM_PPC64 and elf.flags & 3 != 2:
        # The first PowerPC 64 ABI points at a descriptor, whose first word is the code's address.
        described = not elf.memory.is_code(pointer) and elf.memory.word(pointer)
        return described or pointer, False
    return pointer, False


def _symbols(
    elf: ElfFile, dynamic: list[ElfSymbol], static: list[ElfSymbol], static_origin: str
) -> list[Symbol]:
    found: dict[tuple[str, int], Symbol] = {}
    for table, origin in ((dynamic, "export"), (static, static_origin)):
        for symbol in table:
            name = symbol.name.partition("@")[0]  # the static table spells out versions
            if symbol.section in (SHN_UNDEF, elf_symbols.SHN_ABS, elf_symbols.SHN_COMMON):
                continue
            kind: Literal["function", "data", "label"] | None = _KINDS.get(symbol.type)
            if symbol.type == elf_symbols.STT_NOTYPE and not name.startswith(("$", ".L")):
                kind = "label"
            address, thumb = symbol.value, False
            if kind == "function":
                address, thumb = _code_address(elf, address)
            if kind and name and (name, address) not in found and elf.memory.segment_at(address):
                exported = origin == "export" and symbol.visible
                found[name, address] = Symbol(
                    name, address, symbol.size, kind, origin, exported, thumb
                )
    return sorted(found.values(), key=lambda symbol: (symbol.address, symbol.name))


def _ifunc_names(symbols: list[ElfSymbol]) -> dict[int, str]:
    """Of several aliases, the plainest name: `strlen` rather than `__GI_strlen`."""
    ifuncs = [s for s in symbols if s.type == STT_GNU_IFUNC and s.section != SHN_UNDEF]
    ifuncs.sort(key=lambda s: (s.name.startswith("_"), s.binding != 1, len(s.name)), reverse=True)
    return {symbol.value: symbol.name.partition("@")[0] for symbol in ifuncs}


def _imports(elf: ElfFile, dynamic: list[ElfSymbol]) -> list[Import]:
    versions = elf_symbols.symbol_versions(elf, len(dynamic))
    return [
        Import(
            symbol.name,
            version.library if version else None,
            _KINDS.get(symbol.type, "data" if symbol.type == elf_symbols.STT_TLS else "unknown"),
            weak=symbol.binding == elf_symbols.STB_WEAK,
        )
        for symbol, version in zip(dynamic, versions, strict=True)
        # A copied variable is defined here, yet its version is needed from another file.
        if symbol.name and (symbol.section == SHN_UNDEF or (version and version.library))
    ]


def _modes(elf: ElfFile, static: list[ElfSymbol]) -> list[Mode]:
    marks = {
        symbol.value: _MODES[match[1]]
        for symbol in static
        if symbol.name.startswith("$") and (match := _MAPPING_SYMBOL.fullmatch(symbol.name))
        if symbol.section < len(elf.sections)
        and elf.sections[symbol.section].flags & elf_file.SHF_EXECINSTR
    }
    return [Mode(address, marks[address]) for address in sorted(marks)]


def _global_pointer(elf: ElfFile, symbols: list[ElfSymbol]) -> int | None:
    got = elf.section(".got.plt") or elf.section(".got")
    table = elf.tags.get(elf_file.DT_PLTGOT, got.address if got else None)
    if elf.machine_code == elf_file.EM_RISCV:
        return next((s.value for s in symbols if s.name == "__global_pointer$"), None)
    if elf.machine_code == elf_file.EM_PPC64:
        return toc.address + 0x8000 if (toc := elf.section(".got")) else None
    if elf.machine_code == elf_file.EM_MIPS:
        start = got.address if (got := elf.section(".got")) else table
        return None if start is None else start + 0x7FF0
    return table


def _code_hints(
    elf: ElfFile, fixups: list[Fixup], symbols: list[Symbol], modes: list[Mode]
) -> list[CodeHint]:
    pointers = [(elf.entry, "entry"), *((start, "initializer") for start in _starters(elf, fixups))]
    pointers += [(fixup.addend, "resolver") for fixup in fixups if fixup.kind == "resolver"]
    hints = [
        CodeHint(address, 0, origin, thumb)
        for pointer, origin in dict.fromkeys(pointers)
        if pointer
        for address, thumb in [_code_address(elf, pointer)]
    ]
    ranges: list[tuple[int, int]] = []
    with elf.source.reading("unwind table"):
        if section := elf.section(".eh_frame"):
            ranges.extend(frame_ranges(elf.memory, section.address, section.size))
        elif (index := elf.program(elf_file.PT_GNU_EH_FRAME)) and index.file_size:
            ranges.extend(
                frame_ranges(elf.memory, *frames_behind_header(elf.memory, index.address))
            )
    if not elf.sections and elf.machine in ("x86", "x86_64"):
        # The linker describes the whole PLT as one range, and no section says that it is one.
        ranges = [span for span in ranges if not _X86_PLT.match(elf.memory.read(span[0], 8))]
    if elf.machine_code == elf_file.EM_ARM:
        hints += _arm_hints(elf, ranges, [*symbols, *hints], modes)
    else:
        hints += [CodeHint(address, size, "unwind") for address, size in ranges]
    return sorted((h for h in hints if elf.memory.is_code(h.address)), key=lambda h: h.address)


def _starters(elf: ElfFile, fixups: list[Fixup]) -> Iterator[int]:
    """The functions that run when the program is loaded and unloaded."""
    yield from (elf.tags[tag] for tag in (_DT_INIT, _DT_FINI) if tag in elf.tags)
    arrays = {(elf.tags[at], elf.tags.get(size, 0)) for at, size in _ARRAY_TAGS if at in elf.tags}
    arrays |= {(s.address, s.size) for s in elf.sections if s.name in _ARRAY_SECTIONS}
    for start, size in sorted(arrays):
        for slot in range(start, start + len(elf.memory.read(start, size)), elf.bits // 8):
            index = bisect_right(fixups, slot, key=lambda fixup: fixup.address) - 1
            if index >= 0 and fixups[index].address == slot:
                yield fixups[index].target or 0
            else:
                yield elf.memory.word(slot)


def _arm_hints(
    elf: ElfFile, ranges: list[tuple[int, int]], known: list[Symbol | CodeHint], modes: list[Mode]
) -> Iterator[CodeHint]:
    """Equal neighbours are merged in .ARM.exidx, so its entries give starts but no sizes."""
    if index := elf.program(_PT_ARM_EXIDX):
        rows = elf.source.rows("unwind table", elf.order + "II", index.offset, index.file_size // 8)
        if rows and rows[-1][1] == 1:
            rows.pop()  # the linker's closing entry marks the end of the code
        for number, (word, _) in enumerate(rows):
            distance = (word & 0x3FFFFFFF) - (word & 0x40000000)
            ranges.append(((index.address + 8 * number + distance) & 0xFFFFFFFF, 0))
    stated = {k.address: k.thumb for k in known if isinstance(k, CodeHint) or k.kind == "function"}
    for pointer, size in ranges:
        address = pointer & ~1
        mode = bisect_right(modes, address, key=lambda mode: mode.address) - 1
        if address in stated:
            thumb = stated[address]
        elif mode >= 0 and modes[mode].holds != "data":
            thumb = modes[mode].holds == "thumb"
        else:
            thumb = bool(pointer & 3) or not _looks_like_arm(elf, address)
        yield CodeHint(address, size, "unwind", thumb)


def _looks_like_arm(elf: ElfFile, address: int) -> bool:
    """Most ARM instructions carry the condition "always", and few pairs of Thumb ones seem to."""
    words = [elf.memory.word(address + 4 * index) for index in range(8)]
    if words[0] & 0xFF00 == 0xB500:  # Thumb's push {..., lr}
        return False
    always = [word >> 28 == 0xE for word in words]
    returns = any(word & 0x0FFFFFFF == 0x012FFF1E for word in words)  # ARM's bx lr
    return all(always[:3]) or sum(always) >= 4 or (always[0] and returns)

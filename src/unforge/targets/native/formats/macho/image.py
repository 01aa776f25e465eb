"""A Mach-O file as an Image."""

import struct
from collections.abc import Iterator

from unforge.targets.native.formats.eh_frame import frame_ranges
from unforge.targets.native.formats.macho import file as macho_file
from unforge.targets.native.formats.macho import linkage
from unforge.targets.native.formats.macho.file import MachOFile
from unforge.targets.native.formats.macho.fixups import DyldFixup, dyld_fixups
from unforge.targets.native.formats.source import read_leb128
from unforge.targets.native.image import CodeHint, Fixup, Image, Import, Mode, Section, Symbol

_WEAK_REFERENCE, _TWO_LEVEL = 0x40, 0x80


def macho_image(macho: MachOFile, debug: MachOFile | None) -> Image:
    """`debug` is the dSYM that holds the symbols stripped from this file."""
    source = macho.source
    if macho.machine is None:
        raise source.unsupported_machine(macho.machine_name)
    if macho.kind == "object":
        raise source.unlinked()
    if macho.only_debug_information:
        raise source.debug_companion()
    if not macho.memory.segments:
        raise source.damaged("none of its segments can be loaded")
    sections, table = macho.mapped_sections, linkage.symbols(macho)
    symbols = _symbols(macho, sections, table, linkage.symbols(debug) if debug else [])
    own = {symbol.name: symbol.address for symbol in symbols if symbol.exported}
    fixups = [_fixup(fixup, own) for fixup in dyld_fixups(macho)]
    return Image(
        format="mach-o",
        machine=macho.machine,
        bits=macho.bits,
        endian=macho.endian,
        kind=macho.kind,
        base=macho.base,
        entry=macho.entry,
        segments=macho.memory.segments,
        sections=sections,
        libraries=macho.libraries,
        symbols=symbols,
        imports=[_import(macho, s) for s in table if s.type == linkage.N_UNDF and s.name],
        fixups=fixups,
        code_hints=_code_hints(macho, sections, fixups),
        issues=source.issues,
        modes=_modes(macho),
    )


def _symbols(
    macho: MachOFile,
    sections: list[Section],
    table: list[linkage.MachOSymbol],
    debug_table: list[linkage.MachOSymbol],
) -> list[Symbol]:
    code = [range(s.address, s.address + s.size) for s in sections if s.code]
    named = [(e.name, e.address, "export") for e in linkage.exports(macho) if e.address is not None]
    for symbols, origin in ((table, "symbol"), (debug_table, "debug-file")):
        named += [(s.name, s.value, origin) for s in symbols if s.type == linkage.N_SECT]
    found: dict[tuple[str, int], Symbol] = {}
    for name, address, origin in named:
        if name and not name.startswith(("ltmp", "l_", "L")) and macho.memory.segment_at(address):
            name, function = name.removeprefix("_"), any(address in span for span in code)
            symbol = Symbol(
                name, address, 0, "function" if function else "data", origin, origin == "export"
            )
            found.setdefault((name, address), symbol)
    return sorted(found.values(), key=lambda symbol: (symbol.address, symbol.name))


def _import(macho: MachOFile, symbol: linkage.MachOSymbol) -> Import:
    libraries, ordinal = macho.libraries, symbol.description >> 8
    known = macho.flags & _TWO_LEVEL and 0 < ordinal <= len(libraries)
    library = libraries[ordinal - 1] if known else None
    weak = bool(symbol.description & _WEAK_REFERENCE)
    return Import(symbol.name.removeprefix("_"), library, "unknown", weak)


def _fixup(fixup: DyldFixup, own: dict[str, int]) -> Fixup:
    if fixup.symbol is None:
        return Fixup(fixup.address, fixup.value)
    name = fixup.symbol.removeprefix("_")
    if name in own:  # a weak definition, which another file could replace
        return Fixup(fixup.address, (own[name] + fixup.value) % 2**64)
    return Fixup(fixup.address, None, name, fixup.value)


def _modes(macho: MachOFile) -> list[Mode]:
    offset, size = macho.command(macho_file.LC_DATA_IN_CODE, "II") or (0, 0)
    rows = macho.source.rows("table of data in code", "<IH2x", macho.start + offset, size // 8)
    marks = {
        macho.base + start + length: Mode(macho.base + start + length, "code")
        for start, length in rows
    }
    marks |= {macho.base + start: Mode(macho.base + start, "data") for start, _ in rows}
    return [marks[address] for address in sorted(marks) if macho.memory.is_code(address)]


def _code_hints(macho: MachOFile, sections: list[Section], fixups: list[Fixup]) -> list[CodeHint]:
    hints = [CodeHint(macho.entry or 0, 0, "entry")]
    hints += [CodeHint(start, 0, "initializer") for start in _initializers(macho, sections, fixups)]
    with macho.source.reading("table of function starts"):
        hints.extend(_function_starts(macho))
    with macho.source.reading("unwind table"):
        for section in sections:
            if section.name == "__eh_frame":
                ranges = frame_ranges(macho.memory, section.address, section.size)
                hints.extend(CodeHint(address, size, "unwind") for address, size in ranges)
            elif section.name == "__unwind_info":
                hints.extend(
                    _compact_unwind(macho, macho.memory.read(section.address, section.size))
                )
    code = [range(s.address, s.address + s.size) for s in sections if s.code]
    return sorted(
        (h for h in hints if any(h.address in span for span in code)), key=lambda h: h.address
    )


def _initializers(macho: MachOFile, sections: list[Section], fixups: list[Fixup]) -> Iterator[int]:
    for section in sections:
        if section.name in ("__mod_init_func", "__mod_term_func"):
            span = range(section.address, section.address + section.size)
            yield from (f.target for f in fixups if f.target and f.address in span)
        elif section.name == "__init_offsets":
            data = macho.memory.read(section.address, section.size)
            offsets = struct.unpack_from(f"<{len(data) // 4}I", data)
            yield from (macho.base + offset for offset in offsets)


def _function_starts(macho: MachOFile) -> Iterator[CodeHint]:
    offset, size = macho.command(macho_file.LC_FUNCTION_STARTS, "II") or (0, 0)
    data = macho.link_data("table of function starts", offset, size)
    position, address = 0, macho.base
    while position < len(data) and data[position]:
        step, position = read_leb128(data, position)
        address += step
        yield CodeHint(address, 0, "function-starts")


def _compact_unwind(macho: MachOFile, data: bytes) -> Iterator[CodeHint]:
    """Equal neighbours are merged, so entries give starts but no sizes."""
    index_at, pages = struct.unpack_from("<II", data, 20)
    for number in range(pages - 1):  # the last only marks the end
        first, page = struct.unpack_from("<II", data, index_at + 12 * number)
        kind, entries_at, count = struct.unpack_from("<IHH", data, page)
        for entry in range(count):
            if kind == 2:
                offset, encoding = struct.unpack_from("<II", data, page + entries_at + 8 * entry)
            else:
                (word,) = struct.unpack_from("<I", data, page + entries_at + 4 * entry)
                offset, encoding = first + (word & 0xFFFFFF), _encoding(data, page, word >> 24)
            if encoding:  # an entry with none marks where a function ends
                yield CodeHint(macho.base + offset, 0, "unwind")


def _encoding(data: bytes, page: int, number: int) -> int:
    common_at, common = struct.unpack_from("<II", data, 4)
    own_at = page + struct.unpack_from("<H", data, page + 8)[0] - 4 * common
    return int(
        struct.unpack_from("<I", data, (common_at if number < common else own_at) + 4 * number)[0]
    )

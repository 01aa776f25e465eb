"""A PE file as an Image."""

import re
from collections.abc import Iterator

from unforge.targets.native.formats.eh_frame import frame_ranges
from unforge.targets.native.formats.pe import file as pe_file
from unforge.targets.native.formats.pe import linkage
from unforge.targets.native.formats.pe.file import PeFile
from unforge.targets.native.formats.pe.pdb import PdbFile
from unforge.targets.native.formats.source import Damaged
from unforge.targets.native.image import CodeHint, Fixup, Image, Import, Symbol

_CHAINED = 4  # UNW_FLAG_CHAININFO
_STDCALL_OR_FASTCALL = re.compile(r"@?(\w+)@\d+")


def pe_image(pe: PeFile, pdb: PdbFile | None) -> Image:
    source = pe.source
    if pe.machine is None:
        raise source.unsupported_machine(pe.machine_name)
    if not any(segment.size for segment in pe.segments[1:]):
        raise source.damaged("none of its sections can be loaded")
    if pe.directory(pe_file.CLR)[0]:
        source.note("This is a .NET assembly. Its methods are CIL, which is not native code.")
    imported = linkage.imports(pe)
    fixups = {
        address: Fixup(address, pe.memory.word(address))
        for address, kind in linkage.base_relocations(pe)
        if kind == linkage.POINTER_TYPES[pe.bits] and pe.memory.segment_at(address)
    }
    mapped = [entry for entry in imported if pe.memory.segment_at(entry.slot)]
    fixups |= {entry.slot: Fixup(entry.slot, None, entry.name) for entry in mapped}
    return Image(
        format="pe",
        machine=pe.machine,
        bits=pe.bits,
        endian="little",
        kind=pe.kind,
        base=pe.base,
        entry=pe.entry,
        segments=pe.memory.segments,
        sections=pe.mapped_sections,
        libraries=list(dict.fromkeys(entry.library for entry in imported)),
        symbols=_symbols(pe, pdb),
        imports=[Import(entry.name, entry.library, "unknown") for entry in imported],
        fixups=[fixups[address] for address in sorted(fixups)],
        code_hints=_code_hints(pe),
        issues=source.issues,
    )


def _symbols(pe: PeFile, pdb: PdbFile | None) -> list[Symbol]:
    found: dict[tuple[str, int], Symbol] = {}

    def add(name: str, address: int, size: int, origin: str, function: bool) -> None:
        if not name or not pe.memory.segment_at(address):
            return
        code = pe.memory.is_code(address)
        for spelling in _spellings(name) if pe.machine == "x86" else [name]:
            kind = "data" if not code else "function" if function else "label"
            symbol = Symbol(spelling, address, size, kind, origin, origin == "export")  # type: ignore[arg-type]
            found.setdefault((spelling, address), symbol)

    def bare(name: str) -> str:
        return name.removeprefix("_") if pe.machine == "x86" else name

    publics, procedures = pdb.symbols(pe) if pdb else ([], [])
    sizes = {address: size for _, address, size in procedures}
    for export in linkage.exports(pe):
        if export.name and export.address:
            name = bare(export.name) if "@" in export.name else export.name
            add(name, export.address, sizes.get(export.address, 0), "export", True)
    for symbol in linkage.coff_symbols(pe):
        if symbol.address and not symbol.name.startswith((".", "$")):
            add(bare(symbol.name), symbol.address, 0, "symbol", symbol.function)
    for name, address, function in publics:
        add(bare(name), address, sizes.get(address, 0), "pdb", function or address in sizes)
    named = {address for _, address in found}
    for name, address, size in procedures:  # static functions have no public symbol
        if address not in named:
            add(name, address, size, "pdb", True)
    return sorted(found.values(), key=lambda symbol: (symbol.address, symbol.name))


def _spellings(name: str) -> list[str]:
    """`f@8` says how the function is called, and `f` is what a person will ask for."""
    match = _STDCALL_OR_FASTCALL.fullmatch(name)
    return [match[1], name] if match else [name]


def _code_hints(pe: PeFile) -> list[CodeHint]:
    hints = [CodeHint(pe.base + pe.entry_rva, 0, "entry")]
    for what, table in (
        ("TLS directory", _tls_callbacks),
        ("exception table", _unwind_ranges),
        ("unwind table", _mingw_frames),
    ):
        with pe.source.reading(what):
            hints.extend(table(pe))
    return sorted((h for h in hints if pe.memory.is_code(h.address)), key=lambda h: h.address)


def _tls_callbacks(pe: PeFile) -> Iterator[CodeHint]:
    step, directory = pe.bits // 8, pe.directory(pe_file.TLS)[0]
    array = pe.memory.word(directory + 3 * step) if directory else 0
    for slot in range(array, array + 256 * step if array else 0, step):
        if not (callback := pe.memory.word(slot)):
            return
        yield CodeHint(callback, 0, "initializer")


def _mingw_frames(pe: PeFile) -> Iterator[CodeHint]:
    for section in pe.sections:
        if section.name in (".eh_frame", ".eh_fram"):
            for address, size in frame_ranges(pe.memory, pe.base + section.rva, section.size):
                yield CodeHint(address, size, "unwind")


def _unwind_ranges(pe: PeFile) -> Iterator[CodeHint]:
    address, size = pe.directory(pe_file.EXCEPTIONS)
    if size and pe.machine == "x86_64":
        for start, end, unwind in pe.table("exception table", "3I", address, size // 12):
            if end > start:
                parent = _chain_head(pe, unwind)
                yield CodeHint(pe.base + start, end - start, "unwind", part_of=parent)
    elif size and pe.machine == "aarch64":
        head = None
        for start, word in pe.table("exception table", "2I", address, size // 8):
            if word & 3:  # packed into the entry; 2 marks a piece with no prologue of its own
                length = word >> 2 & 0x7FF
            else:
                length = pe.memory.unpack("I", pe.base + word)[0] & 0x3FFFF
            piece = word & 3 == 2
            yield CodeHint(pe.base + start, 4 * length, "unwind", part_of=head if piece else None)
            head = head if piece else pe.base + start


def _chain_head(pe: PeFile, unwind: int) -> int | None:
    """The function whose unwind information this entry continues, if it continues any."""
    head = None
    for _ in range(32):
        if unwind & 1:  # points straight at another entry
            parent = pe.base + unwind - 1
        else:
            flags, _, codes = pe.memory.unpack("3B", pe.base + unwind)
            if not flags >> 3 & _CHAINED:
                return head
            parent = pe.base + unwind + 4 + 2 * (codes + codes % 2)
        start, _, unwind = pe.memory.unpack("3I", parent)
        head = pe.base + start
    raise Damaged("a chain of entries does not end")

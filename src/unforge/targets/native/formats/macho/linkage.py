"""The symbols and exports of a Mach-O file."""

from collections.abc import Iterator
from typing import NamedTuple

from unforge.targets.native.formats.macho import file as macho_file
from unforge.targets.native.formats.macho.file import MachOFile
from unforge.targets.native.formats.source import Damaged, decode_name, name_in, read_leb128

N_UNDF, N_ABS, N_SECT = 0, 2, 0xE
_N_STAB, _N_PEXT, _N_EXT = 0xE0, 0x10, 1
_REEXPORT, _ABSOLUTE = 8, 2


class MachOSymbol(NamedTuple):
    position: int
    name: str
    value: int
    type: int
    external: bool
    section: int
    description: int


class MachOExport(NamedTuple):
    name: str
    address: int | None
    flags: int
    forwarder: str | None


def symbols(macho: MachOFile) -> list[MachOSymbol]:
    """Without the entries that are only for debuggers."""
    offset, count, names_at, names_size = macho.command(macho_file.LC_SYMTAB, "4I") or (0, 0, 0, 0)
    names = macho.link_data("string table", names_at, names_size)
    layout = macho.order + ("IBBHQ" if macho.bits == 64 else "IBBHI")
    found = []
    rows = macho.source.rows("symbol table", layout, macho.start + offset, count)
    for position, (name_at, kind, section, description, value) in enumerate(rows):
        if not kind & _N_STAB:
            name = name_in(names, name_at)
            if name is None:
                macho.source.note("Some names of the symbol table lie outside its string table.")
            external = kind & (_N_EXT | _N_PEXT) == _N_EXT
            found.append(
                MachOSymbol(position, name or "", value, kind & 0xE, external, section, description)
            )
    return found


def exports(macho: MachOFile) -> list[MachOExport]:
    place = macho.command(macho_file.LC_DYLD_EXPORTS_TRIE, "II")
    place = place or macho.command(macho_file.LC_DYLD_INFO, "32xII")
    if place is None:  # before macOS 10.6, and in object files, the symbol table is all there is
        defined = (s for s in symbols(macho) if s.external and s.type in (N_SECT, N_ABS))
        return [MachOExport(symbol.name, symbol.value, 0, None) for symbol in defined]
    found: list[MachOExport] = []
    with macho.source.reading("export trie"):
        found.extend(_walk_trie(macho, macho.link_data("export trie", *place)))
    return sorted(found, key=lambda export: export.name)


def _walk_trie(macho: MachOFile, trie: bytes) -> Iterator[MachOExport]:
    pending, seen = [(0, b"")] if trie else [], set()
    while pending:
        node, name = pending.pop()
        if node in seen or len(name) > 65536:
            raise Damaged("it has a cycle")
        seen.add(node)
        size, position = read_leb128(trie, node)
        if size:
            flags, following = read_leb128(trie, position)
            value, following = read_leb128(trie, following)
            if flags & _REEXPORT:
                forwarder = (
                    f"{macho.libraries[value - 1]}:{name_in(trie, following) or decode_name(name)}"
                )
                yield MachOExport(decode_name(name), None, flags, forwarder)
            else:
                address = value if flags & 3 == _ABSOLUTE else macho.base + value
                yield MachOExport(decode_name(name), address % 2**64, flags, None)
        position += size + 1
        for _ in range(trie[position - 1]):
            end = trie.find(b"\0", position)
            if end < 0:
                raise Damaged("a name in it does not end")
            label = trie[position:end]
            child, position = read_leb128(trie, end + 1)
            pending.append((child, name + label))

"""The layout of a Mach-O file."""

from collections.abc import Iterator
from functools import partial

from unforge.targets.native.formats.macho import file as macho_file
from unforge.targets.native.formats.macho import linkage
from unforge.targets.native.formats.macho.file import MachOFile
from unforge.targets.native.formats.macho.fixups import dyld_fixups
from unforge.targets.native.tables.layout.model import (
    Mitigation,
    RelocationRow,
    SectionRow,
    SegmentRow,
    SymbolRow,
    Tables,
    mitigation,
    permissions,
)

_SPECIAL_SECTIONS = {linkage.N_UNDF: "undefined", linkage.N_ABS: "absolute"}
_ALLOW_STACK_EXECUTION, _PIE = 0x20000, 0x200000
_WEAK = 0xC0  # as a reference or as a definition


def macho_tables(macho: MachOFile) -> Tables:
    return Tables(
        partial(_sections, macho),
        partial(_segments, macho),
        partial(_symbols, macho),
        partial(_relocations, macho),
        lambda: macho.libraries,
        lambda: list(_mitigations(macho)),
        macho.entry,
        next(iter(macho.texts(macho_file.LC_LOAD_DYLINKER)), None),
        tuple(macho.texts(macho_file.LC_RPATH)),
    )


def _permissions(protection: int) -> str:
    return permissions(protection & 1, protection & 2, protection & 4)


def _sections(macho: MachOFile) -> list[SectionRow]:
    protections = {header.name: header.protection for header in macho.headers}
    return [
        SectionRow(
            index,
            s.name,
            hex(s.address),
            s.size,
            macho.start + s.offset if s.in_file and s.offset else None,
            # An object file has one segment, with no name.
            _permissions(protections.get(s.segment, protections.get("", 0))),
            segment=s.segment,
        )
        for index, s in enumerate(macho.sections, 1)
    ]


def _segments(macho: MachOFile) -> list[SegmentRow]:
    return [
        SegmentRow(
            h.name,
            hex(h.address),
            h.size,
            macho.start + h.offset,
            h.file_size,
            _permissions(h.protection),
        )
        for h in macho.headers
    ]


def _symbols(macho: MachOFile) -> list[SymbolRow]:
    sections = dict(enumerate((section.name for section in macho.sections), 1))
    return [
        SymbolRow(
            "static",
            symbol.position,
            symbol.name,
            hex(symbol.value) if placed else None,
            "untyped",
            "local" if not symbol.external else "weak" if symbol.description & _WEAK else "global",
            sections.get(symbol.section) if placed else _SPECIAL_SECTIONS.get(symbol.type),
            None if placed else hex(symbol.value),
        )
        for symbol in linkage.symbols(macho)
        for placed in [symbol.type == linkage.N_SECT]
    ]


def _relocations(macho: MachOFile) -> list[RelocationRow]:
    if macho.kind == "object":
        macho.source.note("The relocations of a Mach-O object file are not read.")
    return [
        RelocationRow(hex(fixup.address), "bind", fixup.symbol, fixup.value)
        if fixup.symbol
        else RelocationRow(hex(fixup.address), "rebase", target=hex(fixup.value))
        for fixup in dyld_fixups(macho)
    ]


def _mitigations(macho: MachOFile) -> Iterator[Mitigation]:
    if macho.kind == "executable":
        yield mitigation("pie", bool(macho.flags & _PIE), "The MH_PIE flag.")
        protected = not macho.flags & _ALLOW_STACK_EXECUTION
        yield mitigation("nx", protected, "The MH_ALLOW_STACK_EXECUTION flag.")
    names = {symbol.name for symbol in linkage.symbols(macho)}
    canary = "___stack_chk_fail" in names if names else None
    yield mitigation("stack_canary", canary, "Whether it names __stack_chk_fail.")
    if macho.machine == "aarch64":
        signs = macho.slice_name == "arm64e"
        yield mitigation("pointer_authentication", signs, "Whether it is built for arm64e.")
    signed = macho.command(macho_file.LC_CODE_SIGNATURE) is not None
    yield mitigation("signature", signed, "Whether it has a signature. It was not checked.")

"""The layout of a PE file."""

from collections.abc import Iterator
from functools import partial

from unforge.targets.native.formats.pe import file as pe_file
from unforge.targets.native.formats.pe import linkage
from unforge.targets.native.formats.pe.file import PeFile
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

_RELOCATION_TYPES = {1: "HIGH", 2: "LOW", 3: "HIGHLOW", 4: "HIGHADJ", 10: "DIR64"}
_SPECIAL_SECTIONS = {0: "undefined", -1: "absolute"}
_RELOCS_STRIPPED = 1
_HIGH_ENTROPY_VA, _DYNAMIC_BASE, _NX_COMPAT, _NO_SEH, _GUARD_CF = 0x20, 0x40, 0x100, 0x400, 0x4000


def pe_tables(pe: PeFile) -> Tables:
    return Tables(
        partial(_sections, pe),
        partial(_segments, pe),
        partial(_symbols, pe),
        partial(_relocations, pe),
        lambda: list(dict.fromkeys(entry.library for entry in linkage.imports(pe))),
        lambda: list(_mitigations(pe)),
        pe.entry,
    )


def _sections(pe: PeFile) -> list[SectionRow]:
    return [
        SectionRow(
            index,
            s.name,
            hex(pe.base + s.rva),
            s.size,
            s.offset if s.file_size and s.offset else None,
            permissions(*(s.flags & bit for bit in (pe_file.READ, pe_file.WRITE, pe_file.EXECUTE))),
        )
        for index, s in enumerate(pe.sections, 1)
    ]


def _segments(pe: PeFile) -> list[SegmentRow]:
    """Windows maps the headers and then each section."""
    names = ["headers", *(section.name for section in pe.sections)]
    return [
        SegmentRow(
            name,
            hex(s.address),
            s.size,
            s.file_offset,
            s.file_size,
            permissions(s.readable, s.writable, s.executable),
        )
        for name, s in zip(names, pe.segments, strict=True)
    ]


def _symbols(pe: PeFile) -> list[SymbolRow]:
    sections = dict(enumerate((s.name for s in pe.sections), 1)) | _SPECIAL_SECTIONS
    return [
        SymbolRow(
            "static",
            symbol.position,
            symbol.name,
            None if symbol.address is None else hex(symbol.address),
            "function" if symbol.function else "untyped",
            "global" if symbol.external else "local",
            sections.get(symbol.section),
        )
        for symbol in linkage.coff_symbols(pe)
    ]


def _relocations(pe: PeFile) -> list[RelocationRow]:
    return [
        RelocationRow(
            hex(address),
            _RELOCATION_TYPES.get(kind, str(kind)),
            target=hex(pe.memory.word(address)) if kind == linkage.POINTER_TYPES[pe.bits] else None,
        )
        for address, kind in linkage.base_relocations(pe)
    ]


def _mitigations(pe: PeFile) -> Iterator[Mitigation]:
    flags = pe.dll_flags
    movable = bool(flags & _DYNAMIC_BASE) and not pe.flags & _RELOCS_STRIPPED
    yield mitigation("pie", movable, "The DYNAMIC_BASE flag, unless relocations were stripped.")
    if pe.bits == 64:
        wide = movable and bool(flags & _HIGH_ENTROPY_VA)
        yield mitigation("high_entropy_addresses", wide, "The HIGH_ENTROPY_VA flag.")
    yield mitigation("nx", bool(flags & _NX_COMPAT), "The NX_COMPAT flag.")
    if pe.load_config(60, 88) or "__stack_chk_fail" in {i.name for i in linkage.imports(pe)}:
        yield mitigation("stack_canary", True, "It has a security cookie, or imports the check.")
    else:
        yield mitigation("stack_canary", None, "It names no cookie, but MinGW's needs no name.")
    yield mitigation("control_flow_guard", bool(flags & _GUARD_CF), "The GUARD_CF flag.")
    if pe.machine == "x86":
        safe = bool(flags & _NO_SEH or pe.load_config(64, 96))
        yield mitigation("safe_seh", safe, "The NO_SEH flag, or a table of handlers.")
    signed = bool(pe.directory(pe_file.CERTIFICATES)[1])
    yield mitigation("signature", signed, "Whether a certificate is attached. It was not checked.")

"""What a program offers to other programs."""

from typing import Literal

import msgspec

from unforge.core.files import InputFile
from unforge.core.operation import operation
from unforge.evidence.context import Context
from unforge.evidence.coverage import Coverage
from unforge.evidence.sources import Source
from unforge.evidence.views.kinds import DEFAULT_LIMIT, Limit, Offset, ViewRequest, view_kind
from unforge.evidence.views.page import Page, PageRequest, page, selection
from unforge.targets.native.demangle import demangle
from unforge.targets.native.formats.companions import Headers
from unforge.targets.native.formats.elf import symbols as elf_symbols
from unforge.targets.native.formats.elf.file import ElfFile
from unforge.targets.native.formats.macho import linkage as macho_linkage
from unforge.targets.native.formats.macho.file import MachOFile
from unforge.targets.native.formats.pe import linkage as pe_linkage
from unforge.targets.native.formats.pe.file import PeFile
from unforge.targets.native.image import Format
from unforge.targets.native.program import Arch
from unforge.targets.native.tables.headers import ask_headers, format_of, rows_as_read

_MACHO_WEAK = 4
_MACHO_KINDS = {1: "thread-local", 2: "absolute"}


class Export(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    name: str | None  # as stored; None for a PE export that has only an ordinal
    address: str | None  # None for a forwarder, and where the file gives a `value` instead
    kind: str
    demangled: str | None = None
    value: str | None = None  # an absolute symbol's number, or a thread-local variable's offset
    size: int | None = None
    binding: str | None = None
    visibility: str | None = None
    version: str | None = None
    default_version: bool | None = None  # whether new programs link to it: @@ rather than @
    thumb: bool = False
    ordinal: int | None = None
    forwarder: str | None = None


class Exports(msgspec.Struct, frozen=True):
    format: Format
    exports: list[Export] | None
    issues: list[str]
    coverage: Coverage


@operation(group="native", default_tool=True, mcp_detail="summary")
def inspect_native_exports(context: Context, *, path: InputFile, arch: Arch = None) -> Exports:
    """List the exports of an ELF, PE or Mach-O file.

    Keeps every version, alias, ordinal and forwarder. Select with the view `native-exports`.

    Args:
        path: The program.
        arch: The slice of a universal file.
    """
    return ask_headers(context, path, arch, _exports)


class ExportsRequest(ViewRequest, frozen=True, kw_only=True):
    collection: Literal["exports", "issues"] = "exports"
    names: list[str] | None = None
    indices: list[Offset] | None = None
    fields: list[str] | None = None
    offset: Offset = 0
    limit: Limit = DEFAULT_LIMIT


@view_kind("native-exports", "inspect_native_exports")
def native_exports(context: Context, source: Source, request: ExportsRequest) -> Page:
    """Exports by exact name or by index, each with all its versions, or the table's issues."""
    selected = PageRequest(
        collection=request.collection,
        offset=request.offset,
        limit=request.limit,
        fields=request.fields,
        where=selection(name=request.names, source_index=request.indices),
    )
    return page(context, source, selected)


def _exports(headers: Headers) -> Exports:
    if isinstance(headers, ElfFile):
        found = _from_elf(headers)
    else:
        found = _from_pe(headers) if isinstance(headers, PeFile) else _from_macho(headers)
    rows, coverage = rows_as_read(found, headers.source.issues)
    return Exports(format_of(headers), rows, headers.source.issues, coverage)


def _from_elf(elf: ElfFile) -> list[Export]:
    if elf.only_debug_information:
        raise elf.source.debug_companion()
    if elf.kind == "object":
        symbols = elf_symbols.static_symbols(elf)
    else:
        symbols = elf_symbols.dynamic_symbols(elf)
    versions = elf_symbols.symbol_versions(elf, len(symbols))
    return [
        Export(
            symbol.name,
            None if address is None else hex(address),
            "absolute" if symbol.section == elf_symbols.SHN_ABS else symbol.type_name,
            demangle(symbol.name),
            value=hex(symbol.value) if address is None else None,
            size=symbol.size,
            binding=symbol.binding_name,
            visibility=symbol.visibility_name,
            version=version.name if version else None,
            default_version=version.default if version else None,
            thumb=address is not None and address != symbol.value,
        )
        for symbol, version in zip(symbols, versions, strict=True)
        if symbol.visible and symbol.name
        for address in [elf_symbols.address_of(elf, symbol)]
    ]


def _from_pe(pe: PeFile) -> list[Export]:
    return [
        Export(
            export.name,
            None if export.address is None else hex(export.address),
            _kind_at(pe, export.address),
            demangle(export.name or ""),
            ordinal=export.ordinal,
            forwarder=export.forwarder,
        )
        for export in pe_linkage.exports(pe)
    ]


def _from_macho(macho: MachOFile) -> list[Export]:
    if macho.only_debug_information:
        raise macho.source.debug_companion()
    rows = []
    for export in macho_linkage.exports(macho):
        kind = _MACHO_KINDS.get(export.flags & 3) or _kind_at(macho, export.address)
        number = None if export.address is None else hex(export.address)
        address, value = (None, number) if kind == "absolute" else (number, None)
        rows.append(
            Export(
                export.name,
                address,
                kind,
                demangle(export.name.removeprefix("_")),
                value,
                binding="weak" if export.flags & _MACHO_WEAK else "global",
                forwarder=export.forwarder,
            )
        )
    return rows


def _kind_at(headers: Headers, address: int | None) -> str:
    """These formats do not type their exports, so the section that holds one decides."""
    if address is None:
        return "forwarder"
    spans = (s for s in headers.mapped_sections if s.code)
    return "function" if any(0 <= address - s.address < s.size for s in spans) else "data"

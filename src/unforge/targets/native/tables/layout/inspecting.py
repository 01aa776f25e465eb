"""How a program's file is laid out, linked and hardened."""

from collections.abc import Callable
from functools import partial

import msgspec

from unforge.core.errors import UnforgeError
from unforge.core.files import InputFile
from unforge.core.operation import operation
from unforge.evidence.context import Context
from unforge.evidence.coverage import COMPLETE, Coverage
from unforge.targets.native.formats.companions import Headers
from unforge.targets.native.formats.elf.file import ElfFile
from unforge.targets.native.formats.pe.file import PeFile
from unforge.targets.native.image import Format
from unforge.targets.native.program import Arch, ProgramRef, native_profile, program_ref
from unforge.targets.native.tables.headers import ask_headers, format_of, rows_as_read
from unforge.targets.native.tables.layout import model


class Layout(msgspec.Struct, frozen=True, kw_only=True):
    format: Format
    machine: str
    kind: str
    entry: str | None
    interpreter: str | None
    library_paths: list[str]
    libraries: list[str] | None
    mitigations: list[model.Mitigation] | None
    sections: list[model.SectionRow] | None
    segments: list[model.SegmentRow] | None
    symbols: list[model.SymbolRow] | None
    relocations: list[model.RelocationRow] | None
    got: list[model.SlotRow] | None  # or the IAT, or Mach-O's symbol pointers
    plt: list[model.StubRow] | None  # or import thunks, or Mach-O's stubs
    issues: list[str]
    availability: dict[str, Coverage]


@operation(group="native", profile=native_profile, default_tool=True, mcp_detail="summary")
def inspect_binary_layout(context: Context, *, path: InputFile, arch: Arch = None) -> Layout:
    """Read sections, segments, symbols, relocations and mitigations.

    With libraries, GOT and PLT, for ELF, PE and Mach-O. Mitigations are inferences.

    Args:
        path: The program.
        arch: The slice of a universal file.
    """
    ref = program_ref(context, path, arch, None)
    return ask_headers(context, path, arch, partial(_layout, ref))


def _layout(ref: ProgramRef, headers: Headers) -> Layout:
    tables, source = _tables(headers), headers.source
    in_headers, availability = list(source.issues), dict[str, Coverage]()

    def read[T](facet: str, reader: Callable[[], list[T]]) -> list[T] | None:
        earlier, source.issues = source.issues, list(in_headers)
        try:
            rows, availability[facet] = rows_as_read(reader(), source.issues)
        except UnforgeError as error:
            rows, availability[facet] = None, Coverage("unavailable", error.message, error.code)
        source.issues = list(dict.fromkeys([*earlier, *source.issues]))
        return rows

    def from_program[T](reader: Callable[[ProgramRef], list[T]]) -> list[T]:
        for issue in ref.load().image.issues:
            source.note(issue)
        return reader(ref)

    got = read("got", partial(from_program, _slots))
    plt = read("plt", partial(from_program, _stubs))
    if not headers.sections:
        doubt = ["With no section headers to bound the table, entries may be missing."]
        if availability["got"] == COMPLETE:
            got, availability["got"] = rows_as_read(got or [], doubt)
        if availability["plt"] == COMPLETE:
            plt, availability["plt"] = rows_as_read(plt or [], doubt)
    return Layout(
        format=format_of(headers),
        machine=headers.machine_name,
        kind=headers.kind,
        entry=None if tables.entry is None else hex(tables.entry),
        interpreter=tables.interpreter,
        library_paths=list(tables.library_paths),
        libraries=read("libraries", tables.libraries),
        # Off is inferred from what is absent, and in a damaged file it may only be unreadable.
        mitigations=read("mitigations", lambda: _doubted(tables.mitigations(), source.issues)),
        sections=read("sections", tables.sections),
        segments=read("segments", tables.segments),
        symbols=read("symbols", tables.symbols),
        relocations=read("relocations", tables.relocations),
        got=got,
        plt=plt,
        issues=source.issues,
        availability=availability,
    )


def _tables(headers: Headers) -> model.Tables:
    from unforge.targets.native.tables.layout import elf, macho, pe

    if isinstance(headers, ElfFile):
        return elf.elf_tables(headers)
    return pe.pe_tables(headers) if isinstance(headers, PeFile) else macho.macho_tables(headers)


def _doubted(found: list[model.Mitigation], issues: list[str]) -> list[model.Mitigation]:
    unknown = "There is no sign of it, but the file is damaged or packed."
    return [
        model.mitigation(each.name, None, unknown) if issues and each.state == "off" else each
        for each in found
    ]


def _hex(address: int | None) -> str | None:
    return None if address is None else hex(address)


def _slots(ref: ProgramRef) -> list[model.SlotRow]:
    program = ref.load()
    return [
        model.SlotRow(
            hex(fixup.address),
            fixup.import_name or (program.name_at(fixup.target) if fixup.target else None),
            _hex(fixup.target),
        )
        for fixup in program.image.fixups
        if program.memory.is_slot(fixup.address)
    ]


def _stubs(ref: ProgramRef) -> list[model.StubRow]:
    program = ref.load()
    return [
        model.StubRow(hex(stub.address), stub.name, _hex(stub.slot), _hex(stub.target))
        for address in program.stub_addresses
        if (passage := program.passage_at(address)) and passage[2] is not None  # not a veneer
        if (stub := program.stub_at(address))
    ]

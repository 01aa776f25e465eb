"""What a binary is, at a glance."""

from functools import partial
from pathlib import Path

import msgspec

from unforge.core.files import InputFile
from unforge.core.operation import operation
from unforge.evidence.context import Context
from unforge.evidence.coverage import Coverage, coverage_given
from unforge.targets.native.formats.macho.file import is_mach_o, slices_of
from unforge.targets.native.formats.source import Damaged, open_source
from unforge.targets.native.program import (
    INDEX_SECONDS,
    INDEX_WORKER,
    Arch,
    Base,
    Program,
    ask_index,
    native_profile,
    program_ref,
)


class Counts(msgspec.Struct, frozen=True):
    functions: int | None
    named_functions: int | None
    imports: int
    exports: int  # names with an address in this file; inspect_native_exports has every version
    symbols: int
    sections: int
    segments: int


class Overview(msgspec.Struct, frozen=True, kw_only=True):
    format: str
    machine: str | None = None
    bits: int | None = None
    endian: str | None = None
    kind: str | None = None
    sha256: str
    size: int
    base: str | None = None
    entry: str | None = None
    slices: list[str]  # of a universal file
    libraries: list[str] | None = None
    counts: Counts | None = None
    coverage: Coverage


@operation(group="native", profile=native_profile, default_tool=True)
def inspect_binary(
    context: Context, *, path: InputFile, arch: Arch = None, base: Base = None
) -> Overview:
    """Say what a binary is: format, machine, hash, entry, libraries, counts.

    Args:
        path: An ELF, PE or Mach-O file, or raw firmware.
        arch: The slice of a universal file, or the machine of raw firmware.
        base: The load address of raw firmware.
    """
    ref = program_ref(context, path, arch, base)
    slices = context.run_in_worker(INDEX_WORKER, partial(_slices, path.path), INDEX_SECONDS)
    if len(slices) > 1 and arch is None:
        context.draft.format = "mach-o"
        reason = "This is a universal file. Choose one of its slices with `arch`."
        return Overview(
            format="mach-o",
            sha256=path.sha256,
            size=path.size,
            slices=slices,
            coverage=Coverage("partial", reason),
        )
    return ask_index(context, ref, _overview, path.size, slices)


def _slices(path: Path) -> list[str]:
    with open_source(path) as source:
        try:
            return list(slices_of(source)) if is_mach_o(source) else []
        except Damaged as damage:
            raise source.damaged(str(damage)) from None


def _overview(program: Program, size: int, slices: list[str]) -> Overview:
    image, functions = program.image, program.procedures
    named = sum(program.name_at(each.address) is not None for each in functions)
    return Overview(
        format=image.format,
        machine=image.machine,
        bits=image.bits,
        endian=image.endian,
        kind=image.kind,
        sha256=program.ref.sha256,
        size=size,
        base=hex(image.base),
        entry=None if image.entry is None else hex(image.entry),
        slices=slices,
        libraries=image.libraries,
        counts=Counts(
            functions=None if program.code_is_lost else len(functions),
            named_functions=None if program.code_is_lost else named,
            imports=len(image.imports),
            exports=sum(symbol.exported for symbol in image.symbols),
            symbols=len(image.symbols),
            sections=len(image.sections),
            segments=len(image.segments),
        ),
        coverage=coverage_given(program.index_issues),
    )

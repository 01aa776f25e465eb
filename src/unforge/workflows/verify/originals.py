"""What the original's file says of a function, beside its code."""

import re
from functools import lru_cache

from elftools.elf.elffile import ELFFile

from unforge.targets.native.code.model import Procedure
from unforge.targets.native.debugtypes.sections import open_debug_info
from unforge.targets.native.debugtypes.units import DebugInfo, Unit
from unforge.targets.native.formats import debug_file
from unforge.targets.native.program import Program
from unforge.workflows.verify.building.debuginfo import TypeReader
from unforge.workflows.verify.building.names import is_clone
from unforge.workflows.verify.datatypes import Type
from unforge.workflows.verify.platforms import Platform

_LARGEST_UNIT = 4 << 20  # reading a larger one takes longer than the check


@lru_cache(maxsize=4)
def platform_of(program: Program) -> Platform:
    with program.ref.path.open("rb") as stream:
        return Platform.of(program.image, stream.read(64))


@lru_cache(maxsize=4)
def _comments(program: Program) -> list[bytes]:
    if program.image.format != "elf":
        return []
    try:
        with program.ref.path.open("rb") as stream:
            section = ELFFile(stream).get_section_by_name(".comment")
            return [entry for entry in (section.data() if section else b"").split(b"\0") if entry]
    except Exception:  # pyelftools raises anything at all on damaged input
        return []


def producer(program: Program) -> str | None:
    """gcc or clang, where an ELF file's comment tells. Start-up code is gcc's either way."""
    entries = _comments(program)
    if any(b"clang" in entry for entry in entries):
        return "clang"
    return "gcc" if entries and all(e.startswith((b"GCC", b"Linker")) for e in entries) else None


def was_built_by(program: Program, compiler: str) -> bool:
    """Whether this very version of clang, named as "clang 14.0.6", is the only one in the file."""
    versions = {
        v for entry in _comments(program) for v in re.findall(rb"clang version ([\w.]+)", entry)
    }
    return [f"clang {version.decode()}" for version in versions] == [compiler]


@lru_cache(maxsize=4)
def _debug_info(program: Program) -> DebugInfo | None:
    path = debug_file(program.ref.path, program.ref.options)
    return open_debug_info(path, program) if path else None


def debug_unit(program: Program, address: int) -> Unit | None:
    """The DWARF unit that describes the code here. Raises anything at all on damaged input."""
    debug = _debug_info(program)
    found = debug and debug.unit_holding(address)
    if not debug or not found or found[1] > _LARGEST_UNIT:
        return None
    unit = debug.unit(found[0])
    return unit if unit.describes_types else None


def debug_signature(
    program: Program, procedure: Procedure, callee: str | None = None
) -> Type | None:
    """From DWARF: the function's signature, or that of a function that its unit declares."""
    try:
        unit = debug_unit(program, procedure.address)
        if not unit or (callee is None and is_clone(procedure.name)):
            return None
        entry = unit.function_named(callee) if callee else unit.function_at(procedure.address)
        return TypeReader(platform_of(program)).type_of(entry.die) if entry else None
    except Exception:  # as above; the callers' use then decides
        return None

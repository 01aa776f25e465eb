"""The text that a program carries."""

import mmap
from typing import Annotated

import msgspec

from unforge.core.files import InputFile
from unforge.core.operation import operation
from unforge.core.patterns import text_matcher
from unforge.evidence.context import Context
from unforge.evidence.coverage import Coverage, coverage_given
from unforge.targets.native import formats
from unforge.targets.native.program import (
    Arch,
    Base,
    Program,
    ask_index,
    native_profile,
    program_ref,
)


class StringRow(msgspec.Struct, frozen=True, gc=False):
    address: str | None  # None in a part of the file that is not loaded
    file_offset: str
    section: str | None
    encoding: str
    value: str


class Strings(msgspec.Struct, frozen=True):
    total: int  # before the search
    strings: list[StringRow]
    coverage: Coverage


@operation(group="native", profile=native_profile, default_tool=True)
def list_strings(
    context: Context,
    *,
    path: InputFile,
    query: str | None = None,
    pattern: bool = False,
    case_sensitive: bool = False,
    min_length: Annotated[int, msgspec.Meta(ge=2, le=1000)] = 4,
    arch: Arch = None,
    base: Base = None,
) -> Strings:
    """List or search a program's ASCII, UTF-8 and UTF-16 strings.

    Args:
        path: The program.
        query: Text in the string.
        pattern: The query is a regular expression.
        case_sensitive: Match case.
        min_length: The fewest characters.
        arch: The slice of a universal file, or the machine of raw firmware.
        base: The load address of raw firmware.
    """
    context.draft.limitations.append(
        "Strings are runs of printable bytes, so some are chance. UTF-16 in a script other than"
        " Latin, Greek, Cyrillic, Hebrew or Arabic is found only when the query is in that script."
    )
    ref = program_ref(context, path, arch, base)
    return ask_index(context, ref, _strings, query, pattern, case_sensitive, min_length)


def _strings(
    program: Program, query: str | None, pattern: bool, case_sensitive: bool, shortest: int
) -> Strings:
    from unforge.targets.native.tables.text_runs import text_runs

    matches = text_matcher(query or "", pattern=pattern, case_sensitive=case_sensitive)
    image, start, length = program.image, 0, None
    if image.format == "mach-o":
        with formats.open_headers(program.ref.path, program.ref.options) as headers:
            start, length = getattr(headers, "start", 0), getattr(headers, "length", None)
    with program.ref.path.open("rb") as stream:
        whole = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    runs = text_runs(whole[start:][:length], shortest, image.endian, query or "")
    rows = []
    for run in runs:
        if not query or matches(run.text):
            offset = start + run.offset
            holders = (s for s in image.segments if 0 <= offset - s.file_offset < s.file_size)
            address = next((s.address + offset - s.file_offset for s in holders), None)
            section = None if address is None else program.memory.section_at(address)
            place = None if address is None else hex(address)
            name = section.name if section else None
            rows.append(StringRow(place, hex(offset), name, run.encoding, run.text))
    return Strings(len(runs), rows, coverage_given(image.issues))

"""Opening the DWARF of an ELF, PE or Mach-O file."""

import inspect
import io
from pathlib import Path
from typing import Any

from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.elf.elffile import ELFFile

from unforge.targets.native.debugtypes.units import DebugInfo
from unforge.targets.native.formats import open_headers
from unforge.targets.native.formats.macho.file import MachOFile
from unforge.targets.native.formats.pe.file import PeFile
from unforge.targets.native.image import LoadOptions
from unforge.targets.native.program import Program

_MACH_O_NAME_LENGTH = 14  # after the two underscores


def open_debug_info(path: Path, program: Program) -> DebugInfo:
    image = program.image
    if image.format == "elf":
        with path.open("rb") as stream:
            return DebugInfo(ELFFile(stream).get_dwarf_info(follow_links=False))
    sections = _debug_sections(path, program.ref.options)
    arguments: dict[str, Any] = {}
    for parameter in list(inspect.signature(DWARFInfo).parameters)[1:]:
        name = parameter.removesuffix("_sec")
        data = sections.get(name) or sections.get(name[:_MACH_O_NAME_LENGTH])
        buffer = io.BytesIO(data or b"")
        arguments[parameter] = (
            data and DebugSectionDescriptor(buffer, name, 0, len(data), 0)
        ) or None
    configuration = DwarfConfig(image.endian == "little", image.machine, image.bits // 8)
    return DebugInfo(DWARFInfo(configuration, **arguments))


def _debug_sections(path: Path, options: LoadOptions) -> dict[str, bytes]:
    with open_headers(path, options) as headers:
        places = {}
        if isinstance(headers, PeFile):
            places = {s.name: (s.offset, min(s.size, s.file_size)) for s in headers.sections}
        elif isinstance(headers, MachOFile):
            places = {s.name: (headers.start + s.offset, s.size) for s in headers.sections}
        return {
            name.lstrip("._"): headers.source.read(*place)
            for name, place in places.items()
            if name.startswith((".debug_", "__debug_"))
        }

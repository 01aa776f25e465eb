"""Opening the DWARF of an ELF, PE or Mach-O file."""

import inspect
import io
from pathlib import Path
from typing import Any

from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.elf.elffile import ELFFile

from unforge.targets.native.debugtypes.units import DebugInfo
from unforge.targets.native.image import Image

_MACH_O_NAME_LENGTH = 14  # after the two underscores


def open_debug_info(path: Path, image: Image) -> DebugInfo:
    if image.format == "elf":
        with path.open("rb") as stream:
            return DebugInfo(ELFFile(stream).get_dwarf_info(follow_links=False))
    sections = _pe_sections(path) if image.format == "pe" else _mach_o_sections(path, image)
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


def _pe_sections(path: Path) -> dict[str, bytes]:
    import lief

    binary = lief.PE.parse(path)
    sections = {}
    for section in binary.sections if binary else ():
        name = str(section.coff_string.string if section.coff_string else section.name)
        if name.startswith(".debug_"):
            sections[name[1:]] = bytes(section.content[: section.virtual_size])
    return sections


def _mach_o_sections(path: Path, image: Image) -> dict[str, bytes]:
    import lief

    slices = lief.MachO.parse(str(path), lief.MachO.ParserConfig.quick)
    wanted = {"x86_64": "X86_64", "aarch64": "ARM64"}.get(image.machine)
    return {
        str(section.name)[2:]: bytes(section.content)
        for binary in slices or ()
        if binary.header.cpu_type.name == wanted
        for section in binary.sections
        if section.segment_name == "__DWARF"
    }

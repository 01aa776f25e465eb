"""Sections and exports as readelf and LLVM's tools print them."""

import re
import subprocess
from pathlib import Path

type SectionRow = tuple[str, int, int, int]  # name, address, size, file offset
# Name, address, and what the format adds: ELF's size, version and @@, or PE's ordinal.
type ExportRow = tuple[str | None, int | None, tuple[object, ...]]

_ELF_SECTION = re.compile(r"^  \[ *\d+\] (.*)\n +.*? ([0-9a-f]{8,16}) (\w+) (\w+) ", re.MULTILINE)
_ELF_EXPORT = re.compile(
    r"^ *\d+: (\w+) +(\w+) (?:\w+|<[^>]*>: \d+) +(?:GLOBAL|WEAK|UNIQUE|<OS specific>: 10) +"
    r"(?:DEFAULT|PROTECTED)(?: +\[[^\]]*\])* +(?!UND)\w+ ([^@\s]+)(?:(@@?)(\S+))?",
    re.MULTILINE,
)


def _printed(*command: object) -> str:
    ran = subprocess.run([str(part) for part in command], capture_output=True, check=True)
    return ran.stdout.decode("utf-8", "backslashreplace")


def _records(text: str, kind: str) -> list[dict[str, str]]:
    bodies = re.findall(rf"^( *){kind} \{{\n(.*?)^\1\}}", text, re.MULTILINE | re.DOTALL)
    field = re.compile(r"^ *(\w+): ?(.*?)(?: \([0-9A-F ]+\))?$", re.MULTILINE)
    return [dict(field.findall(body)) for _, body in bodies]


def elf_sections(path: Path) -> list[SectionRow]:
    rows = _ELF_SECTION.findall(_printed("readelf", "-WSt", path))
    return [(name, int(at, 16), int(size, 16), int(offset, 16)) for name, at, offset, size in rows]


def elf_exports(path: Path) -> list[ExportRow]:
    rows = _ELF_EXPORT.findall(_printed("readelf", "-W", "--dyn-syms", path))
    return [
        (name, int(at, 16), (int(size, 0), version or None, sign == "@@"))
        for at, size, name, sign, version in rows
    ]


def _image_base(path: Path) -> int:
    headers = _printed("llvm-readobj", "--file-headers", path)
    return int(_records(headers, "ImageOptionalHeader")[0]["ImageBase"], 16)


def pe_sections(path: Path) -> list[SectionRow]:
    base = _image_base(path)
    return [
        (
            row["Name"],
            base + int(row["VirtualAddress"], 16),
            int(row["VirtualSize"], 16),
            int(row["PointerToRawData"], 16),
        )
        for row in _records(_printed("llvm-readobj", "--sections", path), "Section")
    ]


def pe_exports(path: Path) -> list[ExportRow]:
    """A forwarder has no address. llvm-readobj 14 prints that of its text, so it is told apart."""
    base = _image_base(path)
    tables = _printed("llvm-objdump", "-p", path)
    forwarded = re.findall(r"^ +(\d+) .*\(forwarded to ", tables, re.MULTILINE)
    return [
        (row["Name"] or None, None if ordinal in forwarded else base + rva, (int(ordinal),))
        for row in _records(_printed("llvm-readobj", "--coff-exports", path), "Export")
        for ordinal, rva in [(row["Ordinal"], int(row.get("RVA", "1"), 16))]
        if rva
    ]


def macho_sections(path: Path) -> list[SectionRow]:
    return [
        (row["Name"], int(row["Address"], 16), int(row["Size"], 16), int(row["Offset"]))
        for row in _records(_printed("llvm-readobj", "--sections", path), "Section")
    ]


def macho_exports(path: Path) -> list[ExportRow]:
    """llvm-readobj does not read the export trie; llvm-objdump does."""
    trie = _printed("llvm-objdump", "--macho", "--exports-trie", path)
    rows = re.findall(r"^(?:0x(\w+)|\[re-export\]) +(\S+)", trie, re.MULTILINE)
    return [(name, int(address, 16) if address else None, ()) for address, name in rows]

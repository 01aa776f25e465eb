"""A program as its file describes it, in the same terms for every format.

Addresses are link-time virtual addresses. A Thumb address has its low bit clear.
"""

from typing import Literal

import msgspec

type Format = Literal["elf", "pe", "mach-o", "raw"]
type Machine = Literal[
    "x86_64", "x86", "aarch64", "arm", "mips", "mips64", "ppc", "ppc64", "riscv32", "riscv64"
]


class _Row(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Large programs have hundreds of thousands of these, so they are compact."""


class Segment(_Row, frozen=True):
    address: int
    size: int
    file_offset: int  # in the whole file, for a slice of a universal file too
    file_size: int  # the rest of `size` reads as zeros
    readable: bool
    writable: bool
    executable: bool


class Section(_Row, frozen=True):
    name: str
    address: int
    size: int
    code: bool
    constant: bool  # never written once the program is loaded, so RELRO counts


class Symbol(_Row, frozen=True):
    """A name that the file gives to one of its own addresses."""

    name: str  # as the linker knows it, without the underscore that Mach-O and x86 PE add
    address: int
    size: int  # 0 where the format gives none
    kind: Literal["function", "data", "label"]
    origin: str  # "symbol", "export", "debug-file", "pdb" or "go"
    exported: bool = False
    thumb: bool = False


class Import(_Row, frozen=True):
    name: str
    library: str | None
    kind: Literal["function", "data", "unknown"]
    weak: bool = False


class Fixup(_Row, frozen=True):
    """A pointer that the loader fills in or moves: a GOT or IAT slot, or a pointer in data."""

    address: int
    target: int | None  # the value it holds, when that lies in this file (own exports included)
    import_name: str | None = None  # otherwise, the import whose address it holds
    addend: int = 0  # added to the import's address
    # Only a "pointer" has a target. A "resolver" slot holds whatever the IFUNC at `addend` picks
    # at load time, and `import_name` is that IFUNC's name if known. A "thread-local" slot holds
    # the module number or offset of the variable `import_name`, or of one of this file's own.
    kind: Literal["pointer", "resolver", "thread-local"] = "pointer"


class CopiedImport(_Row, frozen=True):
    """Another library's variable, which the loader copies into this executable."""

    address: int
    size: int
    name: str


class Mode(_Row, frozen=True):
    """From `address` to the next mode, a code section holds this. Most files do not say."""

    address: int
    holds: Literal["code", "thumb", "data"]


class CodeHint(_Row, frozen=True):
    """A place where a table of the file says that a function starts."""

    address: int
    size: int  # 0 where the table gives none
    origin: str  # "unwind", "entry", "initializer", "function-starts" and the like
    thumb: bool = False  # ARM's unwind table does not tell, so there it is inferred
    part_of: int | None = None  # set where this is no function, but a piece of the one named


class Image(msgspec.Struct, frozen=True, kw_only=True):
    format: Format
    machine: Machine
    bits: Literal[32, 64]
    endian: Literal["little", "big"]
    kind: Literal["executable", "library", "object", "firmware"]
    base: int
    entry: int | None
    segments: list[Segment]
    sections: list[Section]  # those that are mapped; empty without section headers
    libraries: list[str]
    symbols: list[Symbol]
    imports: list[Import]
    fixups: list[Fixup]  # in address order
    code_hints: list[CodeHint]
    issues: list[str]  # what was damaged or could not be read
    copied_imports: list[CopiedImport] = []
    modes: list[Mode] = []  # in address order
    global_pointer: int | None = None  # the GOT on x86 and ARM, or the value of gp or the TOC


class LoadOptions(msgspec.Struct, frozen=True):
    arch: str | None = None  # the slice of a universal file, or the machine of raw firmware
    base: int | None = None  # where raw firmware is loaded

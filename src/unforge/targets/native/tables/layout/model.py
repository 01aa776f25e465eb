"""The rows of a layout, in the same terms for every format."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec


class _Row(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A field that the format does not have is left out."""


class SectionRow(_Row, frozen=True):
    index: int  # as the format counts: ELF from 0, the others from 1
    name: str
    address: str | None  # None where it is not loaded
    size: int
    file_offset: int | None  # None where it takes no room in the file
    permissions: str
    type: str | None = None
    segment: str | None = None


class SegmentRow(_Row, frozen=True):
    name: str  # in an ELF file, its type
    address: str
    size: int
    file_offset: int
    file_size: int
    permissions: str


class SymbolRow(_Row, frozen=True):
    table: str
    index: int
    name: str
    address: str | None
    kind: str
    binding: str
    section: str | None  # its name, or "undefined", "absolute" or "common"
    value: str | None = None  # where that is no address
    size: int | None = None
    visibility: str | None = None
    version: str | None = None


class RelocationRow(_Row, frozen=True):
    address: str  # in an object file, the offset in `section`
    type: str
    symbol: str | None = None
    addend: int | None = None
    target: str | None = None
    section: str | None = None


class SlotRow(_Row, frozen=True):
    address: str
    name: str | None
    target: str | None = None  # where that lies in this file


class StubRow(_Row, frozen=True):
    address: str
    name: str
    slot: str | None = None
    target: str | None = None


class Mitigation(_Row, frozen=True):
    name: str
    state: str | None  # None where the file does not tell
    basis: str
    confidence: str  # always "inferred": a flag or a name shows what the build asked for


def mitigation(name: str, state: bool | str | None, basis: str) -> Mitigation:
    word = ("on" if state else "off") if isinstance(state, bool) else state
    return Mitigation(name, word, basis, "inferred")


class Tables(NamedTuple):
    """One format's readers. Each runs alone, so that its damage is charged to its own table."""

    sections: Callable[[], list[SectionRow]]
    segments: Callable[[], list[SegmentRow]]
    symbols: Callable[[], list[SymbolRow]]
    relocations: Callable[[], list[RelocationRow]]
    libraries: Callable[[], list[str]]
    mitigations: Callable[[], list[Mitigation]]
    entry: int | None
    interpreter: str | None = None
    library_paths: tuple[str, ...] = ()


def permissions(*access: object) -> str:
    """From whether it may be read, written and executed."""
    return "".join(letter if given else "-" for letter, given in zip("rwx", access, strict=True))

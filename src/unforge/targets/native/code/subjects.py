"""Turning an address, a name or a piece of text into the places that it stands for."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import msgspec

from unforge.core.addresses import address_or_none
from unforge.core.errors import UnforgeError
from unforge.targets.native.code.lookup import addresses_named, ambiguous, unknown_name

if TYPE_CHECKING:
    from unforge.targets.native.program import Program

MOST_STRINGS = 500
_LOOK_BACK = 4096  # for the start of a string that holds the text
_GO_OR_RUST = (b"\xff Go buildinf:", b"/rustc/")
_LONGEST_LEAD = 256  # of a Go or Rust string, before the text
_TEXT_BEFORE = {
    "utf-8": re.compile(rb"[\t\n\r\x1b\x20-\x7e\x80-\xf4]*"),
    "utf-16-le": re.compile(rb"(?:\0[\t\n\r\x20-\x7e\xa0-\xff])*"),
}


class Subject(msgspec.Struct, frozen=True):
    """A reference to any address of this range is a reference to the subject."""

    address: int
    size: int
    kind: Literal["function", "code", "data", "string", "import"]
    name: str | None = None
    text: str | None = None
    unterminated: bool = False  # the string starts somewhere in the range, and only its users know


def locate(program: "Program", wanted: str) -> int:
    """The one address that a name or a hex number stands for."""
    found = _addresses(program, wanted.strip()) or _import_slots(program, wanted.strip())[:1]
    if len(found) > 1:
        raise ambiguous(program, wanted, found)
    if not found:
        raise unknown_name(wanted, _all_names(program), "function or variable")
    _require_mapped(program, found[0])
    return found[0]


def subjects(program: "Program", wanted: str) -> list[Subject]:
    """Names come before text. Double quotes force text."""
    if len(wanted) > 2 and wanted[0] == wanted[-1] == '"':
        return _strings_or_error(program, wanted[1:-1], [])
    if found := _addresses(program, wanted):
        return [_subject_at(program, address) for address in found]
    if slots := _import_slots(program, wanted):
        return [Subject(slot, 1, "import", wanted) for slot in slots]
    return _strings_or_error(program, wanted, _all_names(program))


def _addresses(program: "Program", wanted: str) -> list[int]:
    number = address_or_none(wanted)
    if number is not None and wanted[:2].lower() == "0x":
        return [number]
    if found := addresses_named(program, wanted, functions_only=False):
        return found
    if (address := program.address_of(wanted)) is not None:
        return [address]
    # "404" and "face" are likelier to be text than addresses.
    plausible = number is not None and len(wanted) > 3 and not wanted.isalpha()
    return (
        [number] if number is not None and plausible and program.memory.segment_at(number) else []
    )


def _import_slots(program: "Program", name: str) -> list[int]:
    slots = [fixup.address for fixup in program.image.fixups if fixup.import_name == name]
    return sorted(slots, key=lambda slot: not program.memory.is_slot(slot))


def _subject_at(program: "Program", address: int) -> Subject:
    _require_mapped(program, address)
    if stub := program.stub_at(address):
        if stub.target is not None:
            return Subject(stub.target, 1, "function", stub.name)
        return Subject(stub.slot or address, 1, "import", stub.name)
    if procedure := program.procedure_at(address):
        if address in (procedure.address, procedure.address + procedure.thumb):
            return Subject(procedure.address, 1, "function", procedure.name)
        return Subject(address, 1, "code")
    fixup = program.fixup_at(address)
    if fixup and fixup.import_name and program.memory.is_slot(address):
        return Subject(address, 1, "import", fixup.import_name)
    size = max((s.size for s in program.image.symbols if s.address == address), default=0)
    name = program.name_at(address)
    text = None if name else program.string_at(address)
    return Subject(address, size or 1, "string" if text else "data", name, text)


def _require_mapped(program: "Program", address: int) -> None:
    if program.memory.segment_at(address) is None:
        segments = program.image.segments
        low = min((segment.address for segment in segments), default=0)
        high = max((segment.address + segment.size for segment in segments), default=0)
        raise UnforgeError(
            "not_found",
            f"Nothing is mapped at {address:#x}. The program lies between {low:#x} and {high:#x}.",
            "Give a link-time address, not a file offset or an address from a running process.",
        )


def _all_names(program: "Program") -> list[str]:
    image = program.image
    names = [symbol.name for symbol in image.symbols] + [entry.name for entry in image.imports]
    return names + list(program.annotations.names.values())


def _strings_or_error(program: "Program", text: str, names: list[str]) -> list[Subject]:
    found: dict[int, Subject] = {}
    for subject in _strings_holding(program, text):
        found[subject.address] = subject  # a later match in the same string reaches further
        if len(found) > MOST_STRINGS:
            raise UnforgeError(
                "resource_constraint",
                f"More than {MOST_STRINGS} strings hold {text!r}.",
                "Give more of the text, or the address of one string.",
            )
    if not found:
        error = unknown_name(text, names, "function or variable")
        raise UnforgeError(
            "not_found",
            f"No string holds {text[:200]!r}." + (f" {error.message}" if names else ""),
            "Text must match in case. Search the strings and names first, or give an address.",
            error.details,
        )
    return [found[address] for address in sorted(found)]


def _strings_holding(program: "Program", text: str) -> Iterator[Subject]:
    """Linkers share the tails of strings, so one may start anywhere up to the match."""
    memory = program.memory
    unterminated = any(mark in memory.stored(*span) for span in memory.data for mark in _GO_OR_RUST)
    for encoding, before in _TEXT_BEFORE.items():
        needle = text.encode(encoding, "replace")
        for segment in program.image.segments if needle else ():
            data = memory.stored(segment.address, segment.file_size)
            for match in re.finditer(re.escape(needle), data):
                lead = before.match(data[max(0, match.start() - _LOOK_BACK) : match.start()][::-1])
                length = lead.end() if lead else 0
                start = segment.address + match.start() - length
                section = memory.section_at(start + length)
                if section and section.name == ".dynstr":
                    continue
                if unterminated:
                    length = min(match.start(), _LONGEST_LEAD)
                    start = segment.address + match.start() - length
                    yield Subject(start, length + 1, "string", text=text, unterminated=True)
                    continue
                shown = data[match.start() - min(length, 200) : match.end() + 200]
                whole = shown.decode(encoding, "replace").partition("\0")[0]
                yield Subject(start, length + 1, "string", text=whole)

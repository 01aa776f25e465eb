"""A program's C++ classes, each with its bases, vtables and methods."""

from typing import TYPE_CHECKING

import msgspec

from unforge.core.files import InputFile
from unforge.core.operation import operation
from unforge.core.patterns import text_matcher
from unforge.evidence.context import Context
from unforge.evidence.coverage import Coverage, coverage_given
from unforge.targets.native.demangle import demangle
from unforge.targets.native.program import (
    Arch,
    Base,
    Program,
    ask_index,
    native_profile,
    program_ref,
)

if TYPE_CHECKING:
    from unforge.targets.native.classes.pointers import RawClass


class Vtable(msgspec.Struct, frozen=True):
    address: str
    offset: int
    slots: int


class Method(msgspec.Struct, frozen=True, omit_defaults=True):
    address: str | None  # None for an import, such as the stand-in for a pure virtual method
    name: str
    vtable: str | None = None  # None for a method that is known only by its name
    slot: int | None = None
    inherited: bool = False  # a base's vtable holds the same function


class Class(msgspec.Struct, frozen=True):
    name: str
    abi: str
    type_info: str
    bases: list[str]
    vtables: list[Vtable]
    methods: list[Method]


class Classes(msgspec.Struct, frozen=True):
    total: int  # before the search
    classes: list[Class]
    coverage: Coverage


@operation(group="native", profile=native_profile)
def list_classes(
    context: Context,
    *,
    path: InputFile,
    query: str | None = None,
    pattern: bool = False,
    case_sensitive: bool = False,
    arch: Arch = None,
    base: Base = None,
) -> Classes:
    """List C++ classes with their bases, vtables and methods.

    It reads Itanium and MSVC RTTI, which stripping leaves in place.

    Args:
        path: The program.
        query: Text in the class's name.
        pattern: The query is a regular expression.
        case_sensitive: Match case.
        arch: The slice of a universal file, or the machine of raw firmware.
        base: The load address of raw firmware.
    """
    context.draft.limitations += [
        "A class without RTTI is not listed, and a method that is not virtual is listed only if a"
        " symbol or an annotation names it.",
        "A vtable's length is inferred from where its function pointers end. A base class may also"
        " show the tables used while a class that inherits it virtually is built.",
    ]
    ref = program_ref(context, path, arch, base)
    return ask_index(context, ref, _classes, query, pattern, case_sensitive)


def _classes(program: Program, query: str | None, pattern: bool, case_sensitive: bool) -> Classes:
    from unforge.targets.native.classes.itanium import itanium_classes
    from unforge.targets.native.classes.msvc import msvc_classes
    from unforge.targets.native.classes.pointers import Pointers

    matches = text_matcher(query or "", pattern=pattern, case_sensitive=case_sensitive)
    pointers = Pointers(program)
    found = itanium_classes(pointers)
    found += msvc_classes(pointers) if program.image.format == "pe" else []
    by_name = {each.name: each for each in found}
    named = _named_methods(program)
    rows = [
        _described(program, each, _inherited(each, by_name), named.get(_key(each.name), {}))
        for each in sorted(found, key=lambda each: each.name)
        if matches(each.name)
    ]
    return Classes(len(found), rows, coverage_given(program.image.issues))


def _described(
    program: Program, raw: "RawClass", inherited: set[int | str | None], named: dict[int, str]
) -> Class:
    vtables = sorted(raw.vtables, key=lambda vtable: (vtable.offset, vtable.address))
    methods = []
    for vtable in vtables:
        for slot, target in enumerate(vtable.slots):
            if target is not None:
                name = target if isinstance(target, str) else program.label(target)
                address = None if isinstance(target, str) else hex(target)
                shared = target in inherited and target not in named
                methods.append(
                    Method(address, demangle(name) or name, hex(vtable.address), slot, shared)
                )
    virtual = {target for vtable in vtables for target in vtable.slots}
    methods += [Method(hex(at), name) for at, name in sorted(named.items()) if at not in virtual]
    tables = [Vtable(hex(vtable.address), vtable.offset, len(vtable.slots)) for vtable in vtables]
    return Class(raw.name, raw.abi, hex(raw.type_info), raw.bases, tables, methods)


def _inherited(raw: "RawClass", by_name: dict[str, "RawClass"]) -> set[int | str | None]:
    ancestors, pending = set(), list(raw.bases)
    while pending:
        if (name := pending.pop()) in by_name and name not in ancestors:
            ancestors.add(name)
            pending += by_name[name].bases
    return {t for name in ancestors for vtable in by_name[name].vtables for t in vtable.slots}


def _named_methods(program: Program) -> dict[str, dict[int, str]]:
    """Functions whose names put them in a class, by that class and their address."""
    from unforge.targets.native.demangle import qualified_name

    names = [(s.address, s.name) for s in program.image.symbols if s.kind == "function"]
    owners: dict[str, dict[int, str]] = {}
    for address, name in [*names, *program.annotations.names.items()]:
        readable = demangle(name) or name
        if "::" in readable and not name.endswith(".cold") and program.memory.is_code(address):
            owners.setdefault(_key(_scope(qualified_name(readable))), {})[address] = readable
    return owners


def _scope(qualified: str) -> str:
    """`a::Box<b::c>` out of `a::Box<b::c>::fill<d::e>`."""
    text, depth, cut = qualified.partition("::operator")[0], 0, 0
    if text != qualified:
        return text
    for index, character in enumerate(text):
        depth += (character == "<") - (character == ">")
        cut = index if not depth and text.startswith("::", index) else cut
    return text[:cut]


def _key(name: str) -> str:
    return name.replace("(anonymous namespace)::", "").replace(" ", "")

"""Turns what the user asked for into a checked change. Runs in the index worker."""

import re
from typing import TYPE_CHECKING, Any

import msgspec

from unforge.core.errors import UnforgeError
from unforge.targets.native.annotations.model import Annotations, Edit
from unforge.targets.native.code.subjects import locate

if TYPE_CHECKING:
    from unforge.targets.native.program import Program

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,499}(?:::~?[A-Za-z_][A-Za-z0-9_]{0,499}){0,9}")
_GENERATED_NAME = re.compile(r"(?:sub|g)_([0-9a-f]+)")


class Change(msgspec.Struct):
    """New values by table and key, with None for a removal. Other keys are left alone."""

    tables: dict[str, dict[Any, Any]] = {}
    addresses: list[int] = []

    def put(self, table: str, key: object, value: object) -> None:
        self.tables.setdefault(table, {})[key] = value

    def applied_to(self, annotations: Annotations) -> Annotations:
        merged = {}
        for table, changes in self.tables.items():
            kept = {k: v for k, v in getattr(annotations, table).items() if k not in changes}
            entries = {key: value for key, value in changes.items() if value is not None} | kept
            merged[table] = entries if table == "types" else dict(sorted(entries.items()))
        return msgspec.structs.replace(annotations, **merged)


def plan_change(
    program: "Program", declarations: str, forget_types: list[str], edits: list[Edit]
) -> Change:
    change = Change()
    retyped = bool(declarations or forget_types)
    if retyped:
        _plan_types(program.annotations.types, declarations, forget_types, change)
    types = change.applied_to(program.annotations).types
    for edit in edits:
        try:
            _plan_edit(program, edit, types, change)
        except UnforgeError as error:
            message = f"{edit.target}: {error.message}" if len(edits) > 1 else error.message
            raise UnforgeError(error.code, message, error.remediation, error.details) from None
    after = change.applied_to(program.annotations)
    _check_names_are_unique(program, change, after)
    if forget_types:
        _check_types_are_still_known(after)
    return change


def _plan_types(known: dict[str, str], text: str, forget: list[str], change: Change) -> None:
    from unforge.targets.native.annotations import c_text

    for name in forget:
        if name not in known:
            names = ", ".join(list(known)[:30]) or "none"
            raise UnforgeError("not_found", f"No type {name!r} is declared.", f"Declared: {names}.")
        change.put("types", name, None)
    kept = {name: definition for name, definition in known.items() if name not in forget}
    ordered = c_text.in_dependency_order(kept | c_text.split_types(text, kept))
    for name, definition in ordered.items():
        change.tables.get("types", {}).pop(name, None)  # so that it takes its place in the order
        change.put("types", name, definition)


def _plan_edit(program: "Program", edit: Edit, types: dict[str, str], change: Change) -> None:
    from unforge.targets.native.annotations import c_text

    address = _address_of(program, edit.target)
    procedure = program.procedure_at(address)
    if procedure and address == procedure.address + procedure.thumb:
        address = procedure.address  # a pointer to Thumb code has its lowest bit set
    change.addresses.append(address)
    defines = edit.function or (edit.size is not None and edit.function is None)
    if defines:
        segment = program.memory.segment_at(address)
        if segment is None or not segment.executable:
            raise _refusal(f"{address:#x} is not in executable memory.", "Check the address.")
        if address + (edit.size or 0) > (end := segment.address + segment.size):
            raise _refusal(f"The code ends at {end:#x}, within that size.", "Check the size.")
        change.put("functions", address, edit.size or 0)
    elif edit.function is False:
        change.put("functions", address, None)
        if address in program.annotations.functions and not program.index_starts(address):
            change.put("names", address, None)
            change.put("prototypes", address, None)
    elif procedure and procedure.address != address and (edit.name or edit.prototype):
        raise _refusal(
            f"{address:#x} lies inside {procedure.name}, which starts at {procedure.address:#x}.",
            "Annotate that address, or set `function` to start a new function here.",
        )
    stub = None if defines else program.stub_at(address)
    callable_here = defines or stub or (procedure is not None and procedure.address == address)

    name = edit.name
    if edit.prototype:
        if not callable_here:
            raise _refusal(
                f"No function starts at {address:#x}.",
                "Set `function` to define one there, or give a global a `type`.",
            )
        text, declared = c_text.checked_prototype(edit.prototype, types)
        change.put("prototypes", address, text)
        name = name if stub else _named_by_declaration(program, address, name, declared)
    if edit.type:
        if callable_here:
            raise _refusal(f"{address:#x} is a function.", "Give it a `prototype` instead.")
        text, declared = c_text.checked_global(edit.type, types, f"g_{address:x}")
        change.put("globals", address, text)
        name = _named_by_declaration(program, address, name, declared)
    for table, value in (("prototypes", edit.prototype), ("globals", edit.type), ("names", name)):
        if value == "":
            change.put(table, address, None)
    if name and stub and stub.name != program.label(address):
        raise _refusal(
            f"{address:#x} is a stub, which bears the name of {stub.name}.",
            "Rename the function that it leads to, or give an import a comment.",
        )
    if name:
        change.put("names", address, _checked_name(name, address))
    if edit.comment is not None:
        change.put("comments", address, edit.comment.replace("\r\n", "\n").strip() or None)


def _named_by_declaration(
    program: "Program", address: int, given: str | None, declared: str
) -> str | None:
    """A declaration renames its target, unless the user named it apart or kept its name."""
    unchanged = declared == program.name_at(address) or _GENERATED_NAME.fullmatch(declared)
    return given if given is not None or unchanged else declared


def _address_of(program: "Program", target: str) -> int:
    address = locate(program, target)
    if target.lower().startswith("0x") or not program.memory.is_slot(address):
        return address
    # An import's name leads to its slot, but calls are known by the stub that they go through.
    if stubs := program.stubs_to(address):
        return stubs[0]
    raise _refusal(
        f"{target} is imported through the slot at {address:#x}, and has no stub to annotate.",
        "Comment on the slot's address, or on the calls.",
    )


def _checked_name(name: str, address: int) -> str:
    from unforge.targets.native.annotations.c_text import KEYWORDS

    generated = _GENERATED_NAME.fullmatch(name)
    if generated and int(generated[1], 16) != address:
        raise _refusal(f"{name} is how unforge names another address.", "Choose another name.")
    if not _NAME.fullmatch(name) or name in KEYWORDS:
        raise _refusal(
            f"{name[:80]!r} is not a C name.", "Use letters, digits and _, with :: for a method."
        )
    return name


def _check_names_are_unique(program: "Program", change: Change, after: Annotations) -> None:
    imported = {entry.name for entry in program.image.imports}
    for address, name in change.tables.get("names", {}).items():
        if name in imported and name != program.symbol_names.get(address):
            raise _refusal(f"{name} already names an import.", "Choose another name.")
    owners: dict[str, int] = {}
    for address, name in after.names.items():
        other: int | None = owners.setdefault(name, address)
        if other == address and change.tables.get("names", {}).get(address):
            other = program.address_of(name)
            other = None if other in after.names else other  # it has another name by now
        if other not in (None, address):
            raise _refusal(f"{name} already names {other:#x}.", "Choose another name.")


def _check_types_are_still_known(after: Annotations) -> None:
    from unforge.targets.native.annotations import c_text

    for table, check in (
        (after.prototypes, c_text.checked_prototype),
        (after.globals, c_text.checked_global),
    ):
        for address, text in table.items():
            try:
                check(text, after.types)
            except UnforgeError:
                raise _refusal(
                    f"`{text}` at {address:#x} uses a type that would be forgotten.",
                    "Change or remove that annotation first.",
                ) from None


def _refusal(message: str, remediation: str) -> UnforgeError:
    return UnforgeError("invalid_request", message, remediation)

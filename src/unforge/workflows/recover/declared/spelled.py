"""A prototype from text: an annotation's C, or a demangled C++ name."""

import re
from typing import Any

from unforge.targets.native.demangle import demangle
from unforge.workflows.recover.declared.model import Declared
from unforge.workflows.recover.ir.types import (
    INT,
    POINTER,
    VOID,
    Member,
    Record,
    Type,
    floating,
    integer,
    pointer_to,
)
from unforge.workflows.recover.lifting.machines import Machine

_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}


def _basic_type(words: list[str], machine: Machine) -> Type | None:
    name = " ".join(words)
    if words and set(words) <= _INTEGER_WORDS:
        longs = (32, machine.long_bits, 64)[min(2, words.count("long"))]
        bits = 8 if "char" in words else 16 if "short" in words else longs
        return integer(bits, "unsigned" not in words)
    if fixed := re.fullmatch(r"(u?)int(\d+|ptr)_t", name):
        return integer(int(fixed[2].replace("ptr", str(machine.bits))), not fixed[1])
    if name in ("size_t", "ssize_t", "ptrdiff_t"):
        return integer(machine.bits, name != "size_t")
    truth = integer(8, False)
    others = {"void": VOID, "bool": truth, "_Bool": truth, "va_list": POINTER}
    return (others | {"float": floating(32), "double": floating(64)}).get(name)


def from_mangled_name(name: str, machine: Machine) -> Declared | None:
    """Only where it is plain whether there is a `this`: a free function, or a const method."""
    match = re.fullmatch(r"([\w:]+)\(([^()<>]*)\)( const)?", demangle(name) or "")
    if not match or not name.startswith("_Z") or ("::" in match[1] and not match[3]):
        return None
    parameters, names = ([POINTER], ["self"]) if match[3] else ([], [])
    for text in filter(None, match[2].split(", ")):
        words = re.findall(r"[\w:.]+", text)
        kind = _basic_type([word for word in words if word != "const"], machine)
        for level in range(text.count("*") + text.count("&")):
            kind = pointer_to(kind or VOID, "const" in words and not level)
        if kind is None:
            return None
        parameters.append(kind)
    unnamed = (None,) * (len(parameters) - len(names))
    return Declared("mangled name", None, tuple(parameters), (*names, *unnamed), False, {})


def from_annotation(text: str, types: dict[str, str], machine: Machine) -> Declared | None:
    reader = _Reader(types, machine)
    function = reader.parsed(f"{text};").type
    given = getattr(function.args, "params", [])
    fixed = [each for each in given if _sort(each) != "EllipsisParam"]
    kinds = [reader.scalar(each.type, parameter=True) for each in fixed]
    result = reader.scalar(function.type)
    if result is None or None in kinds:
        return None
    pairs = [(k, each.name) for k, each in zip(kinds, fixed, strict=True) if k and k != VOID]
    parameters, names = tuple(k for k, _ in pairs), tuple(name for _, name in pairs)
    return Declared("annotation", result, parameters, names, given != fixed, reader.records)


def _sort(node: Any) -> str:
    return type(node).__name__


class _Reader:
    def __init__(self, types: dict[str, str], machine: Machine) -> None:
        self._types, self._machine = types, machine
        self.records: dict[str, Record] = {}

    def parsed(self, text: str) -> Any:
        from unforge.targets.native.annotations.c_text import syntax_of

        return syntax_of(text, self._types)

    def _resolved(self, node: Any, alias: str | None = None) -> tuple[Any, str | None]:
        """What a declarator means behind its typedefs, and the last name on the way."""
        if _sort(node) == "TypeDecl":
            return self._resolved(node.type, alias)
        name = " ".join(node.names) if _sort(node) == "IdentifierType" else None
        if _sort(node) == "Struct" and node.decls is None:
            name = f"struct {node.name}"
        if name is None or name not in self._types:
            return node, alias
        inner = self.parsed(self._types[name]).type
        return (inner, node.name) if " " in name else self._resolved(inner, name)

    def scalar(self, given: Any, parameter: bool = False) -> Type | None:
        node, _ = self._resolved(given)
        if _sort(node) == "IdentifierType":
            return _basic_type(node.names, self._machine)
        if _sort(node) == "Enum":
            return INT
        if _sort(node) != "PtrDecl" and not (parameter and _sort(node) == "ArrayDecl"):
            return None
        target, name = self._resolved(node.type)
        inner = self.scalar(target) or VOID
        if _sort(target) == "Struct" and target.decls and name:
            if name not in self.records:
                record = self.records[name] = Record({})
                record.size = (self._lay_out(target, record, 0, "") or (0, 0))[0]
            inner = Type("struct", name=name)
        return pointer_to(inner, "const" in getattr(node.type, "quals", ()) and not inner.target)

    def _lay_out(self, given: Any, record: Record, at: int, name: str) -> tuple[int, int] | None:
        """Adds the scalars inside to `record`. Gives size and alignment, if they are plain."""
        node, _ = self._resolved(given)
        if scalar := self.scalar(node):
            record.members[at] = Member(name, scalar)
            return (self._machine.width(scalar) // 8,) * 2
        if _sort(node) == "ArrayDecl" and _sort(node.dim) == "Constant":
            element = self._lay_out(node.type, Record({}), 0, "")
            return element and (element[0] * int(node.dim.value.rstrip("uUlL"), 0), element[1])
        if _sort(node) != "Struct" or not node.decls:
            return None
        size, alignment = 0, 1
        for member in node.decls:
            shape = None if member.bitsize else self._lay_out(member.type, Record({}), 0, "")
            if not shape or not shape[1]:
                return None
            size, alignment = size + -size % shape[1], max(alignment, shape[1])
            self._lay_out(
                member.type, record, at + size, "_".join(filter(None, (name, member.name)))
            )
            size += shape[0]
        return size + -size % alignment, alignment

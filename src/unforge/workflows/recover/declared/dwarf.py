"""A prototype from DWARF."""

from unforge.targets.native.debugtypes.types import DebugType
from unforge.targets.native.program import Program
from unforge.workflows.recover.declared.model import Declared
from unforge.workflows.recover.ir.types import (
    VOID,
    Member,
    Record,
    Type,
    floating,
    integer,
    pointer_to,
)
from unforge.workflows.recover.lifting.machines import Machine
from unforge.workflows.recover.writing.text import identifier
from unforge.workflows.verify.originals import debug_unit

_DEEPEST = 3  # pointers that are followed to a struct's members


def from_dwarf(program: Program, machine: Machine, address: int) -> Declared | None:
    try:
        unit = debug_unit(program, address)
        function = unit and unit.function_at(address)
        if not function:
            return None
        reader = _Reader(machine)
        result = reader.scalar(function.target)
        kinds = [reader.scalar(kind) for _, kind in function.parameters]
        names = tuple(name for name, _ in function.parameters)
        parameters = tuple(kind for kind in kinds if kind)
        if result is None or len(parameters) < len(kinds):
            return None
        return Declared("DWARF", result, parameters, names, function.variadic, reader.records)
    except Exception:  # pyelftools raises anything at all on damaged input
        return None


def _behind_typedefs(kind: DebugType) -> tuple[DebugType, str | None]:
    name = None
    for _ in range(16):
        if kind.kind != "typedef":
            break
        name, kind = kind.name, kind.target
    return kind, kind.name or name


class _Reader:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.records: dict[str, Record] = {}

    def scalar(self, given: DebugType, depth: int = 0) -> Type | None:
        kind, _ = _behind_typedefs(given)
        if kind.kind == "void":
            return VOID
        if kind.kind in ("integer", "enum") and kind.size in (1, 2, 4, 8):
            return integer(kind.size * 8, kind.kind == "enum" or kind.signed or kind.name == "char")
        if kind.kind == "float" and kind.size in (4, 8) and "complex" not in (kind.name or ""):
            return floating(kind.size * 8)
        if kind.kind != "pointer":
            return None
        target, name = _behind_typedefs(kind.target)
        if target.kind == "struct" and name and target.size:
            return pointer_to(self._struct(target, identifier(name), depth), kind.target.constant)
        inner = (depth < _DEEPEST and self.scalar(target, depth + 1)) or VOID
        return pointer_to(inner, kind.target.constant and not inner.target)

    def _struct(self, kind: DebugType, name: str, depth: int) -> Type:
        if name not in self.records:
            if depth >= _DEEPEST:
                return VOID
            record = self.records[name] = Record({}, kind.size)
            self._add_members(record, kind, 0, "", depth)
        return Type("struct", name=name)

    def _add_members(self, record: Record, kind: DebugType, at: int, stem: str, depth: int) -> None:
        for member in kind.members:
            inner, _ = _behind_typedefs(member.type)
            offset, name = at + member.offset, stem + identifier(member.name)
            if inner.kind == "struct":
                self._add_members(record, inner, offset, f"{name}_", depth)
                continue
            scalar = None if member.bit_field else self.scalar(inner, depth + 1)
            if scalar and scalar != VOID and offset * 8 % self._machine.width(scalar) == 0:
                record.members[offset] = Member(name, scalar)

"""Changes to the finished C tree that make it say what the machine does, and no more."""

from collections import Counter
from typing import Any

from angr import sim_type
from angr.analyses.decompiler.structured_codegen import c
from angr.sim_variable import SimRegisterVariable, SimStackVariable

_THREAD_REGISTERS = ("fs", "gs", "ldt", "gdt", "tpidr_el0", "tpidruro")  # the system sets them


def tidy(function: Any) -> None:
    _drop_saved_registers(function)
    for node in nodes_of(function):
        if isinstance(node, c.CBinaryOp) and node.op.startswith("Cmp"):
            node.lhs, node.rhs = _wrapped(node.lhs, node), _wrapped(node.rhs, node)
        elif isinstance(node, c.CFunctionCall):
            node.args = [_without_idle_mask(argument) for argument in node.args]
        elif isinstance(node, c.CConstant) and isinstance(node.value, int):
            _small_negative_in_decimal(node)


def nodes_of(function: Any) -> list[Any]:
    """Each node of the body that is printed, once for each piece of text that it gives."""
    return [node for _, node in function.statements.c_repr_chunks() if node is not None]


def unset_variables(function: Any) -> list[Any]:
    """Register variables that are read and never given a value."""
    nodes = nodes_of(function)
    targets = [node.lhs for node in nodes if isinstance(node, c.CAssignment)]
    targets += [n.operand for n in nodes if isinstance(n, c.CUnaryOp) and n.op == "Reference"]
    written = {_identity(t) for t in [*targets, *function.arg_list] if isinstance(t, c.CVariable)}
    read = dict.fromkeys(_identity(node) for node in nodes if isinstance(node, c.CVariable))
    registers = function.codegen.project.arch.registers
    segments = {registers[name][0] for name in _THREAD_REGISTERS if name in registers}
    unset = [each for each in read if isinstance(each, SimRegisterVariable) and each not in written]
    return [each for each in unset if each.reg not in segments]


def _identity(node: Any) -> Any:
    return node.unified_variable or node.variable


def _drop_saved_registers(function: Any) -> None:
    """A stray push shows as `slot = register`, and a frame record as `slot = &other`."""
    nodes = nodes_of(function)
    uses = Counter(_identity(node) for node in nodes if isinstance(node, c.CVariable))
    unset = set(unset_variables(function))
    saves = {}
    for node in nodes:
        if isinstance(node, c.CAssignment) and _is_slot(node.lhs):
            source = node.rhs
            if (
                isinstance(source, c.CUnaryOp)
                and source.op == "Reference"
                and _is_slot(source.operand)
            ):
                if source.operand.variable.offset >= 0:
                    saves[id(node)] = _identity(node.lhs), _identity(source.operand)
            elif isinstance(source, c.CVariable) and _identity(source) in unset:
                saves[id(node)] = _identity(node.lhs), _identity(source)
    writes = Counter(slot for slot, _ in saves.values())
    dropped = {key: pair for key, pair in saves.items() if uses[pair[0]] == writes[pair[0]]}
    if dropped:
        _Dropper(set(dropped)).handle(function)
        left = {_identity(node) for node in nodes_of(function) if isinstance(node, c.CVariable)}
        for variable in {each for pair in dropped.values() for each in pair} - left:
            function.unified_local_vars.pop(variable, None)


def _is_slot(node: Any) -> bool:
    return isinstance(node, c.CVariable) and isinstance(node.variable, SimStackVariable)


class _Dropper(c.CStructuredCodeWalker):  # type: ignore[misc]
    def __init__(self, dropped: set[int]) -> None:
        self._dropped = dropped

    def handle_CStatements(self, statements: Any) -> Any:
        statements.statements = [s for s in statements.statements if id(s) not in self._dropped]
        return super().handle_CStatements(statements)


def _wrapped(operand: Any, comparison: Any) -> Any:
    """C would widen `c - 48 <= 9` to int, where the machine compares one unsigned byte."""
    kind = (
        operand.type if isinstance(operand, c.CBinaryOp) and operand.op in ("Add", "Sub") else None
    )
    if comparison.signed is None or not isinstance(
        kind, sim_type.SimTypeChar | sim_type.SimTypeShort
    ):
        return operand
    narrow = sim_type.SimTypeNum(kind.size, signed=comparison.signed)
    return c.CTypeCast(kind, narrow, operand, codegen=operand.codegen)


def _without_idle_mask(argument: Any) -> Any:
    """An int that is passed in a 64-bit register shows as `x & 0xffffffff`."""
    masks = isinstance(argument, c.CBinaryOp) and argument.op == "And"
    masks = masks and getattr(argument.rhs, "value", None) == 0xFFFFFFFF
    return argument.lhs if masks and getattr(argument.lhs.type, "size", None) == 32 else argument


def _small_negative_in_decimal(constant: Any) -> None:
    shown = (constant.reference_values or {}).get(constant.type, constant.value)
    if isinstance(shown, int) and -256 < shown < 0:
        constant.fmt_hex = False

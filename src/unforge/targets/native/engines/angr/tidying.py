"""Changes to the finished C tree that make it say what the machine does, and no more."""

from collections import Counter
from typing import Any

from angr import sim_type
from angr.analyses.decompiler.structured_codegen import c
from angr.sim_variable import SimRegisterVariable, SimStackVariable


def tidy(function: Any) -> None:
    _drop_saved_registers(function)
    for node in nodes_of(function):
        if isinstance(node, c.CBinaryOp) and node.op.startswith("Cmp"):
            node.lhs, node.rhs = _wrapped(node.lhs, node), _wrapped(node.rhs, node)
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
    return [each for each in read if isinstance(each, SimRegisterVariable) and each not in written]


def _identity(node: Any) -> Any:
    return node.unified_variable or node.variable


def _drop_saved_registers(function: Any) -> None:
    """A push outside the prologue shows as `slot = register`, of which neither has another use."""
    uses = Counter(_identity(node) for node in nodes_of(function) if isinstance(node, c.CVariable))
    unset = set(unset_variables(function))
    saves = [
        node
        for node in dict.fromkeys(nodes_of(function))
        if isinstance(node, c.CAssignment)
        and isinstance(node.lhs, c.CVariable)
        and isinstance(node.rhs, c.CVariable)
        and isinstance(node.lhs.variable, SimStackVariable)
        and _identity(node.rhs) in unset
    ]
    writes = Counter(_identity(save.lhs) for save in saves)
    dropped = [save for save in saves if uses[_identity(save.lhs)] == writes[_identity(save.lhs)]]
    if dropped:
        _Dropper({id(save) for save in dropped}).handle(function)
        left = {_identity(node) for node in nodes_of(function) if isinstance(node, c.CVariable)}
        gone = {_identity(side) for save in dropped for side in (save.lhs, save.rhs)} - left
        for variable in gone:
            function.unified_local_vars.pop(variable, None)


class _Dropper(c.CStructuredCodeWalker):  # type: ignore[misc]
    def __init__(self, dropped: set[int]) -> None:
        self._dropped = dropped

    def handle_CStatements(self, statements: Any) -> Any:
        statements.statements = [s for s in statements.statements if id(s) not in self._dropped]
        return super().handle_CStatements(statements)


def _wrapped(operand: Any, comparison: Any) -> Any:
    """C would widen `c - 48 <= 9` to int, where the machine compares one unsigned byte."""
    kind = operand.type if isinstance(operand, c.CBinaryOp) and operand.op in ("Add", "Sub") else None
    if comparison.signed is None or not isinstance(kind, sim_type.SimTypeChar | sim_type.SimTypeShort):
        return operand
    narrow = operand.codegen.default_simtype_from_bits(kind.size, signed=comparison.signed)
    if isinstance(narrow, sim_type.SimTypeChar):  # angr prints both kinds as "char"
        narrow.label = "signed char" if comparison.signed else "unsigned char"
    return c.CTypeCast(kind, narrow, operand, codegen=operand.codegen)


def _small_negative_in_decimal(constant: Any) -> None:
    shown = (constant.reference_values or {}).get(constant.type, constant.value)
    if isinstance(shown, int) and -256 < shown < 0:
        constant.fmt_hex = False

"""What a user adds: preconditions, and cases written by hand."""

import codecs
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from pycparser import c_ast, c_parser

from unforge.core.errors import UnforgeError
from unforge.workflows.verify.datatypes import CHAR, Type
from unforge.workflows.verify.emulation.space import OBJECT_LEAD, OBJECTS, Space
from unforge.workflows.verify.inputs.case import ARGUMENTS, Case
from unforge.workflows.verify.inputs.frame import Frame


def _divide(a: Any, b: Any) -> Any:
    return a / b if isinstance(a + b, float) else abs(a) // abs(b) * (-1 if a * b < 0 else 1)


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    ">>": operator.rshift,
    "<<": lambda a, b: a << min(b, 128),
    "%": lambda a, b: a - b * _divide(a, b),
}
_UNARY: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "+": operator.pos, "!": operator.not_}
_UNARY["~"] = operator.invert
_NAMED = {"NULL": 0, "true": 1, "false": 0, "INT_MAX": 2**31 - 1, "INT_MIN": -(2**31)}


class _Place(NamedTuple):
    address: int
    type: Type


class _Absent(Exception):
    """The expression looks at memory that the case does not have."""


class Precondition:
    """A C expression over the parameters. Arithmetic is exact, so it never overflows."""

    def __init__(self, text: str, frame: Frame) -> None:
        self._text = text
        self._parameters = {p.name: _Place(ARGUMENTS + p.offset, p.type) for p in frame.parameters}
        try:
            (statement,) = (
                c_parser.CParser().parse(f"void f(void) {{ ({text}); }}").ext[0].body.block_items
            )
        except (c_parser.ParseError, ValueError, TypeError, RecursionError):
            raise self._invalid("is not a C expression") from None
        self.constants: list[int] = []
        self._evaluate = self._value(statement)

    def holds(self, case: Case) -> bool:
        try:
            return bool(self._evaluate(case))
        except (_Absent, ArithmeticError, ValueError, TypeError):
            return False

    def _invalid(self, problem: str) -> UnforgeError:
        return UnforgeError(
            "invalid_request",
            f"The precondition {self._text[:120]!r} {problem}.",
            f"Use operators, numbers, strlen and the parameters: {', '.join(self._parameters)}.",
        )

    def _value(self, node: Any) -> Callable[[Case], Any]:
        if isinstance(node, c_ast.Constant) and node.type != "string":
            constant = _constant(node.value, node.type)
            self.constants += [constant] if isinstance(constant, int) else []
            return lambda case: constant
        if isinstance(node, c_ast.ID) and node.name in _NAMED:
            return lambda case: _NAMED[node.name]
        if isinstance(node, c_ast.BinaryOp):
            left, right = self._value(node.left), self._value(node.right)
            if node.op == "&&":
                return lambda case: left(case) and right(case)
            if node.op == "||":
                return lambda case: left(case) or right(case)
            return lambda case: _BINARY[node.op](left(case), right(case))
        if isinstance(node, c_ast.UnaryOp) and node.op in _UNARY:
            inner = self._value(node.expr)
            return lambda case: _UNARY[node.op](inner(case))
        if (
            isinstance(node, c_ast.FuncCall)
            and getattr(node.name, "name", "") == "strlen"
            and node.args
        ):
            text = self._value(node.args.exprs[0])
            return lambda case: case.read(text(case), 1 << 16).index(0)
        locate, type_ = self._place(node)
        if type_.is_aggregate or not type_.size:
            raise self._invalid("uses a struct or an array as a number")

        def load(case: Case) -> float:
            if len(data := case.read(locate(case), type_.size)) < type_.size:
                raise _Absent
            return type_.decode(data)

        return load

    def _place(self, node: Any) -> tuple[Callable[[Case], int], Type]:
        if isinstance(node, c_ast.ID):
            if node.name not in self._parameters:
                raise self._invalid(f"names {node.name}, which is no parameter")
            place = self._parameters[node.name]
            return lambda case: place.address, place.type
        if isinstance(node, c_ast.UnaryOp) and node.op == "*":
            return self._value(node.expr), self._place(node.expr)[1].inner
        if isinstance(node, c_ast.ArrayRef):
            start, whole = self._place(node.name)
            base = start if whole.kind == "array" else self._value(node.name)
            index = self._value(node.subscript)
            return lambda case: base(case) + index(case) * whole.inner.size, whole.inner
        if isinstance(node, c_ast.StructRef):
            owner, record = self._place(node.name)
            if node.type == "->":
                owner, record = self._value(node.name), record.inner
            member = next(
                (f for f in record.fields if f.name == node.field.name and not f.bits), None
            )
            if member is None:
                raise self._invalid(f"names {node.field.name}, which is no plain member")
            return lambda case: owner(case) + member.offset, member.type
        raise self._invalid("uses more of C than a precondition may")


def _constant(text: str, kind: str) -> float:
    if kind == "char":
        return ord(codecs.decode(text.strip("L")[1:-1], "unicode_escape")[0])
    if "int" not in kind:
        return float(text.rstrip("fFlL"))
    digits = text.rstrip("uUlL")
    return int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)


def written_case(values: dict[str, Any], base: Case, frame: Frame, space: Space) -> Case:
    """`base` with the parameters that `values` names set as it says."""
    blocks = dict(base.blocks)
    numbers = reversed(range(OBJECTS))

    def invalid(problem: str) -> UnforgeError:
        return UnforgeError(
            "invalid_request",
            f"A case {problem}.",
            "Give a number, a string, a list, an object of members or null for each of: "
            f"{', '.join(p.name for p in frame.parameters)}.",
        )

    def encode(type_: Type, value: Any) -> bytes:
        if type_.kind == "pointer" and isinstance(value, str | list | dict):
            inner = type_.inner if type_.inner.size else CHAR
            content = elements(inner, [value] if isinstance(value, dict) else value)
            number = next(numbers, None)
            if number is None or len(content) > space.object_bytes - OBJECT_LEAD:
                raise invalid("holds too many objects, or one that is too large")
            blocks[space.object_address(number)] = content
            return space.pack(space.object_address(number))
        if type_.kind == "array" and isinstance(value, str | list):
            return elements(type_.inner, value).ljust(type_.size, b"\0")[: type_.size]
        if type_.kind == "struct" and isinstance(value, dict):
            return members(type_, value, bytes(type_.size))
        try:
            if type_.is_aggregate:
                raise ValueError
            if isinstance(value, str):
                value = float(value) if type_.kind == "float" else int(value, 0)
            return type_.encode(value or 0)
        except (ValueError, TypeError, OverflowError):
            raise invalid(f"gives {str(value)[:60]} for a value of type {type_.name}") from None

    def elements(type_: Type, value: str | list[Any]) -> bytes:
        items = [*value.encode(), 0] if isinstance(value, str) else value
        return b"".join(encode(type_, item) for item in items)

    def members(record: Type, given: dict[str, Any], start: bytes) -> bytes:
        data, fields = bytearray(start), {f.name: f for f in record.fields}
        for name, value in given.items():
            if name not in fields:
                raise invalid(f"names {name[:60]}, which {record.name} does not have")
            _, offset, type_, bits = fields[name]
            if bits:
                held = int.from_bytes(data[offset : offset + type_.size], "little")
                value = held | (int(type_.decode(encode(type_, value))) % (1 << bits[1])) << bits[0]
            data[offset : offset + type_.size] = encode(type_, value)
        return bytes(data)

    quiet = blocks[ARGUMENTS][: frame.declared_bytes].ljust(frame.type.size, b"\0")
    blocks[ARGUMENTS] = members(frame.type, values, quiet)
    return Case(blocks, base.noise)

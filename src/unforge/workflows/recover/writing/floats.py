"""Floating-point operations as C."""

from typing import TYPE_CHECKING

from unforge.workflows.recover.ir.algebra import compare, invert
from unforge.workflows.recover.ir.types import (
    BOOL,
    floating,
    integer,
)
from unforge.workflows.recover.ir.values import (
    FLOAT_ARITHMETIC,
    Value,
    mask,
    node,
)
from unforge.workflows.recover.passes.inference import is_float_function
from unforge.workflows.recover.writing.text import (
    SYMBOLS,
    Text,
    infix,
    prefix,
)

if TYPE_CHECKING:
    from unforge.workflows.recover.writing.expressions import Expressions

_CONVERSIONS = ("fconvert", "from_signed", "from_unsigned")
_ORDERS = {(1, 0, 0): "<", (1, 1, 0): "<=", (0, 1, 0): "==", (0, 1, 1): ">=", (0, 0, 1): ">"}


def sign_changed(writer: "Expressions", value: Value, floats: bool) -> Text | None:
    (operand, pattern), bits = value.args, value.bits
    if pattern.number != (1 << bits - 1 if value.op == "xor" else mask(bits - 1)):
        return None
    if bits not in (32, 64) or not (floats or writer.natural(operand).type.kind == "float"):
        return None
    if value.op == "xor":
        return prefix("-", writer.real(operand), floating(bits))
    return _math(writer, "fabs" + "f" * (bits == 32), bits, operand)


def _math(writer: "Expressions", name: str, bits: int, *args: Value) -> Text:
    if name == writer.own:
        name = f"__builtin_{name}"
    else:
        writer.symbols.headers.add("math.h")
    return Text(f"{name}({', '.join(writer.real(arg).text for arg in args)})", floating(bits))


def float_operation(writer: "Expressions", value: Value) -> Text | None:
    op, args, bits = value.op, value.args, value.bits
    if op in FLOAT_ARITHMETIC:
        left, right = writer.real(args[0]), writer.real(args[1])
        if _is_implied(args[1]):
            right = _unconverted(writer, args[1])
        elif _is_implied(args[0]):
            left = _unconverted(writer, args[0])
        return infix(left, SYMBOLS[op[1:]], right, floating(bits))
    if op in _CONVERSIONS:
        return writer.cast(_unconverted(writer, value), floating(bits))
    if op in ("to_signed", "to_unsigned"):
        return writer.cast(writer.real(args[0]), integer(bits, op == "to_signed"))
    if op == "complex":
        parts = ", ".join(writer.real(arg).text for arg in args)
        return Text(f"__builtin_complex({parts})", floating(bits))
    if is_float_function(value):
        return _math(writer, value.detail, bits, *args)
    if op == "pure":
        writer.symbols.headers |= set() if value.detail[0] == "_" else {"ctype.h"}
        kind = integer(bits, "bswap" not in value.detail)
        return Text(f"{value.detail}({writer.number(args[0]).text})", kind)
    return _order(writer, value) if op == "order" else None


def _unconverted(writer: "Expressions", value: Value) -> Text:
    operand = value.args[0]
    return (
        writer.real(operand)
        if value.op == "fconvert"
        else writer.exact(operand, value.op == "from_signed")
    )


def _order(writer: "Expressions", value: Value) -> Text:
    outcomes = value.detail
    if value.bits > 1:
        first = max(outcomes)
        test = compare("eq", value, first)
        rest = tuple(min(outcomes) if each == first else each for each in outcomes)
        other = node("order", value.bits, value.args, rest) if len(set(rest)) > 1 else None
        arms = (
            node("const", value.bits, (), first),
            other or node("const", value.bits, (), rest[0]),
        )
        return writer.number(node("select", value.bits, (test, *arms)))
    left, right = (writer.real(arg) for arg in value.args)
    if value.args[0].op == "const":
        left, right, outcomes = right, left, (*outcomes[2::-1], outcomes[3])
    if outcomes == (1, 0, 1, 1):
        return infix(left, "!=", right, BOOL)
    if outcomes in ((0, 0, 0, 1), (1, 0, 1, 0)):
        name = "isunordered" if outcomes[3] else "islessgreater"
        return Text(f"__builtin_{name}({left.text}, {right.text})", BOOL)
    if outcomes[:3] in _ORDERS and not outcomes[3]:
        return infix(left, _ORDERS[outcomes[:3]], right, BOOL)
    return prefix("!", writer.number(invert(value)), BOOL)


def _is_implied(value: Value) -> bool:
    """Whether C would make this conversion by itself, beside a float of the resulting width."""
    return value.op in _CONVERSIONS and (value.op != "fconvert" or value.bits == 64)

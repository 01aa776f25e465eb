"""Rules for comparisons and choices."""

from unforge.workflows.recover.ir.algebra import (
    binary,
    compare,
    invert,
    make,
    part,
    resize,
    rule,
    select,
)
from unforge.workflows.recover.ir.values import Value, const, mask, node
from unforge.workflows.recover.ir.widths import narrowed


def _in_fewer_bits(op: str, a: Value, b: Value) -> Value | None:
    for side in (a, b):
        if side.op in ("zext", "sext"):
            left, right = (narrowed(v, side.args[0].bits, side.op) for v in (a, b))
            if left and right and (left.bits > 1 or op in ("eq", "ne")):
                unsigned = side.op == "zext" and op[0] == "s"
                return compare("u" + op[1:] if unsigned else op, left, right)
    return None


@rule("eq", "ne")
def _equality(op: str, _: int, __: None, a: Value, b: Value) -> Value | None:
    if a is b:
        return const(op == "eq", 1)
    if b.op != "const":
        return _in_fewer_bits(op, a, b)
    if b.detail & ~a.ones:
        return const(op == "ne", 1)
    if a.bits == 1:
        return a if (op == "eq") == b.detail else invert(a)
    if a.op == "select" and a.args[1].op == a.args[2].op == "const":
        return select(a.args[0], compare(op, a.args[1], b), compare(op, a.args[2], b))
    if not b.detail:
        if a.op in ("sub", "xor"):
            return compare(op, *a.args)
        if a.op == "neg":
            return compare(op, a.args[0], b)
        if a.op in ("shr", "sar") and a.args[1].number == a.bits - 1:
            negative = compare("slt", a.args[0], 0)
            return negative if op == "ne" else invert(negative)
        if a.op == "and" and a.args[1].number == 1 << (a.bits - 1):
            negative = compare("slt", a.args[0], 0)
            return negative if op == "ne" else invert(negative)
        if a.op == "and" and a.args[1].op == "const" and a.args[0].op == "shr":
            whole, count = a.args[0].args
            if count.op == "const":
                return compare(op, binary("and", whole, a.args[1].detail << count.detail), 0)
        if a.op == "and" and a.args[1].op == "const" and a.args[0].op == "slice":
            whole, start = a.args[0].args[0], a.args[0].detail
            tested = a.args[1].detail << start
            if (start or a.bits < 32) and not tested >> 32 and whole.bits <= 64:
                low = part(whole, 0, min(32, whole.bits))
                return compare(op, binary("and", low, tested), 0)
    return _in_fewer_bits(op, a, b)


@rule("ult", "ule", "slt", "sle")
def _ordering(op: str, _: int, __: None, a: Value, b: Value) -> Value | None:
    if a is b:
        return const(op[2] == "e", 1)
    if op == "ult" and (b.number == 0 or (b.op == "const" and a.ones < b.detail)):
        return const(b.number != 0, 1)
    if op == "ule" and (a.number == 0 or (b.op == "const" and a.ones <= b.detail)):
        return const(1, 1)
    if (op, b.number) in (("ult", 1), ("ule", 0)):
        return compare("eq", a, 0)
    if (op, a.number) in (("ult", 0), ("ule", 1)):
        return compare("ne", b, 0)
    return _in_fewer_bits(op, a, b)


def combined(op: str, a: Value, b: Value) -> Value | None:
    """Two conditions as one."""
    if a is invert(b):
        return const(op != "and", 1)
    for one, other in ((a, b), (b, a)):
        if one.op in ("eq", "ne") and set(one.args) == set(other.args):
            if (op, one.op) == ("or", "eq") and other.op in ("ult", "slt"):
                return compare(other.op[:2] + "e", *other.args)
            if (op, one.op) == ("and", "ne") and other.op in ("ule", "sle"):
                return compare(other.op[:2] + "t", *other.args)
    return None


@rule("both", "either")
def _short_circuit(op: str, _: int, __: None, a: Value, b: Value) -> Value | None:
    """C's && and ||, which do not evaluate `b` where `a` decides."""
    plain = "and" if op == "both" else "or"
    if a.op == b.op == "order" and a.args == b.args:
        return binary(plain, a, b)
    return None


@rule("select")
def _select(_: str, bits: int, __: None, condition: Value, a: Value, b: Value) -> Value | None:
    if condition.op == "const":
        return a if condition.detail else b
    if a is b or b.op == "undefined":
        return a
    if a.op == "undefined":
        return b
    if condition.op == "not":
        return select(condition.args[0], b, a)
    if a.op == "select" and a.args[0] is condition:
        return select(condition, a.args[1], b)
    if b.op == "select" and b.args[0] is condition:
        return select(condition, a, b.args[2])
    for one, other, when in ((a, b, condition), (b, a, invert(condition))):
        if other.number == 0 and one.number in (1, mask(bits)):
            return resize(when, bits, "zext" if one.number == 1 else "sext")
        if bits == 1 and other.op == "const":
            return binary("or", invert(when), one) if other.detail else binary("and", when, one)
        if one.op == "zext" and (inner := one.args[0].bits) != 8 and narrowed(other, inner, "zext"):
            return make("zext", bits, select(condition, part(a, 0, inner), part(b, 0, inner)))
    if a.op == b.op == "join" and [p.bits for p in a.args] == [p.bits for p in b.args]:
        pairs = zip(a.args, b.args, strict=True)
        return make("join", bits, *(select(condition, x, y) for x, y in pairs))
    return None


@rule("order")
def _order(_: str, bits: int, outcomes: tuple[int, ...], a: Value, b: Value) -> Value | None:
    if a.op == b.op == "fconvert" and a.args[0].bits == b.args[0].bits == 32:
        return node("order", bits, (a.args[0], b.args[0]), outcomes)
    return None


@rule("fconvert")
def _convert(_: str, bits: int, __: None, a: Value) -> Value | None:
    if a.op == "fconvert" and a.args[0].bits == bits == 32:
        return a.args[0]
    if a.op in ("from_signed", "from_unsigned") and a.bits == 64 and a.args[0].bits <= 32:
        return make(a.op, bits, a.args[0])  # a double holds such an integer exactly
    return None

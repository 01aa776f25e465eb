"""Rules for taking values apart and widening them: partial registers and vector lanes."""

from unforge.workflows.recover.ir.algebra import (
    binary,
    compare,
    join,
    make,
    part,
    resize,
    rule,
    select,
)
from unforge.workflows.recover.ir.values import Value, const, mask, node, undefined

C_WIDTHS = (8, 16, 32, 64)


def narrowed(value: Value, bits: int, extension: str) -> Value | None:
    """The value of this width whose extension is `value`, if there plainly is one."""
    if extension == "zext":
        fits = not value.ones >> bits and value.op in ("zext", "const")
    elif value.op == "const":
        fits = resize(part(value, 0, bits), value.bits, "sext") is value
    else:
        inner = value.args[0].bits if value.op in ("sext", "zext") else value.bits
        fits = inner < bits or (inner == bits and value.op == "sext")
    return part(value, 0, bits) if fits else None


@rule("zext", "sext")
def _extend(op: str, bits: int, _: None, value: Value) -> Value | None:
    if value.op in (op, "zext"):
        return make(value.op, bits, value.args[0])
    if value.op == "undefined":
        return undefined(bits)
    if value.op == "slice" and not value.detail and value.args[0].bits <= 32:
        whole = value.args[0]
        return None if whole.ones >> (value.bits - (op == "sext")) else resize(whole, bits)
    return None


@rule("slice")
def _slice(_: str, bits: int, start: int, value: Value) -> Value | None:
    op, args, end = value.op, value.args, start + bits
    if op == "undefined":
        return undefined(bits)
    if op == "slice":
        return part(args[0], start + value.detail, bits)
    if op == "join":
        parts, at = [], 0
        for arg in args:
            low, high = max(start, at), min(end, at + arg.bits)
            if low < high:
                parts.append(part(arg, low - at, high - low))
            at += arg.bits
        return join(parts)
    if op in ("zext", "sext"):
        inner = args[0]
        if start < inner.bits:
            return resize(part(inner, start, min(end, inner.bits) - start), bits, op)
        if op == "zext":
            return const(0, bits)
        return resize(binary("sar", inner, inner.bits - 1), bits, op)
    if op == "select":
        return select(args[0], part(args[1], start, bits), part(args[2], start, bits))
    if op in ("and", "or", "xor", "not"):
        return make(op, bits, *(part(arg, start, bits) for arg in args))
    if op in ("add", "sub", "mul", "neg") and not start and (value.bits > 32 or bits == 1):
        width = bits if bits == 1 else max(bits, 32)  # C has no narrower arithmetic
        if width in (1, 32, 64):
            return part(make(op, width, *(part(arg, 0, width) for arg in args)), 0, bits)
    if op in ("shl", "shr", "sar") and (moved := _slice_of_shift(value, start, bits)):
        return moved
    if op in ("udiv", "urem", "sdiv", "srem") and not start and bits >= 32:
        left, right = (narrowed(a, bits, "zext" if op[0] == "u" else "sext") for a in args)
        return make(op, bits, left, right) if left and right else None
    if bits == 1:
        word = part(value, 0, 32) if start < 32 < value.bits else value
        return compare("ne", binary("and", word, 1 << start), 0)
    return None


def _slice_of_shift(value: Value, start: int, bits: int) -> Value | None:
    inner, count = value.args
    if value.op == "shl":
        if not start and count.ones < bits and bits >= 32:
            return binary("shl", part(inner, 0, bits), count)
        if count.op == "const" and start >= count.detail:
            return part(inner, start - count.detail, bits)
    elif count.op == "const" and start + count.detail + bits <= value.bits:
        whole_lane = inner.op in ("join", "zext", "sext") and count.detail % bits == 0
        if whole_lane or bits == 1:
            return part(inner, start + count.detail, bits)
    return None


@rule("join")
def _join(_: str, bits: int, __: None, *given: Value) -> Value | None:
    parts: list[Value] = []
    for piece in (p for arg in given for p in _pieces(arg)):
        merged = _merged(parts[-1], piece) if parts else None
        if merged is None:
            parts.append(piece)
        else:
            parts[-1] = merged
    if len(parts) == 1:
        return parts[0]
    low, top = parts[0], parts[-1]
    if top.number == 0 and bits - top.bits in (1, *C_WIDTHS):
        return make("zext", bits, join(parts[:-1]))
    if len(parts) == 2 and top.bits == low.bits and top is binary("sar", low, low.bits - 1):
        return make("sext", bits, low)
    return node("join", bits, tuple(parts))


def _pieces(value: Value) -> tuple[Value, ...]:
    return value.args if value.op == "join" else (value,)


def _merged(low: Value, high: Value) -> Value | None:
    bits = low.bits + high.bits
    if low.op == high.op == "const":
        return const(low.detail | (high.detail & mask(high.bits)) << low.bits, bits)
    if low.op == high.op == "undefined":
        return undefined(bits)
    if low.op == high.op == "slice" and low.args == high.args:
        return part(low.args[0], low.detail, bits) if low.detail + low.bits == high.detail else None
    return None

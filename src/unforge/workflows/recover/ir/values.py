"""Values are strings of bits, with no type. Each operation says how it reads them.

Equal values are the same object, so `is` compares them. The operations:

    const, var, undefined       leaves; `frame` is the stack pointer on entry
    address, import, local      the place of some data, of an import, or of a stack object
    distances                   a table of pointers, which the program stores as distances
    add sub mul and or xor not neg shl shr sar udiv sdiv urem srem umulh smulh
    eq ne ult ule slt sle       one bit wide
    zext sext slice join        `slice` starts at bit `detail`; `join` lists low parts first
    select                      condition, then, else
    both either                 C's && and ||
    fadd fsub fmul fdiv fconvert, from_signed from_unsigned to_signed to_unsigned
    order                       one of the four values in `detail`, as two floats compare:
                                less, equal, greater or unordered
    complex                     two doubles that are returned together
    pure                        a call of the builtin named by `detail`
    load store call             found only at the top of a statement, until they are folded
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

COMPARISONS = frozenset({"eq", "ne", "ult", "ule", "slt", "sle"})
DIVISIONS = frozenset({"udiv", "sdiv", "urem", "srem"})
FLOAT_ARITHMETIC = frozenset({"fadd", "fsub", "fmul", "fdiv"})


class Value:
    __slots__ = ("__weakref__", "args", "bits", "detail", "ones", "op")

    def __init__(self, op: str, bits: int, args: tuple["Value", ...], detail: Any) -> None:
        self.op, self.bits, self.args, self.detail = op, bits, args, detail
        self.ones: int = _possible_ones(self) & mask(bits)  # each other bit is always zero

    @property
    def number(self) -> int | None:
        return self.detail if self.op == "const" else None

    def __repr__(self) -> str:
        if self.op == "const":
            return hex(self.detail)
        detail = "" if self.detail is None else f"[{self.detail}]"
        return f"{self.op}{self.bits}{detail}{list(self.args) or ''}"


_known: WeakValueDictionary[tuple[Any, ...], Value] = WeakValueDictionary()
_serials = count()


def node(op: str, bits: int, args: tuple[Value, ...] = (), detail: Any = None) -> Value:
    """The value exactly as given. `algebra.make` simplifies it first."""
    key = (op, bits, args, detail)
    found = _known.get(key)
    if found is None:
        found = _known[key] = Value(op, bits, args, detail)
    return found


def mask(bits: int) -> int:
    return (1 << bits) - 1


def signed(number: int, bits: int) -> int:
    return number - (1 << bits) if number >> (bits - 1) else number


def const(number: int, bits: int) -> Value:
    return node("const", bits, (), number & mask(bits))


def variable(bits: int) -> Value:
    return Value("var", bits, (), next(_serials))


def undefined(bits: int) -> Value:
    return node("undefined", bits)


def offset_from(value: Value) -> tuple[Value, int]:
    """A value as a base and a constant."""
    if value.op == "add" and value.args[1].op == "const":
        return value.args[0], signed(value.args[1].detail, value.bits)
    return value, 0


def frame_offset(value: Value) -> int | None:
    base, offset = offset_from(value)
    return offset if base.op == "frame" else None


def walk(roots: Iterable[Value]) -> Iterator[Value]:
    """Each value under these once, after its arguments."""
    seen: set[Value] = set()
    for root in roots:
        pending = [(root, False)]
        while pending:
            value, finished = pending.pop()
            if finished:
                yield value
            elif value not in seen:
                seen.add(value)
                pending.append((value, True))
                pending += [(arg, False) for arg in reversed(value.args)]


def variables_in(*roots: Value) -> list[Value]:
    return [value for value in walk(roots) if value.op == "var"]


def _possible_ones(value: Value) -> int:
    args = value.args
    match value.op:
        case "const":
            return int(value.detail)
        case "zext":
            return args[0].ones
        case "and":
            return args[0].ones & args[1].ones
        case "or" | "xor":
            return args[0].ones | args[1].ones
        case "select":
            return args[1].ones | args[2].ones
        case "slice":
            return args[0].ones >> int(value.detail)
        case "shl" if args[1].op == "const":
            return args[0].ones << min(int(args[1].detail), value.bits)
        case "shr" if args[1].op == "const":
            return args[0].ones >> int(args[1].detail)
        case "add":
            return mask((args[0].ones + args[1].ones).bit_length())
        case "mul":
            return mask((args[0].ones * args[1].ones).bit_length())
        case "urem":
            return mask(args[1].ones.bit_length())
    return -1


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_ON_UNSIGNED: dict[str, Callable[..., int]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "not": lambda a: ~a,
    "neg": lambda a: -a,
    "shl": lambda a, b: a << min(b, 256),
    "shr": lambda a, b: a >> b,
    "udiv": lambda a, b: a // b,
    "urem": lambda a, b: a % b,
    "eq": lambda a, b: a == b,
    "ne": lambda a, b: a != b,
    "ult": lambda a, b: a < b,
    "ule": lambda a, b: a <= b,
    "zext": lambda a: a,
    "select": lambda c, a, b: a if c else b,
}
_ON_SIGNED: dict[str, Callable[..., int]] = {
    "sdiv": _quotient,
    "srem": lambda a, b: a - b * _quotient(a, b),
    "slt": lambda a, b: a < b,
    "sle": lambda a, b: a <= b,
    "sext": lambda a: a,
}


def compute(op: str, bits: int, args: tuple[Value, ...], detail: Any, ns: list[int]) -> int | None:
    """The result where the arguments have the numbers `ns`, if this is integer arithmetic."""
    if op in DIVISIONS and not ns[1]:
        return None
    if op in _ON_UNSIGNED:
        result = _ON_UNSIGNED[op](*ns)
    elif op in _ON_SIGNED:
        result = _ON_SIGNED[op](*(signed(n, arg.bits) for n, arg in zip(ns, args, strict=True)))
    elif op == "sar":
        result = signed(ns[0], bits) >> ns[1]
    elif op == "slice":
        result = ns[0] >> detail
    elif op == "umulh":
        result = ns[0] * ns[1] >> bits
    elif op == "smulh":
        result = signed(ns[0], bits) * signed(ns[1], bits) >> bits
    elif op == "join":
        result = 0
        for n, arg in zip(reversed(ns), reversed(args), strict=True):
            result = result << arg.bits | n
    else:
        return None
    return result & mask(bits)

"""Builds values in their simplest form. Every rule holds for all inputs."""

from collections.abc import Callable
from typing import Any

from unforge.workflows.recover.ir.values import Value, compute, const, node

type Rule = Callable[..., Value | None]

_RULES: dict[str, Rule] = {}
_COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor", "eq", "ne", "umulh", "smulh"})


def rule(*ops: str) -> Callable[[Rule], Rule]:
    """Declare `simplify(op, bits, detail, *args)`, which gives None to leave a value alone."""

    def register(simplify: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, simplify))
        return simplify

    return register


def make(op: str, bits: int, *args: Value, detail: Any = None) -> Value:
    if bits and args and all(arg.op in ("const", "order") for arg in args):
        folded = _fold(op, bits, args, detail)
        if folded is not None:
            return folded
    if op in _COMMUTATIVE and args[0].op == "const":
        args = args[::-1]
    simplify = _RULES.get(op)
    result = (simplify and simplify(op, bits, detail, *args)) or node(op, bits, args, detail)
    return result if result.ones or not bits else const(0, bits)


def _fold(op: str, bits: int, args: tuple[Value, ...], detail: Any) -> Value | None:
    """Arithmetic on constants, or on the outcomes of one comparison of floats."""
    compared = {arg.args for arg in args if arg.op == "order"}
    if len(compared) > 1:
        return None
    results = []
    for outcome in range(4 if compared else 1):
        numbers = [arg.detail[outcome] if arg.op == "order" else arg.detail for arg in args]
        if (result := compute(op, bits, args, detail, numbers)) is None:
            return None
        results.append(result)
    if len(set(results)) == 1:
        return const(results[0], bits)
    return node("order", bits, compared.pop(), tuple(results))


def binary(op: str, left: Value, right: Value | int) -> Value:
    if isinstance(right, int):
        right = const(right, 8 if op in ("shl", "shr", "sar") else left.bits)
    return make(op, left.bits, left, right)


def compare(op: str, left: Value, right: Value | int) -> Value:
    return make(op, 1, left, const(right, left.bits) if isinstance(right, int) else right)


def invert(value: Value) -> Value:
    return make("not", value.bits, value)


def select(condition: Value, then: Value, otherwise: Value) -> Value:
    return make("select", then.bits, condition, then, otherwise)


def part(value: Value, start: int, bits: int) -> Value:
    return value if bits == value.bits else make("slice", bits, value, detail=start)


def resize(value: Value, bits: int, extension: str = "zext") -> Value:
    return part(value, 0, bits) if bits <= value.bits else make(extension, bits, value)


def join(parts: list[Value]) -> Value:
    return parts[0] if len(parts) == 1 else make("join", sum(p.bits for p in parts), *parts)


def lanes(value: Value, bits: int) -> list[Value]:
    return [part(value, start, bits) for start in range(0, value.bits, bits)]


class Substitution:
    """Replaces values wherever they occur, and simplifies what holds them.

    `after` may change each result. With `once`, a replacement is not searched for more.
    """

    def __init__(
        self,
        replacements: dict[Value, Value],
        after: Callable[[Value], Value] | None = None,
        once: bool = False,
    ) -> None:
        self._replacements, self._after = replacements, after
        self._done: dict[Value, Value] = dict(replacements) if once else {}

    def __call__(self, value: Value) -> Value:
        result = self._done.get(value)
        if result is None:
            if value in self._replacements:
                result = self(self._replacements[value])
            else:
                args = tuple([self(arg) for arg in value.args])
                same = args == value.args
                result = value if same else make(value.op, value.bits, *args, detail=value.detail)
                if self._after:
                    result = self._after(result)
            self._done[value] = result
        return result


def replaced(value: Value, replacements: dict[Value, Value]) -> Value:
    """A value with some parts replaced, and its shape kept."""
    if value in replacements:
        return replacements[value]
    args = tuple([replaced(arg, replacements) for arg in value.args])
    return value if args == value.args else node(value.op, value.bits, args, value.detail)

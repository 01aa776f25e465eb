"""AArch64."""

import re

import capstone

from unforge.targets.native.code.machines.dialect import (
    NO_EFFECT,
    RETURN,
    TRAP,
    Dialect,
    Effect,
    Expression,
    Transfer,
    last_number,
    number,
    split_operands,
)
from unforge.targets.native.code.model import Instruction

_REGISTER = re.compile(r"[wx](\d+)")
_WIDTHS = {"b": 1, "h": 2, "w": 4, "s": 4, "x": 8, "d": 8, "q": 16}
_CONDITIONS = {"cs": "hs", "cc": "lo"}
_OPERATORS = {"add": "add", "adds": "add", "sub": "sub", "subs": "sub", "and": "and"}
_OPERATORS |= {"ands": "and", "orr": "or", "lsl": "shl", "lsr": "shr"}
_PLAIN_LOAD = re.compile(r"ld(?:u?r|ar)(s?)([bhw]?)")
_NO_RESULT = re.compile(r"b\..*|bl?|[ct]bn?z|ret.*|prfu?m|msr|dc|ic|pac.*|aut.*")


class AArch64(Dialect):
    bits = 64
    results = ("x0", "x1", "x30")
    scratch = ("x16", "x17")
    padding = re.compile(rb"(?:\0\0\0\0|\x1f\x20\x03\xd5|\xd4{4}|.[\0-\xff][\x20-\x3f]\xd4)*", re.S)
    prologue = re.compile(
        rb"[\x3f\x7f]\x23\x03\xd5|\x5f\x24\x03\xd5|[\xe0-\xff].[\xb0-\xbf]\xa9|\xff.[\0-\x3f]\xd1"
        rb"|[\xf3\xfe]\x0f[\x18-\x1f]\xf8",
        re.S,
    )

    epilogue = re.compile(rb"\xc0\x03\x5f\xd6")

    def __init__(self) -> None:
        super().__init__(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)

    def decode(self, code: bytes, address: int, count: int = 0) -> list[Instruction]:
        return super().decode(code, address, count) if address % 4 == 0 else []

    def literal(self, instruction: Instruction) -> tuple[int, int] | None:
        if instruction.mnemonic != "ldr" or "[" in instruction.operands:
            return None
        address = last_number(instruction.operands)
        return None if address is None else (address, _WIDTHS.get(instruction.operands[0], 8))

    def is_implausible(self, instruction: Instruction) -> bool:
        return instruction.mnemonic == "udf"

    def transfer(self, instruction: Instruction) -> Transfer | None:
        name = instruction.mnemonic
        if name in ("b", "bl"):
            return Transfer("jump" if name == "b" else "call", last_number(instruction.operands))
        if name.startswith("b.") or name in ("cbz", "cbnz", "tbz", "tbnz"):
            condition = _CONDITIONS.get(name[2:], name[2:])
            return Transfer("jump", last_number(instruction.operands), condition)
        if name in ("brk", "udf", "hlt"):
            return TRAP
        if name.startswith(("br", "blr")):
            return Transfer("call" if name[1] == "l" else "jump")
        return RETURN if name.startswith(("ret", "eret")) else None

    def _effect(self, name: str, text: str) -> Effect:
        operands = split_operands(text)
        if not operands or _NO_RESULT.fullmatch(name):
            return NO_EFFECT
        if name.startswith(("br", "blr")):
            return Effect(target=_value(operands[0]))
        if name == "cmp":
            return Effect(compares=(_value(operands[0]), _shifted(operands[1:])))
        if name in ("cmn", "tst", "ccmp", "ccmn", "fcmp", "fcmpe"):
            return Effect(compares=(None, None))
        if name.startswith(("ld", "st", "swp", "cas")):
            return _memory_effect(name, operands)
        value: Expression = None
        if name in ("adr", "adrp"):
            value = ("address", number(operands[1]), 0)
        elif name in ("mov", "movz") and len(operands) > 1:
            value = _shifted(operands[1:])
        elif name == "movk":
            shift = last_number(operands[2]) or 0 if len(operands) > 2 else 0
            value = ("or", ("and", _value(operands[0]), ~(0xFFFF << shift)), _shifted(operands[1:]))
        elif name in _OPERATORS and len(operands) > 2:
            value = (_OPERATORS[name], _value(operands[1]), _shifted(operands[2:]))
        elif name[1:3] == "xt" and name[0] in "su" and len(name) == 4:
            value = _shifted([operands[1], name])
        forms = name == "adr" or (name in ("add", "sub") and operands[-1].startswith("#"))
        compares = (_value(operands[1]), _shifted(operands[2:])) if name == "subs" else None
        return Effect(_write(operands[0], value), value if forms else None, compares=compares)


def _memory_effect(name: str, operands: list[str]) -> Effect:
    place = next((i for i, operand in enumerate(operands) if operand.startswith("[")), None)
    writes: tuple[tuple[str, Expression], ...] = ()
    address: Expression
    if place is None:
        place, address = 1, ("address", number(operands[-1]), 0)
    else:
        base, *offset = operands[place].strip("[]!").split(", ")
        address = ("add", _value(base), _shifted(offset)) if offset else _value(base)
        if operands[place].endswith("!"):
            writes = _write(base, address)
        elif place + 1 < len(operands):
            writes = _write(base, ("add", address, _value(operands[place + 1])))
    size = _WIDTHS.get(operands[0][0], 0)
    if name[-1] in "bh" or name.endswith("sw"):
        size = _WIDTHS[name[-1]]
    if name.startswith("st"):
        if "xr" in name or "xp" in name:  # an exclusive store reports its outcome
            writes += _write(operands[0], None)
        if place == 1:
            return Effect(writes, address, "write", size, _value(operands[0]))
        return Effect(writes, address, "write", size * 2 if name[-1] == "p" else size)
    value: Expression = None
    if plain := _PLAIN_LOAD.fullmatch(name):
        value = ("load", address, size)
        value = ("sext", value, size * 8) if plain[1] else value
    for register in operands[:place]:
        writes += _write(register, value)
    return Effect(writes, address, "read", size * 2 if name == "ldp" else size)


def _value(operand: str) -> Expression:
    if operand in ("xzr", "wzr"):
        return 0
    if operand == "sp":
        return operand
    if match := _REGISTER.fullmatch(operand):
        return operand if operand[0] == "x" else ("zext", f"x{match[1]}", 32)
    return number(operand)


def _shifted(operands: list[str]) -> Expression:
    value = _value(operands[0])
    if len(operands) == 1:
        return value
    kind, _, amount = operands[1].partition(" ")
    if kind[1:3] == "xt":
        value = ("sext" if kind[0] == "s" else "zext", value, _WIDTHS[kind[3]] * 8)
    elif kind != "lsl":
        return None
    return ("shl", value, number(amount)) if amount else value


def _write(operand: str, value: Expression) -> tuple[tuple[str, Expression], ...]:
    if operand == "sp":
        return ((operand, value),)
    if match := _REGISTER.fullmatch(operand):
        return ((f"x{match[1]}", value if operand[0] == "x" else ("zext", value, 32)),)
    return ()

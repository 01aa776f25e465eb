"""32-bit ARM, in its ARM and Thumb states."""

import re
from functools import cache

import capstone

from unforge.targets.native.code.machines.dialect import (
    NO_EFFECT,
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

_REGISTERS = {f"r{n}" for n in range(13)} | {"sb", "sl", "fp", "ip", "sp", "lr", "pc"}
_CONDITION = "eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le"
_MNEMONIC = re.compile(
    r"(b|bl|blx|bx|cbn?z|tb[bh]|v?push|v?pop|v?(?:ld|st)m(?:ia|ib|da|db)?|adr|movw|movt|cmp|cmn"
    r"|tst|teq|v?(?:ld|st)r(?:ex)?(?:s?[bh]|d)?|[su]xt[bh]|addw|subw|[su]m(?:ull|lal)|it[te]*"
    rf"|(?:mov|add|sub|and|orr|lsl|lsr)s?)({_CONDITION})?"
)
_OPERATORS = {"add": "add", "sub": "sub", "and": "and", "orr": "or", "lsl": "shl", "lsr": "shr"}
_LITERAL = re.compile(r"\[pc(?:, #(-?\w+))?\]$")
_ODD = re.compile(r"(?:ldc|stc|cdp|mcrr|mrrc|rfe|srs|smc|hvc|setend).*")
_ARM_PADDING = rb"(?:\0{4}|\0\xf0\x20\xe3|\0\0\xa0\xe1|\xd4{4}|\xfe\xde\xff\xe7)*"
_THUMB_PADDING = rb"(?:\0\0|\0\xbf|\xc0\x46|\xd4\xd4|\xaf\xf3\0\x80|\xfe\xde|\xff\xff)*"


class Arm(Dialect):
    literal_pools = True
    results = ("r0", "r1", "r2", "r3", "lr")
    scratch = ("ip", "pc")

    def __init__(self, thumb: bool, big: bool) -> None:
        mode = capstone.CS_MODE_THUMB if thumb else capstone.CS_MODE_ARM
        mode |= capstone.CS_MODE_BIG_ENDIAN if big else 0
        super().__init__(capstone.CS_ARCH_ARM, mode)
        # Each of these adds instructions and takes others away, so they are tried second.
        extras = [capstone.CS_MODE_V8, *([capstone.CS_MODE_MCLASS] if thumb else [])]
        self._variants = [capstone.Cs(capstone.CS_ARCH_ARM, mode | extra) for extra in extras]
        self.thumb = thumb
        self.alignment = 2 if thumb else 4
        self.padding = re.compile(_THUMB_PADDING if thumb else _ARM_PADDING)
        pushes_lr = rb".\xb5|\x2d\xe9.[\x40-\x5f]" if thumb else rb".[\x40-\x5f]\x2d\xe9"
        self.prologue = re.compile(pushes_lr, re.S)

    def decode(self, code: bytes, address: int, count: int = 0) -> list[Instruction]:
        if address % self.alignment or not code:
            return []
        return (
            super().decode(code, address, count)
            or [
                Instruction(*row)
                for variant in self._variants
                for row in variant.disasm_lite(code, address, 1)
            ][:1]
        )

    def pc(self, instruction: Instruction) -> int:
        return instruction.address + (4 if self.thumb else 8)

    def literal(self, instruction: Instruction) -> tuple[int, int] | None:
        if "[pc" not in instruction.operands or not (
            match := _LITERAL.search(instruction.operands)
        ):
            return None
        size = self.effect(instruction.mnemonic, instruction.operands).size
        return ((self.pc(instruction) & ~3) + int(match[1] or "0", 0), size) if size else None

    def is_implausible(self, instruction: Instruction) -> bool:
        zeros = instruction.text in ("movs r0, r0", "andeq r0, r0, r0")
        return zeros or _ODD.fullmatch(instruction.mnemonic) is not None

    def transfer(self, instruction: Instruction) -> Transfer | None:
        name, condition = _parse(instruction.mnemonic)
        text = instruction.operands
        if name in ("b", "cbz", "cbnz"):
            return Transfer("jump", last_number(text), condition if name == "b" else name)
        if name in ("bl", "blx"):
            return Transfer("call", number(text), condition, exchanges=name == "blx")
        if name in ("udf", "trap"):
            return TRAP
        if name == "bx":
            return Transfer("return" if text == "lr" else "jump", None, condition)
        if name in ("tbb", "tbh"):
            return Transfer("jump", None, condition)
        if text.endswith(("pc}", "pc} ^")) and name.startswith(("pop", "ldm")):
            return Transfer("return", None, condition)
        if text.startswith("pc,") and not name.startswith(("st", "cm", "t")):
            returns = text.startswith(("pc, lr", "pc, [sp]"))
            return Transfer("return" if returns else "jump", None, condition)
        return None

    def _effect(self, mnemonic: str, text: str) -> Effect:
        name, condition = _parse(mnemonic)
        operands = split_operands(text)
        if not operands or name in ("b", "bl", "cbz", "cbnz"):
            return NO_EFFECT
        if name in ("bx", "blx"):
            return Effect(target=_value(operands[0]))
        if name in ("tbb", "tbh"):
            entry = ("load", _address(operands[0], "pc"), 1 if name == "tbb" else 2)
            return Effect(target=("add", "pc", ("shl", entry, 1)))
        if name == "cmp":
            return Effect(compares=(_value(operands[0]), _shifted(operands[1:])))
        if name in ("cmn", "tst", "teq"):
            return Effect(compares=(None, None))
        if operands[-1].startswith("{"):
            return Effect(_multiple(name, operands), condition=condition)
        if any(operand.startswith("[") for operand in operands):
            return _memory_effect(name, operands, condition)
        value = _computed(name, operands) if len(operands) > 1 else None
        writes = [(operands[0], value)]
        if name[1:] in ("mull", "mlal") or (name.startswith("vmov") and len(operands) > 2):
            writes.append((operands[1], None))
        forms = name.startswith(("adr", "movt")) or (
            name.startswith(("add", "sub")) and ("pc" in operands[1:] or "#" in operands[-1][:1])
        )
        return Effect(
            _registers_only(writes),
            value if forms and operands[0] != "pc" else None,
            compares=value[1:] if name == "subs" and isinstance(value, tuple) else None,
            target=value if operands[0] == "pc" else None,
            condition=condition,
        )


@cache
def _parse(mnemonic: str) -> tuple[str, str | None]:
    bare = mnemonic.partition(".")[0]
    match = _MNEMONIC.fullmatch(bare)
    return (match[1], match[2]) if match else (bare, None)


def _computed(name: str, operands: list[str]) -> Expression:
    if name == "adr":
        return ("add", "pc4", number(operands[1]))
    if name in ("mov", "movs", "movw"):
        return _shifted(operands[1:])
    if name == "movt":
        return ("or", ("zext", operands[0], 16), ("shl", number(operands[1]), 16))
    if name in ("uxtb", "uxth", "sxtb", "sxth") and len(operands) == 2:
        return ("zext" if name[0] == "u" else "sext", operands[1], 8 if name[3] == "b" else 16)
    if name[:3] in _OPERATORS and name[3:] in ("", "s", "w"):
        left, *right = operands if len(operands) == 2 else operands[1:]
        aligned = left == "pc" and right[0].startswith("#")
        return (_OPERATORS[name[:3]], "pc4" if aligned else _value(left), _shifted(right))
    return None


def _multiple(name: str, operands: list[str]) -> tuple[tuple[str, Expression], ...]:
    listed = operands[-1].strip("{} ^").split(", ")
    writes: list[tuple[str, Expression]] = []
    if "pop" in name or "ldm" in name:
        writes += [(register, None) for register in listed]
    if name.endswith(("push", "pop")):
        size = len(listed) * (8 if listed[0].startswith("d") else 4)
        writes.append(("sp", ("add" if "pop" in name else "sub", "sp", size)))
    elif operands[0].endswith("!"):
        writes.append((operands[0][:-1], None))
    return _registers_only(writes)


def _memory_effect(name: str, operands: list[str], condition: str | None) -> Effect:
    place = next(i for i, operand in enumerate(operands) if operand.startswith("["))
    address = _address(operands[place], "pc4")
    base = re.split(r"[,\]:]", operands[place][1:])[0]
    size = {"b": 1, "h": 2, "d": 8}.get(name[-1], 8 if operands[0].startswith("d") else 4)
    writes: list[tuple[str, Expression]] = []
    if operands[place].endswith("!"):
        writes.append((base, address if "," in operands[place] else None))
    elif place + 1 < len(operands):
        writes.append((base, ("add", address, _shifted(operands[place + 1 :]))))
    if name.startswith(("st", "vst")):
        writes += [(operands[0], None)] if "ex" in name else []
        stored = _value(operands[0]) if place == 1 and not condition else None
        return Effect(_registers_only(writes), address, "write", size, stored, condition=condition)
    if not name.startswith(("ld", "vld")):
        return NO_EFFECT
    value: Expression = ("load", address, size) if place == 1 else None
    if name.startswith("ldrs"):
        value = ("sext", value, size * 8)
    writes += [(register, value) for register in operands[:place]]
    target = value if operands[0] == "pc" else None
    return Effect(
        _registers_only(writes), address, "read", size, target=target, condition=condition
    )


def _address(operand: str, pc: str) -> Expression:
    base, *offset = operand.strip("[]!").split(", ")
    start = pc if base == "pc" else _value(base.partition(":")[0])
    return ("add", start, _shifted(offset)) if offset else start


def _value(operand: str) -> Expression:
    return operand if operand in _REGISTERS else number(operand)


def _shifted(operands: list[str]) -> Expression:
    value = _value(operands[0])
    if len(operands) == 1:
        return value
    if operands[1].startswith("lsl "):
        return ("shl", value, _value(operands[1][4:]))
    # An immediate may be printed with its rotation, as in a PLT entry's `add ip, pc, #0, #12`.
    rotation = number(operands[1])
    if isinstance(value, int) and rotation is not None:
        return (value >> rotation | value << 32 - rotation) & 0xFFFFFFFF
    return None


def _registers_only(writes: list[tuple[str, Expression]]) -> tuple[tuple[str, Expression], ...]:
    return tuple(write for write in writes if write[0] in _REGISTERS and write[0] != "pc")

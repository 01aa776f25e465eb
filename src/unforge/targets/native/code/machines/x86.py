"""x86 and x86-64."""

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
    number,
)
from unforge.targets.native.code.model import Access, Instruction

_REGISTERS: dict[str, tuple[str, int]] = {"rip": ("pc", 64)}
for _name in ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp"):
    _low = _name[0] + "l" if _name[1] == "x" else _name + "l"
    for _spelling, _bits in ((f"r{_name}", 64), (f"e{_name}", 32), (_name, 16), (_low, 8)):
        _REGISTERS[_spelling] = (_name, _bits)
for _number in range(8, 16):
    for _suffix, _bits in (("", 64), ("d", 32), ("w", 16), ("b", 8)):
        _REGISTERS[f"r{_number}{_suffix}"] = (f"r{_number}", _bits)
_HIGH_BYTES = {"ah": "ax", "bh": "bx", "ch": "cx", "dh": "dx"}
_SIZES = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "tbyte": 10, "xword": 10}
_SIZES |= {"xmmword": 16, "ymmword": 32, "zmmword": 64}
_CONDITIONS = {"ja": "hi", "jbe": "ls", "jae": "hs", "jb": "lo"}
_ARITHMETIC = {"add", "sub", "and", "or", "shl", "shr"}
_KEEPS_FLAGS = ("mov", "cmov", "set", "vmov", "j", "xchg")
_ONLY_READS = re.compile(
    r"test|bt|i?div|mul|v?u?comis.|f(?!i?st|nst).*|prefetch.*|cmps.|scas.|ldmxcsr|j.*|ret.*"
)
_ALSO_WRITES = {
    name: registers.split()
    for names, registers in {
        "mul div idiv rdtsc xgetbv cmpxchg8b cmpxchg16b": "ax dx",
        "cdq cqo cwd": "dx",
        "cwde cbw cmpxchg lahf xlatb int": "ax",
        "cpuid": "ax bx cx dx",
        "syscall rdtscp": "ax cx dx r11",
        "loop loope loopne pcmpistri pcmpestri": "cx",
        "pushal popal pushfd popfd pushfq popfq enter": "sp",
    }.items()
    for name in names.split()
}
_ODD = re.compile(
    r"ins?[bwd]?|outs?[bwd]?|aa[adms]|da[as]|arpl|bound|l[de]s|lcall|ljmp|retf.*|iret.*|int[o1]"
    r"|salc|sti|cli|cmc|enter|xlatb|loopn?e"
)


class X86(Dialect):
    alignment = 1
    results = ("ax", "dx")
    scratch = ("r11",)
    padding = re.compile(
        rb"(?:[\xcc\x90]|\0\0+|\0\Z|\x0f\x0b|\x66+\x90|\x8b\xff(?!\x55)|\x89\xf6(?=\x8d\xbc)"
        rb"|\x66*\x2e?\x0f\x1f(?:\0|\x40\0|\x44\0\0|\x80\0{4}|\x84\0{5})"
        rb"|\x2e?\x8d(?:[\x76\x49]\0|\x74\x26\0|\x64\x24\0|[\xb6\xbf\x9b]\0{4}"
        rb"|(?:\xb4\x26|\xbc\x27|\xa4\x24)\0{4}))*"
    )
    prologue = re.compile(
        rb"\xf3\x0f\x1e[\xfa\xfb]|(?:\x8b\xff)?\x55\x48?(?:\x89\xe5|\x8b\xec)|\x48[\x83\x81]\xec"
        rb"|(?:[\x40\x41]?[\x53-\x57]){2}\x48?[\x83\x81]\xec|\x55\x53\x57\x56|\x55\x57\x56\x53"
        rb"|\x55\x41\x57|\x41\x57\x41\x56|\x48\x89\x5c\x24\x08"
    )

    epilogue = re.compile(rb"(?:[\x5b-\x5f\xc9]|\x83\xc4.)\xc3|\xc3\Z", re.S)

    def __init__(self, bits: int) -> None:
        mode = capstone.CS_MODE_64 if bits == 64 else capstone.CS_MODE_32
        super().__init__(capstone.CS_ARCH_X86, mode)
        self.bits = bits
        self._kinds: dict[str, Transfer | None] = {}

    def pc(self, instruction: Instruction) -> int:
        return instruction.address + instruction.size

    def is_implausible(self, instruction: Instruction) -> bool:
        zeros = instruction.mnemonic == "add" and instruction.operands.endswith("ax], al")
        return zeros or _ODD.fullmatch(instruction.mnemonic) is not None

    def transfer(self, instruction: Instruction) -> Transfer | None:
        try:
            kind = self._kinds[instruction.mnemonic]
        except KeyError:
            kind = self._kinds[instruction.mnemonic] = _kind(instruction.mnemonic.split()[-1])
        if kind is None or kind is RETURN or kind is TRAP:
            return kind
        if not instruction.operands[:1].isdigit():
            return kind
        return Transfer(kind.kind, number(instruction.operands), kind.condition)

    def _effect(self, mnemonic: str, text: str) -> Effect:
        name = mnemonic.rpartition(" ")[2]
        if name in ("nop", "endbr64", "endbr32") or (name[0] == "j" and name != "jmp"):
            return NO_EFFECT
        operands = text.split(", ") if text else []
        address, size = next((_memory(o) for o in operands if "[" in o), (None, 0))
        word = self.bits // 8
        first = self._value(operands[0]) if operands else None
        second = self._value(operands[1]) if len(operands) > 1 else None
        match name:
            case "call" | "jmp":
                return Effect((), address, "read", size, target=first)
            case "push":
                top = ("sub", "sp", word)
                if address is None and not isinstance(first, int):
                    return Effect((("sp", top),), top, "write", word, first)
                pushed = address if address is not None else first
                return Effect((("sp", top),), pushed, "read" if size else "address", size)
            case "pop":
                popped = self._write(operands[0], ("load", "sp", word))
                return Effect((("sp", ("add", "sp", word)), *popped), address, "write", size)
            case "leave":
                return Effect((("sp", ("add", "bp", word)), ("bp", None)))
            case "lea":
                return Effect(self._write(operands[0], address), address)
            case "cdqe":
                return Effect((("ax", ("sext", "ax", 32)),))
            case "cmp":
                return Effect((), address, "read", size, compares=(first, second))

        value: Expression = None
        if name in ("mov", "movabs", "movzx"):
            value = second
        elif name in ("movsx", "movsxd"):
            value = ("sext", second, size * 8 or _REGISTERS.get(operands[1], ("", 8))[1])
        elif name in _ARITHMETIC:
            value = (name, first, second)
        elif name in ("inc", "dec"):
            value = ("add", first, 1 if name == "inc" else -1)
        elif name == "xor" and operands[0] == operands[1]:
            value = 0
        widening = name == "imul" and len(operands) == 1
        changes = bool(operands) and not widening and not _ONLY_READS.fullmatch(name)
        writes = self._write(operands[0], value) if changes else ()
        if name in ("xchg", "xadd", "mulx"):
            writes += self._write(operands[1], None)
        others = _ALSO_WRITES.get("mul" if widening else name, [])
        if "[rdi]" in text or "[edi]" in text or name.startswith("lods"):
            strings = mnemonic.startswith("rep") or "es:" in text or text.count("[") == 2
            others = ["si", "di", "cx"] if strings or name[:4] in ("stos", "lods") else others
        writes += tuple((register, None) for register in others)
        access: Access = "write" if changes and "[" in operands[0] else "read"
        if address is None and isinstance(value, int):
            address, access = value, "address"
        compares = None if name.startswith(_KEEPS_FLAGS) else (None, None)
        if name == "sub":
            compares = (first, second)  # type: ignore[assignment]
        return Effect(writes, address, access, size, value if access == "write" else None, compares)

    def _value(self, operand: str) -> Expression:
        if "[" in operand:
            return ("load", *_memory(operand))
        if register := _REGISTERS.get(operand):
            name, bits = register
            return name if bits == self.bits else ("zext", name, bits)
        return number(operand)

    def _write(self, operand: str, value: Expression) -> tuple[tuple[str, Expression], ...]:
        if operand in _HIGH_BYTES:
            return ((_HIGH_BYTES[operand], None),)
        if operand not in _REGISTERS:
            return ()
        name, bits = _REGISTERS[operand]
        if bits < 32:  # the rest of the register keeps its value
            return ((name, ("low", value, bits)),)
        return ((name, value if bits == self.bits else ("zext", value, bits)),)


def _kind(name: str) -> Transfer | None:
    if name.startswith(("ret", "iret", "sysret")):
        return RETURN
    if name in ("ud2", "ud1", "ud0", "hlt", "int3"):
        return TRAP
    if name in ("call", "lcall"):
        return Transfer("call")
    if name in ("jmp", "ljmp"):
        return Transfer("jump")
    if name.startswith(("j", "loop", "xbegin")):
        return Transfer("jump", condition=_CONDITIONS.get(name, name))
    return None


def _memory(operand: str) -> tuple[Expression, int]:
    before, _, inside = operand.partition("[")
    size = _SIZES.get(before.partition(" ")[0], 0)
    if before.endswith(("fs:", "gs:")):
        return ("add", None, 0), size
    total: Expression = None
    for index, term in enumerate(inside.partition("]")[0].replace("- ", "+ -").split(" + ")):
        name, _, scale = term.partition("*")
        part: Expression = _REGISTERS[name][0] if name in _REGISTERS else number(name)
        if name in ("riz", "eiz"):
            part = 0
        if scale:
            part = ("mul", part, int(scale))
        total = ("add", total, part) if index else part
    return total, size

"""Machines whose control flow is followed, but not the values in their registers."""

import re
import struct
from itertools import pairwise

import capstone
from msgspec.structs import replace

from unforge.targets.native.code.machines.dialect import (
    RETURN,
    TRAP,
    Dialect,
    Transfer,
    last_number,
    number,
)
from unforge.targets.native.code.model import Instruction


def _byte_order(big: bool) -> int:
    return int(capstone.CS_MODE_BIG_ENDIAN if big else capstone.CS_MODE_LITTLE_ENDIAN)


class Mips(Dialect):
    delay_slot = True
    follows_values = False
    _BRANCH = re.compile(r"b(?:eq|ne|eqz|nez|gez|gtz|lez|ltz|c1[tf])l?")

    def __init__(self, wide: bool, big: bool) -> None:
        # The 32-bit mode lacks the 64-bit floating-point forms that 32-bit programs now use.
        super().__init__(capstone.CS_ARCH_MIPS, capstone.CS_MODE_MIPS64 | _byte_order(big))
        self.bits = 64 if wide else 32

    def transfer(self, instruction: Instruction) -> Transfer | None:
        name, target = instruction.mnemonic, last_number(instruction.operands)
        if name in ("jal", "bal", "jalr", "bgezal", "bltzal"):
            return Transfer("call", target)
        if name in ("j", "b", "jr"):
            return RETURN if instruction.operands == "$ra" else Transfer("jump", target)
        return Transfer("jump", target, name) if self._BRANCH.fullmatch(name) else None


class PowerPC(Dialect):
    follows_values = False
    padding = re.compile(rb"(?:\0{4}|\x60\0\0\0|\0\0\0\x60|\x7f\xe0\0\x08|\x08\0\xe0\x7f)*")
    _BRANCH = re.compile(r"b(c|t|f|dn?z[tf]?|lt|le|eq|ge|gt|ne|un|nu|so|ns)?(lr|ctr)?(l)?a?[+-]?")

    def __init__(self, wide: bool, big: bool) -> None:
        mode = capstone.CS_MODE_64 if wide or not big else capstone.CS_MODE_32
        super().__init__(capstone.CS_ARCH_PPC, mode | _byte_order(big))
        self.bits = 64 if wide else 32

    def transfer(self, instruction: Instruction) -> Transfer | None:
        if not (match := self._BRANCH.fullmatch(instruction.mnemonic)):
            return TRAP if instruction.mnemonic == "trap" else None
        condition, register, links = match.groups()
        if register == "lr" and not links:
            return Transfer("return", None, condition)
        target = None if register else last_number(instruction.operands)
        return Transfer("call" if links else "jump", target, condition)


class RiscV(Dialect):
    alignment = 2
    follows_values = False
    padding = re.compile(rb"(?:\0\0|\x01\0|\x13\0\0\0)*")
    _BRANCH = re.compile(r"b(?:eq|ne|lt|ge|gt|le)[uz]?")

    def __init__(self, wide: bool) -> None:
        mode = capstone.CS_MODE_RISCV64 if wide else capstone.CS_MODE_RISCV32
        super().__init__(capstone.CS_ARCH_RISCV, mode | capstone.CS_MODE_RISCVC)
        self.bits = 64 if wide else 32

    def decode(self, code: bytes, address: int, count: int = 0) -> list[Instruction]:
        """A far call is `auipc` and `jalr`. Its target is noted after the second's operands."""
        row = super().decode(code, address, count)
        for index, (first, second) in enumerate(pairwise(row), 1):
            if first.mnemonic == "auipc" and second.mnemonic in ("jalr", "jr"):
                upper, lower = struct.unpack_from(
                    "<ii", code.ljust(len(code) + 2), first.address - address
                )
                if second.size == 4 and upper >> 7 & 31 == lower >> 15 & 31:
                    target = (first.address + (upper & ~0xFFF) + (lower >> 20)) % (1 << self.bits)
                    row[index] = replace(second, operands=f"{second.operands} # {target:#x}")
        return row[:-1] if len(row) > 1 and row[-1].mnemonic == "auipc" else row

    def transfer(self, instruction: Instruction) -> Transfer | None:
        name = instruction.mnemonic.removeprefix("c.")
        if name == "ret" or (name == "jr" and instruction.operands == "ra"):
            return RETURN
        if name in ("jr", "jalr"):
            links = name == "jalr" and not instruction.operands.startswith("zero")
            return Transfer(
                "call" if links else "jump", number(instruction.operands.partition("# ")[2])
            )
        if name in ("j", "jal") or self._BRANCH.fullmatch(name):
            # Capstone prints these targets as offsets.
            offset = last_number(instruction.operands) or 0
            target = (instruction.address + offset) % (1 << self.bits)
            condition = name if name[0] == "b" else None
            return Transfer("call" if name == "jal" else "jump", target, condition)
        return TRAP if name == "unimp" else None

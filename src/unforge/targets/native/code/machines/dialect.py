"""The little that flow analysis needs to know of an instruction, read from its text.

Capstone's text is several times quicker to get than its operand structures, and the same text
recurs so often that what it means can be remembered.
"""

import re
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, Literal

import capstone
import msgspec

from unforge.targets.native.code.model import Access, Instruction

# A number, a register, or (operator, left, right). None is a value that is not followed.
# The operators are those of values.OPERATORS, and ("load", address, size).
# "pc" is the program counter as the machine reads it, and "pc4" the same rounded down to a word.
type Expression = int | str | tuple[Any, ...] | None

_OPERAND = re.compile(r"(?:\[[^\]]*\]|\{[^}]*\}|[^,\[{])+")


class Transfer(msgspec.Struct, frozen=True, gc=False):
    kind: Literal["jump", "call", "return", "trap"]
    target: int | None = None
    condition: str | None = None  # "hi", "ls", "hs" and "lo" as on ARM; any other text otherwise
    exchanges: bool = False  # between ARM and Thumb


class Effect(msgspec.Struct, frozen=True, gc=False):
    """All expressions are of the registers before the instruction."""

    writes: tuple[tuple[str, Expression], ...] = ()
    address: Expression = None  # of the memory that it uses, or the address that it forms
    access: Access = "address"
    size: int = 0
    stored: Expression = None
    compares: tuple[Expression, Expression] | None = None  # what the flags now reflect
    target: Expression = None  # of an indirect transfer
    condition: str | None = None  # under which it runs at all


NO_EFFECT = Effect()
RETURN = Transfer("return")
TRAP = Transfer("trap")


class Dialect(ABC):
    alignment = 4
    bits = 32
    delay_slot = False
    follows_values = True
    thumb = False
    literal_pools = False
    results: tuple[str, ...] = ()  # the registers that a call leaves changed and meaningful
    scratch: tuple[str, ...] = ()  # those that a stub may use
    padding = re.compile(rb"(?:\0\0\0\0)*")
    prologue = re.compile(rb"(?!)")
    epilogue = re.compile(rb"(?!)")  # bytes that all but surely hold a return

    def __init__(self, architecture: int, mode: int) -> None:
        self._capstone = capstone.Cs(architecture, mode)
        self.effect = lru_cache(maxsize=1 << 16)(self._effect)

    def decode(self, code: bytes, address: int, count: int = 0) -> list[Instruction]:
        """Instructions in a row, up to the first bytes that are none."""
        if not code:
            return []
        return [Instruction(*row) for row in self._capstone.disasm_lite(code, address, count)]

    def pc(self, instruction: Instruction) -> int:
        return instruction.address

    def literal(self, instruction: Instruction) -> tuple[int, int] | None:
        """The address and size of data among the code that this instruction loads."""
        return None

    def is_implausible(self, instruction: Instruction) -> bool:
        """Whether this is likelier to be data read as code than a compiler's work."""
        return False

    @abstractmethod
    def transfer(self, instruction: Instruction) -> Transfer | None: ...

    def _effect(self, mnemonic: str, operands: str) -> Effect:
        return NO_EFFECT


def split_operands(text: str) -> list[str]:
    return [operand.strip() for operand in _OPERAND.findall(text)]


def number(text: str) -> int | None:
    try:
        return int(text.removeprefix("#"), 0)
    except ValueError:
        return None


def last_number(text: str) -> int | None:
    return number(text.rpartition(" ")[2])

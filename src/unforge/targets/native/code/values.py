"""Following constants through registers and stack slots, to learn which addresses code forms."""

import heapq
import operator
from collections.abc import Callable
from typing import Any

from unforge.targets.native.code.machines.dialect import Dialect, Effect, Expression
from unforge.targets.native.code.memory import Memory
from unforge.targets.native.code.model import Instruction


class Address(int):
    """Known to be an address: made from the program counter, or moved by the loader."""


class Stack(int):
    """An address in this function's stack frame."""


class Imported(int):
    """Whatever the loader puts into the slot at this address."""


type Known = dict[Any, Any]  # by register name, or by the address of a stack slot

ENTRY_STACK = Stack(0x7000_0000)
OPERATORS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "shl": lambda value, by: value << (by & 63),
    "shr": lambda value, by: value >> (by & 63),
    "zext": lambda value, bits: value & (1 << bits) - 1,
    "low": lambda value, bits: value & (1 << bits) - 1,  # with unknown bits above
    "sext": lambda value, bits: (value + (1 << bits - 1) & (1 << bits) - 1) - (1 << bits - 1),
    "address": lambda value, _: Address(value),
}
_PC_THUNK_REGISTERS = {0x04: "ax", 0x0C: "cx", 0x14: "dx", 0x1C: "bx", 0x2C: "bp", 0x34: "si"}
_PC_THUNK_REGISTERS[0x3C] = "di"
_FRAME_REGISTERS = ("sp", "bp", "x29", "fp", "r7")
_LARGEST_LOCAL = 128


class Values:
    """What is known at one point of a function. `step` moves past an instruction.

    When `symbolic`, an unknown value is an expression of the values at the start, not None.
    """

    def __init__(
        self, memory: Memory, dialect: Dialect, known: Known, symbolic: bool = False
    ) -> None:
        self.memory, self.dialect, self.symbolic = memory, dialect, symbolic
        self.known = dict(known)
        self._mask = (1 << dialect.bits) - 1
        self._pc = 0
        # What ARM's conditional instructions wrote, for those that follow under that condition.
        self._conditional: dict[str, Known] = {}
        self._condition: Known = {}

    def enter(self, instruction: Instruction) -> Effect:
        """Make `of` evaluate as this instruction does."""
        effect = self.dialect.effect(instruction.mnemonic, instruction.operands)
        self._pc = self.dialect.pc(instruction)
        if effect.condition:
            self._condition = self._conditional.setdefault(effect.condition, {})
        elif self._condition:
            self._condition = {}
        return effect

    def step(self, instruction: Instruction, effect: Effect) -> None:
        """Apply the instruction that was last entered."""
        known = self.known
        results = [(register, self.of(value)) for register, value in effect.writes]
        if effect.access == "write":
            self._store(effect)
        for register, value in results:
            for written in self._conditional.values():
                if not effect.condition:
                    written.pop(register, None)
            if effect.condition:
                self._condition[register], value = value, None
            if value is not None:
                known[register] = value
            elif self.symbolic:
                known[register] = f"{register}@{instruction.address}"
            else:
                known.pop(register, None)

    def call(self, instruction: Instruction, target: int | None) -> None:
        """Apply a call. A compiler reads no other register afterwards unless it was preserved."""
        known, after = self.known, Address(instruction.address + instruction.size)
        if self.dialect.alignment == 1 and self.dialect.bits == 32 and target is not None:
            if target == after and isinstance(top := known.get("sp"), Stack):
                known["sp"] = Stack(top - 4)
                known[top - 4] = after
                return
            code = self.memory.stored(target, 4)  # __x86.get_pc_thunk: mov REG, [esp]; ret
            if code[:1] == b"\x8b" and code[2:] == b"\x24\xc3" and code[1] in _PC_THUNK_REGISTERS:
                known[_PC_THUNK_REGISTERS[code[1]]] = after
                return
        lent = [v for k, v in known.items() if type(v) is Stack and k not in _FRAME_REGISTERS]
        for key in [key for key in known if isinstance(key, int)] if lent else ():
            if known[key] != self.memory.global_offset_table and any(
                start <= key < start + _LARGEST_LOCAL for start in lent
            ):
                del known[key]
        for register in self.dialect.results:
            known.pop(register, None)
            if self.symbolic:
                known[register] = f"{register}@{instruction.address}"

    def of(self, expression: Expression) -> Any:
        if isinstance(expression, str):
            if expression == "pc" or expression == "pc4":
                return Address(self._pc if expression == "pc" else self._pc & ~3)
            if self._condition and expression in self._condition:
                return self._condition[expression]
            return self.known.get(expression, expression if self.symbolic else None)
        if not isinstance(expression, tuple):
            return expression
        name, left, right = expression
        if (left := self.of(left)) is None or (right := self.of(right)) is None:
            return None
        if name == "load":
            return self._load(left, right)
        if not isinstance(left, int) or not isinstance(right, int):
            return (name, left, right)
        if type(left) is Imported or type(right) is Imported:
            return None
        if name == "low" and not self.symbolic:
            return None
        result = OPERATORS[name](left, right)
        if name == "address":
            return result
        result &= self._mask
        if type(left) is int:
            return type(right)(result) if name == "add" else result
        return type(left)(result) if type(right) is int and name in _KEEP_KIND else result

    def _load(self, address: Any, size: int) -> Any:
        word = size == self.memory.word
        if type(address) is Stack or not isinstance(address, int):
            if address in self.known and not isinstance(address, str) and (word or self.symbolic):
                return self.known[address]
        elif self.is_pointer(address) and self.memory.is_constant(address):
            if word and (fixup := self.memory.fixup_at(address)):
                return Imported(address) if fixup.target is None else Address(fixup.target)
            return self.memory.number_at(address, size)
        return ("load", address, size) if self.symbolic else None

    def _store(self, effect: Effect) -> None:
        address = self.of(effect.address)
        if type(address) is not Stack and not isinstance(address, tuple):
            return
        value, word = self.of(effect.stored), self.memory.word
        if isinstance(address, Stack):
            for slot in range(address - address % word, address + effect.size, word):
                self.known.pop(slot, None)
        self.known.pop(address, None)
        worth_keeping = type(value) is not int and effect.size == word
        if value is not None and (self.symbolic or worth_keeping):
            self.known[address] = value

    def is_pointer(self, value: object) -> bool:
        kind = type(value)
        return kind is Address or (kind is int and self.memory.absolute)


_KEEP_KIND = ("add", "sub", "and", "zext")


def propagate(
    entry: int,
    successors: dict[int, tuple[int, ...]],
    run: Callable[[int, Known], Known],
) -> dict[int, Known]:
    """What holds at the start of each block on every path to it. `run` passes through a block."""
    before: dict[int, Known] = {entry: {"sp": ENTRY_STACK}}
    waiting, queued = [entry], {entry}
    while waiting:
        block = heapq.heappop(waiting)
        queued.remove(block)
        after = run(block, before[block])
        for successor in successors[block]:
            old = before.get(successor)
            if old is None:
                before[successor] = after
            else:
                common = {key: value for key, value in old.items() if after.get(key) == value}
                if len(common) == len(old):
                    continue
                before[successor] = common
            if successor not in queued:
                queued.add(successor)
                heapq.heappush(waiting, successor)
    return before

"""How many argument registers a call can be using: those that hold something on every path to it.

This bounds the arguments of a callee that cannot be read, such as one called through a pointer.
"""

from collections.abc import Callable
from functools import lru_cache

from unforge.core.errors import UnforgeError
from unforge.targets.native.code.model import Procedure
from unforge.targets.native.program import Program
from unforge.workflows.recover.lifting.code import Code
from unforge.workflows.recover.lifting.machines import Machine

_MOST_CALLERS = 10
_LARGEST_CALLER = 4_000  # bytes


def supplied(code: Code, site: int, registers: tuple[int, ...], arriving: Callable[[], int]) -> int:
    """`arriving` tells how many of the registers hold the function's own arguments on entry."""
    for count, register in enumerate(registers):
        sources = _sources(code, site, register)
        if "call" in sources or ("entry" in sources and count >= arriving()):
            return count
    return len(registers)


def _sources(code: Code, site: int, register: int) -> set[str]:
    """Besides writes, what may have left the register as it is at this instruction."""
    machine, found = code.machine, set()
    holds_result = register in (machine.integer_result, machine.float_result)
    home = next((b.address for b in code.blocks.values() if 0 <= site - b.address < b.size), None)
    pending, seen = [] if home is None else [(home, site)], set[int]()
    while pending:
        start, end = pending.pop()
        for step in reversed(code.steps(start)):
            if step.instruction.address >= end:
                continue
            if call := code.calls.get(step.instruction.address):
                if call.tail or _leaves_alone(code.program, machine, call.target, register):
                    continue
                found |= set() if holds_result else {"call"}
                break
            if register in step.writes:
                break
        else:
            found |= {"entry"} if start == code.procedure.address else set()
            earlier = code.predecessors[start] - seen
            seen |= earlier
            pending += [(each, 1 << 64) for each in earlier]
    return found


@lru_cache(maxsize=8192)
def _leaves_alone(program: Program, machine: Machine, target: int | None, register: int) -> bool:
    """gcc keeps values in argument registers across calls of simple functions that it can see."""
    procedure = program.procedure_at(target) if target else None
    if not procedure or procedure.size > _LARGEST_CALLER or program.listing(procedure).calls:
        return False
    try:
        steps = Code(program, machine, procedure).all_steps()
    except UnforgeError:
        return False
    exported = any(each.exported for each in program.image.symbols if each.address == target)
    return not exported and not any(register in step.writes for step in steps)


@lru_cache(maxsize=4096)
def most_arguments(program: Program, machine: Machine, procedure: Procedure) -> int:
    """The fewest integer registers that any of a few callers supplies."""
    registers = machine.integer_arguments
    least = len(registers)
    if fixed_arguments(Code(program, machine, procedure)):
        return least
    sites = sorted(program.callers(procedure)[0], key=lambda each: (each.tail, each.caller.size))
    for site in sites[:: 1 + len(sites) // (2 * _MOST_CALLERS)][:_MOST_CALLERS] if least else ():
        if site.caller.size <= _LARGEST_CALLER:
            try:
                code = Code(program, machine, site.caller)
            except UnforgeError:
                continue
            least = supplied(code, site.site, registers[:least], lambda: len(registers))
    return least


def fixed_arguments(code: Code) -> int | None:
    """For a variadic System V function, how many registers come before those that it saves."""
    machine = code.machine
    steps = code.steps(code.procedure.address)
    if machine.positional or not any(step.instruction.text == "test al, al" for step in steps):
        return None
    written: set[int] = set()
    saved: set[int] = set()
    for step in steps:
        if step.instruction.text == "test al, al":
            break
        if (
            step.instruction.operands.startswith("qword ptr [r")
            and step.instruction.mnemonic == "mov"
        ):
            saved |= step.reads - written
        if code.is_call(step) or machine.integer_result in step.writes:
            return None
        written |= step.writes
    registers = machine.integer_arguments
    return 1 + max((i for i, register in enumerate(registers) if register not in saved), default=0)

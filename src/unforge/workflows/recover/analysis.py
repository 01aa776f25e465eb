"""From a procedure to its settled graph and signature. Callees are read the same way."""

import sys
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from unforge.core.errors import UnforgeError
from unforge.targets.native.code.model import Call, Procedure
from unforge.targets.native.program import Program
from unforge.workflows.recover.ir.algebra import part
from unforge.workflows.recover.ir.graph import Function
from unforge.workflows.recover.ir.types import (
    INT,
    POINTER,
    VOID,
    Signature,
    Type,
    floating,
    integer,
    unsupported,
)
from unforge.workflows.recover.ir.values import Value, variable, walk
from unforge.workflows.recover.lifting.code import Code, Step
from unforge.workflows.recover.lifting.library import library_signature, standard_name
from unforge.workflows.recover.lifting.lifter import Known, Lifter
from unforge.workflows.recover.lifting.machines import STACK, Machine, machine_for
from unforge.workflows.recover.lifting.results import Result, likely_results
from unforge.workflows.recover.passes.frame import Frame, follow_allocations
from unforge.workflows.recover.passes.inference import Inference
from unforge.workflows.recover.passes.narrowing import narrow, origins, phi_sources
from unforge.workflows.recover.passes.settling import (
    forget_undefined,
    join_straight_runs,
    resolve_flags,
    settle,
)
from unforge.workflows.recover.passes.switches import index_switches

LARGEST_FUNCTION = 40_000  # bytes
_LARGEST_CALLEE = (0, 1_200, 6_000)  # bytes that are worth reading, by the depth left
_MOST_NARROWING_ROUNDS = 6
_MOST_PARAMETERS = 32
_RECURSION_LIMIT = 20_000


@dataclass(frozen=True)
class Reading:
    """The choices that the code leaves open."""

    result: int = 0  # which of the likely kinds of result
    cautious: bool = False  # keep the stack frame whole, and pass unknown callees all they may want


@dataclass
class Analysis:
    machine: Machine
    function: Function
    parameters: list[tuple[Value, bool]]  # each with whether it comes in a float register
    result: Result
    results: int  # how many kinds are likely
    popped: int
    spared: frozenset[int]
    guessed: bool  # some call's arguments are a guess

    @property
    def result_bits(self) -> int:
        returned = (b.value for b in self.function.blocks if b.exit == "return" and b.value)
        return next((value.bits for value in returned), 0)

    def infer(self) -> Inference:
        floats = [value for value, floating in self.parameters if floating]
        return Inference(self.function, self.machine.bits, floats, self.result in ("float", "floats"))


def analyse(program: Program, procedure: Procedure, reading: Reading, depth: int = 2) -> Analysis:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    if (size := sum(size for _, size in procedure.spans)) > LARGEST_FUNCTION:
        raise unsupported(f"it has {size} bytes, and the limit is {LARGEST_FUNCTION}")
    machine = machine_for(program.image.machine, program.image.format == "pe")
    code = Code(program, machine, procedure)
    known = partial(_known, program, machine, depth)

    def result_of(step: Step) -> Type | None:
        call = code.calls.get(step.instruction.address)
        callee = call and known(call)
        return callee.signature.result if callee else None

    results = likely_results(code, result_of)
    lifter = Lifter(code, known, results[reading.result], reading.cautious or depth < 2)
    function = lifter.lift()
    settle(function, program)
    resolve_flags(function, program)
    protected = any("stack_chk_fail" in (call.name or "") for call in code.listing.calls)
    follow_allocations(function, lifter.allocations)
    Frame(function, machine, lifter.lowest, reading.cautious, protected).promote()
    settle(function, program)
    index_switches(function, lifter.tables)
    _narrow_result(function, lifter.result)
    for _ in range(_MOST_NARROWING_ROUNDS):
        changed = narrow(function)
        settle(function, program)
        if not changed:
            break
    for _ in range(2):  # settling may find that a phi is never set
        forget_undefined(function)
        settle(function, program)
    join_straight_runs(function)
    spared = {machine.integer_result, machine.second_result, machine.float_result or -1}
    for step in code.all_steps():
        if code.is_call(step):
            call = code.calls.get(step.instruction.address)
            callee = call and known(call)
            spared &= callee.spared if callee else set()
        spared -= step.writes
    return Analysis(
        machine,
        function,
        _parameters(function, machine, lifter.popped),
        lifter.result,
        len(results),
        lifter.popped,
        frozenset(spared),
        lifter.guessed,
    )


def _known(program: Program, machine: Machine, depth: int, call: Call) -> Known | None:
    if call.name and (signature := library_signature(machine, standard_name(call.name))):
        return Known(signature if call.target is None else replace(signature, header=None))
    return None if call.target is None else _read_callee(program, call.target, depth)


@lru_cache(maxsize=4096)
def _read_callee(program: Program, address: int, depth: int) -> Known | None:
    procedure = program.procedure_at(address)
    if not procedure or procedure.address != address or procedure.size > _LARGEST_CALLEE[depth]:
        return None
    try:
        analysis = analyse(program, procedure, Reading(), depth - 1)
    except UnforgeError:
        return None
    if analysis.result == "floats":
        return None
    types = analysis.infer()

    def plain(kind: Type) -> Type:
        return POINTER if kind.kind == "pointer" else kind

    parameters = tuple(plain(types.of(value)) for value, _ in analysis.parameters)
    result = plain(types.result(analysis.result_bits)) if analysis.result_bits else VOID
    return Known(Signature(result, parameters, popped=analysis.popped), analysis.spared)


def _parameters(function: Function, machine: Machine, popped: int) -> list[tuple[Value, bool]]:
    """In an order that C would pass as the code expects, with unused ones filled in."""
    waiting = dict(function.parameters)
    if machine.positional:  # the first four slots of the stack are the callee's own
        waiting = {p: v for p, v in waiting.items() if not STACK <= p < STACK + 4 * machine.word}
    found: list[tuple[Value, bool]] = []
    kinds: list[Type] = []
    while waiting or machine.places([*kinds, INT])[-1] - STACK in range(popped):
        as_integer, as_float = (machine.places([*kinds, k])[-1] for k in (INT, floating(64)))
        only_floats = all(place in machine.float_arguments for place in waiting)
        if machine.positional:
            is_float = as_float in waiting and as_float < STACK
        else:
            is_float = as_float < STACK and only_floats
        value = waiting.pop(as_float if is_float else as_integer, None) or variable(32)
        if machine.positional:
            waiting.pop(as_integer, None)
        found.append((value, is_float))
        kinds.append(floating(value.bits) if is_float else integer(value.bits))
        if len(found) > _MOST_PARAMETERS:
            raise unsupported("its arguments on the stack could not be told apart")
    return found


def _narrow_result(function: Function, result: Result) -> None:
    returning = [block for block in function.blocks if block.exit == "return" and block.value]
    phis = phi_sources(function)
    found = [each for block in returning if block.value for each in origins(block.value, phis)]
    if result == "float":
        singles = {_is_single(each) for each in found} - {None}
        bits = 32 if singles == {True} else 64
    elif result in ("pair", "floats"):
        return
    elif any(_is_byte(each) for each in found) and all(part(v, 0, 8).ones <= 1 for v in found):
        bits = 8
    elif all(not each.ones >> 32 or part(each, 32, 32).op == "undefined" for each in found):
        bits = 32
    else:
        return
    for block in returning:
        block.value = block.value and part(block.value, 0, bits)


def _is_byte(value: Value) -> bool:
    """Whether a truth value was put in the low byte of a register that held something else."""
    mixed = any(each.op == "join" for each in walk([value]))
    return mixed and value.ones > 0xFF and part(value, 0, 8).ones == 1


def _is_single(value: Value) -> bool | None:
    """Whether the low half of a float register holds a float, not a double. None if unclear."""
    if value.op == "const":
        return not value.detail >> 32 if value.detail else None
    if value.op in ("and", "or", "xor", "not"):
        return next((s for arg in value.args[::-1] if (s := _is_single(arg)) is not None), None)
    if value.op == "join":
        return not (value.args[1].op == value.args[0].op and value.args[0].op[0] == "f")
    return None if value.op in ("var", "slice", "undefined") else value.op == "zext"

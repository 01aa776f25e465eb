"""What a function returns, judged from its callers' code or from its own."""

from typing import Any

from angr import sim_type

from unforge.targets.native.engines.angr.call_sites import FROM_CALL, states_after_blocks
from unforge.targets.native.engines.angr.debug_types import integer_type
from unforge.targets.native.engines.angr.graph import FlowGraph, Site
from unforge.targets.native.engines.angr.registers import RegisterFlow


def used_result(flow: RegisterFlow, target: int | None, sites: list[Site], graph: FlowGraph) -> Any:
    """The type that the callers read, or None if they hand the result on unread."""
    registers = frozenset([flow.result, *flow.floats[:1]])
    registers -= flow.preserved(target)
    integer = floating = 0
    passed_on = False
    for site in sites:
        if site.tail:
            passed_on |= site.returns
        elif site.returns:
            uses = flow.first_uses(graph.blocks[site.block].end, registers, 1)
            integer = max(integer, uses.widths.get(flow.result, 0))
            if flow.floats and (width := uses.widths.get(flow.floats[0], 0)):
                floating = width if width <= 8 else 4 if uses.float_sizes == {4} else 8
            passed_on |= flow.result in uses.returned
    if floating and not integer:
        return float_type(floating)
    if integer and not floating:
        return integer_type(min(integer, flow.space.word))
    unsure = passed_on or floating or flow.result not in registers
    return None if unsure else integer_type(flow.space.word)


def checked_result(flow: RegisterFlow, guessed: Any, function: Any, graph: FlowGraph) -> Any:
    """angr's guess at the result, unless the registers at the returns speak against it."""
    void = sim_type.SimTypeBottom(label="void")
    callees = {s.callee for s in graph.sites if s.callee not in (None, graph.entry)}
    prototypes = {
        at: function.project.kb.functions[flow.space.shown(at or 0)].prototype for at in callees
    }
    results: dict[int | None, Any] = {
        at: each.returnty or void for at, each in prototypes.items() if each is not None
    }
    sizes = {at: 0 if is_float(kind) else (kind.size or 0) // 8 for at, kind in results.items()}
    after = states_after_blocks(flow, graph, sizes)
    returns = [state for at, state in after.items() if graph.blocks[at].kind == "Ijk_Ret"]
    word = integer_type(flow.space.word)
    handed_on = [results.get(s.callee, word) for s in graph.sites if s.tail and s.returns]
    if any(map(is_void, handed_on)) or not (returns or handed_on):
        return void
    if not returns or is_float(next(iter(handed_on), None)):
        return handed_on[0]
    left = [held.get(flow.result, 0) for held, unread in returns if flow.result in unread]
    always_set = all(flow.result in held for held, _ in returns)
    if is_float(guessed):
        unread = not flow.floats or any(flow.floats[0] in unread for _, unread in returns)
        computes = any(block.float_sizes for block in graph.blocks.values())
        if unread or any(map(is_float, results.values())) or (computes and not left):
            return guessed
        guessed = word if left else void
    meant = len(left) == len(returns) or all(FROM_CALL in unread for _, unread in returns)
    if not always_set or (is_void(guessed) and not meant):
        return void
    if not is_void(guessed):
        return guessed
    return integer_type(min(max(left, default=8), flow.space.word))


def float_type(size: int) -> Any:
    return sim_type.SimTypeFloat() if size == 4 else sim_type.SimTypeDouble()


def is_void(kind: Any) -> bool:
    return kind is None or isinstance(kind, sim_type.SimTypeBottom)


def is_float(kind: Any) -> bool:
    return isinstance(kind, sim_type.SimTypeFloat)

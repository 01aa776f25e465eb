"""The arguments of calls whose callee cannot tell: by pointer, or to unknown imports."""

import re

from unforge.targets.native.engines.angr.effects import Effects
from unforge.targets.native.engines.angr.graph import FlowGraph
from unforge.targets.native.engines.angr.registers import RegisterFlow

_CANARY_CHECK = re.compile(r"(sub|xor|cmp) [er]ax, .*[fg]s:.*|mov [er]ax, .*[fg]s:\[0x(28|14)\]")

FROM_CALL = "from a call"  # among the unread: the result register holds what a callee left there

type _State = tuple[dict[str, int], frozenset[str]]  # what holds a value, and what is unread


def states_after_blocks(
    flow: RegisterFlow, graph: FlowGraph, results: dict[int | None, int]
) -> dict[int, _State]:
    """The registers that hold a value on every path, and those set and not yet read on some.

    `results` gives the size of each callee's result, where that is not one word.
    """
    failures = {site.block for site in graph.sites if _is_protector_failure(flow, site.callee)}
    calls = {site.block: site.callee for site in graph.sites if not site.tail}
    before: dict[int, _State] = {graph.entry: (flow.arguments(graph.entry).widths, frozenset())}
    after: dict[int, _State] = {}
    pending = [graph.entry]
    while pending:
        address = pending.pop()
        block, (held, unread) = graph.blocks[address], before[address]
        used = block.all_reads | ({FROM_CALL} if flow.result in block.writes else set())
        state = after[address] = held | block.writes, (unread - used) | block.unread
        if address in calls:
            kept = flow.preserved(calls[address])
            held = {name: width for name, width in state[0].items() if name in kept}
            size = 0 if flow.result in kept else results.get(calls[address], flow.space.word)
            result = {flow.result: size} if size else {}
            state = held | result, frozenset([flow.result, FROM_CALL] if size else [])
        elif failures.intersection(graph.successors[address]) and _holds_canary(graph, block):
            state = {r: size for r, size in state[0].items() if r != flow.result}, frozenset()
        for successor in graph.successors[address]:
            old = before.get(successor)
            new = state if old is None else _meet(old, state)
            if new != old:
                before[successor] = new
                pending.append(successor)
    return after


def prepared_registers(flow: RegisterFlow, graph: FlowGraph) -> dict[int, dict[str, int]]:
    """For each call's block, the argument registers that were set for it, with their widths."""
    after = states_after_blocks(flow, graph, {})
    prepared = {}
    for site in graph.sites:
        block = graph.blocks[site.block]
        held, unread = after.get(site.block, ({}, frozenset()))
        if not site.tail and (kept := flow.preserved(site.callee)):
            # What the caller reads afterwards was put there to outlast the call.
            later = flow.first_uses(block.end, kept, 1).widths
            held = {name: width for name, width in held.items() if name not in later}
        prepared[site.block] = _arguments(flow, held, unread, block.steering)
    return prepared


def _is_protector_failure(flow: RegisterFlow, callee: int | None) -> bool:
    stub = flow.program.stub_at(callee) if callee else None
    return "stack_chk_fail" in (stub.name if stub else flow.program.name_at(callee or 0) or "")


def _holds_canary(graph: FlowGraph, block: Effects) -> bool:
    """Whether the stack protector's check is done in the result register, which is then free."""
    before = [at for at in range(block.last - 32, block.last) if at in graph.instructions]
    return any(_CANARY_CHECK.fullmatch(graph.instructions[at].text) for at in before[-3:])


def _meet(old: _State, other: _State) -> _State:
    return {name: width for name, width in old[0].items() if name in other[0]}, old[1] | other[1]


def _arguments(
    flow: RegisterFlow, held: dict[str, int], unread: frozenset[str], steering: set[str]
) -> dict[str, int]:
    """Up to the last register that was set and not used since, and on while the next is set."""
    integers = flow.integers
    count = max((i + 1 for i, r in enumerate(integers) if r in unread and r in held), default=0)
    while count < len(integers) and integers[count] in held:
        if count and integers[count] in steering:
            break
        count += 1
    widths = {name: held.get(name, flow.space.word) for name in integers[:count]}
    widths |= {name: 4 for name in flow.customary[1:] if name in unread and name in held}
    for index, name in enumerate(flow.floats):
        if name in unread and name in held:
            widths[name] = min(held[name], 8)
            if flow.shared_slots:
                widths.pop(integers[index], None)
        elif not flow.shared_slots:
            break
    return widths

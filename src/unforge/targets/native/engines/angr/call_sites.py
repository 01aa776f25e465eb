"""The arguments of calls whose callee cannot tell: by pointer, to unknown imports, or variadic."""

import re
from typing import Any

from angr import sim_type

from unforge.targets.native.engines.angr.graph import FlowGraph
from unforge.targets.native.engines.angr.registers import RegisterFlow

_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0'!,]*(?:\*|\d+)?(?:\.(?:\*|\d*))?)"
    r"(?P<length>(?:hh|h|ll|l|L|q|j|z|t|I64|I32|I)(?=[diouxXnfFeEgGaAcs\[]))?"
    r"(?P<letter>\[\^?.[^\]]*\]|[A-Za-z%])"
)

type _State = tuple[dict[str, int], frozenset[str]]  # what holds a value, and what is unread


def states_after_blocks(flow: RegisterFlow, graph: FlowGraph) -> dict[int, _State]:
    """The registers that hold a value on every path, and those set and not yet read on some."""
    calls = {site.block: site.callee for site in graph.sites if not site.tail}
    before: dict[int, _State] = {graph.entry: (flow.arguments(graph.entry).widths, frozenset())}
    after: dict[int, _State] = {}
    pending = [graph.entry]
    while pending:
        address = pending.pop()
        block, (held, unread) = graph.blocks[address], before[address]
        state = after[address] = held | block.writes, (unread - block.all_reads) | block.unread
        if address in calls:
            kept = flow.preserved(calls[address])
            held = {name: width for name, width in state[0].items() if name in kept}
            result = {} if flow.result in kept else {flow.result: flow.space.word}
            state = held | result, frozenset()
        for successor in graph.successors[address]:
            old = before.get(successor)
            new = state if old is None else _meet(old, state)
            if new != old:
                before[successor] = new
                pending.append(successor)
    return after


def prepared_registers(flow: RegisterFlow, graph: FlowGraph) -> dict[int, dict[str, int]]:
    """For each call's block, the argument registers that were set for it, with their widths."""
    after = states_after_blocks(flow, graph)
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
    for index, name in enumerate(flow.floats):
        if name in unread and name in held:
            widths[name] = min(held[name], 8)
            if flow.shared_slots:
                widths.pop(integers[index], None)
        elif not flow.shared_slots:
            break
    return widths


def format_arguments(text: str, scans: bool, windows: bool) -> list[Any]:
    """The types that a printf or scanf format asks for. An unknown letter takes one word."""
    pointer = sim_type.SimTypePointer(sim_type.SimTypeBottom(label="void"))
    kinds = []
    for conversion in _CONVERSION.finditer(text):
        letter, length = conversion["letter"], conversion["length"]
        stars = conversion["flags"].count("*")
        if letter == "%" or (letter == "m" and not scans) or (scans and stars):
            continue
        kinds += [sim_type.SimTypeInt()] * stars
        if letter == "s" and not length:
            kinds.append(sim_type.SimTypePointer(sim_type.SimTypeChar()))
        elif scans or letter not in "diouxXcfFeEgGaA":
            kinds.append(pointer)
        elif letter in "fFeEgGaA":
            kinds.append(sim_type.SimTypeDouble())
        elif length in ("ll", "q", "j", "I64"):
            kinds.append(sim_type.SimTypeLongLong(letter in "di"))
        elif length in ("z", "t", "I") or (length == "l" and not windows):
            kinds.append(sim_type.SimTypeLong(letter in "di"))
        else:
            kinds.append(sim_type.SimTypeInt(letter in "dic"))
    return kinds

"""One function's flow graph in angr's terms, made from its listing.

angr's own CFG recovery guesses where functions end and which calls return. The listing knows
both, so here it is only cut further, where VEX ends its blocks.
"""

import bisect
import re
from dataclasses import dataclass, field
from typing import Any

from angr.codenode import BlockNode, FuncNode
from angr.knowledge_plugins.cfg import IndirectJump, IndirectJumpType

from unforge.targets.native.code.model import Call, Instruction, JumpTable, Procedure
from unforge.targets.native.engines.angr.effects import Effects
from unforge.targets.native.engines.angr.helper_calls import NO_OPERATION, helper_call_rewrites
from unforge.targets.native.engines.angr.registers import RegisterFlow

_HARMLESS = re.compile(r"(paci|auti|bti|hint|xpac|endbr|nop|prefetch|prfm|vzeroupper|rdssp)")
_SETS_FRAME_POINTER = re.compile(r"mov [er]bp, [er]sp|lea [er]bp, \[[er]sp.*|enter .*")
_THUMB_BRANCH = re.compile(r"cbn?z|b(eq|ne|[ch]s|cc|lo|mi|pl|v[sc]|hi|ls|ge|lt|gt|le)(\.[nw])?")
_LAST_STATEMENT = -2


@dataclass
class Site:
    """A call, or a jump that leaves the function."""

    block: int
    instruction: int
    callee: int | None  # a function, a stub or an import's made-up address; None if unknown
    tail: bool
    returns: bool


@dataclass
class FlowGraph:
    """Addresses are link-time ones, odd for Thumb code."""

    procedure: Procedure
    blocks: dict[int, Effects] = field(default_factory=dict)
    successors: dict[int, list[int]] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    tables: dict[int, JumpTable] = field(default_factory=dict)
    rewrites: dict[int, bytes] = field(default_factory=dict)  # instructions shown as others
    unlifted: list[Instruction] = field(default_factory=list)
    addresses_taken: set[int] = field(default_factory=set)
    addresses_read: set[int] = field(default_factory=set)  # or written
    instructions: dict[int, Instruction] = field(default_factory=dict)
    # Thumb instructions that always run. VEX guards any that come soon after an IT block.
    unconditional: set[int] = field(default_factory=set)

    @property
    def entry(self) -> int:
        return self.procedure.address | self.procedure.thumb


def flow_graph(flow: RegisterFlow, procedure: Procedure) -> FlowGraph:
    return _Builder(flow, procedure).build()


class _Builder:
    def __init__(self, flow: RegisterFlow, procedure: Procedure) -> None:
        self.flow, self.space, self.program = flow, flow.space, flow.program
        self.listing = self.program.listing(procedure)
        self.graph = FlowGraph(procedure)
        self.thumb = int(procedure.thumb)
        self.instructions = {each.address: each for each in self.listing.instructions}
        self.calls = {call.site: call for call in self.listing.calls}
        self.tables = {table.site: table for table in self.listing.jump_tables}

    def build(self) -> FlowGraph:
        graph = self.graph
        graph.instructions = self.instructions
        for reference in self.listing.references:
            taken = reference.access == "address"
            (graph.addresses_taken if taken else graph.addresses_read).add(reference.target)
        if self.thumb:
            graph.unconditional = _always_run(self.listing.instructions)
        graph.rewrites = helper_call_rewrites(self.space, self.listing)
        spans = [(b.address, b.address + b.size) for b in self.listing.blocks if b.reached]
        cuts: set[int] = set()
        while True:
            self.graph.blocks = {}
            ordered = sorted(cuts)
            for start, end in spans:
                inside = ordered[
                    bisect.bisect_right(ordered, start) : bisect.bisect_left(ordered, end)
                ]
                for first, last in zip([start, *inside], [*inside, end], strict=True):
                    self._lift_run(first, last)
            # A repeated or conditional instruction branches where the listing has no block.
            inner = {
                target - self.thumb
                for block in self.graph.blocks.values()
                for target in self._jumps(block)
                if target not in self.graph.blocks and target - self.thumb in self.instructions
            }
            if inner <= cuts:
                break
            cuts |= inner
        for address, block in self.graph.blocks.items():
            self._connect(address, block)
        return self.graph

    def _blank(self, instruction: Instruction) -> None:
        filler = NO_OPERATION[self.program.image.machine]
        self.graph.rewrites[instruction.address] = filler * (instruction.size // len(filler))

    def _lift_run(self, address: int, end: int) -> None:
        while address < end:
            start = address | self.thumb
            block = self.flow.rewritten_block(start, end - address, self.graph.rewrites)
            if block is None or block.kind == "Ijk_NoDecode":
                stop = address if block is None else self._undecoded(block)
                instruction = self.instructions.get(stop)
                if instruction and self._can_blank(instruction):
                    self._blank(instruction)
                    if not _HARMLESS.match(instruction.mnemonic):
                        self.graph.unlifted.append(instruction)
                    continue
            if block is None:
                return
            self.graph.blocks[start] = block
            address = block.end - self.thumb

    def _undecoded(self, block: Effects) -> int:
        return (block.end if block.target is None else block.target) - self.thumb

    def _can_blank(self, instruction: Instruction) -> bool:
        traps = instruction.mnemonic.startswith(("ud", "brk", "hlt", "int"))
        fresh = instruction.address not in self.graph.rewrites
        return self.program.image.machine in NO_OPERATION and fresh and not traps

    def _jumps(self, block: Effects) -> list[int]:
        # VEX retries an atomic instruction by jumping to it, which angr later takes out.
        targets = [
            target
            for site, target in block.branches
            if site not in self.graph.unconditional
            and not (site == target and self._is_atomic(site))
        ]
        falls = block.kind.startswith(("Ijk_Boring", "Ijk_Sys", "Ijk_Yield", "Ijk_Em", "Ijk_Inval"))
        return [*targets, block.target] if falls and block.target is not None else targets

    def _is_atomic(self, site: int) -> bool:
        return site in self.instructions and self.instructions[site].mnemonic.startswith(
            ("lock", "xchg", "cmpxchg", "xadd")
        )

    def _at_end[T](self, block: Effects, by_site: dict[int, T]) -> T | None:
        last = block.last - self.thumb
        delayed = self.space.arch.branch_delay_slot
        return by_site.get(last) or (by_site.get(last - 4) if delayed else None)

    def _connect(self, address: int, block: Effects) -> None:
        graph, call = self.graph, self._at_end(block, self.calls)
        if call and call.site in graph.rewrites:
            call = None
        targets = self._jumps(block)
        leaves = block.kind == "Ijk_Boring" and block.target is None
        if table := self._at_end(block, self.tables):
            graph.tables[address] = table
            targets += [target | self.thumb for target in table.targets]
        elif block.kind == "Ijk_Call":
            returns = (call is None or call.returns) and block.end in graph.blocks
            graph.sites.append(Site(address, block.last, self._callee(block, call), False, returns))
            targets += [block.end] * returns
        elif leaves:
            returns = call is None or call.returns
            graph.sites.append(Site(address, block.last, self._callee(block, call), True, returns))
        for target in dict.fromkeys(targets):
            outside = target not in graph.blocks and block.kind != "Ijk_Call"
            if outside and (call or self._starts_function(target)):
                returns = self.program.returns(target - (target & self.thumb))
                graph.sites.append(Site(address, block.last, target, True, returns))
        graph.successors[address] = [t for t in dict.fromkeys(targets) if t in graph.blocks]

    def _starts_function(self, target: int) -> bool:
        return self.space.starts_function(target - (target & self.thumb))

    def _callee(self, block: Effects, call: Call | None) -> int | None:
        if block.target is not None or call is None:
            return block.target
        if call.target is not None:
            return self.flow.entry(call.target)
        return self.space.import_address(call.name or "")


def _always_run(instructions: list[Instruction]) -> set[int]:
    always, guarded = set(), 0
    for each in instructions:
        if not guarded and not _THUMB_BRANCH.fullmatch(each.mnemonic):
            always.add(each.address | 1)
        starts_block = re.fullmatch("it[te]{0,3}", each.mnemonic)
        guarded = len(each.mnemonic) - 1 if starts_block else max(guarded - 1, 0)
    return always


def add_function(project: Any, flow: RegisterFlow, graph: FlowGraph) -> Any:
    """Put the graph in the project's knowledge base, with a bare function for each callee."""
    shown, functions = flow.space.shown, project.kb.functions
    function = functions.function(shown(graph.entry), create=True)
    function.returning = True
    nodes = {
        start: BlockNode(shown(start), block.end - start, thumb=graph.procedure.thumb)
        for start, block in graph.blocks.items()
    }
    function.register_node(True, nodes[graph.entry])
    calls = {site.block: site for site in graph.sites if not site.tail}
    for start, block in graph.blocks.items():
        node, last = nodes[start], shown(block.last)
        function.register_node(True, node)
        for successor in graph.successors[start]:
            if start in calls and calls[start].returns and successor == block.end:
                function.fakeret_to(node, nodes[successor], confirmed=True)
            else:
                function.transit_to(node, nodes[successor], ins_addr=last, stmt_idx=_LAST_STATEMENT)
        if block.kind == "Ijk_Ret":
            function.add_return_site(node)
    for site in graph.sites:
        _add_site(function, nodes, site, flow)

    model = project.kb.cfgs["CFGFast"]
    for start, table in graph.tables.items():
        entries = [shown(target, graph.procedure.thumb) for target in table.targets]
        model.jump_tables[shown(start)] = IndirectJump(
            *(shown(start), shown(graph.blocks[start].last), function.addr, "Ijk_Boring"),
            stmt_idx=_LAST_STATEMENT,
            resolved_targets=entries,
            jumptable=True,
            jumptable_addr=shown(table.address),
            jumptable_size=table.entry_size * len(entries),
            jumptable_entry_size=table.entry_size,
            jumptable_entries=entries,
            type_=IndirectJumpType.Jumptable_AddressLoadedFromMemory,
        )
    if flow.program.image.machine in ("x86", "x86_64"):
        instructions = flow.program.listing(graph.procedure).instructions
        framed = any(_SETS_FRAME_POINTER.fullmatch(each.text) for each in _prologue(instructions))
        function.info["bp_as_gpr"] = not framed
    elif (pointer := flow.program.image.global_pointer) is not None:
        function.info["gp"] = shown(pointer)
    function.normalized = True
    return function


def _prologue(instructions: list[Instruction]) -> list[Instruction]:
    """The few instructions after the frame pointer is saved, which may be far from the entry."""
    for index, instruction in enumerate(instructions):
        if instruction.text in ("push rbp", "push ebp"):
            window = instructions[index + 1 : index + 12]
            adjusts = [i for i, each in enumerate(window) if each.operands[1:4] == "sp,"]
            # Microsoft's x64 prologue sets rbp after it has made room; elsewhere that is a buffer.
            return window[: adjusts[0]] if adjusts else window
    return instructions[:1]


def _add_site(function: Any, nodes: dict[int, Any], site: Site, flow: RegisterFlow) -> None:
    shown, node = flow.space.shown, nodes[site.block]
    place = {"ins_addr": shown(site.instruction), "stmt_idx": _LAST_STATEMENT}
    # Calls through pointers all go to one nameless function, at the spare import address.
    unknown = flow.space.imports_start + flow.space.imports_size - flow.space.word
    address = shown(unknown if site.callee is None else site.callee)
    callee = function.project.kb.functions.function(address, create=True)
    if callee is not function:
        callee.returning = bool(callee.returning) or site.returns
    if site.tail:
        function.transit_to(node, FuncNode(address), outside=True, **place)
        return
    following = nodes.get(site.block + node.size) if site.returns else None
    function.add_call_site(node.addr, address, following.addr if following else None)
    function.call_to(node, FuncNode(address), following, **place)
    if following:
        function.return_from_call(FuncNode(address), following)

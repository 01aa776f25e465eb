"""A prototype for the function being decompiled, for each callee, and for each call by pointer.

In order of trust: annotations, DWARF, the libraries' tables, and last the machine code.
"""

import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from angr import sim_type
from angr.analyses.calling_convention import CallingConventionAnalysis, FactCollector
from angr.knowledge_plugins.functions.function import PrototypeSource

from unforge.targets.native.engines.angr.call_sites import (
    FROM_CALL,
    prepared_registers,
    states_after_blocks,
)
from unforge.targets.native.engines.angr.conventions import X86Registers, convention, for_tail_call
from unforge.targets.native.engines.angr.declarations import Declarations
from unforge.targets.native.engines.angr.graph import FlowGraph, Site, add_function, flow_graph
from unforge.targets.native.engines.angr.libraries import library_prototype
from unforge.targets.native.engines.angr.registers import Arguments, RegisterFlow

_DEPTH = 2  # of callees whose whole body is read, for their stack arguments or their result
_LARGEST_CALLEE_BYTES = 12_000
_INTEGERS = {
    1: sim_type.SimTypeChar,
    2: sim_type.SimTypeShort,
    4: sim_type.SimTypeInt,
    8: sim_type.SimTypeLongLong,
}


@dataclass(frozen=True)
class Signature:
    prototype: Any
    convention: Any
    declared: bool = False  # not inferred, so its types bind


class Prototypes:
    """Addresses are link-time ones, odd for Thumb code."""

    def __init__(self, flow: RegisterFlow) -> None:
        self.flow, self.space, self.program = flow, flow.space, flow.program
        self._from_body = lru_cache(4096)(self._read_body)

    def name_of(self, address: int) -> str:
        address = address & self.space.code_mask
        if imported := self.space.import_at(address):
            return str(imported.name)
        if stub := self.program.stub_at(address):
            return (stub.target is not None and self.program.name_at(stub.target)) or stub.name
        return self.program.name_at(address) or f"sub_{address:x}"

    def install(
        self,
        function: Any,
        graph: FlowGraph,
        declarations: Declarations | None,
        depth: int = _DEPTH,
    ) -> dict[int, dict[str, int]]:
        """Give the function and all that it calls a prototype.

        Returns the argument registers that are prepared for each call, by its block.
        """
        kb, shown = function.project.kb, self.space.shown
        prepared = prepared_registers(self.flow, graph)
        by_callee: dict[int | None, list[Site]] = {}
        for site in graph.sites:
            by_callee.setdefault(site.callee, []).append(site)
        for address, sites in by_callee.items():
            signature = None
            if address is not None:
                callee = kb.functions[shown(address)]
                callee.name = self.name_of(address)
                signature = self._declared(address, declarations)
                signature = signature or self._inferred(address, sites, graph, depth, prepared)
                if signature and address != graph.entry:
                    _assign(callee, self._sparing(signature, address, sites, graph))
            for site in sites:
                manual = signature is not None and site.tail and self.space.arch.call_pushes_ret
                here = signature or self._at_site(function, site, graph, prepared[site.block])
                if signature is None or manual:
                    shifts = site.tail and self.space.arch.call_pushes_ret
                    called = for_tail_call(here.convention) if shifts else here.convention
                    kb.callsite_prototypes.set_prototype(
                        shown(site.block), called, here.prototype, manual=bool(manual)
                    )
        function.name = self.name_of(graph.entry)
        _assign(function, self._declared(graph.entry, declarations) or self._own(function, graph))
        return prepared

    def _behind_stub(self, address: int) -> int | str:
        """The function in this file that a call reaches, or else the import's name."""
        if imported := self.space.import_at(address):
            return str(imported.name)
        stub = self.program.stub_at(address & self.space.code_mask)
        if stub is None:
            return address
        return stub.name if stub.target is None else self.flow.entry(stub.target)

    def _declared(self, address: int, declarations: Declarations | None) -> Signature | None:
        target = self._behind_stub(address)
        found = None
        if declarations is not None:
            places = [address] if isinstance(target, str) else [target, address]
            found = declarations.prototype(places, self.name_of(address))
        name = self.name_of(address)
        # A statically linked printf is still printf, but a program's own `index` may be anything.
        if not found and (isinstance(target, str) or name.endswith(("printf", "scanf"))):
            found = library_prototype(self.space, name)
        if found and isinstance(target, int) and not found[1].ARG_REGS:
            registers = self._x86_registers(target)  # DWARF is silent about these
            if registers:
                found = found[0], X86Registers(self.space.arch, registers, False)
        return Signature(*found, declared=True) if found else None

    def _inferred(
        self,
        address: int,
        sites: list[Site],
        graph: FlowGraph,
        depth: int,
        prepared: dict[int, dict[str, int]],
    ) -> Signature | None:
        target = self._behind_stub(address)
        if isinstance(target, str):
            return None
        arguments = self.flow.arguments(target)
        always_set = {
            name: width
            for name, width in prepared.get(sites[0].block, {}).items()
            if name in arguments.possible and all(name in prepared[each.block] for each in sites)
        }
        arguments = Arguments(always_set | arguments.widths, arguments.variadic)
        result = self._used_result(target, sites, graph)
        integers = self.flow.integers
        may_use_stack = not integers or (
            integers[-1] in arguments.widths and not arguments.variadic
        )
        body = None
        if (may_use_stack or result is None) and depth and target != graph.entry:
            body = self._from_body(target, depth - 1)
        if not integers or (may_use_stack and body):
            if body is None or result is None:
                return body
            if not integers:  # x87 results are not followed, so a float from the body stands
                kind = body.prototype.returnty if _is_float(body.prototype.returnty) else result
                prototype = sim_type.SimTypeFunction(
                    body.prototype.args, kind, variadic=body.prototype.variadic
                )
                return Signature(prototype.with_arch(self.space.arch), body.convention)
            return self._signature(arguments, result, body.prototype)
        word = _INTEGERS[self.space.word]()
        return self._signature(arguments, result or (body.prototype.returnty if body else word))

    def _used_result(self, target: int | None, sites: list[Site], graph: FlowGraph) -> Any:
        """The type that the callers read, or None if they hand the result on unread."""
        flow = self.flow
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
            return _float(floating)
        if integer and not floating:
            return _INTEGERS[min(integer, self.space.word)]()
        unsure = passed_on or floating or flow.result not in registers
        return None if unsure else _INTEGERS[self.space.word]()

    def _read_body(self, address: int, depth: int) -> Signature | None:
        procedure = self.program.procedure_at(address & self.space.code_mask)
        if procedure is None or procedure.address | procedure.thumb != address:
            return None
        if procedure.size > _LARGEST_CALLEE_BYTES and self.flow.integers:
            return None
        graph = flow_graph(self.flow, procedure)
        if graph.entry not in graph.blocks:
            return None
        function = add_function(self.space.new_project(graph.rewrites), self.flow, graph)
        kb = function.project.kb
        for site in graph.sites:
            if site.callee is not None and site.callee != address:
                deeper = depth if site.tail else 0
                known = self._declared(site.callee, None)
                if known := known or self._inferred(site.callee, [site], graph, deeper, {}):
                    _assign(kb.functions[self.space.shown(site.callee)], known)
        return self._own(function, graph)

    def _x86_registers(self, address: int) -> list[str]:
        """gcc's order is eax, edx, ecx. clang's and Microsoft's is ecx, edx."""
        read = self.flow.arguments(address).widths if self.flow.customary else {}
        order = self.flow.customary if "eax" in read else ["ecx", "edx"]
        return order[: max((i + 1 for i, name in enumerate(order) if name in read), default=0)]

    def _own_with_registers(self, function: Any, registers: list[str]) -> Signature:
        analyses, arch = function.project.analyses, self.space.arch
        facts = analyses[FactCollector].prep()(function, track_arg_passthru=True)
        on_stack = [place for place in facts.input_args if hasattr(place, "stack_offset")]
        found = (
            analyses[CallingConventionAnalysis]
            .prep()(function, input_args=on_stack, retval_size=facts.retval_size)
            .prototype
        )
        word = _INTEGERS[4]()
        kinds = [word] * len(registers) + list(found.args if found else ())
        prototype = sim_type.SimTypeFunction(kinds, found.returnty if found else word)
        return Signature(
            prototype.with_arch(arch), X86Registers(arch, registers, bool(facts.extra_pop))
        )

    def _own(self, function: Any, graph: FlowGraph) -> Signature:
        if registers := self._x86_registers(graph.entry):
            return self._own_with_registers(function, registers)
        analysis = function.project.analyses[CallingConventionAnalysis].prep(
            kb=function.project.kb
        )(
            function,
            collect_facts=True,
            collect_facts_arg_uses=True,
            collect_facts_arg_passthru=True,
        )
        found = analysis.prototype if analysis.cc is not None else None
        if found is None and not self.flow.integers:  # as when it pops a hidden result pointer
            return self._own_with_registers(function, [])
        result = self._checked_result(found.returnty if found else None, function, graph)
        if not self.flow.integers and found is not None:
            prototype = sim_type.SimTypeFunction(found.args, result, variadic=found.variadic)
            return Signature(prototype.with_arch(self.space.arch), analysis.cc)
        ours = self._signature(self.flow.arguments(graph.entry), result, found)
        if found is not None and len(found.args) == len(ours.prototype.args):
            # angr also sees which arguments are pointers.
            ours.prototype.args = tuple(
                theirs if theirs.size == our.size and _is_float(theirs) == _is_float(our) else our
                for our, theirs in zip(ours.prototype.args, found.args, strict=True)
            )
        return ours

    def _checked_result(self, guessed: Any, function: Any, graph: FlowGraph) -> Any:
        """angr's guess at the result, unless the registers at the returns speak against it."""
        flow, void = self.flow, sim_type.SimTypeBottom(label="void")
        callees = {s.callee for s in graph.sites if s.callee not in (None, graph.entry)}
        prototypes = {
            at: function.project.kb.functions[self.space.shown(at or 0)].prototype for at in callees
        }
        results: dict[int | None, Any] = {
            at: each.returnty or void for at, each in prototypes.items() if each is not None
        }
        sizes = {
            at: 0 if _is_float(kind) else (kind.size or 0) // 8 for at, kind in results.items()
        }
        after = states_after_blocks(flow, graph, sizes)
        returns = [state for at, state in after.items() if graph.blocks[at].kind == "Ijk_Ret"]
        word = _INTEGERS[self.space.word]()
        handed_on = [results.get(s.callee, word) for s in graph.sites if s.tail and s.returns]
        if any(map(_is_void, handed_on)) or not (returns or handed_on):
            return void
        if not returns or _is_float(next(iter(handed_on), None)):
            return handed_on[0]
        left = [held.get(flow.result, 0) for held, unread in returns if flow.result in unread]
        always_set = all(flow.result in held for held, _ in returns)
        if _is_float(guessed):
            unread = not flow.floats or any(flow.floats[0] in unread for _, unread in returns)
            computes = any(block.float_sizes for block in graph.blocks.values())
            if unread or any(map(_is_float, results.values())) or (computes and not left):
                return guessed
            guessed = word if left else void
        meant = len(left) == len(returns) or all(FROM_CALL in unread for _, unread in returns)
        if not always_set or (_is_void(guessed) and not meant):
            return void
        if not _is_void(guessed):
            return guessed
        return _INTEGERS.get(min(max(left, default=8), self.space.word), type(word))()

    def _at_site(
        self, function: Any, site: Site, graph: FlowGraph, prepared: dict[str, int]
    ) -> Signature:
        result = self._used_result(None, [site], graph) or _INTEGERS[self.space.word]()
        integers, seen = self.flow.integers, None
        if (not integers or integers[-1] in prepared) and not site.tail:
            seen = (
                function.project.analyses[CallingConventionAnalysis]
                .prep()(
                    None,
                    analyze_callsites=True,
                    caller_func_addr=function.addr,
                    callsite_block_addr=self.space.shown(site.block),
                    callsite_insn_addr=self.space.shown(site.instruction),
                )
                .prototype
            )
        return self._signature(Arguments(prepared), result, seen)

    def _signature(self, arguments: Arguments, result: Any, with_stack: Any = None) -> Signature:
        """`with_stack` is angr's own guess, from which only the stack arguments are taken."""
        kinds = register_types(self.flow, arguments.widths)
        integers = self.flow.integers
        if with_stack is not None and not arguments.variadic:
            guessed = [k for k in with_stack.args if not isinstance(k, sim_type.SimTypeFloat)]
            if len(guessed) > len(integers):
                full = dict.fromkeys(integers[-1:], self.space.word) | arguments.widths
                kinds = register_types(self.flow, full) + guessed[len(integers) :]
        prototype = sim_type.SimTypeFunction(kinds, result, variadic=arguments.variadic)
        prototype = prototype.with_arch(self.space.arch)
        return Signature(prototype, convention(self.space, prototype))

    def _sparing(
        self, signature: Signature, address: int, sites: list[Site], graph: FlowGraph
    ) -> Signature:
        """Keep the scratch registers that the callee leaves alone, or that the caller relies on."""
        scratch = frozenset(signature.convention.CALLER_SAVED_REGS) & self.flow.volatile
        if not scratch or self.program.stub_at(address):
            return signature
        kept = set(self.flow.preserved(address))
        never_results = scratch - kept - {self.flow.result, "rdx", "edx", "r1", "xmm0", "xmm1"}
        for site in sites:
            if site.returns and not site.tail:
                kept.update(
                    self.flow.first_uses(graph.blocks[site.block].end, never_results, 1).widths
                )
        called = copy.copy(signature.convention)
        called.CALLER_SAVED_REGS = [r for r in called.CALLER_SAVED_REGS if r not in kept]
        return Signature(signature.prototype, called, signature.declared)


def register_types(flow: RegisterFlow, widths: dict[str, int]) -> list[Any]:
    """The shortest list of argument types that covers these registers."""
    word = flow.space.word

    def integer(name: str) -> Any:
        return _INTEGERS[min(widths.get(name, word), word)]()

    def used(names: list[str]) -> list[str]:
        return names[: max((i + 1 for i, name in enumerate(names) if name in widths), default=0)]

    if flow.shared_slots:
        count = max(len(used(flow.integers)), len(used(flow.floats)))
        pairs = list(zip(flow.integers, flow.floats, strict=True))[:count]
        return [
            _float(widths[f]) if f in widths and i not in widths else integer(i) for i, f in pairs
        ]
    kinds = [integer(name) for name in used(flow.integers)]
    halves = flow.program.image.machine == "arm"  # a double fills two of its registers
    remaining = used(flow.floats)
    while remaining:
        size = widths.get(remaining[0], 4 if halves else 8)
        kinds.append(_float(size))
        remaining = remaining[2 if halves and size > 4 else 1 :]
    return kinds


def _float(size: int) -> Any:
    return sim_type.SimTypeFloat() if size == 4 else sim_type.SimTypeDouble()


def _is_void(kind: Any) -> bool:
    return kind is None or isinstance(kind, sim_type.SimTypeBottom)


def _is_float(kind: Any) -> bool:
    return isinstance(kind, sim_type.SimTypeFloat)


def _assign(function: Any, signature: Signature) -> None:
    source = PrototypeSource.USER if signature.declared else PrototypeSource.CCA_LOW
    function.calling_convention = signature.convention
    function.set_prototype(
        None, signature.prototype.copy().with_arch(function.project.arch), source
    )

"""A prototype for the function being decompiled, for each callee, and for each call by pointer.

In order of trust: annotations, DWARF, the libraries' tables, and last the machine code.
"""

import copy
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from angr import sim_type
from angr.analyses.calling_convention import CallingConventionAnalysis, FactCollector
from angr.knowledge_plugins.functions.function import PrototypeSource

from unforge.targets.native.engines.angr.call_sites import (
    prepared_registers,
)
from unforge.targets.native.engines.angr.conventions import (
    X86Registers,
    convention,
    for_tail_call,
    x86_registers,
)
from unforge.targets.native.engines.angr.debug_types import integer_type
from unforge.targets.native.engines.angr.declarations import Declarations
from unforge.targets.native.engines.angr.graph import FlowGraph, Site, add_function, flow_graph
from unforge.targets.native.engines.angr.libraries import library_prototype
from unforge.targets.native.engines.angr.registers import Arguments, RegisterFlow
from unforge.targets.native.engines.angr.results import (
    checked_result,
    float_type,
    is_float,
    used_result,
)

_FORMAT = re.compile(r"%[-+#0-9.*lhz]*[diuxXcspfg]")
_DEPTH = 2  # of callees whose whole body is read, for their stack arguments or their result
_LARGEST_CALLEE_BYTES = 12_000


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
            registers = x86_registers(self.flow.arguments(target).widths)  # DWARF omits these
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
        formats = any(self._passes_format(site, graph) for site in sites)
        if formats and arguments.saves_last:
            named = self.flow.integers[:-1]
            arguments = Arguments(
                {r: arguments.widths.get(r, self.space.word) for r in named}, True
            )
        else:
            arguments = Arguments(always_set | arguments.widths, arguments.variadic)
        result = used_result(self.flow, target, sites, graph)
        integers = self.flow.integers
        may_use_stack = not integers or (
            integers[-1] in arguments.widths and not arguments.variadic
        )
        may_use_stack |= not arguments.variadic and any(_pushes(site, graph) for site in sites)
        body = None
        if (may_use_stack or result is None) and depth and target != graph.entry:
            body = self._from_body(target, depth - 1)
        if not integers:
            if body is None:
                return None
            # Results on the x87 stack are not followed, so a float from the body stands.
            kind = body.prototype.returnty
            prototype = sim_type.SimTypeFunction(
                body.prototype.args,
                kind if is_float(kind) else result or kind,
                variadic=formats,
            )
            inferred = Signature(prototype.with_arch(self.space.arch), body.convention)
            return self._with_x86_registers(inferred, arguments.widths)
        if may_use_stack and body:
            return self._signature(arguments, result or body.prototype.returnty, body.prototype)
        word = integer_type(self.space.word)
        return self._signature(arguments, result or (body.prototype.returnty if body else word))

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

    def _passes_format(self, site: Site, graph: FlowGraph) -> bool:
        """A callee's first instructions do not always show that it is variadic; on x86, never."""
        references = self.program.listing(graph.procedure).references
        nearby = (each.target for each in references if site.block <= each.site <= site.instruction)
        return any(_FORMAT.search(self.program.string_at(address) or "") for address in nearby)

    def _with_x86_registers(self, signature: Signature, used: dict[str, int]) -> Signature:
        """Put the words that come in registers before a prototype's stack arguments."""
        registers, old = x86_registers(used), signature.prototype
        if len(registers) <= len(signature.convention.ARG_REGS):
            return signature
        kinds = [integer_type(4)] * (len(registers) - len(signature.convention.ARG_REGS))
        prototype = sim_type.SimTypeFunction(
            [*kinds, *old.args], old.returnty, variadic=old.variadic
        )
        called = X86Registers(self.space.arch, registers, signature.convention.CALLEE_CLEANUP)
        return Signature(prototype.with_arch(self.space.arch), called)

    def _own_on_x86(self, function: Any, graph: FlowGraph) -> Signature:
        """angr gives up on a function that also takes registers, so it is shown the stack alone."""
        analyses, arch = function.project.analyses, self.space.arch
        found = _analyze(function, collect_facts=True, collect_facts_arg_uses=True)
        used = self.flow.arguments(graph.entry).widths
        called, prototype = found.cc, found.prototype
        if called is None or called.ARG_REGS or x86_registers(used):
            facts = analyses[FactCollector].prep()(function, track_arg_passthru=True)
            on_stack = [place for place in facts.input_args if hasattr(place, "stack_offset")]
            prototype = _analyze(
                function, input_args=on_stack, retval_size=facts.retval_size
            ).prototype
            called = X86Registers(arch, [], bool(facts.extra_pop))
        result = checked_result(self.flow, prototype and prototype.returnty, function, graph)
        prototype = sim_type.SimTypeFunction(prototype.args if prototype else [], result)
        return self._with_x86_registers(Signature(prototype.with_arch(arch), called), used)

    def _own(self, function: Any, graph: FlowGraph) -> Signature:
        if not self.flow.integers:
            return self._own_on_x86(function, graph)
        found = _analyze(
            function,
            collect_facts=True,
            collect_facts_arg_uses=True,
            collect_facts_arg_passthru=True,
        ).prototype
        result = checked_result(self.flow, found and found.returnty, function, graph)
        arguments = self.flow.arguments(graph.entry)
        # On ARM, angr takes what a conditional return pops for arguments.
        trusted = self.space.arch.call_pushes_ret or self.flow.integers[-1] in {
            *arguments.widths,
            *arguments.possible,
        }
        ours = self._signature(arguments, result, found if trusted else None)
        if found is not None and len(found.args) == len(ours.prototype.args):
            # angr also sees which arguments are pointers.
            ours.prototype.args = tuple(
                theirs if theirs.size == our.size and is_float(theirs) == is_float(our) else our
                for our, theirs in zip(ours.prototype.args, found.args, strict=True)
            )
        return ours

    def _at_site(
        self, function: Any, site: Site, graph: FlowGraph, prepared: dict[str, int]
    ) -> Signature:
        result = used_result(self.flow, None, [site], graph) or integer_type(self.space.word)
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
        signature = self._signature(Arguments(prepared), result, seen)
        this_pointer = {"ecx": 4} if "ecx" in prepared else {}
        return self._with_x86_registers(signature, this_pointer)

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
        return integer_type(min(widths.get(name, word), word))

    def used(names: list[str]) -> list[str]:
        return names[: max((i + 1 for i, name in enumerate(names) if name in widths), default=0)]

    if flow.shared_slots:
        count = max(len(used(flow.integers)), len(used(flow.floats)))
        pairs = list(zip(flow.integers, flow.floats, strict=True))[:count]
        return [
            float_type(widths[f]) if f in widths and i not in widths else integer(i)
            for i, f in pairs
        ]
    kinds = [integer(name) for name in used(flow.integers)]
    halves = flow.program.image.machine == "arm"  # a double fills two of its registers
    remaining = used(flow.floats)
    while remaining:
        size = widths.get(remaining[0], 4 if halves else 8)
        kinds.append(float_type(size))
        remaining = remaining[2 if halves and size > 4 else 1 :]
    return kinds


def _pushes(site: Site, graph: FlowGraph) -> bool:
    """Whether an x86-64 call follows a push so closely that it may be of an argument."""
    nearby = (
        graph.instructions.get(at)
        for at in range(max(site.block, site.instruction - 24), site.instruction)
    )
    return not graph.procedure.thumb and any(each and each.mnemonic == "push" for each in nearby)


def _analyze(function: Any, **options: Any) -> Any:
    return function.project.analyses[CallingConventionAnalysis].prep()(function, **options)


def _assign(function: Any, signature: Signature) -> None:
    source = PrototypeSource.USER if signature.declared else PrototypeSource.CCA_LOW
    function.calling_convention = signature.convention
    function.set_prototype(
        None, signature.prototype.copy().with_arch(function.project.arch), source
    )

"""Every change that unforge makes to angr's behaviour. Each has a test that fails without it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from angr import ailment, sim_type
from angr.analyses import s_propagator
from angr.analyses.decompiler import structurer_nodes as nodes
from angr.analyses.decompiler.callsite_maker import CallSiteMaker
from angr.analyses.decompiler.clinic import Clinic
from angr.analyses.decompiler.expression_narrower import EffectiveSizeExtractor
from angr.analyses.decompiler.region_simplifiers import RegionSimplifier
from angr.analyses.decompiler.region_simplifiers.loop import LoopSimplifier
from angr.analyses.decompiler.ssailification.traversal_engine import SimEngineSSATraversal
from angr.analyses.decompiler.structured_codegen import c
from angr.analyses.decompiler.structuring import RecursiveStructurer
from angr.analyses.s_liveness import SLivenessAnalysis
from angr.analyses.typehoon.typehoon import Typehoon
from angr.calling_conventions import SimRegArg
from angr.sim_variable import SimMemoryVariable
from angr.utils import ssa
from angr.utils.ail import is_phi_assignment

from unforge.targets.native.engines.angr import variables
from unforge.targets.native.engines.angr.constants import constant_reference, is_address
from unforge.targets.native.engines.angr.flat import flat_sequence
from unforge.targets.native.engines.angr.scope import Scope
from unforge.targets.native.engines.angr.variadic import unnamed_arguments


@dataclass(frozen=True)
class Patch:
    owner: Any
    attribute: str
    original: Any


PATCHES: dict[str, Patch] = {}
_SURELY_AN_ADDRESS = 0x400000  # as angr has it


def _replaces[F: Callable[..., Any]](owner: Any, attribute: str) -> Callable[[F], F]:
    """The function gets the first argument, then angr's own function, then the other arguments.

    An analysis of a project that is not ours is left alone.
    """

    def install(function: F) -> F:
        original = getattr(owner, attribute)
        PATCHES[function.__name__] = Patch(
            owner, attribute, inspect.getattr_static(owner, attribute)
        )

        def method(self: Any, *arguments: Any, **options: Any) -> Any:
            if hasattr(self, "project") and not hasattr(self.project, "scope"):
                return original(self, *arguments, **options)
            return function(self, original, *arguments, **options)

        static = isinstance(vars(owner).get(attribute), staticmethod)
        setattr(owner, attribute, staticmethod(method) if static else method)
        return function

    return install


@_replaces(Clinic, "_recover_calling_conventions")
def keep_our_prototypes(clinic: Any, original: Any, func_graph: Any = None) -> None:
    """angr would infer the function's own again, and lose arguments that it only hands on."""


@_replaces(Clinic, "_replace_single_target_indirect_transitions")
def calls_through_pointers(clinic: Any, original: Any, graph: Any) -> Any:
    """Name calls through an import's slot, and make a jump through a pointer a tail call."""
    scope: Scope = clinic.project.scope
    space, atom = scope.space, clinic._ail_manager.next_atom
    sites = {space.shown(site.instruction): site for site in scope.graph.sites}
    for block in list(graph):
        last = block.statements[-1] if block.statements else None
        site = sites.get(last.tags.get("ins_addr")) if last is not None else None
        if last is None or site is None:
            continue
        known = site.callee is not None and ailment.Expr.Const(
            atom(), space.shown(site.callee), space.arch.bits
        )
        if isinstance(last, ailment.Stmt.Jump) and site.tail:
            if known:
                block.statements[-1] = ailment.Stmt.Jump(last.idx, known, **last.tags)
                continue
            call = ailment.Expr.Call(atom(), last.target, **last.tags)
            result = ailment.Expr.Register(
                atom(), space.arch.ret_offset, space.arch.bits, **last.tags
            )
            block.statements[-1] = ailment.Stmt.SideEffectStatement(
                atom(), call, ret_expr=result, **last.tags
            )
            leave = ailment.Stmt.Return(atom(), [], **last.tags)
            after = ailment.Block(clinic.new_block_addr(), 1, statements=[leave])
            graph.add_edge(block, after, type="fake_return")
        elif known and isinstance(last, ailment.Stmt.SideEffectStatement):
            call = ailment.Expr.Call(last.expr.idx, known, bits=last.expr.bits, **last.expr.tags)
            block.statements[-1] = ailment.Stmt.SideEffectStatement(
                last.idx, call, ret_expr=last.ret_expr, fp_ret_expr=last.fp_ret_expr, **last.tags
            )
    return graph


@_replaces(Clinic, "_apply_callsite_prototype_and_calling_convention")
def calls_use_their_registers(clinic: Any, original: Any, graph: Any) -> Any:
    """Say before SSA which registers each call reads and sets.

    angr says so afterwards, having taken the integer register for the result of a tail call that
    returns a float, and having overwritten that register at a call that leaves it alone.
    """
    graph, arch = original(clinic, graph), clinic.project.arch
    for block in graph:
        last = block.statements[-1] if block.statements else None
        if not isinstance(last, ailment.Stmt.SideEffectStatement):
            continue
        call, known = last.expr, clinic.variable_map
        called, prototype = known.calling_convention(call), known.prototype(call)
        if called is None or prototype is None or call.args is not None:
            continue

        def register(place: Any, at: int = last.tags["ins_addr"]) -> Any:
            offset, atom = place.check_offset(arch), clinic._ail_manager.next_atom()
            return ailment.Expr.Register(atom, offset, place.size * 8, ins_addr=at)

        places = takewhile(lambda place: type(place) is SimRegArg, called.arg_locs(prototype))
        arguments = [register(place) for place in places] or None
        result, float_result, bits = last.ret_expr, last.fp_ret_expr, call.bits
        if isinstance(prototype.returnty, sim_type.SimTypeFloat):
            if type(place := called.return_val(prototype.returnty)) is SimRegArg:
                result, float_result, bits = None, register(place), place.size * 8
        elif isinstance(prototype.returnty, sim_type.SimTypeBottom):
            result = float_result = None
        call = ailment.Expr.Call(call.idx, call.target, args=arguments, bits=bits, **call.tags)
        block.statements[-1] = ailment.Stmt.SideEffectStatement(
            last.idx, call, ret_expr=result, fp_ret_expr=float_result, **last.tags
        )
    return graph


@_replaces(EffectiveSizeExtractor, "_handle_call_args")
def arguments_keep_their_width(extractor: Any, original: Any, *arguments: Any) -> None:
    """angr makes a variable a char if one byte is tested, though all of it is passed to a call."""
    extractor._ignore_call_args = False
    original(extractor, *arguments)


@_replaces(CallSiteMaker, "_determine_variadic_arguments")
def variadic_arguments(maker: Any, original: Any, callee: Any, called: Any, call: Any) -> list[Any]:
    """angr passes nothing after the named arguments unless the callee's name holds "printf"."""
    return unnamed_arguments(maker, callee, called, call)


@_replaces(c.CStructuredCodeGenerator, "_handle_Expr_Const")
def literals_and_function_names(
    generator: Any, original: Any, constant: Any, type_: Any = None, **options: Any
) -> Any:
    """angr knows only the strings and functions that a pass over the whole program has found."""
    generator.min_data_addr = (
        1 if is_address(generator.project.scope, constant) else _SURELY_AN_ADDRESS
    )
    if not options.get("reference_values") and (
        found := constant_reference(generator, constant, type_)
    ):
        kind, referent = found
        if variable := generator._variable_map.reference_variable(constant):
            generator._inlined_strings.add(variable)
        return c.CConstant(
            constant.value, kind, {kind: referent}, tags=constant.tags, codegen=generator
        )
    return original(generator, constant, type_, **options)


@_replaces(Typehoon, "_analyze")
def declared_variable_types(typehoon: Any, original: Any) -> None:
    """Give locals the types that DWARF declares, so that their fields have names."""
    scope: Scope = typehoon.project.scope
    unknowns, truth = typehoon._var_mapping, typehoon._ground_truth
    manager = typehoon.kb.variables[scope.function.addr]
    for variable, kind in variables.declared_types(scope, manager, unknowns).items():
        truth.update({unknown: kind for unknown in unknowns[variable] if unknown not in truth})
    # The unknown of a global stands for its address, and would give a pointer an array's type.
    for variable in unknowns:
        for unknown in unknowns[variable] if type(variable) is SimMemoryVariable else ():
            if isinstance(kind := truth.get(unknown), sim_type.SimTypeArray | sim_type.SimStruct):
                pointer = sim_type.SimTypePointer(getattr(kind, "elem_type", kind))
                truth[unknown] = pointer.with_arch(scope.space.arch)
    original(typehoon)


@_replaces(Typehoon, "update_variable_types")
def globals_fill_their_symbols(
    typehoon: Any, original: Any, region: Any, *rest: Any, **more: Any
) -> None:
    """angr guesses the length of a global array, and calls a table of no known type `void`."""
    original(typehoon, region, *rest, **more)
    if region == "global":
        manager = typehoon.kb.variables.get_global_manager(more.get("flavor"))
        for variable in manager.get_variables():
            variables.fit_to_symbol(manager, variable)


@_replaces(Clinic, "_make_ailgraph")
def addresses_from_the_listing(clinic: Any, original: Any) -> Any:
    """Unoptimised x86 code keeps the GOT's address on the stack, where angr does not follow it."""
    graph, scope = original(clinic), clinic.project.scope
    space, table = scope.space, scope.space.program.image.global_pointer
    if space.program.image.machine != "x86" or table is None:
        return graph
    references = space.program.listing(scope.graph.procedure).references
    known = {(space.shown(each.site), each.via or each.target) for each in references}
    for block in graph:
        for index, statement in enumerate(block.statements):
            value = statement.src if isinstance(statement, ailment.Stmt.Assignment) else None
            if isinstance(value, ailment.Expr.BinaryOp) and value.op in ("Add", "Sub"):
                step = getattr(value.operands[1], "value", 0) * (1 if value.op == "Add" else -1)
                address = (table + step) % (1 << 32)
                if step and (statement.tags["ins_addr"], address) in known:
                    constant = ailment.Expr.Const(value.idx, space.shown(address), 32, **value.tags)
                    block.statements[index] = ailment.Stmt.Assignment(
                        statement.idx, statement.dst, constant, **statement.tags
                    )
    return graph


@_replaces(SLivenessAnalysis, "_analyze")
def loop_variables_stay_live(liveness: Any, original: Any) -> None:
    """angr forgets a variable on a path that takes it round a loop unchanged, and overwrites it."""
    original(liveness)
    graph, model = liveness.func_graph, liveness.model
    blocks = {(block.addr, block.idx): block for block in graph}
    for head in graph:
        phis = [statement for statement in head.statements if is_phi_assignment(statement)]
        defined = {phi.dst.varid for phi in phis}
        for source, variable in (each for phi in phis for each in phi.src.src_and_vvars):
            if variable is None or variable.varid not in defined or source not in blocks:
                continue
            pending, seen = [blocks[source]], {blocks[source]}
            for block in pending:
                model.live_outs[block.addr, block.idx].add(variable.varid)
                if block is not head:
                    model.live_ins[block.addr, block.idx].add(variable.varid)
                    pending += (earlier := [b for b in graph.predecessors(block) if b not in seen])
                    seen.update(earlier)


@_replaces(LoopSimplifier, "_handle")
def conditional_steps_stay_in_the_loop(
    simplifier: Any, original: Any, node: Any, **place: Any
) -> Any:
    """angr makes `if (c) i++` at the end of a loop into a `for` whose step is always taken."""
    successor = place.get("successor")
    if isinstance(successor, nodes.ContinueNode) or successor is place.get("loop_successor"):
        match node:
            case nodes.ConditionNode():
                falls_through = node.true_node is None or node.false_node is None
            case nodes.CascadingConditionNode():
                falls_through = node.else_node is None
            case _:
                ends = (nodes.SwitchCaseNode, nodes.LoopNode, nodes.ConditionalBreakNode)
                falls_through = isinstance(node, ends)
        if falls_through:
            simplifier.continue_preludes[place.get("loop")].append(
                ailment.Block(0, 0, statements=[])
            )
    return original(simplifier, node, **place)


@_replaces(s_propagator, "has_store_stmt_in_between_stmts")
def loads_stay_before_calls(graph: Any, original: Any, *span: Any) -> bool:
    """angr moves a load past a call, which may change the memory or free it."""
    return bool(original(graph, *span) or ssa.has_call_in_between_stmts(graph, *span))


@_replaces(s_propagator.SPropagator, "is_global_variable_updated")
def globals_are_read_before_calls(graph: Any, original: Any, blocks: Any, *load: Any) -> bool:
    """The same for a global, which angr thinks only a store to its own address can change."""
    return bool(
        original(graph, blocks, *load) or ssa.has_call_in_between_stmts(graph, blocks, *load[-2:])
    )


@_replaces(c.CStructuredCodeGenerator, "_handle_Expr_BinaryOp")
def signed_division(generator: Any, original: Any, operation: Any, **options: Any) -> Any:
    """angr prints a signed division of unsigned variables without the casts."""
    result = original(generator, operation, **options)
    divides = operation.op in ("Div", "Mod") and not operation.floating_point
    scope: Scope = generator.project.scope
    origin = scope.graph.instructions.get(
        scope.space.linked_code(operation.tags.get("ins_addr", 0))
    )
    signed = operation.signed or (origin and origin.mnemonic in ("idiv", "sdiv"))
    if divides and signed and isinstance(result, c.CBinaryOp):
        result.signed = True  # which keeps the casts from being tidied away
        result.lhs = generator._compare_operand(result.lhs, operation.operands[0].bits, True)
        result.rhs = generator._compare_operand(result.rhs, operation.operands[1].bits, True)
    return result


@_replaces(c.CStructuredCodeGenerator, "_access_constant_offset")
def loads_through_void_pointers(
    generator: Any,
    original: Any,
    pointer: Any,
    offset: int,
    kind: Any,
    lvalue: bool,
    *rest: Any,
    **more: Any,
) -> Any:
    """angr prints a load of eight bytes as `(long long)p[16]`, which reads as a load of one."""
    result = original(generator, pointer, offset, kind, lvalue, *rest, **more)
    if isinstance(result, c.CTypeCast) and isinstance(result.src_type, sim_type.SimTypeBottom):
        return original(generator, pointer, offset, kind, True, *rest, **more)
    return result


@_replaces(SimEngineSSATraversal, "_handle_expr_Call")
def intrinsics_overwrite_nothing(traversal: Any, original: Any, call: Any) -> Any:
    """angr turns `rol bx, 8` into a call of __builtin_bswap16, which then clobbers registers."""
    if not isinstance(call.target, str) or not call.target.startswith("__"):
        return original(traversal, call)
    for argument in call.args or ():
        traversal._expr(argument)
    return set()


@_replaces(RegionSimplifier, "_fold_oneuse_expressions")
def merged_values_keep_their_variable(simplifier: Any, original: Any, region: Any) -> Any:
    """Structuring drops the phi nodes at a loop's head, and then `i = i - 1` seems to be unused."""
    graph = simplifier.project.decompiler.clinic.graph
    phis = [each for block in graph for each in block.statements if is_phi_assignment(each)]
    whole = nodes.SequenceNode(region.addr, [ailment.Block(0, 0, statements=phis), region])
    return original(simplifier, whole).nodes[1]


@_replaces(c.CStructuredCodeGenerator, "_is_errno_location")
def errno_stays_a_call(generator: Any, original: Any, expression: Any) -> bool:
    """angr prints `errno`, which hides a call that the assembly makes."""
    return False


@_replaces(RecursiveStructurer, "_analyze")
def gotos_as_a_last_resort(structurer: Any, original: Any) -> None:
    """Where angr's structurers fail, they drop the code that they could not place."""
    project = structurer.project
    if not project.scope.flat:
        original(structurer)
        return
    graph, atom = project.decompiler.clinic.graph, structurer.ail_manager.next_atom
    structurer.result = flat_sequence(graph, project.scope.function.addr, atom)

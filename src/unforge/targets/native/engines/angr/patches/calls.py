"""What calls are given, and what they change."""

from itertools import takewhile
from typing import Any

from angr import ailment, sim_type
from angr.analyses.decompiler.callsite_maker import CallSiteMaker
from angr.analyses.decompiler.clinic import Clinic
from angr.analyses.decompiler.expression_narrower import EffectiveSizeExtractor
from angr.analyses.decompiler.ssailification.traversal_engine import SimEngineSSATraversal
from angr.calling_conventions import SimRegArg

from unforge.targets.native.engines.angr.patches.registry import replaces
from unforge.targets.native.engines.angr.scope import Scope
from unforge.targets.native.engines.angr.variadic import unnamed_arguments


@replaces(Clinic, "_recover_calling_conventions")
def keep_our_prototypes(clinic: Any, original: Any, func_graph: Any = None) -> None:
    """angr would infer the function's own again, and lose arguments that it only hands on."""


@replaces(Clinic, "_replace_single_target_indirect_transitions")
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


@replaces(Clinic, "_apply_callsite_prototype_and_calling_convention")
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
        elif result is not None and result.reg_offset != called.RETURN_VAL.check_offset(arch):
            result = register(called.RETURN_VAL)  # angr's table names ra for RISC-V
        call = ailment.Expr.Call(call.idx, call.target, args=arguments, bits=bits, **call.tags)
        block.statements[-1] = ailment.Stmt.SideEffectStatement(
            last.idx, call, ret_expr=result, fp_ret_expr=float_result, **last.tags
        )
    return graph


@replaces(CallSiteMaker, "_determine_variadic_arguments")
def variadic_arguments(maker: Any, original: Any, callee: Any, called: Any, call: Any) -> list[Any]:
    """angr passes nothing after the named arguments unless the callee's name holds "printf"."""
    return unnamed_arguments(maker, callee, called, call)


@replaces(SimEngineSSATraversal, "_handle_expr_Call")
def intrinsics_overwrite_nothing(traversal: Any, original: Any, call: Any) -> Any:
    """angr turns `rol bx, 8` into a call of __builtin_bswap16, which then clobbers registers."""
    if not isinstance(call.target, str) or not call.target.startswith("__"):
        return original(traversal, call)
    for argument in call.args or ():
        traversal._expr(argument)
    return set()


@replaces(EffectiveSizeExtractor, "_handle_call_args")
def arguments_keep_their_width(extractor: Any, original: Any, *arguments: Any) -> None:
    """angr makes a variable a char if one byte is tested, though all of it is passed to a call."""
    extractor._ignore_call_args = False
    original(extractor, *arguments)

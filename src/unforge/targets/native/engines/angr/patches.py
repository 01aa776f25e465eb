"""Every change that unforge makes to angr's behaviour. Each has a test that fails without it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from angr import ailment, sim_type
from angr.analyses.decompiler.callsite_maker import CallSiteMaker
from angr.analyses.decompiler.clinic import Clinic
from angr.analyses.decompiler.structured_codegen import c
from angr.analyses.typehoon.typehoon import Typehoon
from angr.calling_conventions import SimRegArg

from unforge.targets.native.engines.angr import variables
from unforge.targets.native.engines.angr.call_sites import format_arguments
from unforge.targets.native.engines.angr.constants import constant_reference, literal_at
from unforge.targets.native.engines.angr.prototypes import register_types
from unforge.targets.native.engines.angr.scope import Scope


@dataclass(frozen=True)
class Patch:
    owner: type
    attribute: str
    original: Any


PATCHES: dict[str, Patch] = {}


def _replaces[F: Callable[..., Any]](owner: type, attribute: str) -> Callable[[F], F]:
    """The function gets the instance, then angr's method, then the call's arguments.

    Projects that are not ours, which a library user may have in the same process, are left alone.
    """

    def install(function: F) -> F:
        original = getattr(owner, attribute)
        PATCHES[function.__name__] = Patch(owner, attribute, original)

        def method(self: Any, *arguments: Any, **options: Any) -> Any:
            project = self.project if hasattr(self, "project") else self.codegen.project
            if not hasattr(project, "scope"):
                return original(self, *arguments, **options)
            return function(self, original, *arguments, **options)

        setattr(owner, attribute, method)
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


@_replaces(CallSiteMaker, "_determine_variadic_arguments")
def variadic_arguments(maker: Any, original: Any, callee: Any, called: Any, call: Any) -> list[Any]:
    """angr passes nothing after the named arguments unless the callee's name holds "printf"."""
    scope: Scope = maker.project.scope
    space, prototype = scope.space, callee.prototype
    text = None
    if prototype.args:
        place = called.arg_locs(prototype)[-1]
        if isinstance(place, SimRegArg):
            value = (maker._resolve_register_argument(place) or [None])[0]
        else:
            value = maker._resolve_stack_argument(call, place, called)[1]
        if call.args and len(call.args) >= len(prototype.args):
            value = call.args[len(prototype.args) - 1]
        if isinstance(value, ailment.Expr.Const) and isinstance(value.value, int):
            text = literal_at(space, space.linked(value.value), expected=True)
    if text is not None and ("%" in text.text or "printf" in callee.name):
        windows = space.program.image.format == "pe"
        kinds = format_arguments(text.text, "scanf" in callee.name, windows)
    else:
        site = space.linked(call.tags["ins_addr"])
        blocks = [each.block for each in scope.graph.sites if each.instruction == site]
        prepared = scope.prepared[blocks[0]] if blocks else {}
        kinds = register_types(scope.prototypes.flow, prepared)[len(prototype.args) :]
    return [kind.with_arch(space.arch) for kind in kinds]


@_replaces(c.CStructuredCodeGenerator, "_handle_Expr_Const")
def literals_and_function_names(
    generator: Any, original: Any, constant: Any, type_: Any = None, **options: Any
) -> Any:
    """angr knows only the strings and functions that a pass over the whole program has found."""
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
def declared_stack_types(typehoon: Any, original: Any) -> None:
    """Give stack variables the types that DWARF declares, so that their fields have names."""
    for offset, kind in variables.stack_types(typehoon.project.scope).items():
        for variable, unknowns in (typehoon._var_mapping or {}).items():
            if getattr(variable, "offset", None) == offset and not isinstance(
                kind, sim_type.SimTypeBottom
            ):
                typehoon._ground_truth.update(dict.fromkeys(unknowns, kind))
    original(typehoon)

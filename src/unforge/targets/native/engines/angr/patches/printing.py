"""Types, and the C that angr makes of an expression."""

from typing import Any

from angr import sim_type
from angr.analyses.decompiler.structured_codegen import c
from angr.analyses.typehoon.typehoon import Typehoon
from angr.sim_variable import SimMemoryVariable

from unforge.targets.native.engines.angr import variables
from unforge.targets.native.engines.angr.constants import constant_reference, is_address
from unforge.targets.native.engines.angr.debug_types import DeclaredName
from unforge.targets.native.engines.angr.patches.registry import replaces
from unforge.targets.native.engines.angr.scope import Scope

_SURELY_AN_ADDRESS = 0x400000  # as angr has it


@replaces(Typehoon, "_analyze")
def declared_variable_types(typehoon: Any, original: Any) -> None:
    """Give locals their declared types, and copies of them the same, so that fields have names."""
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
    copies = variables.copies_among(typehoon._constraints)
    original(typehoon)
    variables.spread_structs(typehoon.simtypes_solution or {}, truth, copies)


@replaces(Typehoon, "update_variable_types")
def globals_fill_their_symbols(
    typehoon: Any, original: Any, region: Any, *rest: Any, **more: Any
) -> None:
    """angr guesses the length of a global array, and calls a table of no known type `void`."""
    original(typehoon, region, *rest, **more)
    if region == "global":
        manager = typehoon.kb.variables.get_global_manager(more.get("flavor"))
        for variable in manager.get_variables():
            variables.fit_to_symbol(manager, variable)


@replaces(c.CStructuredCodeGenerator, "_handle_Expr_Const")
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


@replaces(c.CStructuredCodeGenerator, "_handle_Expr_BinaryOp")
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


@replaces(c.CStructuredCodeGenerator, "_access_constant_offset")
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


@replaces(c.CStructuredCodeGenerator, "_is_errno_location")
def errno_stays_a_call(generator: Any, original: Any, expression: Any) -> bool:
    """angr prints `errno`, which hides a call that the assembly makes."""
    return False


@replaces(sim_type.SimTypeInt, "c_repr")
def typedefs_keep_their_names(
    kind: Any, original: Any, name: Any = None, *rest: Any, **more: Any
) -> str:
    """angr prints `unsigned long` for a size_t."""
    if not isinstance(kind.label, DeclaredName):
        return str(original(kind, name, *rest, **more))
    return str(kind.label if name is None else f"{kind.label} {name}")

"""Names and types for the globals and locals of one function."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, count
from typing import Any

from angr import sim_type
from angr.analyses.stack_pointer_tracker import StackPointerTracker
from angr.analyses.typehoon.typevars import Subtype, TypeVariable
from angr.knowledge_plugins.variables.variable_access import VariableAccessSort
from angr.sim_variable import SimMemoryVariable, SimRegisterVariable, SimStackVariable

from unforge.targets.native.engines.angr.debug_types import identifier
from unforge.targets.native.engines.angr.scope import Scope

_DWARF_REGISTERS = {
    "x86_64": ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"]
    + [f"r{n}" for n in range(8, 16)],
    "x86": ["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"],
    "aarch64": [*(f"x{n}" for n in range(31)), "sp"],
    "arm": [*(f"r{n}" for n in range(13)), "sp", "lr"],
}


def declare_globals(project: Any, scope: Scope) -> None:
    """Make each named object that the code refers to one variable, of its size and type."""
    space, program = scope.space, scope.space.program
    manager = project.kb.dec_variables.get_global_manager(None)
    typed = {
        start: scope.declarations.global_at(start, None)[1] for start in program.annotations.globals
    }
    seen: set[int] = set()
    for address in sorted(scope.graph.addresses_taken | scope.graph.addresses_read):
        holders = [
            s for s, kind in typed.items() if kind and 0 <= address - s < (kind.size or 8) // 8
        ]
        symbol = space.data_symbol_at(address)
        start = holders[0] if holders else symbol.address if symbol else address
        if start in seen or space.starts_function(start):
            continue
        seen.add(start)
        name = global_name(scope, start)
        described, kind = scope.declarations.global_at(start, name)
        size = (kind.size or 0) // 8 if kind else 0
        if name or described or kind:
            variable = SimMemoryVariable(
                space.shown(start),
                size or (symbol.size if symbol else 0) or 1,
                ident=manager.next_variable_ident("global"),
                name=name or (described and identifier(described)) or f"g_{start:x}",
            )
            variable.renamed = True
            manager.set_variable("global", variable.addr, variable)
            if size:
                manager.set_variable_type(variable, kind, mark_manual=True)


def global_name(scope: Scope, address: int) -> str | None:
    imported = scope.space.import_at(address)
    return imported.name if imported else scope.space.program.name_at(address)


def declared_types(scope: Scope, manager: Any, variables: Iterable[Any]) -> dict[Any, Any]:
    """DWARF's type for each stack variable, and for each pointer in a register."""
    on_stack, kinds = _on_stack(scope), {}
    for variable in variables if scope.declarations.locals else ():
        local = None
        if isinstance(variable, SimStackVariable):
            local = on_stack.get(variable.offset)
        elif isinstance(variable, SimRegisterVariable):
            local = _in_register(scope, manager, [variable])
        kind = local and scope.declarations.convert(local.type)
        points = isinstance(kind, sim_type.SimTypePointer)
        if kind and kind.size and (points or isinstance(variable, SimStackVariable)):
            kinds[variable] = kind
    return kinds


def copies_among(constraints: dict[Any, Any]) -> dict[Any, list[Any]]:
    """For each unknown of type inference, those that its value is copied to."""
    pairs = [
        (each.sub_type, each.super_type)
        for group in constraints.values()
        for each in group
        if isinstance(each, Subtype)
        if type(each.sub_type) is type(each.super_type) is TypeVariable
    ]
    copies: dict[Any, list[Any]] = {}
    for source, copy in sorted(pairs, key=lambda pair: (pair[0].idx, pair[1].idx)):
        copies.setdefault(source, []).append(copy)
    return copies


def spread_structs(
    solution: dict[Any, Any], truth: dict[Any, Any], copies: dict[Any, list[Any]]
) -> None:
    """angr invents a struct for the copy of a pointer whose struct is declared."""

    def struct_behind(unknown: Any) -> Any:
        target = getattr(solution.get(unknown), "pts_to", None)
        return target if isinstance(target, sim_type.SimStruct) else None

    pending = sorted((each for each in truth if struct_behind(each)), key=lambda each: each.idx)
    for source in pending:
        for copy in copies.get(source, []):
            if (invented := struct_behind(copy)) and invented.name.startswith("st_"):
                solution[copy] = solution[source]
                pending += [copy] * (not struct_behind(source).name.startswith("st_"))


def fit_to_symbol(manager: Any, variable: Any) -> None:
    """Make an inferred type as large as the symbol says that the global is."""
    kind = manager.get_variable_type(variable)
    if (
        variable in manager.variables_with_manual_types
        or not variable.renamed
        or variable.size <= 8
    ):
        return
    if isinstance(getattr(kind, "pts_to", None), sim_type.SimTypeArray):
        kind = kind.pts_to
    element = getattr(kind, "elem_type", kind)
    if kind is None or not element.size or kind.label == "void":
        element = sim_type.SimTypeChar().with_arch(manager.manager._kb._project.arch)
    elif element is kind:
        return
    array = sim_type.SimTypeArray(element, variable.size * 8 // element.size)
    manager.set_variable_type(variable, array.with_arch(element._arch))


def name_variables(function: Any, scope: Scope) -> None:
    """Rename the variables of a finished C function."""
    shared = [each for each in function.variables_in_use if type(each) is SimMemoryVariable]
    for variable in shared:
        if not variable.renamed:
            address = scope.space.linked(variable.addr)
            variable.name = global_name(scope, address) or f"g_{address:x}"
    parameters = [each.unified_variable or each.variable for each in function.arg_list]
    wanted: list[tuple[Any, str]] = []
    if scope.function.is_prototype_groundtruth_for(None):
        wanted += zip(parameters, scope.function.prototype.arg_names, strict=False)
    on_stack, manager = _on_stack(scope), function.variable_manager
    for variable in function.sort_local_vars(function.unified_local_vars):
        local = None
        if isinstance(variable, SimStackVariable):
            local = on_stack.get(variable.offset)
        elif isinstance(variable, SimRegisterVariable) and scope.declarations.locals:
            parts = [
                v for v in manager.get_variables("reg") if manager.unified_variable(v) == variable
            ]
            local = _in_register(scope, manager, parts)
        wanted += [(variable, identifier(local.name))] if local else []
    renamed = {variable for variable, _ in wanted}
    guessed = [each for each in [*parameters, *function.unified_local_vars] if each not in renamed]
    taken = {each.name for each in shared}
    for variable, name in [*wanted, *((each, each.name) for each in guessed)]:
        spellings = chain([name], (f"{name}_{number}" for number in count(2)))
        variable.name = next(spelling for spelling in spellings if spelling not in taken)
        taken.add(variable.name)


def _in_register(scope: Scope, manager: Any, variables: list[Any]) -> Any:
    """The local that DWARF puts in these registers after each write, if it is always the same."""
    space = scope.space
    found: dict[str, Any] = {}
    registers = _DWARF_REGISTERS.get(space.program.image.machine, [])
    numbers = {space.arch.registers[name][0]: number for number, name in enumerate(registers)}
    for variable in variables:
        for access in manager.get_variable_accesses(variable):
            write = scope.graph.instructions.get(space.linked_code(access.location.ins_addr or 0))
            if write and access.access_type == VariableAccessSort.WRITE:
                found |= {
                    local.name: local
                    for local in scope.declarations.locals
                    for place in local.places
                    if (place.base, place.register) == ("register", numbers.get(variable.reg))
                    and place.start <= write.address + write.size < place.end
                }
    return found.popitem()[1] if len(found) == 1 else None


def _on_stack(scope: Scope) -> dict[int, Any]:
    """Locals by angr's offset, which counts from the stack pointer at the entry."""
    space = scope.space
    registers = _DWARF_REGISTERS.get(space.program.image.machine, [])
    users: dict[int, dict[str, Any]] = {}
    places = [place for local in scope.declarations.locals for place in local.places]
    frame = _frame_registers(scope) if any(p.base == "relative" for p in places) else {}
    for local in scope.declarations.locals:
        for place in local.places:
            base: int | None = None
            if place.base == "frame":
                base = space.word if space.arch.call_pushes_ret else 0
            elif place.base == "relative" and place.register < len(registers):
                base = frame.get(space.arch.registers[registers[place.register]][0])
            if base is not None:
                users.setdefault(base + place.offset, {})[local.name] = local
    return {offset: next(iter(each.values())) for offset, each in users.items() if len(each) == 1}


def _frame_registers(scope: Scope) -> dict[int, int]:
    """The stack offset that each of the stack and frame pointers holds for most of the function."""
    space, function = scope.space, scope.function
    names = {"aarch64": ["x29"], "arm": ["r7", "r11"]}.get(space.program.image.machine, ["bp"])
    registers = {space.arch.sp_offset, *(space.arch.registers[name][0] for name in names)}
    tracker = function.project.analyses[StackPointerTracker].prep()(function, registers)
    thumb, half = scope.graph.procedure.thumb, 1 << space.arch.bits - 1
    frame = {}
    for register in registers:
        held = [
            tracker.offset_before(space.shown(at, thumb), register)
            for at in scope.graph.instructions
        ]
        if common := Counter(offset for offset in held if offset).most_common(1):
            frame[register] = (common[0][0] + half) % (2 * half) - half
    return frame

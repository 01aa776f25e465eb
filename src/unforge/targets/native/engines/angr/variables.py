"""Names and types for the globals and locals of one function."""

from collections import Counter
from typing import Any

from angr.analyses.stack_pointer_tracker import StackPointerTracker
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


def stack_types(scope: Scope) -> dict[int, Any]:
    """DWARF's type for each stack offset that only one variable uses."""
    kinds = {
        offset: scope.declarations.convert(local.type) for offset, local in _on_stack(scope).items()
    }
    return {offset: kind for offset, kind in kinds.items() if kind is not None and kind.size}


def name_variables(function: Any, scope: Scope) -> None:
    """Rename the variables of a finished C function."""
    for variable in function.variables_in_use:
        if type(variable) is SimMemoryVariable and not variable.renamed:
            address = scope.space.linked(variable.addr)
            variable.name = global_name(scope, address) or f"g_{address:x}"
    on_stack = _on_stack(scope)
    wanted = {}
    for variable in function.sort_local_vars(function.unified_local_vars):
        if isinstance(variable, SimStackVariable) and variable.offset in on_stack:
            wanted[variable] = on_stack[variable.offset].name
        elif isinstance(variable, SimRegisterVariable) and scope.declarations.locals:
            if name := _register_name(function, variable, scope):
                wanted[variable] = name
    parameters = [each.unified_variable or each.variable for each in function.arg_list]
    others = [*function.unified_local_vars, *function.variables_in_use, *parameters]
    taken = Counter(
        other.name
        for other in others
        if other not in wanted and _printed(other, function, parameters)
    )
    for variable, name in wanted.items():
        name = unique = identifier(name)
        while taken[unique]:
            taken[name] += 1
            unique = f"{name}_{taken[name]}"
        taken[unique] += 1
        variable.name = unique


def _printed(variable: Any, function: Any, parameters: list[Any]) -> bool:
    local = variable in function.unified_local_vars or variable in parameters
    return local or type(variable) is SimMemoryVariable


def _register_name(function: Any, unified: Any, scope: Scope) -> str | None:
    """The local that DWARF puts in this register after each write, if it is always the same."""
    manager, space = function.variable_manager, scope.space
    registers = _DWARF_REGISTERS.get(space.program.image.machine, [])
    numbers = {space.arch.registers[name][0]: number for number, name in enumerate(registers)}
    names: set[str] = set()
    for variable in manager.get_variables("reg"):
        if manager.unified_variable(variable) != unified or variable.reg not in numbers:
            continue
        for access in manager.get_variable_accesses(variable):
            if access.access_type == 0 and access.location.ins_addr is not None:
                after = 0
                if write := scope.graph.instructions.get(space.linked_code(access.location.ins_addr)):
                    after = write.address + write.size
                names |= {
                    local.name
                    for local in scope.declarations.locals
                    for place in local.places
                    if place.base == "register"
                    and place.register == numbers[variable.reg]
                    and place.start <= after < place.end
                }
    return names.pop() if len(names) == 1 else None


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
            tracker.offset_before(space.shown(at, thumb), register) for at in scope.graph.instructions
        ]
        if common := Counter(offset for offset in held if offset).most_common(1):
            frame[register] = (common[0][0] + half) % (2 * half) - half
    return frame

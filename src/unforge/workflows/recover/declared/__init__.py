"""What annotations, DWARF and mangled names say of a function's prototype, in that order."""

from functools import lru_cache

from unforge.targets.native.program import Program
from unforge.workflows.recover.declared.model import Declared
from unforge.workflows.recover.declared.spelled import from_annotation, from_mangled_name
from unforge.workflows.recover.lifting.machines import Machine
from unforge.workflows.verify.building.names import is_clone


@lru_cache(maxsize=1024)
def declared_at(program: Program, machine: Machine, address: int) -> Declared | None:
    """None where nothing is said, or the function takes or returns a struct by value."""
    from unforge.workflows.recover.declared.dwarf import from_dwarf

    if text := program.annotations.prototypes.get(address):
        return from_annotation(text, program.annotations.types, machine)
    name = program.symbol_names.get(address, "")
    if is_clone(name):  # the compiler has changed its parameters
        return None
    return from_dwarf(program, machine, address) or from_mangled_name(name, machine)

"""From a function of a Program to angr's objects: the project, the AIL graph and the C tree."""

import logging
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from angr.analyses.decompiler import Decompiler
from angr.analyses.decompiler import peephole_optimizations as peepholes

from unforge.core.errors import UnforgeError
from unforge.targets.native.code.model import Procedure
from unforge.targets.native.engines.angr import patches, variables  # noqa: F401
from unforge.targets.native.engines.angr.declarations import Declarations
from unforge.targets.native.engines.angr.graph import add_function, flow_graph
from unforge.targets.native.engines.angr.prototypes import Prototypes
from unforge.targets.native.engines.angr.registers import RegisterFlow
from unforge.targets.native.engines.angr.scope import Scope
from unforge.targets.native.engines.angr.space import AddressSpace
from unforge.targets.native.engines.angr.tidying import tidy
from unforge.targets.native.formats import debug_file
from unforge.targets.native.program import Program

if TYPE_CHECKING:
    from unforge.targets.native.debugtypes.units import DebugInfo

_PROGRAMS_KEPT = 3
_OPTIONS = {
    "recognize_known_patterns": False,
    "max_str_len": None,
    "constrain_callee_prototypes": False,
    "display_notes": False,
}
# These two delete calls of destructors, and turn calls of operators into operators.
_PEEPHOLES = [
    each
    for each in peepholes.ALL_PEEPHOLE_OPTS
    if each not in (peepholes.RemoveCxxDestructorCalls, peepholes.RewriteCxxOperatorCalls)
]


@dataclass(frozen=True)
class Strategy:
    """One way to run angr. The options are those of its `decompilation_options`."""

    preset: str = "default"
    options: dict[str, Any] = field(default_factory=dict)
    debug_types: bool = True
    flat: bool = False


@dataclass(frozen=True)
class Recovery:
    """`decompiler.codegen.cfunc` is the C tree, and `decompiler.clinic` holds the AIL.

    Their addresses are angr's; `scope.space.linked` gives the link-time ones.
    """

    scope: Scope
    decompiler: Any


class Workbench:
    """What is kept about one program from one function to the next. None of it alters a result."""

    def __init__(self, program: Program) -> None:
        self.space = AddressSpace(program)
        self.flow = RegisterFlow(self.space)
        self.prototypes = Prototypes(self.flow)
        self.debug: DebugInfo | None = None
        self.problems: list[str] = []
        if path := debug_file(program.ref.path, program.ref.options):
            from unforge.targets.native.debugtypes.sections import open_debug_info

            try:
                self.debug = open_debug_info(path, program)
            except Exception as error:  # pyelftools raises anything at all on damaged input
                self.problems.append(f"The DWARF could not be read ({type(error).__name__}).")

    def load(self, procedure: Procedure) -> None:
        """Read what belongs to the program and not to decompiling: the listing, the DWARF unit."""
        self.space.program.listing(procedure)
        Declarations(self.space, self.debug, procedure.address)

    def recover(self, procedure: Procedure, strategy: Strategy) -> Recovery:
        """Decompile in a new project. Raises whatever angr raises."""
        graph = flow_graph(self.flow, procedure)
        if graph.entry not in graph.blocks:
            raise UnforgeError(
                "unsupported_target",
                f"angr cannot read the first instruction of {procedure.name}.",
                "Check that this address holds code, and read the assembly instead.",
            )
        project = self.space.new_project(graph.rewrites)
        function = add_function(project, self.flow, graph)
        debug = self.debug if strategy.debug_types else None
        declarations = Declarations(self.space, debug, procedure.address)
        prepared = self.prototypes.install(function, graph, declarations)
        project.scope = scope = Scope(
            function, self.space, graph, self.prototypes, declarations, prepared, strategy.flat
        )
        variables.declare_globals(project, scope)
        # Not run by the constructor, which would hide a failure and try again in its own way.
        project.decompiler = decompiler = project.analyses[Decompiler].prep()(
            function,
            preset=strategy.preset,
            options=list((_OPTIONS | strategy.options).items()),
            peephole_optimizations=_PEEPHOLES,
            update_memory_data=False,
            use_cache=False,
            update_cache=False,
            expr_collapse_depth=1 << 20,
            decompile=False,
        )
        decompiler._decompile_with_cache()
        if decompiler.codegen is None:
            raise ValueError("no code was generated")
        tidy(decompiler.codegen.cfunc)
        variables.name_variables(decompiler.codegen.cfunc, scope)
        return Recovery(scope, decompiler)


@lru_cache(_PROGRAMS_KEPT)
def workbench(program: Program) -> Workbench:
    for library in ("angr", "cle", "pyvex"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    return Workbench(program)

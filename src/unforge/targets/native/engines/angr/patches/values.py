"""Values that angr would lose, or move to where they are wrong."""

from typing import Any

from angr import ailment
from angr.analyses import s_propagator
from angr.analyses.decompiler import structurer_nodes as nodes
from angr.analyses.decompiler.ail_simplifier import AILSimplifier
from angr.analyses.decompiler.clinic import Clinic
from angr.analyses.decompiler.region_simplifiers import RegionSimplifier
from angr.analyses.s_liveness import SLivenessAnalysis
from angr.utils import ssa
from angr.utils.ail import is_phi_assignment

from unforge.targets.native.engines.angr.patches.registry import replaces


@replaces(Clinic, "_make_ailgraph")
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


@replaces(SLivenessAnalysis, "_analyze")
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


@replaces(AILSimplifier, "_find_cyclic_dependent_phis_and_dirty_vvars")
def arguments_keep_loop_variables_alive(
    simplifier: Any, original: Any, uses: Any, dead: set[int]
) -> Any:
    """angr deletes a loop's variable if its only use is in a call whose result is unused."""
    results = {
        statement.dst.varid
        for block in simplifier.func_graph
        for statement in block.statements[-1:]
        if isinstance(statement, ailment.Stmt.Assignment)
        and isinstance(statement.dst, ailment.Expr.VirtualVariable)
        and statement.dst.varid in dead
        and simplifier._statement_has_call_exprs(statement)
    }
    return original(simplifier, uses, dead - results)


@replaces(RegionSimplifier, "_fold_oneuse_expressions")
def merged_values_keep_their_variable(simplifier: Any, original: Any, region: Any) -> Any:
    """Structuring drops the phi nodes at a loop's head, and then `i = i - 1` seems to be unused."""
    graph = simplifier.project.decompiler.clinic.graph
    phis = [each for block in graph for each in block.statements if is_phi_assignment(each)]
    whole = nodes.SequenceNode(region.addr, [ailment.Block(0, 0, statements=phis), region])
    return original(simplifier, whole).nodes[1]


@replaces(s_propagator, "has_store_stmt_in_between_stmts")
def loads_stay_before_calls(graph: Any, original: Any, *span: Any) -> bool:
    """angr moves a load past a call, which may change the memory or free it."""
    return bool(original(graph, *span) or ssa.has_call_in_between_stmts(graph, *span))


@replaces(s_propagator.SPropagator, "is_global_variable_updated")
def globals_are_read_before_calls(graph: Any, original: Any, blocks: Any, *load: Any) -> bool:
    """The same for a global, which angr thinks only a store to its own address can change."""
    return bool(
        original(graph, blocks, *load) or ssa.has_call_in_between_stmts(graph, blocks, *load[-2:])
    )


@replaces(Clinic, "_convert")
def entry_address_is_known(clinic: Any, original: Any, node: Any) -> Any:
    """MIPS and 64-bit PowerPC code finds its globals from a register that holds its own address."""
    block, arch = original(clinic, node), clinic.project.arch
    name = {"MIPS32": "t9", "MIPS64": "t9", "PPC64": "r12"}.get(arch.name)
    if name and node.addr == clinic.function.addr:
        atom, tags = clinic._ail_manager.next_atom, {"ins_addr": node.addr}
        register = ailment.Expr.Register(atom(), arch.registers[name][0], arch.bits, **tags)
        address = ailment.Expr.Const(atom(), node.addr, arch.bits, **tags)
        block.statements.insert(0, ailment.Stmt.Assignment(atom(), register, address, **tags))
    return block

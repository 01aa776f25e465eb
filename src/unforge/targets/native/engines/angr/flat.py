"""A function as labelled blocks and gotos, for when angr cannot find its loops and branches."""

from typing import Any

from angr import ailment
from angr.analyses.decompiler.structurer_nodes import SequenceNode


def flat_sequence(graph: Any, entry: int, atom: Any) -> Any:
    """`atom` gives a new index for each AIL object."""
    blocks = sorted(graph, key=lambda block: (block.addr != entry, block.addr, block.idx or 0))
    laid_out = []
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        successors = sorted(graph.successors(block), key=lambda each: (each.addr, each.idx or 0))
        name = f"LABEL_{block.addr:x}" + (f"_{block.idx}" if block.idx else "")
        label = ailment.Stmt.Label(atom(), name, ins_addr=block.addr, block_idx=block.idx)
        body = [each for each in block.statements if not isinstance(each, ailment.Stmt.Label)]
        last = body[-1] if body else None
        if isinstance(last, ailment.Stmt.Jump) and len(successors) > 1:
            body[-1:] = [_jump_if_equal(last, successor, atom) for successor in successors]
        elif len(successors) == 1 and not isinstance(last, ailment.Stmt.ConditionalJump):
            if isinstance(last, ailment.Stmt.Jump):
                body.pop()
            if successors[0] is not following:
                target = ailment.Expr.Const(atom(), successors[0].addr, 64)
                body.append(
                    ailment.Stmt.Jump(atom(), target, successors[0].idx, ins_addr=block.addr)
                )
        laid_out.append(block.copy(statements=[label, *body]))
    return SequenceNode(entry, laid_out)


def _jump_if_equal(jump: Any, successor: Any, atom: Any) -> Any:
    target = ailment.Expr.Const(atom(), successor.addr, jump.target.bits)
    equal = ailment.Expr.BinaryOp(atom(), "CmpEQ", [jump.target, target], False, bits=1)
    return ailment.Stmt.ConditionalJump(
        atom(), equal, target, None, true_target_idx=successor.idx, **jump.tags
    )

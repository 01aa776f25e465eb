"""Merges variables that are copied to each other and never needed at once."""

from collections import defaultdict

from unforge.workflows.recover.ir.algebra import replaced
from unforge.workflows.recover.ir.graph import Block, Function
from unforge.workflows.recover.ir.values import Value, variables_in


def merge_variables(function: Function) -> None:
    parameters = list(function.parameters.values())
    clashes = _clashes(function, parameters)
    leaders: dict[Value, Value] = {}

    def leader(value: Value) -> Value:
        while value in leaders:
            value = leaders[value]
        return value

    statements = [s for s in function.statements() if s.target]
    backwards = {id(s) for b in function.blocks for s in b.statements if _loops_back(b)}
    copies = [s for s in statements if s.value.op == "var"]
    copies.sort(key=lambda statement: id(statement) not in backwards)
    updates = [
        s for s in statements if s.value.op in ("add", "sub") and s.value.args[1].op == "const"
    ]
    for statement in copies + updates:
        source = statement.value.args[0] if statement.value.args else statement.value
        a, b = leader(source), leader(statement.target or source)
        if b in parameters:
            a, b = b, a
        if a is b or source.op != "var" or a.bits != b.bits or b in parameters:
            continue
        if statement.value.args and source in parameters:
            continue
        if not any(leader(other) is b for other in clashes[a]):
            leaders[b] = a
            clashes[a] |= clashes[b]
    names = {value: leader(value) for value in leaders}
    function.rewrite(lambda value: replaced(value, names))
    for block in function.blocks:
        for statement in block.statements:
            statement.target = statement.target and leader(statement.target)
        block.statements = [s for s in block.statements if s.target is not s.value]


def _loops_back(block: Block) -> bool:
    return any(successor.rank <= block.rank for successor in block.successors)


def _clashes(function: Function, parameters: list[Value]) -> dict[Value, set[Value]]:
    reads = {id(s): variables_in(s.value) for s in function.statements()}
    needed: dict[Block, set[Value]] = defaultdict(set)
    clashes: dict[Value, set[Value]] = defaultdict(set)

    def scan(block: Block, record: bool) -> set[Value]:
        live = set().union(*(needed[successor] for successor in block.successors))
        live.update(variables_in(block.value) if block.value else ())
        for statement in reversed(block.statements):
            if target := statement.target:
                live.discard(target)
                for other in live - {statement.value} if record else ():
                    clashes[target].add(other)
                    clashes[other].add(target)
            live.update(reads[id(statement)])
        return live

    changed = True
    while changed:
        changed = False
        for block in reversed(function.blocks):
            live = scan(block, False)
            changed |= live != needed[block]
            needed[block] = live
    for block in function.blocks:
        scan(block, True)
    return clashes

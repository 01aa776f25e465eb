"""Decides which values get a name and where, and turns phis into assignments."""

from collections import Counter, defaultdict

from unforge.workflows.recover.ir.algebra import Substitution, binary, compare, replaced
from unforge.workflows.recover.ir.graph import Block, Function, Statement, common_dominator
from unforge.workflows.recover.ir.values import Value, offset_from, variable, variables_in, walk

type Position = tuple[Block, int]  # before this statement, or before the exit

_FREE = frozenset({"zext", "sext", "slice", "not"})
_LONGEST_EXPRESSION = 24  # operations
_FURTHEST_FOLD = 40  # statements


def schedule(function: Function) -> None:
    _copy_returns(function)
    _test_after_steps(function)
    latches = _split_edges(function)
    _name_values(function, _placements(function, latches))
    _assign_phis(function)
    _fold_single_uses(function)


def _copy_returns(function: Function) -> None:
    """Let each path return its own value, instead of setting a variable for a shared return."""
    changed = True
    while changed:
        changed = False
        for block in function.blocks:
            small = not block.value or sum(v.op not in _FREE for v in walk([block.value])) == 1
            if block.exit != "return" or block.statements or not small:
                continue
            for source in block.predecessors:
                if block.phis or (source.exit == "jump" and source.phis and not source.statements):
                    along = Substitution({p: s[source] for p, s in block.phis.items()}, once=True)
                    value = block.value and along(block.value)
                    if source.exit == "jump":
                        source.exit, source.value, source.successors = "return", value, []
                    else:
                        source.redirect(block, Block(exit="return", value=value))
                    changed = True
        function.reorder()


def _test_after_steps(function: Function) -> None:
    """Let a loop's last test look at the stepped variable, not at what it was before."""
    for header in function.blocks:
        for phi, sources in header.phis.items():
            for latch, stepped in sources.items():
                test, (base, step) = latch.value, offset_from(stepped)
                if base is not phi or not test or test.op not in ("eq", "ne"):
                    continue
                if latch.exit == "branch" and phi in test.args:
                    latch.value = compare(test.op, *(binary("add", a, step) for a in test.args))


def _split_edges(function: Function) -> dict[Block, Block]:
    """Gives, for each new block on the way back to a loop's start, the block that tests."""
    latches = {}
    for block in function.blocks:
        for source in block.predecessors if block.phis else ():
            if len(source.successors) > 1:
                between = function.split_edge(source, block)
                if block.dominates(source) and source.exit == "branch":
                    latches[between] = source
    function.reorder()
    return latches


def _placements(function: Function, latches: dict[Block, Block]) -> dict[Position, list[Value]]:
    uses: dict[Value, list[Position]] = defaultdict(list)
    steps: dict[Value, list[Position]] = defaultdict(list)
    addresses: Counter[Value] = Counter()
    for block in function.blocks:
        for index, statement in enumerate(block.statements):
            for arg in statement.value.args:
                uses[arg].append((block, index))
            if statement.value.op in ("load", "store"):
                addresses[statement.value.args[0]] += 1
        if block.value:
            uses[block.value].append((block, len(block.statements)))
        for sources in block.phis.values():
            for source, value in sources.items():
                tester = latches.get(source, source)
                uses[value].append((tester, len(tester.statements)))
                if source in latches:
                    steps[value].append(uses[value][-1])
    order = list(walk(list(uses)))
    parents = Counter(arg for value in order for arg in value.args)
    parents.update({value: len(positions) for value, positions in uses.items()})
    weights: dict[Value, int] = {}
    named = set()
    for value in order:
        weight = sum(weights[arg] for arg in value.args if arg not in named)
        weights[value] = weight = weight + (bool(value.args) and value.op not in _FREE)
        threshold = (
            4
            if addresses[value] == parents[value]
            else 2
            if parents[value] < 5 or steps[value]
            else 1
        )
        if value.op == "mul" and value.args[1].number in (2, 4, 8):
            threshold = max(threshold, 3)
        shared = parents[value] > 1 and weight >= threshold
        if (shared or weight > _LONGEST_EXPRESSION) and value.op != "not" and value.bits <= 64:
            named.add(value)
    placed: dict[Position, list[Value]] = defaultdict(list)
    for value in reversed(order):
        if not value.args:
            continue
        positions = uses[value]
        homes = [_before_all(positions)] if value in named else list(dict.fromkeys(steps[value]))
        for home in homes:
            placed[home].insert(0, value)
        positions = [p for p in positions if not any(_covers(home, p) for home in homes)] + homes
        for arg in value.args:
            uses[arg] += dict.fromkeys(positions)
    for values in placed.values():
        # A loop's step comes last, so that the stepped variable need not be kept beside it.
        needed = set(walk(arg for value in values for arg in value.args))
        values.sort(
            key=lambda value: bool(steps[value] and offset_from(value)[1] and value not in needed)
        )
    return placed


def _covers(home: Position, use: Position) -> bool:
    return home[1] <= use[1] if home[0] is use[0] else home[0].dominates(use[0])


def _before_all(positions: list[Position]) -> Position:
    home = positions[0][0]
    for block, _ in positions:
        home = common_dominator(home, block)
    return home, min((i for block, i in positions if block is home), default=len(home.statements))


def _name_values(function: Function, placed: dict[Position, list[Value]]) -> None:
    scopes: dict[Block | None, dict[Value, Value]] = {None: {}}
    for block in function.blocks:
        names = scopes[block] = dict(scopes[block.dominator])
        statements = []
        for index, statement in enumerate([*block.statements, None]):
            for value in placed.get((block, index), ()):
                statements.append(Statement(variable(value.bits), replaced(value, names)))
                names[value] = statements[-1].target or value
            if statement:
                own = names.pop(statement.value, None)  # a statement is never replaced as a whole
                statements.append(Statement(statement.target, replaced(statement.value, names)))
                names |= {statement.value: own} if own else {}
        block.statements = statements
        block.value = block.value and replaced(block.value, names)
        for successor in dict.fromkeys(block.successors):
            for sources in successor.phis.values():
                sources[block] = replaced(sources[block], names)


def _assign_phis(function: Function) -> None:
    for block in function.blocks:
        for source in block.predecessors:
            waiting = {
                phi: sources[source]
                for phi, sources in block.phis.items()
                if sources[source] is not phi and sources[source].op != "undefined"
            }
            reads = {phi: set(variables_in(value)) - {phi} for phi, value in waiting.items()}
            late = []
            while waiting:
                needed = {each for phi in waiting for each in reads[phi]}
                target = next((phi for phi in waiting if phi not in needed), None)
                if target is None:  # a cycle, as in a swap
                    phi, target = next(iter(waiting)), variable(next(iter(waiting)).bits)
                    waiting[target] = waiting.pop(phi)
                    late.append(Statement(phi, target))
                source.statements.append(Statement(target, waiting.pop(target)))
            source.statements += late
        block.phis = {}


def _occurrences(value: Value, counts: Counter[Value]) -> None:
    if value.op == "var":
        counts[value] += 1
    for arg in value.args:
        _occurrences(arg, counts)


def _fold_single_uses(function: Function) -> None:
    """Move a load or a call into the one statement that uses it, if effects stay in order."""
    counts: Counter[Value] = Counter()
    for value in function.values():
        _occurrences(value, counts)
    assigned = Counter(statement.target for statement in function.statements())
    for block in function.blocks:
        last = Statement(None, block.value) if block.value else None
        later = [last] if last else []
        for statement in reversed(block.statements):
            target = statement.target
            movable = any(
                v.op in ("load", "call", "slice") or "div" in v.op or "rem" in v.op
                for v in walk([statement.value])
            )
            once = target and counts[target] == 1 and assigned[target] == 1
            if not (once and movable and _fold(statement, later)):
                later.insert(0, statement)
        block.statements = [statement for statement in later if statement is not last]
        block.value = last.value if last else None


def _fold(statement: Statement, later: list[Statement]) -> bool:
    target, inside = statement.target, list(walk([statement.value]))
    assert target
    calls = any(value.op == "call" for value in inside)
    clashes = ("store", "call", "load") if calls else ("store", "call")
    for user in later[:_FURTHEST_FOLD]:
        holders, others = {target}, []
        for value in walk([user.value]):
            if any(arg in holders for arg in value.args):
                holders.add(value)
            elif value is not target:
                others.append(value)
        if any(value.op in clashes for value in others):
            return False
        if user.value in holders:
            if calls and any(value.op == "select" for value in holders):
                return False
            if len(holders) + len(others) + len(inside) > 3 * _LONGEST_EXPRESSION:
                return False
            user.value = replaced(user.value, {target: statement.value})
            return True
        if user.target in inside:
            return False
    return False

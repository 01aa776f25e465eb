"""Lays the graph out as nested statements, along its dominator tree. The rest is gotos."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from unforge.workflows.recover.ir.algebra import invert, make
from unforge.workflows.recover.ir.graph import Block, Function
from unforge.workflows.recover.ir.syntax import Body, If, Jump, Label, Loop, Switch, leaves
from unforge.workflows.recover.ir.values import offset_from, signed, walk
from unforge.workflows.recover.ir.widths import C_WIDTHS
from unforge.workflows.recover.passes.settling import join_straight_runs


def structure(function: Function) -> Body:
    _skip_empty_blocks(function)
    while _join_conditions(function):
        function.reorder()
    return _Layout(function).place(function.blocks[0], _Context())


def _skip_empty_blocks(function: Function) -> None:
    def final(block: Block) -> Block:
        passed = set()
        while block.exit == "jump" and not block.statements and block not in passed:
            passed.add(block)
            block = block.successors[0]
        return block

    for block in function.blocks:
        block.successors = [final(successor) for successor in block.successors]
        idle = block.exit == "branch" and _same_place(*block.successors)
        if idle and not any(value.op == "call" for value in walk(block.values()[-1:])):
            block.jump(block.successors[0])
    function.reorder()
    join_straight_runs(function)


def _join_conditions(function: Function) -> bool:
    """Two branches in a row that share a target are one && or ||."""
    changed = False
    for block in reversed(function.blocks):
        for side, inner in enumerate(block.successors if block.exit == "branch" else ()):
            shared = block.successors[1 - side]
            alone = inner.predecessors == [block] and not inner.statements and inner is not block
            if inner.exit != "branch" or not alone or shared is inner:
                continue
            matches = [_same_place(shared, each) for each in inner.successors]
            if not any(matches):
                continue
            assert block.value and inner.value
            first = invert(block.value) if side else block.value
            second = inner.value if matches[1] else invert(inner.value)
            block.value = make("both", 1, first, second)
            block.successors = [inner.successors[not matches[1]], shared]
            changed = True
            break
    return changed


def _same_place(a: Block, b: Block) -> bool:
    if a is b:
        return True
    same = [(s.target, s.value) for s in a.statements] == [
        (s.target, s.value) for s in b.statements
    ]
    return same and (a.exit, a.value, a.successors) == (b.exit, b.value, b.successors)


@dataclass(frozen=True)
class _Context:
    following: Block | None = None  # where running off the end leads
    breaks_to: Block | None = None
    continues_to: Block | None = None


def _loop_blocks(header: Block) -> set[Block]:
    pending = [block for block in header.predecessors if header.dominates(block)]
    inside = {header} if pending else set()
    while pending:
        if (block := pending.pop()) not in inside:
            inside.add(block)
            pending += block.predecessors
    return inside


class _Layout:
    def __init__(self, function: Function) -> None:
        self._loops = {b: inside for b in function.blocks if (inside := _loop_blocks(b))}
        self._after: dict[Block, list[Block]] = defaultdict(list)
        self._after_loop: dict[Block, list[Block]] = defaultdict(list)
        self._nested: set[Block] = set()  # written where their one predecessor goes to them
        exits = {self._main_exit(header) for header in self._loops}
        for block in function.blocks[1:]:
            above = block.dominator
            assert above
            left = [
                h for h, inside in self._loops.items() if above in inside and block not in inside
            ]
            forward = [p for p in block.predecessors if not block.dominates(p)]
            if len(forward) == 1 and not (left and block in exits):
                self._nested.add(block)
            elif left:
                self._after_loop[left[-1] if len(forward) == 1 else left[0]].append(block)
            else:
                self._after[above].append(block)
        self._steps = {h: step for h in self._loops if (step := self._step_of(h))}

    def _main_exit(self, header: Block) -> Block | None:
        inside = self._loops[header]
        latches = [block for block in header.predecessors if block in inside]
        testers = [header, *latches] if not header.statements else [*latches, header]
        testers += [p for latch in latches for p in latch.predecessors if p in inside]
        outside = (
            s for b in testers if b.exit == "branch" for s in b.successors if s not in inside
        )
        found = next(outside, None)
        others = {s for block in inside for s in block.successors if s not in inside} - {found}
        if found and found.exit == "jump" and len(found.predecessors) == 1:
            onward = found.successors[0]
            if any(other is onward or other.successors == [onward] for other in others):
                return None  # the exits meet a little later, and `break` is kept for that place
        return found

    def _step_of(self, header: Block) -> Block | None:
        """The block that ends each round of a loop, where `continue` must reach it."""
        latches = [block for block in header.predecessors if block in self._loops[header]]
        latch = latches[0]
        if len(latches) > 1 or latch is header or latch.exit != "jump" or len(latch.statements) > 2:
            return None
        siblings = self._after[latch.dominator or header]
        if latch not in siblings or not all(s.target for s in latch.statements):
            return None
        siblings.remove(latch)
        return latch

    def place(self, block: Block, context: _Context) -> Body:
        if block not in self._loops:
            return [Label(block), *self._with_followers(block, context)]
        later, step = self._after_loop[block], self._steps.get(block)
        inner = _Context(step or block, later[0] if later else context.following, step or block)
        loop = Loop(self._with_followers(block, inner))
        if step:
            loop.body.append(Label(step))
            loop.steps = step.statements
        return [Label(block), loop, *self._sequence(later, context)]

    def _sequence(self, blocks: list[Block], context: _Context) -> Body:
        body: Body = []
        for block, following in zip(blocks, [*blocks[1:], context.following], strict=False):
            body += self.place(block, replace(context, following=following))
        return body

    def _with_followers(self, block: Block, context: _Context) -> Body:
        later = self._after[block]
        body: Body = [*block.statements]
        if block.exit == "switch":
            cases = [each for each in later if each in block.successors]
            if cases and cases[-1] is later[-1]:
                cases.pop()
            rest = [each for each in later if not cases or each.rank > cases[-1].rank]
            inner = replace(context, following=rest[0]) if rest else context
            body.append(self._switch(block, [b for b in later if b not in rest], inner))
            return body + self._sequence(rest, context)
        inner = replace(context, following=later[0]) if later else context
        if block.exit == "branch":
            assert block.value
            then, otherwise = (self._go(block, each, inner) for each in block.successors)
            body.append(If(block.value, then, otherwise))
        elif block.exit == "jump":
            body += self._go(block, block.successors[0], inner)
        else:
            body.append(Jump(block.exit, value=block.value))
        return body + self._sequence(later, context)

    def _go(self, source: Block, target: Block, context: _Context) -> Body:
        if target in self._nested and target.dominator is source:
            return self.place(target, context)
        if target is context.following:
            return []
        if target is context.breaks_to:
            return [Jump("break")]
        if target is context.continues_to:
            return [Jump("continue")]
        if target.exit in ("return", "stop") and len(target.statements) <= 1:
            return [*target.statements, Jump(target.exit, value=target.value)]
        return [Jump("goto", target)]

    def _switch(self, block: Block, shared: list[Block], context: _Context) -> Switch:
        """`shared` are the blocks inside it that several paths reach."""
        assert block.value
        value, first = block.value, 0
        inner = value.args[0] if value.op == "zext" else value
        if inner.bits in C_WIDTHS and offset_from(inner)[1]:
            value, first = offset_from(inner)[0], -offset_from(inner)[1]
        numbers: dict[Block, list[int]] = defaultdict(list)
        for index, target in enumerate(block.successors):
            numbers[target].append(signed((index + first) % (1 << value.bits), value.bits))
        commonest, count = Counter(block.successors).most_common(1)[0]
        default = commonest if count > 2 or commonest is context.following else None
        inside = replace(context, breaks_to=context.following)
        cases: list[tuple[list[int] | None, Body]] = []
        for target in numbers:
            if target not in shared and not (target is default is context.following):
                body = self._go(block, target, inside)
                body += [] if leaves(body) else [Jump("break")]
                cases.append((None if target is default else numbers[target], body))
        for target, following in zip(shared, [*shared[1:], context.following], strict=False):
            body = self.place(target, replace(inside, following=following))
            cases.append((None if target is default else numbers.get(target, []), body))
        return Switch(value, cases)

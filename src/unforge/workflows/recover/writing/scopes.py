"""Finds the variables that can be declared where they are first set."""

from collections import Counter

from unforge.workflows.recover.ir.graph import Statement
from unforge.workflows.recover.ir.syntax import (
    Body,
    If,
    Item,
    Jump,
    Label,
    Loop,
    Switch,
    all_items,
    bodies_of,
)
from unforge.workflows.recover.ir.values import Value, variables_in


def _own_mentions(item: Item) -> list[Value]:
    if isinstance(item, Statement):
        return variables_in(item.value) + ([item.target] if item.target else [])
    if isinstance(item, Loop):
        parts = [*item.steps, *([item.start] if item.start else [])]
        tested = variables_in(item.condition) if item.condition else []
        return tested + [value for part in parts for value in _own_mentions(part)]
    if isinstance(item, If):
        return variables_in(item.condition)
    return variables_in(item.value) if isinstance(item, Switch | Jump) and item.value else []


def first_assignments(body: Body, declared: set[Value]) -> dict[Statement, Value]:
    totals = Counter(value for item in all_items(body) for value in _own_mentions(item))
    # A block that is copied before several returns has its statements in several places.
    places = Counter(item for item in all_items(body) if isinstance(item, Statement))
    found: dict[Statement, Value] = {}

    def claim(statement: Statement, seen: Counter[Value]) -> None:
        target = statement.target
        if not target or target in declared or places[statement] > 1:
            return
        if seen[target] == totals[target] and target not in variables_in(statement.value):
            found[statement] = target
            declared.add(target)

    def visit(body: Body, may_declare: bool) -> Counter[Value]:
        seen: Counter[Value] = Counter()
        for item in reversed(body):
            inside = Counter(_own_mentions(item))
            for inner in bodies_of(item):
                inside.update(visit(inner, not isinstance(item, Switch)))
            if isinstance(item, Loop) and item.start:
                claim(item.start, inside)
            seen.update(inside)
            if isinstance(item, Statement) and may_declare:
                claim(item, seen)
            # A goto into the scope would skip the assignment, and find the old value gone.
            may_declare &= not any(isinstance(each, Label) for each in all_items([item]))
        return seen

    visit(body, True)
    return found

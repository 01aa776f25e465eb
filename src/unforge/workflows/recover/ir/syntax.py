"""Structured statements."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from unforge.workflows.recover.ir.graph import Block, Statement
from unforge.workflows.recover.ir.values import Value

type Item = Statement | If | Loop | Switch | Jump | Label
type Body = list[Item]


@dataclass(eq=False)
class If:
    condition: Value
    then: Body
    otherwise: Body


@dataclass(eq=False)
class Loop:
    body: Body
    condition: Value | None = None
    tests_last: bool = False
    start: Statement | None = None
    steps: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class Switch:
    value: Value
    cases: list[tuple[list[int] | None, Body]]  # None is the default; a body may fall through


@dataclass(eq=False)
class Jump:
    kind: Literal["goto", "break", "continue", "return", "stop"]
    target: Block | None = None
    value: Value | None = None


@dataclass(eq=False)
class Label:
    block: Block


def bodies_of(item: Item) -> list[Body]:
    if isinstance(item, If):
        return [item.then, item.otherwise]
    if isinstance(item, Switch):
        return [body for _, body in item.cases]
    return [item.body] if isinstance(item, Loop) else []


def all_items(body: Body) -> Iterator[Item]:
    for item in body:
        yield item
        for inner in bodies_of(item):
            yield from all_items(inner)


def leaves(body: Body) -> bool:
    """Whether control never runs off the end."""
    last = body[-1] if body else None
    if isinstance(last, If):
        return leaves(last.then) and leaves(last.otherwise)
    return isinstance(last, Jump)

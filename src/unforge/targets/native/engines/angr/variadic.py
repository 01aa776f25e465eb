"""The arguments of a call that follow the named ones."""

import re
from typing import Any

from angr import ailment, sim_type
from angr.calling_conventions import SimRegArg

from unforge.targets.native.engines.angr.constants import literal_at
from unforge.targets.native.engines.angr.debug_types import integer_type
from unforge.targets.native.engines.angr.prototypes import register_types
from unforge.targets.native.engines.angr.scope import Scope

_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0'!,]*(?:\*|\d+)?(?:\.(?:\*|\d*))?)"
    r"(?P<length>(?:hh|h|ll|l|L|q|j|z|t|I64|I32|I)(?=[diouxXnfFeEgGaAcs\[]))?"
    r"(?P<letter>\[\^?.[^\]]*\]|[A-Za-z%])"
)

_MOST_GUESSED = 24


def unnamed_arguments(maker: Any, callee: Any, called: Any, call: Any) -> list[Any]:
    """From the format if the last named argument is one, else from what the caller prepares."""
    scope: Scope = maker.project.scope
    space, prototype = scope.space, callee.prototype
    value = (
        _value_of(maker, called, call, called.arg_locs(prototype)[-1]) if prototype.args else None
    )
    text = None
    if isinstance(value, ailment.Expr.Const) and isinstance(value.value, int):
        text = literal_at(space, space.linked(value.value), expected=True)
    if text is not None and ("%" in text.text or "printf" in callee.name):
        windows = space.program.image.format == "pe"
        kinds = format_arguments(text.text, "scanf" in callee.name, windows)
        return [kind.with_arch(space.arch) for kind in kinds]

    site = space.linked(call.tags["ins_addr"])
    blocks = [each.block for each in scope.graph.sites if each.instruction == site]
    prepared = register_types(scope.prototypes.flow, scope.prepared[blocks[0]] if blocks else {})
    word, kinds = integer_type(space.word).with_arch(space.arch), []
    for kind in [*prepared[len(prototype.args) :], *[None] * _MOST_GUESSED]:
        longer = sim_type.SimTypeFunction(
            [*prototype.args, *kinds, kind or word], prototype.returnty, variadic=True
        )
        place = called.arg_locs(longer.with_arch(space.arch))[-1]
        if (
            kind is None
            if isinstance(place, SimRegArg)
            else _value_of(maker, called, call, place) is None
        ):
            break
        kinds.append((kind or word).with_arch(space.arch))
    return kinds


def _value_of(maker: Any, called: Any, call: Any, place: Any) -> Any:
    """What a register holds at the call, or what the call's own block put in a stack slot."""
    if isinstance(place, SimRegArg):
        return (maker._resolve_register_argument(place) or [None])[0]
    if not hasattr(place, "stack_offset"):
        return None
    value = maker._resolve_stack_argument(call, place, called)[1]
    if not isinstance(value, ailment.Expr.Load) or not hasattr(value.addr, "offset"):
        return value
    for statement in reversed(maker.block.statements):
        if isinstance(statement, ailment.Stmt.Store) and statement.addr.likes(value.addr):
            return statement.data
    return None


def format_arguments(text: str, scans: bool, windows: bool) -> list[Any]:
    """The types that a printf or scanf format asks for. An unknown letter takes one word."""
    pointer = sim_type.SimTypePointer(sim_type.SimTypeBottom(label="void"))
    kinds = []
    for conversion in _CONVERSION.finditer(text):
        letter, length = conversion["letter"], conversion["length"]
        stars = conversion["flags"].count("*")
        if letter == "%" or (letter == "m" and not scans) or (scans and stars):
            continue
        kinds += [sim_type.SimTypeInt()] * stars
        if letter == "s" and not length:
            kinds.append(sim_type.SimTypePointer(sim_type.SimTypeChar()))
        elif scans or letter not in "diouxXcfFeEgGaA":
            kinds.append(pointer)
        elif letter in "fFeEgGaA":
            kinds.append(sim_type.SimTypeDouble())
        elif length in ("ll", "q", "j", "I64"):
            kinds.append(sim_type.SimTypeLongLong(letter in "di"))
        elif length in ("z", "t", "I") or (length == "l" and not windows):
            kinds.append(sim_type.SimTypeLong(letter in "di"))
        else:
            kinds.append(sim_type.SimTypeInt(letter in "dic"))
    return kinds

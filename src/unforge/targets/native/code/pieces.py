"""Joining the parts that a compiler moved out of a function, such as `.cold`, back to it."""

import re

import msgspec
import numpy as np

from unforge.targets.native.code import scans
from unforge.targets.native.code.memory import Memory
from unforge.targets.native.code.model import Procedure

_COLD = re.compile(r"(.+)\.cold(?:\.\d+)?")


def join_pieces(memory: Memory, procedures: list[Procedure]) -> list[Procedure]:
    owners = _owners(memory, procedures)
    joined = dict(enumerate(procedures))
    for piece in sorted(owners):
        owner, seen = owners[piece], {piece}
        while owner in owners and owner not in seen:
            seen.add(owner)
            owner = owners[owner]
        if owner in seen:
            continue
        part, whole = joined.pop(piece), joined[owner]
        if part.address == whole.address + whole.size:
            joined[owner] = msgspec.structs.replace(whole, size=whole.size + part.size)
        else:
            pieces = (*whole.pieces, (part.address, part.size))
            joined[owner] = msgspec.structs.replace(whole, pieces=pieces)
    return list(joined.values())


def _owners(memory: Memory, procedures: list[Procedure]) -> dict[int, int]:
    """For each piece, the function that it is part of. Both are positions in `procedures`."""
    named = {
        i: m[1]
        for i, p in enumerate(procedures)
        if ".cold" in p.name and (m := _COLD.fullmatch(p.name))
    }
    marked = {i for i, p in enumerate(procedures) if p.origin == "unwind-piece"}
    nameless = [i for i, p in enumerate(procedures) if p.origin == "unwind"]
    jump_scan, call_scan = scans.jump_scan(memory, short=False), scans.call_scan(memory)
    # Of the linkers' machines, only x86 gets unnamed cold parts from gcc by default.
    if not memory.image.machine.startswith("x86"):
        nameless = []
    if not (named or marked or nameless) or jump_scan is None or call_scan is None:
        return {}

    starts = np.array([scans.signed(p.address) for p in procedures], np.int64)
    ends = starts + np.array([p.size for p in procedures], np.int64)

    def crossing(data: bytes, at: int):  # type: ignore[no-untyped-def]
        for sites, targets in jump_scan(data, at):
            home = np.searchsorted(starts, sites, "right") - 1
            leaves = (home >= 0) & (sites < ends[home])
            leaves &= (targets < starts[home]) | (targets >= ends[home])
            yield sites[leaves], targets[leaves]

    sites, targets = scans.matches(memory, memory.code, crossing, memory.code)
    source = np.searchsorted(starts, sites, "right") - 1
    landing = np.searchsorted(starts, targets, "right") - 1
    at_start = targets == starts[landing]
    inward = (landing >= 0) & ~at_start & (targets < ends[landing])
    into_body = set(zip(source[inward].tolist(), landing[inward].tolist(), strict=True))
    entrants: dict[int, dict[int, bool]] = {}  # and whether one of its jumps is conditional
    for site, jumper, part in zip(
        scans.addresses(sites[at_start]),
        source[at_start].tolist(),
        landing[at_start].tolist(),
        strict=True,
    ):
        found = entrants.setdefault(part, {})
        found[jumper] = found.get(jumper, False) or memory.stored(site, 1) == b"\x0f"
    visitors: dict[int, set[int]] = {}
    for jumper, part in into_body:
        visitors.setdefault(part, set()).add(jumper)

    suspects = [*named, *marked, *(i for i in nameless if i in entrants or i in visitors)]
    spans = [(procedures[i].address, 1) for i in suspects]
    called = set(scans.addresses(scans.matches(memory, memory.code, call_scan, spans)[1]))
    pointed = {fixup.target for fixup in memory.image.fixups} if suspects else set()
    by_name: dict[str, list[int]] = {}
    for index, procedure in enumerate(procedures if named else ()):
        by_name.setdefault(procedure.name, []).append(index)

    owners, doubtful = {}, {}
    for part in suspects:
        address = procedures[part].address
        jumpers = entrants.get(part, {})
        mutual = [j for j in sorted(visitors.get(part, ())) if (part, j) in into_body]
        if part in named:
            # clang's `.cold.1` is a function in its own right, and is called.
            homes = by_name.get(named[part], [])
            homes = (
                homes
                if len(homes) < 2
                else [h for h in homes if h in jumpers or h in visitors.get(part, ())]
            )
            if len(homes) == 1 and address not in called:
                owners[part] = homes[0]
        elif part in marked:
            adjoins = memory.image.format == "pe" and part and ends[part - 1] == starts[part]
            homes = list(jumpers) or mutual or sorted(visitors.get(part, ()))
            homes = [part - 1] if adjoins and len(jumpers) != 1 else homes
            if len(homes) == 1 and address not in called:
                owners[part] = homes[0]
        elif address not in called and address not in pointed and len(jumpers) == 1:
            ((jumper, conditional),) = jumpers.items()
            if (part, jumper) in into_body or (jumper, part) in into_body:
                owners[part] = jumper
            elif jumper > part:
                doubtful[part] = (jumper, conditional)
    # A linker gathers the cold parts in front of all other code. Elsewhere, it is a tail call.
    cold = [part for part, owner in owners.items() if part < owner - 1]
    first_hot = min((owners[part] for part in cold), default=len(procedures))
    for part, (jumper, conditional) in doubtful.items():
        if part < max(cold, default=-1) or (conditional and part < first_hot):
            owners[part] = jumper
    return owners

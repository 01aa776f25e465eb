"""Joining the parts that a compiler moved out of a function, such as `.cold`, back to it."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from unforge.targets.native.code import scans
from unforge.targets.native.code.memory import Memory
from unforge.targets.native.code.model import Procedure

_COLD = re.compile(r"(.+)\.cold(?:\.\d+)?")

type _Owners = dict[int, int]  # the start of a piece, and of the function that it is part of


def join_pieces(memory: Memory, procedures: list[Procedure]) -> list[Procedure]:
    joined = {procedure.address: procedure for procedure in procedures}
    hints = memory.image.code_hints
    owners = _inferred_owners(memory, procedures)
    owners |= {h.address: h.part_of for h in hints if h.part_of is not None}
    owners = {piece: owner for piece, owner in owners.items() if {piece, owner} <= joined.keys()}
    for piece in sorted(owners):
        owner, seen = owners[piece], {piece}
        while owner in owners and owner not in seen:
            seen.add(owner)
            owner = owners[owner]
        if owner in seen:
            continue
        size, whole = joined.pop(piece).size, joined[owner]
        if piece == whole.address + whole.size:
            joined[owner] = replace(whole, size=whole.size + size)
        else:
            joined[owner] = replace(whole, pieces=(*whole.pieces, (piece, size)))
    return list(joined.values())


class _Crossings:
    """The long jumps from one function to another, by the starts of both."""

    def __init__(self, memory: Memory, procedures: list[Procedure], scan: scans.Scan) -> None:
        starts = np.array([scans.signed(p.address) for p in procedures], np.int64)
        ends = starts + np.array([p.size for p in procedures], np.int64)

        def leaving(data: bytes, at: int) -> Iterator[scans.Matches]:
            for sites, targets in scan(data, at):
                home = np.searchsorted(starts, sites, "right") - 1
                leaves = (targets < starts[home]) | (targets >= ends[home])
                leaves &= (home >= 0) & (sites < ends[home])
                yield sites[leaves], targets[leaves]

        sites, targets = scans.matches(memory, memory.code, leaving, memory.code)
        landing = np.searchsorted(starts, targets, "right") - 1
        lands = (landing >= 0) & (targets < ends[landing])
        sources = starts[np.searchsorted(starts, sites, "right") - 1]
        columns = [scans.addresses(c[lands]) for c in (sites, targets, sources, starts[landing])]
        self.to_start: defaultdict[int, set[int]] = defaultdict(set)  # who jumps to its start
        self.to_body: defaultdict[int, set[int]] = defaultdict(set)  # who jumps past its start
        self.conditional: set[int] = set()  # starts that a conditional x86 jump leads to
        for site, target, source, start in zip(*columns, strict=True):
            (self.to_start if target == start else self.to_body)[start].add(source)
            if target == start and memory.stored(site, 1) == b"\x0f":
                self.conditional.add(start)

    def into(self, start: int) -> set[int]:
        return self.to_start.get(start, set()) | self.to_body.get(start, set())


def _inferred_owners(memory: Memory, procedures: list[Procedure]) -> _Owners:
    named = {
        p.address: match[1]
        for p in procedures
        if ".cold" in p.name and (match := _COLD.fullmatch(p.name))
    }
    # gcc splits functions by default only on x86, and only ELF and MinGW files come from gcc.
    splits = memory.image.machine.startswith("x86") and memory.image.format != "mach-o"
    nameless = [p.address for p in procedures if splits and p.origin == "unwind"]
    jumps, calls = scans.jump_scan(memory, short=False), scans.call_scan(memory)
    if not (named or nameless) or jumps is None or calls is None:
        return {}
    crossings = _Crossings(memory, procedures, jumps)
    nameless = [address for address in nameless if crossings.into(address)]
    spans = [(address, 1) for address in (*named, *nameless)]
    # clang's `.cold.1` is called, and so is a function in its own right.
    called = set(scans.addresses(scans.matches(memory, memory.code, calls, spans)[1]))
    named = {address: name for address, name in named.items() if address not in called}
    nameless = [address for address in nameless if address not in called]
    return _by_name(memory, named, crossings) | _by_jumps(memory, nameless, crossings)


def _by_name(memory: Memory, pieces: dict[int, str], crossings: _Crossings) -> _Owners:
    bearers: dict[str, set[int]] = {name: set() for name in pieces.values()}
    for symbol in memory.image.symbols if pieces else ():
        if symbol.name in bearers:
            bearers[symbol.name].add(symbol.address)
    owners = {}
    for piece, name in pieces.items():
        homes = bearers[name] if len(bearers[name]) == 1 else bearers[name] & crossings.into(piece)
        if len(homes) == 1:
            owners[piece] = min(homes)
    return owners


def _by_jumps(memory: Memory, suspects: list[int], crossings: _Crossings) -> _Owners:
    """A linker gathers cold parts in front of all other code, so each precedes its function."""
    pointed = {fixup.target for fixup in memory.image.fixups} if suspects else set()
    owners: _Owners = {}
    doubtful: _Owners = {}
    for piece in suspects:
        later = {source for source in crossings.into(piece) if source > piece}
        mutual = {source for source in later if piece in crossings.to_body.get(source, ())}
        entrants = crossings.to_start.get(piece, set())
        if len(mutual) == 1:
            owners[piece] = min(mutual)
        elif piece not in pointed and len(entrants) == 1 and entrants <= later:
            sure = entrants <= crossings.to_body.get(piece, set())
            (owners if sure else doubtful)[piece] = min(entrants)
    # One jump to the start could be a tail call, unless it leads in among the cold parts.
    last_cold, first_hot = max(owners, default=-1), min(owners.values(), default=1 << 64)
    for piece, source in doubtful.items():
        if piece < first_hot and (piece < last_cold or piece in crossings.conditional):
            owners[piece] = source
    return owners

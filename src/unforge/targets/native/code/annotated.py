"""Laying a user's names and functions over the index."""

from bisect import bisect_right
from typing import TYPE_CHECKING

from msgspec.structs import replace

from unforge.targets.native.code.extent import guess_thumb, measure
from unforge.targets.native.code.model import Procedure

if TYPE_CHECKING:
    from unforge.targets.native.program import Program


def apply_annotations(program: "Program", indexed: list[Procedure]) -> list[Procedure]:
    memory, annotations = program.memory, program.annotations
    procedures = {procedure.address: procedure for procedure in indexed}
    for address, size in sorted(annotations.functions.items()):
        starts = sorted({*procedures, *annotations.functions})
        position = bisect_right(starts, address)
        segment = memory.segment_at(address)
        if segment is None:
            continue
        limit = min([*starts[position : position + 1], segment.address + segment.size])
        holder = next((p for p in procedures.values() if p.holds(address)), None)
        thumb = holder.thumb if holder else guess_thumb(memory, address, limit)
        length = size or measure(memory, program.dialect(thumb), address, limit).end - address
        pieces = holder.pieces if holder and holder.address == address else ()
        for other in list(procedures.values()):
            if address < other.address < address + length and other.origin != "annotation":
                del procedures[other.address]
            elif other.holds(address):
                procedures[other.address] = _cut_at(other, address)
        procedures[address] = Procedure(
            address, max(length, 1), program.label(address), "annotation", thumb, pieces
        )
    for address, name in annotations.names.items():
        if address in procedures:
            procedures[address] = replace(procedures[address], name=name)
    return [procedures[address] for address in sorted(procedures)]


def _cut_at(procedure: Procedure, address: int) -> Procedure:
    (_, size), *pieces = [
        (start, address - start if start <= address < start + size else size)
        for start, size in procedure.spans
    ]
    kept = tuple(piece for piece in pieces if piece[1])
    return replace(procedure, size=size, pieces=kept, declared=False)

"""Choosing the functions of a batch, and taking their program to wherever it runs."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from unforge.core.addresses import address_or_none
from unforge.core.batches import Site
from unforge.core.errors import UnforgeError
from unforge.targets.native.program import ProgramRef
from unforge.targets.native.source_tree import file_stems

if TYPE_CHECKING:
    from unforge.targets.native.program import Program


class Chosen(msgspec.Struct, frozen=True):
    requested: str
    address: int | None  # None when nothing fits the request
    name: str | None = None
    size: int = 0
    file_stem: str = ""
    note: str | None = None  # why nothing fits, or how the request was understood


def choose(program: "Program", requests: list[str] | None) -> list[Chosen]:
    """For the index worker. One entry for each request, in the caller's order."""
    program.require_code()
    stems = file_stems(program.procedures)
    if requests is None:
        return [
            Chosen(hex(p.address), p.address, p.name, p.size, stems[p.address])
            for p in program.procedures
        ]
    chosen = []
    for request in requests:
        if request.lower().startswith("0x") and (address := address_or_none(request)) is not None:
            request = hex(address)
        try:
            found, note = program.find_procedure(request)
        except UnforgeError as error:
            chosen.append(Chosen(request, None, note=str(error)))
        else:
            stem = stems.get(found.address, f"sub_{found.address:x}")
            chosen.append(Chosen(request, found.address, found.name, found.size, stem, note))
    return chosen


def files_of(ref: ProgramRef) -> dict[str, Path]:
    from unforge.targets.native.formats import travelling_files

    path = Path(ref.path)
    return travelling_files(path, ref.options) | {path.name: path}


def ref_at(site: Site, ref: ProgramRef) -> ProgramRef:
    return dataclasses.replace(ref, path=site.files[Path(ref.path).name], home=site.home)

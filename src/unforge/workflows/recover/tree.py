"""A batch's verdicts as a table, and its sources as a folder."""

from typing import Self

import msgspec

from unforge.targets.native.selection import Chosen
from unforge.targets.native.source_tree import GeneratedFiles
from unforge.workflows.recover.outcome import Recovery
from unforge.workflows.verify.model import Verdict

_HEADERS = ("stdbool.h", "stddef.h", "stdint.h", "stdio.h")


class Item(msgspec.Struct, frozen=True):
    index: int
    address: str | None
    name: str
    size: int
    verdict: Verdict
    cause: str | None  # of an unknown verdict, in a word
    reason: str
    compiles: bool | None
    source: str | None

    @classmethod
    def of(cls, index: int, chosen: Chosen, found: Recovery | None) -> Self:
        if found is None:
            return cls(
                index,
                None,
                chosen.requested,
                0,
                "unknown",
                "not_found",
                chosen.note or "",
                None,
                None,
            )
        cause: str | None = (
            "budget" if found.timed_out else "failed" if found.source else "no_source"
        )
        if found.verification:
            cause = found.verification.cause
        return cls(
            index,
            found.address,
            found.name,
            chosen.size,
            found.verdict,
            cause,
            found.reason,
            found.compiles,
            found.marked_source,
        )


class Tally(msgspec.Struct, frozen=True):
    verdict: Verdict
    functions: int
    bytes: int


def tallies(items: list[Item]) -> list[Tally]:
    distinct = {item.address or item.name: item for item in items}.values()
    verdicts: tuple[Verdict, ...] = ("agrees", "differs", "unknown")
    sizes = {verdict: [i.size for i in distinct if i.verdict == verdict] for verdict in verdicts}
    return [Tally(verdict, len(listed), sum(listed)) for verdict, listed in sizes.items()]


def tally_lines(counted: list[Tally]) -> list[str]:
    functions = sum(each.functions for each in counted) or 1
    size = sum(each.bytes for each in counted) or 1
    return [
        f"{each.verdict:8}{each.functions:8,} functions ({each.functions / functions:4.0%})"
        f"{each.bytes:12,} bytes ({each.bytes / size:4.0%})"
        for each in counted
    ]


class SourceTree(GeneratedFiles):
    """Each C file stands alone, exactly as it was verified. The header is for their callers."""

    def add(self, stem: str, recovery: Recovery) -> None:
        if source := recovery.marked_source:
            self.write(f"{stem}.c", source)

    def finish(self, items: list[Item], callees_first: list[Recovery]) -> None:
        header = ["#pragma once", *(f"#include <{name}>" for name in _HEADERS), ""]
        declared = set()
        for each in callees_first:
            name = (each.prototype or "").partition("(")[0].split()[-1:]
            if each.prototype and each.compiles and name[0].lstrip("*") not in declared:
                declared.add(name[0].lstrip("*"))  # static functions may share a name
                header.append(
                    f"{each.prototype.removesuffix(';')};  // {each.address}, {each.verdict}"
                )
        self.write("recovered.h", "\n".join(header) + "\n")
        rows = [
            "\t".join(map(_printable, (i.address or "", i.size, i.verdict, i.name, i.reason)))
            for i in items
        ]
        table = [*tally_lines(tallies(items)), "", "address\tbytes\tverdict\tname\treason", *rows]
        self.write("verdicts.txt", "\n".join(table) + "\n")


def _printable(value: object) -> str:
    return "".join(c if c.isprintable() else " " for c in str(value))

"""Cross-references to and from code, data and strings."""

from typing import TYPE_CHECKING, Annotated, Literal

import msgspec

from unforge.core.files import InputFile
from unforge.core.operation import operation
from unforge.evidence.context import Context
from unforge.evidence.coverage import Coverage, coverage_given
from unforge.targets.native.code.subjects import Subject, subjects
from unforge.targets.native.program import (
    Arch,
    Base,
    Program,
    ask_index,
    native_profile,
    program_ref,
)

if TYPE_CHECKING:
    from unforge.targets.native.code.uses import Use


class Target(msgspec.Struct, frozen=True, omit_defaults=True):
    address: str
    kind: str
    name: str | None = None
    text: str | None = None


class Reference(msgspec.Struct, frozen=True, omit_defaults=True):
    site: str
    source: str | None  # the function or variable that holds the site
    kind: str  # call, tail-call, jump, jump-table, read, write, address, pointer or table
    target: str | None  # an import has no address
    name: str | None = None
    text: str | None = None
    via: str | None = None  # the stub, slot, literal or table in between


class Unresolved(msgspec.Struct, frozen=True):
    site: str
    source: str | None
    kind: str


class References(msgspec.Struct, frozen=True):
    targets: list[Target]
    references: list[Reference]
    unresolved: list[Unresolved] | None  # indirect calls and jumps; listed for "from" only
    coverage: Coverage


@operation(group="native", profile=native_profile, default_tool=True)
def find_references(
    context: Context,
    *,
    path: InputFile,
    target: Annotated[str, msgspec.Meta(min_length=1)],
    direction: Literal["to", "from"] = "to",
    search_kb: Annotated[int, msgspec.Meta(ge=1)] = 2048,
    arch: Arch = None,
    base: Base = None,
) -> References:
    """Find what uses a function, import, variable or string, or what it uses.

    Args:
        path: The program.
        target: An address, a name, or part of a string. Double quotes force a string.
        direction: References to the target, or from it.
        search_kb: The most code to decode.
        arch: The slice of a universal file, or the machine of raw firmware.
        base: The load address of raw firmware.
    """
    ref = program_ref(context, path, arch, base)
    found = ask_index(context, ref, _references, target, direction, search_kb * 1024)
    if direction == "to":
        context.draft.limitations.append(
            "A use through an address that is computed at run time, such as a call through a "
            "pointer, is not listed. The place where the address is taken or stored is."
        )
    return found


def _references(program: Program, target: str, direction: str, most_bytes: int) -> References:
    from unforge.targets.native.code.uses import uses_from, uses_of

    wanted = subjects(program, target)
    if direction == "to":
        uses, gaps = uses_of(program, wanted, most_bytes)
    else:
        each = [uses_from(program, subject) for subject in wanted]
        uses = [use for found, _ in each for use in found]
        gaps = list(dict.fromkeys(gap for _, reasons in each for gap in reasons))
    places = _Places(program, wanted)
    uses = sorted(dict.fromkeys(uses), key=lambda use: use.site)
    unknown = [use for use in uses if use.target is None and use.name is None]
    return References(
        [
            Target(hex(s.address + (s.size - 1) * s.unterminated), s.kind, s.name, s.text)
            for s in wanted
        ],
        [places.reference(use) for use in uses if use.target is not None or use.name is not None],
        None
        if direction == "to"
        else [Unresolved(hex(use.site), places.holder(use.site), use.kind) for use in unknown],
        coverage_given(gaps),
    )


class _Places:
    def __init__(self, program: Program, wanted: list[Subject]) -> None:
        self._program = program
        # The search knows the encoding of what it found, which the bytes alone leave open.
        self._texts = {s.address: s.text for s in wanted if not s.unterminated}

    def reference(self, use: "Use") -> Reference:
        program, target = self._program, use.target
        name, text = use.name, None
        if target is not None and name is None:
            name = program.describe(target) or self.holder(target)
            if use.kind in ("address", "pointer", "table") and not program.procedure_at(target):
                text = (self._texts.get(target) or program.string_at(target) or "")[:200] or None
        via = None if use.via is None else hex(use.via)
        address = None if target is None else hex(target)
        return Reference(hex(use.site), self.holder(use.site), use.kind, address, name, text, via)

    def holder(self, address: int) -> str | None:
        """The function or the named variable that an address lies in."""
        program = self._program
        if procedure := program.procedure_at(address):
            return procedure.name
        if (variable := program.variable_at(address)) and variable[0] < address:
            return f"{program.label(variable[0])}+{address - variable[0]:#x}"
        return program.name_at(address)

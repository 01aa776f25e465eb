"""Who calls a function, found without decoding the whole program."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from unforge.evidence.coverage import Coverage, coverage_given
from unforge.targets.native.code import scans
from unforge.targets.native.code.model import CallSite, Procedure, Span

if TYPE_CHECKING:
    from unforge.targets.native.program import Program

MOST_BYTES = 1 << 20  # of callers' code that is decoded; a count, so that results repeat
_LISTING_COST = 4  # a listing against a plain row of instructions


def find_callers(program: "Program", callee: Procedure) -> tuple[list[CallSite], Coverage]:
    memory = program.memory
    entries = [callee.address, *program.stubs_to(callee.address)]
    branches = by_procedure(program, branch_sites(program, [(entry, 1) for entry in entries]))
    slots = [(slot, 1) for slot in program.slots_holding(callee.address)]
    loaders = by_procedure(program, operand_sites(program, slots)) if slots else {}
    found: list[CallSite] = []
    budget, skipped = MOST_BYTES, 0
    for caller in sorted({*branches, *loaders}, key=lambda procedure: procedure.address):
        if budget <= 0:
            skipped += 1
            continue
        calls = None
        if caller not in loaders and memory.image.machine == "x86_64":
            calls = _confirm_in_a_row(program, caller, branches[caller], entries)
        budget -= caller.size * (_LISTING_COST if calls is None else 1)
        if calls is None:
            listed = program.listing(caller).calls
            calls = [CallSite(c.site, caller, c.tail) for c in listed if c.target == callee.address]
        found += calls
    reasons = list(program.index_issues)
    if skipped:
        reasons.append(f"{skipped} more functions may call it; find_references searches further.")
    if not program.dialect().follows_values:
        reasons.append(
            f"Calls through stubs and registers are not followed on {memory.image.machine}."
        )
    found.sort(key=lambda call: call.site)
    return found, coverage_given(reasons)


def branch_sites(program: "Program", targets: list[Span]) -> list[int]:
    """Places that may call or jump there. Without a scan for the machine, every function."""
    memory = program.memory
    calls, jumps = scans.call_scan(memory), scans.jump_scan(memory, short=False)
    short = scans.jump_scan(memory)
    if calls is None or jumps is None or short is None:
        return [procedure.address for procedure in program.procedures]
    searches = [(memory.code, calls), (memory.code, jumps)]
    if short is not jumps:
        near = [
            (low, min(start + size, address + length + 130) - low)
            for address, length in targets
            for start, size in memory.code
            if start <= address < start + size
            for low in [max(start, address - 130)]
        ]
        searches.append((near, short))
    sites: set[int] = set()
    for spans, scan in searches:
        sites.update(scans.addresses(scans.matches(memory, spans, scan, targets)[0]))
    return sorted(sites)


def operand_sites(program: "Program", targets: list[Span]) -> list[int]:
    """Places that may form these addresses. Without a scan for the machine, every function."""
    memory = program.memory
    scan = scans.operand_scan(memory)
    if scan is None:
        return [procedure.address for procedure in program.procedures]
    if memory.image.machine == "aarch64":
        # gcc reaches data from an anchor, which may lie on the page before.
        pages = [((a & ~0xFFF) - 0x1000, (a & 0xFFF) + 0x1000 + size) for a, size in targets]
        targets = [(max(start, 0), size) for start, size in pages]
    return scans.addresses(scans.matches(memory, memory.code, scan, targets)[0])


def by_procedure(program: "Program", sites: Iterable[int]) -> dict[Procedure, list[int]]:
    grouped: dict[Procedure, list[int]] = {}
    for site in sites:
        if procedure := program.procedure_at(site):
            grouped.setdefault(procedure, []).append(site)
    return grouped


def _confirm_in_a_row(
    program: "Program", caller: Procedure, sites: list[int], entries: list[int]
) -> list[CallSite] | None:
    """Compilers put no data between x86-64 instructions, so a row of them shows the real sites."""
    dialect, calls = program.dialect(), []
    for start, size in caller.spans:
        wanted = {site for site in sites if start <= site < start + size}
        if not wanted:
            continue
        row = dialect.decode(
            program.memory.stored(start, min(size, max(wanted) + 6 - start)), start
        )
        if not row or row[-1].address + row[-1].size <= max(wanted):
            return None
        for instruction in row:
            # A prefix such as `bnd` stands before the opcode that the scan matched.
            if instruction.address in wanted or instruction.address + 1 in wanted:
                transfer = dialect.transfer(instruction)
                if transfer and transfer.target is not None and transfer.target in entries:
                    tail = transfer.kind == "jump"
                    if not (tail and caller.holds(transfer.target)):
                        calls.append(CallSite(instruction.address, caller, tail))
    return calls

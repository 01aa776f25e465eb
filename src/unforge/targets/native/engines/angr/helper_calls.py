"""Calls that only serve the compiler follow no convention, so angr is shown their effect."""

import re

from unforge.targets.native.code.model import Instruction, Listing
from unforge.targets.native.engines.angr.space import AddressSpace

NO_OPERATION = {"x86": b"\x90", "x86_64": b"\x90", "aarch64": b"\x1f\x20\x03\xd5"}

_LOADS_RETURN_ADDRESS = re.compile(rb"\x8b([\x04\x0c\x14\x1c\x2c\x34\x3c])\x24\xc3")
_PROBE_NAMES = {"chkstk", "chkstk_ms", "chkstk_darwin", "alloca_probe", "alloca", "rust_probestack"}
_PROBE_STARTS = (
    bytes.fromhex("5150483d00100000"),  # MinGW, x86-64
    bytes.fromhex("51503d00100000"),  # MinGW, x86, which leaves the stack pointer alone
    bytes.fromhex("513d00100000"),  # MinGW, x86, which moves it
    bytes.fromhex("518d4c24042bc81bc0"),  # Microsoft, x86, which moves it
    bytes.fromhex("4883ec104c891424"),  # Microsoft, x86-64
    bytes.fromhex("f0ed7cd3f1030091"),  # MinGW, AArch64
)
_SETS_SIZE = re.compile(r"mov [er]ax, (0x[0-9a-f]+)")
_LOWERS_STACK = {"x86": b"\x81\xec", "x86_64": b"\x48\x81\xec"}


def helper_call_rewrites(space: AddressSpace, listing: Listing) -> dict[int, bytes]:
    """Machine code to put in place of each such call, by its address."""
    machine = space.program.image.machine
    rewrites: dict[int, bytes] = {}
    position = {each.address: index for index, each in enumerate(listing.instructions)}
    for call in listing.calls if machine in NO_OPERATION else ():
        index = position[call.site]
        size = listing.instructions[index].size
        start = b"" if call.target is None else space.program.read(call.target, 16)
        thunk = _LOADS_RETURN_ADDRESS.match(start)
        if call.tail:
            continue
        if thunk and machine == "x86" and size == 5:
            following = space.shown(call.site + size).to_bytes(4, "little")
            rewrites[call.site] = bytes([0xB8 + (thunk[1][0] >> 3)]) + following
        elif is_stack_probe(call.name, start):
            rewrites |= _for_probe(machine, listing.instructions, index)
    return rewrites


def is_stack_probe(name: str | None, start: bytes) -> bool:
    return (name or "").lstrip("_") in _PROBE_NAMES or start.startswith(_PROBE_STARTS)


def _for_probe(machine: str, instructions: list[Instruction], index: int) -> dict[int, bytes]:
    """A large frame is made by `mov eax, size; call probe`, and mostly then `sub rsp, rax`.

    angr follows the stack pointer only if it is lowered by a constant.
    """
    call, filler = instructions[index], NO_OPERATION[machine]
    before, after = instructions[max(index - 1, 0)], instructions[index + 1 : index + 2]
    lowers = [each for each in after if each.text in ("sub rsp, rax", "sub esp, eax")]
    nothing = filler * (call.size // len(filler))
    setting = _SETS_SIZE.fullmatch(before.text)
    if setting and (lowers or machine == "x86"):
        length = sum(each.size for each in (before, call, *lowers))
        code = _LOWERS_STACK[machine] + (int(setting[1], 16) & 0xFFFFFFFF).to_bytes(4, "little")
        code = code.ljust(length, filler)
        return {before.address: code[: before.size], call.address: code[before.size :]}
    if machine == "x86" and not lowers:
        return {call.address: b"\x29\xc4".ljust(call.size, filler)}  # sub esp, eax
    return {call.address: nothing}

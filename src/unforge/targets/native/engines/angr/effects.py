"""What one block of machine code does to the registers that carry arguments and results."""

from dataclasses import dataclass, field
from typing import Any

import pyvex

from unforge.targets.native.engines.angr.space import AddressSpace

_NARROWING = {"Iop_64to32": 4, "Iop_64to16": 2, "Iop_64to8": 1, "Iop_32to16": 2, "Iop_32to8": 1}
_BEHIND = 32  # VEX looks back for Thumb's IT instruction
_LONGEST = 800


@dataclass(slots=True)
class Effects:
    """Registers go by angr's names. Addresses are link-time ones, odd for Thumb code."""

    end: int
    last: int  # the address of the instruction that leaves the block
    kind: str  # VEX's jump kind
    target: int | None
    branches: list[tuple[int, int]]  # each conditional exit and its target
    reads: dict[str, int] = field(default_factory=dict)  # before any write: the bytes used
    writes: dict[str, int] = field(default_factory=dict)
    unread: set[str] = field(default_factory=set)  # written, and not read after that
    all_reads: set[str] = field(default_factory=set)
    steering: set[str] = field(default_factory=set)  # read by the last instruction
    spills: dict[str, tuple[int, int]] = field(default_factory=dict)  # to (base register, offset)
    pushed: set[str] = field(default_factory=set)  # before any write
    float_sizes: set[int] = field(default_factory=set)


def lift(space: AddressSpace, address: int, size: int | None, rewrites: dict[int, bytes]) -> Any:
    """The VEX block at a link-time address, or None where there is no code to lift."""
    thumb = address & (space.program.image.machine == "arm")
    start = address - thumb
    segment = space.segment_at(start)
    if segment is None:
        return None
    behind = min(_BEHIND * thumb, start - segment.address)
    length = min(size or _LONGEST, segment.address + segment.size - start)
    data = space.code(start - behind, behind + length, rewrites)
    try:
        block = pyvex.lift(
            data + bytes(16),
            address,
            space.arch,
            max_bytes=length,
            bytes_offset=behind + thumb,
            cross_insn_opt=False,
        )
    except pyvex.PyVEXError:
        return None
    return block if block.size else None


def effects_of(block: Any, tracked: dict[int, str], arch: Any) -> Effects:
    """`tracked` gives the register at each byte of VEX's register file that is of interest."""
    following = block.next
    target = following.con.value if isinstance(following, pyvex.expr.Const) else None
    effects = Effects(block.addr + block.size, block.addr, block.jumpkind, target, [])
    instruction: list[Any] = []
    for statement in block.statements:
        if statement.tag == "Ist_IMark":
            _add_instruction(effects, instruction, block, tracked, arch)
            instruction, effects.last = [], statement.addr + statement.delta
        else:
            instruction.append(statement)
            if statement.tag == "Ist_Exit" and statement.jumpkind == "Ijk_Boring":
                effects.branches.append((effects.last, statement.dst.value))
    _add_instruction(effects, instruction, block, tracked, arch)
    return effects


def _add_instruction(
    effects: Effects, statements: list[Any], block: Any, tracked: dict[int, str], arch: Any
) -> None:
    loaded: dict[int, tuple[int, int]] = {}  # temporary -> register offset and size
    places: dict[int, tuple[int, int]] = {}  # temporary -> base register and displacement
    used: dict[int, int] = {}  # temporary -> bytes of it that are used
    stored: dict[int, tuple[int, int]] = {}
    written: list[tuple[int, int]] = []
    for statement in statements:
        narrowed = 16
        if statement.tag == "Ist_WrTmp":
            data = statement.data
            if data.tag == "Iex_Get":
                loaded[statement.tmp] = data.offset, data.result_size(block.tyenv) // 8
                places[statement.tmp] = data.offset, 0
                continue
            operation = getattr(data, "op", "")
            narrowed = _NARROWING.get(operation, 16)
            if "32F" in operation or "F32" in operation:
                effects.float_sizes.add(4)
            elif "64F" in operation or "F64" in operation:
                effects.float_sizes.add(8)
            if place := _displaced(data, operation, places):
                places[statement.tmp] = place
        elif statement.tag == "Ist_Put":
            written.append((statement.offset, statement.data.result_size(block.tyenv) // 8))
        elif statement.tag == "Ist_Store" and statement.data.tag == "Iex_RdTmp":
            place = places.get(getattr(statement.addr, "tmp", -1))
            if place:
                stored[statement.data.tmp] = place
        if loaded:
            for expression in _operands(statement, arch):
                if expression.tag == "Iex_RdTmp" and expression.tmp in loaded:
                    used[expression.tmp] = max(used.get(expression.tmp, 0), narrowed)

    # Compilers push a dead register to align the stack. AArch64 has no such habit.
    pushes = arch.name != "AARCH64" and any(offset == arch.sp_offset for offset, _ in written)
    effects.steering = set()
    for temporary, (offset, size) in loaded.items():
        if (name := tracked.get(offset)) is None:
            continue
        if arch.name == "ARMHF" and temporary not in used:
            continue
        if name not in effects.writes:
            if temporary in stored and name not in effects.reads:
                effects.spills[name] = stored[temporary]
            if pushes and temporary in stored:
                effects.pushed |= {name} - {"rax"}
            else:
                width = min(size, used.get(temporary, size))
                effects.reads[name] = max(effects.reads.get(name, 0), width)
        effects.all_reads.add(name)
        effects.steering.add(name)
        if temporary not in stored or not pushes:
            effects.unread.discard(name)
    for offset, size in written:
        for name in {tracked.get(byte) for byte in range(offset, offset + size, 4)}:
            if name is not None:
                effects.writes[name] = size
                effects.unread.add(name)


def _operands(statement: Any, arch: Any) -> list[Any]:
    """A conditional ARM instruction also reads its destination, but only to put it back."""
    if arch.name == "ARMHF" and statement.tag == "Ist_LoadG":
        return [statement.addr]
    if arch.name == "ARMHF" and statement.tag == "Ist_WrTmp" and statement.data.tag == "Iex_ITE":
        return [statement.data.iftrue]
    return list(statement.expressions)


def _displaced(
    data: Any, operation: str, places: dict[int, tuple[int, int]]
) -> tuple[int, int] | None:
    if operation[:7] not in ("Iop_Add", "Iop_Sub") or operation[7:] not in ("32", "64"):
        return None
    left, right = data.args
    if getattr(left, "tmp", -1) not in places or right.tag != "Iex_Const":
        return None
    base, offset = places[left.tmp]
    step = right.con.value if "Add" in operation else -right.con.value
    return base, (offset + step) % (1 << 32)

"""Recognising linker-made code by what it does: jump on, changing only scratch registers."""

from collections.abc import Callable, Iterator

from unforge.targets.native.code.machines import dialect_for
from unforge.targets.native.code.machines.dialect import Dialect
from unforge.targets.native.code.memory import Memory
from unforge.targets.native.code.values import Address, Imported, Known, Values

type Passage = tuple[int, int | None, int | None]  # a stub's size, target and slot

_THUMB_TO_ARM = (b"\x78\x47\xc0\x46", b"\x78\x47\xfd\xe7")  # bx pc, and what pads it
_MARKERS = ("endbr64", "endbr32", "bti", "hint")


def read_stub(memory: Memory, address: int) -> Passage | None:
    image = memory.image
    if not memory.is_code(address):
        return None
    if image.machine == "arm" and memory.stored(address, 4) in _THUMB_TO_ARM:
        arm = dialect_for("arm", image.endian)
        passage = _passage(memory, arm, address + 4, branches=True)
        return passage and (passage[0] + 4, passage[1], passage[2])
    for thumb in (False, True) if image.machine == "arm" else (False,):
        dialect = dialect_for(image.machine, image.endian, thumb)
        if dialect.follows_values and (passage := _passage(memory, dialect, address)):
            return passage
    return None


def stubs_in_sections(memory: Memory, read: Callable[[int], Passage | None]) -> Iterator[int]:
    dialect = dialect_for(memory.image.machine, memory.image.endian)
    for address, size in memory.stub_sections:
        end = address + size
        while address < end:
            if passage := read(address):
                yield address
                address += passage[0]
            else:
                row = dialect.decode(memory.stored(address, 15), address, 1)
                address += row[0].size if row else dialect.alignment


def _passage(
    memory: Memory, dialect: Dialect, address: int, branches: bool = False
) -> Passage | None:
    linker_made = memory.in_stub_section(address)
    known: Known = {}
    if linker_made and memory.image.machine == "x86" and memory.global_offset_table is not None:
        known["bx"] = Address(memory.global_offset_table)
    values = Values(memory, dialect, known)
    slot, end = None, address
    for instruction in dialect.decode(memory.stored(address, 32), address, 6):
        effect = values.enter(instruction)
        end = max(end, instruction.address + instruction.size)
        if literal := dialect.literal(instruction):
            end = max(end, sum(literal))
        if effect.access == "read" and (read := values.of(effect.address)) is not None:
            slot = int(read) if memory.is_slot(read) else slot
        if transfer := dialect.transfer(instruction):
            if transfer.kind != "jump" or transfer.condition:
                return None
            target = transfer.target if branches else None
            target = values.of(effect.target) if target is None else target
            if slot is not None and memory.stub_sections and not linker_made:
                return None  # a function that ends in a tail call, built with -fno-plt
            if slot is not None and memory.fixup_at(slot):
                return end - address, None if type(target) is Imported else int(target), slot
            if slot is None and dialect.alignment > 1 and target and memory.is_code(target):
                return end - address, int(target), None
            return None
        scratch = effect.writes and all(name in dialect.scratch for name, _ in effect.writes)
        if not scratch and instruction.mnemonic not in _MARKERS:
            return None
        values.step(instruction, effect)
    return None

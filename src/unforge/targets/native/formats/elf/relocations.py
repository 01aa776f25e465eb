"""ELF relocation tables in each of their encodings, and the fixups that they stand for."""

from collections.abc import Iterator

from unforge.targets.native.formats.elf import file as elf_file
from unforge.targets.native.formats.elf.file import DT_PLTGOT, EM_MIPS, ElfFile, SectionHeader
from unforge.targets.native.formats.elf.symbols import (
    DT_MIPS_SYMTABNO,
    SHN_UNDEF,
    STT_GNU_IFUNC,
    ElfSymbol,
)
from unforge.targets.native.formats.source import Damaged, read_leb128
from unforge.targets.native.image import CopiedImport, Fixup

# Address, type, symbol number, and the addend unless it is stored at the address.
type Relocation = tuple[int, int, int, int | None]

MISSING_SYMBOL = "Some relocations name a symbol that the symbol table lacks."

_DT_PLTRELSZ, _DT_RELA, _DT_PLTREL, _DT_JMPREL = 2, 7, 20, 23
_DT_MIPS_LOCAL_GOTNO, _DT_MIPS_GOTSYM = 0x7000000A, 0x70000013
# The tags of each table's address and size.
_PLAIN_TABLES = ((7, 8, True), (17, 18, False))
_ANDROID_TABLES = ((0x60000011, 0x60000012, True), (0x6000000F, 0x60000010, False))
_RELR_TABLES = ((36, 35), (0x6FFFE000, 0x6FFFE001))


def _roles(**numbers: tuple[int, ...]) -> dict[int, str]:
    return {number: role for role, listed in numbers.items() for number in listed}


# A "slot" takes a symbol's address and ignores what it held; a "word" adds to it.
_ROLES = {
    elf_file.EM_X86_64: _roles(
        relative=(8,), word=(1,), slot=(6, 7), copy=(5,), resolver=(37,), tls=(16, 17, 18, 36)
    ),
    elf_file.EM_386: _roles(
        relative=(8,), word=(1,), slot=(6, 7), copy=(5,), resolver=(42,), tls=(14, 35, 36, 37, 41)
    ),
    elf_file.EM_AARCH64: _roles(
        relative=(1027,), word=(257,), slot=(1025, 1026), copy=(1024,), resolver=(1032,),
        tls=(1028, 1029, 1030, 1031),
    ),
    elf_file.EM_ARM: _roles(
        relative=(23,), word=(2,), slot=(21, 22), copy=(20,), resolver=(160,), tls=(13, 17, 18, 19)
    ),
    elf_file.EM_PPC: _roles(
        relative=(22,), word=(1,), slot=(20, 21), copy=(19,), resolver=(248,), tls=(68, 73, 78)
    ),
    elf_file.EM_PPC64: _roles(
        relative=(22,), word=(38,), slot=(20, 21), copy=(19,), resolver=(248,), tls=(68, 73, 78)
    ),
    elf_file.EM_RISCV: _roles(
        relative=(3,), word=(1, 2), slot=(5,), copy=(4,), resolver=(58,), tls=tuple(range(6, 13))
    ),
    EM_MIPS: _roles(word=(3,), slot=(127,), copy=(126,), tls=(38, 39, 40, 41, 47, 48)),
}  # fmt: skip


def loader_relocations(elf: ElfFile) -> list[Relocation]:
    """What the loader applies, or the start-up code of a static program."""
    tags, found = elf.tags, list[Relocation]()
    plt = (_DT_JMPREL, _DT_PLTRELSZ, tags.get(_DT_PLTREL) == _DT_RELA)
    for address, size, explicit in (*_PLAIN_TABLES, plt):
        if tags.get(size):
            with elf.source.reading("relocation table"):
                offset = elf.memory.offset_of(tags.get(address, -1))
                found += _plain_table(elf, offset, tags[size], explicit)
    for address, size, explicit in _ANDROID_TABLES:
        if tags.get(size):
            with elf.source.reading("packed relocation table"):
                data = elf.memory.read(tags.get(address, -1), tags[size])
                found.extend(_android_table(elf, data, explicit))
    for address, size in _RELR_TABLES:
        if tags.get(size):
            with elf.source.reading("RELR table"):
                found.extend(_relr_table(elf, tags.get(address, -1), tags[size]))
    if not tags:
        found += [entry for _, table in by_section(elf, elf_file.SHF_ALLOC) for entry in table]
    return found


def by_section(elf: ElfFile, flags: int = 0) -> Iterator[tuple[SectionHeader, list[Relocation]]]:
    """Each relocation section that has these flags, with its entries."""
    for s in elf.sections:
        if s.type in (elf_file.SHT_REL, elf_file.SHT_RELA) and s.flags & flags == flags:
            yield s, _plain_table(elf, s.offset, s.size, s.type == elf_file.SHT_RELA)


def _plain_table(elf: ElfFile, offset: int, size: int, explicit: bool) -> list[Relocation]:
    addend = elf.word.lower() if explicit else ""
    count = size // (elf.bits // 8 * (3 if explicit else 2))
    if elf.machine == "mips64":  # its info field is a symbol number and then four single bytes
        rows = elf.source.rows("relocation table", f"{elf.order}QI3xB{addend}", offset, count)
        return [(row[0], row[2], row[1], row[3] if explicit else None) for row in rows]
    rows = elf.source.rows("relocation table", f"{elf.order}2{elf.word}{addend}", offset, count)
    shift, mask = _info_split(elf)
    if explicit:
        return [(address, info & mask, info >> shift, add) for address, info, add in rows]
    return [(address, info & mask, info >> shift, None) for address, info in rows]


def _info_split(elf: ElfFile) -> tuple[int, int]:
    return (32, 0xFFFFFFFF) if elf.bits == 64 else (8, 0xFF)


def _relr_table(elf: ElfFile, address: int, size: int) -> Iterator[Relocation]:
    step, roles = elf.bits // 8, _ROLES.get(elf.machine_code, {})
    relative = next((number for number, role in roles.items() if role == "relative"), 3)
    offset, place = elf.memory.offset_of(address), 0
    for (entry,) in elf.source.rows("RELR table", elf.order + elf.word, offset, size // step):
        if entry & 1:
            for bit in range(1, entry.bit_length()):
                if entry >> bit & 1:
                    yield place + (bit - 1) * step, relative, 0, None
            place += (elf.bits - 1) * step
        else:
            elf.memory.offset_of(entry)  # stop at the first sign that this is no RELR table
            yield entry, relative, 0, None
            place = entry + step


def _android_table(elf: ElfFile, data: bytes, explicit: bool) -> Iterator[Relocation]:
    if not data.startswith(b"APS2"):
        raise Damaged("it does not begin with APS2")
    position = 4

    def number() -> int:
        nonlocal position
        value, position = read_leb128(data, position, signed=True)
        return value

    shift, mask = _info_split(elf)
    word_mask = (1 << elf.bits) - 1
    remaining, address, addend = number(), number(), 0
    while remaining > 0:
        count, flags = number(), number()
        if not 0 < count <= remaining <= elf.source.size:
            raise Damaged("a group has an impossible size")
        same_info, same_step, same_addend, has_addend = (flags & bit for bit in (1, 2, 4, 8))
        step = number() if same_step else 0
        info = number() if same_info else 0
        addend = (addend + (number() if same_addend else 0)) if has_addend else 0
        for _ in range(count):
            address = (address + (step if same_step else number())) & word_mask
            info = (info if same_info else number()) & word_mask
            addend += number() if has_addend and not same_addend else 0
            yield address, info & mask, info >> shift, addend if explicit else None
        remaining -= count


def as_fixups(
    elf: ElfFile, relocations: list[Relocation], symbols: list[ElfSymbol], ifuncs: dict[int, str]
) -> tuple[list[Fixup], list[CopiedImport]]:
    """`ifuncs` gives the name of the function that each resolver's address stands for."""
    roles, mask = _ROLES[elf.machine_code], (1 << elf.bits) - 1
    fixups = {fixup.address: fixup for fixup in _mips_got(elf, symbols)}
    copies, unknown = [], set()
    for address, kind, number, addend in relocations:
        role = roles.get(kind)
        if role is None:
            unknown.add(kind)
            continue
        if addend is None:
            addend = 0 if role == "slot" else elf.memory.word(address)
        if role == "relative" or (role == "word" and number == 0):
            fixups[address] = Fixup(address, addend & mask)
        elif role == "resolver":
            fixups[address] = Fixup(address, None, ifuncs.get(addend), addend & mask, "resolver")
        elif number >= max(len(symbols), 1):
            elf.source.note(MISSING_SYMBOL)
        elif role == "tls":
            name = symbols[number].name if number else None
            fixups[address] = Fixup(address, None, name, addend, "thread-local")
        elif role == "copy" and number:
            copies.append(CopiedImport(address, symbols[number].size, symbols[number].name))
        elif number:
            fixups[address] = _pointer_to(symbols[number], address, addend, mask)
    if unknown := unknown - {0}:
        listed = ", ".join(map(str, sorted(unknown)[:8]))
        elf.source.note(f"Relocations of type {listed} fill no plain pointer and were not applied.")
    return [fixups[address] for address in sorted(fixups)], copies


def _pointer_to(symbol: ElfSymbol, address: int, addend: int, mask: int) -> Fixup:
    if symbol.section == SHN_UNDEF:
        return Fixup(address, None, symbol.name, addend)
    if symbol.type == STT_GNU_IFUNC:
        return Fixup(address, None, symbol.name, symbol.value, "resolver")
    return Fixup(address, (symbol.value + addend) & mask)


def _mips_got(elf: ElfFile, symbols: list[ElfSymbol]) -> Iterator[Fixup]:
    """MIPS has no relocations for its GOT: local addresses come first, then one slot a symbol."""
    tags, step = elf.tags, elf.bits // 8
    if elf.machine_code != EM_MIPS or DT_PLTGOT not in tags:
        return
    with elf.source.reading("GOT"):
        got, local_count = tags[DT_PLTGOT], tags.get(_DT_MIPS_LOCAL_GOTNO, 0)
        bound = symbols[tags.get(_DT_MIPS_GOTSYM, len(symbols)) : tags.get(DT_MIPS_SYMTABNO)]
        elf.memory.offset_of(got + (local_count + len(bound) - 1) * step)
        for address in range(got + 2 * step, got + local_count * step, step):
            yield Fixup(address, elf.memory.word(address))
        for index, symbol in enumerate(bound, local_count):
            yield _pointer_to(symbol, got + index * step, 0, (1 << elf.bits) - 1)

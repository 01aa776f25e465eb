"""ELF symbol tables and symbol versions."""

from typing import NamedTuple

from unforge.targets.native.formats.elf.file import EM_ARM, SHT_DYNSYM, SHT_SYMTAB, ElfFile
from unforge.targets.native.formats.source import Damaged, name_in

STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_TLS, STT_GNU_IFUNC = 0, 1, 2, 6, 10
STB_LOCAL, STB_WEAK = 0, 2
SHN_UNDEF, SHN_ABS, SHN_COMMON = 0, 0xFFF1, 0xFFF2
DT_HASH, DT_SYMTAB, DT_GNU_HASH, DT_MIPS_SYMTABNO = 4, 6, 0x6FFFFEF5, 0x70000011
_DT_VERSYM, _DT_VERDEF, _DT_VERNEED = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
_TYPE_NAMES = {
    0: "untyped", 1: "data", 2: "function", 3: "section", 4: "file", 5: "common",
    6: "thread-local", 10: "ifunc",
}  # fmt: skip
_BINDING_NAMES = {0: "local", 1: "global", 2: "weak", 10: "unique"}


class ElfSymbol(NamedTuple):
    name: str
    value: int
    size: int
    type: int
    binding: int
    visibility: int
    section: int

    @property
    def type_name(self) -> str:
        return _TYPE_NAMES.get(self.type, str(self.type))

    @property
    def binding_name(self) -> str:
        return _BINDING_NAMES.get(self.binding, str(self.binding))

    @property
    def visibility_name(self) -> str:
        return ("default", "internal", "hidden", "protected")[self.visibility]

    @property
    def visible(self) -> bool:
        """Whether other files can bind to it: defined, global, and default or protected."""
        return self.section != SHN_UNDEF and self.binding != STB_LOCAL and self.visibility in (0, 3)


class Version(NamedTuple):
    name: str
    library: str | None  # set where the version is needed from that library, not defined here
    default: bool


def address_of(elf: ElfFile, symbol: ElfSymbol) -> int | None:
    """None where the symbol's value is an offset, an alignment or a plain number."""
    placed = symbol.section not in (SHN_UNDEF, SHN_ABS, SHN_COMMON) and symbol.type != STT_TLS
    if not placed or elf.kind == "object":
        return None
    thumb = elf.machine_code == EM_ARM and symbol.type in (STT_FUNC, STT_GNU_IFUNC)
    return symbol.value & ~1 if thumb else symbol.value


def static_symbols(elf: ElfFile) -> list[ElfSymbol]:
    table = next((section for section in elf.sections if section.type == SHT_SYMTAB), None)
    if table:
        with elf.source.reading("symbol table"):
            names = elf.content(elf.sections[table.link])
            return _symbols(elf, "symbol table", table.offset, table.size // _width(elf), names)
    return []


def dynamic_symbols(elf: ElfFile, at_least: int = 0) -> list[ElfSymbol]:
    """The table that the loader sees. Relocations may show that it has `at_least` entries."""
    with elf.source.reading("dynamic symbol table"):
        section = next((s for s in elf.sections if s.type == SHT_DYNSYM), None)
        if DT_SYMTAB not in elf.tags:
            if section is None:
                return []
            elf.source.note("The dynamic table does not name the dynamic symbol table.")
            offset, count = section.offset, section.size // _width(elf)
            names = elf.content(elf.sections[section.link])
        else:
            offset, names = elf.memory.offset_of(elf.tags[DT_SYMTAB]), elf.dynamic_names
            if section and section.offset == offset:
                count = section.size // _width(elf)
            else:
                count = max(at_least, _hashed_count(elf))
        return _symbols(elf, "dynamic symbol table", offset, count, names)
    return []


def symbol_versions(elf: ElfFile, count: int) -> list[Version | None]:
    """The version of each of the first `count` dynamic symbols."""
    found: list[Version | None] = []
    if _DT_VERSYM in elf.tags:
        with elf.source.reading("symbol version table"):
            known = _defined_versions(elf) | _needed_versions(elf)
            known |= {n | 0x8000: version._replace(default=False) for n, version in known.items()}
            offset = elf.memory.offset_of(elf.tags[_DT_VERSYM])
            rows = elf.source.rows("symbol version table", elf.order + "H", offset, count)
            found = [known.get(number) for (number,) in rows]
            if any(number not in known and number & 0x7FFF > 1 for (number,) in rows):
                raise Damaged("a symbol has a version that the file does not declare")
    return found + [None] * (count - len(found))


def _width(elf: ElfFile) -> int:
    return 24 if elf.bits == 64 else 16


def _symbols(elf: ElfFile, what: str, offset: int, count: int, names: bytes) -> list[ElfSymbol]:
    if elf.bits == 64:
        rows = elf.source.rows(what, elf.order + "IBBHQQ", offset, count)
    else:
        narrow = elf.source.rows(what, elf.order + "IIIBBH", offset, count)
        rows = [(row[0], *row[3:], row[1], row[2]) for row in narrow]
    symbols = []
    for name_at, info, other, section, value, size in rows:
        name = name_in(names, name_at)
        if name is None:
            elf.source.note(f"Some names of the {what} lie outside its string table.")
        symbols.append(ElfSymbol(name or "", value, size, info & 15, info >> 4, other & 3, section))
    return symbols


def _hashed_count(elf: ElfFile) -> int:
    """Without section headers, only the hash tables tell how many symbols there are."""
    memory = elf.memory
    if DT_HASH in elf.tags:
        return int(memory.unpack("II", elf.tags[DT_HASH])[1])
    if DT_GNU_HASH not in elf.tags:
        if DT_MIPS_SYMTABNO in elf.tags:
            return elf.tags[DT_MIPS_SYMTABNO]
        raise Damaged("no hash table or section header gives its length")
    bucket_count, first, bloom_words = memory.unpack("III", elf.tags[DT_GNU_HASH])
    buckets = elf.tags[DT_GNU_HASH] + 16 + bloom_words * memory.word_size
    heads = elf.source.rows("hash table", elf.order + "I", memory.offset_of(buckets), bucket_count)
    last: int = max(heads, default=(0,))[0]
    if last < max(first, 1):
        return int(first)
    while not memory.unpack("I", buckets + 4 * (bucket_count + last - first))[0] & 1:
        last += 1
    return last + 1


def _defined_versions(elf: ElfFile) -> dict[int, Version]:
    versions = {}
    for address in _chain(elf, elf.tags.get(_DT_VERDEF), 16):
        _, flags, number, _, _, names_at = elf.memory.unpack("4HII", address)
        if not flags & 1:  # the base version is only the file's own name
            name = _name(elf, elf.memory.unpack("I", address + names_at)[0])
            versions[number] = Version(name, None, True)
    return versions


def _needed_versions(elf: ElfFile) -> dict[int, Version]:
    versions = {}
    for address in _chain(elf, elf.tags.get(_DT_VERNEED), 12):
        library, first = elf.memory.unpack("II", address + 4)
        for entry in _chain(elf, address + first, 12):
            number, name = elf.memory.unpack("HI", entry + 6)
            versions[number & 0x7FFF] = Version(_name(elf, name), _name(elf, library), False)
    return versions


def _chain(elf: ElfFile, address: int | None, link_at: int) -> list[int]:
    entries: list[int] = []
    while address is not None:
        if len(entries) > 0x7FFF:
            raise Damaged("a list of versions does not end")
        entries.append(address)
        (step,) = elf.memory.unpack("I", address + link_at)
        address = address + step if step else None
    return entries


def _name(elf: ElfFile, offset: int) -> str:
    name = name_in(elf.dynamic_names, offset)
    if name is None:
        raise Damaged("a version's name lies outside the string table")
    return name

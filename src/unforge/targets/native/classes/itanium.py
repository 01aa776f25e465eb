"""RTTI as gcc and clang lay it out (Itanium C++ ABI, sections 2.5 and 2.9)."""

from unforge.targets.native.classes.pointers import Pointers, RawClass, RawVtable
from unforge.targets.native.demangle import demangle

_NO_BASE = "N10__cxxabiv117__class_type_infoE"
_ONE_BASE = "N10__cxxabiv120__si_class_type_infoE"
_MANY_BASES = "N10__cxxabiv121__vmi_class_type_infoE"
_LARGEST_OBJECT = 1 << 24
_MOST_BASES = 256


def itanium_classes(pointers: Pointers) -> list[RawClass]:
    step = pointers.step
    kinds = {
        address: kind
        for kind in (_NO_BASE, _ONE_BASE, _MANY_BASES)
        for address in _type_infos(pointers, kind)
    }
    names = {address: name for address in kinds if (name := _name(pointers, address))}
    base_slots = {address: _base_slots(pointers, address, kinds[address]) for address in names}
    inside_type_infos = {slot for slots in base_slots.values() for slot in slots}
    holders = pointers.holders(names)
    classes = []
    for address in sorted(names):
        vtables = []
        for holder in holders.get(address, ()):
            offset = -pointers.word(holder - step) % (1 << 8 * step)
            plausible = offset < _LARGEST_OBJECT and not pointers.program.fixup_at(holder - step)
            if plausible and holder not in inside_type_infos and pointers.is_pointer(holder):
                slots = pointers.slots(holder + step, gaps=True)
                vtables += [RawVtable(holder + step, offset, slots)] if slots else []
        bases = [_base_name(pointers, slot) for slot in base_slots[address]]
        classes.append(RawClass(names[address], "itanium", address, bases, vtables))
    return classes


def _type_infos(pointers: Pointers, kind: str) -> list[int]:
    """The objects whose vtable is that of the runtime's class `kind`, wherever that lives."""
    image, step, symbol = pointers.program.image, pointers.step, f"_ZTV{kind}"
    bound = [fixup for fixup in image.fixups if fixup.import_name == symbol]
    # MinGW patches these at start-up, from a word that names the import's slot.
    vtables = [fixup.address for fixup in bound if image.format == "pe"]
    vtables += [copy.address for copy in image.copied_imports if copy.name == symbol]
    # A runtime that is linked in has no symbols once stripped, but it describes itself.
    own_names = pointers.holders(pointers.occurrences(kind.encode() + b"\0"))
    own_infos = [holder - step for holders in own_names.values() for holder in holders]
    for holders in pointers.holders(own_infos).values():
        vtables += [h - step for h in holders if pointers.slots(h + step, gaps=False)]
    linked = pointers.holders(vtable + 2 * step for vtable in vtables)
    found = [fixup.address for fixup in bound if fixup.addend == 2 * step]
    return found + [holder for holders in linked.values() for holder in holders]


def _name(pointers: Pointers, type_info: int) -> str | None:
    # On Apple's arm64 the top bit says that the name may not be unique.
    mangled = pointers.program.string_at(pointers.word(type_info + pointers.step) % (1 << 63))
    return _readable(mangled.removeprefix("*")) if mangled else None


def _readable(mangled: str) -> str | None:
    readable = demangle(f"_ZTI{mangled}")
    return readable and readable.removeprefix("typeinfo for ")


def _base_slots(pointers: Pointers, type_info: int, kind: str) -> list[int]:
    after_name = type_info + 2 * pointers.step
    if kind != _MANY_BASES:
        return [after_name] if kind == _ONE_BASE else []
    count = min(pointers.number(after_name + 4), _MOST_BASES)
    return [after_name + 8 + 2 * pointers.step * number for number in range(count)]


def _base_name(pointers: Pointers, slot: int) -> str:
    program, target = pointers.program, pointers.word(slot)
    fixups = (program.fixup_at(slot), program.fixup_at(target))
    outside = [fixup.import_name for fixup in fixups if fixup and fixup.import_name]
    outside += [copy.name for copy in program.image.copied_imports if copy.address == target]
    imported = next((name[4:] for name in outside if name.startswith("_ZTI")), None)
    name = _readable(imported) if imported else _name(pointers, target)
    return name or f"unknown class at {target:#x}"

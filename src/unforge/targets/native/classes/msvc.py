"""RTTI as Visual C++ lays it out: type descriptors, and a locator before each vtable."""

from unforge.targets.native.classes.pointers import Pointers, RawClass, RawVtable
from unforge.targets.native.demangle import demangle

_MOST_BASES = 1024


def msvc_classes(pointers: Pointers) -> list[RawClass]:
    program, step = pointers.program, pointers.step
    origin = program.image.base if step == 8 else 0  # 64-bit RTTI holds offsets, not addresses
    names = {
        place - 2 * step: name
        for prefix in (b".?AV", b".?AU")
        for place in pointers.occurrences(prefix)
        if place % step == 0 and (name := _readable(program.string_at(place) or ""))
    }
    locators: dict[int, list[int]] = {}
    for value, holders in pointers.holders((d - origin for d in names), width=4).items():
        for locator in (holder - 12 for holder in holders):
            own = step == 4 or pointers.number(locator + 20) + origin == locator
            if pointers.number(locator) == (step == 8) and own:
                locators.setdefault(value + origin, []).append(locator)
    before_vtables = pointers.holders(each for listed in locators.values() for each in listed)
    classes = []
    for descriptor in sorted(names):
        vtables, bases = [], []
        for locator in locators.get(descriptor, ()):
            for holder in before_vtables.get(locator, ()):
                if slots := pointers.slots(holder + step, gaps=False):
                    vtables.append(RawVtable(holder + step, pointers.number(locator + 4), slots))
                    bases = _direct_bases(pointers, origin + pointers.number(locator + 16), origin)
        named = [names.get(base, f"unknown class at {base:#x}") for base in bases]
        classes.append(RawClass(names[descriptor], "msvc", descriptor, named, vtables))
    return classes


def _direct_bases(pointers: Pointers, hierarchy: int, origin: int) -> list[int]:
    """The array lists the class and then each base, followed by all that the base contains."""
    count = min(pointers.number(hierarchy + 8), _MOST_BASES)
    array, position, bases = origin + pointers.number(hierarchy + 12), 1, []
    while position < count:
        entry = origin + pointers.number(array + 4 * position)
        bases.append(origin + pointers.number(entry))
        position += 1 + pointers.number(entry + 4)
    return bases


def _readable(mangled: str) -> str | None:
    readable = demangle(f"??_R0{mangled[1:]}@8")
    return readable and readable.partition(" ")[2].removesuffix(" `RTTI Type Descriptor'")

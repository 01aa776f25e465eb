"""ELF images, checked against readelf and against the same program linked in other ways."""

import re

import pytest

from tests.fixtures.build import build, system_library
from tests.fixtures.libraries import bare_elf, check_pointers, image_of
from tests.fixtures.sample import own_functions, sample, stripped, tool
from unforge import UnforgeError

MACHINES = {
    "x86_64-linux-gnu": ("x86_64", "little"),
    "i686-linux-gnu": ("x86", "little"),
    "aarch64-linux-gnu": ("aarch64", "little"),
    "aarch64_be-linux-gnu": ("aarch64", "big"),
    "thumbv7-linux-gnueabihf": ("arm", "little"),
    "mips-linux-gnu": ("mips", "big"),
    "mips64el-linux-gnuabi64": ("mips64", "little"),
    "powerpc-linux-gnu": ("ppc", "big"),
    "powerpc64le-linux-gnu": ("ppc64", "little"),
    "riscv64-linux-gnu": ("riscv64", "little"),
}


@pytest.mark.parametrize("triple", MACHINES)
def test_pointers_in_data_resolve_on_every_machine(triple):
    image = image_of(bare_elf(triple, *(["-mno-relax"] if "riscv" in triple else [])))
    assert (image.machine, image.endian, image.kind) == (*MACHINES[triple], "library")
    check_pointers(image)


@pytest.mark.parametrize("packing", ["relr", "android", "android+relr"])
@pytest.mark.parametrize("triple", ["aarch64-linux-gnu", "thumbv7-linux-gnueabihf"])
def test_packed_relocations_mean_the_same(triple, packing):
    check_pointers(image_of(bare_elf(triple, f"-Wl,--pack-dyn-relocs={packing}")))


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_nothing_but_sections_is_lost_without_section_headers(hash_style, tmp_path):
    program = stripped(sample("gcc", "-O1", "-rdynamic", f"-Wl,--hash-style={hash_style}"))
    tool("llvm-objcopy", "--strip-sections", program, tmp_path / "bare")
    whole, bare = image_of(program), image_of(tmp_path / "bare")
    assert whole.sections and whole.symbols and (bare.sections, bare.issues) == ([], [])
    for table in ("symbols", "imports", "fixups", "libraries"):
        assert getattr(bare, table) == getattr(whole, table), table
    stubs = {section.address for section in whole.sections if section.name.startswith(".plt")}
    assert bare.code_hints == [hint for hint in whole.code_hints if hint.address not in stubs]


@pytest.mark.parametrize("name", ["libc.so.6", "libstdc++.so.6"])
def test_unwind_ranges_and_fixup_places_agree_with_readelf(name):
    path = system_library(name)
    image = image_of(path)
    frames = re.findall(r" FDE .* pc=(\w+)\.\.(\w+)", tool("readelf", "-wN", "-wf", path))
    assert {(h.address, h.address + h.size) for h in image.code_hints if h.origin == "unwind"} == {
        (int(start, 16), int(end, 16)) for start, end in frames if start != end
    }
    places = re.findall(r"^([0-9a-f]{16}) ", tool("llvm-readelf", "-r", path), re.MULTILINE)
    assert [fixup.address for fixup in image.fixups] == sorted({int(at, 16) for at in places})


def test_copied_variables_are_imports_and_no_pointers():
    source = "#include <stdio.h>\nint main(void) { return fileno(stderr); }"
    image = image_of(build(source, "gcc", "-no-pie", "-fno-pic"))
    (copy,) = image.copied_imports
    assert (copy.name, copy.size, image.kind) == ("stderr", 8, "executable")
    assert copy.address not in {fixup.address for fixup in image.fixups}
    assert {(i.name, i.library) for i in image.imports} >= {("stderr", "libc.so.6")}


def test_an_ifunc_slot_does_not_pretend_to_hold_its_resolver():
    source = """
    static int fast(void) { return 1; }
    static void *choose(void) { return fast; }
    __attribute__((ifunc("choose"), visibility("hidden"))) int chosen(void);
    int call(void) { return chosen(); }
    """
    image = image_of(build(source, "gcc", "-shared", "-fPIC"))
    (slot,) = [fixup for fixup in image.fixups if fixup.kind == "resolver"]
    (resolver,) = [symbol.address for symbol in image.symbols if symbol.name == "choose"]
    assert (slot.target, slot.import_name, slot.addend) == (None, "chosen", resolver)


@pytest.mark.parametrize("flags", [(), ("-marm",)])
def test_arm_functions_keep_their_instruction_set_when_stripped(flags):
    program = sample("elf-arm", "-O1", *flags)
    image, own = image_of(program), own_functions(program)
    thumb = {s.address: s.thumb for s in image.symbols if s.name in own}
    assert set(thumb) == {address & ~1 for address in own.values()}
    assert set(thumb.values()) == {not flags}
    assert {mode.holds for mode in image.modes} >= {"data", "code" if flags else "thumb"}
    hints = [hint for hint in image_of(stripped(program)).code_hints if hint.address in thumb]
    assert hints and all(hint.thumb == thumb[hint.address] for hint in hints)


def test_constructors_are_hinted_and_relro_is_constant():
    source = "__attribute__((constructor)) static void early(void) {}\nint main(void) {}"
    image = image_of(build(source, "gcc", "-Wl,-z,relro"))
    at = {symbol.name: symbol.address for symbol in image.symbols}
    hints = {(hint.address, hint.origin) for hint in image.code_hints}
    assert hints >= {(at["early"], "initializer"), (at["_start"], "entry")}
    constant = {section.name: section.constant for section in image.sections}
    assert (constant[".init_array"], constant[".rodata"], constant[".data"]) == (True, True, False)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(("-c",), "object file"), (("-c", "--target=s390x-linux-gnu"), "s390")],
)
def test_what_cannot_be_loaded_says_why(flags, cause):
    with pytest.raises(UnforgeError, match=cause) as raised:
        image_of(build("int f(void) { return 1; }", "clang", *flags))
    assert raised.value.code == "unsupported_target"

"""Mach-O images, checked against llvm-objdump and against what their source says."""

import re

import pytest

from tests.fixtures.libraries import bare_macho, check_pointers, image_of, universal
from tests.fixtures.sample import code_symbols, sample, stripped, tool
from unforge import UnforgeError

TARGETS = ["macho-x86_64", "macho-aarch64"]


@pytest.mark.parametrize("encoding", ["-fixup_chains", "-no_fixup_chains"])
@pytest.mark.parametrize("machine", ["x86_64", "arm64"])
def test_opcodes_and_chains_mean_the_same(machine, encoding, tmp_path):
    check_pointers(image_of(bare_macho(machine, tmp_path, encoding)))


@pytest.mark.parametrize("addend", [-8, 4000, 2**33])
def test_chained_addends_of_every_width(addend, tmp_path):
    source = f"extern char outside[]; char *far = outside + {addend}LL;"
    (fixup,) = image_of(bare_macho("arm64", tmp_path, "-fixup_chains", source=source)).fixups
    assert (fixup.import_name, fixup.addend) == ("outside", addend)


@pytest.mark.parametrize("target", TARGETS)
def test_binds_and_rebases_agree_with_llvm(target):
    program = sample(target, "-O1")
    binds = tool("llvm-objdump", "--macho", "--bind", "--lazy-bind", program)
    rows = re.findall(r"^__\S+ +\S+ +0x(\w+) .* _?(\S+)$", binds, re.MULTILINE)
    bound = {int(address, 16): name for address, name in rows}
    rebases = tool("llvm-objdump", "--macho", "--rebase", program)
    moved = {int(address, 16) for address in re.findall(r" 0x(\w+) +pointer", rebases)}
    image = image_of(program)
    assert {f.address: f.import_name for f in image.fixups if f.import_name} == bound
    assert {f.address for f in image.fixups if not f.import_name} == moved - set(bound)
    assert bound and {i.library for i in image.imports} == {"/usr/lib/libSystem.B.dylib"}


@pytest.mark.parametrize("target", TARGETS)
def test_the_entry_and_unwind_hints_survive_stripping(target):
    program = sample(target, "-O1")
    image, named = image_of(stripped(program)), code_symbols(program)
    assert image.entry == named["main"]
    unwound = {hint.address for hint in image.code_hints if hint.origin == "unwind"}
    assert len(unwound) > 10 and unwound <= set(named.values())


def test_function_starts_name_every_function(tmp_path):
    source = "".join(f"int f{n}(int x) {{ return x * {n} + 1; }}" for n in range(2, 40))
    library = bare_macho("arm64", tmp_path, source=source)
    hints = [hint for hint in image_of(library).code_hints if hint.origin == "function-starts"]
    assert {hint.address for hint in hints} == set(code_symbols(library).values())


@pytest.mark.parametrize("encoding", ["-fixup_chains", "-no_fixup_chains"])
def test_constructors_are_hinted(encoding, tmp_path):
    source = "volatile int n; __attribute__((constructor)) void early(void) { n++; }"
    library = bare_macho("arm64", tmp_path, encoding, source=source)
    hints = [hint for hint in image_of(library).code_hints if hint.origin == "initializer"]
    assert [hint.address for hint in hints] == [code_symbols(library)["early"]]


def test_a_slice_reads_as_its_thin_file(tmp_path):
    thin = {machine: bare_macho(machine, tmp_path) for machine in ("x86_64", "arm64")}
    both = universal(tmp_path / "both", *thin.values())
    for arch, path in thin.items():
        sliced, alone = image_of(both, arch), image_of(path)
        assert (sliced.symbols, sliced.fixups) == (alone.symbols, alone.fixups)
        for inside, outside in zip(sliced.segments, alone.segments, strict=True):
            size = inside.file_size
            assert (
                both.read_bytes()[inside.file_offset :][:size]
                == (path.read_bytes()[outside.file_offset :][:size])
            )
    for arch in (None, "x86"):
        with pytest.raises(UnforgeError) as raised:
            image_of(both, arch)
        assert sorted(raised.value.details["slices"]) == ["aarch64", "x86_64"]

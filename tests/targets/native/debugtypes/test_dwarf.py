"""DWARF from real compilers, as it shows in the pseudocode."""

import re
import shutil

import pytest

from tests.fixtures.build import build
from tests.fixtures.sample import SOURCE, sample, tool


def with_dsym():
    """dsymutil reads the object file, so that must outlive the link."""
    unit = build(SOURCE, "macho-aarch64", "-g", "-O0", "-c")
    linked = build(
        "", "macho-aarch64", "-g", shutil.copy(unit, unit.with_name("unit.o")).as_posix()
    )
    tool("dsymutil", linked)
    return linked


BUILDS = {
    "dSYM": with_dsym,
    "gcc": lambda: sample("gcc", "-O0"),
    "gcc, version 2": lambda: sample("gcc", "-O0", "-gdwarf-2"),
    "gcc, compressed": lambda: sample("gcc", "-O0", "-gz"),
    "clang": lambda: sample("clang", "-O0"),
    "aarch64": lambda: sample("elf-aarch64", "-O0"),
    "thumb": lambda: sample("elf-arm", "-O0"),
    "windows": lambda: sample("pe-x86_64", "-O0", "-gdwarf"),
}
LAYOUTS = """
enum colour { RED, GREEN = 5 };
struct __attribute__((packed)) wire { char kind; int length; };
typedef struct { unsigned low : 3, high : 9; union { int i; float f; } any; int after; } mixed;
void paint(enum colour c) {}
int wire_length(struct wire *w) { return w->length; }
int mixed_after(mixed *m) { paint(GREEN); return m->after; }
"""


def pseudocode(session, path, name):
    evidence = session.call("analyze_function", path=path, procedure=name)
    assert not [text for text in evidence.limitations if "DWARF" in text]
    return evidence.normalized_result["pseudocode"]


@pytest.mark.parametrize("name", BUILDS)
def test_parameters_fields_and_locals_have_their_names(warm, name):
    program = BUILDS[name]()
    assert re.search(r"b(_2)?->high\.x - b(_2)?->low\.x", pseudocode(warm, program, "s_box_area"))
    search = pseudocode(warm, program, "s_search")
    assert "int s_search(int *v, int n, int key)" in search
    assert "high = middle;" in search


def test_optimised_code_names_its_registers_and_globals(warm):
    program = sample("gcc", "-O2")
    assert re.search(r"\bt \+= \w+->value", pseudocode(warm, program, "s_list_total"))
    assert "extern int primes[8];" in pseudocode(warm, program, "s_prime_at")
    assert "void s_swap(int *a, int *b)" in pseudocode(warm, program, "s_swap")


def test_packed_structs_bit_fields_and_enums(warm):
    program = build(LAYOUTS, "gcc", "-g", "-O0", "-shared", "-fPIC")
    assert "w->length" in pseudocode(warm, program, "wire_length")
    text = pseudocode(warm, program, "mixed_after")
    assert "m->after" in text
    assert "paint(GREEN)" in text


def test_a_separate_debug_file_is_read(warm, tmp_path):
    program, debug = tmp_path / "program", tmp_path / "program.debug"
    tool("objcopy", "--only-keep-debug", sample("gcc", "-O0"), debug)
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", sample("gcc", "-O0"), program)
    assert "int s_search(int *v, int n, int key)" in pseudocode(warm, program, "s_search")


def test_line_tables_alone_do_not_make_functions_void(warm):
    program = build(SOURCE, "gcc", "-O2", "-g1", "-lm")
    assert re.search(
        r"s_add\([^,]+, [^,]+\).*return", pseudocode(warm, program, "s_add"), re.DOTALL
    )


def test_damaged_dwarf_is_a_limitation(warm, tmp_path):
    program, junk = tmp_path / "program", tmp_path / "junk"
    shutil.copy(sample("gcc", "-O0"), program)
    junk.write_bytes(bytes(range(7, 250)) * 4)
    tool("objcopy", f"--update-section=.debug_abbrev={junk}", program)
    evidence = warm.call("analyze_function", path=program, procedure="s_add")
    assert "return" in evidence.normalized_result["pseudocode"]
    assert any("DWARF could not be read" in text for text in evidence.limitations)

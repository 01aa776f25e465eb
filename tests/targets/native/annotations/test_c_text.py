import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fixtures.build import require
from tests.fixtures.records import refusal
from unforge import UnforgeError
from unforge.targets.native.annotations import c_text

HEADER = """
#pragma once
#include <stdint.h>
typedef struct node node_t;  /* defined below */
struct list { node_t head; struct list *next; enum { FREE, USED = 4 } state; };
struct node { uint32_t key; node_t *next; struct point { short x, y; } at[2]; };  // "quoted
typedef struct { void (*visit)(struct list *, size_t); union { int i; float f; } u; } walker;
enum colour { RED = 1 << 2, GREEN };
"""


def test_definitions_come_out_in_an_order_that_a_compiler_accepts():
    types = c_text.in_dependency_order(c_text.split_types(HEADER, {}))
    assert set(types) == {
        "node_t",
        "struct list",
        "struct node",
        "struct point",
        "walker",
        "enum colour",
    }
    source = "\n".join(["#include <stdint.h>", "#include <stddef.h>", *types.values()])
    command = [require("gcc"), "-fsyntax-only", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    assert c_text.in_dependency_order(c_text.split_types("\n".join(types.values()), {})) == types


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("struct a { struct b inner; };", "struct b"),
        ("struct a { struct b x; }; struct b { struct a y; };", "contain each other"),
        ("struct a { int x; };\nstruct b { mystery y; };", "line 2"),
        ("int function(void);", "Line 1"),
        ("#pragma pack(1)\nstruct a { int x; };", "pragma pack"),
        ("struct __attribute__((packed)) a { int x; };", "__attribute__"),
    ],
)
def test_bad_declarations_name_their_fault(text, complaint):
    error = refusal(lambda: c_text.in_dependency_order(c_text.split_types(text, {})))
    assert complaint in error.message


def test_prototypes_and_the_types_of_globals():
    types = c_text.split_types("struct box { int w; };", {})
    text = "int __stdcall  area(struct box *b, ...);"
    assert c_text.checked_prototype(text, types) == (
        "int __stdcall area(struct box *b, ...)",
        "area",
    )
    assert c_text.checked_global("struct box[4]", types) == ("struct box value[4]", "value")
    assert c_text.checked_global("char *names[2];", types) == ("char *names[2]", "names")
    for bad in ("int x", "int f(box_t)", "int f(struct other b)", "int f(); int g()"):
        assert refusal(c_text.checked_prototype, bad, types).code == "invalid_request"
    for bad in ("mystery", "int, int", "int) ; int g(int", ""):
        assert refusal(c_text.checked_global, bad, types).code == "invalid_request"


WORDS = 'struct enum typedef a b int { } ( ) [ ] * ; , = 1 : ... /* // \n # " void'.split(" ")  # noqa: SIM905


@given(st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join))
def test_any_text_is_accepted_or_refused_in_words(text):
    checks = (c_text.checked_prototype, c_text.checked_global, c_text.split_types)
    for check in checks:
        try:
            assert check(text, {}) is not None
        except UnforgeError as error:
            assert error.code == "invalid_request"

import re

import pytest

from tests.fixtures.build import build, require, system_library
from tests.fixtures.sample import stripped, tool

SOURCE = """
namespace zoo {
struct Animal { virtual int legs() const; virtual int noise(); int feed(int n); int food; };
struct Swimmer { virtual int speed(); int fins; };
struct Dog : Animal { int noise() override; virtual int fetch(); };
struct Duck : Animal, Swimmer { int legs() const override; int speed() override; };
struct Puppy : Dog { int fetch() override; };
template <class T> struct Cage : Animal { int noise() override { return sizeof(T) + 70; } };
int Animal::legs() const { return 4; }
int Animal::noise() { return 11; }
int Animal::feed(int n) { return food += n; }
int Swimmer::speed() { return 12; }
int Dog::noise() { return 13; }
int Dog::fetch() { return 14; }
int Duck::legs() const { return 2; }
int Duck::speed() { return fins + 15; }
int Puppy::fetch() { return 16; }
}
using namespace zoo;
Animal animal; Swimmer swimmer; Dog dog; Duck duck; Puppy puppy; Cage<int> cage;
Animal *volatile all[] = {&animal, &dog, &duck, &puppy, &cage};
Swimmer *volatile wet = &swimmer;
int main(int n, char **) { return all[n]->noise() + all[n]->feed(n) + wet->speed(); }
"""
# Each class's direct bases, and the lengths of its vtables.
SHAPES = {
    "zoo::Animal": ([], [2]),
    "zoo::Swimmer": ([], [1]),
    "zoo::Dog": (["zoo::Animal"], [3]),
    "zoo::Puppy": (["zoo::Dog"], [3]),
    "zoo::Cage<int>": (["zoo::Animal"], [2]),
    "zoo::Duck": (["zoo::Animal", "zoo::Swimmer"], [3, 1]),
}
MSVC = ["-fuse-ld=lld", "-nostdlib", "-Wl,/entry:main,/force:unresolved,/subsystem:console"]
BUILDS = {
    "pie": ("g++",),
    "fixed": ("g++", "-fno-pie", "-no-pie"),
    "static runtime": ("g++", "-static-libstdc++"),
    "aarch64": (
        "clang++",
        "--target=aarch64-linux-gnu",
        "-fuse-ld=lld",
        "-nostdlib",
        "-shared",
        "-fPIC",
    ),
    "thumb": (
        "clang++",
        "--target=thumbv7-linux-gnueabihf",
        "-fuse-ld=lld",
        "-nostdlib",
        "-shared",
        "-fPIC",
    ),
    "mach-o": (
        "clang++",
        "--target=arm64-apple-macos11",
        "-fuse-ld=lld",
        "-nostdlib",
        "-shared",
        "-Wl,-undefined,dynamic_lookup",
    ),
    "msvc x86": ("clang++", "--target=i686-pc-windows-msvc", *MSVC),
    "msvc x86_64": ("clang++", "--target=x86_64-pc-windows-msvc", *MSVC),
}


def classes(session, program, **search):
    found = session.call("list_classes", path=program, **search).normalized_result["classes"]
    return {each["name"]: each for each in found}


@pytest.mark.parametrize("name", BUILDS)
def test_bases_and_vtables_survive_stripping(warm, name):
    require("ld.lld")
    found = classes(warm, stripped(build(SOURCE, *BUILDS[name], language="cpp")), query="zoo")
    # Visual C++ puts an override only in the table of the base that declared the method.
    duck = {"zoo::Duck": (SHAPES["zoo::Duck"][0], [2, 1])} if "msvc" in name else {}
    shapes = {n: (c["bases"], [v["slots"] for v in c["vtables"]]) for n, c in found.items()}
    assert shapes == SHAPES | duck
    assert found["zoo::Duck"]["vtables"][1]["offset"] in (8, 16)
    puppy = [m.get("inherited", False) for m in found["zoo::Puppy"]["methods"] if "slot" in m]
    assert puppy == [True, True, False]


def test_symbols_name_the_methods_and_add_those_that_are_not_virtual(warm):
    found = classes(warm, build(SOURCE, "g++", language="cpp"))
    assert [(m["name"], m.get("slot")) for m in found["zoo::Animal"]["methods"][:3]] == [
        ("zoo::Animal::legs() const", 0),
        ("zoo::Animal::noise()", 1),
        ("zoo::Animal::feed(int)", None),
    ]


def test_the_cpp_runtime_agrees_with_its_symbols(warm):
    library = system_library("libstdc++.so.6")
    found = classes(warm, library)
    listed = tool("nm", "--dynamic", "--defined-only", "--print-size", library)
    tables = {
        int(a, 16) + 16: int(n, 16) // 8 - 2 for a, n in re.findall(r"(\w+) (\w+) \w _ZTV", listed)
    }
    ours = {int(v["address"], 16): v["slots"] for c in found.values() for v in c["vtables"]}
    common = tables.keys() & ours.keys()  # a table with virtual bases starts further in
    assert len(common) > 0.8 * len(tables)
    assert sum(tables[address] == ours[address] for address in common) > 0.95 * len(common)
    assert found["std::out_of_range"]["bases"] == ["std::logic_error"]


def test_a_c_program_has_none(warm):
    assert classes(warm, system_library("libz.so.1")) == {}

import re

import pytest

from tests.fixtures.build import TARGETS, build
from tests.fixtures.libraries import bare_macho, bare_pe
from tests.fixtures.sample import sample, stripped, tool

COPIES = """
#include <string.h>
int main(int count, char **words) { char b[16]; strcpy(b, words[0]); return b[count]; }
"""


def layout(session, path):
    return session.call("inspect_binary_layout", path=path).normalized_result


def states(session, path):
    rows = layout(session, path)["mitigations"]
    assert {row["confidence"] for row in rows} == {"inferred"}
    return {row["name"]: row["state"] for row in rows}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            "-pie -fPIE -fstack-protector-all -D_FORTIFY_SOURCE=2 -Wl,-z,relro,-z,now",
            {"pie": "on", "nx": "on", "relro": "full", "stack_canary": "on", "fortify": "on"},
        ),
        (
            "-no-pie -fno-stack-protector -U_FORTIFY_SOURCE -Wl,-z,norelro,-z,execstack",
            dict.fromkeys(["pie", "nx", "relro", "stack_canary", "fortify"], "off"),
        ),
        ("-Wl,-z,relro,-z,lazy,-z,ibt", {"relro": "partial", "branch_tracking": "on"}),
        ("-static -fno-stack-protector", {"stack_canary": None, "fortify": None}),
    ],
)
def test_elf_mitigations_follow_the_build_flags(warm, flags, expected):
    assert states(warm, build(COPIES, "gcc", "-O2", *flags.split())).items() >= expected.items()


def test_pe_mitigations_follow_the_linker_flags(warm):
    hardened = {"pie": "on", "nx": "on", "control_flow_guard": "on", "signature": "off"}
    assert states(warm, bare_pe("x86_64", "/guard:cf")).items() >= hardened.items()
    soft = bare_pe("x86_64", "/dynamicbase:no", "/nxcompat:no")
    assert states(warm, soft).items() >= dict.fromkeys(hardened, "off").items()


def test_macho_linkage(warm, tmp_path):
    found = layout(warm, bare_macho("arm64", tmp_path, "-rpath", "@loader_path/lib"))
    assert found["library_paths"] == ["@loader_path/lib"]
    binds = {(row["symbol"], row["addend"]) for row in found["relocations"] if "symbol" in row}
    assert binds >= {("_outside", 12), ("_elsewhere", 0)}


@pytest.mark.parametrize("target", TARGETS)
def test_stubs_lead_through_the_slots_of_imports(warm, target):
    program = stripped(sample(target, "-O1"))
    found = layout(warm, program)
    assert {coverage["status"] for coverage in found["availability"].values()} == {"complete"}
    slots = {row["address"]: row["name"] for row in found["got"]}
    (stub,) = [row for row in found["plt"] if row["name"] == "malloc"]
    assert slots[stub["slot"]] == "malloc"
    listed = warm.call("list_imports", path=program, query="^MALLOC$", pattern=True)
    (row,) = listed.normalized_result["imports"]
    assert slots[row["address"]] == "malloc" and row["library"] in found["libraries"]


@pytest.mark.parametrize("flags", [("-O1",), ("-O1", "-c")])
def test_symbols_and_relocations_agree_with_readelf(warm, flags):
    program = sample("gcc", *flags)
    found = layout(warm, program)
    listing = tool("readelf", "-Wr", program)
    assert sorted((int(row["address"], 16), row["type"]) for row in found["relocations"]) == sorted(
        (int(address, 16), kind) for address, kind in re.findall(r"(\w+) +\w+ (R_\w+)", listing)
    )
    rows = re.findall(r"(\d+): (\w+) +(\w+) ", tool("readelf", "-Ws", program))
    assert [
        (row["index"], int(row["address"] or row["value"], 16), row["size"])
        for row in found["symbols"]
    ] == [(int(index), int(at, 16), int(size, 0)) for index, at, size in rows if index != "0"]
    assert (found["got"] is None) == ("-c" in flags)


@pytest.mark.parametrize("target", ["gcc", "elf-x86_64", "elf-x86", "elf-aarch64", "elf-arm"])
def test_an_elf_without_section_headers(warm, target, tmp_path):
    program = stripped(sample(target, "-O1"))
    tool("llvm-objcopy", "--strip-sections", program, tmp_path / "bare")
    whole, bare = layout(warm, program), layout(warm, tmp_path / "bare")
    assert bare["sections"] == [] and bare["issues"] == []
    for facet in ("segments", "relocations", "libraries", "interpreter", "mitigations"):
        assert bare[facet] == whole[facet], facet
    assert [row["name"] for row in bare["symbols"]] == [row["name"] for row in whole["symbols"]]
    for facet in ("got", "plt"):
        assert "malloc" in {row["name"] for row in bare[facet]}
        assert bare["availability"][facet]["status"] == "partial"


def test_views_give_one_section_or_symbol(warm):
    source = warm.call("inspect_binary_layout", path=sample("gcc", "-O1")).evidence_id

    def item(collection, name):
        view = {"kind": "item", "collection": collection, "where": {"name": name}}
        return warm.call("inspect_analysis_view", source=source, view=view).normalized_result[
            "item"
        ]

    text, main = item("sections", ".text"), item("symbols", "main")
    assert (text["permissions"], main["kind"]) == ("r-x", "function")
    assert item("sections", main["section"])["address"] <= main["address"]

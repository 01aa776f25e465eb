import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fixtures.build import TARGETS, build, system_library
from tests.fixtures.records import refusal, view
from tests.fixtures.sample import code_symbols, sample, tool
from unforge.targets.native.tables.text_runs import text_runs

TEXTS = """
const char plain[] = "Plain needle", accented[] = "Größe über 日本語";
const unsigned short wide[] = u"Wide needle", russian[] = u"Привет, мир";
const unsigned short japanese[] = u"こんにちは世界";
int counter;
int main(void) { return 0; }
"""


@pytest.fixture(scope="module")
def program():
    return build(TEXTS, "gcc")


def strings(session, path, **search):
    return session.call("list_strings", path=path, **search).normalized_result["strings"]


@pytest.mark.parametrize(
    ("name", "query", "value", "encoding"),
    [
        ("plain", "plain NEEDLE", "Plain needle", "ascii"),
        ("accented", "über", "Größe über 日本語", "utf-8"),
        ("wide", "Wide", "Wide needle", "utf-16le"),
        ("russian", "мир", "Привет, мир", "utf-16le"),
        ("japanese", "世界", "こんにちは世界", "utf-16le"),
    ],
)
def test_each_encoding_is_found_at_its_symbol(warm, program, name, query, value, encoding):
    (row,) = [row for row in strings(warm, program, query=query) if row["section"] == ".rodata"]
    address = int(re.search(rf"(\w+) R {name}\n", tool("nm", program))[1], 16)
    assert (row["value"], row["encoding"], row["address"]) == (value, encoding, hex(address))
    assert program.read_bytes()[int(row["file_offset"], 16) :].startswith(value.encode(encoding))


def test_search_by_pattern_and_case(warm, program):
    def values(**search):
        return [row["value"] for row in strings(warm, program, **search)]

    assert values(query="^(plain|wide) needle$", pattern=True) == ["Plain needle", "Wide needle"]
    assert values(query="plain needle", case_sensitive=True) == []
    assert refusal(values, query="(", pattern=True).code == "invalid_request"


def test_nothing_that_binutils_finds_is_missed(warm):
    library = system_library("libz.so.1")
    ours = [(int(row["file_offset"], 16), row["value"]) for row in strings(warm, library)]
    theirs = re.findall(r"^ *(\w+) (.*)$", tool("strings", "-a", "-t", "x", library), re.MULTILINE)
    assert len(theirs) > 500
    for offset, text in theirs:
        assert any(
            0 <= int(offset, 16) - start < len(value.encode()) and text in value
            for start, value in ours
        )


@given(st.binary(max_size=60), st.binary(max_size=60), st.sampled_from(["little", "big"]))
def test_runs_decode_from_their_own_bytes_and_a_planted_one_is_found(before, after, endian):
    planted = "Planted text".encode(f"utf-16-{endian[0]}e")
    data = before + bytes(4 + len(before) % 2) + planted + bytes(2) + after
    runs = text_runs(data, 4, endian)
    assert all(data[r.offset : r.offset + r.size].decode(r.encoding) == r.text for r in runs)
    assert "Planted text" in [run.text for run in runs]


def test_names_hold_globals_and_annotations(session, program):
    session.call("annotate", path=program, target="counter", name="counter_of_calls")
    rows = session.call("list_names", path=program, query="COUNTER").normalized_result["names"]
    assert [(row["name"], row["kind"], row["origin"]) for row in rows] == [
        ("counter", "data", "symbol"),
        ("counter_of_calls", "data", "annotation"),
    ]


@pytest.mark.parametrize(
    ("operation", "query", "fields"),
    [
        ("list_procedures", "main", {"source_index", "address", "value"}),
        ("list_names", "counter", {"source_index", "address", "value"}),
        ("list_imports", "libc_start", {"source_index", "address", "value"}),
        ("list_strings", "Wide needle", {"source_index", "address", "value", "encoding"}),
    ],
)
def test_one_view_pages_every_inventory(warm, program, operation, query, fields):
    summary = warm.call(operation, path=program, query=query, detail="summary").normalized_result
    page = view(warm, summary["parent_evidence_id"], "native-inventory", fields=["value"], limit=1)
    (row,) = page["rows"]
    assert set(row) == fields and query in row["value"] and page["source_complete"]


@pytest.mark.parametrize("target", TARGETS)
def test_the_overview_agrees_with_llvm(warm, target):
    program = sample(target, "-O2")
    found = warm.call("inspect_binary", path=program).normalized_result
    kind, machine = target.split("-")
    assert (found["format"].replace("-", ""), found["machine"]) == (kind, machine)
    needed = re.findall(r"^  (\S+)$", tool("llvm-readobj", "--needed-libs", program), re.MULTILINE)
    assert sorted(found["libraries"]) == sorted(needed)
    assert found["sha256"] == tool("sha256sum", program).split()[0]
    assert found["counts"]["functions"] >= found["counts"]["named_functions"] > 60
    headers = tool("llvm-readobj", "--file-headers", program)
    if stated := re.search(r"(?:Entry|AddressOfEntryPoint): (\w+)", headers):
        origin = int(found["base"], 16) if kind == "pe" else 0
        assert int(found["entry"], 16) == (origin + int(stated[1], 16)) & ~int(machine == "arm")
    else:
        assert int(found["entry"], 16) == code_symbols(program)["main"]


def test_a_match_in_a_very_long_string_gives_an_excerpt_at_its_own_address(warm):
    filler = "é filler " * 200
    path = build(f'const char all[] = "{filler}Needle one{filler}needle two";', "gcc", "-shared")
    rows = strings(warm, path, query="needle")
    assert [(row["value"][:10], row["excerpt"]) for row in rows] == [
        ("Needle one", True),
        ("needle two", True),
    ]
    for row in rows:
        read = warm.call("read_bytes", path=path, address=row["address"]).normalized_result
        assert read["text"].startswith(row["value"])

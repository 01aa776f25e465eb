"""What was cut from a file is unknown, not absent."""

import pytest

from tests.fixtures.records import refusal
from tests.fixtures.sample import code_symbols, sample


@pytest.fixture
def cut(tmp_path):
    def first(size):
        path = tmp_path / "cut"
        path.write_bytes(sample("gcc", "-O2").read_bytes()[:size])
        return path

    return first


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("list_procedures", {}),
        ("batch_decompile", {}),
        ("call_graph", {}),
        ("analyze_function", {"procedure": "main"}),
    ],
)
def test_a_file_that_lost_all_its_code_is_damaged(warm, cut, name, arguments):
    assert refusal(warm.call, name, path=cut(1500), **arguments).code == "target_damaged"


def test_lost_functions_are_not_counted_as_none(warm, cut):
    counts = warm.call("inspect_binary", path=cut(1500)).normalized_result["counts"]
    assert counts["functions"] is None


def test_nothing_is_called_absent_from_a_file_that_was_cut(warm, cut):
    start = code_symbols(sample("gcc", "-O2"))["_start"]
    path = cut(start + 64)
    error = refusal(warm.call, "find_references", path=path, target="access denied")
    assert "not all was read" in error.message and error.details["issues"]
    for name, arguments in (("find_references", {"target": hex(start)}), ("call_graph", {})):
        coverage = warm.call(name, path=path, **arguments).normalized_result["coverage"]
        assert "cut short" in coverage["reason"]

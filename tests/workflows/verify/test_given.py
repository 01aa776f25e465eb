"""The two texts that a user hands the verifier: preconditions and replays."""

from contextlib import suppress
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from tests.fixtures.records import refusal
from unforge import UnforgeError
from unforge.workflows.verify.datatypes import CHAR
from unforge.workflows.verify.inputs.case import ARGUMENTS, Case
from unforge.workflows.verify.inputs.given import Precondition

ONE_CHAR = SimpleNamespace(parameters=[SimpleNamespace(name="c", offset=0, type=CHAR)])
WORDS = ["c", "d", "1", "0", "2.5", "'a'", '"s"', "strlen", "sizeof", "NULL", *"()[]*&!-/<?:.,;}"]


def case_with(value):
    return Case({ARGUMENTS: bytes([value, *bytes(63)])}, noise=0)


@given(st.integers(0, 127), st.integers(1, 127), st.integers(0, 127))
def test_a_precondition_computes_as_c_does(value, divisor, bound):
    precondition = Precondition(f"-c / {divisor} + c % {divisor} < {bound} && c != 7", ONE_CHAR)
    expected = -(value // divisor) + value % divisor < bound and value != 7
    assert precondition.holds(case_with(value)) == expected


@given(st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join))
def test_any_precondition_is_decided_or_refused_in_words(text):
    with suppress(UnforgeError):
        assert Precondition(text, ONE_CHAR).holds(case_with(3)) in (True, False)


@given(st.integers(0, 255), st.integers(0, 12))
def test_a_replay_reads_back_and_a_cut_one_is_refused(value, kept):
    text = case_with(value).to_text()
    assert Case.from_text(text).read(ARGUMENTS, 1) == bytes([value])
    assert refusal(Case.from_text, text[:kept]).code == "invalid_request"

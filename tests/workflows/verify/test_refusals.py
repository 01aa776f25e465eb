"""Candidates that must not run, inputs that are wrong, and what enters an ID."""
# ruff: noqa: E501 (each C function stays on one line)

import subprocess

import pytest

from tests.fixtures.build import build
from unforge import Session, UnforgeError

ORIGINAL = "int level = 4; int f(int a) { return a ^ level; } int g(int a) { return f(a) + 1; }"
RIGHT = "extern int level; int f(int a) { return a ^ level; }"


def library(*flags):
    return build(ORIGINAL, "gcc", "-O1", "-shared", "-fPIC", *flags)


@pytest.mark.parametrize(
    ("candidate", "cause", "named"),
    [
        ("int f(int a) { return a +; }", "does_not_compile", "candidate.c:1"),
        ("", "not_defined", "no function"),
        ("int other(int a) { return a; }", "not_defined", "other"),
        ("int nowhere(int); int f(int a) { return nowhere(a); }", "unresolved_symbols", "nowhere"),
        ('int f(int a) { asm("nop"); return a; }', "refused", "assembly"),
        ('int f(int a) { if (a) __asm__("nop"); return a; }', "refused", "assembly"),
        ('#define J(a, b) a##b\nJ(as, m)(".text"); int f(int a) { return a; }', "refused", "assembly"),
        ('#line 1 "/usr/include/a.h"\nint f(int a) { asm("nop"); return a; }', "refused", "assembly"),
        ("int g(int); int f(int a) { return g(a) - 1; }", None, "overflows the stack"),
        ("int f(int a) { static int calls; calls++; return a; }", "unshared_state", "calls"),
        ("int level = 5; int f(int a) { return a ^ level; }", "unshared_state", "level"),
        ("void *_Znwm(long); int f(int a) { return !_Znwm(1L << 40); }", "too_few_trials", "allocation"),
    ],
)  # fmt: skip
def test_a_bad_candidate_gets_a_reason(verify, candidate, cause, named):
    result = verify(ORIGINAL, "f", candidate, trials=50)
    assert result["verdict"] == ("unknown" if cause else "differs")
    assert result["cause"] == cause
    assert named in result["reason"] + (result["diagnostics"] or "")
    assert "/tmp" not in str(result)


def test_a_candidate_that_jumps_into_the_original_is_refused(warm):
    original = "int f(int a) { return a ^ 3; }"
    path = build(original, "gcc", "-O2", "-shared", "-fPIC", "-fcf-protection")
    (row,) = warm.call("list_procedures", path=path, query="^f$", pattern=True).normalized_result[
        "procedures"
    ]
    past_endbr = f"sub_{int(row['address'], 16) + 4:x}"
    source = f"int {past_endbr}(int); int f(int a) {{ return {past_endbr}(a); }}"
    result = warm.call("verify_function", path=path, procedure="f", source=source).normalized_result
    assert (result["verdict"], result["cause"]) == ("unknown", "refused")


def test_a_stripped_program_is_reached_by_addresses(warm):
    source = "static int n; __attribute__((noipa)) static int h(int a) { return a ^ n++; }"
    source += "int f(int a) { return h(a) ^ n; }"
    named, bare = (build(source, "gcc", "-O1", "-shared", "-fPIC", *s) for s in ((), ("-s",)))
    listed = [
        line.split() for line in subprocess.check_output(["nm", named], text=True).splitlines()
    ]
    h, n = (f"{int(row[0], 16):x}" for name in "hn" for row in listed if row[-1] == name)
    candidate = (
        f"extern int g_{n}; int sub_{h}(int); int f(int a) {{ a = sub_{h}(a); return a ^ g_{n}; }}"
    )
    verdicts = [
        warm.call(
            "verify_function", path=bare, procedure="f", source=text, trials=50
        ).normalized_result
        for text in (candidate, source)
    ]
    assert [(v["verdict"], v["cause"]) for v in verdicts] == [
        ("agrees", None),
        ("unknown", "unshared_state"),
    ]


@pytest.mark.parametrize(
    ("original", "flags", "cause", "named"),
    [
        ("float f(float a, float b) { return b + a * a; }", ("-mavx",), "unsupported_instruction", "vmulss"),
        ('float f(float a, float b) { asm volatile("syscall"); return b + a * a; }', (), "system_call", "syscall"),
    ],
)  # fmt: skip
def test_what_the_emulator_cannot_run_is_named(verify, original, flags, cause, named):
    candidate = "float f(float a, float b) { return b + a * a; }"
    result = verify(original, "f", candidate, flags=("-O2", *flags), trials=50)
    assert result["cause"] == cause and named in result["reason"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_includes_are_confined_and_nothing_of_another_file_leaks(tmp_path, home, compiler):
    (tmp_path / "given").mkdir()
    (tmp_path / "private.h").write_text("#error the private words\n")
    (tmp_path / "given" / "level.h").write_text("extern int level;\n")
    (tmp_path / "given" / "link.h").symlink_to(tmp_path / "private.h")
    with Session(home=home, include_dirs=[tmp_path / "given"], compiler=compiler) as session:

        def check(header):
            source = f'#include "{header}"\nint f(int a) {{ return a ^ level; }}'
            return session.call(
                "verify_function", path=library(), procedure="f", source=source, trials=50
            )

        first = check("level.h")
        assert first.normalized_result["verdict"] == "agrees"
        for header in (tmp_path / "private.h", "../private.h", "link.h"):
            result = check(header).normalized_result
            assert result["cause"] == "refused" and "private words" not in str(result)
        (tmp_path / "given" / "level.h").write_text("#define level 4\n")
        second = check("level.h")
    assert second.normalized_result["verdict"] == "differs"
    assert first.evidence_id != second.evidence_id


def test_the_same_seed_gives_the_same_id_anywhere(tmp_path, warm, session):
    def check(where, folder, **arguments):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "f.c").write_text(RIGHT)
        return where.call(
            "verify_function",
            path=library(),
            procedure="f",
            source_path=tmp_path / folder / "f.c",
            **arguments,
        ).evidence_id

    assert check(warm, "a") == check(session, "b") != check(session, "b", seed=1)


@pytest.mark.parametrize(
    "arguments",
    [
        {"preconditions": ["a >"]},
        {"preconditions": ["b > 0"]},
        {"cases": [{"b": 1}]},
        {"cases": [{"a": "many"}]},
        {"cases": ["not a replay"]},
        {"source": None},
    ],
)
def test_a_wrong_request_is_an_error_and_no_verdict(warm, arguments):
    with pytest.raises(UnforgeError) as raised:
        warm.call("verify_function", path=library(), procedure="f", **{"source": RIGHT} | arguments)
    assert raised.value.code == "invalid_request"


def test_a_missing_compiler_is_an_error(home):
    with (
        Session(home=home, compiler="no-such-cc") as session,
        pytest.raises(UnforgeError) as raised,
    ):
        session.call("verify_function", path=library(), procedure="f", source=RIGHT)
    assert raised.value.code == "capability_unavailable"

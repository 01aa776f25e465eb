import pytest

from tests.fixtures.build import build


@pytest.fixture(scope="session")
def verify(warm):
    """Builds `original` as a shared library, and checks a candidate for one of its functions."""

    def run(original, name, candidate=None, *, target="gcc", flags=("-O2",), **arguments):
        language = arguments.get("language", "c")
        path = build(
            original, target, "-shared", "-fPIC", *flags, language=language.replace("+", "p")
        )
        source = original if candidate is None else candidate
        evidence = warm.call(
            "verify_function",
            path=path,
            procedure=name,
            source=source,
            **{"trials": 150} | arguments,
        )
        return evidence.normalized_result

    return run

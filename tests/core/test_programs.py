import contextlib
import sys
import time

import psutil
import pytest

from unforge import UnforgeError
from unforge.core.programs import run_program


def python(script, **limits):
    return run_program([sys.executable, "-S", "-c", script], **{"seconds": 120} | limits)


def test_output_errors_and_status_come_back():
    script = "import os, sys; print(os.environ['WORD'], sys.stdin.read()); sys.exit('no')"
    ran = python(script, environment={"WORD": "yes"})
    assert (ran.status, ran.output.strip(), ran.errors.strip()) == (1, b"yes", b"no")


@pytest.mark.parametrize(
    ("script", "limits"),
    [
        ("while True: print('x' * 999)", {"output_bytes": 10_000}),
        ("import time; x = b'x' * (200 << 20); time.sleep(99)", {"memory_bytes": 100 << 20}),
    ],
)
def test_a_program_past_a_limit_is_stopped(script, limits):
    with pytest.raises(UnforgeError) as raised:
        python(script, **limits)
    assert raised.value.code == "resource_constraint"


def test_a_deadline_ends_the_children_too(tmp_path):
    with pytest.raises(UnforgeError) as raised:
        run_program(["sh", "-c", "sleep 99 & echo $! > child; wait"], seconds=2, folder=tmp_path)
    assert raised.value.code == "provider_timeout"
    child = int((tmp_path / "child").read_text())
    with contextlib.suppress(psutil.NoSuchProcess):
        for _ in range(600):
            if psutil.Process(child).status() == psutil.STATUS_ZOMBIE:
                break
            time.sleep(0.05)
        else:
            pytest.fail("the child still runs")

"""The inside of a worker process, and what a task may tell its parent while it runs."""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from importlib import import_module
from typing import IO

from unforge.core.errors import UnforgeError, as_unforge_error

_to_parent: IO[bytes] | None = None
_sending = threading.Lock()


def report_progress(message: str, done: int | None = None, total: int | None = None) -> None:
    """From a task: pass progress on to the caller. Does nothing outside a worker."""
    _send("progress", (message, done, total))


def restart_deadline(seconds: float) -> None:
    """From a task: allow `seconds` from now, so that set-up is not charged to the real work."""
    _send("deadline", seconds)


def set_fallback(salvage: Callable[[UnforgeError], object]) -> None:
    """From a task: if this worker is lost, the task's result is `salvage(why)`, not the error."""
    _send("fallback", salvage)


def write_message(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(8))
    stream.write(message)
    stream.flush()


def read_message(stream: IO[bytes]) -> bytes | None:
    header = stream.read(8)
    size = int.from_bytes(header)
    message = stream.read(size)
    return message if len(header) == 8 and len(message) == size else None


def _send(what: str, value: object) -> None:
    if _to_parent is not None:
        message = pickle.dumps((what, value), pickle.HIGHEST_PROTOCOL)
        with _sending:
            write_message(_to_parent, message)


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        import ctypes

        # The kernel does it, so it works while native code holds the interpreter lock.
        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
    else:
        threading.Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: int) -> None:
    import psutil

    while psutil.pid_exists(parent):
        time.sleep(0.2)
    os._exit(1)


def serve(parent: int, preload: list[str]) -> None:
    global _to_parent
    _die_with(parent)
    # Take the pipes off the standard streams, where a library's print would corrupt them.
    from_parent = os.fdopen(os.dup(0), "rb")
    _to_parent = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    import gc

    gc.disable()  # imports make no garbage worth finding, and looking costs a fifth of their time
    for module in preload:
        import_module(module)
    gc.freeze()
    gc.enable()
    _send("ready", None)

    while (message := read_message(from_parent)) is not None:
        try:
            _send("returned", pickle.loads(message)())
        except Exception as error:
            if os.environ.get("UNFORGE_DEBUG"):
                sys.excepthook(type(error), error, error.__traceback__)
            _send("raised", as_unforge_error(error))


if __name__ == "__main__":
    # Serve from the importable module, which is the one whose pipe the tasks will see.
    import_module("unforge.core.worker_main").serve(int(sys.argv[1]), sys.argv[2:])

"""A folder with one C file for each function."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from unforge.core.files import read_bytes, write_file
from unforge.targets.native.code.model import Procedure

_STAMP = "// Written by unforge, which leaves this file alone once it is edited ({}).\n"
_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def file_stems(procedures: Sequence[Procedure]) -> dict[int, str]:
    """A safe file name for each function of a program, distinct even where case is ignored."""
    stems = {
        each.address: re.sub(r"\W", "_", each.name, flags=re.ASCII)[:120] for each in procedures
    }
    uses = Counter(stem.lower() for stem in stems.values())
    return {
        address: stem
        if stem and uses[stem.lower()] == 1 and not _WINDOWS_DEVICES.fullmatch(stem)
        else f"{stem}@{address:x}"
        for address, stem in stems.items()
    }


def write_generated(path: Path, text: str) -> bool:
    """Write a file, unless one is there that unforge did not write or that was edited since."""
    body = text.encode()
    content = _stamp(body) + body
    if replacing := path.is_symlink() or path.exists():
        existing = read_bytes(path) if path.is_file() else b""
        first_line, _, old_body = existing.partition(b"\n")
        if existing == content:
            return True
        if first_line + b"\n" != _stamp(old_body):
            return False
    write_file(path, content, overwrite=replacing)
    return True


def _stamp(body: bytes) -> bytes:
    return _STAMP.format(hashlib.sha256(body).hexdigest()[:12]).encode()

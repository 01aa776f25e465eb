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


class GeneratedFiles:
    """Writes into a folder, but never over a file that is someone else's or was edited since."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._spared: list[str] = []

    def write(self, name: str, text: str) -> None:
        path, body = self._folder / name, text.encode()
        replacing = path.is_symlink() or path.exists()
        first_line, _, old_body = (read_bytes(path) if path.is_file() else b"").partition(b"\n")
        if replacing and first_line + b"\n" != _stamp(old_body):
            self._spared.append(name)
        elif not replacing or old_body != body:
            write_file(path, _stamp(body) + body, overwrite=replacing)

    @property
    def limitations(self) -> list[str]:
        names = ", ".join(sorted(self._spared)[:10])
        note = f"{len(self._spared)} edited or foreign files were not replaced: {names}."
        return [note] if self._spared else []


def _stamp(body: bytes) -> bytes:
    return _STAMP.format(hashlib.sha256(body).hexdigest()[:12]).encode()

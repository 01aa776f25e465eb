"""Reading tables straight from a file's headers, which needs no support for its machine."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from unforge.core.files import InputFile
from unforge.evidence.context import Context
from unforge.evidence.coverage import Coverage, coverage_given
from unforge.targets.native import formats
from unforge.targets.native.formats.companions import Headers
from unforge.targets.native.formats.elf.file import ElfFile
from unforge.targets.native.formats.pe.file import PeFile
from unforge.targets.native.image import Format, LoadOptions
from unforge.targets.native.program import INDEX_SECONDS, INDEX_WORKER, Arch


def ask_headers[T](
    context: Context, path: InputFile, arch: Arch, function: Callable[[Headers], T]
) -> T:
    """Run `function(headers)` in the index worker."""
    task = partial(_answer, path.path, formats.load_options(path.path, arch, None), function)
    answer, kind, machine, issues = context.run_in_worker(INDEX_WORKER, task, INDEX_SECONDS)
    context.draft.format, context.draft.architecture = kind, machine
    context.draft.limitations += issues
    return answer


def _answer[T](
    path: Path, options: LoadOptions, function: Callable[[Headers], T]
) -> tuple[T, Format, str, list[str]]:
    with formats.open_headers(path, options) as headers:
        formats.note_if_packed(headers)
        return function(headers), format_of(headers), headers.machine_name, headers.source.issues


def format_of(headers: Headers) -> Format:
    return (
        "elf" if isinstance(headers, ElfFile) else "pe" if isinstance(headers, PeFile) else "mach-o"
    )


def rows_as_read[T](rows: list[T], issues: list[str]) -> tuple[list[T] | None, Coverage]:
    """A table and its coverage. An empty table of a damaged file is unknown, not empty."""
    coverage = coverage_given(issues)
    if issues and not rows:
        return None, Coverage("unavailable", coverage.reason)
    return rows, coverage

"""Reading a native program's file into an Image, whatever its format."""

from pathlib import Path

from unforge.targets.native.formats.elf.file import ElfFile
from unforge.targets.native.formats.source import Damaged, Source
from unforge.targets.native.image import Image, LoadOptions


def read_image(path: Path, options: LoadOptions) -> Image:
    from unforge.targets.native.formats.elf.image import elf_image

    with path.open("rb") as stream:
        source = Source(path, stream)
        try:
            return elf_image(ElfFile(source))
        except Damaged as damage:
            raise source.damaged(str(damage)) from None


def outside_inputs(path: Path, options: LoadOptions) -> dict[str, str]:
    return {}


def debug_file(path: Path, options: LoadOptions) -> Path | None:
    with path.open("rb") as stream:
        return path if ElfFile(Source(path, stream)).section(".debug_info") else None

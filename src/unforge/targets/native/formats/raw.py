"""Firmware: bytes with no header, whose machine and load address the user gives."""

from typing import Literal

from unforge.core.errors import UnforgeError
from unforge.targets.native.formats.source import Source
from unforge.targets.native.image import CodeHint, Image, LoadOptions, Machine, Mode, Segment

_ARCHES: dict[str, tuple[Machine, Literal[32, 64], Literal["little", "big"]]] = {
    "x86_64": ("x86_64", 64, "little"),
    "x86": ("x86", 32, "little"),
    "aarch64": ("aarch64", 64, "little"),
    "arm": ("arm", 32, "little"),
    "thumb": ("arm", 32, "little"),
    "mips": ("mips", 32, "big"),
    "mipsel": ("mips", 32, "little"),
    "mips64": ("mips64", 64, "big"),
    "mips64el": ("mips64", 64, "little"),
    "ppc": ("ppc", 32, "big"),
    "ppc64": ("ppc64", 64, "big"),
    "ppc64le": ("ppc64", 64, "little"),
    "riscv32": ("riscv32", 32, "little"),
    "riscv64": ("riscv64", 64, "little"),
}
_MOST_VECTORS = 256
_RESERVED_VECTORS = (7, 8, 9, 10, 13)  # vendors keep checksums and the like here


def raw_image(source: Source, options: LoadOptions) -> Image:
    if options.arch not in _ARCHES or options.base is None:
        given = f"{options.arch!r} is no known machine" if options.arch else "no machine was given"
        raise UnforgeError(
            "invalid_request",
            f"With `base`, {source.path.name} is read as raw firmware, but {given}.",
            f"Leave `base` out for an ELF, PE or Mach-O file, or give as `arch` one of: "
            f"{', '.join(_ARCHES)}.",
        )
    (machine, bits, endian), base = _ARCHES[options.arch], options.base
    if base + source.size >= 1 << bits:
        raise UnforgeError(
            "invalid_request",
            f"{source.size:,} bytes at {base:#x} do not fit in {bits}-bit addresses.",
            "Check `base`.",
        )
    handlers, table_size = _cortex_m_vectors(source, base) if machine == "arm" else ([], 0)
    thumb = options.arch == "thumb" or bool(handlers)
    hints = [CodeHint(address, 0, "entry", thumb) for address in sorted(set(handlers or [base]))]
    modes = [Mode(base, "data")] * bool(handlers) + [Mode(base + table_size, "thumb")] * thumb
    return Image(
        format="raw",
        machine=machine,
        bits=bits,
        endian=endian,
        kind="firmware",
        base=base,
        entry=handlers[0] if handlers else None,
        segments=[Segment(base, source.size, 0, source.size, True, False, True)],
        sections=[],
        libraries=[],
        symbols=[],
        imports=[],
        fixups=[],
        code_hints=hints,
        issues=source.issues,
        modes=modes,
    )


def _cortex_m_vectors(source: Source, base: int) -> tuple[list[int], int]:
    """The handlers, reset first, and the table's size, if the file starts with such a table."""
    data = source.read(0, 4 * _MOST_VECTORS)
    words = [int.from_bytes(data[at : at + 4], "little") for at in range(0, len(data) - 3, 4)]
    handlers: list[int] = []
    count = 1
    for word in words[1:]:
        if handlers and base + 4 * count >= min(handlers):
            break
        if word & 1 and base + 8 < word < base + source.size:
            handlers.append(word - 1)
        elif not handlers or (word and count not in _RESERVED_VECTORS):
            break
        count += 1
    return (handlers, 4 * count) if handlers and words[0] % 4 == 0 else ([], 0)

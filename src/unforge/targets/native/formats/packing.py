"""Signs that what the file holds is not the code that runs."""

import math

from unforge.targets.native.formats.source import Source
from unforge.targets.native.image import Section, Segment

_PACKER_SECTIONS = {
    "UPX0": "UPX", "UPX1": "UPX", ".aspack": "ASPack", ".MPRESS1": "MPRESS", ".petite": "Petite",
    ".vmp0": "VMProtect", ".themida": "Themida", ".enigma1": "Enigma",
}  # fmt: skip
_SAMPLE_BYTES, _SAMPLES = 4096, 16
_RANDOM_LOOKING = 7.6  # bits a byte; dense Thumb code reaches about 7.1


def note_packing(
    source: Source, segments: list[Segment], sections: list[Section], *, encrypted: bool
) -> None:
    """`encrypted` is whether a header says so."""
    sign = "its header says so" if encrypted else _sign(source, segments, sections)
    if sign:
        source.note(
            f"The file is probably packed or encrypted: {sign}. Its real code, imports and"
            " strings are then hidden until it is unpacked."
        )


def _sign(source: Source, segments: list[Segment], sections: list[Section]) -> str | None:
    for section in sections:
        if packer := _PACKER_SECTIONS.get(section.name):
            return f"it has the section {section.name} that {packer} makes"
    if not sections and b"UPX!" in source.read(0, 1024) + source.read(source.size - 64, 64):
        return "it bears the mark of UPX"
    spans = [(s.address, s.size) for s in sections if s.code]
    code = [s for s in segments if s.executable and s.file_size >= _SAMPLE_BYTES]
    if code and (largest := max(code, key=lambda segment: segment.file_size)):
        inside = [span for span in spans if 0 <= span[0] - largest.address < largest.file_size]
        start, size = max(inside, key=lambda span: span[1], default=(largest.address, largest.size))
        size = min(size, largest.address + largest.file_size - start)
        first = largest.file_offset + start - largest.address
        places = range(
            first, first + size - _SAMPLE_BYTES + 1, max(_SAMPLE_BYTES, size // _SAMPLES)
        )
        entropies = sorted(_entropy(source.read(place, _SAMPLE_BYTES)) for place in places)
        if entropies and entropies[len(entropies) // 2] > _RANDOM_LOOKING:
            return "most of its code looks random"
    return None


def _entropy(data: bytes) -> float:
    shares = [count / len(data) for value in set(data) if (count := data.count(value))]
    return -sum(share * math.log2(share) for share in shares)

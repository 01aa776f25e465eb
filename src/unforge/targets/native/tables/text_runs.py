"""Runs of text in bytes that may hold anything."""

import re
import unicodedata
from collections.abc import Buffer, Iterator
from typing import Literal, NamedTuple

_ASCII = rb"\t\n\r\x1b\x20-\x7e"
_UTF8_SEQUENCE = (
    rb"\xc2[\xa0-\xbf]|[\xc3-\xdf][\x80-\xbf]|\xe0[\xa0-\xbf][\x80-\xbf]|\xed[\x80-\x9f][\x80-\xbf]"
    rb"|[\xe1-\xec\xee\xef][\x80-\xbf]{2}|\xf0[\x90-\xbf][\x80-\xbf]{2}"
)
# The high bytes of Latin, Greek, Cyrillic, Hebrew and Arabic letters. Those of most other scripts
# are ASCII codes, so any two letters of ordinary text would pass for one of their characters.
_ALPHABETS = rb"\x01-\x06"
_CJK = rb"\x30\x4e-\x9f\xac-\xd7\xff"


class Run(NamedTuple):
    offset: int
    size: int
    encoding: str
    text: str


def text_runs(
    data: Buffer, shortest: int, endian: Literal["little", "big"], wanted: str = ""
) -> list[Run]:
    """In file order. The scripts of the characters in `wanted` are also looked for as UTF-16."""
    narrow = list(_narrow_runs(data, shortest))
    ends = {run.offset + run.size for run in narrow}
    return sorted([*narrow, *_wide_runs(data, shortest, endian, wanted, ends)])


def _narrow_runs(data: Buffer, shortest: int) -> Iterator[Run]:
    # The coarse pattern runs several times faster, and most of what it finds is plain ASCII.
    coarse = re.compile(rb"[%s\xc2-\xf0][%s\x80-\xf0]{%d,}" % (_ASCII, _ASCII, shortest - 1))
    exact = re.compile(rb"(?:[%s]++|%s)++" % (_ASCII, _UTF8_SEQUENCE))
    plain = re.compile(rb"[%s]{%d,}" % (_ASCII, shortest))
    view = memoryview(data)
    for rough in coarse.finditer(view):
        if rough[0].isascii():
            yield Run(rough.start(), len(rough[0]), "ascii", rough[0].decode())
            continue
        for match in exact.finditer(view, *rough.span()):
            if len(match[0]) < shortest:
                continue
            text = match[0].decode()
            if not text.isascii() and len(text) >= shortest and _reads_as_text(text):
                yield Run(match.start(), len(match[0]), "utf-8", text)
            else:
                pieces = plain.finditer(view, *match.span())
                yield from (Run(m.start(), len(m[0]), "ascii", m[0].decode()) for m in pieces)


def _wide_runs(
    data: Buffer,
    shortest: int,
    endian: Literal["little", "big"],
    wanted: str,
    narrow_ends: set[int],
) -> Iterator[Run]:
    others = {ord(c) >> 8 for c in wanted if 0x700 <= ord(c) <= 0xFFFF}
    high = _ALPHABETS + b"".join(b"\\x%02x" % byte for byte in sorted(others))
    high += _CJK if any(byte >= 0x30 for byte in others) else b""
    latin, other = [rb"[%s\xa0-\xff]" % _ASCII, rb"\0"], [rb".", rb"[%s]" % high]
    step, encoding = (1, "utf-16le") if endian == "little" else (-1, "utf-16be")
    latin_unit = b"".join(latin[::step])
    # Each run is read at one alignment, so a match that starts on an odd byte hides nothing.
    mixed = re.compile(rb"(?:%s|%s){%d,}+" % (latin_unit, b"".join(other[::step]), shortest), re.S)
    only_ascii = re.compile(
        rb"(?:%s){%d,}+" % (b"".join([rb"[%s]" % _ASCII, rb"\0"][::step]), shortest)
    )
    view, position = memoryview(data), 0
    while match := mixed.search(view, position):
        start, end = match.span()
        if start % 2:
            position = start + 1
            if found := mixed.match(view, position):
                start, end = found.span()
            else:
                position = max(position, end - 2)
                continue
        position = end
        start += 2 * (start + 1 in narrow_ends and step == 1)  # the last letter of a narrow string
        text = bytes(view[start:end]).decode(encoding, "replace")
        terminated = bytes(view[end : end + 2]) == b"\0\0"
        asked = any(ord(c) >= 0x700 and c in text for c in wanted)
        if len(text) >= shortest and (text.isascii() or asked or (terminated and _is_prose(text))):
            yield Run(start, end - start, encoding, text)
        else:
            for piece in only_ascii.finditer(view, start, end):
                yield Run(piece.start(), len(piece[0]), encoding, piece[0].decode(encoding))


def _reads_as_text(text: str) -> bool:
    return all(c.isascii() or unicodedata.category(c) not in ("Cn", "Co") for c in text)


def _is_prose(text: str) -> bool:
    """Tables of 16-bit numbers decode as well, but mix scripts and signs as no language does."""
    foreign = [c for c in text if not c.isascii()]
    scripts = {unicodedata.name(c, "?").partition(" ")[0] for c in foreign if c.isalpha()}
    letters = sum(c.isalpha() for c in text)
    if scripts <= {"LATIN"}:
        return len(foreign) <= len(text) / 3 and letters >= len(text) / 2
    return (
        len(scripts) == 1 and all(c.isalpha() or c < "\xc0" for c in foreign) and len(set(text)) > 2
    )

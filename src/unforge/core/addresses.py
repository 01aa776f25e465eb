"""Addresses as callers write them."""

import re

from unforge.core.errors import UnforgeError

_HEX = re.compile(r"(?:0x)?([0-9a-f]{1,16})h?", re.IGNORECASE)


def address_or_none(text: str) -> int | None:
    """Text is always read as hex, with or without 0x, as disassemblers print it."""
    match = _HEX.fullmatch(text.strip())
    return int(match[1], 16) if match else None


def parse_address(text: str, argument: str = "address") -> int:
    address = address_or_none(text)
    if address is None:
        raise UnforgeError(
            "invalid_request",
            f"The {argument} {text[:80]!r} is not a hex address.",
            "Write it like 0x401000.",
        )
    return address

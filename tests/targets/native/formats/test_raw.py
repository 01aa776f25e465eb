"""Firmware with no header."""

import pytest

from tests.fixtures.build import build
from tests.fixtures.libraries import image_of
from tests.fixtures.sample import code_symbols, tool
from unforge import UnforgeError

FIRMWARE = """
void reset(void), tick(void);
__attribute__((section(".vectors"), used)) void *const vectors[16] = {
    (void *)0x20001000, reset, [15] = tick};
__attribute__((noinline)) void blink(int n) { *(volatile int *)0x40020014 = n; }
void reset(void) { for (int n = 0;; n++) blink(n); }
void tick(void) { *(volatile int *)0x20000000 += 1; }
"""


@pytest.fixture
def firmware(tmp_path):
    places = "-Wl,--section-start=.vectors=0x8000000,-Ttext=0x8000040,-ereset"
    flags = ("--target=thumbv7m-none-eabi", "-nostdlib", "-fuse-ld=lld", "-O1", places)
    linked = build(FIRMWARE, "clang", *flags)
    tool("llvm-objcopy", "-Obinary", "-j.vectors", "-j.text", linked, tmp_path / "flash.bin")
    return tmp_path / "flash.bin", {name: at & ~1 for name, at in code_symbols(linked).items()}


@pytest.mark.parametrize("arch", ["thumb", "Cortex-M", "arm"])
def test_the_vector_table_leads_to_every_function(warm, firmware, arch):
    path, at = firmware
    assert image_of(path, arch, 0x8000000).entry == at["reset"]
    found = warm.call("list_procedures", path=path, arch=arch, base="0x8000000").normalized_result
    assert {(row["address"], row["thumb"]) for row in found["procedures"]} == {
        (hex(at[name]), True) for name in ("reset", "tick", "blink")
    }


@pytest.mark.parametrize(
    ("arch", "base", "remedy"),
    [
        (None, None, "`arch` and `base`"),
        ("thumb", None, "`base`"),
        (None, 0, "mipsel"),
        ("z80", 0, "mipsel"),
        ("thumb", 2**32 - 8, "`base`"),
    ],
)
def test_missing_or_wrong_options_say_what_to_give(firmware, arch, base, remedy):
    with pytest.raises(UnforgeError) as raised:
        image_of(firmware[0], arch, base)
    assert remedy in raised.value.remediation

"""Runs snippets of code in Unicorn and on a real CPU or QEMU, and compares every register."""

import math
import platform
import random
import re
import shutil
import struct
import subprocess
import tempfile
import zlib
from functools import cache
from pathlib import Path

import unicorn
from elftools.elf.elffile import ELFFile

from unforge.workflows.verify.emulation.cpu import Cpu

# A record is the snippet's page, then general registers, flags, float registers and memory.
RECORD_AT, CODE_BYTES = 0x500FC0, 64
GENERAL, FLAGS, FLOATS, MEMORY, RECORD_BYTES = 64, 320, 384, 1024, 2048
POINTER = RECORD_AT + MEMORY + 512
STATES = 12

_X86 = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"]
_UNDEFINED_FLAGS = {
    r"i?div|fn?stsw": 0xFFF,
    r"i?mul": 0xD4,
    r"bs[fr]": 0x895,
    r"[lt]zcnt|bt[src]?": 0x894,
    r"s[ah][lr]d?|r[oc][lr]": 0x801,
    r"andn|bls.*|bzhi": 0x04,
    r"bextr": 0x84,
    r"fu?comp?i": 0x880,  # defined as cleared, which QEMU omits; no compiler reads them
}


def _x86_source(wide: bool) -> str:
    names = [("r" if wide else "e") + name for name in _X86] + [
        f"r{n}" for n in range(8, 16) if wide
    ]
    sp, pushf, popf = names[4], "pushf" + "dq"[wide], "popf" + "dq"[wide]
    slots = [(name, f"[{RECORD_AT + GENERAL + 8 * n}]") for n, name in enumerate(names)]
    call = {
        True: "mov eax, {0}; mov edi, {0}; mov esi, {1}; mov edx, {2}; syscall",
        False: "mov eax, 3 + {0}; mov ebx, {0}; mov ecx, {1}; mov edx, {2}; int 0x80",
    }[wide]
    return f""".intel_syntax noprefix
_start: {call.format(0, RECORD_AT, RECORD_BYTES)}; test eax, eax; jz stop
enter: fxrstor [{RECORD_AT + FLOATS}]; mov {sp}, {RECORD_AT + FLAGS}; {popf}
    {"; ".join(f"mov {name}, {slot}" for name, slot in slots)}; jmp code
back: {"; ".join(f"mov {slot}, {name}" for name, slot in slots)}
    mov {sp}, {RECORD_AT + FLAGS + (8 if wide else 4)}; {pushf}; fxsave [{RECORD_AT + FLOATS}]
leave: {call.format(1, RECORD_AT, RECORD_BYTES)}; jmp _start
stop: ud2
"""


def _aarch64_source() -> str:
    def each(verb: str) -> str:
        general = [f"{verb} x{n}, [x28, {GENERAL + 8 * n}]" for n in range(31) if n != 28]
        return "; ".join(general + [f"{verb} q{n}, [x28, {FLOATS + 16 * n}]" for n in range(32)])

    call = f"mov x0, {{0}}; ldr x1, ={RECORD_AT}; mov x2, {RECORD_BYTES}; mov x8, 63 + {{0}}; svc 0"
    return f"""_start: {call.format(0)}; cbz x0, stop
enter: ldr x28, ={RECORD_AT}; ldr x0, [x28, {FLAGS}]; msr nzcv, x0; add x0, x28, {MEMORY + 512}
    mov sp, x0; {each("ldr")}; b code
back: {each("str")}; mrs x0, nzcv; str x0, [x28, {FLAGS}]
leave: {call.format(1)}; b _start
stop: udf 0
"""


def _arm_source(thumb: bool) -> str:
    def each(verb: str) -> str:
        general = [f"{verb} r{n}, [lr, #{GENERAL + 8 * n}]" for n in range(14)]
        return "; ".join(general + [f"v{verb} d{n}, [lr, #{FLOATS + 8 * n}]" for n in range(32)])

    call = (
        f"mov r0, #{{0}}; ldr r1, ={RECORD_AT}; mov r2, #{RECORD_BYTES}; mov r7, #3 + {{0}}; svc 0"
    )
    return f""".fpu neon
_start: {call.format(0)}; cmp r0, #0; beq stop
enter: ldr lr, ={RECORD_AT}; ldr r0, [lr, #{FLAGS}]; msr APSR_nzcvqg, r0; vmsr fpscr, r0
    {each("ldr")}; ldr pc, ={RECORD_AT + thumb}
back: ldr lr, ={RECORD_AT}; {each("str")}; mrs r0, apsr; str r0, [lr, #{FLAGS}]
    vmrs r0, fpscr; and r0, r0, #0xf0000000; str r0, [lr, #{FLAGS + 4}]
leave: {call.format(1)}; b _start
stop: udf 0
"""


TRIPLES = {
    "x86_64": "x86_64-linux-gnu",
    "x86": "i686-linux-gnu",
    "aarch64": "aarch64-linux-gnu",
    "arm": "armv7-linux-gnueabihf",
    "thumb": "armv7-linux-gnueabihf",
}
_QEMU = {"x86_64": "x86_64", "x86": "i386", "aarch64": "aarch64", "arm": "arm", "thumb": "arm"}


class Rig:
    def __init__(self, mode: str, folder: Path) -> None:
        self.mode, self._program = mode, folder / f"rig-{mode}"
        self.is_x86 = mode.startswith("x86")
        source = _x86_source(mode == "x86_64") if self.is_x86 else _arm_source(mode == "thumb")
        source = _aarch64_source() if mode == "aarch64" else source
        source = source.replace("enter:", "first:").replace("leave:", "last:")
        source += f'.globl _start\n.section .record, "awx"\ncode: .space {RECORD_BYTES}\n'
        link = ["-nostdlib", "-static", "-fuse-ld=lld", "-Wl,--section-start=.text=0x401000"]
        link.append(f"-Wl,--section-start=.record={RECORD_AT:#x}")
        command = ["clang", "-target", TRIPLES[mode], "-x", "assembler", "-", *link]
        subprocess.run([*command, "-o", self._program], input=source.encode(), check=True)
        self._uc = Cpu("arm" if mode == "thumb" else mode).uc
        self._uc.mem_map(0x400000, 0x102000)
        with self._program.open("rb") as stream:
            elf = ELFFile(stream)
            text = elf.get_section_by_name(".text")
            self._uc.mem_write(text["sh_addr"], text.data())
            self._at = {
                s.name: s["st_value"] for s in elf.get_section_by_name(".symtab").iter_symbols()
            }
        self._uc.ctl_set_exits([self._at["last"]])
        self._finished = False
        self._uc.hook_add(
            unicorn.UC_HOOK_CODE, self._finish, begin=self._at["back"], end=self._at["back"]
        )
        self._clean = self._uc.context_save()
        native = platform.machine() == mode or (mode == "x86" and self._runs_natively())
        # Without keys, as in Unicorn, the instructions that sign a return address do nothing.
        model = "max,pauth=off" if mode == "aarch64" else "max"
        self.runner = [] if native else [f"qemu-{_QEMU[mode]}", "-cpu", model]
        if self.runner and not shutil.which(self.runner[0]):
            raise FileNotFoundError(self.runner[0])

    def _runs_natively(self) -> bool:
        try:
            return subprocess.run([self._program], input=b"", check=False).returncode == -4
        except OSError:
            return False

    def _finish(self, *_: object) -> None:
        self._finished = True

    def _page(self, snippet: bytes) -> bytes:
        """The snippet, and a jump back into the rig."""
        end, back = RECORD_AT + len(snippet), self._at["back"]
        if self.is_x86:
            jump = b"\xe9" + struct.pack("<i", back - end - 5)
        elif self.mode == "thumb":
            jump = (
                b"\x00\xbf" * (end // 2 % 2) + bytes.fromhex("dff800f0") + struct.pack("<I", back)
            )
        elif self.mode == "arm":
            jump = struct.pack("<II", 0xE51FF004, back)
        else:
            jump = struct.pack("<I", 0x14000000 | (back - end) >> 2 & 0x3FFFFFF)
        return (snippet + jump).ljust(CODE_BYTES, b"\0")

    def _emulated(self, record: bytes, new_code: bool) -> bytes | None:
        uc, self._finished = self._uc, False
        uc.context_restore(self._clean)
        uc.mem_write(RECORD_AT + CODE_BYTES, record[CODE_BYTES:])
        if new_code:
            uc.mem_write(RECORD_AT, record[:CODE_BYTES])
            uc.ctl_remove_cache(RECORD_AT, RECORD_AT + CODE_BYTES)
        try:
            uc.emu_start(self._at["first"], 0, 0, 5000)
        except unicorn.UcError:
            return None
        return bytes(uc.mem_read(RECORD_AT, RECORD_BYTES)) if self._finished else None

    def _real(self, records: list[bytes]) -> list[bytes | None]:
        results: list[bytes | None] = []
        while len(results) < len(records):  # a snippet that faults ends the rig, so start it again
            with tempfile.TemporaryFile() as given:
                given.write(b"".join(records[len(results) :][:2000]))
                given.seek(0)
                wanted = min(2000, len(records) - len(results))
                command = [*self.runner, self._program]
                output = subprocess.run(
                    command, stdin=given, capture_output=True, timeout=300
                ).stdout
            results += [
                output[at : at + RECORD_BYTES] for at in range(0, len(output), RECORD_BYTES)
            ]
            results += [None] * (len(output) < wanted * RECORD_BYTES)
        return results

    def check(self, samples: list[tuple[str, bytes, bool]]) -> list[bool | None]:
        """For each key, snippet and whether it uses memory: do they agree? None if it never ran."""
        runs = []
        for index, (key, snippet, pointers) in enumerate(samples):
            for number in range(STATES):
                record = self._page(snippet) + _state(
                    self.mode, (zlib.crc32(snippet) + number) % 96, pointers
                )
                if emulated := self._emulated(record, number == 0):
                    runs.append((index, key, record, emulated))
        verdicts: list[bool | None] = [None] * len(samples)
        for (index, key, _, emulated), real in zip(
            runs, self._real([run[2] for run in runs]), strict=True
        ):
            if real is None and "div" not in key:
                continue  # an encoding that capstone accepts and the CPU does not
            same = real is not None and self._same(key, emulated, real)
            verdicts[index] = same and verdicts[index] is not False
        return verdicts

    def _same(self, key: str, emulated: bytes, real: bytes) -> bool:
        one, other = (self._defined(key, bytearray(record)) for record in (emulated, real))
        if one == other or not re.search(r"^v?f|[sp][sd]$|\.f\d\d", key):
            return one == other
        for size, code in ((8, "<d"), (4, "<f")):  # a NaN's sign and payload are not compared
            for at in range(FLOATS, RECORD_BYTES, size):
                if all(math.isnan(struct.unpack_from(code, data, at)[0]) for data in (one, other)):
                    one[at : at + size] = other[at : at + size]
        return one == other

    def _defined(self, key: str, record: bytearray) -> bytearray:
        """Without what the manuals leave undefined, or no compiled code reads."""
        flags = struct.unpack_from("<I", record, FLAGS)[0] & (0xCC5 if self.is_x86 else 0xF80F0000)
        if self.is_x86:
            flags &= ~next((m for p, m in _UNDEFINED_FLAGS.items() if re.fullmatch(p, key)), 0)
            if key in ("bsf", "bsr") and flags & 0x40:
                record[GENERAL:FLAGS] = bytes(FLAGS - GENERAL)
            status, tags = struct.unpack_from("<HB", record, FLOATS + 2)
            compares = re.fullmatch(r"f[iu]?comp*|ftst|fxam", key)
            record[FLOATS + 2 : FLOATS + 32] = struct.pack(
                "<HB27x", status & (0x7D00 if compares else 0x3800), tags
            )
            for n in range(8):
                at = FLOATS + 32 + 16 * n
                empty = not tags >> ((status >> 11) + n) % 8 & 1
                is_nan = record[at + 7] & 0x40 and record[at + 8 : at + 10] in (
                    b"\xff\x7f",
                    b"\xff\xff",
                )
                record[at : at + 16] = (
                    bytes(16) if empty else b"N" * 16 if is_nan else record[at : at + 10] + bytes(6)
                )
            record[FLOATS + 416 : FLOATS + 512] = bytes(96)
        struct.pack_into("<I", record, FLAGS, flags)
        return record


@cache
def _state(mode: str, number: int, pointers: bool) -> bytes:
    from unforge.workflows.verify.datatypes import DOUBLE, EXTENDED, FLOAT

    chance = random.Random(number)

    def integer() -> int:
        options = (
            chance.randrange(70),
            -chance.randrange(5),
            chance.getrandbits(64),
            chance.getrandbits(31),
        )
        return (
            chance.choice(
                (*options, 0, (1 << chance.choice((7, 15, 31, 63))) - chance.randrange(2))
            )
            % 2**64
        )

    def real() -> float:
        options = (chance.randrange(-9, 9) / 2, chance.uniform(-1, 1), chance.uniform(-1e10, 1e10))
        return chance.choice((*options, *options, chance.choice((0.0, -0.0, math.inf, math.nan))))

    def lanes(size: int) -> bytes:
        if number % 3 == 2:
            return b"".join(
                struct.pack("<Q", chance.choice((integer(), chance.getrandbits(64))))
                for _ in range(size // 8)
            )
        type_ = (FLOAT, DOUBLE)[number % 3]
        return b"".join(type_.encode(real()) for _ in range(size // type_.size))

    general = [integer() for _ in range(32)]
    x86 = mode.startswith("x86")
    general[4 if x86 else 13] = POINTER
    if x86 and number % 2:
        general[2] = 0  # so that a division fits
    if pointers:
        general[3] = POINTER
        if x86:
            general[1], general[6], general[7] = chance.randrange(9), POINTER - 128, POINTER + 128
    flags = chance.getrandbits(32) & (0x8C5 if x86 else 0xF0000000)
    floats = lanes(MEMORY - FLOATS)
    if x86:
        stack = b"".join(EXTENDED.encode(real()) for _ in range(8))
        floats = struct.pack("<HHB19xII", 0x37F, 4 << 11, 0xF0, 0x1F80, 0) + stack + floats[160:]
    return struct.pack("<32QQ56x", *general, flags) + floats + lanes(RECORD_BYTES - MEMORY)

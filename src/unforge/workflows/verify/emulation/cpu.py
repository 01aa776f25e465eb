"""One Unicorn instance, with quick ways to load and read the registers that carry a call."""

import ctypes
import struct
from typing import Any

import unicorn
from unicorn import arm64_const, arm_const, x86_const
from unicorn.unicorn_py3.unicorn import uclib

from unforge.workflows.verify.abi import REGISTERS, RESULT_BYTES, RESULT_FLOATS, RESULT_X87

_TRANSLATION_BYTES = 8 << 20
_KINDS = {
    "x86_64": (unicorn.UC_ARCH_X86, unicorn.UC_MODE_64, x86_const.UC_CPU_X86_HASWELL),
    "x86": (unicorn.UC_ARCH_X86, unicorn.UC_MODE_32, x86_const.UC_CPU_X86_HASWELL),
    "aarch64": (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM, arm64_const.UC_CPU_ARM64_MAX),
    "arm": (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM, arm_const.UC_CPU_ARM_MAX),
}
_CONSTANTS = {
    "x86_64": (x86_const, "UC_X86_REG_"),
    "x86": (x86_const, "UC_X86_REG_"),
    "aarch64": (arm64_const, "UC_ARM64_REG_"),
    "arm": (arm_const, "UC_ARM_REG_"),
}
_SCRATCH = {
    "x86_64": ["rax", "rbx", "rbp", *(f"r{n}" for n in range(10, 16))]
    + [f"xmm{n}" for n in range(8, 16)],
    "x86": ["eax", "ebx", "ebp", "esi", "edi", *(f"xmm{n}" for n in range(8))],
    "aarch64": [f"x{n}" for n in range(9, 30)] + [f"q{n}" for n in range(8, 32)],
    "arm": [f"r{n}" for n in range(4, 13)] + [f"d{n}" for n in range(8, 32)],
}
_POINTERS = {"x86_64": ("rip", "rsp"), "x86": ("eip", "esp")}


class Batch:
    """Registers that move to and from places in one buffer in a single call.

    Unicorn's own Python methods take longer over a dozen registers than a trial takes to run.
    """

    def __init__(self, cpu: "Cpu", places: list[tuple[str, int]], size: int) -> None:
        self._buffer = ctypes.create_string_buffer(size)
        base, count = ctypes.addressof(self._buffer), len(places)
        numbers = (ctypes.c_int * count)(*(cpu.number(name) for name, _ in places))
        pointers = (ctypes.c_void_p * count)(*(base + offset for _, offset in places))
        self._arguments = (cpu.uc._uch, numbers, pointers, count)

    def read(self) -> bytes:
        uclib.uc_reg_read_batch(*self._arguments)
        return self._buffer.raw

    def write(self, data: bytes) -> None:
        self._buffer.raw = data
        uclib.uc_reg_write_batch(*self._arguments)


class Cpu:
    def __init__(self, machine: str) -> None:
        self.machine = machine
        architecture, mode, model = _KINDS[machine]
        self.uc: Any = unicorn.Uc(architecture, mode)
        self.uc.ctl_set_cpu_model(model)
        self.uc.ctl_set_tcg_buffer_size(_TRANSLATION_BYTES)
        self.uc.ctl_exits_enabled(True)  # else each run translates its last block anew
        self.pc, self.sp = (self.number(name) for name in _POINTERS.get(machine, ("pc", "sp")))
        self._switch_floats_on()
        used = REGISTERS[machine]
        places = [(name, n * used.word) for n, name in enumerate(used.integers)]
        places += [
            (name, used.floats_at + n * used.float_size) for n, name in enumerate(used.floats)
        ]
        self.arguments = Batch(self, places, used.stack_at)
        self.scratch = Batch(self, [(name, 0) for name in _SCRATCH[machine]], 16)
        places = [(name, n * used.word) for n, name in enumerate(used.results)]
        self.integer_results = Batch(self, places, RESULT_BYTES)
        floats = used.floats[: 2 if machine == "x86_64" else 4]
        places = places + [
            (name, RESULT_FLOATS + n * used.float_size) for n, name in enumerate(floats)
        ]
        self.float_results = Batch(self, places, RESULT_BYTES)
        if machine in _POINTERS:
            places = [*places, ("st0", RESULT_X87), ("fpsw", RESULT_X87 + 12)]
        self.results = Batch(self, places, RESULT_BYTES)

    def number(self, name: str) -> int:
        constants, prefix = _CONSTANTS[self.machine]
        return int(getattr(constants, prefix + name.upper()))

    def get(self, name: str) -> int:
        return int(self.uc.reg_read(self.number(name)))

    def set(self, name: str, value: object) -> None:
        self.uc.reg_write(self.number(name), value)

    def push_x87(self, extended: bytes) -> None:
        status = self.get("fpsw")
        top = ((status >> 11) - 1) & 7
        self.set("fpsw", status & ~0x3800 | top << 11)
        self.set(f"fp{top}", struct.unpack_from("<QH", extended))
        self.set("fptag", self.get("fptag") & ~(3 << 2 * top))

    def _switch_floats_on(self) -> None:
        if self.machine in _POINTERS:
            self.set("fpcw", 0x37F)
            self.set("fptag", 0xFFFF)
            self.set("mxcsr", 0x1F80)
            self.set("cr4", self.get("cr4") | 0x600)
        elif self.machine == "aarch64":
            self.set("cpacr_el1", 3 << 20)
        else:
            self.set("c1_c0_2", 0xF << 20)
            self.set("fpexc", 1 << 30)

    def set_thread_pointer(self, address: int, descriptors: int) -> None:
        """`descriptors` is a free page, which x86 needs for its segments."""
        if self.machine == "x86_64":
            self.set("fs_base", address)
            self.set("gs_base", address)
        elif self.machine == "x86":
            self.uc.mem_map(descriptors, 0x1000, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
            self.uc.mem_write(descriptors + 8, _data_segment(0) + _data_segment(address))
            self.set("gdtr", (0, descriptors, 23, 0))
            for name, selector in (("ss", 8), ("fs", 16), ("gs", 16)):
                self.set(name, selector)
        else:
            self.set("tpidr_el0" if self.machine == "aarch64" else "c13_c0_3", address)


def _data_segment(base: int) -> bytes:
    return struct.pack(
        "<HHBBBB", 0xFFFF, base & 0xFFFF, (base >> 16) & 0xFF, 0x93, 0xCF, base >> 24
    )


def x87_depth(results: bytes) -> int:
    """How many values the x87 stack holds, from what `Cpu.results` read."""
    return -(results[RESULT_X87 + 13] >> 3) & 7

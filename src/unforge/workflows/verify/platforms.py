"""The nine targets, and what sets them apart."""

from dataclasses import dataclass
from typing import Literal

from unforge.targets.native.image import Image
from unforge.workflows.verify.model import Undecided

type System = Literal["linux", "windows", "macos"]

_SYSTEMS: dict[str, System] = {"elf": "linux", "pe": "windows", "mach-o": "macos", "raw": "linux"}

# A candidate is always compiled to an ELF object with DWARF, so that one linker and one reader of
# types serve every target. The rest of the triple gives it the platform's ABI.
_TRIPLES = {
    ("x86_64", "linux"): "x86_64-linux-gnu",
    ("x86", "linux"): "i686-linux-gnu",
    ("aarch64", "linux"): "aarch64-linux-gnu",
    ("arm", "linux"): "armv7-linux-gnueabihf",
    ("x86_64", "windows"): "x86_64-w64-windows-gnu-elf",
    ("x86", "windows"): "i686-w64-windows-gnu-elf",
    ("aarch64", "windows"): "aarch64-w64-windows-gnu-elf",
    ("x86_64", "macos"): "x86_64-apple-macos13-elf",
    ("aarch64", "macos"): "arm64-apple-macos13-elf",
}


@dataclass(frozen=True)
class Platform:
    machine: str
    system: System
    soft_float: bool = False  # ARM code that passes floats in integer registers

    @classmethod
    def of(cls, image: Image, header: bytes) -> "Platform":
        system = _SYSTEMS[image.format]
        if (image.machine, system) not in _TRIPLES or image.endian != "little":
            raise Undecided(
                "unsupported_target",
                f"{image.endian}-endian {image.machine} code in {image.format} cannot be run.",
            )
        if image.kind == "object":
            raise Undecided("unsupported_target", "An object file must be linked before it runs.")
        ef_arm_abi_float_hard = 0x400
        hard = (
            image.format == "elf"
            and int.from_bytes(header[36:40], "little") & ef_arm_abi_float_hard
        )
        return cls(image.machine, system, image.machine == "arm" and not hard)

    @property
    def word(self) -> int:
        return 8 if self.machine in ("x86_64", "aarch64") else 4

    @property
    def long(self) -> int:
        return 4 if self.system == "windows" else self.word

    @property
    def is_x86(self) -> bool:
        return self.machine in ("x86", "x86_64")

    @property
    def clang_triple(self) -> str:
        triple = _TRIPLES[self.machine, self.system]
        return triple.removesuffix("hf") if self.soft_float else triple

    @property
    def zig_target(self) -> str:
        abi = "-gnu" if self.system != "macos" else ""
        if self.machine == "arm":
            abi += "eabi" if self.soft_float else "eabihf"
        return f"{self.machine}-{self.system}{abi}"

    @property
    def callers_may_extend(self) -> bool:
        """Whether code may count on a char or short argument being extended to 32 bits."""
        if self.machine == "aarch64":
            return self.system == "macos"
        return (self.machine, self.system) != ("x86_64", "windows")

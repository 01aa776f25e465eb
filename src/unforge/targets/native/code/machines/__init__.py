"""What each machine's instructions do to control and to addresses."""

from functools import cache

from unforge.targets.native.code.machines.dialect import Dialect
from unforge.targets.native.image import Machine


@cache
def dialect_for(machine: Machine, endian: str, thumb: bool = False) -> Dialect:
    big = endian == "big"
    if machine in ("x86", "x86_64"):
        from unforge.targets.native.code.machines.x86 import X86

        return X86(64 if machine == "x86_64" else 32)
    if machine == "aarch64":
        from unforge.targets.native.code.machines.aarch64 import AArch64

        return AArch64()
    if machine == "arm":
        from unforge.targets.native.code.machines.arm import Arm

        return Arm(thumb, big)
    from unforge.targets.native.code.machines import others

    wide = machine.endswith("64")
    if machine.startswith("riscv"):
        return others.RiscV(wide)
    return others.Mips(wide, big) if machine.startswith("mips") else others.PowerPC(wide, big)

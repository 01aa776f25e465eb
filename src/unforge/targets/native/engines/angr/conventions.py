"""Calling conventions: angr's own where they are right, and ours where it has none."""

import copy
from typing import Any

from angr import calling_conventions as cc
from angr.sim_type import SimTypeFloat, TypeRef

from unforge.targets.native.engines.angr.space import AddressSpace

_X86_KEYWORDS = {
    "__stdcall": cc.SimCCStdcall,
    "__fastcall": cc.SimCCMicrosoftFastcall,
    "__thiscall": cc.SimCCMicrosoftThiscall,
}


class HardFloatArm(cc.SimCCARMHF):  # type: ignore[misc]
    """AAPCS with VFP registers (section 6.1.2). angr's class puts doubles in core registers."""

    def arg_locs(self, prototype: Any) -> list[Any]:
        prototype = prototype.with_arch(self.arch)
        session = self.arg_session(prototype.returnty)
        free = list(range(0 if prototype.variadic else 16))
        places = []
        for kind in prototype.args:
            kind = kind.type if isinstance(kind, TypeRef) else kind
            words = kind.size // 32 if isinstance(kind, SimTypeFloat) else 0
            fitting = [s for s in free if words == 1 or (words and not s % 2 and s + 1 in free)]
            if fitting:
                first = fitting[0]
                free = [s for s in free if not first <= s < first + words]
                name = f"s{first}" if words == 1 else f"d{first // 2}"
                places.append(cc.SimRegArg(name, words * 4, is_fp=True))
            else:
                places.append(cc.SimCCARM.next_arg(self, session, kind))
        return places

    def return_val(self, ty: Any, perspective_returned: bool = False) -> Any:
        if isinstance(ty, SimTypeFloat):
            size = ty.with_arch(self.arch).size // 8
            return cc.SimRegArg("s0" if size == 4 else "d0", size, is_fp=True)
        return super().return_val(ty, perspective_returned)


class AppleVariadic(cc.SimCCAArch64):  # type: ignore[misc]
    """On Apple's arm64, what follows the named arguments goes on the stack."""

    named = 0

    def arg_locs(self, prototype: Any) -> list[Any]:
        prototype = prototype.with_arch(self.arch)
        session = self.arg_session(prototype.returnty)
        named = [self.next_arg(session, kind) for kind in prototype.args[: self.named]]
        rest = prototype.args[self.named :]
        return named + [cc.SimStackArg(8 * i, kind.size // 8) for i, kind in enumerate(rest)]


class WindowsArm64Variadic(cc.SimCCAArch64):  # type: ignore[misc]
    """Windows passes the floats of a variadic call in integer registers."""

    FP_ARG_REGS = cc.SimCCAArch64.ARG_REGS

    def next_arg(self, session: Any, arg_type: Any) -> Any:
        session.fp_iter = session.int_iter
        return super().next_arg(session, arg_type)


class X86Registers(cc.SimCCCdecl):  # type: ignore[misc]
    """What compilers choose for a function that only they call: some words go in registers."""

    def __init__(self, arch: Any, registers: list[str], pops: bool) -> None:
        super().__init__(arch)
        self.ARG_REGS, self.CALLEE_CLEANUP = registers, pops

    def next_arg(self, session: Any, arg_type: Any) -> Any:
        fits = not isinstance(arg_type, SimTypeFloat) and arg_type.size <= 32
        if fits and (register := next(session.int_iter, None)):
            return register.refine(arg_type.size // 8, arch=self.arch)
        return super().next_arg(session, arg_type)


def x86_registers(used: dict[str, int]) -> list[str]:
    """gcc's order is eax, edx, ecx. clang's and Microsoft's is ecx, edx."""
    order = ["eax", "edx", "ecx"] if "eax" in used else ["ecx", "edx"]
    return order[: max((i + 1 for i, name in enumerate(order) if name in used), default=0)]


def convention(space: AddressSpace, prototype: Any = None, keyword: str | None = None) -> Any:
    """The platform's convention for this prototype, or the one that `keyword` names on x86."""
    image = space.program.image
    if image.machine == "x86" and keyword in _X86_KEYWORDS:
        return _X86_KEYWORDS[keyword](space.arch)
    if image.machine == "arm":
        return HardFloatArm(space.arch)
    if image.machine == "aarch64" and prototype is not None and prototype.variadic:
        if image.format == "mach-o":
            apple = AppleVariadic(space.arch)
            apple.named = len(prototype.args)
            return apple
        if image.format == "pe":
            return WindowsArm64Variadic(space.arch)
    platform = "Win32" if image.format == "pe" else "Linux"
    return cc.default_cc(space.arch.name, platform)(space.arch)


def for_tail_call(called: Any) -> Any:
    """A jump pushes no return address, so stack arguments lie one word further than angr looks."""
    shifted = copy.copy(called)
    shifted.STACKARG_SP_DIFF = called.STACKARG_SP_DIFF * 2
    return shifted

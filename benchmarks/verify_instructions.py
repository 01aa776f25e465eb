"""Checks the instructions that the verifier trusts against a real CPU or QEMU.

With --rewrite it looks for every instruction that capstone knows, and lists those that pass.
"""

import argparse
import random
import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import capstone

from benchmarks.instruction_rig import TRIPLES, Rig
from unforge.workflows.verify.emulation import trust

_SHAPES_EACH = {"x86_64": 8, "x86": 6, "aarch64": 4, "arm": 2, "thumb": 2}
_CONDITIONS = "eq ne hs lo mi pl vs vc hi ls ge lt gt le"
_X86_CONDITIONS = "o no b ae e ne be a s ns p np l ge le g"

# What enumeration cannot make: jumps with a sane target, and rare spellings. The first word that
# follows a "|", or else the first of all, is the instruction under test.
_X86_WRITTEN = [f"j{c} 1f; not eax; 1:" for c in (*_X86_CONDITIONS.split(), "mp", "ecxz")]
_X86_WRITTEN += ["call 1f; 1: pop Rax", "call 1f; jmp 2f; 1: | ret; 2:", "mov Rbp, Rsp; | leave"]
_X86_WRITTEN += [
    "call 1f; jmp 2f; 1: | rep ret; 2:",
    "endbr64",
    "endbr32",
    "pause",
    "mfence",
    "sfence",
]
_X86_WRITTEN += [
    "lfence",
    "fcompp; | fnstsw ax; and eax, 0x4500",
    "fnstcw [Rbx]",
    "push Rax",
    "pop Rax",
]
_X86_WRITTEN += ["mov word ptr [Rbx], 0xf7f; | fldcw [Rbx]; fistp dword ptr [Rbx]", "wait", "cld"]
_X86_WRITTEN += ["and ecx, 7; inc ecx; 1: add eax, eax; | loop 1b"]
_X86_WRITTEN += ["fstp tbyte ptr [Rbx]; | fld tbyte ptr [Rbx]"]
_X86_WRITTEN += [f"pack{kind} xmm0, xmm1" for kind in ("sswb", "ssdw", "uswb", "usdw")] + ["stc"]
_ARM_WRITTEN = [
    "b 1f; mvn r0, r0; 1:",
    "bl 1f; mvn r0, r0; 1: mov r0, lr",
    "nop",
    "dmb ish",
    "clz r0, r1",
]
_ARM_WRITTEN += [f"b{c} 1f; mvn r0, r0; 1:" for c in _CONDITIONS.split()]
_ARM_WRITTEN += [
    "push {r0, r1, r8}",
    "pop {r0, r1, r8}",
    "vpush {d8, d9}",
    "vpop {d8, d9}",
    "pld [r3]",
]
_ARM_WRITTEN += ["vcmp.f32 s0, s1; | vmrs APSR_nzcv, fpscr", "mrc p15, 0, r0, c13, c0, 3", "clrex"]
_ARM_WRITTEN += [f"{op} r0, r1" for op in ("rev", "rev16", "revsh", "rbit", "rrx")]
_ARM_WRITTEN += [
    "ldrex r0, [r3]; | strex r0, r1, [r3]",
    "ldrex r0, [r3]",
    "ldm r3, {r0, r1}",
    "stm r3!, {r0, r1}",
]
_ARM_WRITTEN += [f"{op} r3, {{r0, r1}}" for op in ("ldmdb", "stmdb")] + [
    "vldmia r3, {d0, d1}",
    "vstmia r3, {d0, d1}",
]
_ARM_WRITTEN += [f"vcmp{e}.f{n} {r}0, #0" for e in ("", "e") for n, r in ((32, "s"), (64, "d"))]
_ARM_WRITTEN += [f"{op} r0, r1, #3, #7" for op in ("ubfx", "sbfx", "bfi")] + ["bfc r0, #3, #7"]
_ARM_WRITTEN += [f"{op} r0, r1" for op in ("mvn", "mvns", "tst", "teq", "cmn", "uxtb", "uxth")]
_ARM_WRITTEN += [f"{op} r0, r1, r2" for op in ("mul", "qadd", "qsub", "uxtab", "uxtah", "sxtab")]
_ARM_WRITTEN += [f"{op} r0, r1, r2" for op in ("pkhtb", "pkhbt", "sxtah", "smulbb", "smmul")]
_ARM_WRITTEN += [
    f"v{op}.f{n} {r}0, {r}1"
    for op in ("neg", "abs", "sqrt", "mov")
    for n, r in ((32, "s"), (64, "d"))
]
_ARM_WRITTEN += [f"vcvt.{t}32.f64 s0, d1" for t in "suf"] + [
    f"vcvt.f64.{t}32 d0, s2" for t in "suf"
]
_ARM_WRITTEN += [f"vcvt.{t}32.f32 s0, s1" for t in "su"] + [f"vcvt.f32.{t}32 s0, s2" for t in "su"]
_ARM_WRITTEN += [f"vmov.{lane} r0, d1[1]" for lane in ("32", "u8", "s8", "u16", "s16")]
_ARM_WRITTEN += [
    f"v{op}.{n} {rest}"
    for n in (8, 16, 32)
    for op, rest in (("mov", "d1[1], r0"), ("dup", "q1, r0"))
]
_WRITTEN = {
    "x86_64": [line.replace("R", "r") for line in _X86_WRITTEN]
    + ["jrcxz 1f; not eax; 1:", "movabs rax, 0x1122334455667788"],
    "x86": [line.replace("R", "e") for line in _X86_WRITTEN],
    "aarch64": [
        *(f"b.{c} 1f; mvn x0, x0; 1:" for c in _CONDITIONS.split()),
        *(
            f"{op} 1f; mvn x0, x0; 1:"
            for op in ("b", "bl", "cbz x1,", "cbnz w1,", "tbz x1, 1,", "tbnz x1, 0,")
        ),
        *(f"adr x1, 1f; | {op} x1; mvn x0, x0; 1:" for op in ("br", "blr", "ret")),
        *("nop", "dmb ish", "isb", "clrex", "yield", "bti c", "hint 7", "prfm pldl1keep, [x3]"),
        *(f"paci{key}sp; {mark} auti{key}sp" for key in "ab" for mark in ("", "|")),
        "msr tpidr_el0, x1; | mrs x0, tpidr_el0",
        *(f"{op} x0, x1" for op in ("neg", "negs", "mvn", "mov", "cmp", "cmn", "tst", "ngc")),
        *("cset w0, lt", "csetm x0, hi", "cinc x0, x1, eq", "cinv x0, x1, ne", "cneg x0, x1, mi"),
        *("fcmp d0, d1", "fcmp s0, 0.0", "fcmpe d0, d1", "ror x0, x1, 9", "adr x0, 1f; 1:"),
    ],
    "arm": [".inst 0xeb000000; mvn r0, r0; mov r0, lr"]  # bl, which an assembler leaves to a linker
    + [*_ARM_WRITTEN, *(f"adr r1, 1f; | {op} r1; mvn r0, r0; 1:" for op in ("bx", "blx"))]
    + [f"{op} r3, {{r0, r1}}" for op in ("ldmib", "stmib", "ldmda", "stmda")],
    "thumb": [
        *_ARM_WRITTEN,
        *(f"adr.w r1, 1f; orr r1, 1; | {op} r1; mvn r0, r0; 1:" for op in ("bx", "blx")),
        *(f"{op} r1, 1f; mvn r0, r0; 1:" for op in ("cbz", "cbnz")),
        *(f"ite {a}; add{a} r0, 1; mov{b} r1, 2" for a, b in (("eq", "ne"), ("lt", "ge"))),
        "and r1, 1; | tbb [pc, r1]; .byte 1, 2; adds r0, 1; adds r0, 2",
        "and r1, 1; | tbh [pc, r1, lsl #1]; .short 2, 3; adds r0, 1; adds r0, 2",
        "adr r0, 1f; nop; .p2align 2; 1:",
    ],
}
_SKIPPED = re.compile(
    r"(rep\w* )?(j.*|l?call|l?ret.*|iret.*|loop.*|int.*|sys.*|in[sbwd]*|out[sbwd]*|enter|leave|"
    r"(push|pop)[fa].*|"
    r"f(n?save|rstor|n?(st|ld)(env|cw|sw)|xsave.*|xrstor.*)|ldmxcsr|stmxcsr|x(save|rstor|begin|end|abort|getbv).*|rd.*|wr.*|cpuid|"
    r"std|s[gil]dt|smsw|l[sfgde]s|lar|ver[rw]|b|b\..*|bl|bl?x.*|[ct]bn?z|tb[bh]|it.*|svc|hvc|smc|hlt|brk|udf|ud.|"
    r"bkpt|m[rs][rsc].*|mc?r[rc]?2?|vm[rs][rs]|wf[ie]|cps.*|setend|pac[^k].*|aut.*|xpac.*|irg|[sl]dc.*|stc2?l?)"
)


def _encodings(mode: str) -> Iterator[bytes]:
    """Runs of candidate encodings, with the register that points to memory as the base."""
    chance = random.Random(0)
    if mode.startswith("x86"):
        operands = [0x03 | n << 3 for n in range(8)] + [0xC1 | n << 3 for n in range(8)]
        for prefix in (b"", b"\x66", b"\xf3", b"\xf2"):
            yield from (prefix + bytes([0x0F, 0xC2, 0xC1, relation]) for relation in range(8))
            for rex in (b"", b"\x48") if mode == "x86_64" else (b"",):
                for escape in (b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a"):
                    for opcode in range(256):
                        x87 = not escape and 0xD8 <= opcode <= 0xDF and not prefix + rex
                        for operand in operands + list(range(0xE0, 0x100)) * x87 + [0xD9] * x87:
                            yield (
                                prefix
                                + rex
                                + escape
                                + bytes([opcode, operand])
                                + chance.randbytes(8)
                            )
        for table, flavour, opcode in (
            (t, f, o) for t in (2, 3) for f in range(8) for o in range(0xF0, 0xF8)
        ):
            for operand in operands:  # the scalar BMI instructions, which share AVX's prefix
                yield bytes(
                    [0xC4, 0xE0 | table, 0x68 | flavour & 3 | flavour >> 2 << 7, opcode, operand, 5]
                )
    elif mode == "aarch64":
        for top in range(1 << 10):
            if top >> 3 & 15 > 3:  # the rest is SVE, or unallocated
                yield struct.pack(
                    "<4096I", *(top << 22 | n << 10 | 3 << 5 | 1 for n in range(4096))
                )
    elif mode == "arm":
        for top in range(0xE00, 0x1000):
            for middle in (2, 0, 15) if top < 0xEC0 else (2,):
                words = [
                    top << 20 | n >> 8 << 16 | middle << 12 | (n & 255) << 4 | 4
                    for n in range(4096)
                ]
                yield struct.pack("<2048I", *chance.sample(words, 2048))
    else:
        yield struct.pack("<48000H", *range(0xB000), *range(0xB200, 0xB300), *[0] * 2688)
        for first in range(0xE800, 0x10000):
            for _ in range(400):
                middle = chance.choice((2, 15, chance.randrange(16)))
                second = (
                    chance.choice((0, 2, 2, 8, 15, 15)) << 12
                    | middle << 8
                    | chance.choice((0, chance.randrange(16))) << 4
                    | 4
                )
                yield struct.pack("<HH", first, second)


def _enumerated(mode: str) -> Iterator[tuple[str, bytes]]:
    decoder = capstone.Cs(*trust.MODES[mode])
    one_each = mode.startswith("x86")
    decoder.skipdata = mode in ("aarch64", "arm")
    shapes: dict[str, dict[str, bytes]] = {}
    for run in _encodings(mode):
        for at, size, mnemonic, operands in decoder.disasm_lite(
            run, 0, int(one_each or len(run) == 4)
        ):
            if mnemonic != ".byte" and _is_runnable(mode, mnemonic, operands):
                shape = re.sub(r"(?<![.\d])(0x[0-9a-f]+|\d+)", "", operands)
                shapes.setdefault(mnemonic, {}).setdefault(shape, run[at : at + size])
    for mnemonic, found in sorted(shapes.items()):
        if not _SKIPPED.fullmatch(mnemonic):
            codes = list(found.values())
            for code in random.Random(mnemonic).sample(codes, min(len(codes), _SHAPES_EACH[mode])):
                yield trust.trust_key(mode, mnemonic, ""), code


def _is_runnable(mode: str, mnemonic: str, operands: str) -> bool:
    if re.search(
        r"\b([er]?spl?|wsp|pc|lr|[xw]28|[c-gs]s(?!:\[[er][sd]i)|[cd]r\d|mm\d|bnd\d|[zp]\d+|riz|eiz)\b|\^",
        operands,
    ):
        return False
    if mode.startswith("x86"):
        undefined = (
            r"v.*|sh[lr]d (word|\w\w,).*|bt[src]? .*\], \w?[a-z]\w+|l[sa][lr] .*|pcmp[ei]str.*"
        )
        undefined += r"|f.*st\([4-7]\).*|fld [xt].*"  # an empty register, or no valid number
        if re.fullmatch(undefined, f"{mnemonic} {operands}"):
            return False
        return all(
            re.fullmatch("[er](bx|[sd]i)", inside) for inside in re.findall(r"\[(.*?)\]", operands)
        )
    if "[" not in re.sub(r"\[\d*\]", "", operands):
        return ("{r" not in operands and not re.match(r"\w+!?, \{", operands)) or operands[
            0
        ] in "vdq"
    return (
        bool(re.search(r"\[[xr]3(, #-?(0x[0-9a-f]{1,2}|\d))?\]", operands))
        and operands.count("3") < 4
        and not re.search(r"\b[xwr]3\b.*\[[xr]3|\], [xr]3", operands)
    )


def _assembled(mode: str, text: str) -> bytes:
    header = {"thumb": ".thumb\n.fpu neon", "arm": ".fpu neon", "aarch64": ".arch armv8.5-a"}
    source = f"{header.get(mode, '.intel_syntax noprefix')}\n{text}\n"
    with tempfile.NamedTemporaryFile() as built:
        command = [
            "clang",
            "-target",
            TRIPLES[mode],
            "-c",
            "-x",
            "assembler",
            "-",
            "-o",
            built.name,
        ]
        subprocess.run(command, input=source.encode(), check=True)
        return subprocess.check_output(["llvm-objcopy", "-O", "binary", "-j.text", built.name, "-"])


def _written(mode: str) -> Iterator[tuple[str, bytes]]:
    for text in _WRITTEN[mode]:
        code = _assembled(mode, text.replace("|", ""))
        index = text.partition("|")[0].count(";") if "|" in text else 0
        _, _, mnemonic, operands = list(trust.decoder(mode).disasm_lite(code, 0))[index]
        yield trust.trust_key(mode, mnemonic, operands), code


def verdicts(rig: Rig, samples: list[tuple[str, bytes]]) -> list[bool | None]:
    def uses_memory(code: bytes) -> bool:
        texts = (operands for *_, operands in trust.decoder(rig.mode).disasm_lite(code, 0))
        return any(re.search(r"\[[a-z]|r3!?, \{", text) for text in texts)

    return rig.check([(key, code, uses_memory(code)) for key, code in samples])


def listed(mode: str) -> list[tuple[str, bytes]]:
    return [
        (key, bytes.fromhex(code)) for key, codes in trust.trusted(mode).items() for code in codes
    ]


def rewrite(rig: Rig, quick: bool) -> None:
    found = listed(rig.mode) if quick else _enumerated(rig.mode)
    samples = list(dict.fromkeys([*found, *_written(rig.mode)]))
    passed: dict[str, list[str]] = {}
    failed = set()
    for (key, code), same in zip(samples, verdicts(rig, samples), strict=True):
        if same:
            passed.setdefault(key, []).append(code.hex())
        elif same is False:
            failed.add(key)
    lines = [
        f"{key}\t{' '.join(codes)}\n" for key, codes in sorted(passed.items()) if key not in failed
    ]
    path = Path(trust.__file__).with_name("trusted") / f"{rig.mode}.txt"
    path.write_text(
        "".join(["# Written by `python -m benchmarks.verify_instructions --rewrite`.\n", *lines])
    )
    trust.trusted.cache_clear()
    print(f"{rig.mode}: left out for differing: {' '.join(sorted(failed))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modes", nargs="*", default=list(TRIPLES))
    parser.add_argument("--rewrite", action="store_true")
    parser.add_argument("--quick", action="store_true", help="rewrite, adding only written samples")
    arguments = parser.parse_args()
    for mode in arguments.modes:
        with tempfile.TemporaryDirectory() as folder:
            rig = Rig(mode, Path(folder))
            if arguments.rewrite or arguments.quick:
                rewrite(rig, arguments.quick)
            samples = listed(mode)
            wrong = {
                key
                for (key, _), same in zip(samples, verdicts(rig, samples), strict=True)
                if same is False
            }
        against = rig.runner[0] if rig.runner else "this CPU"
        print(
            f"{mode}: {len(trust.trusted(mode))} instructions in {len(samples)} encodings "
            f"against {against}; {len(wrong)} differ (target 0) {' '.join(sorted(wrong))}"
        )


if __name__ == "__main__":
    main()

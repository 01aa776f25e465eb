"""A generated function with so many branches that no decompiler finishes it quickly."""

import subprocess
from pathlib import Path


def branchy_source(branches: int = 3000) -> str:
    """C text that defines `branchy`, and `small` beside it."""
    steps = [
        f"    if ((x ^ {n * 2654435761 % 65521}u) % {n % 13 + 3} == 1) x += sink + {n};"
        f" else sink = x ^ {n};"
        for n in range(branches)
    ]
    return "\n".join(
        [
            "volatile unsigned sink;",
            "unsigned small(unsigned x) { return x * 3 + 1; }",
            "unsigned branchy(unsigned x) {",
            *steps,
            "    return x;",
            "}",
            "int main(int argc, char **argv) { return branchy(small(argc)) & 1; }\n",
        ]
    )


def build_branchy(folder: Path, branches: int = 3000) -> Path:
    source, program = folder / "branchy.c", folder / "branchy"
    source.write_text(branchy_source(branches))
    subprocess.run(["cc", "-O0", str(source), "-o", str(program)], check=True)
    return program

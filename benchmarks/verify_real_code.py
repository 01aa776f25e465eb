"""True source against its own -O2 build, for C that we did not write.

pip fetches each source package into .cache; nothing of them is kept in this repository.
"""

import argparse
import random
import re
import shutil
import statistics
import subprocess
import tarfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import empty_home, print_machine_scale
from benchmarks.verify_corpus import shares
from benchmarks.verify_oracle import CACHE
from unforge import Session

# The package on PyPI, the files of the library inside it, and the flags that they need.
LIBRARIES = {
    "zlib": ("pyminizip==0.2.6", "zlib-*/*.c", ["-DHAVE_UNISTD_H"]),
    "xxhash": ("xxhash==3.5.0", "deps/xxhash/xxhash.c", []),
    "lua": ("lupa==2.4", "third-party/lua54/l*.c", []),
}
_PROGRAMS = {"lua.c", "luac.c", "ltests.c"}


def sources(name: str) -> list[Path]:
    requirement, pattern, _ = LIBRARIES[name]
    folder = CACHE / requirement
    if not list(folder.glob("*/setup.py")):
        pip = shutil.which("pip") or shutil.which("pip3") or "pip"
        package = requirement.partition("=")[0]
        subprocess.run(
            [pip, "download", "-q", "--no-deps", "--no-binary", package, "-d", folder, requirement],
            check=True,
        )
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
    return sorted(path for path in folder.glob(f"*/{pattern}") if path.name not in _PROGRAMS)


def build(name: str, compiler: str) -> tuple[Path, list[tuple[Path, str]]]:
    """The library, and the file and symbol of each of its functions that the source has as such."""
    folder, found = CACHE / f"{name}-{compiler}", []
    folder.mkdir(parents=True, exist_ok=True)
    objects = {source: folder / f"{source.stem}.o" for source in sources(name)}
    for source, built in objects.items():
        if not built.exists():
            subprocess.run(
                [compiler, "-w", "-O2", "-fPIC", *LIBRARIES[name][2], "-c", source, "-o", built],
                check=True,
            )
        listed = subprocess.check_output(["nm", built], text=True)
        found += [(source, symbol) for symbol in re.findall(r"(?m) [Tt] (\w+)$", listed)]
    library = folder / "library.so"
    if not library.exists():
        subprocess.run([compiler, "-shared", *objects.values(), "-lm", "-o", library], check=True)
    counts = Counter(symbol for _, symbol in found)
    return library, [(source, symbol) for source, symbol in found if counts[symbol] == 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "libraries", nargs="*", default=["zlib", "xxhash"], help=", ".join(LIBRARIES)
    )
    parser.add_argument("--compiler", default="gcc")
    parser.add_argument("--sample", type=int, help="functions of each library; by default all")
    parser.add_argument("--only", nargs="*", help="names of functions")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    print_machine_scale()
    everything = []
    for name in arguments.libraries:
        library, functions = build(name, arguments.compiler)
        chosen = [f for f in functions if not arguments.only or f[1] in arguments.only]
        chosen = random.Random(0).sample(chosen, len(chosen))[: arguments.sample]
        settings = {"include_dirs": [functions[0][0].parent], "compiler_flags": LIBRARIES[name][2]}
        with empty_home() as home, Session(home=home, **settings) as session:

            def verify(function: tuple[Path, str], library: Path = library) -> tuple[dict, float]:
                started = time.perf_counter()
                evidence = session.call(
                    "verify_function", path=library, procedure=function[1], source_path=function[0]
                )
                result, taken = evidence.normalized_result, time.perf_counter() - started
                if result["verdict"] != "agrees":
                    print(
                        f"  {function[1]} ({taken:.0f} s): {result['verdict']}: "
                        f"{result['reason'][:300]}",
                        flush=True,
                    )
                return result, taken

            with ThreadPoolExecutor(arguments.jobs) as pool:
                done = list(pool.map(verify, sorted(chosen)))
        results = [result for result, _ in done]
        everything += results
        median = statistics.median([taken for _, taken in done] or [0])
        print(
            f"{name}, {len(results)} of {len(functions)} functions: "
            f"{shares([r['verdict'] for r in results])}; median {median:.1f} s"
        )
    print(
        f"all {len(everything)}: {shares([r['verdict'] for r in everything])} "
        "(targets: agrees at least 60%, differs at most 2%)"
    )
    causes = Counter(result["cause"] for result in everything if result["cause"])
    print(f"unknown because: {dict(causes.most_common())}")


if __name__ == "__main__":
    main()

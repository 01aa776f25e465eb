"""The wait for a first function, and how often decompiling works.

python -m benchmarks.first_function [cold] [sample] [branchy] [--seed N] [--count N]
"""

import argparse
import json
import random
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.branchy import build_branchy
from benchmarks.measure import UNFORGE, empty_home, measure, print_machine_scale
from tests.fixtures.build import system_library
from unforge import Session

STOCK_ANGR = """
import angr, logging, sys
logging.disable(logging.CRITICAL)
project = angr.Project(sys.argv[1], auto_load_libs=False)
cfg = project.analyses.CFGFast(normalize=True)
function = cfg.functions[project.loader.find_symbol(sys.argv[2]).rebased_addr]
print(project.analyses.Decompiler(function, cfg=cfg.model).codegen.text)
"""
PROTECTOR = "__stack_chk_fail"


def cold(library: Path) -> None:
    command = [UNFORGE, "decompile", library, "sqlite3_exec"]
    with empty_home() as home:
        first, again = measure(command, home), measure(command, home)
    stock = measure([sys.executable, "-c", STOCK_ANGR, library, "sqlite3_exec"])
    print(f"sqlite3_exec, cold: {first}; stock angr: {stock}")
    print(f"  {stock.seconds / first.seconds:.1f} times faster (target 8, aim 12)")
    print(f"  {first.megabytes / stock.megabytes:.2f} of its memory (target 1 or less)")
    print(f"repeated in a new process: {again}")
    print(f"  {again.seconds / first.seconds:.2f} of the cold time (target 0.2 or less)")


def sample(library: Path, seed: int, count: int) -> None:
    """Judged by the names in the text, and not by the check that the product makes."""
    seconds, failed, lossy, unstated = [], [], [], []
    with empty_home() as home, Session(home=home) as session:
        procedures = session.call("list_procedures", path=library).normalized_result["procedures"]
        for chosen in random.Random(seed).sample(procedures, count):
            started = time.perf_counter()
            evidence = session.call("analyze_function", path=library, procedure=chosen["address"])
            seconds.append(time.perf_counter() - started)
            result = evidence.normalized_result
            if result["pseudocode"] is None:
                failed.append(f"{chosen['name']} ({result['availability']['pseudocode']['code']})")
                continue
            body = result["pseudocode"].partition(result["signature"])[2]
            called = set(re.findall(r"([\w.]+)\(", body))
            if {callee["name"] for callee in result["callees"]} - called - {None, PROTECTOR}:
                lossy.append(chosen["name"])
                if result["availability"]["pseudocode"]["status"] == "complete":
                    unstated.append(chosen["name"])
    done = count - len(failed)
    print(f"{count} functions, seed {seed}: median {statistics.median(seconds):.2f} s")
    print(f"  decompiled: {done / count:.1%} (target 97%); not {failed}")
    print(f"  with every direct call: {1 - len(lossy) / done:.1%} (target 98%); not {lossy}")
    print(f"  missing a call without saying so: {unstated} (target none)")


def branchy() -> None:
    with tempfile.TemporaryDirectory() as folder, empty_home() as home:
        program = build_branchy(Path(folder))
        limit = ["--decompile-timeout-ms", 1000]
        run = measure([UNFORGE, "analyze-function", program, "branchy", *limit, "--json"], home)
    result = json.loads(run.output)["normalized_result"]
    print(f"3,000 branches with a one-second limit, cold: {run} (target 5 s, 500 MB)")
    print(f"  {len(result['assembly']):,} instructions, {len(result['basic_blocks']):,} blocks")
    print(f"  pseudocode: {result['availability']['pseudocode']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["cold", "sample", "branchy"])
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--count", type=int, default=200)
    options = parser.parse_args()
    library = system_library("libsqlite3.so.0")
    parts = {
        "cold": lambda: cold(library),
        "sample": lambda: sample(library, options.seed, options.count),
        "branchy": branchy,
    }
    print_machine_scale()
    for part in options.parts:
        parts[part]()


if __name__ == "__main__":
    main()

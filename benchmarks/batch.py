"""Decompiling libsqlite3 in bulk: one core against two, memory over time, and a stock angr script.

python -m benchmarks.batch [--count N]      (0 for every function)
"""

import argparse
import json
import random
import sys
import time

import psutil

from benchmarks.measure import UNFORGE, empty_home, measure, print_machine_scale
from tests.fixtures.build import system_library
from unforge import Session
from unforge.core.progress import Progress

# With the same deadline for each function as unforge has.
STOCK_ANGR = """
import angr, logging, signal, sys
logging.disable(logging.CRITICAL)
def expire(*_): raise KeyboardInterrupt
signal.signal(signal.SIGALRM, expire)
project = angr.Project(sys.argv[1], auto_load_libs=False, main_opts={"base_addr": 0})
cfg = project.analyses.CFGFast(normalize=True)
done = 0
for address in sys.argv[2:]:
    try:
        signal.alarm(30)
        function = cfg.functions[int(address, 16)]
        done += bool(project.analyses.Decompiler(function, cfg=cfg.model).codegen.text)
    except (Exception, KeyboardInterrupt):
        pass
    finally:
        signal.alarm(0)
print(done)
"""


def with_memory_trace(library, addresses):
    """Seconds on two cores, the statuses, and the peak MB in each quarter of the functions."""
    peaks, ourselves = [0, 0, 0, 0], psutil.Process()

    def sample(message, done, total):
        if message == "Decompiling" and done:
            family = [ourselves, *ourselves.children()]
            quarter = 4 * (done - 1) // total
            peaks[quarter] = max(peaks[quarter], sum(p.memory_info().rss for p in family) // 10**6)

    with empty_home() as home, Session(home=home, jobs=2) as session:
        started = time.perf_counter()
        request = {"path": library, "procedures": addresses}
        evidence = session.run("batch_decompile", request, progress=Progress(sample))
        return time.perf_counter() - started, evidence.normalized_result["statuses"], peaks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    count, library = parser.parse_args().count, system_library("libsqlite3.so.0")
    print_machine_scale()
    with empty_home() as home:
        listed = json.loads(measure([UNFORGE, "list-procedures", library, "--json"], home).output)
    addresses = [row["address"] for row in listed["normalized_result"]["procedures"]]
    addresses = random.Random(2026).sample(addresses, count or len(addresses))

    two, statuses, peaks = with_memory_trace(library, addresses)
    print(f"{len(addresses)} functions on two cores: {two:.1f} s, {statuses}")
    print(f"  peak MB in each quarter of the batch: {peaks} (target: flat)")
    with empty_home() as home:
        command = [UNFORGE, "batch-decompile", library, "--json", "--jobs", 1, "--procedures"]
        one = measure([*command, *addresses], home)
    print(f"on one core: {one}; two are {one.seconds / two:.2f} times faster (target 1.7)")
    stock = measure([sys.executable, "-c", STOCK_ANGR, library, *addresses])
    print(f"stock angr: {stock}, {stock.output.strip()} decompiled")
    print(f"  {stock.seconds / two:.1f} times our time on two cores (target: more than 1)")


if __name__ == "__main__":
    main()

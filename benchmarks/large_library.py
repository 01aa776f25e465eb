"""A library of about 100 MB: listing its functions, and the first decompile, each from cold.

python -m benchmarks.large_library [LIBRARY FUNCTION]
"""

import json
import sys
from pathlib import Path

from benchmarks.measure import UNFORGE, empty_home, measure, print_machine_scale

FUNCTION = "llvm::Triple::normalize"
ANGR_LOADER = "import angr, sys; angr.Project(sys.argv[1], auto_load_libs=False)"


def main() -> None:
    installed = sorted(Path("/usr/lib").glob("*-linux-gnu/libLLVM-*.so.1"))
    if len(sys.argv) != 3 and not installed:
        raise SystemExit("No libLLVM is installed. Name a large library and one of its functions.")
    library, function = sys.argv[1:] if len(sys.argv) == 3 else (installed[0].resolve(), FUNCTION)
    scale = print_machine_scale()
    print(f"{Path(library).name}: {Path(library).stat().st_size / 1e6:.0f} MB")

    with empty_home() as home:
        listing = measure([UNFORGE, "list-procedures", library, "--json"], home)
    count = len(json.loads(listing.output)["normalized_result"]["procedures"])
    print(f"list {count:,} functions: {listing} (target: under 5 s, {5 * scale:.1f} s scaled)")

    with empty_home() as home:
        first = measure([UNFORGE, "decompile", library, function], home)
        search = measure([UNFORGE, "find-references", library, function, "--json"], home)
    loader = measure([sys.executable, "-c", ANGR_LOADER, library])
    print(f"first decompile of {function}: {first} (target: under 1000 MB)")
    print(f"angr's loader alone: {loader}")
    print(f"speed-up: {loader.seconds / first.seconds:.1f} times (target: 3)")
    found = json.loads(search.output)["normalized_result"]
    print(
        f"then its {len(found['references'])} references: {search}, {found['coverage']['status']}"
    )


if __name__ == "__main__":
    main()

"""Import angr without the parts that decompiling never uses, which is most of its start-up time.

Only a decompiler worker imports this module, and before anything else. With a plain `import angr`
the engine gives the same results.
"""

import gc
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from cffi import cparser

# Tables of system calls and models of libraries, for symbolic execution.
_EMPTY = [
    f"angr.procedures.definitions.{name}"
    for name in (
        *("cgc", "freebsd_kernel", "gnulib", "libstdcpp", "linux_kernel", "linux_loader"),
        *("macho_libsystem", "msvcr"),
    )
]
# Other analyses, CLE's loaders for other formats, and progress bars.
_UNUSED = [
    *(
        f"angr.analyses.{name}"
        for name in (
            *("binary_optimizer", "bindiff", "congruency_check", "data_dep", "ddg", "deobfuscator"),
            *("disassembly", "identifier", "proximity_graph", "reassembler", "veritesting", "vfg"),
            *("vsa_ddg", "unpacker", "pathfinder", "patchfinder"),
        )
    ),
    *(
        f"cle.backends.{name}"
        for name in ("cartfile", "minidump", "static_archive", "uefi_firmware", "xbe")
    ),
    *(f"networkx.{name}" for name in ("drawing", "linalg", "readwrite")),
    "angr.distributed",
    "angr.llm_client",
    "rich.progress",
]


# angr makes millions of short-lived objects. At Python's 700, collecting takes a sixth of its time.
_ALLOCATIONS_PER_COLLECTION = 100_000


class _LeftOut(ModuleType):
    """Supplies a name for `from module import Name`. It is an empty class."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {"__init__": lambda *_, **__: None})


def _import_angr() -> None:
    parse_type = cparser.Parser.parse_type

    def look_up_type(parser: Any, text: str) -> Any:
        # pyvex asks cffi for 80 typedefs by name, and cffi parses all 80 again for each.
        known = parser._declarations.get(f"typedef {text}")
        return known[0] if known else parse_type(parser, text)

    cparser.Parser.parse_type = look_up_type
    sys.modules.update({name: ModuleType(name) for name in _EMPTY})
    sys.modules.update({name: _LeftOut(name) for name in _UNUSED})
    import_module("angr")


if "angr" not in sys.modules:
    _import_angr()
gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, 4, 4)

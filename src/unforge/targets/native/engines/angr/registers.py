"""Which registers carry a function's arguments and result, found by following their first use.

A walk ends where its registers are overwritten, so it reads a few blocks of each callee and not
the whole of it. Each answer depends on its arguments alone, so caching changes no output.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from unforge.targets.native.engines.angr.conventions import convention
from unforge.targets.native.engines.angr.effects import Effects, effects_of, lift
from unforge.targets.native.engines.angr.helper_calls import is_stack_probe
from unforge.targets.native.engines.angr.libraries import library_prototype
from unforge.targets.native.engines.angr.space import AddressSpace

_DEPTH = 4  # how many calls an argument is followed through
_WALK_BLOCKS = 300
_CLOBBER_BLOCKS = 24
_CACHED = 20_000


@dataclass
class FirstUses:
    widths: dict[str, int] = field(default_factory=dict)  # registers read before being written
    returned: set[str] = field(default_factory=set)  # those that may reach a return untouched
    handed_on: set[str] = field(default_factory=set)  # those that reach a call of unknown arguments
    spills: dict[str, tuple[int, int]] = field(default_factory=dict)
    float_sizes: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Arguments:
    widths: dict[str, int]  # in bytes, by register
    variadic: bool = False
    saves_last: bool = False  # a weak sign that it is variadic: it stores its last register
    possible: frozenset[str] = frozenset()  # it hands these to code that may or may not read them


class RegisterFlow:
    """Addresses are link-time ones, odd for Thumb code."""

    def __init__(self, space: AddressSpace) -> None:
        self.space = space
        self.program = space.program
        arch, default = space.arch, convention(space)
        self.integers: list[str] = list(default.ARG_REGS)
        self.floats: list[str] = [name for name in default.FP_ARG_REGS if name in arch.registers]
        # No argument goes in these by the x86 standard, but many do in practice.
        self.customary = ["eax", "edx", "ecx"] if arch.name == "X86" else []
        self.result: str = default.RETURN_VAL.reg_name
        self.shared_slots: bool = default.SHARED_ARG_SLOTS
        scratch = [name for name in default.CALLER_SAVED_REGS if name in arch.registers]
        self.volatile = frozenset([*scratch, *self.integers, *self.floats, self.result])
        self._tracked = {
            arch.registers[name][0] + byte: name
            for name in [*scratch, self.result, *self.integers, *self.floats]
            for byte in range(arch.registers[name][1])
        }
        self.block = lru_cache(_CACHED)(lambda address: self.rewritten_block(address, None, {}))
        self.arguments = lru_cache(_CACHED)(self._arguments)
        self.preserved = lru_cache(_CACHED)(self._preserved)

    def first_uses(self, start: int, registers: Iterable[str], depth: int = _DEPTH) -> FirstUses:
        uses = FirstUses()
        seen: dict[int, frozenset[str]] = {}
        pending = [(start, frozenset(registers))]
        for address, live in pending:
            live -= seen.get(address, frozenset())
            if not live or len(seen) > _WALK_BLOCKS:
                continue
            seen[address] = live | seen.get(address, frozenset())
            if address != start and self.space.starts_function(address & self.space.code_mask):
                uses.returned |= self._cross_call(uses, address, live, depth)
                continue
            if (block := self.block(address)) is None:
                continue
            _note(uses, block.reads, live)
            if block.pushed and self._passes_on_stack(block):
                _note(uses, dict.fromkeys(block.pushed, self.space.word), live)
            uses.handed_on |= block.pushed & live
            uses.spills = {r: at for r, at in block.spills.items() if r in live} | uses.spills
            uses.float_sizes |= block.float_sizes
            live = live.difference(block.writes)
            if block.kind == "Ijk_Call":
                live = self._cross_call(uses, block.target, live, depth)
            elif block.kind == "Ijk_Ret":
                uses.returned |= live
            elif block.target is None and not self._table_targets(block):
                uses.handed_on |= live
            if live:
                pending += [(successor, live) for successor in self._successors(block)]
        return uses

    def _passes_on_stack(self, block: Effects) -> bool:
        """Whether what the block pushes is an argument, and not a dead register for alignment."""
        if block.kind != "Ijk_Call" or not self.space.arch.call_pushes_ret:
            return False
        return self.integers[-1] in block.writes if self.integers else block.pushed == {"edx"}

    def _cross_call(
        self, uses: FirstUses, target: int | None, live: frozenset[str], depth: int
    ) -> frozenset[str]:
        if target is None or not depth or not live:
            uses.handed_on |= live
            return frozenset()
        arguments = self.arguments(target, depth - 1)
        _note(uses, arguments.widths, live)
        uses.handed_on |= live & arguments.possible
        return live & self.preserved(target)

    def _arguments(self, address: int, depth: int = _DEPTH) -> Arguments:
        if stub := self.program.stub_at(address & self.space.code_mask):
            if stub.target is None:
                return self._of_import(stub.name)
            address = self.entry(stub.target)
        elif imported := self.space.import_at(address):
            return self._of_import(imported.name)
        counter = ["rax"] if self.floats[:1] == ["xmm0"] and len(self.integers) == 6 else []
        uses = self.first_uses(
            address, [*self.integers, *self.floats, *self.customary, *counter], depth
        )
        saved = self._saved_for_va_arg(uses)
        counts_floats = bool(counter) and uses.widths.pop("rax", 0) == 1
        if saved or counts_floats:
            named = self.integers[: len(self.integers) - saved]
            return Arguments({r: uses.widths.get(r, self.space.word) for r in named}, True)
        saves_last = any(name in uses.spills for name in self.integers[-1:])
        single = 4 if uses.float_sizes == {4} else 8
        widths = {
            name: single if name in self.floats and width > 8 else width
            for name, width in uses.widths.items()
        }
        return Arguments(widths, False, saves_last, frozenset(uses.handed_on))

    def _saved_for_va_arg(self, uses: FirstUses) -> int:
        """va_start stores the last argument registers side by side, in rising order."""
        places = [uses.spills.get(name) for name in reversed(self.integers)]
        run = 0
        while run < len(places) and places[0] and (place := places[run]):
            if place != (places[0][0], (places[0][1] - run * self.space.word) % (1 << 32)):
                break
            run += 1
        frame = (self.space.arch.sp_offset, self.space.arch.bp_offset)
        if run < 2 or run == len(places) or not places[0] or places[0][0] not in frame:
            return 0
        return run

    def _of_import(self, name: str) -> Arguments:
        known = library_prototype(self.space, name)
        if known is None:
            return Arguments({}, possible=self.volatile)
        prototype, called = known
        widths = {}
        for place in called.arg_locs(prototype):
            for part in place.get_footprint():
                if register := getattr(part, "reg_name", None):
                    offset = self.space.arch.registers[register][0]
                    widths[self._tracked.get(offset, register)] = part.size
        return Arguments(widths, prototype.variadic)

    def _preserved(self, callee: int | None) -> frozenset[str]:
        """Those that a small function never writes. gcc keeps values in them across its calls."""
        if callee is None:
            return frozenset()
        registers = self.volatile
        if is_stack_probe(self.program.name_at(callee), self.program.read(callee, 16)):
            return registers
        pending, seen = [callee], set()
        for address in pending:
            if address in seen:
                continue
            seen.add(address)
            block = self.block(address)
            if block is None or len(seen) > _CLOBBER_BLOCKS:
                return frozenset()
            if block.target is None and block.kind != "Ijk_Ret":
                return frozenset()
            registers = registers.difference(block.writes)
            if not registers or self.program.stub_at(address & self.space.code_mask):
                return frozenset()
            pending += self._successors(block)
            if block.kind == "Ijk_Call" and block.target is not None:
                pending.append(block.target)
        return registers

    def entry(self, address: int) -> int:
        procedure = self.program.procedure_at(address)
        return address | bool(procedure and procedure.thumb)

    def _successors(self, block: Effects) -> list[int]:
        branches = [target for _, target in block.branches]
        if block.kind == "Ijk_Ret" or block.kind.startswith(("Ijk_Sig", "Ijk_NoDecode")):
            return branches
        if block.kind == "Ijk_Call":
            ends = block.target is not None and not self.program.returns(
                block.target & self.space.code_mask
            )
            return branches if ends else [*branches, block.end]
        if block.target is not None:
            return [*branches, block.target]
        return [*branches, *self._table_targets(block)]

    def _table_targets(self, block: Effects) -> list[int]:
        site = block.last & self.space.code_mask
        procedure = self.program.procedure_at(site)
        tables = self.program.listing(procedure).jump_tables if procedure else []
        thumb = block.last - site
        return [
            t | thumb for table in tables if site <= table.site <= site + 4 for t in table.targets
        ]

    def rewritten_block(
        self, address: int, size: int | None, rewrites: dict[int, bytes]
    ) -> Effects | None:
        block = lift(self.space, address, size, rewrites)
        return None if block is None else effects_of(block, self._tracked, self.space.arch)


def _note(uses: FirstUses, widths: dict[str, int], live: frozenset[str]) -> None:
    for name, width in widths.items():
        if name in live:
            uses.widths[name] = max(uses.widths.get(name, 0), width)

"""Finding a program's functions: from its tables first, then in the code that they leave out."""

import heapq
import re
from bisect import bisect_left, bisect_right, insort
from functools import cache

import msgspec

from unforge.targets.native.code import scans
from unforge.targets.native.code.extent import Extent, guess_thumb, measure
from unforge.targets.native.code.machines import dialect_for
from unforge.targets.native.code.machines.dialect import Dialect
from unforge.targets.native.code.memory import Memory
from unforge.targets.native.code.model import Index, Procedure, Span
from unforge.targets.native.code.pieces import join_pieces
from unforge.targets.native.code.pointers import pointers_to
from unforge.targets.native.code.returns import import_returns
from unforge.targets.native.code.stubs import read_stub

MOST_INSTRUCTIONS = 4_000_000  # that the sweep follows; a count, so that results repeat
_LONGEST_STUB = 24
_VENEER = re.compile(r"__\w+Thunk_.*|__.*_(veneer|from_thumb|from_arm)|.*\.island.*")


class _Start(msgspec.Struct, gc=False):
    origin: str
    size: int = 0
    thumb: bool | None = None  # None until it is known
    declared: bool = False


def build_index(memory: Memory, names: dict[int, str]) -> Index:
    sweep = _Sweep(memory, _starts_in_tables(memory), names)
    issues = sweep.run()
    procedures = [
        Procedure(a, s.size, names.get(a) or f"sub_{a:x}", s.origin, bool(s.thumb), (), s.declared)
        for a, s in sorted(sweep.starts.items())
        if a not in sweep.stubs
    ]
    return Index(join_pieces(memory, procedures), sorted(sweep.stubs), issues, sweep.unread_bytes)


def _starts_in_tables(memory: Memory) -> dict[int, _Start]:
    image = memory.image
    starts: dict[int, _Start] = {}
    rows = [(s.address, s.size, s.origin, s.thumb) for s in image.symbols if s.kind == "function"]
    rows += [(h.address, h.size, h.origin, h.thumb) for h in image.code_hints]
    for address, size, origin, thumb in rows:
        start = starts.get(address)
        if start is None:
            silent = origin == "unwind" and image.machine == "arm"  # it omits the Thumb bit
            start = starts[address] = _Start(origin, thumb=None if silent else thumb)
        elif start.thumb is None and origin != "unwind":
            start.thumb = thumb
        if size and not start.size:
            start.size, start.declared = size, True
    kept, covered, end = {}, 0, 0
    for address in sorted(starts):
        if address >= end:
            end = 0 if memory.in_stub_section(address) else memory.code_end(address) or 0
        start = starts[address]
        # One function may have several unwind records.
        if address < end and (address >= covered or start.origin != "unwind"):
            kept[address] = start
            if address + start.size > end:
                start.size = end - address
            if address + start.size > covered:
                covered = address + start.size
    return kept


class _Sweep:
    def __init__(self, memory: Memory, starts: dict[int, _Start], names: dict[int, str]) -> None:
        self.starts = starts
        self.stubs: set[int] = set()
        self.unread_bytes = 0
        self._memory, self._names = memory, names
        self._arm = memory.image.machine == "arm"
        self._order = list(starts)
        self._waiting = [address for address, start in starts.items() if not start.declared]
        self._extents: dict[int, Extent] = {}
        self._callers: dict[int, set[int]] = {}
        self._returning: dict[int, bool] = {}
        self._named: dict[int, tuple[str, bool | None]] = {}  # how, and whether as Thumb
        self._firm: set[int] = set()  # those named by more than a number that looks right
        self._budget = MOST_INSTRUCTIONS

    def run(self) -> list[str]:
        if self._arm or self._memory.image.machine == "aarch64":
            self._examine_declared()
        gaps = self._gaps()
        if gaps:
            self._collect_names(gaps)
        self._drain()
        for start, size in gaps:
            self._fill(start, start + size)
        if self._budget > 0:
            return []
        for address in self._waiting:
            self.starts[address].size = self._limit(address) - address
        return [
            f"The search for functions stopped after {MOST_INSTRUCTIONS:,} instructions. Some are "
            "missing, and some sizes reach to the next known function."
        ]

    def _examine_declared(self) -> None:
        for address, start in self.starts.items():
            if start.declared and start.size <= _LONGEST_STUB and self._stub_size(address):
                self.stubs.add(address)
            elif start.declared and start.thumb is None:
                start.thumb = self._guess_thumb(address)

    def _gaps(self) -> list[Span]:
        """The code that no declared size covers, less what is only padding."""
        memory = self._memory
        covered = [(a, s.size) for a, s in self.starts.items() if s.declared]
        covered = sorted(covered + memory.stub_sections)
        is_padding = cache(self._is_padding)
        gaps = []
        for position, size in memory.code:
            end = position + size
            inside = covered[bisect_left(covered, (position,)) : bisect_left(covered, (end,))]
            code, base = memory.stored(position, size), position
            for start, length in [*inside, (end, 0)]:
                if start > position and (
                    start - position > 64 or not is_padding(code[position - base : start - base])
                ):
                    gaps.append((position, start - position))
                if start + length > position:
                    position = start + length
        return gaps

    def _is_padding(self, data: bytes) -> bool:
        # `match`, not `fullmatch`, which would try every way to split a run of zeros.
        found = (self._dialect(thumb).padding.match(data) for thumb in {False, self._arm})
        return any(match and match.end() == len(data) for match in found)

    def _collect_names(self, gaps: list[Span]) -> None:
        """Note what points into the gaps. That proves no function, but helps to place one."""
        memory = self._memory
        if scan := scans.call_scan(memory):
            sites, targets = scans.matches(memory, memory.code, scan, gaps)
            # Scans match by chance too, so an unaligned x86 target or any ARM one is not trusted.
            aligned = targets % (16 if self._dialect(False).alignment == 1 else 4) == 0
            for target in scans.addresses(targets[aligned & (targets != sites + 5)]):
                if not self._arm:
                    self._named[target] = ("call", None)
                    self._firm.add(target)
        for site, pointer in pointers_to(memory, gaps).items():
            thumb = bool(pointer & 1) if self._arm else None
            self._named.setdefault(pointer - bool(thumb), ("pointer", thumb))
            if memory.fixup_at(site):
                self._firm.add(pointer - bool(thumb))

    def _drain(self) -> None:
        """Measure each function that is known to start, and so learn of those that it calls."""
        while self._waiting and self._budget > 0:
            address = heapq.heappop(self._waiting)
            if self._waiting and self._waiting[0] == address:
                continue
            start = self.starts[address]
            if size := self._stub_size(address):
                start.size = size
                self.stubs.add(address)
                continue
            if start.thumb is None:
                start.thumb = self._guess_thumb(address)
            extent = self._measure(address, start.thumb)
            self._keep(address, extent)

    def _keep(self, address: int, extent: Extent) -> None:
        start = self.starts[address]
        start.size = max(extent.end - address, 1)
        self._extents[address] = extent
        if not extent.returns and self._returning.get(address, True):
            self._returning[address] = False
            for caller in self._callers.get(address, ()):
                heapq.heappush(self._waiting, caller)
        # Code that ends badly may be data or in the wrong state, but a long run is neither.
        if not extent.sound and extent.instructions < 32:
            return
        for target, thumb in extent.calls:
            self._callers.setdefault(target, set()).add(address)
            self._add(target, "call", thumb)
        for target in extent.jumps_out:
            self._named.setdefault(target, ("tail-call", start.thumb))

    def _add(self, address: int, origin: str, thumb: bool) -> None:
        memory = self._memory
        if address in self.starts or not memory.is_code(address) or memory.in_stub_section(address):
            return
        if (holder := self._holder(address)) is not None:
            if self.starts[holder].declared or holder in self.stubs:
                return
            heapq.heappush(self._waiting, holder)
        self.starts[address] = _Start(origin, thumb=thumb)
        insort(self._order, address)
        heapq.heappush(self._waiting, address)

    def _fill(self, position: int, end: int) -> None:
        """Take each stretch of unclaimed code that reads as a function for one."""
        in_step = True  # False after bytes that are no code, until a clear start is seen
        while position < end and self._budget > 0:
            if (holder := self._holder(position)) is not None:
                position, in_step = holder + self.starts[holder].size, True
                continue
            previous = self._previous(position)
            thumb = self._arm and (previous is None or bool(self.starts[previous].thumb))
            dialect, limit = self._dialect(thumb), min(end, self._limit(position))
            padding = dialect.padding.match(
                self._memory.stored(position, min(limit - position, 4096))
            )
            skipped = padding.end() if padding else 0
            skipped = next(
                (n for n in range(min(skipped, 32)) if self._called(position + n)), skipped
            )
            if skipped or position % self._dialect(self._arm).alignment:
                position += skipped or 1
            elif size := self._stub_size(position):
                self._add(position, "gap", thumb)
                self._drain()
                position += size
            elif (in_step or self._is_clear_start(position)) and self._claim(position, previous):
                self._drain()
                position += dialect.alignment
            else:
                candidate = self._next_candidate(position, limit)
                self.unread_bytes += candidate - position
                position, in_step = candidate, False

    def _called(self, address: int) -> bool:
        """A function may begin with what looks like padding, such as a patchable nop."""
        named = self._named.get(address, ("", None))[0] == "call"
        return named and self._memory.stored(address, 1) not in (b"\xcc", b"\0")

    def _claim(self, address: int, previous: int | None) -> bool:
        origin, known_thumb = self._named.get(address, ("gap", None))
        guess = self._guess_thumb(address) if known_thumb is None else known_thumb
        extent = self._measure(address, guess)
        if not extent.sound:
            return False
        if previous is not None and self._belongs_to(previous, address, extent):
            earlier = self.starts[previous]
            earlier.size = extent.end - previous
            for target, thumb in extent.calls:
                self._add(target, "call", thumb)
            return True
        if extent.instructions < 3 and origin == "gap" and address % 4 and not self._arm:
            return False
        self.starts[address] = _Start(origin, thumb=guess)
        insort(self._order, address)
        self._keep(address, extent)
        return True

    def _belongs_to(self, previous: int, address: int, extent: Extent) -> bool:
        """Whether this is a handler, an unread case or dead code of the function before it."""
        earlier = self._extents.get(previous)
        end = previous + self.starts[previous].size
        if earlier is None or address - end > 16:
            return False
        if any(previous < target < end for target in extent.jumps_out):
            return True
        if address != end or self._is_clear_start(address):
            return False
        # After a last call, code that calls on without a frame of its own is no new function.
        frameless = extent.calls and extent.instructions < 4
        misplaced = address % 16 if self._dialect(False).alignment == 1 else frameless
        return earlier.unread_table or (earlier.ends_in_call and bool(misplaced))

    def _is_clear_start(self, address: int) -> bool:
        head = self._memory.stored(address, 12)
        states = {False, self._arm}
        return address in self._named or any(self._dialect(t).prologue.match(head) for t in states)

    def _next_candidate(self, address: int, limit: int) -> int:
        step = self._dialect(self._arm).alignment
        for candidate in range(address + step, limit, step):
            # x86 prologues are short enough to occur by chance, so they must be aligned too.
            if candidate in self._named or (
                (step > 1 or candidate % 16 == 0) and self._is_clear_start(candidate)
            ):
                return candidate
        return limit

    def _measure(self, address: int, thumb: bool) -> Extent:
        dialect, limit = self._dialect(thumb), self._limit(address)
        extent = measure(self._memory, dialect, address, limit, self._returns, self._firm)
        self._budget -= extent.instructions + 16
        return extent

    def _guess_thumb(self, address: int) -> bool:
        known = self._named.get(address, ("", None))[1]
        return guess_thumb(self._memory, address, self._limit(address)) if known is None else known

    def _returns(self, address: int) -> bool:
        if address not in self._returning:
            passage = read_stub(self._memory, address)
            fixup = self._memory.fixup_at(passage[2]) if passage and passage[2] else None
            self._returning[address] = import_returns(fixup.import_name or "") if fixup else True
        return self._returning[address]

    def _stub_size(self, address: int) -> int:
        """0 for a function, which is also what a thunk with a name of its own is taken for."""
        passage = read_stub(self._memory, address)
        if passage is None:
            return 0
        name = self._names.get(address)
        fixup = None if passage[2] is None else self._memory.fixup_at(passage[2])
        imported = (fixup and fixup.import_name) or ""
        same = name is None or name.strip("_").partition("@")[0] == imported.strip("_")
        return passage[0] if same or _VENEER.fullmatch(name or "") else 0

    def _dialect(self, thumb: bool) -> Dialect:
        return dialect_for(self._memory.image.machine, self._memory.image.endian, thumb)

    def _previous(self, address: int) -> int | None:
        index = bisect_right(self._order, address)
        return self._order[index - 1] if index else None

    def _holder(self, address: int) -> int | None:
        start = self._previous(address)
        return start if start is not None and address < start + self.starts[start].size else None

    def _limit(self, address: int) -> int:
        index = bisect_right(self._order, address)
        end = self._memory.code_end(address) or address
        return min(self._order[index], end) if index < len(self._order) else end

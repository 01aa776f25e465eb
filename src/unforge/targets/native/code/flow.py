"""Following control from a function's start to all the instructions that it can reach."""

from collections.abc import Callable, Iterator, Sequence

from unforge.targets.native.code.machines.dialect import TRAP, Dialect, Effect, Transfer
from unforge.targets.native.code.memory import Memory
from unforge.targets.native.code.model import Instruction, JumpTable, Span
from unforge.targets.native.code.values import Known, Values, propagate

type Continues = Callable[["Flow", Instruction, Transfer], bool]


class Flow:
    """The code within `spans` that control reaches from the start of the first.

    `continues` says whether control comes back from a call.
    """

    def __init__(
        self, memory: Memory, dialect: Dialect, spans: Sequence[Span], continues: Continues
    ) -> None:
        self.memory, self.dialect, self.spans = memory, dialect, spans
        self.entry = spans[0][0]
        self._continues = continues
        self._decoded: dict[int, Instruction] = {}
        self._roots: list[int] = []
        self._literals: set[int] = set()
        self.start_over()

    def start_over(self) -> None:
        """Forget the tables, and all that was reached only through them."""
        self.instructions: dict[int, Instruction] = {}
        self.transfers: dict[int, Transfer] = {}
        self.tables: dict[int, JumpTable] = {}
        self.data = set(self._literals)  # each byte of the literals and tables among the code
        self.undecodable: list[int] = []
        self.overruns: list[Instruction] = []  # after which control leaves the spans unbidden
        self._leaders: set[int] = set()
        self._exits: dict[int, tuple[int, ...]] = {}  # by a block's last instruction
        for root in self._roots:
            self._reach(root)

    def holds(self, address: int) -> bool:
        return self._end_of_span(address) is not None

    def follow(self, root: int, until_return: bool = False) -> bool:
        """Take in what `root` reaches. With `until_return`, stop at a return and say so."""
        self._roots.append(root)
        return self._reach(root, until_return)

    def only_reads_pc(self, instruction: Instruction, call: Transfer) -> bool:
        """A call to the next instruction is either that, or a last call to the next function."""
        after = instruction.address + instruction.size
        if call.target != after or not self.dialect.follows_values:
            return call.target == after
        return self.dialect.alignment == 1 and b"\x58" <= self.memory.stored(after, 1) <= b"\x5f"

    def ran_into_literals(self) -> bool:
        """Whether a call that never returns led on into data that was only later seen loaded."""
        return not self._literals.isdisjoint(self.instructions)

    def _reach(self, root: int, until_return: bool = False) -> bool:
        waiting = [root]
        while waiting:
            address = waiting.pop()
            self._leaders.add(address)
            if (end := self._end_of_span(address)) is None:
                continue
            transfer = self._run(address, end, waiting)
            if until_return and transfer and transfer.kind == "return":
                return True
        return False

    def add_table(self, table: JumpTable) -> None:
        self.tables[table.site] = table
        for span in table.spans:
            self._mark_data(*span)
        inside = tuple(target for target in dict.fromkeys(table.targets) if self.holds(target))
        self._exits[table.site] += inside
        for target in inside:
            self._reach(target)

    def mark_constants(self, most: int) -> None:
        """Mark what ARM code reaches by `adr`, since data there decodes as plausible code."""
        for instruction in self.instructions.values() if self.dialect.literal_pools else ():
            if instruction.mnemonic.startswith("adr") or ", pc, #" in instruction.operands:
                values = Values(self.memory, self.dialect, {})
                start = values.of(values.enter(instruction).address)
                if (
                    not start
                    or start % 4
                    or self.dialect.prologue.match(self.memory.stored(start, 4))
                ):
                    continue
                for address in range(start, start + most):
                    if address in self.instructions or not self.holds(address):
                        break
                    self.data.add(address)

    def leftovers(self) -> Iterator[int]:
        """The start of each stretch that is not yet code, data or padding, as they are taken in."""
        for address, size in self.spans:
            end = min(address + size, self.memory.code_end(address) or address)
            while address < end:
                if instruction := self.instructions.get(address):
                    address += instruction.size
                elif address in self.data:
                    address += 1
                elif (after := self.past_padding(address, end)) > address:
                    inner = (a for a in range(address, after) if a in self.instructions)
                    address = next(inner, after)
                else:
                    yield address
                    while address < end and address not in self.instructions:
                        address += 1

    def splits_instruction(self, address: int) -> bool:
        """Whether decoding on from the nearest known instruction passes over this address."""
        near = range(address, address - 2048, -1)
        at = next((a for a in near if a in self.instructions or a in self.data), address)
        if self.dialect.alignment > 1 or at in self.data:
            return address % self.dialect.alignment != 0
        while at < address and (found := self._decoded.get(at) or self._decode(at, address + 1)):
            at += found.size
        return at > address

    def past_padding(self, address: int, end: int) -> int:
        padding = self.dialect.padding.match(self.memory.stored(address, min(end - address, 256)))
        return address + (padding.end() if padding else 0)

    def indirect_jumps(self) -> list[int]:
        return sorted(
            site
            for site, transfer in self.transfers.items()
            if transfer.kind == "jump" and transfer.target is None and site not in self.tables
        )

    def blocks(self) -> tuple[dict[int, list[Instruction]], dict[int, tuple[int, ...]]]:
        """Each block's instructions, and its successors, in address order."""
        bodies, successors = {}, {}
        instructions, leaders, exits = self.instructions, self._leaders, self._exits
        for start in sorted(leaders.intersection(instructions)):
            body, address = [], start
            while True:
                body.append(instruction := instructions[address])
                if address in exits:
                    following = tuple(a for a in dict.fromkeys(exits[address]) if a in instructions)
                    break
                address += instruction.size
                if address in leaders or address not in instructions:
                    following = (address,) if address in instructions else ()
                    break
            bodies[start], successors[start] = body, following
        return bodies, successors

    def constants(
        self, bodies: dict[int, list[Instruction]], successors: dict[int, tuple[int, ...]]
    ) -> dict[int, Known]:
        """What is known at the start of each block that the entry reaches."""

        def run(block: int, known: Known) -> Known:
            values = Values(self.memory, self.dialect, known)
            for _ in self.walk(bodies[block], values):
                pass
            return values.known

        return propagate(self.entry, successors, run) if self.entry in bodies else {}

    def walk(self, body: list[Instruction], values: Values) -> Iterator[tuple[Instruction, Effect]]:
        """Each instruction, with `values` as they stand before it."""
        transfers = self.transfers
        for instruction in body:
            effect = values.enter(instruction)
            yield instruction, effect
            transfer = transfers.get(instruction.address)
            if transfer is not None and transfer.kind == "call":
                values.call(instruction, transfer.target)
            elif transfer is not None and transfer.kind == "return":
                pass  # a conditional one changes nothing for the code that follows
            elif effect.writes or effect.access == "write":
                values.step(instruction, effect)

    def _run(self, address: int, end: int, waiting: list[int]) -> Transfer | None:
        """Take in instructions up to the first that ends a block, and return its transfer."""
        instructions, decoded, dialect = self.instructions, self._decoded, self.dialect
        literals = dialect.alignment > 1
        previous = None
        while address not in instructions:
            if address >= end and (further := self._end_of_span(address)):
                end = further
            if address >= end or address in self.data:
                self.overruns += [previous] if previous else []
                return None
            instruction = decoded.get(address) or self._decode(address, end)
            if instruction is None:
                self.undecodable.append(address)
                return None
            instructions[address] = previous = instruction
            if literals and (literal := dialect.literal(instruction)):
                self._mark_data(*literal)
                self._literals.update(self.data.intersection(range(literal[0], sum(literal))))
            transfer = dialect.transfer(instruction)
            address += instruction.size
            if transfer is None or (transfer is TRAP and self._resumes(instruction, end)):
                continue
            self.transfers[instruction.address] = transfer
            if transfer.kind == "call" and (
                transfer.condition
                or self.only_reads_pc(instruction, transfer)
                or self._continues(self, instruction, transfer)
            ):
                continue
            last = instruction
            if dialect.delay_slot and (slot := self._decode(address, end)):
                instructions[address] = last = slot
                address += slot.size
            exits = [transfer.target] if transfer.kind == "jump" and transfer.target else []
            if transfer.condition:
                exits.append(address)
                self.overruns += [] if self.holds(address) else [last]
            self._exits[last.address] = tuple(exits)
            waiting += exits
            return transfer
        self._leaders.add(address)
        return None

    def _resumes(self, trap: Instruction, end: int) -> bool:
        """A lone int3 is a breakpoint, and the code after it is live. A run of them is padding."""
        after = trap.address + 1
        return trap.mnemonic == "int3" and after < end and self.memory.stored(after, 1) != b"\xcc"

    def _decode(self, address: int, end: int) -> Instruction | None:
        dialect = self.dialect
        window = min(96 if dialect.literal_pools else 320, end - address + 14)
        row = dialect.decode(self.memory.stored(address, window), address)
        if dialect.thumb:
            # Capstone carries an IT block's conditions only within a row, and data can look like
            # IT. So each block starts a row of its own, once control has really come to it.
            blocks = (n for n, each in enumerate(row) if n and each.mnemonic.startswith("it"))
            row = row[: next(blocks, None)]
        for instruction in row:
            self._decoded[instruction.address] = instruction
        return row[0] if row else None

    def _mark_data(self, address: int, size: int) -> None:
        if self.holds(address):
            self.data.update(range(address, address + size))

    def _end_of_span(self, address: int) -> int | None:
        for start, size in self.spans:
            if start <= address < start + size:
                return start + size
        return None

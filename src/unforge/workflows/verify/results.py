"""At which type two results are compared. The candidate's word on that is not the last."""

from unforge.targets.native.code.model import Procedure
from unforge.targets.native.program import Program
from unforge.workflows.verify import datatypes
from unforge.workflows.verify.abi import CallPlan
from unforge.workflows.verify.datatypes import DOUBLE, FLOAT, VOID, Type
from unforge.workflows.verify.emulation.machine import Machine
from unforge.workflows.verify.emulation.outcome import Outcome
from unforge.workflows.verify.model import Undecided
from unforge.workflows.verify.platforms import Platform
from unforge.workflows.verify.usage import ResultUse, result_made, result_use


def type_of_use(use: ResultUse, word: int) -> Type:
    if use.floating:
        return DOUBLE if use.size == 8 else FLOAT
    return datatypes.integer(2 * word if use.size > word else max(use.size, 1))


class ResultRule:
    def __init__(
        self,
        program: Program,
        platform: Platform,
        procedure: Procedure,
        declared: Type,
        known: Type | None,
    ) -> None:
        """`known` is the original's result type, from its debug info or an annotation."""
        self._platform, self.declared = platform, declared
        self.type, self.basis = declared, ""
        self._made: list[ResultUse] = []
        self._trivial = (
            len(program.listing(procedure).instructions) <= 6
            and not program.listing(procedure).calls
        )
        self._settled = known is not None
        self._wider_seen = self._effects_seen = False
        if known is not None:
            self._adopt(known, "its declared type")
        else:
            use = result_use(program, platform, procedure)
            wanted = use and type_of_use(use, platform.word)
            other_bank = (
                use and not declared.is_aggregate and use.floating != (declared.kind == "float")
            )
            if wanted and (wanted.size > declared.size or other_bank):
                self._adopt(wanted, "its callers")
            if not (use and use.size):
                self._made = result_made(program, platform, procedure)
        self._plan = CallPlan(platform, datatypes.function(self.type, []))

    def _adopt(self, wanted: Type, basis: str) -> None:
        declared = self.declared
        if declared.size and (declared.is_aggregate or wanted.is_aggregate):
            if wanted.size > declared.size:
                raise Undecided(
                    "hidden_result",
                    f"The candidate returns {declared.size} bytes, but by {basis} the original "
                    f"returns {wanted.size}.",
                )
            if wanted.size == declared.size and wanted.is_aggregate and declared.is_aggregate:
                self.type = wanted
        elif (wanted.size, wanted.kind == "float") != (declared.size, declared.kind == "float"):
            self.type, self.basis = wanted if wanted.size else VOID, basis

    @property
    def bits(self) -> int:
        return 80 if self.type.x87 else 8 * self.type.size

    def of_original(self, machine: Machine, outcome: Outcome) -> bytes:
        if not self.basis:
            return outcome.result
        if self._plan.result is None:
            return bytes(self.type.size)
        return machine.result(self._plan, self.type, outcome.registers)

    def of_candidate(self, outcome: Outcome) -> bytes | None:
        """Its result as C would convert it, or None if it has none of the right kind."""
        declared, wanted = self.declared, self.type
        if not self.basis:
            return outcome.result
        if not wanted.size:
            return b""
        if not declared.size or (declared.kind == "float") != (wanted.kind == "float"):
            return None
        return wanted.encode(declared.decode(outcome.result))

    def observe(self, outcome: Outcome, first_argument: bytes) -> None:
        """Note, from a valid run of the original, signs of a result that is not being compared."""
        state, size = outcome.state, self.type.size
        self._effects_seen |= bool(state.changed or state.heap or outcome.events or outcome.freed)
        if outcome.end != "returned" or self.type.kind not in ("void", "int", "bool"):
            return
        for made in self._made:
            whole = outcome.registers[: made.size]
            if not size:  # ARM's constructors return `this`
                self._wider_seen |= made.floating or whole != first_argument[: made.size]
            elif not made.floating and made.size > size:
                upper, negative = whole[size:], whole[size - 1] & 0x80
                extended = (
                    bytes(len(upper)),
                    b"\xff" * len(upper),
                    (b"\xff" * (4 - size)).ljust(len(upper), b"\0"),
                )
                self._wider_seen |= upper not in (extended if negative else extended[:1])

    def doubt(self) -> Undecided | None:
        # On ARM and on macOS the callee extends a char or short, so its callers read 32 bits.
        extends = self._platform.machine == "arm" or self._platform.system == "macos"
        if self.basis and max(self.declared.size, 4 * extends) < self.type.size:
            return Undecided(
                "hidden_result",
                f"The candidate returns {8 * self.declared.size} bits, but by {self.basis} the "
                f"original returns {self.bits}. No trial needed them all. Widen the result.",
            )
        if self._settled:
            return None
        if self._wider_seen:
            return Undecided(
                "hidden_result",
                f"The original computes a result wider than the {self.bits} bits that the "
                "candidate returns, and no caller or debug info shows how much of it counts. "
                "Widen the result, or annotate the function's prototype.",
            )
        floating = self.type.kind == "float"
        scalar = self.type.size and not self.type.is_aggregate and not self.type.x87
        if scalar and self._made and all(made.floating != floating for made in self._made):
            return Undecided(
                "hidden_result",
                f"The original leaves {'an integer' if floating else 'a float'} in its result "
                "register, but the candidate's result is of the other kind, so it was compared "
                "with a scratch value. Change the result's type, or annotate the prototype.",
            )
        if not self.type.size and not self._effects_seen and not self._trivial:
            return Undecided(
                "hidden_result",
                "The candidate returns nothing, and the original has no other effect to compare.",
            )
        return None

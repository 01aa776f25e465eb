"""The arguments of the function under test, laid out as one struct.

The candidate must not choose its own exam. So beside the parameters that it declares, the struct
has a field for each register and stack word that it leaves unused, and for the bits above each
parameter. An original that reads one of those takes something that the candidate does not.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from unforge.workflows.verify.abi import REGISTERS, CallPlan, Passing
from unforge.workflows.verify.datatypes import DOUBLE, FLOAT, Field, Type, integer
from unforge.workflows.verify.platforms import Platform

# What lies between a char or short and bit 32: anything, an extension, or it is not known which.
type Extension = Literal["noise", "signed", "unsigned", "unknown"]

_SPARE_STACK_WORDS = 8


class Spare(NamedTuple):
    field: Field
    place: int  # in the frame, where it is combined with what is there by exclusive or
    # "extension" is the bits between a char or short and 32, where the caller may have to fill them
    role: Literal["unused", "upper", "extension"]


class Frame:
    def __init__(
        self, platform: Platform, signature: Type, extension: Callable[[int, int], Extension]
    ) -> None:
        """`extension` is asked with a parameter's index and its place in the frame."""
        self.plan = plan = CallPlan(platform, signature)
        self._registers, self._word = REGISTERS[platform.machine], platform.word
        self.parameters: list[Field] = []
        self._size = 0
        for parameter in signature.fields:
            self.parameters.append(self._field(parameter.name, parameter.type))
        self.declared_bytes = self._size = -(-self._size // 16) * 16
        stack_words = -(-plan.rest.stack // self._word) + _SPARE_STACK_WORDS
        self._frame_bytes = self._registers.stack_at + stack_words * self._word
        self.spares: list[Spare] = []
        self._extended: list[tuple[Field, int, int]] = []
        for index, (parameter, passing) in enumerate(
            zip(self.parameters, plan.arguments, strict=True)
        ):
            narrow = parameter.type.is_integer and parameter.type.size < 4
            above = extension(index, passing.pieces[0].place) if narrow else "noise"
            self._add_upper_bits(parameter, passing, above, platform)
        self._add_unused()
        fields = self.parameters + [spare.field for spare in self.spares]
        self.type = Type("struct", self._size, "arguments", fields=fields)

    def _field(self, name: str, type_: Type) -> Field:
        offset = -(-self._size // 8) * 8
        self._size = offset + type_.size
        return Field(name, offset, type_)

    def _add_upper_bits(
        self, parameter: Field, passing: Passing, above: Extension, platform: Platform
    ) -> None:
        type_ = parameter.type
        if (
            passing.indirect
            or not passing.pieces
            or not (type_.is_integer or type_.kind == "float")
        ):
            return
        place, size = passing.pieces[0].place, type_.size
        packed = place >= self._registers.stack_at and platform.system == "macos"
        if size >= self._word or (packed and platform.machine == "aarch64"):
            return
        if type_.is_integer and (above == "signed" or (type_.signed and above != "unsigned")):
            self._extended.append((parameter, place, self._word))
        for first, last in ((1, 2), (2, 4), (4, 8)):
            if size <= first and last <= self._word and (last == 8 or "signed" not in above):
                name = f"bits {8 * first}-{8 * last - 1} of {parameter.name}"
                added = self._field(name, integer(last - first, signed=False))
                role = "extension" if above == "unknown" and last <= 4 else "upper"
                self.spares.append(Spare(added, place + first, role))  # type: ignore[arg-type]

    def _add_unused(self) -> None:
        registers, plan = self._registers, self.plan
        passings = [*plan.arguments, *filter(None, [plan.result_pointer])]
        taken = {at for p in passings for place, _, n in p.pieces for at in range(place, place + n)}
        word = integer(self._word)
        places = [(name, n * self._word, word) for n, name in enumerate(registers.integers)]
        for n, name in enumerate(registers.floats):
            at = registers.floats_at + n * registers.float_size
            if registers.float_size == 8:
                places += [(f"s{2 * n + half}", at + 4 * half, FLOAT) for half in (0, 1)]
            else:
                places.append((name, at, DOUBLE))
        for at in range(registers.stack_at, self._frame_bytes, self._word):
            places.append((f"stack word {(at - registers.stack_at) // self._word}", at, word))
        for name, at, type_ in places:
            if at not in taken:
                self.spares.append(
                    Spare(self._field(f"{name} (no parameter)", type_), at, "unused")
                )

    def build(
        self, block: bytes, copies_at: int, result_at: int
    ) -> tuple[bytes, list[tuple[int, bytes]]]:
        """The frame for these arguments, and the copies of those that are passed by address."""
        frame, copies = bytearray(self._frame_bytes), []
        for parameter, place, width in self._extended:
            if block[parameter.offset + parameter.type.size - 1] & 0x80:
                frame[place : place + width] = b"\xff" * width
        for parameter, passing in zip(self.parameters, self.plan.arguments, strict=True):
            value = block[parameter.offset : parameter.offset + parameter.type.size]
            if passing.indirect:
                copies.append((copies_at, value))
                value = copies_at.to_bytes(self._word, "little")
                copies_at += -(-parameter.type.size // 16) * 16
            passing.scatter(value, frame)
        if self.plan.result_pointer:
            self.plan.result_pointer.scatter(result_at.to_bytes(self._word, "little"), frame)
        for (_, offset, type_, _), place, role in self.spares:
            value = block[offset : offset + type_.size]
            if role != "unused" and frame[place]:  # the extension of a negative number
                value = bytes(byte ^ 0xFF for byte in value)
            frame[place : place + len(value)] = value
        return bytes(frame), copies

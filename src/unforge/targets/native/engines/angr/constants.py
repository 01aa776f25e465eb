"""Numbers in the code that stand for a string or a function."""

from dataclasses import dataclass
from typing import Any

from angr import sim_type

from unforge.targets.native.engines.angr.scope import Scope
from unforge.targets.native.engines.angr.space import AddressSpace

_LONGEST_LITERAL = 4096
_SURELY_TEXT = 4  # fewer characters may as well be the start of a table of numbers
_SMALL = 0x10000
_CONTROLS = frozenset("\t\n\r\a\b\f\v\x1b")


@dataclass(frozen=True)
class Literal:
    text: str
    wide: bool = False


def literal_at(space: AddressSpace, address: int, expected: bool) -> Literal | None:
    """The constant string here. `expected` says that the code takes the address as a char *."""
    if not space.is_constant_data(address) or address in space.program.annotations.globals:
        return None
    data = space.program.read(address, _LONGEST_LITERAL)
    narrow, terminator, rest = data.partition(b"\0")
    if len(narrow) == 1 and not expected and space.program.image.format == "pe":
        wide = data[: len(data) & ~1].decode("utf-16-le", "replace").partition("\0")[0]
        if len(wide) >= _SURELY_TEXT and wide.isascii() and _is_text(wide):
            return Literal(wide, wide=True)
    try:
        text = narrow.decode()
    except UnicodeDecodeError:
        return None
    if not terminator or not _is_text(text):
        return None
    if expected or len(text) >= _SURELY_TEXT:
        return Literal(text)
    # The strings of a pool lie end to end; a small number is followed by zeros.
    following = rest[:_SURELY_TEXT].partition(b"\0")[0].decode("latin-1")
    preceding = space.program.read(address - 2, 2).decode("latin-1") if address > 2 else ""
    pooled = following.isascii() and len(following) > 1 and _is_text(following)
    suffix = len(preceding) == 2 and preceding.isascii() and _is_text(preceding)
    return Literal(text) if pooled or suffix or len(text) > 1 else None


def _is_text(text: str) -> bool:
    return all(character.isprintable() or character in _CONTROLS for character in text)


def is_address(scope: Scope, constant: Any) -> bool:
    """Whether there is a sign, beyond its size, that this number is an address."""
    if not isinstance(constant.value, int):
        return False
    address = scope.space.linked(constant.value)
    named = constant.value >= _SMALL and scope.space.data_symbol_at(address)
    return address in scope.graph.addresses_taken or bool(named)


def constant_reference(generator: Any, constant: Any, expected: Any) -> tuple[Any, Any] | None:
    """The type and the referent with which to print a constant, if it is one of these."""
    scope: Scope = generator.project.scope
    space, program = scope.space, scope.space.program
    if not isinstance(constant.value, int) or constant.bits != space.arch.bits:
        return None
    address, code = space.linked(constant.value), space.linked_code(constant.value)
    # Firmware may be loaded so low that any small number is an address.
    as_text = isinstance(getattr(expected, "pts_to", None), sim_type.SimTypeChar)
    sure = address in scope.graph.addresses_taken or (as_text and constant.value)
    if constant.value < _SMALL and not sure:
        return None

    def pointer(target: Any) -> Any:
        return sim_type.SimTypePointer(target).with_arch(space.arch)

    imported = space.import_at(address)
    if (imported and imported.kind != "data") or space.starts_function(code):
        function = generator.kb.functions.function(constant.value, create=True)
        function.returning = function.returning is not False
        function.name = scope.prototypes.name_of(address)
        return pointer(sim_type.SimTypeBottom(label="void")), function
    named = program.annotations.names.get(address) or space.data_symbol_at(address)
    if named or address in scope.graph.addresses_read:
        return None
    if literal := literal_at(space, address, as_text):
        if literal.wide:
            return pointer(sim_type.SimTypeWideChar()), literal.text.encode("utf-16-le")
        return pointer(sim_type.SimTypeChar()), literal.text
    return None

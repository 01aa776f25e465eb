"""The C text of annotations as angr's types.

angr's own reader makes `long` 64 bits wide on Windows, and copies a struct where a typedef names
it, which loses the fields of one that is defined later.
"""

import operator
import re
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from angr import sim_type
from pycparser import c_ast, c_parser

from unforge.targets.native.engines.angr.debug_types import integer_type, named_type
from unforge.targets.native.engines.angr.space import AddressSpace

_FIXED = {f"{u}int{8 * size}_t": (size, not u) for u in ("", "u") for size in (1, 2, 4, 8)}
_WORDS = {"size_t": False, "uintptr_t": False, "ssize_t": True, "intptr_t": True, "ptrdiff_t": True}
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "<<": lambda value, by: value << min(by, 64),
    ">>": operator.rshift,
    "|": operator.or_,
    "&": operator.and_,
    "^": operator.xor,
}


def declared_type(
    text: str, named: dict[str, Any], space: AddressSpace, elsewhere: Callable[[str], Any]
) -> Any:
    """The type of the last thing that `text` declares. New types are added to `named`.

    `elsewhere` may supply a struct that the text uses and no annotation defines.
    """
    text = re.sub(r"/\*.*?\*/|//[^\n]*", " ", text, flags=re.DOTALL)
    known = {*_FIXED, *_WORDS, "bool", "wchar_t", *named} & set(re.findall(r"\w+", text))
    prelude = "".join(f"typedef int {name};" for name in sorted(known))
    try:
        nodes = c_parser.CParser().parse(f"{prelude}{text.strip().rstrip(';')};").ext[len(known) :]
    except c_parser.ParseError as error:
        raise ValueError(str(error)) from None
    reader, kind = _Reader(named, space, elsewhere), None
    for node in nodes:
        kind = reader.read(node.type, node.name if isinstance(node, c_ast.Typedef) else None)
        if isinstance(node, c_ast.Typedef):
            named[node.name] = kind = named_type(kind, node.name)
    return kind


class _Reader:
    def __init__(
        self, named: dict[str, Any], space: AddressSpace, elsewhere: Callable[[str], Any]
    ) -> None:
        self._named, self._space, self._elsewhere = named, space, elsewhere
        self._windows = space.program.image.format == "pe"

    def read(self, node: Any, alias: str | None = None) -> Any:
        return self._build(node, alias).with_arch(self._space.arch)

    def _build(self, node: Any, alias: str | None) -> Any:
        match node:
            case c_ast.TypeDecl() | c_ast.Typename() | c_ast.Decl():
                return self.read(node.type, alias)
            case c_ast.PtrDecl():
                return sim_type.SimTypePointer(self.read(node.type, alias and f"{alias}_target"))
            case c_ast.ArrayDecl():
                length = self._number(node.dim) if node.dim else 0
                return sim_type.SimTypeArray(self.read(node.type), length)
            case c_ast.FuncDecl():
                return self._function(node)
            case c_ast.Struct() | c_ast.Union():
                return self._aggregate(node, alias)
            case c_ast.Enum():
                return self._enum(node, alias)
            case c_ast.IdentifierType():
                return self._plain(node.names)
        raise ValueError(f"{type(node).__name__} is not understood")

    def _plain(self, words: list[str]) -> Any:
        name, word = words[0], self._space.word
        if name in self._named:
            return self._named[name]
        special = _FIXED | {each: (word, signed) for each, signed in _WORDS.items()}
        special |= {
            "bool": (1, False),
            "_Bool": (1, False),
            "wchar_t": (2 if self._windows else 4, False),
        }
        if name in special:
            return named_type(integer_type(*special[name]), name)
        if "void" in words:
            return sim_type.SimTypeBottom(label="void")
        if "float" in words:
            return sim_type.SimTypeFloat()
        if "double" in words:
            return sim_type.SimTypeLongDouble() if "long" in words else sim_type.SimTypeDouble()
        size = (4, 4 if self._windows else word, 8)[min(words.count("long"), 2)]
        size = 1 if "char" in words else 2 if "short" in words else size
        return integer_type(size, "unsigned" not in words)

    def _function(self, node: Any) -> Any:
        parameters = node.args.params if node.args else []
        kinds: list[Any] = []
        names: list[str] = []
        for parameter in parameters:
            if not isinstance(parameter, c_ast.EllipsisParam):
                kind = self.read(parameter)
                if isinstance(kind, sim_type.SimTypeArray | sim_type.SimTypeFunction):
                    kind = sim_type.SimTypePointer(getattr(kind, "elem_type", kind))
                if not isinstance(kind, sim_type.SimTypeBottom):
                    kinds.append(kind)
                    names.append(parameter.name or f"a{len(names)}")
        variadic = any(isinstance(each, c_ast.EllipsisParam) for each in parameters)
        return sim_type.SimTypeFunction(
            kinds, self.read(node.type), arg_names=names, variadic=variadic
        )

    def _aggregate(self, node: Any, alias: str | None) -> Any:
        keyword = "struct" if isinstance(node, c_ast.Struct) else "union"
        name = node.name or alias or f"unnamed_{len(self._named)}"
        key = f"{keyword} {name}"
        annotated = node.decls is not None or key in self._space.program.annotations.types
        if key not in self._named and not annotated and (found := self._elsewhere(key)):
            return found
        make = sim_type.SimStruct if keyword == "struct" else sim_type.SimUnion
        kind = self._named.setdefault(key, make({}, name=name).with_arch(self._space.arch))
        if node.decls is not None:
            setattr(kind, "fields" if keyword == "struct" else "members", self._fields(node.decls))
        return kind

    def _fields(self, declarations: list[Any]) -> OrderedDict[str, Any]:
        """Bit fields that share a unit of storage become one field."""
        fields: OrderedDict[str, Any] = OrderedDict()
        free_bits = 0
        for field in declarations:
            kind, name = self.read(field.type), field.name or f"unnamed_{len(fields)}"
            if field.bitsize is None:
                fields[name], free_bits = kind, 0
            elif 0 < (bits := self._number(field.bitsize)) <= free_bits:
                free_bits -= bits
            elif bits:
                fields[f"bit_fields_from_{name}"], free_bits = kind, kind.size - bits
            else:
                free_bits = 0
        return fields

    def _enum(self, node: Any, alias: str | None) -> Any:
        name = node.name or alias or f"unnamed_{len(self._named)}"
        key = f"enum {name}"
        if node.values is None:
            return self._named.get(key) or self._elsewhere(key) or sim_type.SimTypeInt()
        members: dict[str, int] = {}
        value = -1
        for each in node.values.enumerators:
            value = members[each.name] = (
                self._number(each.value, members) if each.value else value + 1
            )
        self._named[key] = sim_type.SimTypeEnum(members, name=name).with_arch(self._space.arch)
        return self._named[key]

    def _number(self, node: Any, nearby: dict[str, int] | None = None) -> int:
        match node:
            case c_ast.Constant(type="char") if len(node.value) == 3:
                return ord(node.value[1])
            case c_ast.Constant():
                digits = node.value.rstrip("uUlL")
                return int(digits, 8 if digits.isdigit() and digits.startswith("0") else 0)
            case c_ast.UnaryOp(op="sizeof"):
                return int(self.read(node.expr).size // 8)
            case c_ast.UnaryOp(op="-" | "+" | "~"):
                value = self._number(node.expr, nearby)
                return {"-": -value, "+": value, "~": ~value}[node.op]
            case c_ast.BinaryOp() if node.op in _OPERATORS:
                left, right = self._number(node.left, nearby), self._number(node.right, nearby)
                if right or node.op not in "/%":
                    return _OPERATORS[node.op](left, right)
            case c_ast.ID():
                enums = [
                    k.members for k in self._named.values() if isinstance(k, sim_type.SimTypeEnum)
                ]
                for members in [nearby or {}, *enums]:
                    if node.name in members:
                        return int(members[node.name])
        raise ValueError("a constant is not understood")

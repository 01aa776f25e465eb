"""Values as C expressions.

An integer expression may have any type, so long as its value and the IR's agree in the value's
own bits. Casts are added where an operation looks further: division, comparison, right shifts.
"""

from dataclasses import replace

from unforge.workflows.recover.ir.algebra import binary, compare, invert, resize
from unforge.workflows.recover.ir.types import (
    BOOL,
    CHAR,
    INT,
    POINTER,
    VOID,
    Callee,
    Signature,
    Type,
    container,
    floating,
    integer,
    unsupported,
)
from unforge.workflows.recover.ir.values import (
    COMPARISONS,
    DIVISIONS,
    FLOAT_ARITHMETIC,
    Value,
    mask,
    node,
    signed,
)
from unforge.workflows.recover.passes.inference import PLACES, Inference, is_float_function
from unforge.workflows.recover.writing.memory import Memory
from unforge.workflows.recover.writing.symbols import Symbols
from unforge.workflows.recover.writing.text import (
    CONDITIONAL,
    POSTFIX,
    UNARY,
    Text,
    character_literal,
    float_literal,
    infix,
    number_literal,
    prefix,
    promoted,
)

SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^",
    "shl": "<<", "shr": ">>", "sar": ">>", "eq": "==", "ne": "!=", "lt": "<", "le": "<=",
    "both": "&&", "either": "||",
}  # fmt: skip
_MIRRORED = {"<": ">", "<=": ">=", "==": "==", "!=": "!="}
_ORDERS = {(1, 0, 0): "<", (1, 1, 0): "<=", (0, 1, 0): "==", (0, 1, 1): ">=", (0, 0, 1): ">"}


class Expressions:
    def __init__(
        self, types: Inference, symbols: Symbols, word: int, own: str, signature: Signature
    ) -> None:
        self.types, self.symbols, self.word = types, symbols, word
        self._own, self._signature = own, signature
        self.names: dict[Value, Text] = {}
        self.memory = Memory(self)
        self.may_overflow = False
        self._written: dict[tuple[Value, str], Text] = {}

    def cast(self, text: Text, kind: Type) -> Text:
        if text.type == kind:
            return text
        return prefix(f"({self.symbols.spell(kind)})", text, kind)

    def natural(self, value: Value, wanted: Type | None = None) -> Text:
        """In whatever type needs the fewest casts. `wanted` guides loads and constants."""
        key = value, wanted.kind if wanted else ""
        if key not in self._written:
            self._written[key] = self._write(value, wanted)
        return self._written[key]

    def converted(self, value: Value, kind: Type) -> Text:
        """Fit to be assigned to something of this type."""
        if kind.kind == "float":
            return self.real(value)
        if kind.kind != "pointer":
            if value.op == "const" and kind.bits > 1:
                return self._beside(value, Text("", kind), kind.signed)
            return self.number(value)
        text = self.natural(value, kind)
        if value.number == 0:
            return Text("0", kind)
        if text.type.kind != "pointer":
            return self.cast(self._of_width(self.number(value), self.word, False), kind)
        fits = VOID in (kind.target, text.type.target) or kind.target == text.type.target
        return text if fits and kind.constant >= text.type.constant else self.cast(text, kind)

    def number(self, value: Value) -> Text:
        text = self.natural(value, integer(value.bits))
        if text.type.kind == "pointer":
            return self.cast(text, integer(self.word))
        if text.type.kind == "float":
            return self._reinterpreted(text, integer(value.bits, False))
        return text

    def real(self, value: Value) -> Text:
        kind = floating(value.bits)
        text = self.natural(value, kind)
        return text if text.type.kind == "float" else self._reinterpreted(self.number(value), kind)

    def _reinterpreted(self, text: Text, kind: Type) -> Text:
        real = floating(kind.bits)
        name, spell = f"{self.symbols.spell(real)}_bits", self.symbols.spell
        members = f"{spell(real, 'value')}; {spell(integer(kind.bits, False), 'bits')};"
        self.symbols.declarations[name] = f"union {name} {{ {members} }};"
        given, taken = ("bits", "value") if kind == real else ("value", "bits")
        return Text(f"(union {name}){{.{given} = {text.text}}}.{taken}", kind)

    def _of_width(self, text: Text, bits: int, is_signed: bool) -> Text:
        return text if text.type.bits == bits else self.cast(text, integer(bits, is_signed))

    def exact(self, value: Value, is_signed: bool) -> Text:
        """With the very number that the value's bits stand for."""
        bits = value.bits
        if value.op == "const":
            return number_literal(signed(value.detail, bits) if is_signed else value.detail, bits)
        text, kind = self.number(value), integer(bits, is_signed)
        if bits == 1:
            return prefix("-", text, CHAR) if is_signed else text
        if bits != kind.bits:
            wide = integer(max(32, kind.bits), is_signed)
            masked = infix(
                text, "&", number_literal(mask(bits), wide.bits, True), promoted(text.type, wide)
            )
            if is_signed:
                sign = number_literal(1 << bits - 1, 64, True)
                masked = infix(infix(self.cast(masked, wide), "^", sign, wide), "-", sign, wide)
            return self.cast(masked, wide)
        small = text.type.signed and text.type.bits <= bits and not value.ones >> (bits - 1)
        return text if small or kind.holds(text.type) else self.cast(text, kind)

    def condition(self, value: Value) -> Text:
        if value.op == "ne" and value.args[1].number == 0:
            return self._testable(value.args[0])
        return self.number(value)

    def _testable(self, value: Value) -> Text:
        text = self.natural(value)
        return text if text.type.kind == "pointer" else self.exact(value, text.type.signed)

    def _write(self, value: Value, wanted: Type | None) -> Text:
        op, args, bits = value.op, value.args, value.bits
        floats = wanted is not None and wanted.kind == "float"
        if op == "var":
            return self.names[value]
        if op == "const":
            literal = float_literal(value.detail, bits) if floats else None
            return literal or self.exact(value, bits > 1)
        if op in PLACES:
            return self.memory.pointer(value) or Text("0", POINTER)
        if op == "load":
            return self.memory.access(args[0], bits, wanted or self.types.of(value))
        if op == "call":
            return self._call(value)
        if op in ("add", "sub") and bits == self.word and (text := self.memory.pointer(value)):
            return text
        if op in ("xor", "and") and (text := self._sign_changed(value, floats)):
            return text
        if op in COMPARISONS:
            return self._comparison(op, *args)
        if op == "select":
            return self._choice(value, wanted)
        if op in ("both", "either"):
            return infix(self.condition(args[0]), SYMBOLS[op], self.condition(args[1]), BOOL)
        return self._floating(value) or self._integer(value)

    def _integer(self, value: Value) -> Text:
        op, args, bits = value.op, value.args, value.bits
        if op in ("zext", "sext"):
            return self.exact(args[0], op == "sext")
        if op == "slice":
            whole = self.number(args[0])
            if not value.detail:
                return whole
            whole = self._wide_enough(whole, args[0].bits)
            return infix(whole, ">>", number_literal(value.detail, 32), promoted(whole.type))
        if op == "join":
            return self._joined(value)
        if op == "not" and bits == 1:
            return prefix("!", self.number(args[0]), BOOL)
        if op in ("not", "neg"):
            operand = self._wide_enough(self.number(args[0]), bits)
            self.may_overflow |= op == "neg"
            return prefix("~" if op == "not" else "-", operand, promoted(operand.type))
        if op in ("shl", "shr", "sar"):
            left = self.number(args[0]) if op == "shl" else self.exact(args[0], op == "sar")
            left = self._wide_enough(left, bits, op != "shr")
            return infix(left, SYMBOLS[op], self._count(args[1]), promoted(left.type))
        if op in DIVISIONS:
            left, right = (self.exact(arg, op[0] == "s") for arg in args)
            if promoted(left.type, right.type).bits < bits and op[0] == "s" and not args[1].number:
                left = self.cast(left, integer(bits))
            return infix(left, SYMBOLS[op[1:]], right, promoted(left.type, right.type))
        if op in ("umulh", "smulh"):
            wide = integer(max(32, bits * 2), op == "smulh")
            left, right = (self.exact(arg, wide.signed) for arg in args)
            product = infix(self.cast(left, wide), "*", right, wide)
            return infix(product, ">>", number_literal(bits, 32), wide)
        if op in SYMBOLS:
            return self._arithmetic(value)
        raise unsupported(f"the operation `{op}` on its values could not be worked out")

    def _count(self, count: Value) -> Text:
        return self.number(count) if count.op in ("and", "const") else self.exact(count, False)

    def _wide_enough(self, text: Text, bits: int, is_signed: bool = True) -> Text:
        if promoted(text.type).bits >= bits:
            return text
        if text.text.isdigit() and bits == 64:
            return Text(text.text + ("LL" if is_signed else "ULL"), integer(64, is_signed))
        return self.cast(text, integer(bits, is_signed))

    def _arithmetic(self, value: Value) -> Text:
        op, (a, b), bits = value.op, value.args, value.bits
        if op == "sub" and (distance := self.memory.distance(a, b)):
            return distance
        left, logical = self.number(a), op in ("and", "or", "xor")
        if b.op != "const":
            right = self.number(b)
        elif logical:
            number = signed(b.detail, bits)
            right = number_literal(
                number if -4096 <= number < 0 and bits > 16 else b.detail, bits, True
            )
        else:
            number = signed(b.detail, bits)
            if op == "add" and number < 0:
                op, number = "sub", -number
            right = number_literal(number, bits)
            if op != "mul" and number in (48, 65, 97) and left.type.bits == 8:
                right = replace(right, text=character_literal(number) or right.text)
        if bits == 1:
            return infix(left, SYMBOLS[op], right, BOOL)
        kind = promoted(left.type, right.type)
        if op == "and" and kind == INT and b.op == "const" and b.detail < 128:
            return infix(left, "&", right, CHAR)  # its range, which spares later casts
        if kind.bits < bits:
            left = self._wide_enough(left, bits)
            kind = left.type
        harmless = (
            max(left.type.bits, 8 if b.op == "const" else right.type.bits) <= 16 and op != "mul"
        )
        self.may_overflow |= kind.signed and not logical and not harmless
        return infix(left, SYMBOLS[op], right, kind)

    def _joined(self, value: Value) -> Text:
        total, at = None, 0
        for piece in value.args:
            wide = node("zext", max(32, container(value.bits)), (piece,))
            if piece.number != 0:
                term = binary("shl", resize(piece, wide.bits) if piece.op == "const" else wide, at)
                total = node("or", wide.bits, (total, term)) if total else term
            at += piece.bits
        assert total
        return self.number(total)

    def _beside(self, constant: Value, other: Text, is_signed: bool) -> Text:
        text = self.exact(constant, is_signed)
        letter = other.type.bits == 8 and other.type.signed and character_literal(constant.detail)
        return replace(text, text=letter) if letter else text

    def _comparison(self, op: str, a: Value, b: Value) -> Text:
        symbol = SYMBOLS[op[-2:]]
        if a.op == "const":
            a, b, symbol = b, a, _MIRRORED[symbol]
        if (
            symbol == "<="
            and a.bits >= 32
            and 0 < (b.number or 0) < 1 << 30
            and b.detail % 10 in (3, 5, 7, 9)
            and b.detail not in (5, 57)
        ):
            b, symbol = binary("add", b, 1), "<"
        if op == "eq" and b.number == 0:
            return prefix("!", self._testable(a), BOOL)
        left, right = self.natural(a), self.natural(b)
        if left.type.kind == "pointer" and op[0] != "s":
            if right.type.kind == "pointer" or (b.number == 0 and op == "ne"):
                if right.type.target not in (None, left.type.target):
                    left, right = self.cast(left, POINTER), self.cast(right, POINTER)
                return infix(left, symbol, right, BOOL)
        is_signed = self.number(a).type.signed if op in ("eq", "ne") else op[0] == "s"
        left = self.exact(a, is_signed)
        right = self._beside(b, left, is_signed) if b.op == "const" else self.exact(b, is_signed)
        whole = integer(a.bits, False) if a.bits in (32, 64) and not is_signed else None
        if b.op != "const" and left.type == whole and self.number(b).type.bits <= a.bits:
            right = self.number(b)  # C converts it by itself
        elif right.type == whole and self.number(a).type.bits <= a.bits:
            left = self.number(a)
        return infix(left, symbol, right, BOOL)

    def _choice(self, value: Value, wanted: Type | None) -> Text:
        test, *arms = value.args
        kinds = [self.natural(arm, wanted).type for arm in arms]
        pointer = next((kind for kind in kinds if kind.kind == "pointer"), None)
        if any(kind.kind == "float" for kind in kinds):
            kind, texts = floating(value.bits), [self.real(arm) for arm in arms]
        elif pointer:
            kind = replace(pointer, constant=any(each.constant for each in kinds))
            texts = [self.converted(arm, kind) for arm in arms]
            texts = [t if t.type.target == kind.target else self.cast(t, kind) for t in texts]
        else:
            texts = [self.number(arm) for arm in arms]
            kind = promoted(texts[0].type, texts[1].type)
            if kind.bits < value.bits and not kind.signed and any(t.type.signed for t in texts):
                texts[0] = self._wide_enough(texts[0], value.bits)
                kind = texts[0].type
            kind = BOOL if value.bits == 1 else kind
        then, otherwise = texts[0].within(CONDITIONAL + 1), texts[1].within(CONDITIONAL)
        return Text(
            f"{self.condition(test).within(CONDITIONAL + 1)} ? {then} : {otherwise}",
            kind,
            CONDITIONAL,
        )

    def _sign_changed(self, value: Value, floats: bool) -> Text | None:
        (operand, pattern), bits = value.args, value.bits
        if pattern.number != (1 << bits - 1 if value.op == "xor" else mask(bits - 1)):
            return None
        if bits not in (32, 64) or not (floats or self.natural(operand).type.kind == "float"):
            return None
        if value.op == "xor":
            return prefix("-", self.real(operand), floating(bits))
        return self._math("fabs" + "f" * (bits == 32), bits, operand)

    def _math(self, name: str, bits: int, *args: Value) -> Text:
        if name == self._own:
            name = f"__builtin_{name}"
        else:
            self.symbols.headers.add("math.h")
        return Text(f"{name}({', '.join(self.real(arg).text for arg in args)})", floating(bits))

    def _floating(self, value: Value) -> Text | None:
        op, args, bits = value.op, value.args, value.bits
        if op in FLOAT_ARITHMETIC:
            left, right = self.real(args[0]), self.real(args[1])
            if args[1].op in _WIDENINGS and args[1].args[0].bits < 64 * (
                1 + (args[1].op != "fconvert")
            ):
                right = self._unconverted(args[1])
            elif args[0].op in _WIDENINGS and args[0].args[0].bits < 64 * (
                1 + (args[0].op != "fconvert")
            ):
                left = self._unconverted(args[0])
            return infix(left, SYMBOLS[op[1:]], right, floating(bits))
        if op in _WIDENINGS:
            return self.cast(self._unconverted(value), floating(bits))
        if op in ("to_signed", "to_unsigned"):
            return self.cast(self.real(args[0]), integer(bits, op == "to_signed"))
        if op == "complex":
            parts = ", ".join(self.real(arg).text for arg in args)
            return Text(f"__builtin_complex({parts})", floating(bits))
        if is_float_function(value):
            return self._math(value.detail, bits, *args)
        if op == "pure":
            self.symbols.headers |= set() if value.detail[0] == "_" else {"ctype.h"}
            kind = integer(bits, "bswap" not in value.detail)
            return Text(f"{value.detail}({self.number(args[0]).text})", kind)
        return self._order(value) if op == "order" else None

    def _unconverted(self, value: Value) -> Text:
        operand = value.args[0]
        return (
            self.real(operand)
            if value.op == "fconvert"
            else self.exact(operand, value.op == "from_signed")
        )

    def _order(self, value: Value) -> Text:
        outcomes = value.detail
        if value.bits > 1:
            first = max(outcomes)
            test = compare("eq", value, first)
            rest = tuple(min(outcomes) if each == first else each for each in outcomes)
            other = node("order", value.bits, value.args, rest) if len(set(rest)) > 1 else None
            arms = (
                node("const", value.bits, (), first),
                other or node("const", value.bits, (), rest[0]),
            )
            return self.number(node("select", value.bits, (test, *arms)))
        left, right = (self.real(arg) for arg in value.args)
        if value.args[0].op == "const":
            left, right, outcomes = right, left, (*outcomes[2::-1], outcomes[3])
        if outcomes == (1, 0, 1, 1):
            return infix(left, "!=", right, BOOL)
        if outcomes in ((0, 0, 0, 1), (1, 0, 1, 0)):
            name = "isunordered" if outcomes[3] else "islessgreater"
            return Text(f"__builtin_{name}({left.text}, {right.text})", BOOL)
        if outcomes[:3] in _ORDERS and not outcomes[3]:
            return infix(left, _ORDERS[outcomes[:3]], right, BOOL)
        return prefix("!", self.number(invert(value)), BOOL)

    def _call(self, value: Value) -> Text:
        callee: Callee = value.detail
        signature, passed, args = callee.signature, callee.passed, value.args
        if callee.name is None:
            target, suits = self.converted(args[-1], POINTER), False
        else:
            name, suits = self.symbols.function(callee)
            target = Text(name, POINTER)
            if name == self._own:
                return self._recursion(value)
        if not suits:
            kind = self.symbols.spell(signature.result, f"(*)({self.symbols.listed(signature)})")
            target = Text(f"(({kind}){target.within(UNARY)})", POINTER)
        texts = [self.converted(arg, kind) for arg, kind in zip(args, passed, strict=False)]
        for index in range(len(signature.parameters), len(passed)):  # nothing converts these
            kind = passed[index]
            if kind.kind == "integer" and promoted(texts[index].type).bits != kind.bits:
                texts[index] = self.cast(texts[index], kind)
            elif texts[index].text == "0" and kind.kind == "pointer":
                texts[index] = Text("(void *)0", POINTER, UNARY)
        return Text(
            f"{target.within(POSTFIX)}({', '.join(t.text for t in texts)})", signature.result
        )

    def _recursion(self, value: Value) -> Text:
        """Match the arguments with the function's own parameters, floats and others apart."""
        given = list(zip(value.args, value.detail.passed, strict=True))
        texts = []
        for kind in self._signature.parameters:
            found = next(
                (p for p in given if (p[1].kind == "float") == (kind.kind == "float")), None
            )
            if found:
                given.remove(found)
            texts.append(
                self.converted(resize(found[0], kind.bits or self.word), kind).text
                if found
                else "0"
            )
        result = self._signature.result
        text = Text(f"{self._own}({', '.join(texts)})", result)
        if result.kind == "void" and value.bits:
            return replace(text, type=VOID)
        return (
            self.cast(text, replace(result, signed=False))
            if 0 < result.bits < value.bits and result.kind == "integer"
            else text
        )


_WIDENINGS = ("fconvert", "from_signed", "from_unsigned")

"""Calls as C."""

from dataclasses import replace
from typing import TYPE_CHECKING

from unforge.workflows.recover.ir.algebra import resize
from unforge.workflows.recover.ir.types import (
    POINTER,
    VOID,
    Callee,
)
from unforge.workflows.recover.ir.values import (
    Value,
)
from unforge.workflows.recover.writing.text import (
    POSTFIX,
    UNARY,
    Text,
    promoted,
)

if TYPE_CHECKING:
    from unforge.workflows.recover.writing.expressions import Expressions


def call(writer: "Expressions", value: Value) -> Text:
    callee: Callee = value.detail
    signature, passed, args = callee.signature, callee.passed, value.args
    if callee.name is None:
        target, suits = writer.converted(args[-1], POINTER), False
    else:
        name, suits = writer.symbols.function(callee)
        target = Text(name, POINTER)
        if name == writer.own:
            return _recursion(writer, value)
    if not suits:
        spelled = writer.symbols.spell(signature.result, f"(*)({writer.symbols.listed(signature)})")
        target = Text(f"(({spelled}){target.within(UNARY)})", POINTER)
    texts = [writer.converted(arg, kind) for arg, kind in zip(args, passed, strict=False)]
    for index in range(len(signature.parameters), len(passed)):  # nothing converts these
        kind = passed[index]
        if kind.kind == "integer" and promoted(texts[index].type).bits != kind.bits:
            texts[index] = writer.cast(texts[index], kind)
        elif texts[index].text == "0" and kind.kind == "pointer":
            texts[index] = Text("(void *)0", POINTER, UNARY)
    return Text(f"{target.within(POSTFIX)}({', '.join(t.text for t in texts)})", signature.result)


def _recursion(writer: "Expressions", value: Value) -> Text:
    """Match the arguments with the function's own parameters, floats and others apart."""
    given = list(zip(value.args, value.detail.passed, strict=True))
    texts = []
    for kind in writer.signature.parameters:
        found = next((p for p in given if (p[1].kind == "float") == (kind.kind == "float")), None)
        if found:
            given.remove(found)
        texts.append(
            writer.converted(resize(found[0], kind.bits or writer.word), kind).text
            if found
            else "0"
        )
    result = writer.signature.result
    text = Text(f"{writer.own}({', '.join(texts)})", result)
    if result.kind == "void" and value.bits:
        return replace(text, type=VOID)
    return (
        writer.cast(text, replace(result, signed=False))
        if 0 < result.bits < value.bits and result.kind == "integer"
        else text
    )

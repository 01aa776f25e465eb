"""Turns what compilers and headers make of common operations back into those operations."""

from unforge.workflows.recover.ir.algebra import Substitution, binary, compare, part, resize
from unforge.workflows.recover.ir.arithmetic import terms_of
from unforge.workflows.recover.ir.graph import Function, Statement
from unforge.workflows.recover.ir.values import Value, node, variable, walk

# glibc's classes of characters, in the order of their bits in a little-endian table.
_CLASSES = ("blank", "cntrl", "punct", "alnum", "", "", "", "",
            "upper", "lower", "alpha", "digit", "xdigit", "space", "print", "graph")  # fmt: skip
_TABLES = {"__ctype_b_loc": 2, "__ctype_tolower_loc": 4, "__ctype_toupper_loc": 4}


def restore_library_calls(function: Function) -> None:
    """sqrt, which is inlined but for its error path, and the macros of ctype.h."""
    defined = {s.target: s.value for s in function.statements() if s.target}
    known, entries = {}, {}
    for target, value in defined.items():
        if _called(value) in ("sqrt", "sqrtf") and value.detail.signature.header:
            known[target] = node("pure", value.bits, value.args, value.detail.name)
        elif value.op == "load" and (found := _table_entry(value, defined)):
            table, character, first_bit = found
            if table == "__ctype_b_loc":
                entries[target] = character, first_bit
            elif not first_bit:
                changed = node("pure", 32, (character,), table.split("_")[3])
                known[target] = part(changed, 0, value.bits)

    def classified(value: Value) -> Value:
        if value.op not in ("eq", "ne") or value.args[1].number != 0 or value.args[0].op != "and":
            return value
        entry, bit = value.args[0].args
        entry = entry.args[0] if entry.op in ("zext", "slice") and not entry.detail else entry
        if entry not in entries or (bit.number or 0).bit_count() != 1:
            return value
        character, first_bit = entries[entry]
        position = first_bit + bit.detail.bit_length() - 1
        if position >= first_bit + entry.bits or not _CLASSES[position]:
            return value
        return compare(value.op, node("pure", 32, (character,), f"is{_CLASSES[position]}"), 0)

    function.rewrite(Substitution(known, classified))
    for block in function.blocks:
        block.statements = [s for s in block.statements if s.target not in known]


def _called(value: Value | None) -> str | None:
    return value.detail.name if value and value.op == "call" else None


def _table_entry(load: Value, defined: dict[Value, Value]) -> tuple[str, Value, int] | None:
    """The ctype table that a load reads, the character, and the first bit read of its entry."""
    terms, offset = terms_of(load.args[0])
    for (base, factor), (index, scale) in (terms, terms[::-1]) if len(terms) == 2 else ():
        pointer = defined.get(base)
        table = pointer and pointer.op == "load" and _called(defined.get(pointer.args[0]))
        inside = 0 <= offset <= scale - load.bits // 8
        if table and factor == 1 and _TABLES.get(table) == scale and inside:
            return table, resize(index, 32), offset * 8
    return None


def restore_pointer_tables(function: Function) -> None:
    """clang stores a table of strings as distances from the table."""
    loads = {
        s.target: (b, s) for b in function.blocks for s in b.statements if s.value.op == "load"
    }
    known = {}
    for value in walk(list(function.values())):
        if value.op != "add":
            continue
        for table, distance in (value.args, value.args[::-1]):
            if table.op != "address" or distance.op != "sext" or distance.args[0] not in loads:
                continue
            block, load = loads[distance.args[0]]
            terms, offset = terms_of(load.value.args[0])
            indexes = [term for term, factor in terms if factor == 4]
            if (
                load.value.bits == 32
                and len(terms) == 2
                and (table, 1) in terms
                and indexes
                and not offset
            ):
                pointers = node("distances", table.bits, (), table.detail)
                place = binary("add", pointers, binary("mul", indexes[0], table.bits // 8))
                known[value] = variable(table.bits)
                added = Statement(known[value], node("load", table.bits, (place,)))
                block.statements.insert(block.statements.index(load), added)
    function.rewrite(Substitution(known))

"""Simplifying a value never changes its number."""

from hypothesis import given, settings
from hypothesis import strategies as st

from unforge.workflows.recover.ir.algebra import Substitution, make
from unforge.workflows.recover.ir.values import compute, const, mask, node, variable

WIDTHS = (8, 16, 32, 64)
INPUTS = {bits: [variable(bits), variable(bits)] for bits in WIDTHS}
EDGES = [
    0,
    1,
    2,
    7,
    8,
    31,
    32,
    0x7F,
    0x80,
    0xFF,
    0xFF00,
    1 << 31,
    mask(31),
    mask(32),
    1 << 63,
    -1,
    -2,
]


def random_value(pick, bits, depth):
    """Built with `node`, so that nothing is simplified."""

    def inner(width=bits):
        return random_value(pick, width, depth - 1)

    if bits == 1:
        width = pick.choice(WIDTHS)
        if depth > 0 and pick.random() < 0.3:
            return node(pick.choice(["and", "or", "xor"]), 1, (inner(), inner()))
        if pick.random() < 0.2:
            return node("slice", 1, (inner(width),), pick.randrange(width))
        return node(
            pick.choice(["eq", "ne", "ult", "ule", "slt", "sle"]), 1, (inner(width), inner(width))
        )
    if depth <= 0 or pick.random() < 0.15:
        return pick.choice([*INPUTS[bits], const(pick.choice(EDGES), bits)])
    op = pick.choice(["add", "sub", "mul", "and", "or", "xor", "not", "neg", "shl", "shr", "sar",
                      "zext", "sext", "slice", "slice", "select", "join"])  # fmt: skip
    if op in ("zext", "sext"):
        return node(op, bits, (inner(pick.choice([w for w in (1, *WIDTHS) if w < bits])),))
    if op == "slice" and bits < 64:
        width = pick.choice([w for w in WIDTHS if w > bits])
        return node(
            op, bits, (inner(width),), pick.choice([0, pick.randrange(0, width - bits + 1, 8)])
        )
    if op == "join" and bits > 8:
        return node(op, bits, (inner(bits // 2), inner(bits // 2)))
    if op == "select":
        return node(op, bits, (inner(1), inner(), inner()))
    if op in ("shl", "shr", "sar"):
        masked = node("and", 8, (inner(8), const(bits - 1, 8)))
        return node(
            op,
            bits,
            (inner(), pick.choice([masked, const(pick.randrange(bits), 8), const(bits - 1, 8)])),
        )
    if op in ("not", "neg"):
        return node(op, bits, (inner(),))
    return node("add" if op in ("slice", "join") else op, bits, (inner(), inner()))


def simplified(value):
    return (
        make(value.op, value.bits, *map(simplified, value.args), detail=value.detail)
        if value.args
        else value
    )


def number_of(value, inputs):
    if not value.args:
        return inputs.get(value, value.detail)
    return compute(
        value.op, value.bits, value.args, value.detail, [number_of(a, inputs) for a in value.args]
    )


@settings(max_examples=1500, deadline=None, derandomize=True, database=None)
@given(st.randoms(use_true_random=True))
def test_rules_hold_for_all_inputs(pick):
    value = random_value(pick, pick.choice([1, *WIDTHS]), pick.randint(1, 4))
    simple = simplified(value)
    assert simple.bits == value.bits
    for _ in range(8):
        inputs = {
            each: pick.choice([*EDGES, pick.getrandbits(64)]) & mask(bits)
            for bits, variables in INPUTS.items()
            for each in variables
        }
        expected = number_of(value, inputs)
        assert number_of(simple, inputs) == expected, (value, simple)
        assert not expected & ~simple.ones
        known = Substitution({each: const(n, each.bits) for each, n in inputs.items()})
        assert known(simple).number == expected

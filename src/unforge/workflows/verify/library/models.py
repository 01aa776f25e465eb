"""How a modelled function is declared.

A signature is a row of letters, the result first:

    v void    i int      u unsigned   l long   L unsigned long   q long long   Q its unsigned
    z size_t  p pointer  s string     f float  d double          x __int128    X its unsigned
    b a buffer whose length is the next argument                 . unnamed arguments follow
    I, F, D a struct of two ints, floats or doubles
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from unforge.workflows.verify import datatypes
from unforge.workflows.verify.datatypes import CHAR, DOUBLE, FLOAT, INT, VOID, Field, Type
from unforge.workflows.verify.platforms import Platform

BUFFER = Type("void", name="buffer")


class Model(NamedTuple):
    letters: str
    run: Callable[..., Any]  # takes a `Call`, then the arguments as numbers


MODELS: dict[str, Model] = {}


def model[F: Callable[..., Any]](letters: str, *names: str) -> Callable[[F], F]:
    """Answer calls to these functions. A generator may yield (function, arguments) to call back."""

    def declare(run: F) -> F:
        MODELS.update(dict.fromkeys(names, Model(letters, run)))
        return run

    return declare


@cache
def signature_of(letters: str, platform: Platform) -> Type:
    word, integer = platform.word, datatypes.integer
    types = {
        "v": VOID,
        "i": INT,
        "u": integer(4, False),
        "l": integer(platform.long),
        "L": integer(platform.long, False),
        "q": integer(8),
        "Q": integer(8, False),
        "x": integer(16),
        "X": integer(16, False),
        "z": integer(word, False),
        "p": datatypes.pointer(VOID, word),
        "s": datatypes.pointer(CHAR, word, read_only=True),
        "b": datatypes.pointer(BUFFER, word, read_only=True),
        "f": FLOAT,
        "d": DOUBLE,
    }
    for letter in "ifd":
        half = types[letter]
        halves = [Field("first", 0, half), Field("second", half.size, half)]
        types[letter.upper()] = Type("struct", 2 * half.size, fields=halves)
    result, *parameters = (types[letter] for letter in letters.removesuffix("."))
    return datatypes.function(result, parameters, letters.endswith("."))

"""A program's annotations as the store keeps them."""

from typing import TYPE_CHECKING, Annotated

import msgspec

from unforge.evidence.canonical import digest_of
from unforge.targets.native.image import LoadOptions

if TYPE_CHECKING:
    from unforge.evidence.store import Store

Size = Annotated[int, msgspec.Meta(ge=1, lt=2**32)]


class Edit(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What to say about one function or global. None leaves a part alone, and "" removes it."""

    target: str
    name: str | None = None
    prototype: str | None = None
    type: str | None = None
    comment: str | None = None
    function: bool | None = None
    size: Size | None = None


class Annotations(msgspec.Struct, frozen=True, omit_defaults=True):
    """Keys are addresses, except in `types`. All C text has been checked to parse."""

    names: dict[int, str] = {}  # of functions and globals
    prototypes: dict[int, str] = {}  # "int area(struct box *b)"; `names` decides the name
    globals: dict[int, str] = {}  # "struct box boxes[4]"; `names` decides the name
    comments: dict[int, str] = {}
    functions: dict[int, int] = {}  # those that the index missed: a size, or 0 to follow the flow
    types: dict[str, str] = {}  # "struct box" -> its C definition, each after those that it needs

    @property
    def digest(self) -> str | None:
        """None without annotations, so that an untouched file has one ID everywhere."""
        return None if self == Annotations() else digest_of(self)

    def as_edits(self) -> list[Edit]:
        """The edits that would make these annotations again, given `types`."""
        tables = (self.names, self.prototypes, self.globals, self.comments, self.functions)
        return [
            Edit(
                hex(address),
                self.names.get(address),
                self.prototypes.get(address),
                self.globals.get(address),
                self.comments.get(address),
                address in self.functions or None,
                self.functions.get(address) or None,
            )
            for address in sorted({address for table in tables for address in table})
        ]


def annotation_scope(options: LoadOptions) -> str:
    """Addresses mean different things in each slice of a file, and at each load address."""
    return f"{options.arch or ''}@{'' if options.base is None else hex(options.base)}"


def load_annotations(store: "Store", sha256: str, options: LoadOptions) -> Annotations:
    stored = store.annotations(sha256, annotation_scope(options))
    return msgspec.json.decode(stored, type=Annotations) if stored else Annotations()

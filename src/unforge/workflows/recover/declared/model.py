"""A declared prototype, and the structs that it points to."""

from dataclasses import dataclass

from unforge.workflows.recover.ir.types import Record, Type


@dataclass(frozen=True)
class Declared:
    source: str
    result: Type | None  # a mangled name does not tell
    parameters: tuple[Type, ...]
    names: tuple[str | None, ...]
    variadic: bool
    records: dict[str, Record]

"""Saying what is known about a program, and carrying that as text."""

import dataclasses

import msgspec

from unforge.core.errors import UnforgeError
from unforge.core.files import InputFile, read_text
from unforge.core.operation import operation
from unforge.evidence.context import Context
from unforge.evidence.coverage import COMPLETE, Coverage
from unforge.targets.native.annotations.editing import plan_change
from unforge.targets.native.annotations.model import Edit, Size, annotation_scope, load_annotations
from unforge.targets.native.program import Arch, Base, ProgramRef, ask_index, program_ref


class Annotated(msgspec.Struct, frozen=True):
    annotations: list[Edit]  # all that is now said about each target of the call
    types: list[str]  # the names of all declared types
    coverage: Coverage = COMPLETE


class AnnotationText(msgspec.Struct, frozen=True):
    text: str
    coverage: Coverage = COMPLETE


@operation(group="native", keep="recorded", default_tool=True)
def annotate(
    context: Context,
    *,
    path: InputFile,
    target: str | None = None,
    name: str | None = None,
    prototype: str | None = None,
    type: str | None = None,
    comment: str | None = None,
    function: bool | None = None,
    size: Size | None = None,
    declarations: str = "",
    forget_types: list[str] | None = None,
    edits: list[Edit] | None = None,
    arch: Arch = None,
    base: Base = None,
) -> Annotated:
    """Name, type or comment on a function or global, or declare C types.

    Annotations persist by the file's hash and show in every later decompile. The file is never
    changed. An empty text removes an annotation. A call applies whole or not at all.

    Args:
        path: The program.
        target: The name or address of the function or global.
        name: Its new name.
        prototype: A function's C prototype, such as "int area(struct box *b)".
        type: A global's C type, such as "struct box[4]".
        comment: A note on it, or on the instruction at that address.
        function: True defines a function that the index missed; false removes it again.
        size: That function's size in bytes. By default its flow is followed.
        declarations: C structs, unions, enums and typedefs. Each replaces one of the same name.
        forget_types: Types to remove, such as "struct box".
        edits: Many targets at once, each with the fields above.
        arch: The slice of a universal file, or the machine of raw firmware.
        base: The load address of raw firmware.
    """
    single = Edit(target or "", name, prototype, type, comment, function, size)
    if (single == Edit(target or "")) != (target is None):
        raise UnforgeError(
            "invalid_request",
            "A target and something to say about it go together.",
            "Give `target` with name, prototype, type, comment or function.",
        )
    every = [single] * (target is not None) + (edits or [])
    if not (every or declarations or forget_types):
        raise UnforgeError(
            "invalid_request", "Nothing was annotated.", "Give a target, edits or declarations."
        )
    ref = program_ref(context, path, arch, base)
    return _apply(context, ref, declarations, forget_types or [], every)


@operation(group="native", keep="recorded", prints="text")
def export_annotations(
    context: Context, *, path: InputFile, arch: Arch = None, base: Base = None
) -> AnnotationText:
    """Give all of a program's annotations as TOML text.

    Args:
        path: The program.
        arch: The slice of a universal file, or the machine of raw firmware.
        base: The load address of raw firmware.
    """
    from unforge.targets.native.annotations.text_format import to_text

    _mark_as_opinion(context)
    return AnnotationText(to_text(program_ref(context, path, arch, base).annotations, path.sha256))


@operation(group="native", keep="recorded")
def import_annotations(
    context: Context,
    *,
    path: InputFile,
    file: InputFile,
    arch: Arch = None,
    base: Base = None,
) -> Annotated:
    """Add the annotations of a TOML file, or the types of a C header.

    Args:
        path: The program.
        file: Text from export_annotations, or a .h file of plain C types.
        arch: The slice of a universal file, or the machine of raw firmware.
        base: The load address of raw firmware.
    """
    from unforge.targets.native.annotations.text_format import Document, from_text

    text = read_text(file.path)
    is_header = file.path.suffix.lower() == ".h"
    document = Document(declarations=text) if is_header else from_text(text, file.typed)
    if document.sha256 and document.sha256.lower() != path.sha256:
        raise UnforgeError(
            "invalid_request",
            f"{file.typed} was made for another file (SHA-256 {document.sha256[:64]}).",
            "If its addresses hold for this file too, remove its sha256 line.",
        )
    ref = program_ref(context, path, arch, base)
    return _apply(context, ref, document.declarations or "", [], document.annotation)


def _apply(
    context: Context, ref: ProgramRef, declarations: str, forget: list[str], edits: list[Edit]
) -> Annotated:
    store, scope = context.store, annotation_scope(ref.options)
    while True:  # a plan holds only for the annotations that it was checked against
        change = ask_index(context, ref, plan_change, declarations, forget, edits)
        after = change.applied_to(ref.annotations)
        context.progress.raise_if_cancelled()
        with store.database.transaction():
            current = load_annotations(store, ref.sha256, ref.options)
            if current == ref.annotations:
                store.put_annotations(ref.sha256, scope, msgspec.json.encode(after))
                break
        ref = dataclasses.replace(ref, annotations=current)
    _mark_as_opinion(context)
    said = {edit.target: edit for edit in after.as_edits()}
    targets = dict.fromkeys(map(hex, change.addresses))
    return Annotated([said.get(target, Edit(target)) for target in targets], list(after.types))


def _mark_as_opinion(context: Context) -> None:
    context.draft.confidence, context.draft.authority = "inferred", "analyst-inference"

"""The operation behind every view."""

from typing import Any

from unforge.core.errors import UnforgeError
from unforge.core.operation import operation
from unforge.evidence.arguments import convert
from unforge.evidence.context import Context
from unforge.evidence.sources import Source, complete_record

_MOST_INHERITED = 8


@operation(group="evidence", keep="repeated", default_tool=True, settings=("evidence_bundle",))
def inspect_analysis_view(
    context: Context, *, source: Source, view: dict[str, Any] | None = None
) -> object:
    """Read part of any record without running its operation again.

    An exhausted page proves absence only when `source_complete` is true.

    Args:
        source: The record: a summary's parent_evidence_id, or any Evidence ID.
        view: {kind:"summary"} (default), {kind:"item",collection,index or where}, or
            {kind:"page",collection,offset,limit,fields,where}. A collection is any list or text
            in the result ("assembly", "items.3.pseudocode"). `where` maps a field to a value, a
            list, {contains} or {pattern}. describe_operation lists more kinds.
    """
    request = dict(view or {"kind": "summary"})
    name = request.pop("kind", "page" if "collection" in request else None)
    if not isinstance(name, str):
        raise UnforgeError("invalid_request", "The view has no kind.", "Add one, such as page.")
    kind = context.view_kind(name)
    hint = f"A {name} view takes: {', '.join(kind.request_type.__struct_fields__)}."
    checked = convert({k: v for k, v in request.items() if v is not None}, kind.request_type, hint)

    source = complete_record(context, source, *kind.operations, role=f"the {name} view")
    parent, draft = source.outline, context.draft
    draft.subject, draft.environment = parent.subject, parent.environment
    draft.authority = parent.authority
    draft.confidence = "inferred" if parent.confidence == "inferred" else "derived"
    draft.locations = parent.locations[:_MOST_INHERITED]
    draft.limitations += parent.limitations[:_MOST_INHERITED]
    if (more := len(parent.limitations) - _MOST_INHERITED) > 0:
        draft.limitations.append(f"The parent has {more} more; page its collection `limitations`.")
    return kind.function(context, source, checked)

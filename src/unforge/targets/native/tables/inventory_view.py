"""One view for the inventories of procedures, names, imports and strings."""

from typing import Any

import msgspec

from unforge.evidence.context import Context
from unforge.evidence.sources import Source
from unforge.evidence.views.collection import open_collection
from unforge.evidence.views.kinds import DEFAULT_LIMIT, Limit, Offset, ViewRequest, view_kind
from unforge.evidence.views.page import Page, PageRequest, page


class InventoryRequest(ViewRequest, frozen=True, kw_only=True):
    offset: Offset = 0
    limit: Limit = DEFAULT_LIMIT
    fields: list[str] | None = None
    where: dict[str, Any] = {}


@view_kind("native-inventory", "list_procedures", "list_names", "list_imports", "list_strings")
def inventory_view(context: Context, source: Source, request: InventoryRequest) -> Page:
    """A page of the inventory. The field `value` is a row's string or name. Rows keep their
    address, and a string keeps its encoding."""
    collection = source.outline.operation.removeprefix("list_")
    value = "value" if collection == "strings" else "name"
    where = {value if key == "value" else key: test for key, test in request.where.items()}
    whole = page(
        context,
        source,
        PageRequest(collection=collection, offset=request.offset, limit=request.limit, where=where),
    )
    if request.fields is None or whole.rows is None:
        return whole
    stored = [value if field == "value" else field for field in request.fields]
    defaults = open_collection(source, collection).checked_fields(context, stored)
    kept = ["source_index", "address", *["encoding"] * ("value" in request.fields)]
    rows = [
        {key: row[key] for key in kept if key in row}
        | {
            field: row.get(key, defaults[key])
            for field, key in zip(request.fields, stored, strict=True)
        }
        for row in whole.rows
    ]
    return msgspec.structs.replace(whole, rows=rows)

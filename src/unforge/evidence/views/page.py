"""A page of any collection, and one item of it."""

from typing import Any, Literal

import msgspec

from unforge.core.errors import UnforgeError
from unforge.evidence.context import Context
from unforge.evidence.sources import Source
from unforge.evidence.views.collection import Collection, Row, open_collection
from unforge.evidence.views.filters import project, row_filter
from unforge.evidence.views.kinds import DEFAULT_LIMIT, Limit, Offset, ViewRequest, view_kind


class PageRequest(ViewRequest, frozen=True, kw_only=True):
    collection: str
    offset: Offset = 0
    limit: Limit = DEFAULT_LIMIT
    fields: list[str] | None = None
    where: dict[str, Any] = {}


class ItemRequest(ViewRequest, frozen=True, kw_only=True):
    collection: str
    index: Offset | None = None
    where: dict[str, Any] = {}
    fields: list[str] | None = None


class PageCoverage(msgspec.Struct, frozen=True):
    """About the selected rows of the record. What the record itself missed is not in here."""

    status: Literal["complete", "partial", "unavailable"]
    total: int | None
    next_offset: int | None
    exhausted: bool


class Page(msgspec.Struct, frozen=True):
    parent_evidence_id: str
    collection: str
    rows: list[Row] | None
    coverage: PageCoverage
    source_complete: bool | None
    source_reason: str | None


class Item(msgspec.Struct, frozen=True):
    parent_evidence_id: str
    collection: str
    item: Row | None
    source_complete: bool | None
    source_reason: str | None


@view_kind("page")
def page(context: Context, source: Source, request: PageRequest) -> Page:
    """Rows of a list, lines of a text or entries of a map. `offset` counts the selected rows."""
    collection = open_collection(source, request.collection)
    rows, coverage = None, PageCoverage("unavailable", None, None, exhausted=False)
    if collection.content is not None:
        defaults = collection.checked_fields(context, [*request.where, *(request.fields or ())])
        selected, total = _select(context, collection, request, defaults)
        rows = [project(row, request.fields, defaults) for row in selected]
        following = request.offset + len(rows)
        exhausted = following >= total
        status: Literal["complete", "partial"] = "complete" if len(rows) == total else "partial"
        coverage = PageCoverage(status, total, None if exhausted else following, exhausted)
    reason = collection.coverage.reason if collection.coverage else None
    return Page(
        source.evidence_id, collection.name, rows, coverage, collection.source_complete, reason
    )


@view_kind("item")
def item(context: Context, source: Source, request: ItemRequest) -> Item:
    """The row at `index`, or the only one that `where` selects."""
    if (request.index is None) == (not request.where):
        raise UnforgeError("invalid_request", "An item needs either index or where.", "Give one.")
    found = page(
        context,
        source,
        PageRequest(
            collection=request.collection,
            offset=request.index or 0,
            limit=20 if request.where else 1,
            fields=request.fields,
            where=request.where,
        ),
    )
    if found.rows == []:
        raise UnforgeError(
            "not_found",
            f"No recorded row of {found.collection} fits."
            + ("" if found.source_complete else " The record is not known to be complete."),
            "Page the collection to see what it holds.",
        )
    if found.rows and len(found.rows) > 1:
        raise UnforgeError(
            "invalid_request",
            f"{found.coverage.total} rows of {found.collection} fit.",
            "Choose one by its index, or use a page.",
            {"reason": "ambiguous", "indices": [row["source_index"] for row in found.rows]},
        )
    row = found.rows[0] if found.rows else None
    return Item(
        source.evidence_id, found.collection, row, found.source_complete, found.source_reason
    )


def selection(**conditions: object) -> dict[str, Any]:
    """For a named view: the `where` of those filters that the caller gave."""
    return {field: condition for field, condition in conditions.items() if condition is not None}


def _select(
    context: Context, collection: Collection, request: PageRequest, defaults: dict[str, Any]
) -> tuple[list[Row], int]:
    start, stop = request.offset, request.offset + request.limit
    if not request.where:
        return collection.rows(start, stop), collection.total
    selects = row_filter(request.where, defaults)
    rows, total = [], 0
    for row in collection.scan():
        if row["source_index"] % 4096 == 0:
            context.progress.raise_if_cancelled()
        if selects(row):
            if start <= total < stop:
                rows.append(row)
            total += 1
    return rows, total

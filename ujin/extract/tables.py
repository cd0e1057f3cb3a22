"""The `tables` mode, which turns each table row into a record keyed by the column headings."""

import re
from collections.abc import Iterable, Iterator
from itertools import count, groupby
from typing import Any

from ujin.errors import Broken
from ujin.extract.document import Document, Source
from ujin.extract.table_heads import Row, split_heads
from ujin.extract.text import hides, text_of
from ujin.extract.tree import Element

MOST_CELLS = 1_000_000

_NUMBER = re.compile(r"\s*\+?(\d{1,9})", re.ASCII)
_NO_DISPLAY = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_HIDING_CLASSES = frozenset(["hidden", "hide", "d-none", "is-hidden"])
_NESTED = frozenset(["table"])


def extract_tables(html: Source, base_url: str = "") -> list[dict[str, str]]:
    """Return the rows of every table as one list."""
    return [row for table in extract_table_sets(html, base_url) for row in table["rows"]]


def extract_table_sets(
    html: Source, base_url: str = "", *, most_cells: int = MOST_CELLS
) -> list[dict[str, Any]]:
    """Return `{caption, headers, rows}` for each table that has a row."""
    reader = _Reader(most_cells)
    tables = map(reader.read, Document.of(html, base_url).root.iter("table"))
    return [table for table in tables if table["rows"]]


class _Reader:
    """Reads tables, limiting the cells it fills in: a few bytes of spans can ask for billions."""

    def __init__(self, limit: int) -> None:
        self._limit, self._made = limit, 0

    def read(self, table: Element) -> dict[str, Any]:
        # A footer may be written before the body, and is shown after it.
        own = sorted(_own(table, "tr", "td", "th"), key=_is_in_footer)
        sections = groupby(own, key=lambda part: part.getparent())
        rows = [row for _, parts in sections for row in self._rows(list(_cells_by_row(parts)))]
        title, heads, lines = split_heads([row for row in rows if any(row.texts)])
        width = max(map(len, [heads, *lines]))
        headers = _names(heads + [""] * (width - len(heads)))
        self._count(sum(width - len(line) for line in lines))
        records = [
            dict(zip(headers, line + [""] * (width - len(line)), strict=True)) for line in lines
        ]
        caption = next(map(_text, table.iterchildren("caption")), "") or title
        return {"caption": caption or None, "headers": headers, "rows": records}

    def _rows(self, rows: list[list[Element]]) -> Iterator[Row]:
        # For each column, this holds the text of a rowspan and the row at which the span ends.
        above: dict[int, tuple[str, int]] = {}
        for number, cells in enumerate(rows):
            above = {column: span for column, span in above.items() if span[1] > number}
            line = {column: text for column, (text, _) in above.items()}
            column = own = 0
            for cell in cells:
                while column in line:
                    column += 1
                text, across = _text(cell), min(_span(cell, "colspan") or 1, 1000)
                end = number + (_span(cell, "rowspan") or len(rows))  # 0 is to the section's end
                self._count(across - 1)
                own += across
                for place in range(column, column + across):
                    line[place] = text
                    if end > number + 1:
                        above[place] = text, end
            width = max(line, default=-1) + 1
            self._count(max(0, width - own))
            yield Row([line.get(place, "") for place in range(width)], cells)

    def _count(self, cells: int) -> None:
        self._made += cells
        if self._made > self._limit:
            raise Broken(f"its table spans make over {self._limit} cells (UJIN_MAX_TABLE_CELLS)")


def _cells_by_row(parts: Iterable[Element]) -> Iterator[list[Element]]:
    """Yield each row's cells. Cells outside any `<tr>` form a row, as they do in a browser."""
    for is_row, group in groupby(parts, key=lambda part: part.tag == "tr"):
        elements = list(group)
        yield from ([*_own(row, "td", "th")] for row in elements) if is_row else [elements]


def _own(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the elements with `tags`, within sections and stray wrappers but not nested tables."""
    for child in parent.iterchildren("*"):
        if child.tag in tags:
            if not (hides(child) if child.tag == "tr" else _takes_no_column(child)):
                yield child
        # A head that is hidden, as on a narrow screen, still names the columns.
        elif child.tag == "thead" or not (child.tag in ("table", "template", "tr") or hides(child)):
            yield from _own(child, *tags)


def _takes_no_column(cell: Element) -> bool:
    """Return whether a cell is left out of its row. One that is only invisible keeps its place."""
    if hides(cell):
        return "hidden" in cell.attrib or _NO_DISPLAY.search(cell.get("style", "")) is not None
    names = cell.get("class", "")
    # A class such as `md:table-cell` shows the cell again on a wide screen.
    return not _HIDING_CLASSES.isdisjoint(names.split()) and "table-cell" not in names


def _is_in_footer(part: Element) -> bool:
    return (parent := part.getparent()) is not None and parent.tag == "tfoot"


def _text(cell: Element) -> str:
    return "" if hides(cell) else text_of(cell, _NESTED).replace("\n", " ")


def _span(cell: Element, name: str) -> int:
    match = _NUMBER.match(cell.get(name, ""))
    return int(match[1]) if match else 1


def _names(heads: list[str]) -> list[str]:
    names: dict[str, None] = {}
    numbers: dict[str, Iterator[int]] = {}
    for position, head in enumerate(heads):
        name = head = head or f"col{position}"
        while name in names:
            name = f"{head}_{next(numbers.setdefault(head, count(2)))}"
        names[name] = None
    return list(names)

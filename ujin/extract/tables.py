"""The `tables` mode, which turns each table row into a record keyed by the column headings."""

import re
from collections.abc import Iterable, Iterator
from itertools import count, groupby
from typing import Any

from ujin.errors import Broken
from ujin.extract.document import Document, Source
from ujin.extract.text import hides, text_of
from ujin.extract.tree import Element

MOST_CELLS = 1_000_000

_NUMBER = re.compile(r"\s*\+?(\d{1,9})", re.ASCII)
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
        lines = [line for _, parts in sections for line in self._lines(list(_rows(parts)))]
        lines = [(cells, has_heads) for cells, has_heads in lines if any(cells)]
        heads = lines.pop(0)[0] if lines and lines[0][1] else []
        width = max(map(len, [heads, *(cells for cells, _ in lines)]))
        headers = _names(heads + [""] * (width - len(heads)))
        self._count(sum(width - len(cells) for cells, _ in lines))
        rows = [
            dict(zip(headers, cells + [""] * (width - len(cells)), strict=True))
            for cells, _ in lines
        ]
        caption = next(map(_text, table.iterchildren("caption")), "")
        return {"caption": caption or None, "headers": headers, "rows": rows}

    def _lines(self, rows: list[list[Element]]) -> Iterator[tuple[list[str], bool]]:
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
            yield [line.get(place, "") for place in range(width)], any(c.tag == "th" for c in cells)

    def _count(self, cells: int) -> None:
        self._made += cells
        if self._made > self._limit:
            raise Broken(f"its table spans make over {self._limit} cells (UJIN_MAX_TABLE_CELLS)")


def _rows(parts: Iterable[Element]) -> Iterator[list[Element]]:
    """Yield each row's cells. Cells outside any `<tr>` form a row, as they do in a browser."""
    for is_row, group in groupby(parts, key=lambda part: part.tag == "tr"):
        elements = list(group)
        yield from ([*_own(row, "td", "th")] for row in elements) if is_row else [elements]


def _own(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the elements with `tags`, within sections and stray wrappers but not nested tables."""
    for child in parent.iterchildren("*"):
        if child.tag in tags:
            if child.tag != "tr" or not hides(child):
                yield child
        elif child.tag not in ("table", "template", "tr"):
            yield from _own(child, *tags)


def _is_in_footer(part: Element) -> bool:
    return (parent := part.getparent()) is not None and parent.tag == "tfoot"


def _text(cell: Element) -> str:
    return text_of(cell, _NESTED).replace("\n", " ")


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

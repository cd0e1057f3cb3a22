"""Finds the headings that give a table's records their keys."""

import re
from itertools import groupby
from typing import NamedTuple

from ujin.extract.text import text_of
from ujin.extract.tree import Element

_MAX_HEAD_ROWS = 5
_COLONS = ":\N{FULLWIDTH COLON}"
_BOLD = re.compile(r"font-weight\s*:\s*(?:bold|[6-9]00)", re.IGNORECASE)
_HEAD_CLASS = re.compile(r"(?:^|[\s_-])(?:table|t|col)?head(?:er|ing)?s?(?:row)?(?:$|[\s_-])")
#: An amount, a percentage, a date or a time: anything with a digit and no letter.
_NUMERIC = re.compile(r"[\W_]*\d[\W\d_]*")
_NO_VALUE = re.compile(r"[\W_]*|n/?a|none|tb[acd]|free|unknown|closed|sold out", re.IGNORECASE)


class Row(NamedTuple):
    #: The text in each column, in which a cell that spans rows or columns is repeated.
    texts: list[str]
    #: The cells that start in this row.
    cells: list[Element]

    @property
    def is_banner(self) -> bool:
        """Whether one cell fills the row, as the title of a table or of a section does."""
        return len(self.cells) == 1 < len(self.texts) and len(set(self.texts)) == 1


class TableParts(NamedTuple):
    title: str
    heads: list[str]
    lines: list[list[str]]


def split_heads(rows: list[Row]) -> TableParts:
    """Divide a table's rows into its title, its keys and the values of its records."""
    title = ""
    if len(rows) > 1 and rows[0].is_banner:
        is_over_head = len(rows) > 2 and not rows[1].is_banner and _count_head_rows(rows[1:]) > 0
        if is_over_head or (_is_heading(rows[0].cells[0]) and _pairs(rows)):
            title, rows = rows[0].texts[0], rows[1:]
    if pairs := _pairs(rows):
        return TableParts(title, [key for key, _ in pairs], [[value for _, value in pairs]])
    count = _count_head_rows(rows)
    head = [row.texts for row in rows[:count] if row is rows[0] or not _has_controls(row)]
    columns = (
        [texts[column] for texts in head if column < len(texts) and texts[column]]
        for column in range(max(map(len, head), default=0))
    )
    heads = [" ".join(text for text, _ in groupby(column)) for column in columns]
    # A long table may repeat its head.
    body = (row for row in rows[count:] if not (row.texts in head and _is_marked_head(row)))
    return TableParts(title, heads, [row.texts for row in body])


def _pairs(rows: list[Row]) -> list[tuple[str, str]]:
    """Return the keys and values of a table in which each value has its label beside it."""
    pairs: list[tuple[str, str]] = []
    for row in (row for row in rows if not row.is_banner):
        texts = row.texts[:2] if len(row.cells) == 2 else row.texts
        if len(row.cells) != len(texts) or len(texts) % 2 or _is_in_head(row):
            return []
        if len(row.cells) == 2 and set(row.texts[2:]) - {"", texts[1]}:
            return []
        for index in range(0, len(texts), 2):
            (label, value), (key, text) = row.cells[index : index + 2], texts[index : index + 2]
            is_label = _is_heading(label) or key[-1:] in _COLONS
            if (key or text) and (not key or not is_label or value.tag == "th"):
                return []
            if not pairs and label.tag == "td" and _is_heading(value):
                return []  # two bold cells are a head
            pairs += [(key.rstrip(_COLONS).rstrip(), text)] if key else []
    # A row of one cell is a value with no label, unless it names a section.
    notes = [row.texts[0] for row in rows if row.is_banner and not _is_heading(row.cells[0])]
    return pairs and pairs + [("", note) for note in notes]


def _count_head_rows(rows: list[Row]) -> int:
    if not rows or not (_is_marked_head(rows[0]) or _is_unmarked_head(rows)):
        return 0
    count = 1
    while count < min(len(rows) - 1, _MAX_HEAD_ROWS) and not rows[count].is_banner:
        above, row = rows[count - 1], rows[count]
        spans = any(c.get(n, "1") != "1" for c in above.cells for n in ("colspan", "rowspan"))
        is_same_head = _is_in_head(row) and not _is_in_head(rows[-1])
        if not (is_same_head or (spans and _is_marked_head(row))):
            break
        count += 1
    return count


def _is_marked_head(row: Row) -> bool:
    filled = [cell for cell in row.cells if text_of(cell)]
    if len(filled) == 1 and filled[0].tag == "td":  # one bold cell is a label or a title
        return _is_in_head(row)
    return bool(filled) and (_is_in_head(row) or all(map(_is_heading, filled)))


def _is_unmarked_head(rows: list[Row]) -> bool:
    """Return whether a first row that is not all headings still differs from the rest as a head."""
    first, rest = rows[0], rows[1:]
    if any(cell.tag == "th" for cell in first.cells[1:]):
        return True
    if any(cell.tag == "th" for cell in first.cells) and not any(
        cell.tag == "th" for row in rest for cell in row.cells
    ):
        return True
    names = first.texts if first.texts[0] else first.texts[1:]
    if len(rest) < 2 or len(names) < 2 or len(set(names)) < len(names):
        return False
    if any(_NO_VALUE.fullmatch(name) or re.search(r"\d", name) for name in names if name != "#"):
        return False
    # Words stand above a column that has nothing but numbers.
    return any(
        all(column < len(row.texts) and _NUMERIC.fullmatch(row.texts[column]) for row in rest)
        for column in range(len(first.texts))
    )


def _is_in_head(row: Row) -> bool:
    if not row.cells or (parent := row.cells[0].getparent()) is None:
        return False
    section = next(row.cells[0].iterancestors("thead", "table"), parent)
    is_named = parent.tag == "tr" and _HEAD_CLASS.search(parent.get("class", "").lower())
    return section.tag == "thead" or bool(is_named)


def _is_heading(cell: Element) -> bool:
    """Return whether a cell is a `<th>`, or a `<td>` that is marked or styled as one."""
    if cell.tag == "th" or cell.get("scope") or cell.get("role", "").endswith("header"):
        return True
    if _HEAD_CLASS.search(cell.get("class", "").lower()):
        return True
    styled = (cell.getparent(), *cell.iter("*"))
    bold = (e for e in styled if e is not None and _is_bold(e))
    first, text = next(bold, None), text_of(cell).rstrip(": ")
    return first is not None and bool(text) and text in text_of(first)


def _is_bold(element: Element) -> bool:
    return element.tag in ("b", "strong") or _BOLD.search(element.get("style", "")) is not None


def _has_controls(row: Row) -> bool:
    return any(cell.find(".//select") is not None for cell in row.cells)

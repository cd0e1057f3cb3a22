"""Adds columns to a CSV file, and finds rows again after new columns have moved them.

This works on bytes, so that existing rows keep their quoting and their line ends.
"""

import csv
import re
from collections.abc import Iterator
from itertools import islice

from ujin.sinks.base import Rejected
from ujin.sinks.files import Content

_BOM = b"\xef\xbb\xbf"


class CsvFile:
    """The bytes of a CSV file with a header. Each new column adds one delimiter to every row."""

    def __init__(self, content: Content, delimiter: str) -> None:
        self._content, self._delimiter = content, delimiter.encode()
        # A quote is special only at the start of a cell.
        start = rb"(?:(?<![^\r\n])|(?<=%b)|(?<=%b))" % (re.escape(self._delimiter), _BOM)
        self._quoted = re.compile(start + rb'"[^"]*(?:""[^"]*)*"')
        self._row = re.compile(rb'((?:%b|[^\r\n"]+|")*)(\r\n|[\r\n]|\Z)' % self._quoted.pattern)
        self._header = next(row for row in self._row.finditer(content) if self._is_filled(row[1]))

    def widened(self, headings: bytes, count: int, path: str) -> Iterator[bytes]:
        """Yield the file with `count` more columns, whose `headings` are a line of CSV."""
        header, width = self._header, len(self._cells(self._header[1]))
        yield self._content[: header.end(1)] + self._delimiter + headings + header[2]
        for row in self._row.finditer(self._content, header.end()):
            if any(cell.strip() for cell in self._cells(row[1])[width:]):
                raise Rejected(f"{path} needs a new column, but has values under no heading")
            yield row[1] + self._delimiter * count + row[2] if row[1] else row[0]

    def holds(self, record: bytes, position: int) -> bool:
        """Return whether `record` was appended at `position`, perhaps before columns were added."""
        header, step = self._header, len(self._delimiter)
        # By how much the header would be shorter without its last cell, its last two, and so on.
        savings = [0]
        for cell in reversed(self._cells(header[1])[1:]):
            savings.append(savings[-1] + step + len(cell))
        rows_before = 0
        for row in self._row.finditer(self._content, header.end()):
            if position <= header.start() or (  # The first rows were written with the header.
                row.start() >= position
                and any(
                    row.start() - saving - rows_before * added * step == position
                    for added, saving in enumerate(savings)
                )
            ):
                wanted = self._rows(record, 0, None)
                if self._rows(self._content, row.start(), len(wanted)) == wanted:
                    return True
                if position <= header.start():
                    break
            rows_before += bool(row[1])
        return False

    def _rows(self, content: Content, start: int, count: int | None) -> list[bytes]:
        # A row of one empty cell is written as two quotes, which are dropped in a wider row.
        rows = islice(self._row.finditer(content, start), count)
        return [row[0].removeprefix(b'""') for row in rows if row[0]]

    def _cells(self, row: bytes) -> list[bytes]:
        """Split a row into cells, with each quoted part replaced by as many quote characters."""
        return self._quoted.sub(lambda match: b'"' * len(match[0]), row).split(self._delimiter)

    def _is_filled(self, row: bytes) -> bool:
        [names] = csv.reader([row.decode("utf-8-sig")], delimiter=self._delimiter.decode())
        return any(name.strip() for name in names)

"""The `csv` sink, which appends the records of each event to a CSV file."""

import csv
import io
import logging
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator

from ujin.config import Text, Texts
from ujin.sinks.base import DeliveryAttempt, Rejected, Sink
from ujin.sinks.columns import CsvFile
from ujin.sinks.files import HEAD_BYTES, Content, FileConfig, append_once
from ujin.store.outbox import is_notice
from ujin.utils.values import dig, json_line

logger = logging.getLogger(__name__)

# Matches text that a spreadsheet would run as a formula. A plain number, even negative, is safe.
_FORMULA = re.compile(r"(?![-+]?[\d.,]+\Z)(\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")
_DELIMITERS = ",;\t|"
_HEADER_BYTES = HEAD_BYTES // 2


def _delimiter(text: str) -> str:
    text = "\t" if text == r"\t" else text
    if len(text) != 1 or text in '"\r\n\0':
        raise ValueError("should be one character, and not a quote or a line break")
    return text


class CsvConfig(FileConfig):
    columns: Texts = ()
    path_in_event: Text = "payload"
    header: bool = True
    delimiter: Annotated[Text, AfterValidator(_delimiter)] = ","


class CsvSink(Sink[CsvConfig]):
    stored_name = "sink.csv"
    Config = CsvConfig

    async def deliver(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        value = dig(event, self.config.path_in_event)
        if rows := _rows(value):
            batch = _Batch(self.config, rows)
            await append_once(self.config.path, batch.render, attempt, batch)
        elif value != [] and not is_notice(event):
            job, path = event.get("job_id"), self.config.path_in_event
            logger.warning("%s: the csv sink finds no dict at %r (path_in_event)", job, path)

    async def test(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        """Check that the file would take the rows, but write none, since they set its header."""
        rows = _rows(dig(event, self.config.path_in_event))

        def nothing(start: bytes) -> bytes:
            if rows:
                _Batch(self.config, rows).render(start)
            return b""

        await append_once(self.config.path, nothing, attempt)


def _rows(value: Any) -> list[dict[str, Any]]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


class _Batch:
    """Renders the rows of one event to match the file's header. It is a `files.Rewriter`."""

    def __init__(self, config: CsvConfig, rows: list[dict[str, Any]]) -> None:
        self._config, self._rows = config, rows
        self._keys = list(dict.fromkeys(key for row in rows for key in row))

    def render(self, start: bytes) -> bytes:
        """Return the lines to append to a file that begins with `start`."""
        config, text = self._config, self._decode(start)
        if self._keys and config.columns and set(config.columns).isdisjoint(self._keys):
            raise Rejected(f"no row has any of the columns; their keys are {self._keys[:20]}")
        known, new = self._columns(text)
        header = self._headings(new, 0) if config.header and not text.strip() else b""
        wanted, columns = set(config.columns or self._keys), [*known, *new]
        return header + self._encode(
            [row.get(column) if column in wanted else None for column in columns]
            for row in self._rows
        )

    def rewritten(self, content: Content) -> Iterable[bytes] | None:
        """Return the file with a column for each new key, or None if it needs or allows none."""
        config = self._config
        if config.columns or not config.header:
            return None
        text = self._decode(content[:HEAD_BYTES])
        known, new = self._columns(text)
        if not (known and new):
            return None
        used_bytes = len(self._encode([_header(text, config.delimiter)]))
        headings = self._headings(new, used_bytes).removesuffix(b"\r\n")
        return CsvFile(content, config.delimiter).widened(headings, len(new), config.path)

    def holds(self, content: Content, position: int) -> bool:
        config, start = self._config, content[:HEAD_BYTES]
        try:
            if not config.header or not self._columns(self._decode(start))[0]:
                return False
            record = self.render(start)
        except Rejected:  # A kill may have left half a header, which is cut off next.
            return False
        return CsvFile(content, config.delimiter).holds(record, position)

    def _columns(self, text: str) -> tuple[Sequence[str | None], Sequence[str]]:
        """Return the key for each column of the file's header, and the keys that have no column.

        The file's own order wins, so that no restart, new key or edit of `columns` moves a value
        under another heading.
        """
        config = self._config
        keys = config.columns or self._keys
        if not config.header or not text.strip():
            return [], keys
        for delimiter in dict.fromkeys(config.delimiter + _DELIMITERS):
            known = _match(_header(text, delimiter), keys)
            if keys and all(key is None for key in known):
                if config.columns:
                    return [], keys
                continue
            if delimiter != config.delimiter:
                raise Rejected(f"{config.path} has the delimiter {delimiter!r}; set that")
            placed = set(known)
            return known, [key for key in keys if key not in placed]
        raise Rejected(f"the header of {config.path} has none of the keys")

    def _headings(self, keys: Sequence[str], used_bytes: int) -> bytes:
        if used_bytes + len(line := self._encode([keys])) > _HEADER_BYTES:
            path = self._config.path
            raise Rejected(f"the header of {path} would be over {_HEADER_BYTES} bytes; set columns")
        return line

    def _encode(self, lines: Iterable[Iterable[Any]]) -> bytes:
        output = io.StringIO()
        writer = csv.writer(output, delimiter=self._config.delimiter)
        writer.writerows(map(cell, line) for line in lines)
        return output.getvalue().encode(errors="replace")

    def _decode(self, start: bytes) -> str:
        try:
            # `start` may end in the middle of a character, so only whole lines are decoded.
            text = (start.rpartition(b"\n")[0] or start).decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text.lstrip().partition("\n")[0]:
            raise Rejected(f"{self._config.path} is not UTF-8 text; save it as UTF-8")
        return text


def _header(text: str, delimiter: str) -> list[str]:
    lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    return next((line for line in lines if any(name.strip() for name in line)), [])


def _match(header: list[str], keys: Sequence[str]) -> list[str | None]:
    """Return the key for each heading. Spaces around a name count only to tell two keys apart."""
    matched: list[str | None] = [None] * len(header)
    for normalize in (str, str.strip):
        placed = set(matched)
        free: dict[str, list[str]] = {}
        for key in keys:
            if key not in placed:
                heading = cell(key).encode(errors="replace").decode()
                free.setdefault(normalize(heading), []).append(key)
        for column, name in enumerate(header):
            if matched[column] is None and free.get(normalize(name)):
                matched[column] = free[normalize(name)].pop(0)
    return matched


def cell(value: Any) -> str:
    """Return a value as the text of a cell, which a spreadsheet will not run as a formula."""
    if not isinstance(value, str):
        return "" if value is None else json_line(value)
    return f"'{value}" if _FORMULA.match(value) else value

"""The `csv` sink."""

import csv
import io
import logging
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator

from ujin.config import Text, Texts
from ujin.sinks.base import Attempt, Rejected, Sink
from ujin.sinks.files import FileConfig, append_once
from ujin.values import dig, json_line

logger = logging.getLogger(__name__)

# What a spreadsheet would run. A number, even a negative one, it only shows.
_FORMULA = re.compile(r"(?![-+]?[\d.,]+\Z)(\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")
_DELIMITERS = ",;\t|"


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
    Config = CsvConfig

    async def deliver(self, event: dict[str, Any], attempt: Attempt) -> None:
        value = dig(event, self.config.path_in_event)
        if rows := [
            r for r in (value if isinstance(value, list) else [value]) if isinstance(r, dict)
        ]:
            await append_once(self.config.path, partial(self._render, rows), attempt)
        elif value != [] and "event" not in event:
            job, path = event.get("job_id"), self.config.path_in_event
            logger.warning("%s: the csv sink finds no dict at %r (path_in_event)", job, path)

    def _render(self, rows: list[dict[str, Any]], start: bytes) -> bytes:
        config, text = self.config, self._decode(start)
        columns: Sequence[str] = config.columns or list(rows[0])
        if any(rows) and not any(column in row for row in rows for column in columns):
            raise Rejected(f"no row has any of the columns; their keys are {list(rows[0])[:20]}")
        lines: list[Iterable[Any]] = []
        if config.header and not text.strip():
            lines.append(columns)
        elif config.header and not config.columns:
            columns = self._columns_of(text, rows)
        elif config.header and not set(columns).isdisjoint(
            header := _header(text, config.delimiter)
        ):
            # They may have been edited since it was written, and no value may change column.
            columns = [*header, *(column for column in columns if column not in header)]
        wanted = set(config.columns or columns)
        lines += (
            [row.get(column) if column in wanted else None for column in columns] for row in rows
        )
        output = io.StringIO()
        csv.writer(output, delimiter=config.delimiter).writerows(map(_cell, line) for line in lines)
        return output.getvalue().encode(errors="replace")

    def _decode(self, start: bytes) -> str:
        try:
            # The start may end within a character, but not a line of it.
            text = (start.rpartition(b"\n")[0] or start).decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise Rejected(f"{self.config.path} is not UTF-8 text; save it as UTF-8")
        return text

    def _columns_of(self, text: str, rows: list[dict[str, Any]]) -> list[str]:
        """The file's own header, so that a restart or a new key shifts no column."""
        keys = {_cell(key).strip(): key for row in rows for key in row}
        for delimiter in dict.fromkeys(self.config.delimiter + _DELIMITERS):
            header = _header(text, delimiter)
            if keys and keys.keys().isdisjoint(header):
                continue
            if delimiter != self.config.delimiter:
                raise Rejected(f"{self.config.path} has the delimiter {delimiter!r}; set that")
            return [keys.get(name, name) for name in header]
        raise Rejected(f"the header of {self.config.path} has none of the keys")


def _header(text: str, delimiter: str) -> list[str]:
    lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    return next((names for line in lines if any(names := [name.strip() for name in line])), [])


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else json_line(value)
    return f"'{value}" if _FORMULA.match(value) else value

"""Formats results for the terminal."""

import json
import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from ujin.diff.report import Diff, arrow
from ujin.diff.words import marked, word_diff
from ujin.utils.values import duration, json_line

if TYPE_CHECKING:
    from ujin.poll.base import PollResult

_STYLES = {"changed": "bold green", "unchanged": "dim", "skipped": "yellow"}
# Fetched text must not be able to move the cursor or retitle the window.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]")
_COLOURS = {"same": "", "removed": "red", "added": "green"}
_MAX_LINES = 40
_MAX_LINE_CHARS = 2000

out = Console(soft_wrap=True, markup=False, emoji=False, highlight=False)
err = Console(soft_wrap=True, markup=False, emoji=False, highlight=False, stderr=True)


def inert(text: object, style: str = "") -> Text:
    """Return styled text with its control characters replaced, so that it is safe to print."""
    return Text(_UNPRINTABLE.sub(" ", str(text)), style)


def print_text(text: Text) -> None:
    """Print to `out`. A file or a pipe gets no styles, and so skips rich's slow rendering."""
    if out.is_terminal:
        out.print(text)
        return
    try:
        print(text.plain, file=out.file, flush=True)
    except BrokenPipeError:
        out.on_broken_pipe()


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Cells are never truncated, so they can be searched and copied."""
    lines = [[str(cell) for cell in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(map(str.ljust, line, widths)).rstrip()
        out.print(inert(text, "" if number else "bold"))


def report(key: str, result: "PollResult", next_in: float | None = None) -> Text:
    """Format a result and its diff. With `next_in`, add the times for a daemon's log."""
    line = Text()
    if next_in is not None:
        line.append(time.strftime("%H:%M:%S ", time.localtime(result.ts)), "dim")
    line.append(f"{result.outcome:<9} ", _STYLES.get(str(result.outcome), "bold red"))
    line.append(inert(key, "bold"))
    detail = (
        "first poll" if result.first else result.diff["summary"] if result.diff else result.error
    )
    if detail:
        detail = f"minor, since {result.minor}: {detail}" if result.minor else detail
        line.append(inert(f"  {detail}"))
    if next_in is not None:
        line.append(
            "  (not scheduled again)"
            if math.isinf(next_in)
            else f"  (next in {duration(next_in)})",
            "dim",
        )
    lines = diff_lines(result.diff, result.payload) if result.diff and not result.minor else ()
    return Text("\n").join([line, *lines])


def diff_lines(diff: Diff, payload: Any = None, *, whole: bool = False) -> Iterator[Text]:
    """Yield a diff's lines. `payload` supplies the names of its records."""
    from ujin.diff.phrases import labels

    max_lines, max_chars = (None, None) if whole else (_MAX_LINES, _MAX_LINE_CHARS)
    edits = diff["changed"][:max_lines]
    changed = [
        f"{' '.join(filter(None, names))}: {arrow(change['old'], change['new'])}"
        for change, names in zip(edits, labels(edits, payload), strict=True)
    ]
    for sign, style, lines, total in (
        ("~", "yellow", changed, len(diff["changed"])),
        ("-", "red", diff["removed"], len(diff["removed"])),
        ("+", "green", diff["added"], len(diff["added"])),
    ):
        for line in lines[:max_lines]:
            text = _as_line(line)
            yield inert(
                f"    {sign} {text[:max_chars]}{'…' if text[:max_chars] != text else ''}", style
            )
        if max_lines and total > max_lines:
            yield Text(f"    {sign} … and {total - _MAX_LINES} more", "dim")


def marked_lines(diff: Diff, payload: Any) -> Iterator[Text]:
    """Yield the whole of a diff, with each edited line once and its old and new words marked."""
    if not all(isinstance(line, str) for line in (*diff["removed"], *diff["added"])):
        yield from diff_lines(diff, payload, whole=True)
        return
    yield from diff_lines(diff | {"added": [], "removed": []}, payload, whole=True)
    for pieces in word_diff(diff["removed"], diff["added"]):
        if len(pieces) == 1:
            sign = "-" if pieces[0].how == "removed" else "+"
            yield inert(f"    {sign} {pieces[0].text}", _COLOURS[pieces[0].how])
        else:
            yield Text.assemble(
                "    ~ ", *(inert(text, _COLOURS[how]) for how, text in marked(pieces))
            )


def _as_line(line: Any) -> str:
    if isinstance(line, dict) and line.keys() >= {"title", "url", "summary", "published"}:
        line = f"{line['title'] or line['summary']}  {line['url'] or ''}".strip()  # a feed entry
    return line if isinstance(line, str) else json_line(line)

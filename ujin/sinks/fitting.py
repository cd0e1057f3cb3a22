"""Writes a message in a service's markup, and cuts it to the service's limits."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from ujin.diff.phrases import and_more
from ujin.sinks.markup import Markup
from ujin.sinks.message import Message, Span
from ujin.utils.values import encodable_text

Line = list[Span]

_LONGEST_TITLE = 250
_RISKY = re.compile(r"[@<]|://|\]\(|^\(")


@dataclass(frozen=True)
class Layout:
    """The markup and the size limits of one service."""

    body: Markup
    title: Markup
    #: Returns whether the service accepts this title and body, both already escaped.
    fits: Callable[[str, str], bool]
    title_limit: int = _LONGEST_TITLE


def utf16_length(text: str) -> int:
    """Return the length as JavaScript and Java count it, where most emoji are two characters."""
    return len(text.encode("utf-16-le")) // 2


def fit(message: Message, layout: Layout) -> tuple[str, str]:
    """Return a title and body that fit. Drop whole lines first, then the title, then the link."""
    if message.diff_link:  # it is worth a few lines of a message, but not most of the first
        title, text = _fit(message, layout, message.diff_link)
        if len(text) - len(message.diff_link) - len(message.link or "") > 80 or "…" not in text:
            return title, text
    return _fit(message, layout, None)


def _fit(message: Message, layout: Layout, diff_link: str | None) -> tuple[str, str]:
    markup, fits, lines = layout.body, layout.fits, _lines(message.body)
    link, footer = encodable_text(message.link or ""), encodable_text(message.footer or "")
    if footer and not fits("", markup.escape(footer * 2)):  # it may take half of the room
        footer = footer.partition(":")[0]

    def body(kept: list[Line], left_out: int, *, linked: bool = True) -> str:
        texts = [_write(line, markup) for line in kept] if kept != [[]] or not footer else []
        # Close a template's code block if the cut fell within it, or the link would be inside.
        if sum(span.text.count("```") for line in kept for span in line if span.trusted) % 2:
            texts.append("```")
        texts += [and_more(left_out)] if left_out else []
        texts += [markup.escape(footer)] if footer and linked else []
        texts += [markup.link(diff_link)] if diff_link and linked else []
        return markup.newline.join([*texts, markup.link(link)] if link and linked else texts)

    title = _title(message.title, layout.title, layout.title_limit)
    if fits(title, whole := body(lines, message.more, linked=not message.templated)):
        return title, whole

    def first_lines(count: int) -> str:
        kept = lines[:count]
        has_link = message.templated and any(link in s.text.split() for k in kept for s in k)
        return body(kept, len(lines) - count + message.more, linked=not has_link)

    if count := _largest(len(lines) - 1, lambda count: fits(title, first_lines(count))):
        return title, first_lines(count)

    # Not even the first line fits. Cut it, and drop more at each step until the message fits.
    short, rest = _title(message.title, layout.title, 30), len(lines) - 1 + message.more
    short = min(title, short, key=len)
    for heading, left_out, linked, min_length in (
        (title, rest, True, 60),
        (short, rest, True, 60),
        (short, 0, True, 20),
        ("", 0, True, 0),
        (short, 0, False, 0),  # The link alone is over the limit.
    ):

        def start(length: int, left_out: int = left_out, linked: bool = linked) -> str:
            return body([_cut(lines[0], length)], left_out, linked=linked)

        def start_fits(length: int, heading: str = heading) -> bool:
            return fits(heading, start(length))

        if start_fits(min_length):
            return heading, start(max(min_length, _largest(_length(lines[0]), start_fits)))
        if not heading and link and fits("", body([], 0)):
            return "", body([], 0)
    return "", "…"


def _largest(limit: int, fits: Callable[[int], bool]) -> int:
    """Return the largest number up to `limit` that fits, or 0 if none does."""
    end = 1
    while end < limit and fits(end):  # This keeps the trials small, however long the text is.
        end *= 2
    return bisect_left(range(1, min(end, limit) + 1), True, key=lambda number: not fits(number))


def _lines(spans: Sequence[Span]) -> list[Line]:
    lines: list[Line] = [[]]
    # Two values that a template puts side by side could form a mention, so they are joined first.
    for look, group in groupby((span for span in spans if span.text), lambda span: span[1:]):
        text = encodable_text("".join(span.text for span in group))
        first, *others = re.split(r"\r\n|[\r\n]", text)
        lines[-1].append(Span(first, *look))
        lines += ([Span(other, *look)] for other in others)
    filled = [n for n, line in enumerate(lines) if any(span.text.strip() for span in line)]
    return lines[filled[0] : filled[-1] + 1] if filled else [[]]


def _write(line: Line, markup: Markup) -> str:
    # A mention or a link could form across a mark's edge, so a line with either is not marked.
    if any(span.how != "same" for span in line) and not _can_mark(line, markup):
        line = [Span("".join(span.text for span in line))]
    return "".join(_written(span, markup) for span in line)


def _can_mark(line: Line, markup: Markup) -> bool:
    return markup.added != "{}" and not any(_RISKY.search(span.text) for span in line)


def _written(span: Span, markup: Markup) -> str:
    if span.trusted:
        return markup.trusted(span.text)
    if span.how == "same" or not (words := span.text.strip()):
        return markup.escape(span.text)
    before, _, after = span.text.partition(words)  # Markdown takes no space just inside a mark
    mark = markup.added if span.how == "added" else markup.removed
    return before + mark.format(markup.escape(words)) + after


def _length(line: Line) -> int:
    return sum(len(span.text) for span in line)


def _cut(line: Line, length: int) -> Line:
    """Cut a line before it is escaped, so that no cut falls within an escape sequence."""
    if _length(line) <= length:
        return line
    kept = []
    for span in line:
        kept.append(span._replace(text=span.text[: max(length, 0)]))
        length -= len(span.text)
    return [*kept, Span("…")]


def _title(spans: Sequence[Span], markup: Markup, limit: int) -> str:
    [line] = _lines([Span(re.sub(r"\s+", " ", text), trusted) for text, trusted, _ in spans])

    def start(length: int) -> str:
        return _write(_cut(line, length), markup).strip()

    return start(_largest(_length(line), lambda length: utf16_length(start(length)) <= limit))

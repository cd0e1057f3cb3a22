"""Decides whether a reply that differs from the baseline looks more like an outage than a change.

Such a reply is *doubtful*. It fails the poll and leaves the baseline (the stored pages of the last
good poll) alone, until it has lasted for the target's `grace` period.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any

from ujin.diff.report import clip
from ujin.errors import Broken, Doubtful, PollError, Unfinished
from ujin.extract.container import paragraphs_reach
from ujin.extract.decode import decode, sniff
from ujin.extract.endings import awaits_late_part, is_closed, stops_midway
from ujin.extract.text import content_lines, furniture, main_content
from ujin.extract.tree import Element, parse_html
from ujin.extract.urls import page_key
from ujin.store.baseline import Page
from ujin.utils.values import parse_json

#: Content of at least this many characters is substantial. Shorter content is never doubted.
SUBSTANTIAL = 500
#: A record counts as at least this many characters, so a list of ten is substantial.
_RECORD_CHARS = 50
#: Content that shrinks to this share of its size, or less, has collapsed.
_COLLAPSED = 0.2
#: A page that has only moved still has at least this share of its adjacent word pairs.
_RELATED = 0.3

_NO_CONTENT = {202: "HTTP 202 Accepted", 204: "HTTP 204 No Content"}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")
_ERROR_KEYS = ("error", "errors", "exception", "fault")


def size_of(value: Any) -> int:
    """Estimate how many characters of information a JSON value holds."""
    if isinstance(value, dict):
        return sum(map(size_of, value.values()))
    if isinstance(value, list | tuple):
        return sum(max(size_of(item), _RECORD_CHARS) for item in value)
    return 0 if value is None else len(str(value))


class Content:
    """The content of a whole reply, regardless of which part of it the target watches."""

    def __init__(self, page: Page) -> None:
        self.page, self.form = page, sniff(page.body, page.content_type)

    @cached_property
    def text(self) -> str:
        """The reply's text, without HTML menus and footers, which maintenance pages often keep."""
        if self.form in ("pdf", "binary"):
            return ""
        source = decode(self.page.body, self.page.content_type)
        if self.form != "html" or source.lstrip().startswith(("{", "[")):
            return source.strip()
        return _text_in(main_content(parse_html(source)))

    @cached_property
    def data(self) -> Any:
        with suppress(Broken):
            return parse_json(self.text) if self.text.startswith(("{", "[")) else None
        return None

    @property
    def size(self) -> int:
        if self.form in ("pdf", "binary"):
            return len(self.page.body)
        return len(self.text) if self.data is None else size_of(self.data)

    @property
    def is_error(self) -> bool:
        return isinstance(self.data, dict) and any(map(self.data.get, _ERROR_KEYS))

    @property
    def is_binary(self) -> bool:
        """Whether the body is binary, even if labelled as text, like a body compressed twice."""
        if self.form in ("pdf", "binary"):
            return self.form == "binary"
        start = decode(self.page.body[:4096], self.page.content_type)
        return len(_CONTROL.findall(start)) > 0.02 * len(start)

    @property
    def word_pairs(self) -> set[tuple[str, str]]:
        return set(pairwise(["", *re.findall(r"\w+", self.text.casefold())]))

    def __str__(self) -> str:
        if not self.page.body.strip():
            return "an empty body"
        return f'"{clip(" ".join(self.text[:400].split()), 120)}"' if self.text else "no text"


def check_ending(old: Sequence[Page], new: Sequence[Page], *, cautious: bool) -> None:
    """Raise if a reply of unknown length lacks the ending that the baseline's had."""
    for before, page in zip(old, new, strict=False):
        if cautious and _is_unfinished_stream(page) and not _is_unfinished_stream(before):
            raise Unfinished("the page is streamed, and some of its content never came")
        if page.has_length or not page.body or is_closed(page.body, page.content_type):
            continue
        if before.content_type == page.content_type and is_closed(before.body, before.content_type):
            reason = "the reply is cut short: it has no length, and stops in mid-document"
            if stops_midway(page.body, page.content_type):
                raise PollError(reason)
            if cautious:  # the site may just have begun to omit its end tags
                raise Unfinished(reason)


def _is_unfinished_stream(page: Page) -> bool:
    return awaits_late_part(page.body, page.content_type)


def check_redirect(url: str | None, old: Content, new: Content) -> None:
    """Raise `Doubtful` if `url` has begun to redirect to a page that is unlike the baseline."""
    if not (url and old.page.url and new.page.url):
        return
    requested, before, after = (
        page_key(u).partition("?")[0] for u in (url, old.page.url, new.page.url)
    )
    if after in (requested, before) or _is_expected_move(requested, before, after):
        return
    known = old.word_pairs
    if len(known & new.word_pairs) < _RELATED * len(known):
        address = new.page.url.partition("?")[0]
        raise Doubtful(f"it now redirects to {address}, which is unrelated and has {new}")


def check_collapse(
    old: Content, new: Content, watched: tuple[int, int], *, compares_replies: bool = True
) -> None:
    """Raise `Doubtful` if a substantial reply, or the watched part of it, has nearly vanished.

    `watched` holds the old and the new size of the watched part. To find a reply's size takes a
    parse, so it is left for last, and for when the caller has not ruled out its collapse.
    """
    if new.page.status != old.page.status and new.page.status in _NO_CONTENT:
        reason = f"the reply is {_NO_CONTENT[new.page.status]}, with {new}"
    elif new.is_binary and not old.is_binary:
        reason = "the reply is binary data, where it was a document"
    # An API may list errors beside complete data, so the watched part must also have shrunk.
    elif watched[1] <= watched[0] / 2 and new.is_error and not old.is_error:
        reason = f"the reply is an error object: {new}"
    elif compares_replies and has_collapsed(old.size, new.size):
        reason = f"the reply shrank to {new.size / old.size:.0%}; the reply has {new}"
    elif has_collapsed(*watched):
        reason = f"the watched part shrank to {watched[1] / watched[0]:.0%}; the reply has {new}"
    else:
        return
    if watched[0] >= SUBSTANTIAL or old.size >= SUBSTANTIAL:
        raise Doubtful(reason)


def may_have_collapsed(old_text: str, new_text: str, root: Element) -> bool:
    """Return whether a page, whose new tree is `root`, has lost enough text to have collapsed.

    A collapse loses at least 400 characters, and four times what is left. Half of that passes here.
    """
    gone = Counter(old_text.split("\n")) - Counter(new_text.split("\n"))
    lost = 2 * sum((len(line) + 1) * count for line, count in gone.items())
    if lost < (1 - _COLLAPSED) * SUBSTANTIAL:
        return False
    container = main_content(root)
    if paragraphs_reach(container, lost / 4 + 1, without=set(furniture(container))):
        return False
    return has_collapsed((left := len(_text_in(container))) + lost, left)


def _text_in(container: Element) -> str:
    return "\n".join(content_lines(container))


def check_later_pages(old: Sequence[Page], new: Sequence[Page]) -> None:
    """Raise `Doubtful` if a later page has collapsed, since page 2 of a list can fail alone."""
    before = {page.url: page for page in old if page.url}
    for page in new[1:]:
        if page.url in before and page.body != before[page.url].body:
            old_size, content = Content(before[page.url]).size, Content(page)
            if has_collapsed(old_size, content.size):
                share = content.size / old_size
                raise Doubtful(f"{page.url} shrank to {share:.0%}; it has {content}")


def has_collapsed(before: int, after: int) -> bool:
    return before >= SUBSTANTIAL and after <= _COLLAPSED * before


def _is_expected_move(requested: str, before: str, after: str) -> bool:
    """Whether a redirect is harmless because it only moved the page or advanced in a series.

    A moved page keeps its name in another folder or on another host. `/latest` advances from one
    release to the next.
    """
    (old_folder, _, old_name), (folder, _, name) = before.rpartition("/"), after.rpartition("/")
    if old_folder and folder and old_name == name:
        return True
    if before == requested:
        return False
    is_numbered = re.sub(r"\d+", "", before) == re.sub(r"\d+", "", after)
    return is_numbered or (old_folder == folder and "/" in folder)

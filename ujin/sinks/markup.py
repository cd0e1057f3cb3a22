"""Escapes fetched text for a service, so that it shows as it is, hides no link and rings nobody."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import quote

_BREAK = "\u200b"  # A zero-width space, which ends a mention and cannot be seen.
_EVERYBODY = r"(?=(?i:everyone|here|channel|all|room)\b)"
_URL = re.compile(r"(https?://[^\W_](?:[^\W_]|[.:-]|_(?=[^\W_]))*(?:[/?#][^\s<>|]*)?)")
_ORIGIN = re.compile(r"\w+://[^/?#]*")
_MENTION = re.compile(rf"(?<!\w)@(?!\s)|@{_EVERYBODY}")
# A `<` at the end of a piece of text may be followed by a URL.
_LINK_OR_TAG = re.compile(r"\](?=\()|<(?=[@!#]|at\b|mailto:|\Z)")
# An underscore within a word is not emphasis, and some marks count only at the start of a line.
_LONE_UNDERSCORE = r"(?<![^\W_])_|_(?![^\W_])"
_MARKDOWN = re.compile(
    rf"[\\*~`|\[\]<>]|(?<=\])\(|&(?=#?\w+;)|{_LONE_UNDERSCORE}"
    r"|^\s*(?:[#=]|[-+](?!\w))|^\s*\d+[.)](?!\S)"
)
_MARKDOWN_IN_URL = re.compile(rf"[\s\\*`|\[\]<>]|~(?=~)|{_LONE_UNDERSCORE}")
_SIMILAR = {"*": "\u2217", "_": "\uff3f", "~": "\u223c", "`": "\u02cb", "\\": "\u2216"}


def _unchanged(text: str) -> str:
    return text


@dataclass(frozen=True)
class Markup:
    """How to write for one kind of service. Each function takes a line, or a part of one."""

    #: Escapes fetched text that has no URL in it.
    words: Callable[[str], str]
    #: Writes a URL that stands in fetched text, and the URL of the target.
    url: Callable[[str], str]
    link: Callable[[str], str]
    #: Writes the text of the user's own template.
    own: Callable[[str], str] = _unchanged
    newline: str = "\n"

    def escape(self, text: str) -> str:
        """URLs are treated apart, because a backslash or a zero-width space would break them."""
        parts = _URL.split(text)
        return "".join((self.url if n % 2 else self.words)(part) for n, part in enumerate(parts))


def _percent_encode(pattern: re.Pattern[str] | str, url: str) -> str:
    def encode(found: re.Match[str]) -> str:
        return f"%{ord(found[0]):02X}" if found[0].isascii() else quote(found[0])

    start = origin.end() if (origin := _ORIGIN.match(url)) else 0
    return url[:start] + re.sub(pattern, encode, url[start:])


def _no_mentions(text: str) -> str:
    return _MENTION.sub(f"@{_BREAK}", text)


def _defused(text: str) -> str:
    return _LINK_OR_TAG.sub(rf"\g<0>{_BREAK}", _no_mentions(text))


def _defused_url(url: str) -> str:
    return _percent_encode(rf"[<>]|\](?=\()|@{_EVERYBODY}", url)


def _markdown(escape: Callable[[str], str]) -> Markup:
    """`escape` gives what stands for one character that would otherwise be markup."""

    def words(text: str) -> str:
        text = _MARKDOWN.sub(lambda found: found[0][:-1] + escape(found[0][-1]), text)
        return re.sub(r"@(?!\s)", f"@{_BREAK}", text)

    def link(url: str) -> str:
        return _percent_encode(_MARKDOWN_IN_URL, _defused_url(url))

    return Markup(words, lambda url: _percent_encode("@", link(url)), link)


def _lookalike(mark: str) -> str:
    """Apprise takes the backslash off these few marks. The others have no escape at all."""
    if mark == "(":
        return f"{_BREAK}\\("
    return f"\\{mark}" if mark in "<>[]#" else _SIMILAR.get(mark, mark)


def _entities(text: str) -> str:
    return html.escape(text, quote=False)


def _markdown_link(url: str) -> str:
    label = MARKDOWN.words(url).replace(_BREAK, "")
    return f"[{label}]({_percent_encode('[()]', MARKDOWN.link(url))})"


#: For a service that is known to read no markup.
PLAIN = Markup(_unchanged, _unchanged, _unchanged)
#: For a service that takes text and may read markup in it. This changes nothing that is seen.
TEXT = Markup(_defused, _defused_url, _defused_url)
HTML = Markup(
    lambda text: _entities(_no_mentions(text)).replace("  ", "&nbsp; "),
    lambda url: _entities(_defused_url(url)),
    lambda url: '<a href="{0}">{0}</a>'.format(html.escape(_defused_url(url))),
    own=_entities,
    newline="<br>",
)
#: For chats, where a line break in the text is a line break on the screen.
MARKDOWN = _markdown(lambda mark: f"\\{mark}")
COMMONMARK = replace(MARKDOWN, newline="  \n")
#: Mattermost rewrites Slack's `<url|label>` before it reads any backslash.
MATTERMOST = _markdown(lambda mark: "&lt;" if mark == "<" else f"\\{mark}")
#: A card needs an empty line for a line break, and does not always make a bare URL a link.
TEAMS = replace(MARKDOWN, link=_markdown_link, newline="\n\n")
#: Python-Markdown, by which Apprise makes HTML, takes `\<b>` for a backslash and a tag.
PYTHON_MARKDOWN = replace(_markdown(lambda mark: f"&#{ord(mark)};"), newline="  \n")
#: Telegram's older Markdown would show a backslash before `]`. For the newer, Apprise adds one.
TELEGRAM_MARKDOWN = _markdown(lambda mark: mark if mark == "]" else f"\\{mark}")
#: For Slack, WhatsApp and the like, into whose own markup Apprise turns Markdown.
LOOKALIKES = _markdown(_lookalike)
#: For text that goes to Slack without Apprise, which would otherwise add these entities.
SLACK_TEXT = Markup(
    lambda text: _entities(_no_mentions(text)),
    lambda url: _entities(_defused_url(url)),
    lambda url: _entities(_defused_url(url)),
)

"""Escapes fetched text for a service, so that it shows as is, hides no link and pings nobody."""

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
# An underscore within a word is not emphasis, and some symbols count only at the start of a line.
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
    """The escaping rules for one kind of service. Each function takes a line, or part of one."""

    #: Escapes fetched text that has no URL in it.
    words: Callable[[str], str]
    #: Escapes a URL within fetched text.
    url: Callable[[str], str]
    #: Writes the target's URL, which ends the message.
    link: Callable[[str], str]
    #: Writes the literal text of the user's template.
    trusted: Callable[[str], str] = _unchanged
    newline: str = "\n"
    #: The formats that mark words as removed and as added.
    removed: str = "{}"
    added: str = "{}"

    def escape(self, text: str) -> str:
        """Escape text, treating URLs apart since a backslash or zero-width space breaks them."""
        parts = _URL.split(text)
        return "".join((self.url if n % 2 else self.words)(part) for n, part in enumerate(parts))


def _percent_encode(pattern: re.Pattern[str] | str, url: str) -> str:
    def encode(match: re.Match[str]) -> str:
        return f"%{ord(match[0]):02X}" if match[0].isascii() else quote(match[0])

    start = origin.end() if (origin := _ORIGIN.match(url)) else 0
    return url[:start] + re.sub(pattern, encode, url[start:])


def _no_mentions(text: str) -> str:
    return _MENTION.sub(f"@{_BREAK}", text)


def _defused(text: str) -> str:
    return _LINK_OR_TAG.sub(rf"\g<0>{_BREAK}", _no_mentions(text))


def _defused_url(url: str) -> str:
    return _percent_encode(rf"[<>]|\](?=\()|@{_EVERYBODY}", url)


def _markdown(escape: Callable[[str], str]) -> Markup:
    """Return a Markdown dialect in which `escape` neutralises one special character."""

    def words(text: str) -> str:
        text = _MARKDOWN.sub(lambda match: match[0][:-1] + escape(match[0][-1]), text)
        return re.sub(r"@(?!\s)", f"@{_BREAK}", text)

    def link(url: str) -> str:
        return _percent_encode(_MARKDOWN_IN_URL, _defused_url(url))

    return Markup(words, lambda url: _percent_encode("@", link(url)), link)


def _lookalike(char: str) -> str:
    """Escape a character if Apprise understands that escape, or else swap in a similar one."""
    if char == "(":
        return f"{_BREAK}\\("
    return f"\\{char}" if char in "<>[]#" else _SIMILAR.get(char, char)


def _entities(text: str) -> str:
    return html.escape(text, quote=False)


def _markdown_link(url: str) -> str:
    label = MARKDOWN.words(url).replace(_BREAK, "")
    return f"[{label}]({_percent_encode('[()]', MARKDOWN.link(url))})"


#: For a service that is known to read no markup.
PLAIN = Markup(_unchanged, _unchanged, _unchanged)
#: For a service that takes text but may read markup in it. The escapes are invisible.
TEXT = Markup(_defused, _defused_url, _defused_url)
HTML = Markup(
    lambda text: _entities(_no_mentions(text)).replace("  ", "&nbsp; "),
    lambda url: _entities(_defused_url(url)),
    lambda url: '<a href="{0}">{0}</a>'.format(html.escape(_defused_url(url))),
    trusted=_entities,
    newline="<br>",
    removed="<s>{}</s>",
    added="<b>{}</b>",
)
#: For chats, where a line break in the text is a line break on the screen.
MARKDOWN = replace(_markdown(lambda char: f"\\{char}"), removed="~~{}~~", added="**{}**")
#: CommonMark, like a Teams card, has no way to strike words out.
COMMONMARK = replace(MARKDOWN, newline="  \n", removed="{}")
#: Mattermost rewrites Slack's `<url|label>` before it reads any backslash.
MATTERMOST = replace(
    _markdown(lambda char: "&lt;" if char == "<" else f"\\{char}"), removed="~~{}~~", added="**{}**"
)
#: A Teams card needs an empty line for a line break, and does not always link a bare URL.
TEAMS = replace(MARKDOWN, link=_markdown_link, newline="\n\n", removed="{}")
#: Python-Markdown, by which Apprise makes HTML, takes `\<b>` for a backslash and a tag.
PYTHON_MARKDOWN = replace(_markdown(lambda char: f"&#{ord(char)};"), newline="  \n", added="**{}**")
#: Telegram's older Markdown would show a backslash before `]`. For the newer, Apprise adds one.
TELEGRAM_MARKDOWN = _markdown(lambda char: char if char == "]" else f"\\{char}")
#: For Slack, WhatsApp and others, where Apprise converts Markdown to the service's own markup.
LOOKALIKES = replace(_markdown(_lookalike), added="**{}**")
#: For text that goes to Slack directly, and so lacks the HTML entities that Apprise would add.
SLACK_TEXT = Markup(
    lambda text: _entities(_no_mentions(text)),
    lambda url: _entities(_defused_url(url)),
    lambda url: _entities(_defused_url(url)),
)

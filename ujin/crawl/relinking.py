"""Points the links in a page's Markdown at the files of the other pages."""

import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import quote

# A code block, a code span, an escape and an image are matched only so that they are passed over.
_TOKEN = re.compile(
    r"^[ >]*+(?:(?:[-+*]|\d+[.)]) +)*+(?P<fence>`{3,}+)[^`\n]*+\n"
    r"(?s:.*?)(?:^[ >]*+(?P=fence)`*+$|\Z)"
    r"|(?P<ticks>`++)(?:[^`\n]++|(?!(?P=ticks)(?!`))`++)*+(?P=ticks)?"
    r"|\\."
    r"|!\[(?:[^\]\\\n]|\\.){0,1000}+\]"
    r"|\]\((?P<target>https?://(?:[^\s()\\]++|\\.|\((?:[^\s()\\]|\\.)*+\))++)(?=[) ])"
    r"|<(?P<address>https?://[^\s<>]++)>",
    re.MULTILINE,
)
_ESCAPE = re.compile(r"\\(.)")
_MARKUP = re.compile(r"[\\\[\]*_`~]")


def relink(markdown: str, path: str, path_of: Callable[[str], str | None]) -> str:
    """Make each link relative to the file at `path`, if `path_of` has a file for its URL."""
    folder = posixpath.dirname(path)

    def relative(url: str) -> str | None:
        address, mark, fragment = url.partition("#")
        if (target := path_of(_ESCAPE.sub(r"\1", address))) is None:
            return None
        start = "" if target == path and fragment else _relative_path(target, folder)
        return f"{start}{mark}{fragment}"

    def replace(token: re.Match[str]) -> str:
        if token["target"] and (link := relative(token["target"])):
            return f"]({link}"
        if token["address"] and (link := relative(token["address"])):
            text = _MARKUP.sub(r"\\\g<0>", token["address"])
            return f"[{text}]({link.replace('(', '%28').replace(')', '%29')})"
        return token[0]

    return _TOKEN.sub(replace, markdown)


@lru_cache(maxsize=4096)
def _relative_path(target: str, folder: str) -> str:
    return quote(posixpath.relpath(f"/{target}", f"/{folder}"))

"""Recognises a redirect that has led to a sign-in or consent page."""

import re
from urllib.parse import unquote, urlsplit

from ujin.config.yamlfile import shipped
from ujin.errors import Blocked
from ujin.extract.decode import decode, sniff
from ujin.extract.text import content_lines, text_of
from ujin.extract.tree import parse_html
from ujin.extract.urls import page_key

# A manual's chapter on signing in may have the same address, but it has far more to say.
_SHORT_CHARS = 1500
# A page with a password field and no more text than this has no other purpose.
_BARE_CHARS = 300
_RETURN_PARAMETER = re.compile(
    r"(?:^|&)(?:next|continue|goto|service|(?:return|redir|callback)\w*)=", re.IGNORECASE
)


def find_wall(requested: str, reached: str, body: bytes, content_type: str = "") -> str | None:
    """Return "sign-in" or "consent" if the `requested` URL was redirected to such a page."""
    if page_key(requested).partition("?")[0] == page_key(reached).partition("?")[0]:
        return None
    if _named_by_address(requested) or sniff(body, content_type) != "html":
        return None  # a sign-in page may itself be what is wanted
    root = parse_html(decode(body, content_type))
    headings = " ".join(text_of(e) for e in root.xpath("(//title)[1] | (//h1)[1]")).casefold()
    named = _named_by_address(reached) or _named_by_headings(headings)
    has_password = bool(root.xpath("//input[@type='password']"))
    leads_back = _RETURN_PARAMETER.search(urlsplit(reached).query) is not None
    size = sum(map(len, content_lines(root)))
    if named and (has_password or leads_back or size <= _SHORT_CHARS):
        return named
    return "sign-in" if has_password and (leads_back or size <= _BARE_CHARS) else None


def blocked_by(wall: str, reached: str, status: int | None = None) -> Blocked:
    """Return the error for a wall, without the URL's query, which often holds session state."""
    return Blocked(f"it redirects to a {wall} page, {reached.partition('?')[0]}", status=status)


def _named_by_address(url: str) -> str | None:
    parts = urlsplit(url.lower())
    label = (parts.hostname or "").partition(".")[0]
    segments = {re.sub(r"\..*|[-_]", "", part) for part in unquote(parts.path).split("/")}
    for name, signs in shipped("walls").items():
        if label in signs["hosts"] or not segments.isdisjoint(signs["paths"]):
            return name
    return None


def _named_by_headings(text: str) -> str | None:
    for name, signs in shipped("walls").items():
        if re.search(rf"(?<![a-z])({'|'.join(signs['headings'])})(?![a-z])", text):
            return name
    return None

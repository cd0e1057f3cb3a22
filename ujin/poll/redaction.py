"""Removes the secrets in a source's URL from the pages that the source fetches.

Pages are redacted before they are read or stored, so no link, payload, diff or snapshot holds a
secret, and a page compares as unchanged when its token is rotated.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from html import escape
from urllib.parse import quote, unquote, urlsplit

from w3lib.url import safe_url_string

from ujin.config.secrets import SECRET_NAME, secret_part
from ujin.extract.decode import decode, sniff
from ujin.store.baseline import Page

# Within a body, anything shorter could be an ordinary word or number.
_SHORTEST_IN_BODY = 8
_RANDOM = re.compile(
    r"(?=[a-z]*\d)[a-z\d]{16}|[a-z]{24}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE
)


class Redactor:
    """Replaces the value of each config variable with its `${NAME}`.

    In a page's URL, from which relative links are resolved, every variable is replaced. In the body
    only values that look like secrets are replaced, because a variable may also hold a city or a
    search term that the page mentions.
    """

    def __init__(self, url: str = "", variables: Iterable[tuple[str, str]] = ()) -> None:
        self._in_address: dict[str, str] = {}
        self._in_body: dict[str, bytes] = {}
        for value, label in variables:
            if not (secret := secret_part(value)):
                continue
            # A value that contains folders keeps one, so that relative links resolve below it.
            folder, slash, name = secret.partition("?")[0].rpartition("/")
            placeholder = f"{label}/{name and label}" if folder and slash else label
            self._in_address |= dict.fromkeys(_spellings(secret), placeholder)
            for token in _tokens(secret, label, url):
                self._in_body |= dict.fromkeys([token, unquote(token)], label.encode())

    def __bool__(self) -> bool:
        return bool(self._in_address)

    def address(self, url: str) -> str:
        """Return `url` with every secret after its host replaced."""
        if not (self and url):
            return url
        start = url.index("://") + 3 + len(urlsplit(url).netloc)
        rest = url[start:]
        for secret in sorted(self._in_address, key=len, reverse=True):
            rest = rest.replace(secret, self._in_address[secret])
        return url[:start] + self._body(rest.encode()).decode()

    def page(self, page: Page) -> Page:
        if not self:
            return page
        body = page.body
        if sniff(body, page.content_type) not in ("pdf", "binary"):
            if b"\0" in body[:8]:  # UTF-16 or UTF-32. The BOM overrides what the page declares
                body = decode(body, page.content_type).encode("utf-8-sig")
            body = self._body(body)
        return replace(page, url=self.address(page.url), body=body)

    def _body(self, body: bytes) -> bytes:
        for token in sorted(self._in_body, key=len, reverse=True):
            body = _pattern(token).sub(self._in_body[token], body)
        return body


@lru_cache(maxsize=256)
def _pattern(token: str) -> re.Pattern[bytes]:
    """Match a token however a URL, JSON or HTML escapes each of its characters."""

    def spellings(character: str) -> str:
        if character.isascii() and character.isalnum():
            return character
        code, percent = ord(character), "".join(f"%(?:25)?{b:02x}" for b in character.encode())
        escapes = rf"{percent}|\\u{code:04x}|&#0*{code};|&#x0*{code:x};"
        return rf"(?:\\?{re.escape(character)}|{re.escape(escape(character))}|(?i:{escapes}))"

    # A token of digits alone is replaced only within a URL, since in JSON it may be a number.
    start = "(?<=[/=])" if token.isdigit() else ""
    return re.compile((start + "".join(map(spellings, token))).encode())


def _tokens(secret: str, label: str, url: str) -> Iterator[str]:
    """Yield the parts of a value that look random, or whose name suggests a secret."""
    parameters = dict(pair.partition("=")[::2] for pair in urlsplit(url).query.split("&"))
    named = {value for name, value in parameters.items() if SECRET_NAME.search(name)}
    if SECRET_NAME.search(label.lower()):
        named.add(secret)
    for part in {secret, *re.split(r"[/?&=]", secret)}:
        is_whole_path = part == secret and "/" in part
        is_random = not is_whole_path and _RANDOM.search(part)
        if len(part) >= _SHORTEST_IN_BODY and (part in named or is_random):
            yield part


def _spellings(text: str) -> set[str]:
    return {text, quote(text), quote(text, safe=""), safe_url_string(f"/{text}")[1:]}

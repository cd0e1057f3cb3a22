"""Keeps secrets out of target keys, errors and logs."""

import logging
import re
from collections.abc import Mapping
from urllib.parse import quote

from w3lib.url import safe_url_string

_ORIGIN = re.compile(r"https?://(?:[^\s/?#]*@)?[^\s/?#]*/?", re.IGNORECASE)
_USERINFO = re.compile(r"(?<=://)[^\s/?#]*@")
# A shorter value is likely a page number or a flag, and would match within ordinary words.
_SHORTEST = 5

MASK = "***"
_LONG_PATH = re.compile(r"^(https?://[^/?#]*)[/?].{16,}", re.IGNORECASE | re.DOTALL)
#: Matches the name of a key or a query parameter whose value is a secret.
SECRET_NAME = re.compile(
    r"secret|passw|pwd|token|credential|cookie|signature|authorization|apikey"
    r"|(?<![a-z])(key|auth|pass|sig|dsn|appid|jwt|session)(?![a-z])|(?-i:[a-z]Key)",
    re.IGNORECASE,
)
_PARAMETER = re.compile(r"(?<=[?&])([\w.%-]{1,64}=)[^\s&#'\"<>()]+")


class Secrets:
    """Values to hide, each with the label that stands in for it."""

    def __init__(self, labels: Mapping[str, str] | None = None) -> None:
        self._labels: dict[str, str] = {}
        self._pattern: re.Pattern[str] | None = None
        for value, label in (labels or {}).items():
            self.add(value, label)

    def add(self, value: str, label: str = MASK) -> None:
        if not (value := secret_part(value)) or value in self._labels:
            return
        for spelling in (value, quote(value), safe_url_string(f"/{value}")[1:]):
            self._labels.setdefault(spelling, label)
        self._pattern = None

    def hide(self, text: str) -> str:
        """Return `text` in a form safe to show and store, with no secret and no lone surrogate."""
        text = without_credentials(text)
        if not text.isascii():
            text = text.encode(errors="replace").decode()
        if not self._labels:
            return hide_in_urls(text)
        if self._pattern is None:
            values = sorted(filter(None, self._labels), key=len, reverse=True)
            # An origin is matched too, so that nothing within it is taken for a secret.
            self._pattern = re.compile("|".join([*map(re.escape, values), r"https?://[^\s/?#]*"]))
        text = self._pattern.sub(lambda match: self._labels.get(match[0], match[0]), text)
        return hide_in_urls(text)

    def filter(self, record: logging.LogRecord) -> bool:
        """Mask a log record, as a logging filter. Scrapy logs every URL that it fetches."""
        try:
            message = record.getMessage()
        except (TypeError, ValueError):
            return True  # a malformed log call, which the handler will report
        if (hidden := self.hide(message)) != message:
            record.msg, record.args = hidden, ()
        if record.exc_info and not record.exc_text:
            record.exc_text = self.hide(logging.Formatter().formatException(record.exc_info))
        return True

    def guard_logs(self) -> None:
        for handler in logging.root.handlers:
            handler.addFilter(self)


def secret_part(value: str) -> str:
    """Return the part of a value to hide, which is empty if it is too short to be a secret."""
    value = without_credentials(value)  # as `hide` will see it
    # A host is no secret, and an error that hides it helps nobody.
    if origin := _ORIGIN.match(value):
        value = value[origin.end() :]
    return value if len(value) >= _SHORTEST else ""


def hide_in_urls(text: str) -> str:
    """Mask the query parameters that look like secrets. A `${NAME}` is left as it is."""

    def mask(match: re.Match[str]) -> str:
        name, value = match[1], match[0].removeprefix(match[1])
        is_data_key = name == "key=" and len(value) <= 7  # too short to be an API key
        is_secret = SECRET_NAME.search(name) and value[-1] != "}" and not is_data_key
        return name + MASK if is_secret else match[0]

    return _PARAMETER.sub(mask, text) if "=" in text else text


def destination(url: str) -> str:
    """Return a sink's URL with a long path masked, since for most chats the path is a password."""
    return _LONG_PATH.sub(rf"\1/{MASK}", hide_in_urls(without_credentials(url)))


def without_credentials(text: str) -> str:
    return _USERINFO.sub("", text) if "@" in text else text


#: Every secret that this process has been given.
secrets = Secrets()

"""Turns a sink's HTTP error response into a short reason that shows no secret."""

import json
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from w3lib.html import remove_tags, remove_tags_with_content, replace_entities

from ujin.adapt.backoff import parse_retry_after
from ujin.config.secrets import MASK, SECRET_NAME, Secrets, secrets
from ujin.diff.report import clip

_WIDTH = 200
_READ_BYTES = 16384
_JSON_FIELD = re.compile(r'("([\w-]{1,64})": *)"[^"]*"')


def secrets_in(urls: Iterable[str], values: Iterable[str] = ()) -> Secrets:
    """Treat each part of these URLs and header values as a secret, since a reply may echo it."""
    # The scheme and the names of query parameters are left out, as they are ordinary words.
    rests = (re.sub(r"^\w+://|(?<=[?&])[^=&]*=", "", url) for url in urls)
    parts = [part for rest in rests for part in re.split(r"[/:@?&#]", rest)]
    parts += [part for value in values for part in (value, value.rpartition(" ")[2])]
    return Secrets(dict.fromkeys([*parts, *map(unquote, parts)], MASK))


def excerpt(body: bytes | str, hidden: Secrets) -> str:
    """Return the start of a response body as one line of text, with secrets masked."""
    start = body[:_READ_BYTES]
    text = start.decode(errors="replace") if isinstance(start, bytes) else start
    if (data := json_object(text)) is not None:
        text = json.dumps(data, ensure_ascii=False)  # This undoes escapes that disguise a secret.
    elif text.lstrip().startswith("<"):
        text = remove_tags_with_content(text, ("script", "style"))
        text = replace_entities(remove_tags(text.replace("<", " <")))
    text = _JSON_FIELD.sub(lambda f: f'{f[1]}"{MASK}"' if SECRET_NAME.search(f[2]) else f[0], text)
    text = "".join(c if c.isprintable() else " " for c in hidden.hide(secrets.hide(text)))
    return clip(text, _WIDTH) if text.strip() else ""


def http_reason(status: int, body: bytes, hidden: Secrets) -> str:
    return ": ".join(filter(None, [f"HTTP {status}", excerpt(body, hidden)]))


def retry_after(header: bytes | str | None, body: bytes) -> float | None:
    """Return a reply's Retry-After in seconds. Discord, Telegram and Matrix put it in the body."""
    if (wait := parse_retry_after(header, time.time())) is not None:
        return wait
    match = re.search(rb'"retry_after(_ms)?": *(\d{1,12}(?:\.\d+)?)', body[:_READ_BYTES])
    return parse_retry_after(str(float(match[2]) / (1000 if match[1] else 1)), 0) if match else None


def json_object(text: bytes | str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(text), dict):
            return data
    return None

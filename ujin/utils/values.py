"""Helpers for payloads as plain JSON values: converting, hashing, reading and updating them."""

import base64
import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Collection, Mapping
from datetime import date, time
from typing import Any

from ujin.errors import Broken

_ESCAPES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_UNPRINTABLE = re.compile(r"[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def plain(value: Any) -> Any:
    """Convert `value` to JSON's own types, with the same result in every process."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=to_json)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return plain(dataclasses.asdict(value))
    if (text := str(value)) == object.__repr__(value):
        # the default repr has an address, which varies
        state = object.__getstate__(value) or {}  # which is a pair if the class has `__slots__`
        return plain((state[0] or {}) | state[1] if isinstance(state, tuple) else state)
    return text


def to_json(value: Any) -> str:
    """Return JSON with sorted keys. It is ASCII, so even a lone surrogate survives."""
    return json.dumps(value, sort_keys=True)


def json_line(value: Any) -> str:
    """Return readable JSON on one line, escaping only what would split or garble the line."""
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def parse_json(text: str) -> Any:
    """Parse fetched JSON. NaN and infinity become null, since strict readers refuse them."""
    try:
        return json.loads(encodable(text), parse_constant=lambda _: None, parse_float=_finite)
    except ValueError as error:
        raise Broken(f"the body is not JSON: {error}") from None


def encodable(json_text: str) -> str:
    """Replace each escaped lone surrogate with U+FFFD, since Scrapy's exporters fail on one."""
    if "\\ud" not in json_text and "\\uD" not in json_text:
        return json_text
    return _ESCAPES.sub(lambda match: "\\ufffd" if match[1] else match[0], json_text)


def encodable_text(text: str) -> str:
    """Join surrogate pairs, and replace each lone surrogate, as of a cut emoji, with U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _finite(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


def fingerprint(data: Any) -> str:
    """Return the SHA-256 hex of bytes, of text as UTF-8, or of anything else as sorted JSON."""
    if not isinstance(data, bytes | bytearray):
        text = data if isinstance(data, str) else to_json(plain(data))
        data = text.encode(errors="surrogatepass")
    return hashlib.sha256(data).hexdigest()


def short_hash(*parts: Any) -> str:
    """Return a 96-bit hash of plain values, which is enough to tell configs apart."""
    return fingerprint(to_json(parts))[:24]


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"


def dig(value: Any, path: str | None, default: Any = None) -> Any:
    """Follow a dotted path through dict keys and list indexes; a miss gives `default`."""
    for step in path.split(".") if path else ():
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.removeprefix("-").isdecimal() and len(step) < 20:
            if not -len(value) <= int(step) < len(value):
                return default
            value = value[int(step)]
        else:
            return default
    return value


def without(value: Any, paths: Collection[str]) -> Any:
    """Return a copy of a record without these fields. A dotted path reaches into nested records."""
    if isinstance(value, list) and paths:
        return [without(item, paths) for item in value]
    if not (isinstance(value, dict) and paths):
        return value
    return {
        key: without(part, [p.removeprefix(f"{key}.") for p in paths if p.startswith(f"{key}.")])
        for key, part in value.items()
        if key not in paths
    }


def put(value: Any, path: str | None, new: Any) -> Any:
    """Return a copy of `value` with `new` at a dotted path, sharing everything off that path.

    Missing dicts are created. If another kind of value is in the way, nothing changes.
    """
    if not path:
        return new
    step, _, rest = path.partition(".")
    if isinstance(value, dict | None):
        return (value or {}) | {step: put((value or {}).get(step), rest, new)}
    if isinstance(value, list) and (old := dig(value, step, value)) is not value:
        value = list(value)
        value[int(step)] = put(old, rest, new)
    return value


class SizeEstimator:
    """Estimates the size of values as JSON, walking a shared dict or list only once."""

    def __init__(self) -> None:
        # Each value is kept alive with its size, so that its id cannot be reused.
        self._known: dict[int, tuple[int, Any]] = {}

    def size_of(self, value: Any) -> int:
        if not isinstance(value, dict | list):
            return len(value) + 4 if isinstance(value, str) else 8
        if id(value) not in self._known:
            parts = [*value, *value.values()] if isinstance(value, dict) else value
            self._known[id(value)] = 4 + sum(map(self.size_of, parts)), value
        return self._known[id(value)][0]


def as_text(value: Any) -> str:
    """Return a string unchanged, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

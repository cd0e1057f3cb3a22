"""Reads a sink's destination from its stored config, and recognises a sink that was edited."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ujin.config.secrets import MASK, SECRET_NAME, Secrets, destination, secrets

_URL = re.compile(r"(\w+)://(?:[^\s/?#]*@)?([^\s/?#]*)(.*)", re.DOTALL)
_PIECE = re.compile(r"[\w.~%-]+")
_WORD = re.compile(r"[^\W_]+")
_SHORTEST_TOKEN = 8
# The attributes by which an Apprise service names a server, other than its `host`.
_SERVERS = ("smtp_host", "endpoint", "hostname", "organization")


class SinkRef(NamedTuple):
    """A sink as it is stored, so that any process can deliver to it."""

    id: str
    kind: str
    config: str
    #: True if the operator configured the sink, and False if an API caller did.
    operator: bool = True


@lru_cache(maxsize=256)
def destination_of(kind: str, config: str) -> str | None:
    """Return the name of the destination that a sink sends to, if it has one."""
    return _parse_config(config).get("to") if kind == "notify" else None


def shown(config: str, *, host_only: bool = False) -> str | None:
    """Return a sink's URL or file with secrets masked. `host_only` masks even a short path."""
    keys = _parse_config(config)
    if urls := _strings(keys.get("urls")):  # any part of an Apprise URL may be a token
        return f"{url[1]}://{MASK}" if (url := _URL.match(urls[0])) else MASK
    if isinstance(name := keys.get("to"), str) and "url" not in keys:
        return name
    if host_only and (url := _URL.match(str(keys.get("url")))):
        return f"{url[1]}://{url[2]}/{MASK}"
    place = keys.get("url") or keys.get("path")
    return destination(str(place)) if place else None


def without_secrets(text: str, config: str) -> str:
    """Return a sink's error text with the sink's URL path, tokens and headers masked."""
    hidden = Secrets()
    for name, value in _parse_config(config).items():
        if name in ("url", "urls", "headers") or SECRET_NAME.search(name):
            for secret in _strings(value):
                hidden.add(secret)
                url = _URL.match(secret) if name == "url" else None
                for piece in _PIECE.findall(url[3] if url else secret):
                    if len(piece) >= _SHORTEST_TOKEN:
                        hidden.add(piece)
    return hidden.hide(secrets.hide(text))


def successors(
    gone: Mapping[SinkRef, Sequence[str]], current: Sequence[SinkRef]
) -> dict[SinkRef, SinkRef]:
    """Map each of a target's former sinks to the sink that it was edited into, where that is clear.

    `gone` gives each former sink the ids of all the sinks that the target had at the same time. A
    successor is a sink that was added since then, has the same kind and host, and has a more
    similar config than any other candidate. Two sinks that the target had together never share a
    successor.
    """
    nearest: dict[SinkRef, tuple[tuple[int, int], SinkRef]] = {}
    for old, siblings in gone.items():
        new = [sink for sink in current if sink.id not in siblings]
        alike = [sink for sink in new if sink.kind == old.kind and _hosts(sink) == _hosts(old)]
        ranked = sorted((_distance(old, sink), sink) for sink in alike)
        if not ranked or (len(ranked) > 1 and ranked[0][0] == ranked[1][0]):
            continue
        # If the edit also removed a sink, `old` may be the removed one, and the new sink may
        # succeed a different one. Then we accept only a single replaced piece, such as a token.
        if len(current) >= len(siblings) or ranked[0][0][0] <= 2:
            nearest[old] = ranked[0]
    return {
        old: new
        for old, (distance, new) in nearest.items()
        if not any(
            rival != old and rival.id in gone[old] and wanted == new and theirs <= distance
            for rival, (theirs, wanted) in nearest.items()
        )
    }


def _distance(one: SinkRef, other: SinkRef) -> tuple[int, int]:
    """Count the pieces, and then the words, that only one of the two configs has."""
    pieces, words = (
        len(set(pattern.findall(one.config)) ^ set(pattern.findall(other.config)))
        for pattern in (_PIECE, _WORD)
    )
    return pieces, words


@lru_cache(maxsize=256)
def _hosts(sink: SinkRef) -> object:
    """Return a value that is equal for two sinks only if they use the same hosts and ports."""
    keys = _parse_config(sink.config)
    if sink.kind == "notify":
        return keys.get("to"), [_apprise_host(url) for url in _strings(keys.get("urls"))]
    hosts = {url[2].lower() for text in _strings(keys) if (url := _URL.match(text))}
    return hosts, keys.get("host"), keys.get("port")


def _apprise_host(url: str) -> object:
    """Ask Apprise for the host, since in `tgram://TOKEN/chat` a token stands in its place."""
    from apprise import Apprise

    if not (service := Apprise.instantiate(url)):
        return url
    has_host = "{host}" in " ".join(service.templates)
    host = (service.host.lower(), service.port) if has_host else None
    return type(service), host, [getattr(service, name, None) for name in _SERVERS]


def _parse_config(config: str) -> dict[str, Any]:
    """Return a stored config as a dict, which is empty if the config is damaged."""
    try:
        keys = json.loads(config)
    except ValueError:
        return {}
    return keys if isinstance(keys, dict) else {}


def _strings(value: Any) -> list[str]:
    """Return every string within a JSON value."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _strings(item)]
    return [value] if isinstance(value, str) else []

"""Reads where a sink sends its events from its stored config, and recognises an edited sink."""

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
    #: Whether the operator wrote it, and not a caller.
    operator: bool = True


def shown(config: str, *, host_only: bool = False) -> str | None:
    """A sink's URL or file, with its secrets masked. `host_only` masks even a short path."""
    keys = _keys(config)
    if urls := _texts(keys.get("urls")):  # any part of an Apprise URL may be a token
        return f"{url[1]}://{MASK}" if (url := _URL.match(urls[0])) else MASK
    if host_only and (url := _URL.match(str(keys.get("url")))):
        return f"{url[1]}://{url[2]}/{MASK}"
    place = keys.get("url") or keys.get("path")
    return destination(str(place)) if place else None


def without_secrets(text: str, config: str) -> str:
    """An error of a sink, without its URL's path, its tokens or its headers."""
    hidden = Secrets()
    for name, value in _keys(config).items():
        if name in ("url", "urls", "headers") or SECRET_NAME.search(name):
            for secret in _texts(value):
                hidden.add(secret)
                url = _URL.match(secret) if name == "url" else None
                for piece in _PIECE.findall(url[3] if url else secret):
                    if len(piece) >= _SHORTEST_TOKEN:
                        hidden.add(piece)
    return hidden.hide(secrets.hide(text))


def successors(
    gone: Mapping[SinkRef, Sequence[str]], current: Sequence[SinkRef]
) -> dict[SinkRef, SinkRef]:
    """What each of a target's former sinks has been edited into, wherever that is clear.

    `gone` gives each former sink the ids of all the sinks that the target had along with it.
    Its successor is new since then, has its kind and its host, and is more like it than any
    other such sink is. Two sinks that the target had together never share a successor.
    """
    nearest: dict[SinkRef, tuple[tuple[int, int], SinkRef]] = {}
    for old, siblings in gone.items():
        new = [sink for sink in current if sink.id not in siblings]
        alike = [sink for sink in new if sink.kind == old.kind and _hosts(sink) == _hosts(old)]
        ranked = sorted((_distance(old, sink), sink) for sink in alike)
        if not ranked or (len(ranked) > 1 and ranked[0][0] == ranked[1][0]):
            continue
        # If the edit also removed a sink, that may be this one, and the new sink another's
        # successor. Then only one replaced piece, such as a token, shows that it is the same.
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
    """How many pieces, and then how many words, only one of the two configs has."""
    pieces, words = (
        len(set(pattern.findall(one.config)) ^ set(pattern.findall(other.config)))
        for pattern in (_PIECE, _WORD)
    )
    return pieces, words


@lru_cache(maxsize=256)
def _hosts(sink: SinkRef) -> object:
    """A value that is equal for two sinks only if they send to the same hosts and ports."""
    keys = _keys(sink.config)
    if sink.kind == "notify":
        return [_apprise_host(url) for url in _texts(keys.get("urls"))]
    hosts = {url[2].lower() for text in _texts(keys) if (url := _URL.match(text))}
    return hosts, keys.get("host"), keys.get("port")


def _apprise_host(url: str) -> object:
    """In `tgram://TOKEN/chat` a token stands where a host would, and only Apprise knows that."""
    from apprise import Apprise

    if not (service := Apprise.instantiate(url)):
        return url
    has_host = "{host}" in " ".join(service.templates)
    host = (service.host.lower(), service.port) if has_host else None
    return type(service), host, [getattr(service, name, None) for name in _SERVERS]


def _keys(config: str) -> dict[str, Any]:
    """The keys of a config. One that is damaged has none."""
    try:
        keys = json.loads(config)
    except ValueError:
        return {}
    return keys if isinstance(keys, dict) else {}


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _texts(item)]
    return [value] if isinstance(value, str) else []

"""Which node polls a host, and how a targets file travels there. It does no I/O."""

import hashlib
import re
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, Self

from ujin.errors import ConfigError

# scrapyd puts each argument on a command line, where Linux allows 128 KiB each and 2 MiB in all.
_PART, _MOST_PARTS = 100_000, 15
PACKED = "packed."


class Shard(NamedTuple):
    #: From 1.
    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise ConfigError("a shard should look like 2/5, the second of five")
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"

    def has(self, host: str) -> bool:
        return _number_for(host, self.total) == self.number


@lru_cache(maxsize=4096)
def _number_for(host: str, total: int) -> int:
    """By rendezvous: the highest hash wins, so a new last shard takes hosts and moves no other."""

    def bid(number: int) -> bytes:
        return hashlib.sha256(f"{number} {host}".encode(errors="replace")).digest()

    return max(range(1, total + 1), key=bid)


def packed(text: str) -> dict[str, str]:
    """A file's text as spider arguments."""
    data = urlsafe_b64encode(zlib.compress(text.encode(), 9)).decode()
    if len(data) > _PART * _MOST_PARTS:
        raise ConfigError("it is too large to send: put it on each node, and give --on-nodes")
    starts = range(0, len(data), _PART)
    return {f"{PACKED}{number:02}": data[at : at + _PART] for number, at in enumerate(starts)}


def unpacked(parts: Mapping[str, str]) -> bytes:
    try:
        return zlib.decompress(urlsafe_b64decode("".join(parts[name] for name in sorted(parts))))
    except (ValueError, zlib.error):
        raise ConfigError("the packed targets are damaged") from None

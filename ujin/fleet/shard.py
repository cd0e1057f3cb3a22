"""Assigns hosts to shards, and packs a targets file into spider arguments for a node."""

import hashlib
import re
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, Self

from ujin.errors import ConfigError

# scrapyd puts each argument on a command line, where Linux allows 128 KiB each and 2 MiB in all.
_PART_CHARS, _MAX_PARTS = 100_000, 15
PACKED = "packed."


class Shard(NamedTuple):
    """One of `total` shares of the hosts, numbered from 1."""

    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise ConfigError("a shard should look like 2/5, the second of five")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"

    def has(self, host: str) -> bool:
        return _number_for(host, self.total) == self.number


@lru_cache(maxsize=4096)
def _number_for(host: str, total: int) -> int:
    """Pick a shard by rendezvous hashing, so that adding a shard moves hosts only to that one."""

    def weight(number: int) -> bytes:
        return hashlib.sha256(f"{number} {host}".encode(errors="replace")).digest()

    return max(range(1, total + 1), key=weight)


def packed(text: str) -> dict[str, str]:
    """Compress a file's text, and split it into spider arguments."""
    data = urlsafe_b64encode(zlib.compress(text.encode(), 9)).decode()
    if len(data) > _PART_CHARS * _MAX_PARTS:
        raise ConfigError("it is too large to send: put it on each node, and give --on-nodes")
    starts = range(0, len(data), _PART_CHARS)
    return {f"{PACKED}{number:02}": data[at : at + _PART_CHARS] for number, at in enumerate(starts)}


def unpacked(parts: Mapping[str, str]) -> bytes:
    try:
        return zlib.decompress(urlsafe_b64decode("".join(parts[name] for name in sorted(parts))))
    except (ValueError, zlib.error):
        raise ConfigError("the packed targets are damaged") from None

"""Stores the payload and pages of a baseline or a snapshot as a zstd delta against a keyframe.

A *keyframe* is the content of an earlier version. No row is ever a delta against a baseline or a
snapshot, so any of those can be rewritten, copied or deleted by itself. Once a page has drifted
from its keyframe, the next snapshot becomes a keyframe too, stored as a delta against the last.
Such keyframes form a *chain*, which a trigger deletes when no row refers to it any more.

Every keyframe is stored twice, and every frame has a checksum. So a damaged row is noticed, and
costs at most the one version that it holds.
"""

import json
import sqlite3
import sys
import zlib
from contextlib import suppress
from typing import Any, NamedTuple

from ujin.errors import Damaged
from ujin.store.baseline import Keyframe, Page, unpack

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

#: The most keyframes in a chain, which bounds the work of reading a version.
MAX_CHAIN = 12
#: Content that is smaller than this is stored whole, since a keyframe would save nothing.
_SMALL = 4096
#: A snapshot whose delta is larger than this becomes a keyframe.
_DRIFTED = 3072
#: Beyond this size, zstd's usual search no longer reaches back into all of the keyframe.
_LARGE = 1024 * 1024
#: The first keyframe of a chain is written seldom and is most of its size, so it gets more work.
_LEVEL, _FIRST_LEVEL = 3, 7
_MAX_WINDOW_LOG = 27  # the most that zstd decompresses by default
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

#: The columns of `baselines` and `snapshots` that make up a `Stored`.
COLUMNS = "payload, pages, chain, link"


class Stored(NamedTuple):
    """A version as its row has it."""

    #: Empty, except in a row of format 3, where this and `pages` are zlib streams.
    payload: bytes
    #: A zstd frame of the payload's JSON, a line break, and the packed pages.
    pages: bytes
    #: The keyframe that the frame is a delta against, if there is one.
    chain: int | None = None
    link: int | None = None


class Serialized(NamedTuple):
    """A version's payload as JSON, and its packed pages."""

    payload_json: bytes
    packed_pages: bytes

    @property
    def payload(self) -> Any:
        return json.loads(self.payload_json)

    @property
    def pages(self) -> tuple[Page, ...]:
        return unpack(self.packed_pages)


def encode(
    db: sqlite3.Connection, content: Serialized, keyframe: Keyframe | None, *, is_kept: bool
) -> Stored:
    """Compress a version. One that `is_kept` as a snapshot may be added as a keyframe."""
    data = b"\n".join(content)
    if len(data) < _SMALL or not (keyframe or is_kept):
        return Stored(b"", _compress(data))
    if keyframe:
        delta = _compress(data, keyframe.content)
        if not is_kept or len(delta) <= _DRIFTED:
            return Stored(b"", delta, keyframe.chain, keyframe.link)
    if keyframe and _can_follow(db, keyframe):
        chain, link, frame = keyframe.chain, keyframe.link + 1, delta
    else:
        (chain,) = db.execute("SELECT coalesce(max(chain), 0) + 1 FROM keyframes").fetchone()
        link, frame = 0, _compress(data, level=_FIRST_LEVEL if len(data) < _LARGE else _LEVEL)
    rows = [(chain, link, copy, frame) for copy in (0, 1)]
    db.executemany("INSERT INTO keyframes VALUES (?, ?, ?, ?)", rows)
    return Stored(b"", _compress(data, data), chain, link)


def decode(stored: Stored, keyframe: Keyframe | None) -> Serialized:
    """Decompress a version, or raise `Damaged`."""
    try:
        if not stored.pages.startswith(_ZSTD_MAGIC):
            return Serialized(zlib.decompress(stored.payload), zlib.decompress(stored.pages))
        data = _decompress(stored.pages, keyframe.content if keyframe else b"")
    except (zlib.error, zstd.ZstdError, TypeError, AttributeError):
        raise Damaged("its row is damaged") from None
    payload, _, pages = data.partition(b"\n")
    return Serialized(payload, pages)


def load_keyframe(db: sqlite3.Connection, chain: int | None, link: int | None) -> Keyframe | None:
    """Rebuild a keyframe from its chain. Return None if there is none, or none that can be read."""
    if not (isinstance(chain, int) and isinstance(link, int)):
        return None
    content = b""
    for step in range(link + 1):
        if not (content := _follow(db, chain, step, content)):
            return None
    return Keyframe(chain, link, content)


def _follow(db: sqlite3.Connection, chain: int, link: int, previous: bytes) -> bytes:
    """Return the content of a keyframe from either of its copies, or else nothing."""
    query = "SELECT frame FROM keyframes WHERE chain = ? AND link = ? AND copy = ?"
    for copy in (0, 1):
        with suppress(zstd.ZstdError, TypeError):
            (frame,) = db.execute(query, (chain, link, copy)).fetchone()
            if content := _decompress(frame, previous):
                return content
    return b""


def _can_follow(db: sqlite3.Connection, keyframe: Keyframe) -> bool:
    """Return whether a keyframe ends a chain that has room. A target's copy may have added one."""
    query = "SELECT max(link) FROM keyframes WHERE chain = ?"
    (last,) = db.execute(query, [keyframe.chain]).fetchone()
    return bool(keyframe.link == last < MAX_CHAIN - 1)


def _compress(data: bytes, base: bytes = b"", level: int = _LEVEL) -> bytes:
    parameter = zstd.CompressionParameter
    options: dict[int, int] = {parameter.compression_level: level, parameter.checksum_flag: True}
    if len(base) > _LARGE:
        options[parameter.enable_long_distance_matching] = True
        options[parameter.window_log] = min((len(base) + len(data)).bit_length(), _MAX_WINDOW_LOG)
    return zstd.compress(data, options=options, zstd_dict=_as_prefix(base))


def _decompress(frame: bytes, base: bytes) -> bytes:
    return zstd.decompress(frame, zstd_dict=_as_prefix(base))


def _as_prefix(base: bytes) -> tuple[zstd.ZstdDict, int] | None:
    return zstd.ZstdDict(base, is_raw=True).as_prefix if base else None

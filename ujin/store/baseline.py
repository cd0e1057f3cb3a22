"""The baseline: what is remembered of a target's last good poll, to compare the next with."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from ujin.grading.dismissals import NoiseRule


@dataclass(frozen=True, slots=True)
class Page:
    """One raw HTTP response, or the raw output of another kind of source."""

    body: bytes
    url: str = ""
    content_type: str = ""
    status: int | None = None
    etag: str | None = None
    last_modified: str | None = None
    #: Identifies the request when one poll makes several.
    request: str = ""
    #: For a rendered page, each thing that went wrong and may have left part of it out.
    gaps: tuple[str, ...] = ()
    #: False if the server did not say how long the body is, so that a cut could go unnoticed.
    has_length: bool = True
    #: For how many more seconds its Cache-Control says that it is fresh.
    max_age: float = 0.0
    #: A WebP image of a rendered page, if one was asked for. It is stored apart from the page.
    screenshot: bytes | None = field(default=None, compare=False, repr=False)
    #: False for a page that only the baseline needs, and that no past version is to keep.
    in_history: bool = True


class Validators(NamedTuple):
    """The ETag and Last-Modified for a conditional request to `url`, the URL after redirects."""

    url: str
    etag: str | None
    last_modified: str | None


class BaselineVersion(NamedTuple):
    """The small part of a baseline, kept in memory so that an unchanged poll reads no row."""

    number: int
    #: Identifies the config and the code that turned the pages into the fingerprint.
    rule: str
    fingerprint: str | None
    #: A hash of the raw pages last seen. Pages with the same hash are not parsed again.
    digest: str = ""
    validators: Validators | None = None


class Keyframe(NamedTuple):
    """The content of an earlier version, against which later ones are stored. See `deltas`."""

    chain: int
    link: int
    content: bytes


@dataclass(frozen=True, slots=True)
class Baseline:
    """The payload and the raw pages of a target's last good poll."""

    version: BaselineVersion
    payload: Any
    pages: tuple[Page, ...] = ()
    #: What a source must know beyond the last pages, such as the feed entries seen.
    memory: Any = None
    status: int | None = None
    ts: float = 0.0
    #: The rules of the target's dismissed alerts. They are loaded with it, but stored apart.
    noise_rules: tuple[NoiseRule, ...] = ()
    #: The keyframe that it was loaded with. Its successor carries it on, to save loading it again.
    keyframe: Keyframe | None = field(default=None, compare=False, repr=False)


def digest(pages: Sequence[Page]) -> str:
    hasher = hashlib.sha256()
    for page in pages:
        hasher.update(f"{len(page.body)} {page.content_type}\n".encode())
        hasher.update("".join(page.gaps).encode())
        hasher.update(page.body)
    return hasher.hexdigest()[:24]


def pack(pages: Sequence[Page]) -> bytes:
    """Serialize pages as one line of JSON with their metadata, followed by their bodies."""
    heads = [
        {f.name: getattr(page, f.name) for f in fields(page) if f.compare}
        | {"body": len(page.body)}
        for page in pages
    ]
    return b"".join([json.dumps(heads).encode(), b"\n", *(page.body for page in pages)])


def unpack(packed: bytes) -> tuple[Page, ...]:
    pages, start = [], packed.index(b"\n") + 1
    for head in json.loads(packed[:start]):
        end = start + head.pop("body")
        pages.append(Page(packed[start:end], **head | {"gaps": tuple(head.get("gaps", ()))}))
        start = end
    return tuple(pages)

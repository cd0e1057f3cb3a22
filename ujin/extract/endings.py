"""Tells from the end of a body whether all of it has arrived."""

import json
import re
import sys
import zlib
from collections import Counter
from typing import Any

import brotli

from ujin.extract.decode import Format, decode, sniff
from ujin.extract.streaming import MARKO_SCRIPT, has_placeholder
from ujin.extract.tree import parse_html

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

#: What `ends_early` raises for a stream that is damaged, or not compressed at all.
DAMAGED = (zlib.error, zstd.ZstdError, brotli.error)

_CHUNK_BYTES = 64 * 1024
_STREAM_MARKS = (b"<!--$?-->", b"<!--pl-", MARKO_SCRIPT)
_HTML_END = re.compile(r"</(?:html|body)\s*>", re.IGNORECASE)
_DOCTYPE = re.compile(r"\s*<!doctype html", re.IGNORECASE)
_XML_ROOT = re.compile(r"<([A-Za-z_][\w:.-]*)[^<>]*?(/?)>")
_FEED_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:rss|feed|rdf:RDF|urlset|sitemapindex)[\s>]")
# HTML lets a page leave out many end tags, such as </p> and </td>, but none of these.
_MUST_CLOSE = re.compile(
    r"<(/?)(a|article|b|div|form|h[1-6]|i|main|ol|script|section|span|strong|style|table|ul)[\s>]",
    re.IGNORECASE,
)


def is_closed(body: bytes, content_type: str = "") -> bool:
    """Return whether a body has its format's usual ending, such as `</html>` or a line break."""
    body_format = _format(body, content_type)
    if body_format == "pdf":
        return b"%%EOF" in body[-2048:]
    if body_format == "binary":
        return True
    text = decode(body, content_type)
    if body_format == "json" or text.lstrip().startswith(("{", "[")):
        return _is_json(text) or text.endswith("\n")
    if body_format == "html":
        return _HTML_END.search(text) is not None
    if body_format == "xml":
        root = _XML_ROOT.search(text)
        return root is not None and bool(root[2] or f"</{root[1]}" in text)
    return text.endswith("\n")


def stops_midway(body: bytes, content_type: str = "") -> bool:
    """Return whether a body breaks off where no whole document of its format could end.

    With no earlier version to compare, only a certain cut is reported: plain text, and HTML that is
    too casual to have a doctype, may end anywhere.
    """
    body_format = _format(body, content_type)
    if not body.strip() or body_format == "text" or is_closed(body, content_type):
        return False
    text = decode(body, content_type)
    if body_format == "json":
        return text.lstrip().startswith(("{", "["))
    if body_format != "html":
        return True
    if awaits_late_part(body, content_type):
        return True
    if not _DOCTYPE.match(text):
        return False
    depth = Counter[str]()
    for slash, tag in _MUST_CLOSE.findall(text):
        depth[tag.lower()] += -1 if slash else 1
    return text.rfind("<") > text.rfind(">") or any(count > 0 for count in depth.values())


def awaits_late_part(body: bytes, content_type: str = "") -> bool:
    """Return whether a streamed page ends before each placeholder's content has come in full.

    Such a page may already have its `</html>`, or have been given a length by a proxy.
    """
    if not any(mark in body for mark in _STREAM_MARKS) or sniff(body, content_type) != "html":
        return False
    text = decode(body, content_type)
    # Each part is followed by a script, so what comes after the last one may be cut anywhere.
    whole = max(text.rfind(tag) + len(tag) for tag in ("</script>", "</template>", "</html>"))
    return has_placeholder(parse_html(text[:whole]))


def ends_early(stream: bytes, encoding: str, limit: int) -> bool:
    """Return whether a compressed stream lacks its end, inflating at most `limit` bytes."""
    size = 0
    while stream:
        if (decoder := _decoder(encoding, stream)) is None:
            return False
        while not decoder.eof:
            chunk = decoder.decompress(stream, _CHUNK_BYTES)
            stream, size = getattr(decoder, "unconsumed_tail", b""), size + len(chunk)
            if not chunk and not decoder.eof:
                return True
            if 0 < limit < size:
                return False
        # gzip and zstd allow several streams in a row. Anything else after the end is padding.
        stream = decoder.unused_data
        if not stream.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd")):
            break
    return False


def _format(body: bytes, content_type: str) -> Format:
    """Return a body's format. Feeds and sitemaps are XML even if labelled as HTML or text."""
    head = re.sub(rb"<\?.*?\?>", b"", body[:1024])
    return "xml" if _FEED_START.match(head) else sniff(body, content_type)


def _decoder(encoding: str, stream: bytes) -> Any:
    if encoding in ("gzip", "x-gzip"):
        return zlib.decompressobj(wbits=31)
    if encoding == "deflate":  # some servers leave out zlib's header
        has_header = stream[0] & 0x0F == 8 and int.from_bytes(stream[:2]) % 31 == 0
        return zlib.decompressobj(wbits=15 if has_header else -15)
    if encoding == "zstd":
        return zstd.ZstdDecompressor()
    return _BrotliDecoder() if encoding == "br" else None


class _BrotliDecoder:
    """Gives Brotli the interface of the standard library's decompressors."""

    unused_data = b""

    def __init__(self) -> None:
        self._decompressor = brotli.Decompressor()

    @property
    def eof(self) -> bool:
        return bool(self._decompressor.is_finished())

    def decompress(self, data: bytes, max_length: int) -> bytes:
        return bytes(self._decompressor.process(data, output_buffer_limit=max_length))


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True

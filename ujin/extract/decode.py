"""Turns the bytes of a body into text, and tells which format the body is in."""

import json
import re
from codecs import BOM_UTF8
from typing import Literal

from w3lib.encoding import html_encoding, html_to_unicode, read_bom

Format = Literal["html", "xml", "json", "pdf", "text", "binary"]

_HTML_START = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b", re.IGNORECASE)
_PDF_SEARCH_BYTES = 64 * 1024
_BINARY_TYPES = ("image/", "audio/", "video/", "font/", "application/zip", "application/gzip")
# w3lib settles a close guess by the top-level domain of a URL, which it does not fetch. With no
# Western domain, it reads the "£5" of an undeclared cp1252 page as the "Ł5" of cp1250.
_WESTERN_URL = "http://example.uk/"


def decode(body: bytes, content_type: str = "") -> str:
    """Decode as a browser does: by the BOM, the header, the meta tag, or else a guess."""
    return html_to_unicode(content_type, body, url=_WESTERN_URL)[1]


def encoding_of(body: bytes, content_type: str = "") -> str:
    """Return the name of the encoding that `decode` uses for a body."""
    return html_encoding(content_type, body, url=_WESTERN_URL)


def decode_file(body: bytes, content_type: str = "") -> str:
    """Decode a file. Unlike a page, it may be UTF-32, or UTF-16 with no BOM, as its zeros show."""
    if b"\0" in body[:4]:
        return body.decode(json.detect_encoding(body), "replace")
    return decode(body, content_type)


def pdf_start(body: bytes, media: str = "application/pdf") -> int | None:
    """Return the offset of a PDF's header, or None if the body is no PDF.

    A script that serves a PDF may first print a blank line, a BOM or a warning. But a page may
    quote the header and an archive may hold it, so other bytes need the label or the ending too.
    """
    is_labelled = media.endswith("pdf")
    if (start := body.find(b"%PDF-", 0, _PDF_SEARCH_BYTES if is_labelled else 1024)) < 0:
        return None
    if not body[:start].replace(BOM_UTF8, b"").strip(b"\0\t\n\f\r "):
        return start
    has_ending = body[-64:].rstrip(b"\0\t\n\f\r ").endswith(b"%%EOF")
    return start if is_labelled or has_ending else None


def sniff(body: bytes, content_type: str = "") -> Format:
    """Return the format of a body. Its first bytes overrule a label that is often wrong."""
    media = content_type.partition(";")[0].strip().lower()
    if pdf_start(body, media) is not None:
        return "pdf"
    wide = "utf-16" in content_type.lower() or read_bom(body)[0] not in (None, "utf-8")
    labelled_text = media.startswith("text/") or media.endswith(("xml", "json"))
    if not labelled_text and (
        media.startswith(_BINARY_TYPES) or (b"\0" in body[:1024] and not wide)
    ):
        return "binary"
    start = decode(body[:512], content_type) if wide else body[:512].decode("utf-8-sig", "ignore")
    if _HTML_START.match(start) or "html" in media:
        return "html"
    if media.endswith("json"):
        return "json"
    if media.endswith("xml") or start.lstrip().startswith("<?xml"):
        return "xml"
    return "text"

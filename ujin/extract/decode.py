"""What kind of thing a body is, and its characters."""

import json
import re
from typing import Literal

from w3lib.encoding import (
    html_body_declared_encoding,
    html_to_unicode,
    http_content_type_encoding,
    read_bom,
    resolve_encoding,
)

Format = Literal["html", "xml", "json", "pdf", "text", "binary"]

_HTML_START = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b", re.IGNORECASE)
_BINARY_TYPES = ("image/", "audio/", "video/", "font/", "application/zip", "application/gzip")
_HIGH_BYTE_RUN = re.compile(rb"[\x80-\xff]{3}")


def decode(body: bytes, content_type: str = "") -> str:
    return html_to_unicode(f"charset={encoding_of(body, content_type)}", body)[1]


def encoding_of(body: bytes, content_type: str = "") -> str:
    """In a browser's order: the BOM, the header, the meta tag, then a guess."""
    declared = read_bom(body)[0] or http_content_type_encoding(content_type)
    return declared or html_body_declared_encoding(body) or _guess(body)


def decode_file(body: bytes, content_type: str = "") -> str:
    """The same for a file, which may be in UTF-16 or UTF-32 with no BOM: its zeros tell which."""
    if b"\0" in body[:4]:
        return body.decode(json.detect_encoding(body), "replace")
    return decode(body, content_type)


def _guess(body: bytes) -> str:
    try:
        body.decode()
    except UnicodeDecodeError:
        # A stray byte, as from an advert in another encoding, must not garble the rest.
        text = body.decode(errors="replace")
        bad = text.count("\ufffd")
        if len(text) - len(text.encode("ascii", "ignore")) - bad >= 3 * bad:
            return "utf-8"
        # Detection misreads short Western text, whose accents come one or two at a time.
        if not _HIGH_BYTE_RUN.search(body):
            return "cp1252"
        from charset_normalizer import from_bytes

        best = from_bytes(body).best()
        return (resolve_encoding(best.encoding) if best else None) or "cp1252"
    return "utf-8"


def sniff(body: bytes, content_type: str = "") -> Format:
    """The format of a body, by its first bytes where servers often mislabel it."""
    media = content_type.partition(";")[0].strip().lower()
    if body.startswith(b"%PDF-"):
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

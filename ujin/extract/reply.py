"""Reads a fetched body in several modes. This is the work that an extraction process does."""

import json
from collections.abc import Sequence
from contextlib import suppress
from html import escape
from typing import Any, NamedTuple
from urllib.parse import urldefrag

from w3lib.html import get_meta_refresh

from ujin.errors import Blocked, Broken
from ujin.extract.challenge import find_challenge
from ujin.extract.decode import decode, sniff
from ujin.extract.document import Document
from ujin.extract.modes import MODES, ExtractOptions, Fields
from ujin.extract.pdf import pdf_lines
from ujin.extract.shell import has_scripts, is_shell
from ujin.utils.extras import install_hint
from ujin.utils.values import SizeEstimator, encodable, fingerprint, to_json

_MAX_STUB_BYTES = 2048


class Extract(NamedTuple):
    """The result of one mode on one page, or the reason why the mode failed."""

    kind: str
    fingerprint: str = ""
    #: The fields of a result, as JSON, which is immutable and quick to pass between processes.
    fields: str = "{}"
    link_count: int = 0
    note: str | None = None

    @classmethod
    def of(cls, fields: Fields) -> "Extract":
        kind, value = next(iter(fields.items()))
        text, count = encodable(json.dumps(fields)), len(value) if kind == "links" else 0
        if kind == "links":
            compared: Any = "\n".join(sorted({link["url"] for link in value}))
        else:
            compared = (value or {}).get("text", "") if kind == "article" else value
            compared = compared if isinstance(compared, str) else to_json(compared)
        is_empty = kind in ("links", "article") and not value
        return cls("empty" if is_empty else kind, fingerprint(compared), text, count)

    @classmethod
    def failure(cls, error: BaseException) -> "Extract":
        return cls("error", note=f"{type(error).__name__}: {error}")


class PageExtracts(NamedTuple):
    extracts: dict[str, Extract]
    has_scripts: bool
    is_shell: bool


def read_reply(
    body: bytes, content_type: str, url: str, modes: Sequence[str], options: ExtractOptions
) -> PageExtracts:
    if vendor := find_challenge(body, content_type):
        raise Blocked(f"bot challenge ({vendor})")
    page = Document(_as_html(body, content_type, modes), url)
    extracts = {mode: _extract(page, mode, options) for mode in modes if mode != "html"}
    if "html" in modes:
        extracts["html"] = Extract.of({"html": decode(body, content_type)})
    return PageExtracts(extracts, has_scripts(page), is_shell(page))


def forwards_to(body: bytes, content_type: str, url: str) -> str | None:
    """Return the target of a page that is nothing but a meta refresh."""
    if len(body) > _MAX_STUB_BYTES or b"refresh" not in body.lower():
        return None
    with suppress(ValueError):
        seconds, target = get_meta_refresh(decode(body, content_type), url)
        if seconds is not None and seconds <= 5 and target and urldefrag(target).url != url:
            return target if target.startswith(("http://", "https://")) else None
    return None


def _as_html(body: bytes, content_type: str, modes: Sequence[str]) -> str:
    kind = sniff(body, content_type)
    if kind == "binary" or (kind == "pdf" and "html" in modes and len(modes) == 1):
        media_type = content_type.partition(";")[0]
        raise Broken(f"the body is not a page, but {media_type or 'binary data'}")
    if kind == "pdf":
        return "".join(f"<p>{escape(line)}</p>" for line in pdf_lines(body))
    text = decode(body, content_type)
    is_plain = kind == "json" or (kind == "text" and not text.lstrip().startswith("<"))
    return f"<pre>{escape(text)}</pre>" if is_plain else text


def _extract(page: Document, mode: str, options: ExtractOptions) -> Extract:
    try:
        fields = MODES[mode](page, options)
        # A span or a <base> repeats text at no cost, until the result is written out.
        if SizeEstimator().size_of(fields) > options.most_bytes:
            raise Broken(f"the result is over {options.most_bytes} bytes (UJIN_MAX_RESULT_BYTES)")
        return Extract.of(fields)
    except MemoryError:
        raise
    except ImportError as error:
        reason = f"this mode needs the web extra, for {error.name}; {install_hint('web')}"
        return Extract.failure(Broken(reason))
    except Exception as error:  # one mode's error must not cost the others their results
        return Extract.failure(error)

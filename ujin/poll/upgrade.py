"""Keeps what ujin has newly learned to see in a page from counting as a change.

A baseline's pages are read again by the current code, which is enough for most upgrades. But up to
version 0.2 a rendered page was stored without its shadow roots, frames and recycled rows, and some
kinds store only what they made of a page.
"""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ujin.errors import PollError
from ujin.extract.decode import pdf_start
from ujin.extract.embedded import COLLECTED_ROWS, FRAME_DOCUMENT, without_embedded
from ujin.poll.base import PollResult
from ujin.poll.source import Source, Verdict
from ujin.session import Session
from ujin.store.baseline import Baseline, BaselineVersion, Page
from ujin.utils.threads import compute

_PLACED_PART = re.compile(
    rf"<template [^<>]{{0,200}}(?:[BP]:|pl-|shadowroot)|function \$af\(|{FRAME_DOCUMENT}".encode()
)


def is_read_differently(page: Page) -> bool:
    """Return whether a page has parts that version 0.2 could not see."""
    return bool(_PLACED_PART.search(page.body) or pdf_start(page.body, page.content_type))


def predates_embedded_content(version: BaselineVersion) -> bool:
    return "/" not in version.rule  # which every `RuleId` has


async def discount_embedded_content(
    source: Source[Any], session: Session, verdict: Verdict, old: Baseline | None, *, rereads: bool
) -> Verdict:
    """Return the verdict as "unchanged" if the page is as it was, but for its embedded content.

    `rereads` is false for a source that cannot extract its value from stored pages again.
    """
    if not (old and old.pages and (new := verdict.baseline)):
        return verdict
    # Such a list used to give whichever rows it had last, so there is nothing to compare it with.
    is_same = any(f' {COLLECTED_ROWS}=""'.encode() in page.body for page in new.pages)
    is_same |= not rereads and await compute(is_read_differently, new.pages[0])
    if not is_same and (bare := await compute(_bare, new.pages)) != new.pages:
        options = session.resources.options
        with suppress(PollError):
            redacted = await compute(source.redact, old.pages, options)
            old = replace(old, pages=tuple(await source.revise(session, redacted)))
            again = await compute(
                source.decide, old, await source.revise(session, bare), "", options
            )
            is_same = not again.result.changed
    if not is_same:
        return verdict
    result = PollResult(fingerprint=new.version.fingerprint, payload=new.payload, status=new.status)
    return verdict._replace(result=result)


def _bare(pages: tuple[Page, ...]) -> tuple[Page, ...]:
    return tuple(
        replace(page, body=without_embedded(page.body)) if "html" in page.content_type else page
        for page in pages
    )

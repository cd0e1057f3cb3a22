"""Keeps an upgrade that reads pages differently from raising an alert in the `crawl` kind."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ujin.errors import PollError
from ujin.extract.modes import ExtractOptions
from ujin.extract.reply import read_reply
from ujin.extract.urls import page_key
from ujin.fetch import Fetcher
from ujin.store.baseline import Page
from ujin.utils.threads import compute
from ujin.utils.values import fingerprint

# The mark that the text of a page has before a raised digit.
_RAISED = re.compile(r"(?<=\d)\^(?=\d)")


async def reread(pages: Sequence[Page], fetcher: Fetcher) -> Sequence[Page]:
    """Return a baseline with its index as the current code reads it, and its pages' links."""
    if len(pages) < 2:
        return pages
    index = await compute(json.loads, pages[0].body)
    by_name, linked = {page.request: page for page in pages[1:]}, set[str]()
    for record in index["records"]:
        entry = index["kept"].get(record["url"])
        outline = entry and await _outline(by_name.get(entry["request"]), fetcher)
        if not outline:
            continue
        linked.update(url for url, _, _ in outline["links"])
        record["title"] = outline["title"]
        if outline["text"] != entry["text"]:  # the hash is of the text before secrets were removed
            record["fingerprint"], entry["text"] = outline["fingerprint"], outline["text"]
            index["sizes"][page_key(record["url"])] = outline["size"]
    index["linked"] = await compute(lambda: sorted(map(page_key, linked)))
    return [replace(pages[0], body=(await compute(json.dumps, index)).encode()), *pages[1:]]


async def _outline(page: Page | None, fetcher: Fetcher) -> dict[str, Any] | None:
    if page:
        with suppress(PollError):
            arguments = page.content_type, page.url, ["outline"], ExtractOptions()
            extract = (await fetcher.read(page, read_reply, *arguments)).extracts["outline"]
            fields: dict[str, dict[str, Any]] = await compute(json.loads, extract.fields)
            return fields.get("outline")
    return None


def without_upgrade_effects(old: Sequence[Page], new: Sequence[Page]) -> tuple[Page, ...]:
    """Give a baseline that was read again the pages that the current code would have found.

    A page that the old pages already linked to is not new. Nor has a page been removed if the
    current code sees no link to it in the old pages either.
    """
    before = json.loads(old[0].body)
    if "linked" not in before:
        return tuple(old)
    now, linked = json.loads(new[0].body), set(before.pop("linked"))
    had, has = ({page_key(r["url"]) for r in index["records"]} for index in (before, now))
    overlooked = (linked & has) - had - set(before["gone"])
    direct = {page_key(url) for url, entry in before["kept"].items() if entry["direct"]}
    is_all_kept = len(before["kept"]) == len(before["records"])
    unlinked = direct - linked - has - set(now["gone"]) if is_all_kept else set()
    before["records"] = [r for r in before["records"] if page_key(r["url"]) not in unlinked]
    before["records"] += [r for r in now["records"] if page_key(r["url"]) in overlooked]
    return (replace(old[0], body=json.dumps(before).encode()), *old[1:])


def with_current_hashes(old: Sequence[Page], new: Sequence[Page]) -> tuple[Page, ...]:
    """Give a baseline of version 0.2, which kept no page, the hashes that newer code moved."""
    before, now = (json.loads(both[0].body) for both in (old, new))
    records = {page_key(record["url"]): record for record in before["records"]}
    known, differing = {*records, *before["unread"]}, set(now["read_differently"])
    for record in now["records"]:
        url, key = record["url"], page_key(record["url"])
        if url in differing and key in known:
            records[key] = record
        elif key in records and (entry := now["kept"].get(url)):
            as_it_was_read = _RAISED.sub("", entry["text"])
            if fingerprint(as_it_was_read) == records[key]["fingerprint"]:
                records[key] = records[key] | {"fingerprint": record["fingerprint"]}
    body = json.dumps(before | {"records": list(records.values())}).encode()
    return (replace(old[0], body=body), *old[1:])

"""The `site` kind: the text of chosen regions of a page."""

from collections.abc import Sequence
from typing import Any

from ujin.errors import Broken
from ujin.poll.page import PageSource, region_diff
from ujin.poll.source import Comparison, Reading, StoredReading
from ujin.poll.view import View, view_of_text
from ujin.store.baseline import Page


class SitePollable(PageSource):
    stored_name = "SitePollable"

    def __init__(self, url: str, selectors: Sequence[str] | None = None, **config: Any) -> None:
        super().__init__(url, selectors=selectors, **config)

    def payload(self, page: Page, seen: View) -> dict[str, Any]:
        # A blank page is an outage or a script's shell. To watch it in silence helps nobody.
        if not (seen.text or seen.size or self.config.selectors or self.config.allow_empty):
            raise Broken("the page has no visible text")
        return {"text": seen.text, "regions": seen.regions, "region_diff": region_diff(seen, seen)}

    def read_blank(self) -> Reading | None:
        if self.config.selectors:
            return None
        seen = view_of_text("")
        payload = {"text": "", "regions": seen.regions, "region_diff": region_diff(seen, seen)}
        return Reading(seen.fingerprint, payload | {"etag": None, "last_modified": None}, seen)

    def value_of(self, payload: Any) -> View | None:
        return view_of_text(payload["text"]) if "text" in payload else None

    def compare(self, past: StoredReading | None, new: Reading) -> Comparison:
        found = super().compare(past, new)
        if not found.changed:
            return found
        old = past.reading.value if past and past.reading else None
        regions = region_diff(old, new.value)
        return found._replace(payload=new.payload | {"region_diff": regions}, regions=regions)

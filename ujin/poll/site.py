"""The `site` kind: the text of chosen regions of a page."""

from collections.abc import Sequence
from typing import Any

from ujin.config.environment import Options
from ujin.errors import Broken
from ujin.poll.page import PageSource, region_diff
from ujin.poll.reader import reader_id
from ujin.poll.source import Comparison, Reading, StoredReading
from ujin.poll.view import View, view_of_page_text, view_of_text
from ujin.store.baseline import Baseline, Page


class SitePollable(PageSource):
    stored_name = "SitePollable"

    def __init__(self, url: str, selectors: Sequence[str] | None = None, **config: Any) -> None:
        super().__init__(url, selectors=selectors, **config)

    @property
    def grades(self) -> bool:
        return self.config.compare in (None, "auto")

    def payload(self, page: Page, view: View) -> dict[str, Any]:
        # A blank page is an outage or needs JavaScript, so fail instead of watching nothing.
        if not (view.text or view.size or self.config.selectors or self.config.allow_empty):
            raise Broken("the page has no visible text")
        return {"text": view.text, "regions": view.regions, "region_diff": region_diff(view, view)}

    def read_blank(self) -> Reading | None:
        if self.config.selectors:
            return None
        view = view_of_text("")
        payload = {"text": "", "regions": view.regions, "region_diff": region_diff(view, view)}
        return Reading(view.fingerprint, payload | {"etag": None, "last_modified": None}, view)

    def recall_reading(self, baseline: Baseline, options: Options) -> Reading | None:
        memory = baseline.memory
        if not (isinstance(memory, dict) and memory.get("reader") == reader_id()):
            return None
        view = view_of_page_text(baseline.payload["text"], self.config, options.regex_timeout_secs)
        # The fingerprints differ if the page has rows or links that its text does not show.
        is_whole = view.fingerprint == baseline.version.fingerprint
        return Reading(view.fingerprint, baseline.payload, view) if is_whole else None

    def value_of(self, payload: Any) -> View | None:
        return view_of_text(payload["text"]) if "text" in payload else None

    def compare(self, past: StoredReading | None, new: Reading) -> Comparison:
        comparison = super().compare(past, new)
        if not (comparison.changed or comparison.grade):
            return comparison
        old = past.reading.value if past and past.reading else None
        regions = region_diff(old, new.value)
        return comparison._replace(payload=new.payload | {"region_diff": regions}, regions=regions)

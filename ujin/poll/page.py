"""The base class of the `http` and `site` kinds, which compare one page as `view.py` shows it."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from ujin.config.environment import Options
from ujin.diff import Diff, diff_json, diff_text
from ujin.diff.report import clip, note
from ujin.diff.text import diff_lines
from ujin.fetch.escalation import page_rendering
from ujin.handlers.render import Render
from ujin.poll.doubts import size_of
from ujin.poll.source import Comparison, Reading, StoredReading
from ujin.poll.view import CompareKeys, View, view
from ujin.poll.web import WebConfig, WebSource, hinting_at_scripts
from ujin.session import Session
from ujin.store.baseline import Page

#: How many versions `ignore_seen` remembers.
RECENT = 20


class PageConfig(WebConfig, CompareKeys):
    render: bool = False


class PageSource(WebSource[PageConfig]):
    Config = PageConfig

    def origin(self) -> list[Any]:
        return ["rendered" if self.config.render else "page", self.url]

    def rendering(self, session: Session) -> Render | None:
        return page_rendering(session, self.url, self.config.render)

    @abstractmethod
    def payload(self, page: Page, page_view: View) -> dict[str, Any]: ...

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        page = pages[0]
        with hinting_at_scripts(page, rendered=self.config.render):
            page_view = view(page, self.config, options.regex_timeout_secs)
            payload = self.payload(page, page_view)
        validators = {"etag": page.etag, "last_modified": page.last_modified}
        return Reading(page_view.fingerprint, payload | validators, page_view)

    def size(self, reading: Reading) -> int:
        page_view: View = reading.value
        return (
            size_of(page_view.data) if page_view.is_json else page_view.size or len(page_view.text)
        )

    def compare(self, past: StoredReading | None, new: Reading) -> Comparison:
        # Recent versions are always remembered, so `ignore_seen` works as soon as it is turned on.
        recent: list[str] = (past and past.baseline.memory) or []
        memory = [new.fingerprint, *(fp for fp in recent if fp != new.fingerprint)][:RECENT]
        if past is None or past.matches(new):
            return Comparison(changed=past is None, memory=memory)
        if self.config.ignore_seen and new.fingerprint in recent:
            return Comparison(changed=False, memory=memory, dismissed=True)
        return super().compare(past, new)._replace(memory=memory)

    def diff(self, old: View | None, new: View) -> Diff:
        old = old or View("", {})
        if old.is_json and new.is_json:
            return diff_json(old.data, new.data)
        diff = diff_lines(old.lines, new.lines, ignore_order=self.config.ignore_order)
        if diff["added"] or diff["removed"]:
            return diff
        if new.size is not None:
            return note(f"the content changed ({old.size or 0} → {new.size} bytes)")
        regions = region_diff(old, new)
        if not any(regions.values()):
            if moved := [row for row in new.sparse_rows if row not in old.sparse_rows]:
                return note(f"a value moved to another column: {clip(moved[0])}")
            links = diff_text("\n".join(old.links), "\n".join(new.links), ignore_order=True)
            phrases = [f"now a link: {clip(words)}" for words in links["added"]]
            phrases += [f"no longer a link: {clip(words)}" for words in links["removed"]]
            return note("; ".join(phrases[:3]))
        return note("; ".join(f"{name} {how}" for how, names in regions.items() for name in names))


def region_diff(old: View | None, new: View) -> dict[str, list[str]]:
    before, after = old.regions if old else {}, new.regions
    return {
        "changed": [name for name in after if name in before and before[name] != after[name]],
        "added": [name for name in after if name not in before],
        "removed": [name for name in before if name not in after],
    }

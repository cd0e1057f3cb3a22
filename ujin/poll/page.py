"""What the `http` and `site` kinds share: a page, compared by the compare keys."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator

from ujin.baseline import Page
from ujin.diff import Diff, diff_json
from ujin.diff.report import note
from ujin.diff.text import diff_lines
from ujin.options import Options
from ujin.poll.source import Comparison, Past, Reading
from ujin.poll.view import CompareKeys, View, view
from ujin.poll.web import WebConfig, WebSource

#: How many versions `ignore_seen` remembers.
RECENT = 20


def _no_renderer(render: bool) -> bool:
    if render:
        raise ValueError("this version of ujin has no renderer")
    return render


class PageConfig(WebConfig, CompareKeys):
    render: Annotated[bool, AfterValidator(_no_renderer)] = False


class PageSource(WebSource[PageConfig]):
    Config = PageConfig

    def origin(self) -> list[Any]:
        return ["page", self.url]

    @abstractmethod
    def payload(self, page: Page, seen: View) -> dict[str, Any]: ...

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        page = pages[0]
        seen = view(page, self.config, options.regex_timeout_secs)
        validators = {"etag": page.etag, "last_modified": page.last_modified}
        return Reading(seen.fingerprint, self.payload(page, seen) | validators, seen)

    def compare(self, past: Past | None, new: Reading) -> Comparison:
        # Kept with or without ignore_seen, so that it works from the moment it is turned on.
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
        return note("; ".join(f"{name} {how}" for how, names in regions.items() for name in names))


def region_diff(old: View | None, new: View) -> dict[str, list[str]]:
    before, after = old.regions if old else {}, new.regions
    return {
        "changed": [name for name in after if name in before and before[name] != after[name]],
        "added": [name for name in after if name not in before],
        "removed": [name for name in before if name not in after],
    }

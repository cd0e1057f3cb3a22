"""The base class of the `http` and `site` kinds, which compare one page as `view.py` shows it."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, Self

from pydantic import model_validator

from ujin.config.environment import Options
from ujin.config.kind import stable_json
from ujin.diff import Diff, diff_json, diff_text
from ujin.diff.report import clip, note
from ujin.diff.text import diff_lines, summary_of
from ujin.errors import Broken
from ujin.extract.layout import Block
from ujin.fetch import Fetcher
from ujin.fetch.escalation import page_rendering
from ujin.grading.habits import Habits
from ujin.grading.page import Grade, Occasion, grade
from ujin.handlers.render import Actions, Render
from ujin.poll.doubts import may_have_collapsed, size_of
from ujin.poll.forms import RequestKeys, request_identity, submit
from ujin.poll.reader import reader_id
from ujin.poll.source import Comparison, Reading, StoredReading
from ujin.poll.stored_blocks import dump_blocks, load_blocks
from ujin.poll.view import CompareKeys, View, view
from ujin.poll.web import (
    RenderableConfig,
    WebSource,
    hinting_at_scripts,
    keeping_login,
    recipe_identity,
)
from ujin.session import Session
from ujin.store.baseline import Page, Validators

#: How many versions `ignore_seen` remembers.
RECENT = 20
_SOON_SECS = 6 * 3600


class PageConfig(RenderableConfig, RequestKeys, CompareKeys):
    actions: Actions = ()

    @model_validator(mode="after")
    def _steps_follow_a_get(self) -> Self:
        if self.actions and not self.is_plain_get:
            raise ValueError("'actions' run in a browser, which takes no method, form or body")
        return self


class PageSource(WebSource[PageConfig]):
    Config = PageConfig

    def origin(self) -> list[Any]:
        config = self.config
        sent = [*request_identity(config), *recipe_identity(config.actions)]
        return ["rendered" if config.render or config.actions else "page", self.url, *sent]

    @property
    def conditional(self) -> bool:
        return self.config.is_plain_get and not self.config.actions

    def fetcher(self, session: Session, *trusted: str) -> Fetcher:
        return keeping_login(super().fetcher(session, *trusted), self.config.actions)

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        if self.config.is_plain_get:
            return await super().fetch(session, validators)
        return [await submit(self.fetcher(session), self.config, self.url)]

    def rendering(self, session: Session) -> Render | None:
        if self.config.actions:
            render = Render(backend="browser", actions=self.config.actions)
            return render.with_illustration() if self.config.screenshot else render
        return page_rendering(session, self.url, self.config.render, self.config.screenshot)

    @property
    def grades(self) -> bool:
        """Whether it tells minor changes from alerts, as `compare: auto` does."""
        return self.config.compare == "auto"

    @cached_property
    def signature_json(self) -> str:
        # These read a page alike, so naming one of them or leaving it out is the same target.
        unnamed = {"compare"} if self.config.compare in ("auto", "text") else None
        return stable_json(self.config, self.stored_name, unnamed)

    @abstractmethod
    def payload(self, page: Page, page_view: View) -> dict[str, Any]: ...

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        page = pages[0]
        with hinting_at_scripts(page, rendered=self.config.render or bool(self.config.actions)):
            page_view = view(page, self.config, options.regex_timeout_secs)
            payload = self.payload(page, page_view)
        validators = {"etag": page.etag, "last_modified": page.last_modified}
        return Reading(page_view.fingerprint, payload | validators, page_view)

    def size(self, reading: Reading) -> int:
        page_view: View = reading.value
        return (
            size_of(page_view.data) if page_view.is_json else page_view.size or len(page_view.text)
        )

    def visible_chars(self, reading: Reading) -> int:
        shown: View = reading.value
        is_visible_text = shown.is_page and self.config.compare not in ("links", "html")
        return len(shown.text) - shown.text.count("\n") if is_visible_text else 0

    def compare(self, past: StoredReading | None, new: Reading) -> Comparison:
        stored = (past and past.baseline.memory) or {}
        stored = {"recent": stored} if isinstance(stored, list) else stored  # as format 3 has it
        # Recent versions are always remembered, so `ignore_seen` works as soon as it is turned on.
        recent: list[str] = stored.get("recent", [])
        others = (fp for fp in recent if fp != new.fingerprint)
        memory = stored | {"recent": [new.fingerprint, *others][:RECENT]}
        self._check_it_sees(past, new, recent)
        is_same = past is None or past.matches(new)
        if not is_same and self.config.ignore_seen and new.fingerprint in recent:
            return Comparison(changed=False, memory=memory | {"reader": None}, keeps_baseline=True)
        memory["reader"] = reader_id() if new.value.is_page else None
        # Stored blocks describe one page. New markup may make furniture of the very same text.
        memory["blocks"] = None
        if past is None or is_same:
            return Comparison(changed=past is None, memory=memory)
        comparison = super().compare(past, new)._replace(memory=memory)
        if new.value.muted:
            return comparison._replace(changed=False, grade=Grade(new.value.muted))
        old: View | None = past.reading and past.reading.value
        if old and old.muted:  # the awaited text counts wherever on the page it is
            return comparison
        if not (self.grades and old and comparison.diff) or not (old.is_page and new.value.is_page):
            return comparison
        habits = Habits.load(stored.get("habits"))
        occasion = Occasion(past.poll, is_soon=time.time() - past.baseline.ts < _SOON_SECS)
        old_blocks = partial(self._blocks_in_tree, past, old)
        before, after = load_blocks(old, stored.get("blocks")) or old_blocks(), new.value.blocks()
        found = grade(before, after, habits, occasion, old_blocks)
        if found.minor and _moved_rows(old, new.value):
            found = Grade()
        return Comparison(
            changed=found.minor is None,
            diff=_content_first(comparison.diff, found),
            memory=memory | {"habits": habits.dump(), "blocks": dump_blocks(new.value, after)},
            grade=found,
        )

    def _blocks_in_tree(self, past: StoredReading, old: View) -> list[Block]:
        """Return the blocks of the baseline's page, which is parsed if it has not been."""
        return (old if old.root is not None else past.reread().value).blocks()

    def may_have_collapsed(self, old: Reading, new: Reading) -> bool:
        sees_all = self.config.compare in (None, "auto", "text") and not self.config.exclude
        if not (sees_all and old.value.is_page and new.value.root is not None):
            return True
        return may_have_collapsed(old.value.text, new.value.text, new.value.root)

    def _check_it_sees(self, past: StoredReading | None, new: Reading, recent: list[str]) -> None:
        """Raise `Broken` if the keys leave nothing to compare, and have never left anything.

        Text that was there and has gone is a change, and so is its return.
        """
        config, now = self.config, new.value
        if now.lines or now.is_json or now.size or config.allow_empty:
            return
        if not (config.selectors or config.exclude or config.ignore):
            return
        if past and past.baseline.version.fingerprint == new.fingerprint:
            if len(recent) > 1 or not now.text:  # an empty element may be waiting for a notice
                return
        elif past and past.reading and past.reading.value.lines:
            return
        cause = "'ignore' leaves nothing" if now.text else "the chosen part has no text"
        raise Broken(f"{cause} to compare; mend that, or set allow_empty to wait for some")

    def lines_of(self, value: View) -> Sequence[str] | None:
        return None if value.is_json else [line.compared for line in value.lines]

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


def _moved_rows(old: View, new: View) -> bool:
    """Return whether a value has moved to another column of a table row."""
    before = {row.replace("| ", "").replace(" ", ""): row for row in old.sparse_rows}
    rows = (row for row in new.sparse_rows if row not in old.sparse_rows)
    return any(row.replace("| ", "").replace(" ", "") in before for row in rows)


def _content_first(diff: Diff, found: Grade) -> Diff:
    """Put the content's lines before the furniture's, and let the summary speak of them alone."""
    if not found.edits:
        return diff
    added, removed = (
        sorted(lines, key=found.is_content, reverse=True)
        for lines in (diff["added"], diff["removed"])
    )
    summary = summary_of(*([*filter(found.is_content, lines)] for lines in (added, removed)))
    return Diff(summary=summary, added=added, removed=removed, changed=[])


def region_diff(old: View | None, new: View) -> dict[str, list[str]]:
    before, after = old.regions if old else {}, new.regions
    return {
        "changed": [name for name in after if name in before and before[name] != after[name]],
        "added": [name for name in after if name not in before],
        "removed": [name for name in before if name not in after],
    }

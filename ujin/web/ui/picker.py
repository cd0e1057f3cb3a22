"""Turns a click on a part of a page into the selectors of the watch form."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from ujin.diff.report import clip
from ujin.errors import ConfigError
from ujin.extract.document import Document
from ujin.extract.fields import FieldRule
from ujin.extract.inert import numbered
from ujin.extract.parts import PageParts, is_pickable
from ujin.extract.selectors import selector_for
from ujin.extract.similar import ItemField, SimilarItems, field_for
from ujin.extract.text import text_of
from ujin.extract.tree import Element, checked_selector, owner, select
from ujin.web.ui.draft import WatchForm

#: A page with more elements than this would take too long to divide into parts.
MAX_ELEMENTS = 30_000
#: `click` watches a part or the run that it is in, whichever is likelier to be meant.
VERBS = ("click", "watch", "items", "ignore", "ignore-items")


class Picked(NamedTuple):
    """What a pick has done, in words, and the label and the action of each other choice."""

    text: str
    others: Sequence[tuple[str, str]] = ()


class Picker:
    """Picks parts of the last of a page's fetches. Its methods are slow, so use a thread."""

    def __init__(self, fetches: Sequence[Document]) -> None:
        self.page, self._others = fetches[-1], [page.root for page in fetches[:-1]]
        self._numbers = numbered(self.page.root)
        self._elements = list(self._numbers)

    @property
    def is_usable(self) -> bool:
        return len(self._elements) <= MAX_ELEMENTS

    @cached_property
    def parts(self) -> PageParts:
        return PageParts(self.page.root)

    def view(self, draft: WatchForm) -> dict[str, Any]:
        """Return the list of parts, and the numbers of the elements that the form has picked."""
        watched = {"site": draft.selectors, "list": draft.items}.get(draft.kind, "")
        ignored = draft.exclude if draft.kind == "site" else ""
        return {
            "parts": self._listed,
            "watched": [self._numbers[e] for e in self.matches(watched.splitlines())],
            "ignored": [self._numbers[e] for e in self.matches(ignored.splitlines())],
            "is_graded": (draft.kind, draft.compare, draft.selectors) == ("site", "auto", ""),
        }

    def matches(self, selectors: Iterable[str]) -> list[Element]:
        """Return the elements that selectors match. One that is still being typed matches none."""
        found: list[Any] = []
        for selector in selectors:
            with suppress(ValueError):
                found += select(self.page.root, checked_selector(selector.strip()))
        return [element for element in map(owner, found) if element in self._numbers]

    def pick(self, draft: WatchForm, verb: str, number: int) -> tuple[WatchForm, Picked]:
        """Return the form with one of the `VERBS` applied to an element of the copy."""
        if not 0 <= number < len(self._elements):
            raise ConfigError("choose a part of the page first")
        clicked = self._elements[number]
        around = filter(is_pickable, (clicked, *clicked.iterancestors()))
        if (element := next(filter(text_of, around), None)) is None:
            return draft, Picked("That is the whole page. Pick a part that has text in it.")
        run = self.parts.run_around(element)
        items = self.matches([draft.items]) if draft.kind == "list" else []
        item = next((one for one in items if _is_within(element, one)), None)
        if draft.kind == "list" and verb.startswith("ignore"):
            return self._drop_field(draft, element, item)
        if verb == "click" and item is not None:
            return self._add_field(draft, element, item)
        if run and (verb == "items" or (verb == "click" and not draft.selectors)):
            return self._watch_items(draft, element, run)
        if verb.startswith("ignore"):
            return self._ignore(draft, element, run if verb == "ignore-items" else None)
        return self._watch(draft, element, run, toggles=verb == "click")

    @cached_property
    def _listed(self) -> list[dict[str, Any]]:
        return [
            {"number": self._numbers[element], "label": label, "group": group}
            for element, label, group in self.parts.listed()
        ]

    def _watch(
        self, draft: WatchForm, element: Element, run: SimilarItems | None, *, toggles: bool
    ) -> tuple[WatchForm, Picked]:
        kept = self._apart_from(element, draft.selectors)
        if toggles and draft.kind == "site" and self._has(draft.selectors, element):
            return replace(draft, selectors=kept), Picked(f"No longer watching {_quoted(element)}.")
        selectors = f"{kept}\n{selector_for(element, self._others)}".strip()
        exclude = self._apart_from(element, draft.exclude, keeps_inner=True)
        others = self._wider("watch", element)
        if run:
            others.append((f"All {len(run.items)} like it", f"items {self._numbers[element]}"))
        picked = Picked(f"Watching {_quoted(element)}.", others)
        return replace(draft, what="site", selectors=selectors, exclude=exclude), picked

    def _ignore(
        self, draft: WatchForm, element: Element, run: SimilarItems | None
    ) -> tuple[WatchForm, Picked]:
        kept = self._apart_from(element, draft.exclude)
        if draft.kind == "site" and not run and self._has(draft.exclude, element):
            return replace(draft, exclude=kept), Picked(f"No longer ignoring {_quoted(element)}.")
        selector = run.selector if run else selector_for(element, self._others, strict=True)
        selectors = self._apart_from(element, draft.selectors, keeps_outer=True)
        draft = replace(
            draft, what="site", selectors=selectors, exclude=f"{kept}\n{selector}".strip()
        )
        if run:
            return draft, Picked(f"Ignoring {len(run.items)} items.")
        return draft, Picked(f"Ignoring {_quoted(element)}.", self._wider("ignore", element))

    def _watch_items(
        self, draft: WatchForm, element: Element, run: SimilarItems
    ) -> tuple[WatchForm, Picked]:
        names = ", ".join(field.name for field in run.fields)
        picked = Picked(
            f"Watching a list of {len(run.items)} items, each with its {names}.",
            [(f"Only {_quoted(element, 25)}", f"watch {self._numbers[element]}")],
        )
        draft = replace(draft, what="list", items=run.selector, selectors="")
        return draft.with_fields(run.fields), picked

    def _add_field(
        self, draft: WatchForm, element: Element, item: Element
    ) -> tuple[WatchForm, Picked]:
        only = [(f"Only {_quoted(element, 25)}", f"watch {self._numbers[element]}")]
        fields = draft.item_fields()
        if element is item or self._fields_at(fields, element, item):
            return draft, Picked("That is already watched in each item.", only)
        field = field_for(item, element, fields)
        picked = Picked(f"Also watching the {field.name} of each item.", only)
        return draft.with_fields([*fields, field]), picked

    def _drop_field(
        self, draft: WatchForm, element: Element, item: Element | None
    ) -> tuple[WatchForm, Picked]:
        fields = draft.item_fields()
        dropped = [] if item is None else self._fields_at(fields, element, item)
        if not dropped or dropped == fields:
            return draft, Picked("In a list, click a field of an item to ignore it in all of them.")
        names = " and ".join(field.name for field in dropped)
        kept = [field for field in fields if field not in dropped]
        return draft.with_fields(kept), Picked(f"Ignoring the {names} of each item.")

    def _fields_at(
        self, fields: Sequence[ItemField], element: Element, item: Element
    ) -> list[ItemField]:
        """Return the fields whose text an element is part of, or holds."""
        return [
            field
            for field in fields
            if field.type != "url"
            for match in FieldRule.parse({"selector": field.selector}).matches(item)[:1]
            if (part := owner(match)) is not None
            and (_is_within(element, part) or _is_within(part, element))
        ]

    def _has(self, selectors: str, element: Element) -> bool:
        return any(self.matches([selector]) == [element] for selector in selectors.splitlines())

    def _apart_from(
        self,
        element: Element,
        selectors: str,
        *,
        keeps_inner: bool = False,
        keeps_outer: bool = False,
    ) -> str:
        """Drop the selectors that match only this element, or what is in it or around it."""

        def overlaps(match: Element) -> bool:
            is_inner, is_outer = _is_within(match, element), _is_within(element, match)
            return (is_inner and not keeps_inner) or (is_outer and not keeps_outer)

        matched = ((selector, self.matches([selector])) for selector in selectors.splitlines())
        return "\n".join(s for s, found in matched if not (found and all(map(overlaps, found))))

    def _wider(self, verb: str, element: Element) -> list[tuple[str, str]]:
        text = text_of(element)
        around = filter(is_pickable, element.iterancestors())
        box = next((up for up in around if text_of(up) != text), None)
        return [] if box is None else [("A wider part", f"{verb} {self._numbers[box]}")]


def _is_within(element: Element, box: Element) -> bool:
    return element is box or box in element.iterancestors()


def _quoted(element: Element, width: int = 60) -> str:
    return f"“{clip(text_of(element), width)}”"

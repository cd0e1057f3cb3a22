"""The questions that the watch form asks before it saves what is probably a mistake."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

from w3lib.url import canonicalize_url

from ujin.diff.money import money
from ujin.diff.report import clip
from ujin.engine.catalog import Catalog
from ujin.utils.urls import host_of
from ujin.utils.values import short_hash
from ujin.web.signin import UI
from ujin.web.ui.conditions import AMOUNTS
from ujin.web.ui.draft import WatchForm, revision_of
from ujin.web.ui.pages import job_path
from ujin.web.ui.picker import Picker

_NOUNS = {"site": "the page", "product": "the product", "rss": "a feed", "list": "a list"}


class SaveQuestion(NamedTuple):
    text: str
    #: The label and the address of a page that helps to answer it.
    link: tuple[str, str] | None = None
    #: What else has to be the same for an earlier answer to hold.
    about: str = ""


def seal_of(questions: list[SaveQuestion]) -> str:
    """Return the value of the button that answers just these questions."""
    # A wait that is being counted down does not make it another question.
    return short_hash([(re.sub(r"\d+", "", one.text), one.about) for one in questions])


def about_revision(revision: str, job: str, shown: Mapping[str, Any]) -> Iterator[SaveQuestion]:
    """Ask if the job has been edited since the form with this `revision` was opened."""
    if revision and revision != revision_of(shown):
        yield SaveQuestion(
            "This watch has been edited since you opened this page. Saving would undo that edit.",
            ("Start again from that edit", f"{UI}/watch?{urlencode({'job': job})}"),
            revision_of(shown),
        )


def about_address(catalog: Catalog, address: str, job: str) -> Iterator[SaveQuestion]:
    """Ask if another job has this address, however that is spelled."""
    host, wanted = host_of(address).removeprefix("www."), _spelling(address)
    for name, other in catalog.definitions.items():
        is_near = name != job and other.job.url and other.job.host.removeprefix("www.") == host
        if is_near and _spelling(other.job.url or "") == wanted:
            text = f"You already watch this address, as “{clip(other.name)}”."
            yield SaveQuestion(text, ("Open that watch", job_path(name)))
            return


def about_parts(draft: WatchForm, old: WatchForm | None, picker: Picker) -> list[SaveQuestion]:
    """Ask about parts to ignore that are new and that the page lacks."""
    known = old.exclude.splitlines() if old and old.url == draft.url else []
    return [
        SaveQuestion(f"“{clip(selector)}”, which is to be left out, matches nothing.")
        for selector in (draft.exclude.splitlines() if draft.kind == "site" else ())
        if selector.strip() not in ("", *known) and not picker.matches([selector])
    ]


def about_kind(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[SaveQuestion]:
    """Ask if a source of another kind would lose some of the old one's keys."""
    if old["kind"] != new["kind"] and (lost := old["config"].keys() - new["config"].keys()):
        names = ", ".join(sorted(lost))
        yield SaveQuestion(f"It would watch {_NOUNS[new['kind']]} instead, and lose its {names}.")


def about_condition(draft: WatchForm, payload: Any) -> Iterator[SaveQuestion]:
    """Ask about a condition that would never be met, or by the wrong number."""
    if draft.when not in AMOUNTS:
        return
    if draft.kind == "site" and not draft.selectors:
        yield SaveQuestion("Any number on the page could set this alert off. Pick the price first.")
    if draft.kind == "list" and "price" not in (field.name for field in draft.item_fields()):
        yield SaveQuestion("The items have no field called price, so this watch would be broken.")
    price = payload.get("price") if draft.kind == "product" and payload else None
    limit = draft.condition.config(draft.kind)[draft.when]
    is_limit = isinstance(price, int | float) and isinstance(limit, float)
    if is_limit and (price < limit if draft.when == "below" else price > limit):
        yield SaveQuestion(
            f"At {money(price, payload['currency'])}, the price is {draft.when} that already."
            " You would be alerted only after it has crossed back, and then crossed again."
        )


def about_suggestion(posted: WatchForm, draft: WatchForm) -> Iterator[SaveQuestion]:
    """Ask if a preview that the user has not seen has chosen something else to watch."""
    if posted.what != draft.what:
        yield SaveQuestion(f"At this address it would watch {_NOUNS[draft.kind]}. See the preview.")


def _spelling(url: str) -> str:
    return canonicalize_url(url).partition("://")[2].removeprefix("www.").rstrip("/")

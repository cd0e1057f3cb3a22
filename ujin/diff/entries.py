"""Tells the new entries of a feed from those seen before.

No one field can be relied on: feeds repeat GUIDs, share links, regenerate both, and edit the
rest. So an entry is paired with a remembered one on the best evidence that the feed offers.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from w3lib.url import url_query_cleaner

from ujin.utils.values import fingerprint

#: Of the entries that have left a feed, this many more are remembered than it has ever listed at
#: once. So a feed of any length may be empty or short for a while, and then come back.
REMEMBERED = 5000

# The stored list ends with a marker entry. Its GUID is this value, which no hash can be, and its
# link is the greatest length that the feed has had.
_LONGEST = "longest"

_SCHEME = re.compile(r"^https?://(www\.)?", re.IGNORECASE)
_TRACKERS = [f"utm_{name}" for name in ("source", "medium", "campaign", "term", "content")]


class EntryIdentity(NamedTuple):
    """Short hashes of an entry's fields; an absent field is empty."""

    guid: str
    link: str
    title: str
    date: str
    summary: str

    @classmethod
    def of(cls, guid: str, link: str, title: str, date: str, summary: str) -> "EntryIdentity":
        fields = _address(guid), _address(link), title, date, summary
        return cls(*(fingerprint(field)[:12] if field else "" for field in fields))


def sift(
    entries: Sequence[EntryIdentity], seen: Sequence[EntryIdentity]
) -> tuple[list[int], list[EntryIdentity]]:
    """Return the positions of the new entries, and the identities to remember from now on."""
    positions: dict[EntryIdentity, int] = {}
    for position, entry in enumerate(entries):
        positions.setdefault(entry, position)
    longest = len(seen)  # With no marker, the feed cannot have been longer than this.
    if seen and seen[-1].guid == _LONGEST:
        longest, seen = int(seen[-1].link), seen[:-1]
    longest = max(longest, len(positions))
    known = set(seen)
    fresh = [entry for entry in positions if entry not in known]
    gone = dict.fromkeys(entry for entry in seen if entry not in positions)
    feed = _FeedIndex(list(positions), seen)
    for key, agrees in feed.tests():
        candidates: defaultdict[Hashable, list[EntryIdentity]] = defaultdict(list)
        for old in gone:
            candidates[key(old)].append(old)
        unpaired = []
        for entry in fresh:
            olds = candidates.get(key(entry), [])
            if match := next((old for old in olds[:20] if agrees(old, entry)), None):
                olds.remove(match)
                del gone[match]
            else:
                unpaired.append(entry)
        fresh = unpaired
    kept = list(gone)[: longest + REMEMBERED]
    memory = [*positions, *kept, EntryIdentity(_LONGEST, str(longest), "", "", "")]
    return [positions[entry] for entry in fresh], memory


class _FeedIndex:
    """Knows which fields identify an entry in one feed, and so whether two entries are one."""

    def __init__(self, entries: list[EntryIdentity], seen: Sequence[EntryIdentity]) -> None:
        self._lone = len(entries) == 1
        self._all_redated = {e.date for e in entries}.isdisjoint(e.date for e in seen)
        self._shared_guids = _repeated([e.guid for e in entries], [e.guid for e in seen])
        self._shared_links = _repeated([e.link for e in entries], [e.link for e in seen])

    def tests(self) -> list[tuple[Callable[[EntryIdentity], Hashable], Callable[..., bool]]]:
        """Return pairs of a key that must be equal and a further check, the surest pair first."""
        return [
            (lambda e: e.guid, self._edited_under_its_guid),
            (lambda e: (e.link, e.title, e.date, e.summary), lambda _, new: any(new[1:])),
            (lambda e: e.link, self._edited_under_its_link),
            (lambda e: (e.link, e.title, e.date), self._reworded),
            (lambda e: (e.link, e.title, e.summary), self._restamped),
        ]

    def _has_guid(self, entry: EntryIdentity) -> bool:
        return entry.guid not in self._shared_guids

    def _edited_under_its_guid(self, old: EntryIdentity, new: EntryIdentity) -> bool:
        if not self._has_guid(new):
            return False
        if _agree(old.title, new.title) or _agree(old.date, new.date):
            return not (self._lone and _differ(old.link, new.link) and old.title != new.title)
        # With all else changed, the GUID has been given to another entry.
        return not (_differ(old.link, new.link) or (self._lone and _differ(old.date, new.date)))

    def _edited_under_its_link(self, old: EntryIdentity, new: EntryIdentity) -> bool:
        if new.link in self._shared_links:
            return False
        if self._has_guid(new) and self._has_guid(old):  # two GUIDs: only regenerated if all fits
            return old.title == new.title and not _differ(old.date, new.date) and not self._lone
        if self._lone:
            return _agree(old.date, new.date) or _agree(old.summary, new.summary)
        return old.title == new.title or not _differ(old.date, new.date)

    def _reworded(self, old: EntryIdentity, new: EntryIdentity) -> bool:
        return bool(new.title) and (bool(new.date) or not self._has_guid(new))

    def _restamped(self, old: EntryIdentity, new: EntryIdentity) -> bool:
        """Return whether only the date is new, as in feeds that use the time of the request."""
        restamps = self._all_redated and not self._lone
        return restamps and bool(new.title or new.summary) and not self._has_guid(new)


def _repeated(*groups: list[str]) -> set[str]:
    """Return the values that identify nothing: the empty one, and any that a group holds twice."""
    return {"", *(value for group in groups for value, n in Counter(group).items() if n > 1)}


def _agree(old: str, new: str) -> bool:
    return bool(old) and old == new


def _differ(old: str, new: str) -> bool:
    return bool(old and new) and old != new


def _address(url: str) -> str:
    """Return a URL without the parts that change with a move to https or a new campaign."""
    if "utm_" in url:
        url = url_query_cleaner(url, _TRACKERS, remove=True, unique=False, keep_fragments=True)
    return _SCHEME.sub("", url).rstrip("/")

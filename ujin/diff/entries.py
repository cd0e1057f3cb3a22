"""Tells the new entries of a feed from those seen before.

No one field can be relied on: feeds repeat GUIDs, share links, regenerate both, and edit the
rest. So an entry is paired with a remembered one on the best evidence that the feed offers.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from w3lib.url import url_query_cleaner

from ujin.diff.tokens import without_tokens
from ujin.utils.values import fingerprint

#: Of the entries that have left a feed, this many more are remembered than it has ever listed at
#: once. So a feed of any length may be empty or short for a while, and then come back.
REMEMBERED = 5000

# The stored list ends with a marker entry. Its GUID is this value, which no hash can be. Its link
# is the greatest length that the feed has had, and its title is the length that it has now.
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
    #: The GUID and the link without the tokens in them, if they have any.
    stem: str = ""

    @classmethod
    def of(cls, guid: str, link: str, title: str, date: str, summary: str) -> "EntryIdentity":
        addresses = [_address(guid), _address(link)]
        stems = [without_tokens(address) for address in addresses]
        fields = *addresses, title, date, summary, "" if stems == addresses else " ".join(stems)
        return cls(*(fingerprint(field)[:12] if field else "" for field in fields))

    @property
    def fields(self) -> tuple[str, ...]:
        """The hashes of the entry's own fields, without the stem, which is made from them."""
        return self[:5]

    @property
    def content(self) -> tuple[str, ...]:
        return self.title, self.date, self.summary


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
    known, listed = {entry.fields for entry in seen}, {entry.fields for entry in positions}
    fresh = [entry for entry in positions if entry.fields not in known]
    gone = dict.fromkeys(entry for entry in seen if entry.fields not in listed)
    for key, agrees in _FeedIndex(list(positions), seen).tests() if fresh and gone else ():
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
    memory = [*positions, *kept, EntryIdentity(_LONGEST, str(longest), str(len(positions)), "", "")]
    return [positions[entry] for entry in fresh], memory


def listed_in(memory: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    """Return the identities that the feed had when `sift` gave this memory, without repeats."""
    marker = EntryIdentity(*memory[-1]) if memory else None
    return memory[: int(marker.title or 0)] if marker and marker.guid == _LONGEST else []


class _FeedIndex:
    """Knows which fields identify an entry in one feed, and so whether two entries are one."""

    def __init__(self, entries: list[EntryIdentity], seen: Sequence[EntryIdentity]) -> None:
        self._lone = len(entries) == 1
        self._all_redated = {e.date for e in entries}.isdisjoint(e.date for e in seen)
        self._shared_guids = _repeated([e.guid for e in entries], [e.guid for e in seen])
        self._shared_links = _repeated([e.link for e in entries], [e.link for e in seen])
        self._shared_stems = _repeated([e.stem for e in entries], [e.stem for e in seen])
        self._contents = Counter(e.content for e in entries)
        self._readdressed = _is_readdressed(entries, seen)

    def tests(self) -> list[tuple[Callable[[EntryIdentity], Hashable], Callable[..., bool]]]:
        """Return pairs of a key that must be equal and a further check, the surest pair first."""
        return [
            (lambda e: e.guid, self._edited_under_its_guid),
            (lambda e: (e.link, e.title, e.date, e.summary), lambda _, new: any(new.fields[1:])),
            (lambda e: e.link, self._edited_under_its_link),
            (lambda e: (e.link, e.title, e.date), self._reworded),
            (lambda e: (e.link, e.title, e.summary), self._restamped),
            (lambda e: e.stem, self._has_new_token),
            (lambda e: e.content, self._has_moved),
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

    def _has_new_token(self, old: EntryIdentity, new: EntryIdentity) -> bool:
        """Return whether the rest agrees too, since what looks like a token may be an id."""
        if new.stem in self._shared_stems:
            return False
        if _agree(old.date, new.date):
            return old.title == new.title or _agree(old.summary, new.summary)
        restamps = self._all_redated and not self._lone
        same_words = (old.title, old.summary) == (new.title, new.summary)
        return (old.date == new.date or restamps) and same_words and bool(new.title or new.summary)

    def _has_moved(self, old: EntryIdentity, new: EntryIdentity) -> bool:
        """Return whether an entry that is the same but for its address has moved with its feed."""
        is_distinct = self._contents[new.content] == 1 and bool(new.title or new.summary)
        return self._readdressed and bool(new.date) and is_distinct


def _is_readdressed(entries: list[EntryIdentity], seen: Sequence[EntryIdentity]) -> bool:
    """Return whether most known entries have a new address, as with a token of any form."""
    contents, addresses = {e.content for e in seen}, {(e.guid, e.link) for e in seen}
    moved = [(e.guid, e.link) not in addresses for e in entries if e.content in contents]
    return sum(moved) > len(moved) / 2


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

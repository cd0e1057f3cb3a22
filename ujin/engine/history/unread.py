"""Sums up a target's unread changes, and marks as read those that a new rule calls noise."""

from collections.abc import Collection
from functools import reduce
from typing import Any, NamedTuple

from ujin.diff import Diff
from ujin.diff.net import net_diff
from ujin.grading.dismissals import DISMISSED
from ujin.store import Database, Dismissals, Snapshots
from ujin.store.inbox import Inbox, Unread


class UnreadChanges(NamedTuple):
    """What a target has stored since the last look. Each list is oldest first."""

    alerts: list[dict[str, Any]]
    #: Each has its reason in `minor`. An alert that was dismissed is among them.
    minor: list[dict[str, Any]]
    #: What the alerts add up to. There is one diff for each address that the target had.
    net: list[Diff]
    #: How many of the unread versions are no longer kept, if an alert may be among those.
    lost: int


def unread_changes(database: Database, unread: Unread) -> UnreadChanges:
    changes = _stored(database, unread)
    dismissed = {dismissal.version for dismissal in Dismissals(database).of(unread.target)}
    minor, runs = [], [list[dict[str, Any]]()]
    for change in changes:
        if change["first"]:  # the changes of two different pages do not add up
            runs.append([])
        elif change["minor"] or change["version"] in dismissed:
            minor.append(change | {"minor": change["minor"] or DISMISSED})
        else:
            runs[-1].append(change)
    return UnreadChanges(
        alerts=[change for run in runs for change in run],
        minor=minor,
        net=[reduce(net_diff, (change["diff"] for change in run)) for run in runs if run],
        lost=_lost(database, unread, changes),
    )


def _lost(database: Database, unread: Unread, kept: list[dict[str, Any]]) -> int:
    # The oldest alert goes first. So while one that was read is kept, only minor changes are gone.
    newer = sum(not change["minor"] for change in kept)
    is_whole = not unread.has_alert or Snapshots(database).changes(
        unread.target, 1, newer, minor=False
    )
    return 0 if is_whole else unread.latest - unread.read - len(kept)


def mark_noise_read(database: Database, target: str, hidden: Collection[int]) -> int:
    """Mark the `hidden` versions as read, up to the first alert that is not among them.

    Return the number that `Inbox.undo` takes.
    """
    inbox, read = Inbox(database), 0
    for unread in (one for one in inbox.unread() if one.target == target):
        for change in _stored(database, unread):
            if change["version"] in hidden:
                read = change["version"]
            elif not (change["minor"] or change["first"]):
                break
    return inbox.mark_read({target: read})


def _stored(database: Database, unread: Unread) -> list[dict[str, Any]]:
    snapshots = Snapshots(database)
    # A poll may add a version between these two calls, so one more is asked for.
    count = sum(version > unread.read for version in snapshots.versions(unread.target)) + 1
    changes = snapshots.changes(unread.target, count)
    return [one for one in reversed(changes) if unread.read < one["version"] <= unread.latest]

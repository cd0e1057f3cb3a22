"""Adds two diffs up to the net change, in which whatever was undone again does not show."""

from typing import Any, Literal

from ujin.diff.report import Diff, FieldChange, tally
from ujin.diff.text import summary_of, surplus
from ujin.utils.values import dig, put, to_json


def net_diff(first: Diff, second: Diff) -> Diff:
    """Return the diff from before `first` to after `second`."""
    added = list(first["added"])
    changes = {_place(change): change for change in first["changed"]}
    for change in second["changed"]:
        position = _position(change, "old", added)
        if position is not None:  # a record that is new simply has its latest values
            added[position] = put(added[position], change["field"], change["new"])
        else:
            earlier = changes.get(place := _place(change), change)
            changes[place] = change | {"old": earlier["old"]}
    removed = list(second["removed"])
    for place, change in [*changes.items()]:
        position = _position(change, "new", removed)
        if position is not None:  # and one that has gone has the values that were last told
            removed[position] = put(removed[position], change["field"], change["old"])
            del changes[place]
    come, gone = [*added, *second["added"]], [*first["removed"], *removed]
    forms = [to_json(item) for item in come], [to_json(item) for item in gone]
    net = Diff(
        summary="",
        added=[come[n] for n in surplus(forms[0], range(len(come)), forms[1])],
        removed=[gone[n] for n in surplus(forms[1], range(len(gone)), forms[0])],
        changed=[change for change in changes.values() if change["old"] != change["new"]],
    )
    if currencies := second.get("currencies") or first.get("currencies"):
        net["currencies"] = currencies
    if not (second["added"] or second["removed"] or second["changed"]):
        net["summary"] = second["summary"]  # which is all that a change of bytes has
    elif all(isinstance(item, str) for item in (*net["added"], *net["removed"])):
        net["summary"] = (
            summary_of(net["added"], net["removed"]) if net["added"] or net["removed"] else ""
        )
    else:
        net["summary"] = "; ".join(tally(net["added"], net["removed"]))
    return net


def _place(change: FieldChange) -> str:
    return to_json([change["key"], change["field"]])


def _position(change: FieldChange, side: Literal["old", "new"], items: list[Any]) -> int | None:
    """Return the position of the record that a change is of, as it is on one side of it."""
    for position, item in enumerate(items if change["key"] is not None else ()):
        is_named = isinstance(item, dict) and change["key"] in item.values()
        if is_named and dig(item, change["field"]) == change[side]:
            return position
    return None

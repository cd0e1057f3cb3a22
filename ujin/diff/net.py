"""Adds two diffs up to the net change, in which whatever was undone again does not show."""

from typing import Any

from ujin.diff.report import Diff, FieldChange, tally
from ujin.diff.text import summary_of, surplus
from ujin.utils.values import dig, put, to_json


def net_diff(first: Diff, second: Diff) -> Diff:
    """Return the diff from before `first` to after `second`."""
    added = list(first["added"])
    changes = {_place(change): change for change in first["changed"]}
    for change in second["changed"]:
        position = next((n for n, item in enumerate(added) if _is_edit_of(change, item)), None)
        if position is not None:  # a record that is new simply has its latest values
            added[position] = put(added[position], change["field"], change["new"])
        else:
            earlier = changes.get(place := _place(change), change)
            changes[place] = change | {"old": earlier["old"]}
    come, gone = [*added, *second["added"]], [*first["removed"], *second["removed"]]
    forms = [to_json(item) for item in come], [to_json(item) for item in gone]
    net = Diff(
        summary="",
        added=[come[n] for n in surplus(forms[0], range(len(come)), forms[1])],
        removed=[gone[n] for n in surplus(forms[1], range(len(gone)), forms[0])],
        changed=[change for change in changes.values() if change["old"] != change["new"]],
    )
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


def _is_edit_of(change: FieldChange, item: Any) -> bool:
    is_keyed = isinstance(item, dict) and change["key"] is not None
    return (
        is_keyed and change["key"] in item.values() and dig(item, change["field"]) == change["old"]
    )

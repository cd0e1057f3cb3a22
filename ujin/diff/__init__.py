"""Says what differs between two values."""

from typing import Any

from ujin.diff.data import canonical, diff_json, diff_records
from ujin.diff.report import Diff
from ujin.diff.text import diff_text

__all__ = ["Diff", "canonical", "diff_json", "diff_records", "diff_text", "diff_values"]


def diff_values(old: Any, new: Any) -> Diff:
    """Compare two texts by line, and any other plain values as JSON."""
    if isinstance(old, str) and isinstance(new, str):
        return diff_text(old, new)
    return diff_json(old, new)

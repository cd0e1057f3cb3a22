"""An event as a short message: the news first, since a phone shows only a line or two."""

import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ujin.diff.phrases import phrases, spell
from ujin.diff.report import Diff, clip

_MOST_LINES = 12
_RANDOM_ID = re.compile(r"[0-9a-f]{32}")


class Message(NamedTuple):
    title: str
    body: str


def compose(event: dict[str, Any], name: str | None = None) -> Message:
    """`name` is that of the job, if it has one."""
    title, url = _title(event, name), event.get("url")
    if event.get("event") == "failing":
        title, lines = f"{title} is failing", [f"{event['outcome']}: {event['error']}"]
    elif event.get("event") == "recovered":
        title, lines = f"{title} has recovered", ["It is being watched again."]
    elif isinstance(event.get("message"), str):
        return Message(title, event["message"])
    elif diff := event.get("matched") or event.get("diff"):
        lines = news(diff, event.get("payload"))
    elif event.get("first"):
        lines = [f"Now watching{_standing(event.get('payload'))}"]
    else:  # a spider's item
        lines = [spell(event.get("payload"))]
    summary = event.get("summary")
    return Message(title, "\n".join(map(str, filter(None, [summary, *lines, url]))))


def news(diff: Diff, payload: Any, most: int = _MOST_LINES) -> list[str]:
    """The summary, and then each difference that it has not told in full."""
    summary = diff["summary"]
    lines = phrases(diff, payload, most)
    if all(line.removeprefix("+ ").removeprefix("- ") in summary for line in lines):
        return [summary]
    return [summary, *(line for line in lines if line not in summary)]


def _title(event: dict[str, Any], name: str | None) -> str:
    """A default key is a URL with marks of its kind, and most of that is of no interest."""
    name, url = str(name or event.get("job_id") or "ujin"), event.get("url")
    if url and ("://" in name or _RANDOM_ID.fullmatch(name)):
        parts = urlsplit(url)
        name = parts.netloc.removeprefix("www.") + parts.path.rstrip("/")
    return clip(name)


def _standing(payload: Any) -> str:
    if isinstance(payload, dict) and isinstance(payload.get("items"), list):
        payload = payload["items"]
    if isinstance(payload, list):
        return f" {len(payload)} item{'' if len(payload) == 1 else 's'}."
    if isinstance(payload, dict) and payload.keys() >= {"title", "price"}:
        return f" {spell(payload)}"
    return "."

"""Turns an event into a short message, with the news first since a phone shows a line or two."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from ujin.diff.phrases import Phrase, first_phrases, plain_text, spell
from ujin.diff.report import Diff, clip, tally
from ujin.diff.words import How, Piece
from ujin.store.outbox import is_notice

_MAX_LINES = 12
_MAX_NAMES = 12
_NEW_LINE = Piece("same", "\n")
_ERROR_WIDTH = 400
_RANDOM_ID = re.compile(r"[0-9a-f]{32}")
_SEE_OUTBOX = "`ujin outbox` lists the alerts that have not arrived."
#: The title's wording for each kind of notice, for one watch and for several.
_STATES = {
    "failing": ("is failing", "are failing"),
    "undelivered": ("cannot deliver its alerts", "cannot deliver their alerts"),
    "recovered": ("has recovered", "have recovered"),
}


class Span(NamedTuple):
    """A piece of a message. It is escaped unless it is `trusted`: literal text of a template."""

    text: str
    trusted: bool = False
    #: Whether the words were removed or added, which some services can show.
    how: How = "same"


class Message(NamedTuple):
    """A message for people, before it is escaped and cut to fit a service."""

    title: Sequence[Span]
    body: Sequence[Span]
    #: The target's URL, with which a message ends.
    link: str | None = None
    #: How many differences the body leaves out.
    more: int = 0
    #: The body of a template is sent as it is written, and gains the link only if it is cut.
    templated: bool = False
    #: The address of the whole diff in the dashboard, which is left out if there is no room.
    diff_link: str | None = None
    #: A last line, which is kept when the body is cut.
    footer: str | None = None


def notify_type(event: dict[str, Any]) -> str:
    """Return Apprise's notification type for an event, by which some services colour it."""
    if not is_notice(event):
        return "info"
    notices = _latest(event.get("notices", [event]))
    return "success" if all(notice["event"] == "recovered" for notice in notices) else "failure"


def compose(
    event: dict[str, Any], name: str | None = None, public_url: str | None = None
) -> Message:
    """Return the message for a change or a notice. `name` is the job's name, if it has one."""
    if is_notice(event):
        return _digest(event["notices"]) if event["event"] == "notices" else _notice(event, name)
    title, url = watch_name(event, name), event.get("url")
    reason = str(event.get("reason") or "")
    if isinstance(text := event.get("message"), str) and text.strip():
        lines = [text, None if reason in text else reason]
        return _message(title, lines, url)._replace(templated=True)
    if diff := event.get("matched") or event.get("diff"):
        news, more = _news(diff, event.get("payload"), url or "?")
        news += [[Piece("same", "That was so at the first poll.")]] * bool(event.get("first"))
        body = [Span(f"{line}\n") for line in (reason, event.get("summary")) if line]
        body += (Span(text, how=how) for line in news for how, text in (*line, _NEW_LINE))
        return Message([Span(title)], body, url, more, diff_link=_diff_link(event, public_url))
    if event.get("first"):
        lines = [f"Now watching{_first_poll_ending(event.get('payload'))}"]
    else:  # a spider's item
        lines = [spell(event.get("payload"))]
    return _message(title, [reason, event.get("summary"), *lines], url)


def _message(title: str, lines: Sequence[Any], url: str | None = None) -> Message:
    return Message([Span(title)], [Span("\n".join(map(str, filter(None, lines))))], url)


def _diff_link(event: dict[str, Any], public_url: str | None) -> str | None:
    if not (public_url and event.get("diff") and event.get("job_id")):
        return None
    job = quote(str(event["job_id"]), safe="")
    return f"{public_url.rstrip('/')}/ui/jobs/{job}?at={event.get('ts', 0):.3f}"


def _news(diff: Diff, payload: Any, url: str) -> tuple[list[Phrase], int]:
    """Return a line for each difference, after the summary if that helps, and count the rest."""
    summary = [Piece("same", diff["summary"])]
    lines, more = first_phrases(diff, payload, _MAX_LINES, url)
    texts = [plain_text(line) for line in lines]
    if any(change["field"] == "fingerprint" for change in diff["changed"]):
        return [summary], 0  # a crawl's summary names the pages, and a hash tells nothing
    if not all(text.startswith(("+ ", "- ")) for text in texts):  # it has edits, which go first
        counts = (
            "; ".join(tally(diff["added"], diff["removed"])) if diff["changed"] and more else ""
        )
        return [*lines, *[[Piece("same", counts)]] * bool(counts)], more
    if all(text[2:] in diff["summary"] for text in texts):
        return [summary], more
    return [summary, *(line for line in lines if plain_text(line) not in diff["summary"])], more


def _notice(notice: dict[str, Any], name: str | None) -> Message:
    kind = notice["event"]
    lines = ["It is being watched again." if kind == "recovered" else _cause(notice)]
    if kind == "undelivered":
        lines.append(_SEE_OUTBOX)
    return _message(f"{watch_name(notice, name)} {_STATES[kind][0]}", lines, notice.get("url"))


def _cause(notice: dict[str, Any]) -> str:
    if notice["event"] == "recovered":
        return "Watched again"
    error = clip(notice.get("error") or "the cause is not known", _ERROR_WIDTH)
    if notice["event"] == "undelivered":
        to = f" ({notice['to']})" if notice.get("to") else ""
        return f"Alerts are not reaching the {notice['sink']} sink{to}: {error}"
    return f"{'not polled' if notice['outcome'] == 'skipped' else notice['outcome']}: {error}"


def _latest(notices: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keep the last notice of each watch, which may have failed and recovered while they waited."""
    return list({(n.get("job_id"), n.get("sink"), n.get("to")): n for n in notices}.values())


def _digest(notices: list[dict[str, Any]]) -> Message:
    """Return one message for many notices, with a line for each cause, commonest first."""
    notices = _latest(notices)
    if len(notices) == 1:
        return _notice(notices[0], notices[0].get("name"))
    counts: list[str] = []
    lines: list[str] = []
    for kind, (one, many) in _STATES.items():
        of_kind = [notice for notice in notices if notice["event"] == kind]
        if count := len({notice.get("job_id") for notice in of_kind}):
            counts.append(f"1 watch {one}" if count == 1 else f"{count} watches {many}")
        groups = defaultdict(list)
        for notice in of_kind:
            groups[_shared_cause(notice)].append(notice)
        lines += map(_group_line, sorted(groups.values(), key=len, reverse=True))
        if of_kind and kind == "undelivered":
            lines.append(_SEE_OUTBOX)
    return _message("; ".join(counts), lines)


def _shared_cause(notice: dict[str, Any]) -> str:
    """Return the cause without the watch's own host or wait, so that one outage makes one line."""
    cause, host = _cause(notice), urlsplit(notice.get("url") or "").hostname
    if host and notice["event"] == "failing":
        cause = re.sub(rf"(?<![\w./-]){re.escape(host)}(:\d+)?(?![\w-])", "the host", cause)
    return re.sub(r" for another \d+ s\b", "", cause)


def _group_line(group: list[dict[str, Any]]) -> str:
    causes = set(map(_cause, group))
    cause = causes.pop() if len(causes) == 1 else _shared_cause(group[0])
    names = ", ".join(watch_name(notice, notice.get("name")) for notice in group[:_MAX_NAMES])
    if len(group) == 1:
        return f"{cause} — {names} {group[0].get('url') or ''}".rstrip()
    rest = f" and {len(group) - _MAX_NAMES} more" if len(group) > _MAX_NAMES else ""
    return f"{cause} — {len(group)} watches: {names}{rest}"


def watch_name(event: dict[str, Any], name: str | None) -> str:
    """Return the job's name. A generated name is replaced by the host and path of the URL."""
    name, url = str(name or event.get("job_id") or "ujin"), event.get("url")
    if url and ("://" in name or _RANDOM_ID.fullmatch(name)):
        parts = urlsplit(url)
        name = parts.netloc.removeprefix("www.") + parts.path.rstrip("/")
    return clip(name)


def _first_poll_ending(payload: Any) -> str:
    """Return the end of the "Now watching" sentence: the number of items, or the one product."""
    if isinstance(payload, dict) and isinstance(payload.get("items"), list):
        payload = payload["items"]
    if isinstance(payload, list):
        return f" {len(payload)} item{'' if len(payload) == 1 else 's'}."
    if isinstance(payload, dict) and payload.keys() >= {"title", "price"}:
        return f" {spell(payload)}"
    return "."

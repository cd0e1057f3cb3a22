"""Reads a job's log, which is all that scrapyd tells of how a job has gone."""

import re

#: They beat the project's own, so that the log has the form that is read here.
LOG_SETTINGS = [
    "LOG_ENABLED=1",
    "LOG_ENCODING=utf-8",
    "LOG_FORMAT=%(asctime)s [%(name)s] %(levelname)s: %(message)s",
    "LOG_DATEFORMAT=%Y-%m-%d %H:%M:%S",
    "LOG_LEVEL=INFO",
]

_HEAD = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \[[^\]\n]*\] "
_ERROR = re.compile(
    _HEAD + r"(?:(?:ERROR|CRITICAL): (.*)|INFO: Ignoring response (<\d+ \S+>))", re.MULTILINE
)
_END = re.compile(_HEAD + r"INFO: Spider closed \((.*)\)$", re.MULTILINE)


def errors_in(log: bytes) -> list[str]:
    found = _ERROR.findall(log.decode(errors="replace"))
    return [(text or f"a bad reply: {reply}")[:500] for text, reply in found]


def finish_reason(log: bytes) -> str | None:
    """None for a job that was killed, or that never began."""
    return next(reversed(_END.findall(log.decode(errors="replace"))), None)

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
_ERROR = re.compile(r"(?:ERROR|CRITICAL): (.*)|INFO: Ignoring response (<\d+ \S+>)")
_EXCEPTION = re.compile(r"^Traceback .*\n(?: .*\n)+(.+)", re.MULTILINE)
_END = re.compile(_HEAD + r"INFO: Spider closed \((.*)\)$", re.MULTILINE)


def errors_in(log: bytes) -> list[str]:
    errors = []
    for record in re.split(_HEAD, log.decode(errors="replace"), flags=re.MULTILINE):
        if found := _ERROR.match(record):
            text = found[1] or f"a bad reply: {found[2]}"
            errors.append(": ".join([text[:300], *_EXCEPTION.findall(record)[-1:]])[:500])
    return errors


def finish_reason(log: bytes) -> str | None:
    """None for a job that was killed, or that never began."""
    return next(reversed(_END.findall(log.decode(errors="replace"))), None)

"""Parses a job's log, which is scrapyd's only record of how the job went."""

import re

#: These override the project's settings, so that the log has the format that is parsed here.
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
        if match := _ERROR.match(record):
            text = match[1] or f"a bad reply: {match[2]}"
            errors.append(": ".join([text[:300], *_EXCEPTION.findall(record)[-1:]])[:500])
    return errors


def finish_reason(log: bytes) -> str | None:
    """Return Scrapy's finish reason, or None for a job that was killed or never started."""
    return next(reversed(_END.findall(log.decode(errors="replace"))), None)

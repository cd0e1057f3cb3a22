"""Cron expressions and time zones: validating them, and finding the next run."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

from ujin.config import Text

EVERY_MINUTE = "* * * * *"


def next_tick(expression: str, timezone: str, after: float) -> float:
    """Return the first matching Unix time after `after`. DST is handled as in Debian's cron."""
    ticks = CronSim(expression, datetime.fromtimestamp(after, ZoneInfo(timezone)))
    # In the hour that DST repeats, the next wall-clock time may already have passed.
    return next((tick.timestamp() for tick in ticks if tick.timestamp() > after), float("inf"))


def checked_cron(text: str) -> str:
    if len(fields := text.split()) != 5:
        raise ValueError("should have five fields: minute, hour, day of month, month and weekday")
    fields[4] = fields[4].upper().replace("-SUN", "-7")
    text = " ".join(fields)
    try:
        if next_tick(text, "UTC", 0) == float("inf"):
            raise ValueError("names a day that never comes")
    except (CronSimError, TypeError, AssertionError, RecursionError) as error:
        reason = str(error).lower() if isinstance(error, CronSimError) else "bad field"
        raise ValueError(f"has a {reason}") from None
    return text


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("should be a time zone, such as UTC or Europe/Paris") from None
    return name


Cron = Annotated[Text, AfterValidator(checked_cron)]
Timezone = Annotated[str, AfterValidator(_timezone)]

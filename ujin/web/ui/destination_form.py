"""Converts between the dashboard's form for a destination and the config of a `notify` sink."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit

from ujin.errors import ConfigError

_TOPIC = re.compile(r"[\w-]{1,64}", re.ASCII)
_SERVER = re.compile(r"([\w.-]+)(?::(\d{1,5}))?", re.ASCII)
_MAILBOX = re.compile(r"[^@\s,]+@[^@\s,]+")
_TIME = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)")


@dataclass(frozen=True)
class DestinationForm:
    """The fields of the form, all as the strings that the browser posts."""

    name: str = ""
    #: `phone`, `chat`, `mail`, `url`, `named` (one of the operator's), or `kept` in an edit.
    service: str = "phone"
    topic: str = ""
    webhook: str = ""
    mailbox: str = ""
    server: str = ""
    user: str = ""
    password: str = ""
    url: str = ""
    named: str = ""
    #: `now`, `hourly`, `daily` or `weekly`. The last two are at the time `at`.
    pace: str = "now"
    at: str = "08:00"
    timezone: str = ""
    health: str = ""

    @classmethod
    def of_form(cls, form: Mapping[str, str]) -> Self:
        given = {f.name: form[f.name] for f in fields(cls) if f.name in form}
        return cls(**{k: v if k == "password" else v.strip() for k, v in given.items()})

    @classmethod
    def of_config(cls, name: str, config: Mapping[str, Any]) -> Self:
        """Fill the form from a stored destination, without its address, which is a secret."""
        digest, cron = config.get("digest"), str(config.get("health") or "0 8").split()
        pace = "hourly" if digest else "now"
        if isinstance(digest, str):
            cron = digest.split()
            pace = "daily" if cron[4] == "*" else "weekly"
        return cls(
            name,
            "kept",
            pace=pace,
            at=f"{cron[1]:0>2}:{cron[0]:0>2}",
            timezone=config.get("timezone", "UTC"),
            health="on" if config.get("health") else "",
        )

    def config(self, old: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Build the sink's config, which has still to be validated."""
        if not (time := _TIME.fullmatch(self.at)):
            raise ConfigError("give the time of day as in 08:00")
        daily, weekly = (f"{int(time[2])} {int(time[1])} * * {day}" for day in ("*", "mon"))
        digest = {"hourly": 3600, "daily": daily, "weekly": weekly}.get(self.pace)
        plan = {"digest": digest, "health": self.health and weekly, "timezone": self.timezone}
        return self._address(old or {}) | {key: value for key, value in plan.items() if value}

    def _address(self, old: Mapping[str, Any]) -> dict[str, Any]:
        match self.service:
            case "kept" if old:
                return {key: old[key] for key in old.keys() & {"urls", "to"}}
            case "named" if self.named:
                return {"to": self.named}
            case "phone":
                return {"urls": [self._ntfy()]}
            case "mail":
                return {"urls": [self._mail()]}
            case "chat" if self.webhook:
                return {"urls": [self.webhook]}
            case "url" if self.url:
                return {"urls": [self.url]}
        raise ConfigError("say where its messages go")

    def _ntfy(self) -> str:
        if _TOPIC.fullmatch(self.topic):
            return f"ntfy://{self.topic}"
        address = urlsplit(self.topic if "://" in self.topic else f"https://{self.topic}")
        if address.scheme not in ("http", "https") or not _TOPIC.fullmatch(address.path[1:]):
            raise ConfigError("give a topic of letters, digits, - and _, or a topic's address")
        scheme = address.scheme.replace("http", "ntfy")
        return f"{scheme}://{address.netloc}{address.path}?mode=private"

    def _mail(self) -> str:
        if not _MAILBOX.fullmatch(self.mailbox):
            raise ConfigError("give one e-mail address, as in you@example.com")
        if not (server := _SERVER.fullmatch(self.server)):
            raise ConfigError(
                "give the mail server, as in smtp.example.com or smtp.example.com:465"
            )
        host, port = server[1], server[2] or "587"
        # A password is never sent in the clear, whatever the port.
        mode = (
            "ssl" if port == "465" else "starttls" if self.password or port == "587" else "insecure"
        )
        sender = self.user if "@" in self.user else self.mailbox
        query = {"smtp": host, "from": sender, "to": self.mailbox, "mode": mode}
        # In the query, Apprise would unquote a password twice.
        login = f"{quote(self.user or self.mailbox, safe='')}:{quote(self.password, safe='')}@"
        scheme = "mailto" if mode == "insecure" else "mailtos"
        place = f"{login * bool(self.password)}{host}:{port}"
        return f"{scheme}://{place}?{urlencode(query, quote_via=quote)}"


def ticked_destinations(form: Mapping[str, str]) -> list[str]:
    """Return the names whose boxes are ticked in the macro `destination_choice`."""
    return [key.removeprefix("to:") for key in form if key.startswith("to:")]


def destinations_in(sinks: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(filter(None, map(_destination, sinks)))


def with_destinations(sinks: Sequence[Mapping[str, Any]], names: Sequence[str]) -> list[Any]:
    """Return a spec's sinks with just these destinations. One that stays keeps its other keys."""
    kept = [sink for sink in sinks if _destination(sink) in (None, *names)]
    new = (name for name in dict.fromkeys(names) if name not in destinations_in(kept))
    return [*kept, *({"kind": "notify", "config": {"to": name}} for name in new)]


def _destination(sink: Mapping[str, Any]) -> str | None:
    return sink["config"].get("to") if sink["kind"] == "notify" else None

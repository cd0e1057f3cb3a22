"""Converts the reporters of urlwatch.yaml to sinks, most of them by way of an Apprise URL."""

from collections import defaultdict
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from ujin.config import listed
from ujin.errors import ConfigError
from ujin.jobs.importing.result import Imported
from ujin.jobs.parse import Defaults, parse_outputs

# These only say how a report looks, or print it, which ujin does with every change.
_NEEDLESS = ("text", "markdown", "html", "stdout")


def add_reporters(report: Any, imported: Imported) -> None:
    """Give the file a sink for each reporter that is enabled, or say why it cannot have one."""
    for name, keys in report.items() if isinstance(report, dict) else ():
        if name in _NEEDLESS or not (isinstance(keys, dict) and keys.get("enabled")):
            continue
        try:
            parse_outputs((), [sink := _sink(name, _with_blanks(keys))], Defaults())
        except ValueError as error:
            reason = error if isinstance(error, ConfigError) else "its address is not valid"
            imported.lose(None, f"the reporter {name} is not carried over: {reason}")
        else:
            imported.sinks.append(sink)
            if name == "email" and _needs_keyring(_with_blanks(keys.get("smtp"))):
                imported.lose(
                    None, "the mail password is in a keyring; put it in place of PASSWORD"
                )


def _sink(name: str, keys: dict[str, Any]) -> dict[str, Any]:
    match name:
        case "email":
            url = _email(keys)
        case "slack" | "discord" | "mattermost":
            url = _chat(name, str(keys["webhook_url"]))
        case "telegram":
            chats = "/".join(map(_escaped, listed(keys["chat_id"]) or ()))
            url = f"tgram://{keys['bot_token']}/{chats}" + _query(silent=keys["silent"] and "yes")
        case "pushover":
            url = f"pover://{_escaped(keys['user'])}@{_escaped(keys['app'])}/{_escaped(keys['device'])}"
            priority = {"lowest": "low", "low": "moderate"}.get(str(keys["priority"]))
            url += _query(sound=keys["sound"], priority=priority or keys["priority"])
        case "pushbullet":
            url = f"pbul://{_escaped(keys['api_key'])}"
        case "prowl":
            url = f"prowl://{_escaped(keys['api_key'])}" + _query(priority=keys["priority"])
        case "ifttt":
            url = f"ifttt://{_escaped(keys['key'])}@{_escaped(keys['event'])}"
        case "gotify":
            server = _respelled("gotify", str(keys["server_url"]).rstrip("/"))
            url = f"{server}/{_escaped(keys['token'])}" + _query(priority=keys["priority"])
        case "matrix":
            server = _respelled("matrix", str(keys["homeserver"]).rstrip("/"))
            server = server.replace("://", f"://{_escaped(keys['access_token'])}@", 1)
            url = f"{server}/{_escaped(keys['room_id'])}"
        case "mailgun":
            sender = _escaped(str(keys["from_mail"]).partition("@")[0])
            url = f"mailgun://{sender}@{keys['domain']}/{_escaped(keys['api_key'])}/"
            url += _query(to=keys["to"], region=keys["region"], name=keys["from_name"])
        case _:
            raise ConfigError("ujin has no sink that does the same")
    return {"notify": {"urls": url}}


def _email(keys: dict[str, Any]) -> str:
    if keys["method"] == "sendmail":
        raise ConfigError("ujin sends mail by SMTP, and not through sendmail")
    smtp = _with_blanks(keys["smtp"])
    login = ""
    if smtp.get("auth", True):
        password = smtp["insecure_password"] or "PASSWORD"
        login = f"{_escaped(smtp['user'] or keys['from'])}:{_escaped(password)}@"
    host, is_secure = smtp["host"] or "localhost", smtp.get("starttls", True)
    # Without `smtp`, Apprise would pick a provider's server by the domain of the user's name.
    options = {"from": keys["from"], "to": keys["to"], "reply": keys["reply_to"], "smtp": host}
    options["mode"] = "starttls" if is_secure else "insecure"
    return f"mailto{'s' * bool(is_secure)}://{login}{host}:{smtp['port'] or 25}/{_query(**options)}"


def _needs_keyring(smtp: dict[str, Any]) -> bool:
    return bool(smtp.get("auth", True)) and not smtp["insecure_password"]


def _chat(name: str, webhook: str) -> str:
    parts = urlsplit(webhook)
    if parts.hostname == "hooks.slack.com" and parts.path.startswith("/services/"):
        return f"slack://{parts.path.removeprefix('/services/')}"
    if name == "discord" and "/webhooks/" in parts.path:
        return f"discord://{parts.path.partition('/webhooks/')[2]}"
    if "/hooks/" in parts.path:
        return _respelled("mmost", webhook.replace("/hooks/", "/", 1))
    raise ConfigError("its webhook_url is not in the service's usual form")


def _respelled(scheme: str, url: str) -> str:
    """Return an HTTP or HTTPS address under an Apprise scheme, whose secure form ends in `s`."""
    old, _, rest = url.rpartition("://")
    return f"{scheme}{'' if old == 'http' else 's'}://{rest}"


def _with_blanks(keys: Any) -> dict[str, Any]:
    """Return a mapping in which a missing or null key is the empty text."""
    given = keys.items() if isinstance(keys, dict) else ()
    return defaultdict(str, {key: value for key, value in given if value is not None})


def _escaped(value: Any) -> str:
    return quote(str(value), safe="")


def _query(**options: Any) -> str:
    given = {name: value for name, value in options.items() if value}
    return f"?{urlencode(given, quote_via=quote)}" if given else ""

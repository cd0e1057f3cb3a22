"""Converts changedetection.io's watches, each with what its tags and the settings give it."""

import re
from fnmatch import fnmatchcase
from typing import Any

from ujin.errors import ConfigError
from ujin.jobs.importing.changedetection_filters import compare_keys, product_keys
from ujin.jobs.importing.changedetection_model import (
    Day,
    GlobalSettings,
    Restock,
    Shared,
    Tag,
    Timing,
    Watch,
    Week,
)
from ujin.jobs.importing.changedetection_steps import actions_of
from ujin.jobs.importing.files import SETTINGS, Files, json_of, text_of
from ujin.jobs.importing.result import Imported

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60
_USUAL_SECS = 3 * 3600
_TEMPLATE = re.compile(r"\{[{%]")
# Unless the user has chosen one, it poses as this browser.
_USUAL_AGENT = "Chrome/87.0.4280.66"
_USUAL_WORDINGS = (
    "ChangeDetection.io Notification - ",
    "{{watch_url}} had a change.",
    "{watch_url} had a change.",
)
_OWN_SCHEMES = re.compile(r"(?:get|post|put|delete|patch|head)s?://", re.IGNORECASE)
#: The settings that ujin has no match for, wherever they are set.
_UNMATCHED = {
    "ignore_status_codes": "ignore_status_codes is not carried over, so an error page is a failure",
    "notification_title": "the notification's own title is not carried over",
    "notification_body": "the notification's own body is not carried over",
    "notification_screenshot": "the screenshot in its notifications is not carried over",
    "notification_errors_urls": "notices of failures go to the same URLs as changes do",
    "rss_reader_mode": "rss_reader_mode is not carried over; the rss kind reads feeds",
    "link_to_open": "link_to_open is not carried over",
    "llm_intent": "llm_intent is not carried over, so every change is told",
    "llm_change_summary": "llm_change_summary is not carried over; see the summarize transform",
}


def convert(document: Any, files: Files) -> Imported:
    """Convert the older single `document`, or else the file that each watch has in `files`."""
    imported = Imported(quiet_first=True)
    if document is None:
        watches: dict[str, Any] = _named(files, "watch.json")
        document = json_of(files[SETTINGS], SETTINGS) if SETTINGS in files else {}
        if SETTINGS not in files:
            imported.lose(None, f"there is no {SETTINGS}, so the global settings are missing")
    elif isinstance(document, dict) and isinstance(document.get("watching"), dict):
        watches = document["watching"]
    elif isinstance(document, dict) and {"url", "uuid"} <= document.keys():
        watches, document = {str(document["uuid"]): document}, {}
        imported.lose(None, "a watch.json alone lacks its tags and the global settings")
    elif isinstance(document, dict) and {"settings", "app_guid"} <= document.keys():
        raise ConfigError(
            "it has settings but no watches; import the backup zip or the data folder"
        )
    else:
        raise ConfigError("it is JSON, but not changedetection.io's url-watches.json")
    settings = GlobalSettings.parse(
        document.get("settings", {}) if isinstance(document, dict) else None
    )
    store = _Datastore(settings, files, imported)
    parsed = []
    for uuid, given in watches.items():
        try:
            given = json_of(given, "its watch.json") if isinstance(given, bytes) else given
            parsed.append((uuid, Watch.parse(given)))
        except ConfigError as error:
            title = isinstance(given, dict) and (given.get("title") or given.get("url"))
            imported.leave_out(str(title or uuid), error)
    for uuid, watch in parsed:
        store.add(uuid, watch)
    return imported


class _Datastore:
    """The settings and the tags, which decide much of what each watch does."""

    def __init__(self, settings: GlobalSettings, files: Files, imported: Imported) -> None:
        self._settings, self._files, self._imported = settings, files, imported
        self._app, self._requests = settings.application, settings.requests
        self._tags = dict(self._app.tags)
        for uuid, body in _named(files, "tag.json").items():
            try:
                self._tags[uuid] = Tag.parse(json_of(body, "its tag.json"))
            except ConfigError as error:
                imported.leave_out(f"the tag {uuid}", error)
        listed = json_of(files["proxies.json"], "proxies.json") if "proxies.json" in files else {}
        entries = listed.items() if isinstance(listed, dict) else ()
        self._proxies = {
            key: str(one.get("url") or "") for key, one in entries if isinstance(one, dict)
        }
        extra = (proxy for proxy in self._requests.extra_proxies if proxy.proxy_url)
        self._proxies |= {f"ui-0{proxy.proxy_name}": proxy.proxy_url for proxy in extra}
        self._seconds = self._requests.seconds if self._requests.seconds > 0 else _USUAL_SECS
        imported.defaults = _pace(self._seconds)
        if self._requests.timeout > 0:
            imported.defaults["timeout_secs"] = _duration(self._requests.timeout)
        imported.lose(None, *_unmatched(self._app))

    def add(self, uuid: str, watch: Watch) -> None:
        name = watch.title or watch.page_title
        place, tags, lost = name or watch.url, self._tags_of(watch), list[str]()
        try:
            kind, config = self._source(uuid, watch, tags, lost)
            config |= self._schedule(watch, tags)
        except ConfigError as error:
            self._imported.leave_out(place, error)
            return
        config["sinks"] = self._sinks(watch, tags, lost)
        lost += [what for record in (watch, *tags) for what in _unmatched(record)]
        lost += ["one of its tags is missing" for tag in watch.tags if tag not in self._tags]
        if self._imported.add(place, kind, config, name, [tag.title for tag in tags]):
            self._imported.lose(place, *lost)

    def _tags_of(self, watch: Watch) -> list[Tag]:
        def matches(pattern: str) -> bool:
            url = watch.url.lower()
            return fnmatchcase(url, pattern) if re.search(r"[*?[]", pattern) else pattern in url

        patterns = {uuid: tag.url_match_pattern.strip().lower() for uuid, tag in self._tags.items()}
        ids = [*watch.tags, *(uuid for uuid, p in patterns.items() if p and matches(p))]
        tags = [self._tags[uuid] for uuid in dict.fromkeys(ids) if uuid in self._tags]
        if "tags" not in watch.model_fields_set and not self._tags:
            tags += [Tag(title=title) for title in watch.tag.split(",") if title.strip()]
        return tags

    def _source(
        self, uuid: str, watch: Watch, tags: list[Tag], lost: list[str]
    ) -> tuple[str, dict[str, Any]]:
        if _TEMPLATE.search(watch.url):
            raise ConfigError("its URL is a Jinja template")
        config: dict[str, Any] = {"url": re.sub(r"(?i)^source:", "", watch.url.strip())}
        backend = _chosen(
            "fetch_backend", watch, tags, watch.fetch_backend != "system"
        ).fetch_backend
        backend = self._app.fetch_backend if backend == "system" else backend
        is_rendered = backend != "html_requests" and not config["url"].lower().endswith(".pdf")
        if backend not in ("html_requests", "html_webdriver"):
            lost.append("its own fetcher is not carried over, so ujin's browser renders it")
        config |= {"headers": self._headers(uuid, watch, tags, backend, lost)}
        config |= {"proxy": self._proxy(watch, tags, lost)}
        if is_rendered:
            delay = watch.webdriver_delay or self._app.webdriver_delay
            config |= {"render": True, "actions": actions_of(watch, config["url"], delay, lost)}
        else:
            if any(
                step.operation not in ("", "Choose one", "Goto site")
                for step in watch.browser_steps
            ):
                lost.append("its browser steps are not carried over, since it uses no browser")
            if watch.method.upper() != "GET" or watch.body:
                if _TEMPLATE.search(watch.body):
                    raise ConfigError("its request body is a Jinja template")
                config |= {"method": watch.method.upper(), "body": watch.body or None}
        if watch.processor == "restock_diff":
            unusable = [key for key in ("actions", "method", "body") if config.pop(key, None)]
            lost += [f"a product takes no {key}, so that is not carried over" for key in unusable]
            return "product", config | product_keys(
                watch, tags, self._restock(uuid, watch, tags), lost
            )
        if watch.processor != "text_json_diff":
            lost.append(
                f"the processor {watch.processor} is not carried over, so its text is compared"
            )
        is_plain = not (is_rendered or "method" in config)
        keys = compare_keys(watch, tags, self._app, lost, may_be_api=is_plain)
        return "api" if "json_path" in keys else "site", config | keys

    def _headers(
        self, uuid: str, watch: Watch, tags: list[Tag], backend: str, lost: list[str]
    ) -> dict[str, str]:
        agent = self._requests.default_ua.get(backend)
        pairs = [("User-Agent", agent)] if agent and _USUAL_AGENT not in agent else []
        pairs += [*watch.headers.items(), *self._settings.headers.items()]
        by_tag = (re.sub(r"[\W_]", "", tag.title).lower() for tag in tags)
        for path in ("headers.txt", f"{uuid}/headers.txt", *(f"headers-{t}.txt" for t in by_tag)):
            lines = (line.strip() for line in text_of(self._files.get(path, b"")).splitlines())
            pairs += [x.partition(":")[::2] for x in lines if ":" in x and not x.startswith("#")]
        headers = dict(
            {name.strip().lower(): (name.strip(), v.strip()) for name, v in pairs}.values()
        )
        templates = [name for name, value in headers.items() if _TEMPLATE.search(value)]
        lost += [
            f"the header {name} is a Jinja template, and is not carried over" for name in templates
        ]
        return {name: value for name, value in headers.items() if name not in templates}

    def _proxy(self, watch: Watch, tags: list[Tag], lost: list[str]) -> str | None:
        key = _chosen("proxy", watch, tags, bool(watch.proxy)).proxy
        if key == "no-proxy":
            return None
        if key and key not in self._proxies:
            lost.append(f"its proxy {key} is not carried over, since proxies.json is missing")
            return None
        usual = self._proxies.get(self._requests.proxy) or next(iter(self._proxies.values()), None)
        url = self._proxies[key] if key else usual
        if url and url.lower().startswith("socks"):
            raise ConfigError("it is fetched through a SOCKS proxy, which ujin cannot use")
        return url or None

    def _restock(self, uuid: str, watch: Watch, tags: list[Tag]) -> Restock:
        for tag in tags:
            if tag.overrides_watch and (
                found := tag.processor_config_restock_diff or tag.restock_settings
            ):
                return found
        if body := self._files.get(f"{uuid}/restock_diff.json"):
            stored = json_of(body, "its restock_diff.json")
            if isinstance(stored, dict) and stored.get("restock_diff"):
                return Restock.parse(stored["restock_diff"])
        usual = Restock(
            in_stock_processing="in_stock_only" if watch.in_stock_only else "all_changes"
        )
        return watch.processor_config_restock_diff or watch.restock_settings or usual

    def _schedule(self, watch: Watch, tags: list[Tag]) -> dict[str, Any]:
        uses_default = watch.time_between_check_use_default
        has_own = bool(watch.seconds) if uses_default is None else not uses_default
        timing: Timing = _chosen("time_between_check", watch, tags, has_own)
        timing = self._requests if timing is watch and not has_own else timing
        config: dict[str, Any] = (
            {} if timing.seconds in (0, self._seconds) else _pace(timing.seconds)
        )
        is_paused = watch.paused or self._app.all_paused
        if (week := timing.time_schedule_limit).enabled:
            config["active"] = _windows(week)
            config["timezone"] = (
                week.timezone or self._app.scheduler_timezone_default
            ).strip() or "UTC"
            is_paused |= not config["active"]
        return config | ({"enabled": False} if is_paused else {})

    def _sinks(self, watch: Watch, tags: list[Tag], lost: list[str]) -> list[Any]:
        """Return the watch's own sinks, or else a tag's, or else the global ones."""
        if watch.notification_muted or self._app.all_muted:
            return []
        by_mode: dict[str, list[list[str]]] = {"fallback": [], "add": [], "replace": []}
        for tag in tags:
            if tag.notification_urls and not tag.notification_muted:
                by_mode.get(tag.notification_group_mode, []).append(tag.notification_urls)
        added = [url for urls in by_mode["add"] + by_mode["replace"] for url in urls]
        usual = [] if added else self._app.notification_urls
        own = next(filter(None, [watch.notification_urls, *by_mode["fallback"], usual]), [])
        sinks = []
        for url in dict.fromkeys(map(str.strip, added if by_mode["replace"] else own + added)):
            if url.startswith("#"):
                continue
            try:
                if _OWN_SCHEMES.match(url):
                    raise ConfigError("only changedetection.io has that scheme; use a webhook sink")
                if _TEMPLATE.search(url):
                    raise ConfigError("it is a Jinja template")
                sinks.append(self._imported.notify_sink(url))
            except ConfigError as error:
                scheme = match[0] if (match := re.match(r"\w+://", url)) else "notification"
                lost.append(f"a {scheme} URL is not carried over: {error}")
        return sinks


def _named(files: Files, name: str) -> dict[str, bytes]:
    """Return the files of one name, each by its folder, which is named for a watch or a tag."""
    return {
        path.partition("/")[0]: body for path, body in files.items() if path.endswith(f"/{name}")
    }


def _chosen(key: str, watch: Watch, tags: list[Tag], has_own: bool) -> Shared:
    """Return what decides a setting: a tag that replaces it, the watch, or a tag that fills in."""
    is_set = {
        "fetch_backend": lambda tag: tag.fetch_backend != "system",
        "proxy": lambda tag: tag.proxy,
        "time_between_check": lambda tag: tag.seconds or tag.time_schedule_limit.enabled,
    }[key]
    for mode in ("replace",) if has_own else ("replace", "fallback"):
        for tag in filter(is_set, tags):
            if tag.other(f"{key}_group_mode") == mode:
                return tag
    return watch


def _unmatched(record: Any) -> list[str]:
    values = {key: record.other(key) for key in _UNMATCHED}
    return [
        _UNMATCHED[k] for k, v in values.items() if v and not str(v).startswith(_USUAL_WORDINGS)
    ]


def _pace(seconds: float) -> dict[str, Any]:
    """Keep the interval, so that no site is asked more often and no change is heard of later."""
    return dict.fromkeys(("base", "min", "max"), _duration(seconds))


def _duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds % size == 0:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:.15g}s"


def _windows(week: Week) -> list[str]:
    """Return a schedule as `active` windows. Hours that run past midnight go to the next day."""
    days_of: dict[str, list[str]] = {}
    for number, name in enumerate(_DAYS):
        if not (day := Day.parse(week.other(name) or {})).enabled:
            continue
        if not (time := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::\d\d)?", day.start_time)):
            raise ConfigError(f"its schedule has no valid start on {name}")
        start = int(time[1]) * 60 + int(time[2])
        end = start + int(min(day.duration.total // 60, 2 * _DAY_MINUTES))
        for later in range(3):
            first, last = (
                max(start - later * _DAY_MINUTES, 0),
                min(end - later * _DAY_MINUTES, _DAY_MINUTES),
            )
            if first < last:
                hours = "-".join(f"{at // 60:02}:{at % 60:02}" for at in (first, last))
                days_of.setdefault(hours, []).append(_DAYS[(number + later) % 7][:3])
    return [f"{','.join(days)} {hours}" for hours, days in days_of.items()]

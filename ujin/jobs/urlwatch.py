"""Converts urlwatch's jobs to targets. The keys and filters are those of urlwatch 2.29."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ujin.errors import ConfigError
from ujin.extract.tree import XPATH

Target = tuple[str, dict[str, Any]]

_KEY_NAMES = {"headers": "headers", "cookies": "cookies", "timeout": "timeout_secs"}
# ujin needs none of these: a failure is never a change, and it compares text or values.
_NEEDLESS_KEYS = re.compile(
    r"kind|name|enabled|ignore_(connection|timeout|too_many|http|incomplete)\w+"
)
_NEEDLESS_FILTERS = {
    "html2text",
    "beautify",
    "strip",
    "striplines",
    "pdf2text",
    "pretty-xml",
    "sha1sum",
}
_BY = {"element-by-id": "id", "element-by-class": "class", "element-by-style": "style"}
_JQ_PATH = re.compile(r"(?:\.\w+|\.?\[-?\d+\])+|\.")


class UrlwatchJob:
    """Converts one urlwatch job, consuming its keys so that those left over can be reported."""

    def __init__(self, job: Mapping[str, Any]) -> None:
        self._unused = {key: value for key, value in job.items() if value not in (None, False)}
        #: What could not be carried over.
        self.lost: list[str] = []

    def target(self) -> Target:
        """Return the target's kind and config. Raise `ConfigError` if ujin has no equivalent."""
        filters = list(_filters(self._unused.pop("filter", [])))
        if "command" in self._unused:
            kind, config = "command", {"argv": ["sh", "-c", self._unused.pop("command")]}
            self.lost += [f"the filter {name}" for name, _ in filters if name != "strip"]
        elif self._unused.keys() & {"url", "navigate"}:
            kind, config = self._url_target(filters)
        else:
            raise ConfigError("it has no url, navigate or command")
        if tries := self._unused.pop("max_tries", None):
            config["notify_failures"] = tries
        self.lost += [str(key) for key in self._unused if not _NEEDLESS_KEYS.fullmatch(str(key))]
        return kind, config

    def _url_target(self, filters: list[tuple[str, Any]]) -> Target:
        unused = self._unused
        config: dict[str, Any] = {"url": unused.pop("url", None) or unused["navigate"]}
        config |= {new: unused.pop(old) for old, new in _KEY_NAMES.items() if old in unused}
        if agent := unused.pop("useragent", None):
            known = config.get("headers")
            config["headers"] = (known if isinstance(known, dict) else {}) | {"User-Agent": agent}
        proxies = {scheme: unused.pop(f"{scheme}_proxy", None) for scheme in ("http", "https")}
        if proxy := proxies.get(str(config["url"]).partition(":")[0]):
            config["proxy"] = proxy
        if unused.pop("ssl_no_verify", False):
            config["verify_tls"] = False
        method = str(unused.pop("method", "POST" if "data" in unused else "GET")).upper()
        if method != "GET" or any(name == "jq" for name, _ in filters):
            return "api", config | self._api(method, filters)
        if unused.pop("navigate", None):
            config["render"] = True
        if unused.pop("compared_versions", 1) != 1:
            config["ignore_seen"] = True
        for name, value in filters:
            if not self._compare_keys(name, value, config):
                self.lost.append(f"the filter {name}")
        return "site", config

    def _api(self, method: str, filters: list[tuple[str, Any]]) -> dict[str, Any]:
        config: dict[str, Any] = {} if method == "GET" else {"method": method}
        if data := self._unused.pop("data", None):
            try:
                config["json_body"] = json.loads(data)
            except (TypeError, ValueError):
                raise ConfigError("it posts a form; a spider can, with FormRequest") from None
        for name, value in filters:
            query = str(_option(value, "query")).strip()
            if name == "jq" and _JQ_PATH.fullmatch(query) and "json_path" not in config:
                config["json_path"] = ".".join(re.findall(r"-?\w+", query)) or None
            elif name not in ("format-json", "strip"):
                self.lost.append(f"the filter {name}")
        return config

    def _compare_keys(self, name: str, value: Any, config: dict[str, Any]) -> bool:
        """Add the config keys that do a filter's work, and return False if there are none."""
        if selector := _selector(name, value):
            if "selectors" in config:  # urlwatch applies selectors in turn, and ujin side by side
                return False
            config["selectors"] = [selector]
            options = dict(value) if isinstance(value, Mapping) else {}
            if cut := options.get("exclude"):
                config["exclude"] = [_selector(name, cut)]
            if options.get("sort"):
                config["ignore_order"] = True
            self.lost += [f"{name}'s {key}" for key in ("skip", "maxitems") if options.get(key)]
        elif name in ("grep", "grepi"):
            flags, pattern = _split_flags(str(_option(value, "re")))
            lookahead = "=" if name == "grepi" else "!"
            config.setdefault("ignore", []).append(f"{flags}^(?{lookahead}.*(?:{pattern})).*$")
        elif name == "re.sub" and not re.search(r"\\[\dg]", str(_option(value, "repl", ""))):
            config.setdefault("ignore", []).append(_option(value, "pattern"))
        elif name == "sort":
            config["ignore_order"] = True
        elif name == "hexdump":
            config["compare"] = "bytes"
        else:
            return name in (*_NEEDLESS_FILTERS, "format-json", "reverse")
        return True


def _filters(given: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(given, str):  # the older form, as in `css:body,html2text`
        given = [dict([part.partition(":")[::2]]) for part in given.split(",")]
    for entry in given if isinstance(given, list) else [given]:
        yield from entry.items() if isinstance(entry, Mapping) else [(str(entry), None)]


def _option(value: Any, name: str, short: Any = None) -> Any:
    """Return a filter's option. A bare value is the main option, and others are then `short`."""
    return value.get(name, "") if isinstance(value, Mapping) else value if short is None else short


def _selector(name: str, value: Any) -> str | None:
    if name == "css":
        return str(_option(value, "selector"))
    if name == "xpath":
        path = str(_option(value, "path"))
        return path if path.lstrip("( ").startswith("/") else XPATH + path
    if name == "element-by-tag":
        return str(_option(value, "tag"))
    if name in _BY:
        return f"[{_BY[name]}={json.dumps(str(_option(value, _BY[name])), ensure_ascii=False)}]"
    return None


def _split_flags(pattern: str) -> tuple[str, str]:
    flags = re.match(r"(?:\(\?[a-z]+\))*", pattern)
    end = flags.end() if flags else 0
    return pattern[:end], pattern[end:]

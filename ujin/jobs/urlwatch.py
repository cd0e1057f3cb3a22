"""urlwatch's jobs as targets. The keys and filters are those of urlwatch 2.29."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ujin.errors import ConfigError
from ujin.extract.tree import XPATH

Target = tuple[str, dict[str, Any]]

_SAME = {"headers": "headers", "cookies": "cookies", "timeout": "timeout_secs"}
# ujin does these anyway: a failure is never a change, and it compares text or values.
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
    def __init__(self, job: Mapping[str, Any]) -> None:
        self._left = {key: value for key, value in job.items() if value not in (None, False)}
        #: What could not be carried over.
        self.lost: list[str] = []

    def target(self) -> Target:
        """Raises `ConfigError` if nothing that ujin has would fetch the same."""
        filters = list(_filters(self._left.pop("filter", [])))
        if "command" in self._left:
            kind, config = "command", {"argv": ["sh", "-c", self._left.pop("command")]}
            self.lost += [f"the filter {name}" for name, _ in filters if name != "strip"]
        elif self._left.keys() & {"url", "navigate"}:
            kind, config = self._fetching(filters)
        else:
            raise ConfigError("it has no url, navigate or command")
        if tries := self._left.pop("max_tries", None):
            config["notify_failures"] = tries
        self.lost += [str(key) for key in self._left if not _NEEDLESS_KEYS.fullmatch(str(key))]
        return kind, config

    def _fetching(self, filters: list[tuple[str, Any]]) -> Target:
        left = self._left
        config: dict[str, Any] = {"url": left.pop("url", None) or left["navigate"]}
        config |= {ours: left.pop(theirs) for theirs, ours in _SAME.items() if theirs in left}
        if agent := left.pop("useragent", None):
            known = config.get("headers")
            config["headers"] = (known if isinstance(known, dict) else {}) | {"User-Agent": agent}
        proxies = {scheme: left.pop(f"{scheme}_proxy", None) for scheme in ("http", "https")}
        if proxy := proxies.get(str(config["url"]).partition(":")[0]):
            config["proxy"] = proxy
        if left.pop("ssl_no_verify", False):
            config["verify_tls"] = False
        method = str(left.pop("method", "POST" if "data" in left else "GET")).upper()
        if method != "GET" or any(name == "jq" for name, _ in filters):
            return "api", config | self._api(method, filters)
        if left.pop("navigate", None):
            config["render"] = True
        if left.pop("compared_versions", 1) != 1:
            config["ignore_seen"] = True
        for name, value in filters:
            if not self._compare_keys(name, value, config):
                self.lost.append(f"the filter {name}")
        return "site", config

    def _api(self, method: str, filters: list[tuple[str, Any]]) -> dict[str, Any]:
        config: dict[str, Any] = {} if method == "GET" else {"method": method}
        if data := self._left.pop("data", None):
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
        """Add the keys that do what a filter did, and say whether there are such."""
        if selector := _selector(name, value):
            if "selectors" in config:  # ours stand side by side, and theirs select in turn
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
            look = "=" if name == "grepi" else "!"
            config.setdefault("ignore", []).append(f"{flags}^(?{look}.*(?:{pattern})).*$")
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
    """A filter's main option may be given alone. `short` is what any other is then."""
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

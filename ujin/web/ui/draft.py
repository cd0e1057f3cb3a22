"""Converts between the dashboard's watch form and a job's spec."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from ujin.adapt.schedule import ScheduleConfig
from ujin.config.secrets import hide_in_urls
from ujin.errors import ConfigError
from ujin.fetch import FetchConfig

#: The sinks that the form's one text field can configure, and the config key that it sets.
SINKS = {"webhook": "url", "notify": "urls", "jsonl": "path", "csv": "path"}
KINDS = ("site", "rss", "product")

_LISTS = ("selectors", "exclude", "ignore")
_PAGE_KEYS = (*_LISTS, "ignore_order", "compare")


@dataclass(frozen=True)
class WatchForm:
    """The fields of the watch form, all as the strings that the browser posts."""

    url: str = ""
    #: The URL that was last previewed, and the title that was found there.
    looked_at: str = ""
    title: str = ""
    #: `site`, `product` or `rss`. A space and the feed's URL follow if that differs from `url`.
    what: str = ""
    compare: str = "auto"
    selectors: str = ""
    exclude: str = ""
    ignore: str = ""
    ignore_order: str = ""
    render: str = ""
    name: str = ""
    every: str = "15m"
    sink: str = ""
    to: str = ""

    @classmethod
    def of_form(cls, form: Mapping[str, str]) -> Self:
        draft = cls(**{f.name: form[f.name].strip() for f in fields(cls) if f.name in form})
        if draft.url and "://" not in draft.url:
            draft = replace(draft, url=f"https://{draft.url}")
        if draft.looked_at not in ("", draft.url):
            draft = replace(draft, what="", name="" if draft.name == draft.title else draft.name)
        return draft

    @classmethod
    def of_spec(cls, spec: Mapping[str, Any]) -> Self | None:
        """Fill the form from a job's spec, or return None if the form cannot edit its kind."""
        kind, config, schedule = spec["source"]["kind"], spec["source"]["config"], spec["schedule"]
        if kind not in KINDS:
            return None
        sink = _simple_sink(spec)
        return cls(
            url=config["url"],
            what=kind,
            compare=config.get("compare") or "auto",
            **{key: "\n".join(_listed(config.get(key))) for key in _LISTS},
            **{key: "on" if config.get(key) else "" for key in ("ignore_order", "render")},
            name=spec["name"],
            every=_exact_duration(schedule["base"]) if schedule["mode"] == "adaptive" else "",
            sink=sink["kind"] if sink else "",
            to=_listed(sink["config"][SINKS[sink["kind"]]])[0] if sink else "",
        )

    @property
    def kind(self) -> str:
        return self.what.partition(" ")[0] or "site"

    @property
    def address(self) -> str:
        return self.what.partition(" ")[2] or self.url

    def accepting(self, rules: Mapping[str, Any]) -> Self:
        """Return the form with the ignore rules that a preview proposed added."""
        lists = {k: "\n".join([getattr(self, k), *rules[k]]).strip() for k in ("exclude", "ignore")}
        return replace(
            self, **lists, ignore_order=self.ignore_order or "on" * rules["ignore_order"]
        )

    def source(self, old: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Build the spec's source, keeping the keys of `old` that the form has no field for."""
        if self.kind not in KINDS:
            raise ConfigError("choose what to watch")
        config: dict[str, Any] = dict(old["config"]) if old else {}
        if old and old["kind"] != self.kind:
            config = {k: v for k, v in config.items() if k in FetchConfig.model_fields}
        config["url"] = self.address
        if self.kind != "rss":
            config["render"] = bool(self.render)
        if self.kind == "site":
            for key in _LISTS:
                if (text := getattr(self, key)) != "\n".join(_listed(config.get(key))).strip():
                    config[key] = list(filter(None, map(str.strip, text.splitlines())))
            config |= {"ignore_order": bool(self.ignore_order), "compare": self.compare}
        blank = [key for key in (*_PAGE_KEYS, "render") if config.get(key) in (False, [], "auto")]
        return {"kind": self.kind, "config": {k: v for k, v in config.items() if k not in blank}}

    def sink_part(self, old: Mapping[str, Any] | None = None) -> dict[str, Any] | None:
        if not self.sink:
            return None
        if self.sink not in SINKS or not self.to:
            raise ConfigError("say where to send its changes")
        before = _simple_sink(old) if old else None
        kept = before["config"] if before and before["kind"] == self.sink else {}
        if _listed(kept.get(SINKS[self.sink])) == [self.to]:
            return before
        return {"kind": self.sink, "config": kept | {SINKS[self.sink]: self.to}}

    def spec(self, old: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Build the job's spec, keeping whatever the form has not changed in `old`."""
        # A new watch is `quiet_first`, since the user is already looking at the page.
        spec = dict(
            old or {"sinks": [], "transforms": [], "quiet_first": True, "notify_failures": 3}
        )
        before, replaced = old and self.of_spec(old), _simple_sink(spec)
        sinks = [self.sink_part(old) if sink is replaced else sink for sink in spec["sinks"]]
        sinks += [] if replaced else [self.sink_part(old)]
        spec |= {
            "name": self.name or hide_in_urls(self.address),
            "source": self.source(spec.get("source")),
        }
        if self.every and not (before and before.every == self.every):
            try:
                base = ScheduleConfig.parse({"base": self.every}).base or 0
            except ConfigError:
                raise ConfigError("say how often to check, as in 90s, 15m, 2h or 1d") from None
            pace = {"mode": "adaptive", "cron": None, "base": base}
            spec["schedule"] = spec.get("schedule", {}) | pace | {"min": base / 4, "max": base * 8}
        return spec | {"sinks": list(filter(None, sinks))}


def _exact_duration(seconds: float) -> str:
    units = {"d": 86400, "h": 3600, "m": 60}
    return next(
        (f"{seconds // n:.0f}{u}" for u, n in units.items() if not seconds % n), f"{seconds:g}s"
    )


def _simple_sink(spec: Mapping[str, Any]) -> Any:
    simple = (sink for sink in spec["sinks"] if sink["kind"] in SINKS)
    return next((s for s in simple if len(_listed(s["config"].get(SINKS[s["kind"]]))) == 1), None)


def _listed(value: Any) -> list[str]:
    return [str(one) for one in (value if isinstance(value, list) else filter(None, [value]))]

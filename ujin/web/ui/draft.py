"""Converts between the dashboard's watch form and a job's spec."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self, cast

from ujin.config import seconds_in
from ujin.config.secrets import hide_in_urls
from ujin.errors import ConfigError
from ujin.extract.similar import ItemField
from ujin.fetch import FetchConfig
from ujin.utils.values import plain, short_hash
from ujin.web.ui.conditions import ConditionForm
from ujin.web.ui.destination_form import destinations_in, ticked_destinations, with_destinations

#: The sinks that the form's one text field can configure, and the config key that it sets.
SINKS = {"webhook": "url", "notify": "urls", "jsonl": "path", "csv": "path"}
KINDS = ("site", "rss", "product", "list")

_LISTS = ("selectors", "exclude", "ignore")
_BOXES = ("ignore_order", "render", "screenshot")
#: The form can show a `list` that has only these keys, besides those of fetching.
_LIST_KEYS = {"url", "item_selector", "fields", "item_key", "allow_empty", "render", "screenshot"}
_FIELD = re.compile(r"([^:]+?) *: *(.+?)(?: as (text|number|price|date|url))?")
_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_ADVERBS = {"hourly": "1h", "daily": "1d", "weekly": "1w"}
_MAX_VISIT_CHARS = 40


@dataclass(frozen=True)
class WatchForm:
    """The fields of the watch form, all as the strings that the browser posts."""

    url: str = ""
    #: Names this visit to the form, for which its pages are cached.
    visit: str = ""
    #: The `revision_of` the job when the form was opened.
    revision: str = ""
    #: What the last preview found: its URL, its title, what it chose to watch, and its copy.
    looked_at: str = ""
    title: str = ""
    suggested: str = ""
    copy: str = ""
    #: What a click in the copy does, and the choice in the list of parts.
    mode: str = "click"
    part: str = ""
    #: One of `KINDS`. A space and the feed's URL follow if that differs from `url`.
    what: str = ""
    compare: str = "auto"
    selectors: str = ""
    exclude: str = ""
    ignore: str = ""
    ignore_order: str = ""
    #: The selector of a list's items, and a line such as `cost: .cost as price` for each field.
    items: str = ""
    fields: str = ""
    render: str = ""
    screenshot: str = ""
    #: These three make a `ConditionForm`.
    when: str = ""
    amount: str = ""
    words: str = ""
    name: str = ""
    tags: str = ""
    every: str = "15 minutes"
    #: The names of the destinations that are ticked, one on each line.
    destinations: str = ""
    sink: str = ""
    to: str = ""

    @classmethod
    def of_form(cls, form: Mapping[str, str]) -> Self:
        draft = cls(**{f.name: form[f.name].strip() for f in fields(cls) if f.name in form})
        draft = replace(draft, destinations="\n".join(ticked_destinations(form)))
        if draft.url and "://" not in draft.url:
            draft = replace(draft, url=f"https://{draft.url}")
        if draft.looked_at not in ("", draft.url) and draft.address != draft.url:
            draft = replace(draft, what="")  # that feed was another page's
        return replace(draft, visit=draft.visit[:_MAX_VISIT_CHARS] or "none")

    @classmethod
    def of_spec(cls, spec: Mapping[str, Any]) -> Self | None:
        """Fill the form from a job's spec, or return None if the form cannot show its source."""
        kind, config, schedule = spec["source"]["kind"], spec["source"]["config"], spec["schedule"]
        if kind not in KINDS or "url" not in config:
            return None
        sink = _simple_sink(spec)
        draft = cls(
            url=config["url"],
            revision=revision_of(spec),
            what=kind,
            compare=config.get("compare") or "auto",
            **{key: "\n".join(_listed(config.get(key))) for key in _LISTS},
            **{key: "on" if config.get(key) else "" for key in _BOXES},
            **ConditionForm.of_transforms(spec["transforms"], kind)._asdict(),
            name=spec["name"],
            tags=", ".join(spec.get("tags", ())),
            every=_in_words(schedule["base"]) if schedule["mode"] == "adaptive" else "",
            destinations="\n".join(destinations_in(spec["sinks"])),
            sink=sink["kind"] if sink else "",
            to=_listed(sink["config"][SINKS[sink["kind"]]])[0] if sink else "",
        )
        return draft._with_list(config) if kind == "list" else draft

    @property
    def kind(self) -> str:
        return self.what.partition(" ")[0] or "site"

    @property
    def address(self) -> str:
        return self.what.partition(" ")[2] or self.url

    @property
    def condition(self) -> ConditionForm:
        return ConditionForm(self.when, self.amount, self.words)

    def at_sight_of(self, title: str, choices: Collection[str], *, is_new: bool) -> Self:
        """Return the form with what a preview suggests, wherever the user has not decided."""
        name = title.strip() if self.name in ("", self.title) else self.name
        suggested = next(iter(choices))
        has_parts = any(getattr(self, key) for key in _LISTS)
        is_open = not self.what or (is_new and self.what == self.suggested and not has_parts)
        what = suggested if is_open else self.what
        return replace(self, name=name, title=title.strip(), what=what, suggested=suggested)

    def accepting(self, rules: Mapping[str, Any]) -> Self:
        """Return the form with the ignore rules that a preview proposed added."""
        lists = {k: "\n".join([getattr(self, k), *rules[k]]).strip() for k in ("exclude", "ignore")}
        return replace(
            self, **lists, ignore_order=self.ignore_order or "on" * rules["ignore_order"]
        )

    def item_fields(self) -> list[ItemField]:
        lines = filter(None, map(str.strip, self.fields.splitlines()))
        if None in (matches := [_FIELD.fullmatch(line) for line in lines]):
            raise ConfigError("write each field as a name and a selector, as in `title: h2`")
        return [ItemField(m[1], m[2], cast(Any, m[3])) for m in matches if m]

    def with_fields(self, item_fields: Iterable[ItemField]) -> Self:
        lines = (f"{f.name}: {f.selector}" + f" as {f.type}" * bool(f.type) for f in item_fields)
        return replace(self, fields="\n".join(lines))

    def source(self, old: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Build the spec's source, keeping the keys of `old` that the form has no field for."""
        if self.kind not in KINDS:
            raise ConfigError("choose what to watch")
        config: dict[str, Any] = dict(old["config"]) if old else {}
        if old and old["kind"] != self.kind:
            config = {k: v for k, v in config.items() if k in FetchConfig.model_fields}
        own: dict[str, Any] = {"url": self.address}
        if self.kind != "rss":
            own |= {
                "render": bool(self.render),
                "screenshot": bool(self.render and self.screenshot),
            }
        if self.kind == "list":
            own |= {"item_selector": self.items, "fields": self._field_rules()}
        if self.kind == "site":
            for key in _LISTS:
                if (text := getattr(self, key)) != "\n".join(_listed(config.get(key))).strip():
                    own[key] = list(filter(None, map(str.strip, text.splitlines())))
            own |= {"ignore_order": bool(self.ignore_order), "compare": self.compare}
        blank = [key for key in own if key != "url" and own[key] in (False, "", [], {}, "auto")]
        config = {key: value for key, value in (config | own).items() if key not in blank}
        return {"kind": self.kind, "config": config}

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
        is_unnamed = not self.name or (before and self.name == before.url)
        spec |= {
            "name": hide_in_urls(self.address) if is_unnamed else self.name,
            "source": self.source(spec.get("source")),
            "transforms": self.condition.applied(spec["transforms"], self.kind),
        }
        if self.tags != (before.tags if before else ""):
            spec["tags"] = list(dict.fromkeys(filter(None, map(str.strip, self.tags.split(",")))))
        if self.every and not (before and before.every == self.every):
            base = _interval(self.every)
            pace = {"mode": "adaptive", "cron": None, "base": base}
            spec["schedule"] = spec.get("schedule", {}) | pace | {"min": base / 4, "max": base * 8}
        sinks = with_destinations(list(filter(None, sinks)), self.destinations.splitlines())
        return spec | {"sinks": sinks}

    def _with_list(self, config: Mapping[str, Any]) -> Self | None:
        """Fill in a list's items and fields, or return None unless they would be saved as is."""
        written, items = config.get("fields") or {}, config.get("item_selector")
        if config.keys() - _LIST_KEYS - {*FetchConfig.model_fields} or not isinstance(items, str):
            return None
        rules = {k: v if isinstance(v, dict) else {"selector": v} for k, v in written.items()}
        found = (
            ItemField(k, rule.get("selector", ""), rule.get("type")) for k, rule in rules.items()
        )
        draft = replace(self, items=items).with_fields(found)
        try:
            return draft if draft._field_rules() == written else None
        except ConfigError:
            return None

    def _field_rules(self) -> dict[str, Any]:
        return {
            name: {"selector": selector, "type": kind} if kind else selector
            for name, selector, kind in self.item_fields()
        }


def revision_of(spec: Mapping[str, Any]) -> str:
    """Return a hash that differs once a job has been edited. A pause is no edit."""
    return short_hash(plain({key: value for key, value in spec.items() if key != "enabled"}))


def _interval(text: str) -> float:
    """Read how often to check. A bare number is refused, since it could mean any unit."""
    words = re.sub(r"^(?:every |once )?(?:an? )?", "", text.lower())
    words = _ADVERBS.get(words) or (f"1 {words}" if words[:1].isalpha() else words)
    if words.replace(".", "").isdecimal():
        raise ConfigError(f"give the interval a unit, as in {words} minutes or {words} hours")
    try:
        return seconds_in(words, "it")
    except ConfigError:
        raise ConfigError("say how often to check, as in 5 minutes, 2 hours or 1 day") from None


def _in_words(seconds: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if not seconds % size), "second")
    count = seconds / _UNITS[unit]
    return f"{count:.10g} {unit}{'s' * (count != 1)}"


def _simple_sink(spec: Mapping[str, Any]) -> Any:
    simple = (sink for sink in spec["sinks"] if sink["kind"] in SINKS)
    return next((s for s in simple if len(_listed(s["config"].get(SINKS[s["kind"]]))) == 1), None)


def _listed(value: Any) -> list[str]:
    return [str(one) for one in (value if isinstance(value, list) else filter(None, [value]))]

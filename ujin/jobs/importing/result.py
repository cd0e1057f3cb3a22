"""What an import produces: targets, the keys that they share, and what was lost on the way."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from ujin.config.secrets import secrets
from ujin.errors import ConfigError
from ujin.jobs.masks import masked
from ujin.jobs.parse import Defaults, long_form, parse_outputs, parse_target
from ujin.utils.values import encodable_text, to_json

_MAX_TARGETS = 50_000
_MAX_TAGS, _MAX_TAG_CHARS = 50, 100
_HEAD = "# Each target starts at `base`, then learns its own pace between `min` and `max`.\n"
# There is no escape syntax, but the fallback of an unset variable is never expanded again.
_LITERAL_VARIABLE = "${UJIN_UNSET:-$}{"


class Loss(NamedTuple):
    """One thing that was not carried over, or that now means something else."""

    #: The watch's name or its place in the file, or None if the whole file is meant.
    watch: str | None
    what: str

    def __str__(self) -> str:
        return f"{self.watch}: {self.what}" if self.watch else self.what


@dataclass
class Imported:
    """The parts of a targets file. Their texts are literal, and may hold secrets."""

    targets: list[dict[str, dict[str, Any]]] = field(default_factory=list)
    defaults: dict[str, Any] = field(
        default_factory=lambda: {"base": "30m", "min": "5m", "max": "12h"}
    )
    sinks: list[dict[str, Any]] = field(
        default_factory=lambda: [{"jsonl": {"path": "changes.jsonl"}}]
    )
    tags: dict[str, dict[str, Any]] = field(default_factory=dict)
    quiet_first: bool = False
    lost: list[Loss] = field(default_factory=list)
    _seen: dict[str, dict[str, Any]] = field(default_factory=dict)
    _names: dict[str, int] = field(default_factory=dict)
    _notify_sinks: dict[str, dict[str, Any]] = field(default_factory=dict)

    def lose(self, watch: str | None, *things: str) -> None:
        place = watch and secrets.hide(watch)
        self.lost += [Loss(place, secrets.hide(what)) for what in dict.fromkeys(things)]

    def leave_out(self, watch: str, reason: object) -> None:
        self.lose(watch, f"it is left out: {reason}")

    def add(
        self,
        place: str,
        kind: str,
        config: dict[str, Any],
        name: object = None,
        tags: Iterable[str] = (),
    ) -> bool:
        """Add a target under a unique key, or say in `lost` why not. Return whether it is in."""
        if len(self.targets) >= _MAX_TARGETS:
            raise ConfigError(f"it has more than {_MAX_TARGETS} watches; import it in parts")
        config = {key: value for key, value in config.items() if value not in (None, [], {})}
        if isinstance(url := config.get("url"), str):
            config["url"] = _disarmed(url.strip(), "$%7B")
        try:
            parse_target(kind, config, Defaults())
        except ConfigError as error:
            self.leave_out(place, error)
            return False
        if earlier := self._seen.get(identity := to_json([kind, config])):
            _add_tags(earlier, tags)
            self.leave_out(place, "it is there already")
            return False
        if name := _label(str(name or "")):
            key = name
            while key in self._names:
                self._names[name] += 1
                key = f"{name} {self._names[name]}"
            self._names[key] = 1
            config = {"key": key} | config
        _add_tags(config, tags)
        self._seen[identity] = config
        self.targets.append({kind: config})
        return True

    def notify_sink(self, url: str) -> dict[str, Any]:
        """Return the one sink for an Apprise URL, or raise `ConfigError` if it cannot be used."""
        if url not in self._notify_sinks:
            parse_outputs((), [sink := {"notify": {"urls": url}}], Defaults())
            self._notify_sinks[url] = sink
        return self._notify_sinks[url]

    def share_sinks(self) -> None:
        """Move a sink to the top of the file or to a tag, if just those targets have it."""
        configs = [config for target in self.targets for config in target.values()]
        by_tag, by_sink = defaultdict[str, list[int]](list), defaultdict[int, list[int]](list)
        for number, config in enumerate(configs):
            for tag in config.get("tags", ()):
                by_tag[tag].append(number)
            for sink in config.get("sinks", ()):
                by_sink[id(sink)].append(number)
        tag_of = {tuple(members): tag for tag, members in by_tag.items() if len(members) > 1}
        for sink in self._notify_sinks.values():
            if len(users := tuple(by_sink[id(sink)])) == len(configs):
                self.sinks.append(sink)
            elif users in tag_of:
                self.tags.setdefault(tag_of[users], {"sinks": []})["sinks"].append(sink)
            else:
                continue
            for config in (configs[number] for number in users):
                config["sinks"].remove(sink)
                if not config["sinks"]:
                    del config["sinks"]

    def document(self) -> dict[str, Any]:
        """Return the top-level keys of the targets file."""
        keys = ("defaults", "quiet_first", "sinks", "tags", "targets")
        return {key: getattr(self, key) for key in keys if getattr(self, key)}

    def text(self, *, mask_secrets: bool = False) -> str:
        """Return the targets file. A sink that several targets share is written once."""
        document = self.document()
        if mask_secrets:
            hidden: dict[int, Any] = {}
            document["sinks"] = _masked_sinks(self.sinks, hidden)
            if self.tags:
                by_tag = {tag: keys["sinks"] for tag, keys in self.tags.items()}
                document["tags"] = {
                    t: {"sinks": _masked_sinks(s, hidden)} for t, s in by_tag.items()
                }
            document["targets"] = [_masked_target(target, hidden) for target in self.targets]
        return _HEAD + _dump(document, _FileDumper)


def dump(value: Any) -> str:
    """Return `value` as YAML that reads back unchanged as part of a targets file."""
    return _dump(value, _Dumper)


def _dump(value: Any, dumper: type[yaml.SafeDumper]) -> str:
    return yaml.dump(value, None, dumper, allow_unicode=True, sort_keys=False, width=9999)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# YAML 1.1 reads `1e5` as text but a targets file reads a number, so such text must be quoted.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"-?[\d.]+[eE][-+]?\d+$"), None)


class _FileDumper(_Dumper):
    def ignore_aliases(self, data: Any) -> bool:
        return not (isinstance(data, dict) and data.keys() == {"notify"})


_FileDumper.add_representer(
    str, lambda dumper, text: dumper.represent_str(_disarmed(text, _LITERAL_VARIABLE))
)


def _disarmed(text: str, replacement: str) -> str:
    """Disarm each `${NAME}`, so that a stranger's list cannot send them one of our variables."""
    return re.sub(r"\$\{(?=[A-Za-z_])", replacement, encodable_text(text))


def _label(text: str) -> str:
    """Return a name on one line, without a terminal's colour codes or other control characters."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", re.sub(r"\x1b\[[\d;]*m", "", text))
    return " ".join(_disarmed(text, "$ {").split())


def _add_tags(config: dict[str, Any], tags: Iterable[str]) -> None:
    short = (name[:_MAX_TAG_CHARS].strip() for name in map(_label, tags) if name)
    if merged := list(dict.fromkeys([*config.get("tags", ()), *short])):
        config["tags"] = merged[:_MAX_TAGS]


def _masked_target(target: dict[str, dict[str, Any]], hidden: dict[int, Any]) -> dict[str, Any]:
    [(kind, config)] = target.items()
    shown = masked(long_form({"source": target}))["source"]["config"]
    if "sinks" in config:
        shown["sinks"] = _masked_sinks(config["sinks"], hidden)
    return {kind: shown}


def _masked_sinks(sinks: list[Any], hidden: dict[int, Any]) -> list[Any]:
    """Mask sinks. `hidden` has each by its id, so that those which were shared stay shared."""
    for sink in sinks:
        [part] = masked(long_form({"source": "site", "sinks": [sink]}))["sinks"]
        hidden.setdefault(id(sink), {part["kind"]: part["config"]})
    return [hidden[id(sink)] for sink in sinks]

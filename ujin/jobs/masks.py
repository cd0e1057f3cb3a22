"""Masks the secrets in a job's spec, and puts them back into an update that left them masked."""

import re
from collections.abc import Mapping
from typing import Any

from ujin.config.secrets import MASK, SECRET_NAME, destination, hide_in_urls
from ujin.errors import ConfigError
from ujin.registry import SINKS, SOURCES, TRANSFORMS, KindRegistry

_HARMLESS_HEADERS = re.compile(r"accept(-\w+)?|content-type|user-agent", re.IGNORECASE)
_LOGIN = re.compile(r"(^|(?<=://))[^\s/?#]*@", re.IGNORECASE)
_MASKED_IN_URL = re.compile(r"(://|^)\*\*\*@|[/=]\*\*\*(?=[&#]|$)")
# These keys look like secrets, but they name a field of the data or a size.
_PLAIN_KEYS = ("key", "item_key", "token_budget")


def masked(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Return a long-form spec's `source`, `transforms` and `sinks` with their secrets masked."""
    return {
        "source": _masked_part(SOURCES, spec["source"]),
        "transforms": [_masked_part(TRANSFORMS, part) for part in spec["transforms"]],
        "sinks": [_masked_part(SINKS, part) for part in spec["sinks"]],
    }


def unmasked(new: Mapping[str, Any], old: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return `new` with its masks replaced by the secrets of `old`.

    Raise `ConfigError` if a masked part would send its secrets to another destination.
    """
    old = old or {}
    [source] = _restored(SOURCES, [new["source"]], [old["source"]] if old else [])
    lists = {
        name: _restored(kinds, new.get(name, []), old.get(name, []))
        for name, kinds in (("transforms", TRANSFORMS), ("sinks", SINKS))
    }
    return {**new, "source": source, **lists}


def _masked_part(kinds: KindRegistry, part: Mapping[str, Any]) -> dict[str, Any]:
    config = part["config"]
    # built-in transforms hold no secret
    if kinds is not TRANSFORMS or not kinds.is_own(part["kind"]):
        config = {name: _mask(name, value, kinds) for name, value in config.items()}
    return {"kind": part["kind"], "config": config}


def _mask(name: str, value: Any, kinds: KindRegistry, nested: bool = False) -> Any:
    if value is None or value == "" or isinstance(value, bool):
        return value
    if name == "urls" and kinds is SINKS and isinstance(value, str):  # any part may be a token
        return f"{value.partition('://')[0]}://{MASK}" if "://" in value else MASK
    if name == "headers" and isinstance(value, dict):
        return {k: v if _HARMLESS_HEADERS.fullmatch(k) else MASK for k, v in value.items()}
    is_sent = name in ("form", "body") and kinds is SOURCES and not nested
    if is_sent or (SECRET_NAME.search(name) and (nested or name not in _PLAIN_KEYS)):
        return dict.fromkeys(value, MASK) if isinstance(value, dict) else MASK
    if name == "actions" and isinstance(value, dict) and value.get("action") in ("fill", "press"):
        return value | {"value": MASK} if "value" in value else value  # its `key` is a keyboard key
    if isinstance(value, dict):
        return {key: _mask(key, item, kinds, True) for key, item in value.items()}
    if name == "argv" and isinstance(value, list):
        pairs = zip(["", *map(str, value)], value, strict=False)
        return [
            MASK if _is_secret(str(word), flag) else _mask("", word, kinds) for flag, word in pairs
        ]
    if isinstance(value, list):
        return [_mask(name, item, kinds, nested) for item in value]
    if not isinstance(value, str):
        return value
    if name == "proxy" or "://" in value:
        value = hide_in_urls(_LOGIN.sub(rf"\1{MASK}@", value))
    has_login = f"{MASK}@" in value
    shown = destination(value) if kinds is SINKS and "://" in value else value
    return shown.replace("://", f"://{MASK}@", 1) if has_login and "@" not in shown else shown


def _is_secret(word: str, before: str) -> bool:
    """Return whether an argument holds a secret: `--token=x`, `--token x` or `Authorization: x`."""
    name = re.split("[=:]", word, maxsplit=1)[0]
    follows_flag = before.startswith("-") and "=" not in before and SECRET_NAME.search(before)
    return bool(
        follows_flag or before in ("-u", "--user") or (name != word and SECRET_NAME.search(name))
    )


def _restored(kinds: KindRegistry, parts: list[Any], old_parts: list[Any]) -> list[Any]:
    """Return `parts` with each masked one restored from a different one of the old parts."""
    unused = [old for old in old_parts if old not in parts]
    restored, used = [], []
    for part in parts:
        if part in old_parts or not _has_mask(kinds, part):
            restored.append(part)
            continue
        matches = ((old, _restore(kinds, part, old)) for old in unused)
        old, full = next((pair for pair in matches if pair[1]), (None, None))
        if old is None or full is None:
            raise ConfigError(
                f"the {part['kind']} {kinds.role} has a masked value ({MASK}), which is kept only "
                "by an update that leaves its destination as it was; give the secret itself"
            )
        unused.remove(old)
        used.append(_masked_part(kinds, old))
        restored.append(full)
    if any(_masked_part(kinds, old) in used for old in unused):
        raise ConfigError(f"two {kinds.role}s look alike when masked; give the one to keep in full")
    return restored


def _restore(kinds: KindRegistry, part: Any, old: Any) -> dict[str, Any] | None:
    """Return `part` with the secrets of `old`, or None if `old` is not the part it came from."""
    if part["kind"] != old["kind"]:
        return None
    full = _put_back(part, _masked_part(kinds, old), old)
    same = _destination(kinds, full) == _destination(kinds, old)
    return full if same and not _has_mask(kinds, full) else None


def _put_back(new: Any, shown: Any, old: Any) -> Any:
    if isinstance(new, dict) and isinstance(shown, dict):
        return {k: _put_back(v, shown[k], old[k]) if k in shown else v for k, v in new.items()}
    return old if new == shown else new


def _destination(kinds: KindRegistry, part: Any) -> Any:
    """Return the keys that decide who receives a part's secrets. For a plugin, any key may."""
    config = part["config"]
    if not kinds.is_own(part["kind"]):
        return config
    headers = config.get("headers")
    names = headers if isinstance(headers, dict) else {}
    hosts = [names[name] for name in names if name.lower() == "host"]
    keys = ("url", "list_url", "proxy", "actions", "domain", "profile", "profiles", "profiles_path")
    return [config.get(key) for key in keys], config.get("verify_tls", True), hosts


def _has_mask(kinds: KindRegistry, part: Any) -> bool:
    def holds(value: Any) -> bool:
        if isinstance(value, dict | list):
            return any(map(holds, value.values() if isinstance(value, dict) else value))
        is_url = isinstance(value, str) and ("://" in value or value.startswith(MASK))
        return value == MASK or (is_url and _MASKED_IN_URL.search(value) is not None)

    return (kinds is not TRANSFORMS or not kinds.is_own(part["kind"])) and holds(part["config"])

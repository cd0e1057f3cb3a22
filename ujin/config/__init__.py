"""The base class of every config model, its field types, and readable validation errors."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Protocol, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
)

from ujin.errors import ConfigError
from ujin.utils.values import plain

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?) ?(ms|[smhdw]) ?")
_UNIT_WORD = re.compile(
    r"(?<![a-z])(?:sec(?:ond)?|min(?:ute)?|h(?:ou)?r|day|week)s?\b(?:,? and\b|,)?", re.IGNORECASE
)
_LONGEST_LIST = 1000
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


class SpelledFloat(float):
    """A float that remembers how it was written, so that 1.10 stays "1.10" where text is wanted."""

    def __init__(self, text: str) -> None:
        self.text = text


class Caller(Protocol):
    """The restrictions on a config that an API caller sent. Each check raises `ValueError`.

    The field types below apply the checks, so every kind that uses those types is covered.
    """

    def check_url(self, url: str) -> None: ...

    def check_proxy(self, url: str) -> None: ...

    @property
    def may_run_commands(self) -> bool: ...

    def check_command(self, deed: str = ...) -> None: ...

    def check_engine(self, engine: str | None) -> None: ...

    def check_pages(self, count: int) -> None: ...

    def place_file(self, path: str) -> Path: ...


class Config(BaseModel):
    """A frozen model that refuses unknown keys, and treats a null value as a missing key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, data: Any, caller: Caller | None = None) -> Self:
        """Validate `data`. The error never quotes a value, which might be a secret."""
        if not isinstance(data, Mapping):
            needed = [name for name, field in cls.model_fields.items() if field.is_required()]
            hint = f", as in {{{needed[0]}: …}}" if needed else ""
            raise ConfigError(f"the config must be a mapping of keys to values{hint}")
        for key in data:
            if key not in cls.model_fields:
                raise unknown_key(key, cls.model_fields)
        try:
            given = {key: value for key, value in data.items() if value is not None}
            return cls.model_validate(given, context=caller)
        except ValidationError as error:
            raise ConfigError(explain(error)) from None
        except RecursionError:
            raise ConfigError("a value is too long, or nested too deeply") from None


def explain(error: ValidationError) -> str:
    first = error.errors()[0]
    where = ".".join(str(step) for step in first["loc"] if step != "[key]")
    if first["type"] == "missing":
        return f"missing required config key {where!r}"
    reason = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    reason = reason.replace("valid tuple", "list").replace("valid dictionary", "mapping")
    return f"bad value for {where!r}: {reason}" if where else reason


def unknown_key(key: object, known: Iterable[str]) -> ConfigError:
    names = sorted(known)
    hint = suggest(key, names) or f"; known keys: {', '.join(names) or 'none'}"
    return ConfigError(f"unknown config key {key!r}{hint}")


def suggest(name: object, known: Iterable[str]) -> str:
    text, names = str(name).lower(), list(known)
    close = [n for n in names if n.endswith(f"_{text}")] or difflib.get_close_matches(text, names)
    return f"; did you mean {close[0]!r}?" if close else ""


def listed(value: Any) -> Any:
    """Wrap a single item in a list, since people write one where a list of one belongs."""
    if isinstance(value, list | tuple) and len(value) > _LONGEST_LIST:
        raise ConfigError(f"a list in a config may have at most {_LONGEST_LIST} items")
    return [value] if isinstance(value, str | int | float | Mapping) else value


def section(model: type[Config]) -> BeforeValidator:
    """Return a validator for a nested config, so that a misspelt key there gets a hint too."""
    return BeforeValidator(lambda value: value if isinstance(value, model) else model.parse(value))


def absolute(path: str | os.PathLike[str]) -> Path:
    """Return an absolute path with `~` expanded. Unlike pathlib, accept a file named `~notes`."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def seconds_in(value: object, name: str) -> float:
    """Read a duration such as "7d" that is no config key. The error calls it by `name`."""
    try:
        return TypeAdapter[float](Duration).validate_python(value)
    except ValidationError:
        raise ConfigError(f"{name} should be a duration such as 90s, 15m, 2h or 7d") from None


def _seconds(value: Any) -> Any:
    if not isinstance(value, str | bool):
        return value
    text = _UNIT_WORD.sub(lambda word: word[0][0].lower(), " ".join(str(value).split()))
    if text and not _DURATION_PART.sub("", text):
        return sum(float(count) * _UNITS[unit] for count, unit in _DURATION_PART.findall(text))
    try:
        return float(text)
    except ValueError:
        raise ValueError("should be seconds, or a duration such as 90s, 15m, 2h or 1d") from None


def _at_most_a_year(seconds: float) -> float:
    """Cap a duration. A longer one means "never", and `Cadence` computes waits hour by hour."""
    return min(seconds, 366 * 86400.0)


def _text(value: Any) -> Any:
    if isinstance(value, SpelledFloat):
        return value.text
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value)
    return value.__fspath__() if hasattr(value, "__fspath__") else value


def _well_formed(url: str) -> str:
    url = url.strip()
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("should start with http:// or https://")
    try:
        parts = urlsplit(url)
        usable = parts.hostname and parts.port != 0 and " " not in parts.hostname
    except ValueError:
        usable = False
    if not usable or _CONTROL.search(url):
        raise ValueError("should be a URL with a valid host and port")
    return url


def _url(url: str, info: ValidationInfo) -> str:
    url = _well_formed(url)
    if info.context:
        info.context.check_url(url)
    return url


def _proxy(address: str, info: ValidationInfo) -> str:
    # With no scheme, Scrapy would read the host as one.
    url = _well_formed(address if "://" in address else f"http://{address.removeprefix('//')}")
    if info.context:
        info.context.check_proxy(url)
    return url


def _file_path(path: str, info: ValidationInfo) -> str:
    if not path.strip() or "\0" in path:
        raise ValueError("should be the path of a file")
    # Make the path absolute, since a process in another folder may be the one that uses it.
    return str(info.context.place_file(path) if info.context else absolute(path))


def _program(value: Any, info: ValidationInfo) -> Any:
    if info.context:
        info.context.check_command()
    return value


def _argv(value: Any, info: ValidationInfo) -> Any:
    _program(value, info)
    if isinstance(value, str) or not value:
        raise ValueError("should be a list such as [ls, -l]; for a shell, write [sh, -c, '…']")
    return value


def _cookies(cookies: dict[str, str]) -> dict[str, str]:
    if any(";" in value for value in cookies.values()):
        raise ValueError("should have one value per name, with no semicolon in it")
    return cookies


def _token(name: str) -> str:
    if not _TOKEN.fullmatch(name):
        raise ValueError("should be one word, with no spaces, colons or accents")
    return name


def _line(value: str) -> str:
    value = value.strip()
    if _CONTROL.search(value):
        raise ValueError("should be one line, with no control characters")
    return value


Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0), AfterValidator(_at_most_a_year)]
DurationOrZero = Annotated[
    float, BeforeValidator(_seconds), Field(ge=0), AfterValidator(_at_most_a_year)
]
Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(listed)]
Url = Annotated[str, AfterValidator(_url)]
Proxy = Annotated[Text, AfterValidator(_proxy)]
FilePath = Annotated[Text, AfterValidator(_file_path)]
Argv = Annotated[tuple[Text, ...], BeforeValidator(_argv)]
#: Names code that will be run, with all the rights of the process.
Program = Annotated[Text, AfterValidator(_program)]
Json = Annotated[Any, AfterValidator(plain)]
Token = Annotated[Text, AfterValidator(_token)]
Method = Annotated[Token, AfterValidator(str.upper)]
Line = Annotated[Text, AfterValidator(_line)]
HeaderMap = dict[Token, Line]
Cookies = Annotated[HeaderMap, AfterValidator(_cookies)]

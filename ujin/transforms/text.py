"""The `regex` and `template` transforms, which extract and format text from an event."""

import re
from collections.abc import Iterable, Iterator
from string import Formatter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from ujin.config import Config, Text
from ujin.config.patterns import Pattern, compiled, limited
from ujin.errors import Broken
from ujin.transforms.base import Event, Transform, TransformContext
from ujin.utils.values import as_text, dig

_FIELD = re.compile(r"[^.\[\]]+(\[[^\]]+\])*")
_STEP = re.compile(r"(?<=\[)[^\]]+|^[^\[]+")
_WIDE = re.compile(r"[^\D0]\d{4}")


class RegexConfig(Config):
    pattern: Pattern
    field: Text = "payload"
    group: int | str = 0

    @model_validator(mode="after")
    def _has_the_group(self) -> Self:
        pattern = compiled(self.pattern)
        if self.group not in (*range(pattern.groups + 1), *pattern.groupindex):
            raise ValueError(f"the pattern has no group {self.group!r}")
        return self


class Regex(Transform[RegexConfig]):
    """Adds `extracted` to an event: every match of a pattern in one of its fields."""

    stored_name = "transform.regex"
    Config = RegexConfig

    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        config, seconds = self.config, context.options.regex_timeout_secs
        extracted, size = [], 0
        if (value := dig(event, config.field)) is not None:
            pattern, text = compiled(config.pattern), as_text(value)
            with limited(config.pattern, seconds):
                for match in pattern.finditer(text, timeout=seconds, concurrent=True):
                    extracted.append(match[config.group])
                    size += 64 + len(extracted[-1] or "")
                    context.check_size(size)
        yield event | {"extracted": extracted}


def _template(template: str, *, nested: bool = False) -> str:
    for _, name, spec, conversion in Formatter().parse(template):
        if name is not None and not _FIELD.fullmatch(name):
            raise ValueError(f"{{{name}}} should be a key, with [ ] for each step: {{payload[id]}}")
        if conversion not in (None, "r", "s", "a"):
            raise ValueError(f"!{conversion} is not a conversion")
        if spec and "{" in spec:
            if nested:
                raise ValueError("its fields are nested too deeply")
            _template(spec, nested=True)
    return template


TemplateText = Annotated[Text, AfterValidator(_template)]


class TemplateConfig(Config):
    template: TemplateText


class Template(Transform[TemplateConfig]):
    """Adds `message` to an event, formatted from its fields."""

    Config = TemplateConfig

    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        yield event | {"message": fill_template(self.config.template, event, context)}


def fill_template(template: str, event: Event, context: TransformContext) -> str:
    """Format like `str.format`, but with no attribute access and with a limit on widths."""
    parts, size = [], 0
    for part in _parts(template, event, context):
        parts.append(part)
        context.check_size(size := size + len(part))
    return "".join(parts)


def _parts(template: str, event: Event, context: TransformContext) -> Iterator[str]:
    for literal, name, spec, conversion in Formatter().parse(template):
        yield literal
        if name is None or (value := _look_up(event, name)) is None:
            continue
        spec = fill_template(spec or "", event, context)
        if _WIDE.search(spec):
            raise Broken(f"the width of {{{name}}} is over 9999")
        try:
            yield format(Formatter().convert_field(value, conversion), spec)
        except (TypeError, ValueError) as error:
            raise Broken(f"{{{name}:{spec}}} does not fit its value: {error}") from None


def _look_up(value: Any, name: str) -> Any:
    for step in _STEP.findall(name):
        value = value.get(step) if isinstance(value, dict) else dig(value, step)
    return value

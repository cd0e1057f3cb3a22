"""docs/reference.md, from the models that do the validating. `make reference` writes it."""

import json
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from tests import surface
from ujin.config.environment import USER_AGENT
from ujin.fetch import FetchConfig
from ujin.jobs.parse import TargetKeys
from ujin.jobs.targets import TopLevel

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
HEAD = """# Reference

The keys and settings, as the models that check them have them. `make reference` writes this page.
What they mean is under [Targets](targets.md), [Scheduling](scheduling.md),
[Transforms](transforms.md), [Delivery](delivery.md) and [Settings](settings.md).

A key with no default here is optional, or takes its default from elsewhere, or is one of several of
which the kind needs one: its page says which. Most lists may be given as their one item.
"""
WORDS = {
    "string": "text",
    "integer": "whole number",
    "boolean": "true or false",
    "object": "mapping",
}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "gt": ">", "maximum": "≤"}


def spelled(schema):
    if "anyOf" in schema:
        return " or ".join(spelled(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema.get("type") == "array":
        return f"list of {spelled(schema.get('items', {}))}"
    kind = "object" if "$ref" in schema else schema.get("type", "see its page")
    bounds = [f"{sign} {schema[name]:g}" for name, sign in BOUNDS.items() if name in schema]
    return " ".join([WORDS.get(kind, kind), *bounds])


def rows(model):
    """By the name of each key."""
    schemas, found = model.model_json_schema()["properties"], {}
    for name, field in model.model_fields.items():
        name, default = field.alias or name, field.get_default(call_default_factory=True)
        if field.is_required():
            shown = "required"
        elif default in (None, (), "", {}, []) or isinstance(default, BaseModel):
            shown = ""
        else:
            text = json.dumps(to_jsonable_python(default)).removesuffix(".0").strip('"')
            shown = f"`{text}`".replace(USER_AGENT, "ujin/VERSION").replace("|", "\\|")
        kind = (
            "duration"
            if "_seconds" in f"{field.annotation} {field.metadata}"
            else spelled(schemas[name])
        )
        found[name] = f"| `{name}` | {kind} | {shown} |"
    return found


def table(title, lines, first="key"):
    body = "\n".join([f"| {first} | type | default |", "|---|---|---|", *lines])
    return f"\n{title}\n\n{body if lines else 'It has no key.'}\n"


def reference():
    shared, last = list(rows(FetchConfig).values()), None
    parts = [
        HEAD,
        table("## The top of a targets file", rows(TopLevel).values()),
        table("## Any target", rows(TargetKeys).values()),
    ]
    for role, name, model in surface.kinds():
        if role != last:
            parts.append(f"\n## {role.title()}s\n")
            parts += [table("Each has `key`. Those marked *web* have all of these:", shared)] * (
                not last
            )
        lines, last = list(rows(model).values()), role
        is_web = role == "source" and set(shared) <= set(lines)
        own = [
            line
            for line in lines
            if role != "source" or line not in shared[: None if is_web else 1]
        ]
        parts.append(table(f"### `{name}`{' (*web*)' * is_web}", own))
    settings = {name: line for model in surface.variables() for name, line in rows(model).items()}
    lines = [settings[name] for name in sorted(settings)]
    return "".join([*parts, table("## Settings", lines, "variable")])


if __name__ == "__main__":
    PAGE.write_text(reference())

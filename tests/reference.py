"""docs/reference.md, from the models that do the validating. `make reference` writes it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from typer.main import get_command

from tests import surface
from ujin.adapt.schedule import Schedule
from ujin.cli import app
from ujin.config.environment import USER_AGENT
from ujin.crawl.spec import CrawlOptions, CrawlSpec
from ujin.extract.products import ShopProfile
from ujin.fetch import FetchConfig
from ujin.fetch.llm import Model
from ujin.handlers.browser.steps import STEPS
from ujin.jobs.parse import TargetKeys
from ujin.jobs.spec import JobKeys
from ujin.jobs.targets import TopLevel
from ujin.session.rules import Rule
from ujin.web.scrape import ScrapeRequest

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
HEAD = """# Reference

This page lists every config key and setting, with its type and its default. `make reference` writes
it from the code that checks them. Their meanings are in the guides to [targets](targets.md),
[schedules](scheduling.md), [transforms](alerts.md), [sinks](delivery.md) and [crawls](crawling.md).

A key with no default is optional, or takes its default from elsewhere, or is one of several that
the kind needs one of. Its guide says which. Where a list has only one item, you can usually give
that item alone. The settings that only Scrapy reads are under [Scrapy](scrapy.md#settings).
"""
#: `grow` and `shrink` have these values only once the other one is given.
SCHEDULE = {"min": Schedule().minimum, "max": Schedule().maximum}
SCHEDULE |= {
    "grow": Schedule(shrink=1).interval().grow,
    "shrink": Schedule(grow=1).interval().shrink,
}
#: The settings that no model checks.
OTHER_SETTINGS = {"LOG_LEVEL": "text | `INFO`", "UJIN_MARKETPLACE_PROFILES": "text | "}
OTHER_SETTINGS["UJIN_INCREMENTAL"] = "true, false or `pages` | `false`"
OTHER_SETTINGS |= dict.fromkeys(
    ["UJIN_REDDIT_CLIENT_ID", "UJIN_REDDIT_CLIENT_SECRET", "UJIN_TRUTH_TOKEN"], "text | "
)
WORDS = {
    "string": "text",
    "integer": "whole number",
    "boolean": "true or false",
    "object": "mapping",
}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "gt": ">", "maximum": "≤"}


def type_name(schema):
    if "anyOf" in schema:
        return " or ".join(type_name(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema.get("type") == "array":
        return f"list of {type_name(schema.get('items', {}))}"
    kind = "object" if "$ref" in schema else schema.get("type", "any")
    bounds = [f"{sign} {schema[name]:g}" for name, sign in BOUNDS.items() if name in schema]
    return " ".join([WORDS.get(kind, kind), *bounds])


def nested_models(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    elif get_origin(annotation) is not dict:
        for argument in get_args(annotation):
            yield from nested_models(argument)


def rows(model, defaults=None):
    """A row of a table for each key, by its name. `defaults` are those set after parsing."""
    schemas, found = model.model_json_schema()["properties"], {}
    for name, field in model.model_fields.items():
        name, default = field.alias or name, field.get_default(call_default_factory=True)
        default = (defaults or {}).get(name, default)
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
            else type_name(schemas[name])
        )
        found[name] = f"| `{name}` | {kind} | {shown} |"
        for inner in nested_models(field.annotation) if name != "alternates" else ():
            found |= {f"{name}.{k}": f"| `{name}.{row[3:]}" for k, row in rows(inner).items()}
    return found


def grouped_rows(models):
    return [f"| `{name}` {row}" for name, model in models.items() for row in rows(model).values()]


def flag_rows(command, path):
    """A row for each flag that has a default other than "off"."""
    for flag in command.params:
        if flag.default not in (None, False, "", (), []) and not callable(flag.default):
            yield f"| `{path}` | `{max(flag.opts, key=len)}` | `{flag.default}` |\n"
    for name, child in getattr(command, "commands", {}).items():
        yield from flag_rows(child, f"{path} {name}")


def table(title, lines, first="key"):
    body = "\n".join(
        [f"| {first} | type | default |", "|---" * (3 + first.count("|")) + "|", *lines]
    )
    return f"\n{title}\n\n{body if lines else 'It has no key.'}\n"


def reference():
    shared, last = list(rows(FetchConfig).values()), None
    parts = [
        HEAD,
        table("## The top of a targets file", rows(TopLevel, {"respect_robots": False}).values()),
        table("## Any target", rows(TargetKeys, asdict(Schedule()) | SCHEDULE).values()),
        table("## A job", rows(JobKeys).values()),
    ]
    for role, name, model in surface.kinds():
        if role != last:
            parts.append(f"\n## {role.title()}s\n")
            parts += [table("These are the *web* keys, which most of them have:", shared)] * (
                not last
            )
        lines, last = list(rows(model).values()), role
        is_web = role == "source" and set(shared) <= set(lines)
        own = [line for line in lines if role != "source" or line not in shared * is_web]
        parts.append(table(f"### `{name}`" + "\n\nIt also has the *web* keys." * is_web, own))
    crawl = CrawlSpec(urls=("http://example.com",)).with_defaults(CrawlOptions()).model_dump()
    title = (
        "## A crawl\n\nA `crawl` source has the same defaults. The settings below can change some."
    )
    parts.append(table(title, rows(CrawlSpec, crawl).values()))
    parts.append(table("## A per-domain rule", rows(Rule).values()))
    parts.append(table("## A marketplace profile", rows(ShopProfile).values()))
    parts.append(table("## Recipe steps", grouped_rows(STEPS), "action | key"))
    parts.append(table("## A scrape request", rows(ScrapeRequest).values()))
    parts.append("\n## Command-line flags\n\n| command | flag | default |\n|---|---|---|\n")
    parts += flag_rows(get_command(app), "ujin")
    settings = {name: line for model in surface.variables() for name, line in rows(model).items()}
    settings |= {
        f"UJIN_LLM_{name.upper()}": f"| `UJIN_LLM_{name.upper()}{row[3 + len(name) :]}"
        for name, row in rows(Model).items()
    }
    settings |= {name: f"| `{name}` | {row} |" for name, row in OTHER_SETTINGS.items()}
    lines = [settings[name] for name in sorted(settings)]
    return "".join([*parts, table("## Settings", lines, "variable")])


if __name__ == "__main__":
    PAGE.write_text(reference())

"""Seeded requests made from each service's own OpenAPI document. None may give a 500."""

import json
import re
from random import Random
from urllib.parse import quote, urlencode

import pytest

from tests.support import job, part

TEXTS = ["", " ", "a", "1", "0", "-1", "9" * 30, "nan", "é\0\ud800", "../..", "%", "{", "[]", "*"]
TEXTS += ["http://127.0.0.1:9/", "http://[", "http://a@127.0.0.1/\n", "a@127.0.0.1", "a" * 3000]
TEXTS += ["rss", "site", "when", "jsonl", "sitemap", "* * * * *", '{"name": 1}', '"a" -b*']
NUMBERS = [0, 1, 1, 2, -1, 0.5, 2**63, 1e308]
KEYS = ["url", "url", "path", "field", "filters", "sources", "scrape_rules", "width", "name"]
ROUNDS = 15


def invent(schema, schemas, dice, depth=0):
    """A value that mostly fits the schema, so that most requests get past validation."""
    if "$ref" in schema:
        return invent(schemas[schema["$ref"].rpartition("/")[2]], schemas, dice, depth)
    if dice.random() < 0.02 or depth > 5:
        return dice.choice([None, True, [], {}, *NUMBERS[:2], *TEXTS[:3]])
    if "anyOf" in schema:
        return invent(dice.choice(schema["anyOf"]), schemas, dice, depth)
    if "enum" in schema:
        return dice.choice(schema["enum"])

    def child(schema):
        return invent(schema if isinstance(schema, dict) else {}, schemas, dice, depth + 1)

    match schema.get("type") or dice.choice(["string", "string", "number", "array", "object"]):
        case "object" if "properties" in schema:
            names = schema["properties"]
            wanted = (n for n in names if n in schema.get("required", ()) or dice.random() < 0.2)
            return {name: child(names[name]) for name in wanted}
        case "object":
            values = schema.get("additionalProperties")
            return {key: child(values) for key in dice.sample(KEYS, dice.randrange(3))}
        case "array":
            return [child(schema.get("items")) for _ in range(dice.randrange(3))]
        case "string":
            return dice.choice(TEXTS if dice.random() < 0.8 else ["http://127.0.0.1:9/"])
        case "integer" | "number":
            return dice.choice(NUMBERS)
        case "boolean":
            return dice.random() < 0.5
    return None


def requests(document, dice):
    schemas = document["components"]["schemas"]
    routes = [(m, path, one) for path, all in document["paths"].items() for m, one in all.items()]
    for method, path, route in routes * ROUNDS:
        query = {}
        for parameter in route.get("parameters", ()):
            value = invent(parameter["schema"], schemas, dice)
            if parameter["in"] == "path":
                text = quote(str(dice.choice([value, 1])), "", errors="surrogatepass")
                path = re.sub(rf"\{{{parameter['name']}\}}", text, path)
            elif parameter["required"] or dice.random() < 0.4:
                query[parameter["name"]] = value
        schema = route.get("requestBody", {}).get("content", {}).get("application/json")
        body = schema and json.dumps(invent(schema["schema"], schemas, dice))
        yield method.upper(), f"{path}?{urlencode(query, errors='surrogatepass')}", body


@pytest.mark.parametrize("command", ["jobs-serve", "api"])
@pytest.mark.slow
def test_no_request_gives_a_500(serve, command):
    service = serve(command, EGRESS_ALLOWLIST="nothing.invalid")
    if command == "jobs-serve":
        service.post("/watchlists/jobs", {"name": "a"})
        service.post("/jobs?id=1", job(part("mastodon", account="a@127.0.0.1")))
    statuses = set()
    for request in requests(service.get("/openapi.json"), Random(8)):
        statuses.add(status := service.ask(*request)[0])
        assert status != 500, (str(request)[:500], service.process.output[-3000:])
    assert statuses >= {200, 400, 404, 422}
    service.stop()

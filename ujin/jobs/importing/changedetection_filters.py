"""Converts the filters and triggers of a changedetection.io watch, and its restock settings.

That tool removes the subtractive selectors, keeps what the include filters match and takes the
text. Then it drops the ignored lines, extracts, and asks whether the triggers allow an alert.
"""

import re
from typing import Any

from ujin.config.patterns import checked_pattern
from ujin.extract.text import tidy
from ujin.jobs.importing import queries
from ujin.jobs.importing.changedetection_model import Application, Restock, Tag, Watch

_SLASHED = re.compile(r"/(.*)/([a-zA-Z]*)")
_JSON_PREFIXES = ("json:", "jq:", "jqraw:")
# What such a selector matches depends on whether the excluded elements are still there.
_POSITIONAL = re.compile(r":(?:nth|first|last|only|has|contains|empty)|[+~]|\[\d|last\(|sibling")


def compare_keys(
    watch: Watch, tags: list[Tag], app: Application, lost: list[str], *, may_be_api: bool
) -> dict[str, Any]:
    """Return the keys of a `site`, or of an `api`, that compare what the watch did."""
    given = _include_filters(watch, tags)
    if watch.other("track_ldjson_price_data") == "accepted":
        given.append("json:$..['offers','Offers']")
    selectors = _selectors([one for one in given if not one.startswith(_JSON_PREFIXES)], lost)
    json_step = _json_step(given, has_selectors=bool(selectors), lost=lost)
    cut = _merged("subtractive_selectors", watch, tags) + app.global_subtractive_selectors
    exclude = [] if json_step else _selectors(cut, lost)
    ignored = list(dict.fromkeys(_merged("ignore_text", watch, tags) + app.global_ignore_text))
    literals = [_literal(text) for text in ignored if not _SLASHED.fullmatch(text)]
    text_steps = _text_steps(watch, tags, ignored, lost)
    keys = _triggers(watch, tags, lost)
    transforms = _conditions(watch, keys, lost) + _kinds_of_change(watch, keys, lost)
    if watch.sort_text_alphabetically:
        keys["ignore_order"] = True
    is_one_path = json_step and isinstance(json_step["path"], str) and _gives_json(watch)
    if json_step and is_one_path and may_be_api and not (ignored or text_steps or keys):
        return {"json_path": json_step["path"], "transforms": transforms}
    has_links = watch.render_anchor_tag_content
    has_links = app.render_anchor_tag_content if has_links is None else has_links
    is_source = watch.url.strip().lower().startswith("source:")
    # One filter that matches is enough for that tool, but ujin wants each of its selectors found.
    is_css = not any(one.lstrip("( ").startswith(("/", "xpath:")) for one in selectors)
    selectors = [", ".join(selectors)] if is_css and selectors else selectors
    steps: list[Any] = [{"jsonpath": json_step}] if json_step else []
    if len(selectors) > 1 or (exclude and any(map(_POSITIONAL.search, selectors))):
        steps, selectors = [{"select": selectors}], []
    if steps or text_steps:
        steps += [] if json_step or is_source else ["links" if has_links else "text"]
        steps += [{"drop": [f"(?i){text}" for text in literals]}] if literals else []
        keys = {"filters": steps + text_steps} | keys
    else:
        # Awaited text may turn up in a part of the page that grading would take for furniture.
        is_graded = not (keys.keys() & {"alert_if", "alert_unless"} or transforms)
        compare = "html" if is_source else "links" if has_links else None if is_graded else "text"
        keys = {"compare": compare, "ignore": [f"(?i)^.*{text}.*$" for text in literals]} | keys
    if app.empty_pages_are_a_change and not given:
        keys["allow_empty"] = True
    return {"selectors": selectors, "exclude": exclude} | keys | {"transforms": transforms}


def product_keys(
    watch: Watch, tags: list[Tag], restock: Restock, lost: list[str]
) -> dict[str, Any]:
    """Return the keys of a `product` that alerts on the stock and the prices that the watch did."""
    keys: dict[str, Any] = {}
    if selectors := _selectors(_include_filters(watch, tags), lost):
        keys["fields"] = {"price": selectors[0]}
        lost += [f"the filter {one!r} is not carried over" for one in selectors[1:]]
    unused = [
        key for key in ("extract_text", "extract_lines_containing") if _merged(key, watch, tags)
    ]
    lost += [f"{key} is not carried over, since ujin finds the price itself" for key in unused]
    stock_tests: dict[str, dict[str, Any]] = {
        "in_stock_only": {"equals": True},
        "all_changes": dict.fromkeys(("added_matches", "removed_matches"), "(?i)^true$"),
    }
    stock = stock_tests.get(restock.in_stock_processing, {})
    step = f"{restock.price_change_threshold_percent:g}%"
    moves = {"dropped_by": step, "rose_by": step} if restock.follow_price_changes else {}
    limits = {"below": restock.price_change_min, "above": restock.price_change_max}
    limits = {name: limit for name, limit in limits.items() if limit}
    when: dict[str, Any]
    if not moves:
        when = {"field": "in_stock", **stock} if stock else {}
    elif not stock:
        price = {"field": "price"}
        when = {"all": [price | limits, price | moves]} if limits else price | moves
    else:
        when = stock | (limits or moves)
    if limits and stock:
        lost.append("the stock is told of at any price, and a price only when it crosses its limit")
    if not when:
        lost.append("it followed neither the stock nor the price, and now follows both")
    return keys | {"transforms": [{"when": when}] if when else []}


def _merged(key: str, watch: Watch, tags: list[Tag]) -> list[str]:
    return list(dict.fromkeys(text for one in (watch, *tags) for text in getattr(one, key)))


def _include_filters(watch: Watch, tags: list[Tag]) -> list[str]:
    older = [] if "include_filters" in watch.model_fields_set else [watch.css_filter]
    given = [*older, *_merged("include_filters", watch, tags)]
    return [one.strip() for one in given if one.strip()]


def _gives_json(watch: Watch) -> bool:
    """Return whether the reply is JSON. A JSON filter may also read the scripts of a page."""
    if content_type := watch.other("content-type") or watch.other("content_type"):
        return "json" in str(content_type)
    return watch.url.partition("?")[0].endswith(".json")


def _selectors(given: list[str], lost: list[str]) -> list[str]:
    selectors = []
    for one in dict.fromkeys(map(str.strip, given)):
        path = re.sub(r"^xpath1?:", "", one)
        is_xpath = path != one or one.lstrip("(").startswith("/")
        if selector := queries.xpath(path) if is_xpath else queries.css(one):
            selectors.append(selector)
        else:
            lost.append(f"the filter {one!r} is not carried over: it is not CSS or XPath 1.0")
    return selectors


def _json_step(given: list[str], *, has_selectors: bool, lost: list[str]) -> dict[str, Any] | None:
    """Return the options of one `jsonpath` filter that sees all that the JSON filters saw."""
    written = [one for one in given if one.startswith(_JSON_PREFIXES)]
    if not written or has_selectors:
        lost += [f"the filter {one!r} is not carried over beside a selector" for one in written]
        return None
    paths = [
        (queries.loose_jsonpath if dialect == "json" else queries.jq)(query)
        for dialect, _, query in (one.partition(":") for one in written)
    ]
    if None in paths:
        lost += [
            f"the filter {one!r} has no JSONPath to match it, so all of the JSON is compared"
            for one, path in zip(written, paths, strict=True)
            if path is None
        ]
        return {"path": "$"}
    step: dict[str, Any] = {"path": paths[0] if len(paths) == 1 else paths}
    return step | ({"raw": True} if written[0].startswith("jqraw:") else {})


def _text_steps(watch: Watch, tags: list[Tag], ignored: list[str], lost: list[str]) -> list[Any]:
    """Return the filters for ignored regexes, for extraction and for repeated lines."""
    steps: list[Any] = []
    by_line = []
    for pattern in _patterns([text for text in ignored if _SLASHED.fullmatch(text)], lost):
        flags, _, rest = pattern.partition(")")
        # With either of these flags, a regex is run over the whole text, and not over each line.
        if "s" in flags or "m" in flags:
            steps.append({"replace": rf"{flags})(?m:^)[^\n]*?(?:{rest})(?:(?<=\n)|[^\n]*)"})
        else:
            by_line.append(pattern)
    steps += [{"drop": by_line}] if by_line else []
    if wanted := _merged("extract_lines_containing", watch, tags):
        steps.append({"keep": [f"(?i){_literal(text)}" for text in wanted]})
    if patterns := _patterns(_merged("extract_text", watch, tags), lost):
        steps.append({"extract": {"pattern": patterns, "groups": True}})
    return steps + (["unique"] if watch.remove_duplicate_lines else [])


def _triggers(watch: Watch, tags: list[Tag], lost: list[str]) -> dict[str, Any]:
    names = {"alert_if": "trigger_text", "alert_unless": "text_should_not_be_present"}
    keys = {new: _patterns(_merged(old, watch, tags), lost) for new, old in names.items()}
    return {key: patterns for key, patterns in keys.items() if patterns}


def _conditions(watch: Watch, keys: dict[str, Any], lost: list[str]) -> list[Any]:
    """Add the conditions on text to the triggers in `keys`, and return those on a number."""
    rules = [r for r in watch.conditions if not {r.field, r.operator, r.value} & {"", "None"}]
    transforms = []
    for rule in rules:
        words = f"{rule.field} {rule.operator} {rule.value}"
        # Dropping one of several alternatives would hide alerts, so all of them go.
        is_required = len(rules) == 1 or watch.conditions_match_logic == "ALL"
        operator = rule.operator.removeprefix("!")
        key = "alert_if" if operator == rule.operator else "alert_unless"
        pattern = {"in": _literal(rule.value), "contains_regex": f"(?i){rule.value}"}.get(operator)
        is_number = rule.field == "extracted_number" and re.fullmatch(r"-?\d+(\.\d+)?", rule.value)
        is_free = key == "alert_unless" or key not in keys
        if is_required and is_free and rule.field == "page_filtered_text" and _is_valid(pattern):
            keys.setdefault(key, []).append(pattern)
        elif is_required and is_number and rule.operator in ("<", ">"):
            transforms.append({"below" if rule.operator == "<" else "above": float(rule.value)})
            lost.append(f"the condition `{words}` now alerts only when a number crosses that limit")
        else:
            lost.append(f"the condition `{words}` is not carried over")
    return (
        [{"when": transforms[0] if len(transforms) == 1 else {"all": transforms}}]
        if transforms
        else []
    )


def _kinds_of_change(watch: Watch, keys: dict[str, Any], lost: list[str]) -> list[Any]:
    """Return the `when` of a watch that only wants some of added, removed and replaced lines."""
    added, removed = watch.filter_text_added, watch.filter_text_removed
    if watch.check_unique_lines:
        keys |= {"ignore_order": True, "ignore_seen": True}
        lost.append("check_unique_lines now alerts on a line that the last version did not have")
        return [{"when": {"added_matches": "."}}]
    if added == removed == watch.filter_text_replaced:
        return []
    if added == removed or not watch.filter_text_replaced:
        lost.append("a replaced line now counts as one that was removed and one that was added")
    return (
        []
        if added == removed
        else [{"when": {"added_matches" if added else "removed_matches": "."}}]
    )


def _patterns(given: list[str], lost: list[str]) -> list[str]:
    """Return a regex for each text or `/regex/flags`. Case matters only to one with other flags."""
    patterns = []
    for text in given:
        slashed = _SLASHED.fullmatch(text)
        pattern = f"(?{slashed[2] or 'i'}){slashed[1]}" if slashed else f"(?i){_literal(text)}"
        if _is_valid(pattern):
            patterns.append(pattern)
        else:
            lost.append(f"the regex {text!r} is not carried over, since ujin cannot run it")
    return patterns


def _literal(text: str) -> str:
    """Return the regex for a text as ujin reads it, with its white space folded."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", "".join(tidy([text])))


def _is_valid(pattern: str | None) -> bool:
    try:
        return pattern is not None and bool(checked_pattern(pattern))
    except ValueError:
        return False

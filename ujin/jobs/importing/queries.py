"""Rewrites other tools' selectors and JSON queries in the dialects that ujin reads.

Each function returns None for an expression that has no equivalent.
"""

import json
import re

from ujin.extract.jsonpath import checked_jsonpath
from ujin.extract.tree import XPATH, checked_selector

_MAX_CHARS = 5000
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'[^']*')"""
# The functions and node tests of XPath 1.0, and the operators that a bracket may follow.
_XPATH_1 = re.compile(
    "last|position|count|id|(local-)?name|namespace-uri|string(-length)?|concat|starts-with|"
    r"contains|substring(-before|-after)?|normalize-space|translate|boolean|not|true|false|lang|"
    r"number|sum|floor|ceiling|round|text|node|comment|processing-instruction|and|or|div|mod|"
    r"re:(test|match|replace)"
)
_JQ_STEP = re.compile(
    r"""\.?\[(?P<index>-?\d+|-?\d*:-?\d*|"(?:[^"\\]|\\.)*"|)\]\??"""
    r"""|\.(?P<name>[A-Za-z_]\w*|"(?:[^"\\]|\\.)*")\??"""
    r"""|\|\s*select\(\s*(?P<field>(?:\.[A-Za-z_]\w*)+)\s*(?P<test>[=!<>]=|[<>])\s*"""
    r"""(?P<value>-?[\d.]+|true|false|"(?:[^"\\]|\\.)*")\s*\)|\||\s+|\.(?=\s*(?:\||$))"""
)


def css(selector: str) -> str | None:
    return _valid_selector(selector.strip().strip(",").replace(":-soup-contains(", ":contains("))


def xpath(path: str) -> str | None:
    path = path.strip()
    # An unknown function would fail only on a page where its step is reached.
    calls = re.findall(r"(?<![\w:-])([\w:-]+)\s*\(", re.sub(_QUOTED, "", path[:_MAX_CHARS]))
    if not all(_XPATH_1.fullmatch(name.rpartition("::")[2]) for name in calls):
        return None
    return _valid_selector(path if path.lstrip("( ").startswith("/") else XPATH + path)


def loose_jsonpath(query: str) -> str | None:
    """Rewrite a query for the library jsonpath-ng, which allows more than RFC 9535 does."""
    query = query.strip()
    query = (
        query if query.startswith("$") else f"${'' if query.startswith(('[', '.')) else '.'}{query}"
    )

    def respelled(match: re.Match[str]) -> str:
        if name := match["name"]:
            name = json.dumps(name[1:-1] if name[0] in "'\"" else name, ensure_ascii=False)
            return f"{'..' if match['dots'] == '..' else ''}[{name}]"
        return {".[": "[", "=": "==", "&": "&&"}.get(match[0], match[0])

    unusual = rf"(?P<dots>\.\.?)(?P<name>{_QUOTED}|@\w+|[A-Za-z_]\w*(?:-\w+)+)"
    tokens = rf"{unusual}|{_QUOTED}|\.+\[|[=!<>]*=|&+"
    return _valid_jsonpath(query) or _valid_jsonpath(re.sub(tokens, respelled, query[:_MAX_CHARS]))


def jq(program: str) -> str | None:
    """Rewrite a jq program that only follows paths, and picks items by one comparison."""
    path, position, program = "$", 0, program.strip()
    if not program.startswith(".") or len(program) > _MAX_CHARS:
        return None
    while position < len(program):
        if not (step := _JQ_STEP.match(program, position)):
            return None
        # After a pipe, a bracket builds a new array.
        if step[0].startswith("[") and program[:position].rstrip().endswith("|"):
            return None
        position = step.end()
        if step["field"]:
            if not path.endswith("[*]"):
                return None
            path = f"{path[:-3]}[?@{step['field']} {step['test']} {step['value']}]"
        elif name := step["name"]:
            path += f"[{name}]" if name.startswith('"') else f".{name}"
        elif (index := step["index"]) is not None:
            # A slice is one array to jq, but a list of separate matches to JSONPath.
            if re.fullmatch(r"[-\d]*:[-\d]*", index) and position < len(program):
                return None
            path += f"[{index or '*'}]"
    return _valid_jsonpath(path)


def _valid_selector(selector: str) -> str | None:
    try:
        return checked_selector(selector) if len(selector) <= _MAX_CHARS else None
    except (ValueError, RecursionError):
        return None


def _valid_jsonpath(query: str) -> str | None:
    try:
        return checked_jsonpath(query)
    except ValueError:
        return None

"""Finds the parts of a URL that a server may make anew for each request."""

import re

_PARAMETER = re.compile(r"[?&;]([\w.-]{1,40})=([^&;#]*)|(?<=/)\(S\(\w+\)\)/")
_TOKEN_NAME = re.compile(
    r".*(?:sess|token|signature|expires|nonce|csrf).*|x-(?:amz|goog)-.*|sig|exp|auth|hmac|policy"
    r"|_|ts|timestamp|cb|cache_?bust\w*|nocache|rand(?:om)?|rnd|cfid",
    re.IGNORECASE,
)
_ID_NAME = re.compile(r"(?:g|u)?u?id|.*[_-]id|.*[a-z]I[dD]")
_RANDOM = re.compile(r"(?=.*\d)[\w%=+.-]{16,}|\d{10}")
# What is left of a URL names one entry if it has a number, a slug or another parameter.
_NAMES_AN_ENTRY = re.compile(r"/.*[\d=-]")


def without_tokens(url: str) -> str:
    """Return a URL without its session ids, signatures and the like. It cannot be fetched."""
    if "=" not in url and "(" not in url:
        return url
    url = _PARAMETER.sub(lambda match: "" if _is_named_token(match) else match[0], url)
    rest = _PARAMETER.sub(lambda match: "" if _looks_random(match) else match[0], url)
    return rest if _NAMES_AN_ENTRY.search(rest[:2000]) else url


def _is_named_token(match: re.Match[str]) -> bool:
    name, value = match.groups("")
    if name.lower() in ("s", "sid"):  # a short one is the number of a story
        return len(value) >= 16
    return not name or _TOKEN_NAME.fullmatch(name) is not None  # ASP.NET's has no name


def _looks_random(match: re.Match[str]) -> bool:
    name, value = match.groups("")
    return _RANDOM.fullmatch(value) is not None and not _ID_NAME.fullmatch(name)

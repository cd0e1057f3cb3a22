"""Says what someone at the dashboard can do about the reason why a page could not be read."""

import re

_BROWSER = "Tick “It needs JavaScript”"
#: The first pattern that is found in a reason chooses its next step.
_NEXT_STEPS = {
    r"plain http|WRONG_VERSION_NUMBER|ERR_SSL_PROTOCOL_ERROR": (
        "The site may not use HTTPS on this port. Try the address with http:// at its start."
    ),
    r"certificate|ERR_CERT_": (
        "Check the address for a missing or a spare “www”. If you trust the site as it is,"
        " add `verify_tls: false` to the source under “Edit as YAML”."
    ),
    r"TLS handshake|ERR_SSL_": f"The site may accept only browsers. {_BROWSER}.",
    r"cannot resolve|ERR_NAME_NOT_RESOLVED": (
        "Check the spelling of the address, and that the machine which runs ujin is online."
    ),
    r"the proxy|ERR_PROXY|ERR_TUNNEL": "Check that the proxy is running, and its address.",
    r"cannot connect|ERR_CONNECTION|ERR_ADDRESS": (
        "Check the address and its port. If they are right, the site is down for now."
    ),
    r"timed out": (
        "The site is slow, or down for now. To wait longer, raise `timeout_secs` under"
        " “Edit as YAML”."
    ),
    r"render: true": f"{_BROWSER}.",
    r"bot challenge|HTTP 403": (
        f"The site turns programs away. {_BROWSER}, or watch its feed if it has one."
    ),
    r"HTTP 40[17]|sign-in|consent": (
        "The page wants a sign-in or a consent. Add your browser's `cookies` for it to the source"
        " under “Edit as YAML”."
    ),
    r"HTTP 4(04|10)": "The page has moved or gone. Find it in your browser, and copy its address.",
    r"HTTP 429|is held": "The site has asked for fewer requests. Wait, or check it less often.",
    r"HTTP 5\d\d": "The fault is the site's, and usually passes. A watch keeps trying by itself.",
    r"redirects": f"The site may need cookies or scripts to let you in. {_BROWSER}.",
    r"matches nothing|in any item|items has a link": (
        "Pick the part again in the copy of the page, which the watch's form shows."
    ),
    r"has no price|price is in doubt": "Watch “The page” instead, and click the price in its copy.",
    r"no visible text": f"The page may be built by its scripts. {_BROWSER}.",
    r"not a feed|no feed": "Choose “The page”, or give the address of the feed itself.",
    r"disconnected|reset by peer|ERR_EMPTY_RESPONSE": (
        f"The site may hang up on programs. {_BROWSER}."
    ),
}


def next_step(reason: str | None) -> str | None:
    text = re.sub(r"https?://\S+", "", reason or "")  # an address may spell anything
    found = (step for key, step in _NEXT_STEPS.items() if re.search(key, text, re.IGNORECASE))
    return next(found, None)

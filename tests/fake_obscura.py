"""Stands in for obscura, and refuses what its contract (obscura/README.md) does not allow.

It runs no JavaScript: it only fills `#app` as the script of `tests.pages.shell` would.
"""

import argparse
import ast
import json
import os
import re
import sys
from http.client import HTTPConnection, HTTPException
from ipaddress import ip_address
from urllib.parse import urljoin, urlsplit

parser = argparse.ArgumentParser(prog="obscura", allow_abbrev=False)
parser.add_argument("-V", "--version", action="version", version="obscura 0.1.7")
parser.add_argument("--proxy")
for flag in ("--stealth", "--obey-robots", "--allow-private-network"):
    parser.add_argument(flag, action="store_true")
fetch = parser.add_subparsers(required=True).add_parser("fetch", allow_abbrev=False)
fetch.add_argument("url")
fetch.add_argument("--timeout", type=int, default=30)
for flag in ("--dump", "--wait", "--wait-until", "--selector", "--eval", "--user-agent"):
    fetch.add_argument(flag)
args = parser.parse_args()

url = args.url
allows_private = args.allow_private_network or "OBSCURA_ALLOW_PRIVATE_NETWORK" in os.environ
try:
    for _ in range(10):
        if ip_address(urlsplit(url).hostname).is_private and not allows_private:
            sys.exit("Error: access to a private address is blocked")
        connection = HTTPConnection(urlsplit(args.proxy or url).netloc, timeout=args.timeout)
        connection.request("GET", url, headers={"User-Agent": args.user_agent or "obscura"})
        reply = connection.getresponse()
        if not reply.headers["Location"]:
            break
        url = urljoin(url, reply.headers["Location"])
    html = reply.read().decode()  # whatever the status
except (OSError, HTTPException) as error:
    sys.exit(f"Error: failed to navigate: {error}")

print("Page loaded", file=sys.stderr)
if written := re.search(r"app\.innerHTML = (.*)\}, \d+\)", html):
    html = html.replace("<div id=app>", f'<div id="app">{ast.literal_eval(written[1])}')
if args.eval and not re.match(r"JSON\.stringify\(.*location\.href.*outerHTML", args.eval):
    sys.exit("Error: this stand-in cannot evaluate that")
print(json.dumps({"url": url, "html": html}) if args.eval else html)

"""The images' health check. It fails unless HEALTH_URL answers with a success."""

import os
from urllib.request import ProxyHandler, build_opener

build_opener(ProxyHandler({})).open(os.environ["HEALTH_URL"], timeout=5).close()

"""Tells when a user's class has been edited."""

import inspect
from contextlib import suppress
from functools import lru_cache

from ujin.utils.values import short_hash


@lru_cache(maxsize=8)
def code_hash(instance: object) -> str:
    """Return a hash of the modules that define an object's class, but for ujin's and Scrapy's."""
    sources = []
    for base in type(instance).__mro__:
        if base.__module__.partition(".")[0] not in ("ujin", "scrapy", "builtins"):
            with suppress(OSError, TypeError):  # no source, as in an interactive session
                sources.append(inspect.getsource(inspect.getmodule(base) or base))
    return short_hash(sources)

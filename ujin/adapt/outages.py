"""Tells a host that is in trouble from one that only has some broken URLs. Both answer 503."""

from dataclasses import dataclass, field

# A host is in trouble once this many different URLs have failed among its last `_WINDOW`.
_ENOUGH, _WINDOW = 4, 8
# A host that limits its rate refuses nothing for a long while after we have slowed down, whereas
# broken URLs keep coming at any pace. So after this many good replies, one 503 marks the limit.
CLEAN_RUN = 50
_MAX_FAILING = 100_000


@dataclass(slots=True)
class _Evidence:
    #: The hashes of the URLs whose last reply was a 503.
    failing: set[int] = field(default_factory=set)
    #: For each of the latest URLs, whether it failed. It starts afresh when the host is blamed.
    recent: list[bool] = field(default_factory=list)
    clean_run: int = 0


class OutageDetector:
    """Remembers which URLs have answered 503. A host that has had none takes no memory."""

    def __init__(self) -> None:
        self._hosts: dict[str, _Evidence] = {}

    def note_success(self, host: str, url: str) -> None:
        if evidence := self._hosts.get(host):
            if hash(url) in evidence.failing:  # so it was not broken, and the others may not be
                evidence.failing.clear()
            evidence.recent = [*evidence.recent, False][-_WINDOW:]
            evidence.clean_run += 1

    def blames_host(self, host: str, url: str, *, is_slowed: bool) -> bool:
        """Count a 503, and return whether it is a reason to ask the whole host more slowly.

        `is_slowed` says whether the host has a learned gap already.
        """
        evidence = self._hosts.setdefault(host, _Evidence())
        if hash(url) in evidence.failing:
            return False  # that a URL fails again says nothing about the others
        if len(evidence.failing) >= _MAX_FAILING:
            evidence.failing.clear()
        evidence.failing.add(hash(url))
        evidence.recent = [*evidence.recent, True][-_WINDOW:]
        is_at_limit = is_slowed and evidence.clean_run >= CLEAN_RUN
        evidence.clean_run = 0
        if is_at_limit or sum(evidence.recent) >= _ENOUGH:
            evidence.recent = []
            return True
        return False

"""A generated site with loops, redirects, tracking parameters, closed pages and two traps."""

import re
from random import Random

from tests.support import Reply

TOPIC = "tide"
_SUBJECTS = ["bread", "chess", "trains", "moss", "jazz", "glass", "bees", "maps", "wool"]


def is_relevant(number):
    return number % 10 == 7


def maze(size):
    """Each page leads to the next four of a tree. A tenth are on the topic, and link to each other.

    Only half of the links to such a page say so.
    """

    def link(rng, number):
        subject = TOPIC if is_relevant(number) and rng.random() < 0.5 else rng.choice(_SUBJECTS)
        path = rng.choice(["/p/{}", "/p/{}?utm_source=x&fbclid={}", "/p/{}#part", "/old/{}"])
        return f"<li><a href='{path.format(number, rng.randrange(999))}'>On {subject}</a>"

    def page(number):
        rng = Random(number)
        numbers = [
            *range(4 * number + 1, min(size, 4 * number + 5)),
            0,
            number,
            *rng.sample(range(size), 3),
        ]
        numbers += [
            n for n in (10 * rng.randrange(size // 10) + 7 for _ in range(2)) if is_relevant(number)
        ]
        subject = TOPIC if is_relevant(number) else rng.choice(_SUBJECTS)
        return (
            f"<title>Page {number}</title><main><p>All about {subject}, part {number}.</p>"
            f"<ul>{''.join(link(rng, n) for n in numbers)}</ul></main><footer>"
            f"<a href=/private/{number}>Staff</a> <a href=/calendar?month=2025-01>Events</a>"
            "<a href=/deep/>Deep</a> <a href=/logo.png>Logo</a> <a href=/logout>Leave</a></footer>"
        )

    def answer(hit):
        if hit.path == "/robots.txt":
            return Reply("User-agent: *\nDisallow: /private/", type="text/plain")
        if found := re.fullmatch(r"/old/(\d+)", hit.path):
            return Reply(status=301, headers={"Location": f"/p/{found[1]}"})
        if found := re.fullmatch(r"/calendar\?month=(\d+)-(\d+)", hit.path):
            year, month = divmod(12 * int(found[1]) + int(found[2]), 12)
            return f"<p>Nothing in {hit.path}</p><a href=?month={year}-{month + 1:02}>Next</a>"
        if hit.path.startswith("/deep/"):
            return f"<p>At {hit.path}</p><a href=more/>More</a>"
        found = re.match(r"/p/(\d+)", hit.path)
        return page(int(found[1])) if found else Reply(status=404)

    return answer

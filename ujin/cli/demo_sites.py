"""The made-up sites of `ujin demo --ui`. Each page is a function of the hours since they began."""

import json
import math
from collections.abc import Callable
from email.utils import formatdate

#: How long the jobs have been watching when the dashboard opens.
HOURS = 72

JOBS = """
- id: kettles
  name: Kettle shop prices
  source:
    list:
      url: ORIGIN/shop
      item_selector: .product
      fields: {name: h2, price: {selector: .price, type: price}, stock: .stock}
  schedule: {base: 1h, min: 20m, max: 6h}
- id: terms
  name: Ferry conditions of carriage
  source: {site: {url: ORIGIN/terms, compare: main}}
  sinks: [webhook: {url: ORIGIN/retired-hook}]
  schedule: {base: 2h, min: 30m, max: 12h}
- id: news
  name: Harbour news
  source: {rss: {url: ORIGIN/news}}
  schedule: {base: 1h, min: 20m, max: 6h}
- id: berths
  name: Free berths
  source: {site: {url: ORIGIN/berths, selectors: ["#free"]}}
  schedule: {base: 2h, min: 1h, max: 6h}
- id: about
  name: Harbour office opening hours
  source: {site: {url: ORIGIN/about}}
  schedule: {base: 1h, min: 30m, max: 1d}
- id: tide
  name: Tide gauge
  source: {api: {url: ORIGIN/tide}}
  schedule: {base: 6, min: 3, max: 20}
"""

_STORIES = {
    "North pier reopens after the winter's repairs": "Walkers have it back from Friday.",
    "Late ferry added on weekends": "The last boat leaves at 23:10, until September.",
    "Dredging of the inner basin begins": "Berths 12 to 30 are closed for about three weeks.",
    "Fish market moves to the old net loft": "It opens at six, with twice as many stalls.",
    "Spring tides expected this week": "The quay's car park may flood around high water.",
    "Lighthouse opens to visitors": "There are 142 steps, and tickets at the harbour office.",
    "Mooring fees stay the same next year": "The harbour board has voted against a rise.",
    "Seals counted on the outer bank": "Volunteers saw 86, the most in ten years.",
}


def _step(hours: float, *values: tuple[float, object]) -> object:
    """Return the value of the last `(hour, value)` pair whose hour has been reached."""
    return [value for hour, value in values if hour <= max(0, hours)][-1]


def _page(title: str, content: str, hours: float) -> str:
    clock = f"<p class=visits>Visitors today: {int(hours * 7200) % 9973}</p>"
    feed = "<link rel=alternate type=application/rss+xml title='Harbour news' href=/news>"
    return f"<title>{title}</title>{feed}<header>{clock}</header><main>{content}</main>"


def _shop(hours: float) -> str:
    prices = (0, 24.99), (9, 22.99), (20, 23.49), (31, 19.99), (44, 21.99), (58, 19.99), (66, 17.49)
    products = [
        ("Copper kettle", _step(hours, *prices), "In stock"),
        ("Stoneware teapot", _step(hours, (0, 32), (44, 28)), "In stock"),
        ("Enamel mug", 7.5, _step(hours, (0, "In stock"), (25, "Sold out"), (66, "In stock"))),
        *[("Tea cosy", 12, "In stock")] * (hours > 58),
    ]
    card = "<div class=product><h2>{}</h2><p class=price>€{:.2f}</p><p class=stock>{}</p></div>"
    return _page("The kettle shop", "".join(card.format(*one) for one in products), hours)


def _terms(hours: float) -> str:
    notice, refund = ("24 hours", "in full") if hours < 60 else ("48 hours", "less a fee of €5")
    lines = [
        f"You may cancel a ticket up to {notice} before the crossing, and it is refunded {refund}.",
        f"Bicycles travel {'free of charge' if hours < 22 else 'for €2, except folding ones'}.",
        *["Dogs must stay on the open deck."] * (hours >= 60),
        "The master may cancel a crossing in bad weather.",
    ]
    return _page("Conditions of carriage", "".join(f"<p>{line}</p>" for line in lines), hours)


def _berths(hours: float) -> str:
    """Return a page whose element is renamed at hour 62, which breaks the job that watches it."""
    name = "free" if hours < 62 else "vacant"
    return _page("Berths", f"<p id={name}>Free berths: {14 - int(hours) // 12}</p>", hours)


def _about(hours: float) -> str:
    return "<title>Harbour office</title><p>Open from 8 to 17, Monday to Saturday.</p>"


def _tide(hours: float) -> str:
    return json.dumps({"height_m": round(2.4 + 1.6 * math.sin(int(hours * 450) / 5), 2)})


def _news(hours: float, began: float) -> str:
    items = [
        f"<item><title>{title}</title><link>/about?story={n}</link><description>{text}</description>"
        f"<pubDate>{formatdate(began + 9.5 * n * 3600)}</pubDate></item>"
        for n, (title, text) in enumerate(_STORIES.items())
        if 9.5 * n <= max(0, hours)
    ]
    return f"<rss><channel><title>Harbour news</title>{''.join(items[::-1])}</channel></rss>"


def answer(path: str, began: float, now: float) -> tuple[str, str] | None:
    pages: dict[str, tuple[str, Callable[[float], str]]] = {
        "/shop": ("text/html", _shop),
        "/terms": ("text/html", _terms),
        "/berths": ("text/html", _berths),
        "/about": ("text/html", _about),
        "/tide": ("application/json", _tide),
        "/news": ("application/rss+xml", lambda hours: _news(hours, began)),
    }
    page = pages.get(path.partition("?")[0])
    return page and (page[0], page[1]((now - began) / 3600))

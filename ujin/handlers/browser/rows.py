"""Keeps the rows of a list that recycles them, which holds only those near the viewport.

While a step scrolls, the rows of every tall list are recorded by their position. A list that loses
rows at its top as it gains some at its bottom is later written out with all that it has shown.
"""

import time
from contextlib import suppress
from string import Template
from typing import Any, Self

from ujin.handlers.browser.markup import OUTER_HTML
from ujin.handlers.browser.page import BrowserPage, PageError

#: The most screens that one step pages through. A count, unlike a time, ends each poll alike.
MAX_SCREENS = 300

_DATA_SECS = 3
_ROWS = 'window[Symbol.for("ujin.rows")]'

_INSTALL = Template("""void ($rows ??= (() => {
  const lists = new Map(), byPath = new Map(), outerHTML = $outer_html;
  const page = document.scrollingElement ?? document.documentElement;
  const frame = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
  const parentOf = e => e.parentElement ?? e.parentNode?.host;
  const scrollTo = (scroller, top) => scroller.scrollTo({top, behavior: "instant"});
  const viewEnd = scroller => scroller.scrollTop + scroller.clientHeight;
  const isAtEnd = scroller => viewEnd(scroller) >= scroller.scrollHeight - 2;
  const recycling = () => [...lists.values()].filter(list => list.recycles);
  const pathOf = e => !e ? ""
    : pathOf(parentOf(e)) + "/" + [...e.parentNode.children].indexOf(e) + e.localName;
  const scrollerOf = e => !e || e == document.documentElement ? page
    : e.scrollHeight > e.clientHeight + 2 && /auto|scroll/.test(getComputedStyle(e).overflowY)
      && (e != document.body || page.scrollHeight <= page.clientHeight + 2)
    ? e : scrollerOf(parentOf(e));
  const textOf = e => e.textContent + (e.shadowRoot?.textContent ?? "");
  const keyOf = e => textOf(e).trim() + [e, ...e.querySelectorAll("a, img")].map(
    part => part.getAttribute("href") ?? part.getAttribute("src") ?? "").join("");

  // The rows that a list shows, with their positions in what is scrolled.
  const liveRows = (element, scroller) => {
    const top = scroller == page ? 0 : scroller.getBoundingClientRect().top;
    return [...element.children].map(node => {
      const box = node.getBoundingClientRect(), y = box.top - top + scroller.scrollTop;
      return {node, key: keyOf(node), x: box.left, y, height: box.height, unshifted: y};
    }).filter(row => row.key && row.height && row.y + row.height > 0).sort(inOrder);
  };
  const inOrder = (a, b) => Math.round(a.y - b.y) || a.x - b.x;
  const byUniqueKey = rows => new Map([...Map.groupBy(rows, row => row.key)]
    .filter(([, same]) => same.length == 1).map(([key, [row]]) => [key, row]));

  // A list that leaves no space for the rows it drops moves the others up, and this tells how far.
  const shiftOf = (list, live) => {
    const before = byUniqueKey(list.live), last = list.rows.at(-1);
    const shifts = [...byUniqueKey(live).values()].filter(row => before.has(row.key))
      .map(row => before.get(row.key).y - row.y).sort((a, b) => a - b);
    if (shifts.length > 1) return shifts[shifts.length >> 1];
    const isNextBatch = list.wasAtEnd && before.size > 2 && !shifts.length
      && Math.abs(live[0].y - list.live[0].unshifted) < 1;
    return isNextBatch ? last.y + last.height - live[0].y : list.shift;
  };

  const record = (list, live) => {
    const before = new Map(list.live.map(row => [row.node, row])), last = list.live.at(-1);
    list.shift = last ? shiftOf(list, live) : 0;
    const stayed = new Set();
    for (const row of live) {
      const old = before.get(row.node)?.key == row.key ? before.get(row.node) : null;
      row.y = old && getComputedStyle(row.node).position == "sticky" ? old.y : row.y + list.shift;
      row.html = old?.html ?? outerHTML(row.node);
      if (old) stayed.add(old);
    }
    // What now stands in a row's place, as a row does in its placeholder's, replaces it.
    const isCovered = ({y, height}) =>
      live.some(row => row.y <= y + height / 2 && y + height / 2 < row.y + row.height);
    const gone = list.rows.filter(row => !stayed.has(row) && !isCovered(row));
    const gained = live.filter(row => last && row.y > last.y + 1), {scroller} = list;
    const top = scroller.scrollTop + list.shift;
    list.recycles ||= gained.length > 0 && gone.some(
      row => row.y < top && row.node.localName == gained.at(-1).node.localName);
    list.skipped ||= list.recycles && gained[0]?.y > last.y + 1.5 * last.height;
    Object.assign(list, {live, rows: [...gone, ...live].sort(inOrder), wasAtEnd: false});
    list.height = scroller.scrollHeight;
  };

  const look = (root = document) => {
    observer.observe(root, {subtree: true, childList: true, characterData: true});
    for (const element of root.querySelectorAll("*")) {
      if (element.shadowRoot) look(element.shadowRoot);
      if (element.childElementCount < 3 || element.scrollHeight < 200) continue;
      let list = lists.get(element);
      if (!list) {
        // Some pages make the list itself anew each time.
        const path = pathOf(element);
        list = byPath.get(path)?.element.isConnected ? null : byPath.get(path);
        lists.delete(list?.element);
        lists.set(element, list = Object.assign(list ?? {rows: [], live: [], path}, {element}));
        byPath.set(path, list);
      }
      const text = [...element.children].map(textOf).join() + element.querySelector("a")?.href;
      if (text != list.text || list.recycles) {
        const scroller = scrollerOf(element), live = liveRows(element, scroller);
        if (live.length) record(Object.assign(list, {scroller, text}), live);
      }
    }
  };
  addEventListener("scroll", () => {
    for (const list of lists.values()) if (list.scroller)
      list.wasAtEnd ||= list.live.at(-1).unshifted < viewEnd(list.scroller);
  }, {capture: true});
  let isWatching = false, isDue = false;
  const observer = new MutationObserver(() => {
    if (!isDue) requestAnimationFrame(() => { isDue = false; if (isWatching) look() });
    isDue = true;
  });

  // A box that is mostly empty space below its rows will fill that space when it is scrolled.
  const hasRoomBelow = ({scroller, live, element}) => live.length && scroller != page
    && scroller.textContent.length < 2 * element.textContent.length + 200
    && scroller.scrollHeight - live.at(-1).unshifted - live.at(-1).height > scroller.clientHeight;
  const fillsView = ({scroller, live}) =>
    live.at(-1).unshifted + 2 * live.at(-1).height >= viewEnd(scroller);
  // A list is blank where it has been scrolled to, until its script has drawn the rows there.
  const isBlank = ({scroller, live, element}) => element.parentElement?.scrollHeight
    > scroller.clientHeight + 2 * (live.at(-1).unshifted + live.at(-1).height - live[0].unshifted)
    && element.parentElement.textContent.length < 2 * element.textContent.length
    && live.at(-1).unshifted < scroller.scrollTop;
  const drawn = async (list, isEnough = fillsView) => {
    const wasLast = list.live.at(-1).unshifted;
    for (let frames = 0; frames < 20; frames++) {
      await frame();
      if (frames && (isEnough(list) || list.live.at(-1).unshifted != wasLast)) break;
    }
    look();
  };

  let walk = null;
  return {
    startRound() {
      isWatching = true;
      look();
      for (const list of lists.values()) list.start = list.scroller && {
        rows: list.rows, live: list.live, shift: list.shift, scrollTop: list.scroller.scrollTop};
    },
    // Scrolls one screen of a list whose rows the jump to the end skipped, and says if it did.
    async advance() {
      if (!walk) {
        const all = [...lists.values()].filter(list => list.start && list.element.isConnected);
        for (const list of all.filter(l => hasRoomBelow(l) || l.recycles && l.scroller != page)) {
          scrollTo(list.scroller, 1e9);
          await drawn(list);
        }
        await frame();
        for (const list of all) if (!list.skipped && list.element.isConnected && isBlank(list))
          await drawn(list);
        look();
        const list = all.find(list => list.skipped);
        if (!list) return false;
        walk = {list, end: list.scroller.scrollTop, lastKey: list.live.at(-1).key};
        scrollTo(list.scroller, list.start.scrollTop);
        await drawn(list, () => false);
        // The heights of rows that were never drawn are estimates, so the jump's rows are dropped.
        Object.assign(list, list.start, {start: null});
        look();
        return true;
      }
      const {list, end, lastKey} = walk, {scroller} = list, last = list.live.at(-1);
      const from = scroller.scrollTop, screen = scroller.clientHeight;
      // A jump lands a little short of the end if the rows are taller than their estimate.
      if (list.live.some(row => row.key == lastKey)) walk.stop ??= Math.max(from, end) + 2 * screen;
      if (!isAtEnd(scroller) && from < (walk.stop ?? Infinity)) {
        scrollTo(scroller, Math.max(from + screen * 0.8, last.unshifted - screen * 0.1));
        await drawn(list);
      }
      if (scroller.scrollTop <= from) list.skipped = walk = null;
      return true;
    },
    stop() {
      look();
      isWatching = false;
      walk = null;
      observer.disconnect();
      byPath.clear();
      for (const list of lists.values()) {
        list.skipped = false;
        if (!list.recycles) lists.delete(list.element);
      }
    },
    count: () => recycling().reduce((sum, list) => sum + list.rows.length - list.live.length, 0),
    // A later step may have put other rows in the list, as a filter does. Then none are kept.
    rowsOf(element) {
      const list = lists.get(element);
      if (!list?.recycles || list.scroller.scrollHeight < list.height / 2) return null;
      const keys = new Set(list.rows.map(row => row.key)), live = liveRows(element, list.scroller);
      const known = live.filter(row => keys.has(row.key)).length;
      return known * 2 >= Math.max(live.length, 1) ? list.rows.map(row => row.html) : null;
    },
  };
})())""").substitute(rows=_ROWS, outer_html=OUTER_HTML)


class RowCollector:
    """Records a page's rows for as long as it is entered, which is at most about `seconds`."""

    def __init__(self, page: BrowserPage, seconds: float) -> None:
        self._page, self._end, self._screens = page, time.monotonic() + seconds, 0

    async def __aenter__(self) -> Self:
        await self.start_round()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            await _call(self._page, f"{_ROWS}?.stop()")

    async def start_round(self) -> None:
        """Note where each list stands, before a jump to the end of the page."""
        await _call(self._page, f"{_INSTALL}, {_ROWS}.startRound()")

    async def fetch_skipped(self) -> str | None:
        """Page through the rows that the jump skipped. Return the reason if that was cut short."""
        traffic, started_at = self._page.traffic, time.monotonic()

        async def has_data() -> bool:
            return not traffic.awaits_data

        while await _call(self._page, f"{_ROWS}?.advance()"):
            if traffic.last_activity > started_at:  # the list loads its rows as they are shown
                await self._page.until(has_data, _DATA_SECS)
                await _call(self._page, "new Promise(done => setTimeout(done, 50))")
            self._screens, started_at = self._screens + 1, time.monotonic()
            if self._screens >= MAX_SCREENS:
                return "max_scrolls"
            if started_at >= self._end:
                return "timeout"
        return None


async def count_recycled(page: BrowserPage) -> int:
    """Return how many rows have been recorded that the page no longer holds."""
    return int(await _call(page, f"{_ROWS}?.count()") or 0)


async def _call(page: BrowserPage, expression: str) -> Any:
    # A page that has replaced the built-ins which the script needs must still be scrolled.
    with suppress(PageError):
        return await page.evaluate(expression)
    return None

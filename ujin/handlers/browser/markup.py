"""The JavaScript that writes a page out as HTML, with the parts that `outerHTML` leaves out.

`ujin/extract/embedded.py` reads the result. A page with no such part is just its `outerHTML`.
"""

from string import Template

from ujin.extract.embedded import COLLECTED_ROWS, FRAME_BASE, FRAME_DOCUMENT

# Gives the document of a frame that is the page's own content, and no advert, error or tracker.
_FRAME_CONTENT = """(frame => {
  const inner = frame.contentDocument, view = inner?.defaultView;
  if (!inner?.body || !view || frame.clientWidth < 2 || frame.clientHeight < 2) return null;
  const names = ["id", "name", "title", "aria-label", "class"].map(n => frame.getAttribute(n));
  if (/(^|[^a-z])(ads?|advert|advertisement)([^a-z]|$)/i.test(names.join(" "))) return null;
  return view.performance.getEntriesByType("navigation")[0]?.responseStatus >= 400 ? null : inner;
})"""

# Gives the HTML of an element. `rowsOf` gives the rows that were collected for a list, if any.
OUTER_HTML = Template("""((top, rowsOf = () => null) => {
  // A copy in a document that has no window runs none of the page's code.
  const inert = document.createElement("template").content.ownerDocument;
  const frameOf = e => ["iframe", "frame"].includes(e.localName) ? $frame_content(e) : null;
  const holders = new Set();
  const find = root => {
    for (const e of [root, ...root.querySelectorAll("*")])
      if (e.shadowRoot || frameOf(e) || rowsOf(e))
        for (let up = e; up && !holders.has(up); up = up.parentNode) holders.add(up);
    return root;
  };
  const write = node => {
    if (node.nodeType != Node.ELEMENT_NODE) {
      const box = inert.createElement("div");
      box.append(inert.importNode(node));
      return box.innerHTML;
    }
    if (!holders.has(node)) return node.outerHTML;
    const copy = inert.importNode(node), inner = frameOf(node), rows = rowsOf(node);
    if (inner) {
      copy.setAttribute("$document", write(find(inner.documentElement)));
      copy.setAttribute("$base", inner.baseURI);
      copy.textContent = node.textContent;
      return copy.outerHTML;
    }
    if (rows) copy.setAttribute("$collected", "");
    const parts = (rows ?? [...node.childNodes]).map(p => typeof p == "string" ? p : write(p));
    if (node.shadowRoot) {
      // Every instance of a component repeats its styles, which would swell the page.
      const shown = [...find(node.shadowRoot).childNodes].filter(n => n.localName != "style");
      parts.push('<template shadowrootmode="open">', shown.map(write).join(""), "</template>");
    }
    const empty = copy.outerHTML, end = empty.lastIndexOf("</");
    return empty.slice(0, end) + parts.join("") + empty.slice(end);
  };
  return write(find(top));
})""").substitute(
    frame_content=_FRAME_CONTENT, document=FRAME_DOCUMENT, base=FRAME_BASE, collected=COLLECTED_ROWS
)
CONTENT = f"""(document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "")
  + (document.documentElement
    ? {OUTER_HTML}(document.documentElement, window[Symbol.for("ujin.rows")]?.rowsOf) : "")"""

"""Reduces highlighted code to a plain `<pre><code class="language-…">`, with no line numbers."""

import re
from itertools import islice, pairwise

from lxml import etree

from ujin.extract.nodes import Element, detach, printable
from ujin.extract.text import text_of

_GUTTER = re.compile(
    r"line[-_]?(?:no|num)|gutter|(?:blob|ln|crayon)-num|(?:^|\s)(?:ln|lnt|lnr)(?:\s|$)",
    re.IGNORECASE,
)
_UNSELECTABLE = re.compile(r"user-select\s*:\s*none")
_NUMBERS = re.compile(r"[\d\s.:|]*")
_LINE_TAGS = frozenset(["div", "li", "p", "tr"])
_LINE_CLASS = re.compile(r"(?:^|[\s_-])line(?:\s|$)")
_LANGUAGE_CLASS = re.compile(
    r"(?:^|\s)(?:language-|(?:mw-)?highlight-(?:source-|lang-)?|brush: ?|src-)([^\s;]+)"
)
# Here the language is the class that follows the highlighter's own, or has a vaguer prefix.
_INNER_LANGUAGE_CLASS = re.compile(
    r"(?:^|\s)lang-([\w+#.-]+)|^(?:sourceCode|hljs|highlight|syntaxhighlighter) +([a-z+#\d]+) *$"
)
_LANGUAGE = re.compile(r"[\w+#.-]{1,30}")
_NO_LANGUAGE = frozenset(
    """default none nohighlight plaintext plain undefined rouge wrapper container block box
    notranslate highlight code""".split()  # noqa: SIM905
)


def simplify_code(container: Element) -> None:
    for table in list(container.iterdescendants("table")):
        if cells := _code_cells(table):
            language = _language(cells[0], table)
            _make_block(table, "\n".join(map(_code_text, cells)), language)
        elif table.find(".//pre") is not None and table.find(".//th") is None:
            # A Markdown cell has no lines, and a table with no headings is only there for layout.
            for part in list(table.iter("table", "tbody", "tr", "td")):
                part.tag = "div"
    for block in container.xpath(".//pre[not(ancestor::pre)]"):
        for neighbour in () if _is_gutter(block) else (block.getprevious(), block.getnext()):
            if neighbour is not None and _is_gutter(neighbour):
                detach(neighbour)
        language = _language(block, block)
        _make_block(block, _code_text(block), language)
    for signature in list(filter(_is_signature, container.iterdescendants("dt"))):
        _make_signature(signature)


def _code_cells(table: Element) -> list[Element]:
    """Return the cells with the code, if a table is code beside its line numbers."""
    rows = [row.findall("td") for row in table.xpath("tr | tbody/tr")]
    if not rows or any(len(cells) != 2 for cells in rows):
        return []
    gutters, cells = zip(*rows, strict=True)
    if not all(_NUMBERS.fullmatch(text_of(gutter)) for gutter in gutters):
        return []
    numbers = [int(n) for gutter in gutters for n in re.findall(r"\d{1,9}", text_of(gutter))]
    is_in_order = bool(numbers) and all(b == a + 1 for a, b in pairwise(numbers))
    is_one_block = len(rows) == 1 and bool(cells[0].xpath(".//pre | .//code"))
    is_named = _GUTTER.search(gutters[0].get("class", "")) is not None
    is_named &= bool(re.search(r"code\b|line.content", cells[0].get("class", "")) or is_one_block)
    is_in_block = next(table.iterancestors("pre"), None) is not None
    return list(cells) if is_named or is_in_block or (is_one_block and is_in_order) else []


def _is_gutter(element: Element) -> bool:
    """Return whether an element holds only line numbers, or the place for them."""
    classes = element.get("class", "")
    if element.tag in ("code", "li") or _LINE_CLASS.search(classes):
        return False  # its class says only that it is numbered
    is_named = _GUTTER.search(classes) or _UNSELECTABLE.search(element.get("style", ""))
    return bool(is_named) and _NUMBERS.fullmatch("".join(element.itertext())) is not None


def _code_text(block: Element) -> str:
    """Return code with its indentation, whether its lines are text or elements."""
    block = next(block.iter("pre"), block)
    has_breaks = "\n" in "".join(block.itertext()).strip() or block.find(".//br") is not None
    lines = {e for e in block.iterdescendants("*") if _is_line(e, has_breaks)}
    parts, gutter = ["\n"], None
    starts: dict[Element, int] = {}
    walker = etree.iterwalk(block, events=("start", "end"))
    for event, node in walker:
        is_at_start = parts[-1].endswith("\n")
        if event == "start" and is_at_start and node is not block and _is_gutter(node):
            walker.skip_subtree()
            gutter = node
            continue
        if node in lines and node is not gutter:
            if not is_at_start or starts.get(node) == len(parts):  # the latter is a blank line
                parts.append("\n")
            starts[node] = len(parts)
        if event == "start":
            text = "\n" if node.tag == "br" else node.text
            is_between_lines = len(node) > 0 and node[0] in lines
        else:
            text, is_between_lines = None if node is block else node.tail, node in lines
        if text and (text.strip() or not is_between_lines):
            parts.append(text)
    return "".join(parts).replace("\xa0", " ").replace("\r", "").strip("\n")


def _is_line(element: Element, has_breaks: bool) -> bool:
    is_named = not has_breaks and _LINE_CLASS.search(element.get("class", "")) is not None
    return element.tag in _LINE_TAGS or is_named


def _language(code: Element, block: Element) -> str:
    """Return the language that a block of code is marked with, within it or on its wrappers."""
    inner = [*islice(code.iter("code", "pre"), 3), block]
    wrappers = []
    for wrapper in islice(block.iterancestors(), 4):
        if wrapper.tag not in ("div", "figure", "pre", "code") or len(wrapper) > 4:
            break
        wrappers.append(wrapper)
    for element in (*inner, *wrappers):
        classes = element.get("class", "")
        names = [element.get(f"data-{name}") for name in ("lang", "language", "tagsearch-lang")]
        names += _LANGUAGE_CLASS.findall(classes)
        is_highlighter = element.tag != "div" or "highlighter " in classes
        if is_highlighter and (match := _INNER_LANGUAGE_CLASS.search(classes)):
            names += match.groups()
        for name in names:
            if name and _LANGUAGE.fullmatch(name) and name.lower() not in _NO_LANGUAGE:
                return name.lower()
    return ""


def _make_block(element: Element, text: str, language: str) -> None:
    element.clear(keep_tail=True)
    element.tag = "pre"
    code = etree.SubElement(element, "code", {"class": f"language-{language}"} if language else {})
    code.text = printable(text)


def _is_signature(term: Element) -> bool:
    parts = (part.get("class", "") for part in term.iterchildren("*"))
    return "sig" in term.get("class", "").split() or any("descname" in part for part in parts)


def _make_signature(term: Element) -> None:
    """Make one piece of code of a signature, in which Sphinx gives each part a style of its own."""
    for link in term.xpath(".//a[.//*[contains(@class, 'viewcode-link')]]"):
        detach(link)
    text = " ".join(text_of(term).split())
    term.clear(keep_tail=True)
    etree.SubElement(term, "code").text = printable(text)

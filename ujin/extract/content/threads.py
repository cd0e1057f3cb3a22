"""Chooses the lines of a forum's thread: what each post says, and who wrote it when."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ujin.extract.content.parts import lies_in, lineage, parts_of, size, unlinked, without
from ujin.extract.content.roles import names_of, roles_of
from ujin.extract.layout import COOKIES, SIDEBAR, Block, named_part
from ujin.extract.tree import Element

Parts = dict[Element, list[Block]]

#: A line with this many bytes outside links is a sentence, and not a member's rank or a button.
_SENTENCE = 50
_MOST_RUNS = 5
_INLINE = frozenset(["p", "li", "span", "a"])


def thread_blocks(blocks: list[Block]) -> list[Block]:
    """Return the lines of the posts, or none if the page has no run of posts."""
    everything = parts_of(blocks)
    around = (lines for part, lines in everything.items() if _is_no_post(part, lines, blocks))
    parts = parts_of(without(blocks, (line for lines in around for line in lines)))
    for bodies in _runs(parts)[:_MOST_RUNS]:
        headers = list(_headers(bodies, everything))
        if len(headers) >= len(bodies) / 2:
            break
    else:
        return []
    said = [line for body in bodies for line in parts[body]]
    wanted = set(map(id, [*headers, *without(said, _echoes(said))]))
    first = next(n for n, block in enumerate(blocks) if id(block) in wanted)
    return _opening(blocks[:first]) + [block for block in blocks if id(block) in wanted]


def _opening(blocks: list[Block]) -> list[Block]:
    """Return the text between the title and the replies. A first post often has its own markup."""
    title = max((n for n, block in enumerate(blocks) if lies_in(block, "h1")), default=len(blocks))
    lines = [block for block in blocks[title + 1 :] if block.is_core and not block.is_link]
    sentences = [n for n, line in enumerate(lines) if _is_sentence(line)]
    return lines[sentences[0] : sentences[-1] + 1] if sentences else []


def _echoes(lines: list[Block]) -> Iterator[Block]:
    """Yield the lines that only quote the thread, and the links with which each quote unfolds."""
    counts = Counter(line.text for line in lines)
    own = {line.text for line in lines if not lies_in(line, "blockquote")}
    for line in lines:
        is_repeated = line.text in own or (line.is_link and counts[line.text] > 1)
        if is_repeated and lies_in(line, "blockquote"):
            yield line


def _is_no_post(part: Element, lines: list[Block], blocks: list[Block]) -> bool:
    is_named = "signature" in roles_of(part) or named_part(names_of(part)) == COOKIES
    return is_named and len(lines) < len(blocks) / 2


def _is_sentence(block: Block) -> bool:
    return block.unlinked >= _SENTENCE and block.furniture in (None, SIDEBAR)


def _runs(parts: Parts) -> list[list[Element]]:
    """Return the runs of like elements that hold much of what is said. The purest comes first."""
    said = {part: unlinked(filter(_is_sentence, lines)) for part, lines in parts.items()}
    alike = defaultdict(list)
    for part in parts:
        for name in () if part.tag in _INLINE else part.get("class", "").split():
            alike[part.tag, name].append(part)
    scores, least = {}, 0.4 * max(said.values(), default=0)
    for members in alike.values():
        group = set(members)
        run = tuple(part for part in members if group.isdisjoint(part.iterancestors()))
        amounts = [said[part] for part in run if said[part]]
        if len(amounts) > 1 and (amount := sum(amounts)) >= least:
            scores[run] = amount * (amount / sum(size(parts[part]) for part in run)) ** 2
    return [list(run) for run in sorted(scores, key=scores.__getitem__, reverse=True)]


def _headers(bodies: list[Element], parts: Parts) -> Iterator[Block]:
    """Yield the line that names each post's author, and the line with its date."""
    shared = Counter(element for body in bodies for element in lineage(body))
    for body in bodies:
        post = [element for element in lineage(body) if shared[element] == 1][-1]
        lines = [line for line in without(parts[post], parts[body]) if 1 < line.size < 80]
        for role in ("author", "date"):
            yield from [line for line in lines if _has_role(line, role, shared)][:1]


def _has_role(line: Block, role: str, shared: Counter[Element]) -> bool:
    own = (element for element in lineage(line.element)[:4] if element not in shared)
    return any(role in roles_of(e) or (role == "date" and e.tag == "time") for e in own)

"""What programs and people rely on: the public names, and the manual."""

import re
from typing import get_args

from tests import reference, surface
from tests.support import ROOT
from ujin.scrape.query import Mode

README = (ROOT / "README.md").read_text()


def test_no_public_name_goes_and_none_comes_unnoticed():
    pinned, found = set(surface.PINS.read_text().splitlines()), surface.surface()
    assert pinned - found == set(), "programs rely on these"
    assert found - pinned == set(), "if these are meant to stay for good: make reference"


def test_the_pinned_python_names_are_those_that_the_manual_shows():
    paths = {line.split()[1] for line in surface.python()}
    assert {path for path in paths if re.split(r"[:.]", path)[-1] not in surface.SHOWN} == {
        f"ujin.extract:extract_{mode}" for mode in get_args(Mode)
    } - {"ujin.extract:extract_article", "ujin.extract:extract_combined"} | {"ujin:__version__"}
    shown = set(re.findall(r"(?<![\w/.-])ujin(?:\.\w+)+", surface.CODE))
    for module, names in re.findall(r"from (ujin[\w.]*) import (.+)", surface.CODE):
        shown |= {f"{module}.{name}" for name in names.split(", ")}
    pinned = {path.replace(":", ".") for path in paths} | {path.split(":")[0] for path in paths}
    spiders = {line.split()[1] for line in surface.surface() if line.startswith("spider ")}
    # These are a placeholder, the group of entry points, and a module of Scrapy settings.
    assert shown - pinned - spiders == {"ujin.KIND", "ujin.plugins", "ujin.settings"}


def test_the_reference_is_that_of_the_models():
    assert reference.PAGE.read_text() == reference.reference(), "run: make reference"


def test_each_link_of_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    pages, dead = [ROOT / "README.md", *ROOT.glob("docs/*.md")], []
    for page in pages:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                dead.append(f"{page.name}: {path}#{anchor}")
    assert dead == []
    assert [page.name for page in pages[1:] if f"(docs/{page.name})" not in README] == []

"""The `markdown` mode's code, lists and escapes."""

from html import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from ujin.extract import extract_markdown
from ujin.extract.text import html_to_text

LINES = ["for pot in pots:", "    water(pot, *cans)", "", "10"]
CODE = "\n".join(LINES)


def each(template, between=""):
    return between.join(template.format(n=n, line=line) for n, line in enumerate(LINES, 1))


NUMBERS = each("{n}", "\n")
HIGHLIGHTED = {
    **{
        f"Pygments {style}": "<div class='highlight-python notranslate'>"
        + highlight(CODE, PythonLexer(), HtmlFormatter(linenos=style))
        for style in ("table", "inline", False)
    },
    "Rouge": "<figure class=highlight><pre><code class=language-python><table class=rouge-table>"
    f"<tbody><tr><td class='gutter gl'><pre class=lineno>{NUMBERS}\n</pre></td>"
    f"<td class=code><pre>{CODE}\n</pre></td></tr></tbody></table></code></pre></figure>",
    "Chroma table": "<table class=lntable><tr><td class=lntd>\n<pre class=chroma><code>"
    + each("<span class=lnt>{n}\n</span>")
    + "</code></pre></td>\n<td class=lntd>\n<pre class=chroma><code data-lang=python>"
    + each("<span class=line><span class=cl>{line}\n</span></span>"),
    "Chroma inline": "<pre><code class=language-python>"
    + each("<span class=line><span class=ln>{n}</span><span class=cl>{line}\n</span></span>"),
    "Chroma without classes": "<pre><code class=language-python>"
    + each("<span><span style='user-select:none'>{n}</span><span>{line}\n</span></span>"),
    "Hexo": "<figure class='highlight python'><table><tr><td class=gutter><pre>"
    + each("<span class=line>{n}</span><br>")
    + "</pre></td><td class=code><pre>"
    + each("<span class=line>{line}</span><br>"),
    "SyntaxHighlighter": "<div class='syntaxhighlighter  python'><table><tr><td class=gutter>"
    + each("<div class='line number{n}'>{n}</div>")
    + "</td><td class=code><div class=container>"
    + each("<div class='line number{n}'><code>{line}</code></div>", "\n").replace("  ", "\xa0\xa0"),
    "Gist": "<table data-tagsearch-lang=Python>"
    + each(
        "<tr>\n<td class=blob-num data-line-number={n}></td>\n<td class=blob-code>{line}</td></tr>"
    ),
    "highlight.js": "<pre><code class='hljs python'><table class=hljs-ln>"
    + each("<tr><td class=hljs-ln-numbers><div></div></td><td class=hljs-ln-code>{line}</td></tr>"),
    "Prettify": "<pre class='prettyprint lang-python linenums'><ol class=linenums>"
    + each("<li class=L{n}><span>{line}</span></li>"),
    "Prism": f"<pre class='line-numbers language-python'><code>{CODE}"
    "<span class=line-numbers-rows><span></span></span></code></pre>",
    "VitePress": "<div class='language-python line-numbers-mode'><span class=lang>python</span>"
    + f"<pre><code>{each('<span class=line>{line}</span>', chr(10))}</code></pre>"
    + f"<div class=line-numbers-wrapper>{each('<span>{n}</span><br>')}</div></div>",
    "Expressive Code": "<pre data-language=python><code>"
    + each(
        "<div class=ec-line><div class=gutter><div class=ln>{n}</div></div>"
        "<div class=code>{line}</div></div>"
    ),
    "lines as styled spans": "<pre class='brush: python'>"
    + each("<span class=code-line><span class=line-number>{n}</span>{line}</span>"),
    "no classes": f"<table><tr><td><pre>{NUMBERS}</pre><td><pre data-lang=python>{CODE}</pre>",
}


@pytest.mark.parametrize("name", HIGHLIGHTED)
def test_code_keeps_its_lines_and_language_and_loses_its_numbers(name):
    assert (
        extract_markdown(HIGHLIGHTED[name]).removeprefix("python\n\n") == f"```python\n{CODE}\n```"
    )


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<body class=language-en><div class=lang-en><pre>1\n2</pre>", "```\n1\n2\n```"),
        ("<div class=highlight-default><pre><code class='language-a`b'>x", "```\nx\n```"),
        ("<pre class=line-numbers>42</pre><p>So.", "```\n42\n```\n\nSo."),
        ("<table><tr><td>Run<td><pre>a\n  b</pre></table>", "Run\n\n```\na\n  b\n```"),
    ],
)
def test_what_is_no_language_and_no_line_number(markup, expected):
    assert extract_markdown(markup) == expected


def test_a_numbered_table_of_commands_stays_a_table():
    rows = "<tr><td class=row-num>1<td><code>ls</code><tr><td class=row-num>2<td><code>cd</code>"
    assert "| 2 | `cd` |" in extract_markdown(f"<table>{rows}</table>")


def test_a_signature_is_one_piece_of_code():
    page = """<dl><dt class="sig sig-object py"><span class="sig-prename">json.</span><span
    class="sig-name descname">load</span>(<em class="sig-param">fp</em>, <em><span>*</span></em>,
    <em>cls<span>=</span>None</em>, <em>**kw</em>)<a href="/src"><span class="viewcode-link"
    >[source]</span></a><a class="headerlink" href="#json.load">¶</a></dt><dd>Reads.</dd></dl>"""
    assert extract_markdown(page) == "`json.load(fp, *, cls=None, **kw)`\n\nReads."


def word_item(level, marker, text):
    return (
        f"<p class=MsoListParagraph style='mso-list:l0 level{level} lfo1'><![if !supportLists]>"
        f"<span style='mso-list:Ignore'>{marker}<span>&nbsp; </span></span><![endif]>{text}</p>\n"
    )


@pytest.mark.parametrize(
    "markup",
    [
        "<ol><li>a</li><ul><li>b</li><ul><li>c</li></ul></ul><li>d</li></ol>",
        "<ol><li>a</li><li style='list-style:none'><ul><li>b<li><ul><li>c</ul></ul></li><li>d</ol>",
        "<ol><li data-list=ordered>a<li data-list=bullet class=ql-indent-1>b"
        "<li data-list=bullet class=ql-indent-2>c<li data-list=ordered>d</ol>",
        "<ol class=lst-kix_x-0><li>a</ol><ul class='c1 lst-kix_x-1 start'><li>b</ul>"
        "<ul class=lst-kix_x-2><li>c</ul><ol class=lst-kix_x-0 start=2><li>d</ol>",
        "<ol><li aria-level=1>a</li><ul><li aria-level=2>b</li><ul><li aria-level=3>c</ul></ul>"
        "<li aria-level=1>d</ol>",
        "".join(map(word_item, (1, 2, 3, 1), ("1.", "o", "§", "2."), "abcd")),
    ],
)
def test_a_nested_list_as_editors_write_it(markup):
    proper = "<ol><li>a<ul><li>b<ul><li>c</li></ul></li></ul></li><li>d</li></ol>"
    assert MarkdownIt().render(extract_markdown(markup)).replace("\n", "") == proper


PIECES = [
    *"*_`<>[]()\\&;#!~|-+.:= a1",
    "**",
    "~~",
    "<b>",
    "</b>",
    "&amp;",
    "](/x)",
    "<!--",
    "a@b.c",
]


@given(
    st.lists(st.sampled_from(PIECES), max_size=8).map("".join),
    st.lists(st.sampled_from(PIECES), max_size=4).map("".join),
    st.sampled_from(
        [
            "<p>{}{}</p>",
            "<p>{}<span>{}</span></p>",
            "<h2>x {}{}</h2>",
            "<ul><li>x {}{}</ul>",
            "<p>{}<a href='https://x.test/'>x{}</a></p>",
            "<table><tr><th>h<tr><td>{}{}</table>",
        ]
    ),
)
def test_text_reads_the_same_once_the_markdown_is_shown(first, second, template):
    page = template.format(escape(first), escape(second))
    shown = MarkdownIt().enable(["table", "strikethrough"]).render(extract_markdown(page))
    assert html_to_text(shown) == html_to_text(page)


def test_harmless_signs_and_code_are_not_escaped():
    text = "2 * 3 < 7 & snake_case [1] in C:\\Temp, ~5"
    page = (
        f"<p>{escape(text)} <code>*a* &lt;b></code> <a href='https://x.test/_a'>https://x.test/_a"
    )
    assert extract_markdown(page) == f"{text} `*a* <b>` <https://x.test/_a>"

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import DATA
from ujin.extract.challenge import find_challenge
from ujin.extract.decode import decode, sniff
from ujin.extract.text import visible_lines
from ujin.extract.tree import parse_html


def lines(markup):
    return visible_lines(parse_html(markup))


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<h1>A</h1><p>b <b>c</b>d\n  e</p>", ["A", "b cd e"]),
        ("<title>t</title><p>a<script>x</script>b<style>y</style><!-- z -->c", ["abc"]),
        ("<p hidden>x</p>a<i style='color:red; DISPLAY: none'>x</i>b", ["ab"]),
        ("<noscript>x</noscript><template><p>x</p></template><p>a", ["a"]),
        ("<div hidden='until-found'>a</div><span aria-hidden='true'>b</span>", ["a", "b"]),
        ("<body style='display:none'><p>a</p></body>", ["a"]),
        ("<table><tr><th>a<td>b<tr><td>c</table>", ["a b", "c"]),
        ("a<br>b<pre>c\nd</pre>e\nf", ["a", "b", "c", "d", "e f"]),
        ("<p>a&nbsp;&amp;\0 b</p>", ["a & b"]),
        ("<html><body><p>a</p></body></html><p>after the end</p>", ["a", "after the end"]),
        ("<div>" * 1000 + "deep", ["deep"]),
        ("<p>Cafe\u0301", ["Caf\xe9"]),
        ("", []),
        ("<!-- nothing -->", []),
    ],
)
def test_visible_text(markup, expected):
    assert lines(markup) == expected


@given(
    st.lists(
        st.sampled_from(
            [
                "<p>",
                "</p>",
                "<pre>",
                "<b hidden>",
                "</b>",
                "<!--",
                "-->",
                "<td>",
                "a",
                " ",
                "\n",
                "<?x?>",
            ]
        )
    )
)
def test_lines_are_never_blank_or_padded(parts):
    assert all(line and line == " ".join(line.split()) for line in lines("".join(parts)))


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ("Café crème".encode(), "text/html"),
        ("Café crème".encode("cp1252"), "text/html"),
        ("Café crème".encode("latin-1"), "text/html; charset=ISO-8859-1"),
        ("Café crème".encode("utf-8-sig"), "text/html; charset=ISO-8859-1"),
        ("Café crème".encode("utf-16"), "text/html; charset=utf-8"),
        ("Café crème".encode(), "text/html; charset=nonsense"),
    ],
)
def test_decoding(body, content_type):
    assert decode(body, content_type) == "Café crème"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("text", ["£12.50", "naïve", "5 µm", "It’s 5 €", "Größe", "São João"])
def test_undeclared_western_text_is_not_taken_for_another_script(text, encoding):
    assert decode(f"<p>{text}</p>".encode(encoding), "text/html") == f"<p>{text}</p>"


def test_a_charset_is_read_from_a_meta_tag_or_guessed():
    assert "台所用品の店" in decode((DATA / "meta-charset-sjis.html").read_bytes(), "text/html")
    text = "Магазин открыт с понедельника по пятницу, с девяти утра до шести вечера."
    assert decode(text.encode("cp1251")) == text


@pytest.mark.parametrize(
    ("body", "content_type", "expected"),
    [
        (b"<!DOCTYPE html><p>a", "text/plain", "html"),
        (b"<?xml version='1.0'?><html>", "application/xml", "html"),
        (b"<?xml version='1.0'?><a/>", "", "xml"),
        (b"%PDF-1.4", "text/html", "pdf"),
        (b"{}", "application/problem+json", "json"),
        (b"\x89PNG\0", "", "binary"),
        ("plain".encode("utf-16"), "", "text"),
        (b"a <b> c", "text/plain", "text"),
    ],
)
def test_sniffing(body, content_type, expected):
    assert sniff(body, content_type) == expected


def test_a_challenge_is_told_from_pages_that_mention_one():
    challenge = (DATA / "challenge-200.after.html").read_bytes()
    assert find_challenge(challenge) == "Cloudflare"
    assert find_challenge(challenge.replace(b"<main>", b"<main>" + b"How it works. " * 200)) is None
    tracked = b"<html><p>Hi</p><script src='/cdn-cgi/challenge-platform/scripts/jsd/main.js'>"
    assert find_challenge(tracked) is None


@pytest.mark.parametrize(
    "middle", ["<main>a</main><p>b", "<x-app>a</x-app> <div>b", "a<p>" + "<div>" * 3000 + "b"]
)
def test_no_text_is_lost_to_a_missing_body_tag_or_to_depth(middle):
    assert visible_lines(parse_html(f"<!doctype html><title>T</title>{middle}")) == ["a", "b"]

"""Pages that need a browser, for the tests and the benchmark."""

from urllib.parse import parse_qs

from tests.support import Reply, headlines

_ADD = """let page = 0, busy = false;
async function more() {
  if (busy) return;
  busy = true;
  const rows = await (await fetch("/rows?" + page++)).json();
  list.insertAdjacentHTML("beforeend", rows.map(n => `<li><a href=/item/${n}>Item ${n}</a>`).join(""));
  busy = false;
  return rows.length;
}"""
LOAD_MORE = f"""<ul id=list></ul><button id=b>More</button><script>{_ADD}
b.onclick = async () => {{ b.disabled = true; await more(); b.disabled = false; if (page == 10) b.remove(); }};
more();</script>"""
INFINITE = f"""<style>li {{height: 40px}}</style><ul id=list></ul><p id=end>.</p><script>{_ADD}
new IntersectionObserver(seen => seen.at(-1).isIntersecting && more()).observe(end);</script>"""
LOGIN = """<form method=post action=/login><input name=user value=old><input name=pw type=password>
<button>Go</button></form>"""


def shell(content=None, delay_ms=0):
    """A page whose content only its script writes."""
    fill = f"app.innerHTML = {(content or headlines(*range(6)))!r}"
    return f"<div id=app></div><script>setTimeout(() => {{{fill}}}, {delay_ms})</script>"


def add_rows(site, pages=10, size=50):
    for page in range(pages + 5):
        rows = range(page * size, (page + 1) * size) if page < pages else ()
        site[f"/rows?{page}"] = Reply(list(rows), delay=0.02)


def add_login(site):
    """`/` is the form, until the session cookie is sent."""

    def home(hit):
        is_in = "session=s3cret" in (hit.headers["Cookie"] or "")
        return "<main><a href=/orders>Orders</a></main>" if is_in else Reply(LOGIN, status=401)

    def login(hit):
        if parse_qs(hit.body.decode()) != {"user": ["zoë"], "pw": ["hunter2!"]}:
            return Reply(LOGIN, status=403)
        return Reply(
            status=303, headers={"Location": "/", "Set-Cookie": "session=s3cret; HttpOnly"}
        )

    site["/"], site["/login"] = home, login
    return [
        {"action": "fill", "selector": "[name=user]", "value": "zoë", "timeout_ms": 100},
        {
            "action": "fill",
            "selector": "//input[@name='pw']",
            "value": "hunter2!",
            "timeout_ms": 100,
        },
        {"action": "press", "selector": "[name=pw]", "key": "Enter", "timeout_ms": 100},
    ]

import pytest

from tests.support import Reply, outcomes, watch
from ujin.adapt.schedule import Schedule
from ujin.errors import ConfigError
from ujin.jobs.model import Job
from ujin.poll.http import HttpPollable
from ujin.poll.list import ListPollable
from ujin.poll.site import SitePollable


def echo(hit):
    return Reply(f"<p>{hit.method} {hit.body.decode()}</p>", headers={"ETag": '"same"'})


@pytest.mark.parametrize(
    ("keys", "sent"),
    [
        ({"form": {"q": "é &", "n": [1, 2]}}, ("POST", b"q=%C3%A9+%26&n=1&n=2", "urlencoded")),
        ({"method": "put", "body": '{"a": 1}'}, ("PUT", b'{"a": 1}', "json")),
        ({"body": "a", "headers": {"content-type": "text/plain"}}, ("POST", b"a", "plain")),
    ],
)
async def test_what_is_sent_is_never_conditional(site, keys, sent):
    assert outcomes(await watch(site, HttpPollable(site(), **keys), echo, echo))[1] == "unchanged"
    hit = site.got("/")[-1]
    assert (hit.method, hit.body) == sent[:2]
    assert hit.headers["Content-Type"].endswith(sent[2])
    assert "If-None-Match" not in hit.headers


async def test_a_form_follows_redirects_within_its_origin(site, other):
    site["/to"] = other["/to"] = echo
    moves = [Reply(status=status, headers={"Location": "/to"}) for status in (301, 303, 307)]
    away = Reply(status=307, headers={"Location": other("/to")})
    *followed, refused = await watch(site, SitePollable(site(), form={"a": 1}), *moves, away)
    assert [result.payload["text"] for result in followed] == ["POST a=1", "GET", "POST a=1"]
    assert "another origin" in refused.error
    assert not other.hits


async def test_a_list_posts_only_for_its_first_page(site):
    site["/2"] = '<li><a href="/b">Second</a></li>'
    pagination = {"next_selector": ".next", "max_pages": 2}
    source = ListPollable(site(), form={"q": "x"}, item_selector="li", pagination=pagination)
    [result] = await watch(site, source, '<li><a href="/a">First</a></li><a class=next href=/2>')
    assert len(result.payload) == 2
    assert [site.got(path)[0].method for path in ("/", "/2")] == ["POST", "GET"]


def test_a_form_is_part_of_the_target_but_its_password_is_not():
    def job(**keys):
        return Job.of(SitePollable("http://a.test/", **keys), Schedule())

    first, rotated, other = (job(form={"q": q, "password": p}) for q, p in ("a1", "a2", "b1"))
    assert first.claim.origin == rotated.claim.origin != other.claim.origin
    assert job().claim.origin == job(method="GET").claim.origin != first.claim.origin
    assert "password" not in str(first.reader())
    for keys in ({"render": True}, {"body": "a"}, {"actions": [{"action": "scroll"}]}):
        with pytest.raises(ConfigError):
            job(form={"q": "a"}, **keys)

"""Named destinations, and what callers may do with Apprise."""

import pytest
from apprise import Apprise

from tests.integration.test_alerts import apprise
from tests.integration.test_dashboard import Visitor
from tests.support import Reply, job, part, sweep, ujin, until, write, write_targets
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.handlers.callers import CallerRules
from ujin.registry import SINKS, BuildContext
from ujin.web.ui.destination_form import DestinationForm

PAGE = "/ui/destinations"


def as_a_caller(url, **options):
    rules = CallerRules(Options(**options), None, look_up=False)
    return SINKS.build("notify", {"urls": url}, BuildContext(), rules)


@pytest.mark.parametrize(
    ("url", "refusal"),
    [
        ("json://10.1.2.3/", "a private address"),
        ("ntfy://127.0.0.1:8000/topic", "a loopback address"),
        ("mailto://me:pw@example.com?smtp=192.168.1.1", "a private address"),
        ("syslog://user", "may not use Syslog"),
        ("rsyslog://example.com", "may not use Remote Syslog"),
        ("discord://1234/abcd?template=message.json", "may not use 'template'"),
        ("discord://1234/abcd?%54emplate=message.json", "may not use 'template'"),
        ("mailto://me:pw@example.com?pgppub=key.asc", "may not use 'pgppub'"),
    ],
)
def test_a_caller_gets_only_network_services_at_public_hosts(url, refusal):
    with pytest.raises(ConfigError, match=refusal):
        as_a_caller(url)


@pytest.mark.parametrize(
    "url", ["ntfy://my-topic", "tgram://123456789:abc/42", "mailtos://me:pw@example.com"]
)
def test_a_caller_needs_no_permission_for_the_usual_services(url):
    assert as_a_caller(url)[1].config.urls == (url,)


def test_the_form_writes_urls_that_apprise_reads_as_they_were_meant():
    def service(**fields):
        return Apprise.instantiate(DestinationForm(**fields).config()["urls"][0])

    password = "p&ss/w@rd +%41#?"
    mail = service(service="mail", mailbox="a+b@example.com", server="smtp.test", password=password)
    assert (mail.smtp_host, mail.port, mail.secure_mode) == ("smtp.test", 587, "starttls")
    assert (mail.user, mail.password) == ("a+b@example.com", password)
    assert [address for _, address in mail.targets] == ["a+b@example.com"]
    hosted, own = service(topic="my-topic"), service(topic="https://push.test:8443/news")
    assert (hosted.mode, hosted.topics) == ("cloud", ["my-topic"])
    assert (own.host, own.port, own.secure, own.topics) == ("push.test", 8443, True, ["news"])


def test_each_connection_of_a_caller_s_message_is_guarded(site, other, serve):
    site["/ok"], other["*"] = "ok", "ok"
    site["/moved"] = Reply(status=307, headers={"Location": other("/")})
    visitor = Visitor(serve("jobs-serve", UJIN_TRUSTED_HOSTS="127.0.0.1"))

    def outcome(path, status):
        form = {"do": "test", "service": "url", "url": apprise(site, path)}
        return visitor.texts(PAGE, "#verdict .notice", status=status, **form)[0]

    assert outcome("/ok", 200) == "The test was delivered."
    assert "127.0.0.2 is a loopback address" in outcome("/moved", 400)
    assert (len(site.hits), other.hits) == (2, [])


def test_a_proxy_does_not_take_a_caller_s_message_past_the_guard(site, other, serve):
    proxy, target = other, "127.0.0.3:9"
    proxy[f"http://{site.url[7:]}/"] = Reply(status=307, headers={"Location": f"http://{target}/"})
    service = serve("jobs-serve", UJIN_TRUSTED_HOSTS="127.0.0.1", http_proxy=proxy.url)
    form = {"do": "test", "service": "url", "url": apprise(site)}
    [outcome] = Visitor(service).texts(PAGE, "#verdict .notice", status=400, **form)
    assert "127.0.0.3 is a loopback address" in outcome
    assert [hit.path for hit in proxy.hits] == [site()]


def test_the_life_of_a_destination(site, other, serve):
    """Callers may reach `site`. Only the operator's destination may be at `other`."""
    site["/page"], site["/wrong"], site["/right"], other["/"] = "a", Reply(status=401), "ok", "ok"
    named = {"UJIN_DESTINATIONS": f"office={apprise(other)}", "UJIN_TRUSTED_HOSTS": "127.0.0.1"}
    visitor = Visitor(service := serve("jobs-serve", **named))
    visitor.open(PAGE, name="Phone", service="url", url=apprise(site, "/wrong"))
    visitor.open(PAGE, name="Morning", service="named", named="office", pace="daily", at="07:30")
    taken = visitor.texts(PAGE, "main [role=alert]", status=400, name="office", topic="x")
    assert taken == ["There is already a destination called 'office'"]
    assert "/wrong" not in visitor.get(f"{service.url}{PAGE}?edit=Phone").text

    def watch(*names):
        return job(part("site", url=site("/page")), *(part("notify", to=name) for name in names))

    assert "did you mean 'office'" in service.post("/jobs", watch("ofice"), status=400)["detail"]
    service.post("/jobs?id=it", watch("Phone", "Morning", "office"))
    service.post("/jobs/it/run")
    until(lambda: other.hits and service.get("/jobs/it/why")["undelivered"])
    visitor.open(f"{PAGE}?edit=Phone", service="url", url=apprise(site, "/right"))
    until(lambda: [hit for hit in site.got("/right") if "Now watching" in hit.json()["message"]])

    def digests():
        return [hit for hit in other.hits if "healthy" in hit.json()["message"]]

    assert not digests()
    rows = visitor.texts(PAGE, "tbody td:nth-child(2)")
    assert rows == ["a digest at 07:30", "each alert at once", "each alert at once"]
    visitor.open(f"{PAGE}?edit=Morning", service="kept", pace="now")
    until(digests)
    refusal = visitor.texts(
        "/ui/destination", "main [role=alert]", status=400, do="delete", name="Phone"
    )
    assert "still gets the alerts of test" in refusal[0]
    service("DELETE", "/jobs/it")
    assert len(visitor.texts("/ui/destination", "tbody tr", do="delete", name="Phone")) == 2


def test_a_targets_file_names_the_operator_s_destinations(site, other, monkeypatch):
    site["/"], other["/"] = "a", "ok"
    monkeypatch.setenv("UJIN_DESTINATIONS", f"phone={apprise(other)}")
    write_targets({"site": {"url": site()}}, sinks=[{"notify": {"to": "phone"}}])
    sweep()
    assert len(other.hits) == 1
    write("targets.yaml", f"sinks: [notify: {{to: phon}}]\ntargets: [site: {{url: '{site()}'}}]")
    assert "did you mean 'phone'" in ujin("sweep", "targets.yaml", code=1).stderr

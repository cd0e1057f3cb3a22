"""The warm pool, with real browsers that are killed, frozen and worn out."""

import asyncio
import fcntl
import os
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.pages import shell
from tests.processes import browsers, marked
from tests.support import Reply, until
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.handlers.browser.chromium import sweep_folders
from ujin.handlers.browser.pool import PoolOptions
from ujin.handlers.proxy import CheckingProxy
from ujin.handlers.render import find_chromium
from ujin.scrape.rendering import RenderService

ENGINES = pytest.mark.parametrize("engine", ["playwright", "selenium"])


@pytest.fixture
def temp():
    """A short path, by which this test's processes are known too."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield folder


@pytest.fixture
def site(make_site, monkeypatch):
    """Callers may use Selenium only where they cannot reach its ports on 127.0.0.1."""
    monkeypatch.setenv("UJIN_TRUSTED_HOSTS", "127.0.0.3")
    return make_site("127.0.0.3")


@pytest.fixture
def pooled(serve, temp, site):
    site["/"] = shell("Filled")

    def start(engine="playwright", **pool):
        variables = {f"BROWSER_POOL_{name.upper()}": str(value) for name, value in pool.items()}
        return serve("scrape-serve", TMPDIR=temp, UJIN_BROWSER_ENGINE=engine, **variables)

    return start


def renders(service, site):
    return '"app">Filled' in service.post("/html", {"url": site()})["html"]


@ENGINES
@pytest.mark.slow
def test_it_outlives_a_crash_a_hang_and_wear_and_leaves_nothing(pooled, site, temp, engine):
    service = pooled(engine, max_size=1, max_reuse=2, hang_timeout=3, supervisor_interval=0.2)
    assert browsers(temp) == []
    site["/spin"] = "<script>while (true);</script>"
    site["/kill"] = lambda _: os.kill(*browsers(temp), signal.SIGKILL) or Reply(delay=1)
    assert "has gone" in service.post("/html", {"url": site("/kill")}, status=502)["error"]
    assert "HANG_TIMEOUT" in service.post("/html", {"url": site("/spin")}, status=502)["error"]
    assert renders(service, site)
    until(lambda: len(browsers(temp)) == 1)
    os.kill(*browsers(temp), signal.SIGKILL)
    assert [renders(service, site) for _ in range(3)] == [True] * 3
    stats = service.get("/stats")
    [instance], kinds = stats["instances"], [event["kind"] for event in stats["events"]]
    assert (instance["failures"], instance["restarts"], instance["uses"]) == (3, 4, 1)
    assert (
        kinds.count("recycled"),
        stats["counts"]["idle"],
        stats["utilization"][-1]["total"],
    ) == (1, 1, 1)
    service.stop()
    until(lambda: not marked(temp), timeout=5)
    assert list(Path(temp).iterdir()) == []


@pytest.mark.slow
def test_a_frozen_browser_is_replaced_and_ended(pooled, site, temp):
    service = pooled(supervisor_interval=0.2)
    assert renders(service, site)
    [frozen] = browsers(temp)
    os.kill(frozen, signal.SIGSTOP)
    until(lambda: service.get("/stats")["instances"][0]["restarts"] == 1)
    assert renders(service, site)
    until(lambda: frozen not in browsers(temp))


@ENGINES
def test_no_process_outlives_a_service_that_is_killed(pooled, site, temp, engine):
    service = pooled(engine)
    assert (renders(service, site), len(browsers(temp))) == (True, 1)
    service.process.kill()
    until(lambda: not marked(temp), timeout=20)


def test_ctrl_c_in_mid_render_leaves_nothing(spawn, site, temp):
    site["/"] = Reply(delay=60)
    process = spawn(
        "ujin", "html", site(), env=os.environ | {"TMPDIR": temp, "UJIN_BROWSER_ENGINE": "selenium"}
    )
    until(lambda: site.hits, process.log)
    process.send_signal(signal.SIGINT)
    assert (process.wait(20), process.output, list(Path(temp).iterdir())) == (130, "", [])
    until(lambda: not marked(temp), timeout=5)


@pytest.mark.parametrize(("fallback", "status"), [(False, 503), (True, 200)])
def test_when_no_browser_comes_free(pooled, site, temp, fallback, status):
    service = pooled(max_size=1, lease_timeout=0.3, allow_standalone_fallback=fallback)
    answers = []
    # It holds its browser until the second request has its answer.
    site["/held"] = lambda _: answers.append(service.ask("POST", "/html", {"url": site()})) or "a"
    service.post("/html", {"url": site("/held")})
    assert (answers[0][0], len(service.get("/stats")["instances"])) == (status, 1)
    assert len(browsers(temp)) == 1


@pytest.mark.slow
def test_it_grows_on_demand_and_by_order_and_retires_idle_extras(pooled, site, temp):
    service = pooled(min_size=0, max_size=2, idle_ttl=0.5, supervisor_interval=0.2)
    with ThreadPoolExecutor(2) as threads:
        assert all(threads.map(lambda _: renders(service, site), range(2)))
    until(lambda: not browsers(temp))
    assert [e["kind"] for e in service.get("/stats")["events"]] == ["started"] * 2 + ["retired"] * 2
    assert service.post("/pool/scale", {"size": 1})["counts"]["starting"] == 1
    until(lambda: service.get("/stats")["counts"]["idle"] == 1)
    assert service.post("/pool/scale", {"size": 0})["instances"] == []
    service.post("/pool/scale", {"size": 2})
    service.stop()  # while they are starting
    until(lambda: not marked(temp), timeout=5)
    assert list(Path(temp).iterdir()) == []


async def test_with_the_pool_off_each_render_has_a_browser_of_its_own(
    scraper, site, temp, monkeypatch
):
    monkeypatch.setenv("BROWSER_POOL_ENABLED", "false")
    monkeypatch.setattr(tempfile, "tempdir", temp)
    site["/"], service = (
        shell("Filled"),
        RenderService((await scraper(browser_enabled=True))._resources),
    )
    assert (await service.markdown({"url": site()}))["markdown"] == "Filled"
    assert (browsers(temp), service.stats()["instances"]) == ([], [])
    with pytest.raises(ConfigError, match="the pool is off"):
        await service.scale({"size": 1})


async def test_a_remote_browser_goes_through_the_guard_too(scraper, site, other, temp, monkeypatch):
    flags = ["--headless", "--no-sandbox", "--remote-debugging-port=0", "--no-startup-window"]
    flags += ["--proxy-server=127.0.0.1:1", "--disable-features=AutofillServerCommunication"]
    command = [find_chromium(Options()), *flags, f"--user-data-dir={temp}"]
    proxies, enter = [], CheckingProxy.__aenter__
    monkeypatch.setattr(
        CheckingProxy, "__aenter__", lambda self: proxies.append(self) or enter(self)
    )
    with subprocess.Popen(
        command, stderr=subprocess.DEVNULL, env=os.environ | {"TMPDIR": temp}
    ) as remote:
        try:
            listing = Path(temp, "DevToolsActivePort")
            port = until(lambda: listing.exists() and listing.read_text().split())[0]
            monkeypatch.setenv("UJIN_BROWSER_CDP_URL", f"http://127.0.0.1:{port}")
            monkeypatch.setenv("UJIN_CHROME_BIN", "/none")
            service, site["/"] = (
                await scraper(browser_enabled=True),
                f"<img src={other()}>{shell()}",
            )
            assert len((await service.scrape(site(), render="browser")).links) == 6
            assert (other.hits, remote.poll()) == ([], None)
            async with proxies[0] as proxy:  # it is on the network, so it has a password
                reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
                writer.write(f"GET {site('/stolen')} HTTP/1.1\r\n\r\n".encode())
                assert (await reader.read()).startswith(b"HTTP/1.1 407")
                writer.close()
        finally:
            remote.terminate()
    until(lambda: not marked(temp))


def test_only_old_profiles_that_nobody_holds_are_swept(temp, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", temp)
    for name in ("ujin-browser-old", "ujin-browser-held", "ujin-browser-new", "other-old"):
        Path(temp, name, "profile").mkdir(parents=True)
        if "new" not in name:
            os.utime(Path(temp, name), (0, 0))
    lock = os.open(Path(temp, "ujin-browser-held"), os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_SH)
    assert (sweep_folders(), Path(temp, "ujin-browser-old").exists()) == (1, False)
    os.close(lock)


def test_sizes_that_do_not_fit():
    with pytest.raises(ConfigError, match="MIN_SIZE is over"):
        PoolOptions.load({"BROWSER_POOL_MIN_SIZE": 5})

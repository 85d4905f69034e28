"""The status page in headless Chromium. Screenshots are left in pytest's temporary folder."""

import contextlib
import json
import re

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from support.databases import unreachable
from support.kafka import Broker
from support.observed import BY_TOWN, CUSTOMERS, PRIVATE, causes, park
from support.postgres import Postgres
from support.proxy import Proxy, reroute
from support.shop import noise
from support.waiting import meanwhile, until

MARKUP = "<img src=x onerror=alert(1)> `a`"
SCREENS = {"wide": 1200, "narrow": 360}
COLOURS_OF_ALL_TEXT = """
    const behind = node => {
      const colour = getComputedStyle(node).backgroundColor;
      return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
    };
    const filter = document.getElementById("filter");
    return [...document.querySelectorAll("body *")]
      .filter(node => node.offsetHeight && [...node.childNodes].some(child => child.nodeValue?.trim()))
      .map(node => [node.textContent, getComputedStyle(node).color, behind(node)])
      .concat([["the placeholder", getComputedStyle(filter, "::placeholder").color, behind(filter)]]);"""


def contrast(*colours):
    """The ratio as WCAG 2 defines it, of two colours such as "rgb(1, 2, 3)"."""
    def luminance(colour):
        channels = [int(number) / 255 for number in re.findall(r"\d+", colour)]
        return sum(weight * (value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4)
                   for weight, value in zip((0.2126, 0.7152, 0.0722), channels))
    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


class Page:
    def __init__(self, browser, daemon, folder, anchor=""):
        self.browser, self.folder = browser, folder
        assert daemon.get("/")[0] == 200
        browser.get("about:blank")
        browser.get_log("browser")
        browser.get(f"http://127.0.0.1:{daemon.port}/{anchor}")

    def texts(self, selector):
        """Read in one step, since the page redraws itself."""
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].filter(node => !node.hidden)"
            ".map(node => node.textContent)", selector)

    def run(self, script, *values):
        return self.browser.execute_script(script, *values)

    def is_in_view(self, selector):
        return self.run("const box = document.querySelector(arguments[0]).getBoundingClientRect();"
                        "return box.height > 0 && box.top >= 0 && box.top < innerHeight", selector)

    def await_refresh(self):
        before = self.texts(".index .figures, .audit")
        until(lambda: self.texts(".index .figures, .audit") != before)

    def shows(self, selector, text):
        return any(text in found for found in self.texts(selector))

    def assert_has_contrast(self):
        for scheme in ("dark", "light"):
            self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                         {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
            colours = self.run(COLOURS_OF_ALL_TEXT)
            assert len(colours) > 10
            assert [(text, fore, back) for text, fore, back in colours if contrast(fore, back) < 4.5] == []

    def await_recovery(self):
        """Returns the verdicts that were shown."""
        verdicts = set()

        def is_healthy():
            verdicts.update(self.texts("#verdict"))
            return "Healthy" in verdicts

        until(is_healthy, 120)
        return verdicts

    def assert_fits_every_screen(self, name):
        self.assert_has_contrast()
        for screen, width in SCREENS.items():
            self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                         {"width": width, "height": 1000, "deviceScaleFactor": 1, "mobile": False})
            self.browser.save_screenshot(str(self.folder / f"{name}-{screen}.png"))
            assert self.browser.execute_script("return document.documentElement.scrollWidth") <= width


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    # The sandbox cannot start as root. No name resolves, so nothing can come from outside.
    for argument in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server",
                     "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as chrome:
        yield chrome


def test_a_healthy_page_shows_the_way_from_sources_to_indexes(brokered, browser, tmp_path):
    source = brokered.add_source(CUSTOMERS, "eu")
    brokered.add_source(CUSTOMERS, "us")
    page = Page(browser, brokered.launch(BY_TOWN), tmp_path)
    with meanwhile(lambda: source.run("update customers set town = random() where id < 50"), pause=0.1):
        until(lambda: page.texts(".index .badge") == ["ready"] and page.texts("#verdict") == ["Healthy"])
        until(lambda: not {"unknown", "0/s"} & set(page.texts(".index .value")))

    assert page.texts("h3") == ["eu", "us", "main", "by_town"]
    assert page.shows(".route", brokered.topic("by_town"))
    assert page.shows(".audit", "Proved exact") and not page.shows(".audit", "overdue")
    assert page.texts("#problems li, #lost") == []
    page.assert_fits_every_screen("healthy")
    assert browser.get_log("browser") == []


@pytest.mark.slow
def test_a_broken_page_gives_remedies_and_says_when_the_daemon_is_lost(direct, browser, tmp_path):
    source = direct.add_source(CUSTOMERS + """
        create table orders as select generate_series(1, 50000) id; alter table orders add primary key (id); analyze""")
    indexes = BY_TOWN | {MARKUP: {"table": "customers", "key": ["age"]}}
    daemon = direct.launch(indexes, backfill_rate=200)
    page = Page(browser, daemon, tmp_path)
    park(direct, rows=2)
    source.run("alter table customers drop age")
    until(lambda: page.shows(".index .badge", "invalid") and page.shows(".letters", "2 dead letters: a check"))
    assert page.shows(".route", "no broker")
    assert page.shows("#problems code", "outdex dlq") and page.shows("#problems code", "outdex apply")
    assert MARKUP in page.texts("h3") and page.shows("#problems", MARKUP) and page.texts("img") == []
    assert "a" not in page.texts("code")
    assert PRIVATE not in browser.page_source + daemon.get("/status.json")[1]
    page.assert_fits_every_screen("broken")

    direct.apply(BY_TOWN | {"by_id": {"table": "orders", "key": ["id"]}}, "--prune", backfill_rate=200)
    until(lambda: page.shows(".build", "of about 50,000 rows") and MARKUP not in page.texts("h3"))
    assert page.shows(".audit", "Not proved exact yet")
    direct.store.run("update outdex.audits set mended = 2, completed_at = now() - interval '3 d'")
    until(lambda: page.shows(".audit", "2 rows mended; the audit is overdue"))
    assert browser.get_log("browser") == []

    daemon.freeze()
    until(lambda: page.shows("#lost", "does not answer") and page.texts("#verdict") == ["No contact"])
    page.assert_fits_every_screen("lost")
    daemon.thaw()
    until(lambda: page.texts("#lost") == [])


@pytest.mark.slow
def test_among_forty_indexes_the_worst_come_first_and_one_cause_is_one_banner(site, browser, tmp_path):
    schema = CUSTOMERS + "create table orders (like customers including all); insert into orders table customers"
    eu, us = site.add_source(schema, "eu"), site.add_source(schema, "us")
    indexes = {f"index_{number}": {"table": "customers", "key": ["town"]} for number in range(39)}
    daemon = site.launch(indexes | {"the_last": {"table": "orders", "key": ["town"]}}, max_lag="3s")
    page = Page(browser, daemon, tmp_path)
    until(lambda: page.texts(".index .badge") == ["ready"] * 40)
    assert page.texts(".source h3") == ["eu", "us"] and page.texts(".index h3")[-1] == "the_last"

    with site.store.session() as holder:
        holder.run("begin; lock table the_last")
        eu.run("update orders set town = 'held up' where id = 1")
        until(lambda: page.texts(".index:has(.bad) h3") == ["the_last"] == page.texts(".index h3")[:1])
    eu.run(f"update orders set town = {noise(6000)} where id = 1")
    until(lambda: page.texts(".index .bad") == ["dead letters"] and len(page.texts("#problems li")) == 1)
    assert all(page.shows("#problems", words) for words in ("the key is too large", "2,704 bytes", "Shorten"))

    browser.find_element("id", "filter").send_keys("INDEX_1")
    page.await_refresh()
    assert len(page.texts(".index h3")) == 11 and page.run("return document.activeElement.id") == "filter"
    browser.find_element("css selector", "#problems a").click()
    until(lambda: page.texts(":target h3") == ["the_last"] and page.is_in_view(":target"))

    page.run("document.querySelector('#problems a').focus(); getSelection().selectAllChildren("
             "document.querySelector('#problems code'))")
    eu.run(f"update orders set town = {noise(6000)} where id = 2")
    with unreachable(us):
        until(lambda: len(json.loads(daemon.get("/status.json")[1])["problems"]) > 40)
        page.await_refresh()
        until(lambda: page.texts("#verdict") == ["2 problems"] and page.shows("#problems", "2 dead letters"))
        first, _ = page.texts("#problems li")
        assert first.startswith("source us cannot be read") and "and 28 more" in first and "server is up" in first
        assert page.run("return [getSelection().toString(), document.activeElement.textContent]") == [
            "outdex dlq list", "the_last"]
        assert site.command("status", expect=1).stdout.count("* source us") == 1
        page.assert_fits_every_screen("forty")

    daemon.stop()
    until(lambda: page.texts("#verdict") == ["No contact"])
    page.run("scrollTo(0, document.body.scrollHeight)")
    assert page.run("return scrollY") > 0 and page.is_in_view("#lost")
    assert "grayscale" in page.run("return getComputedStyle(document.querySelector('main')).filter")


@pytest.mark.slow
def test_the_bar_of_a_build_over_unlike_shards_only_rises(site, browser, tmp_path):
    for name, rows in (("eu", 7000), ("us", 1500)):
        site.add_source(CUSTOMERS + f"insert into customers select generate_series(101, {rows}); analyze customers",
                        name)
    site.apply(BY_TOWN, backfill_rate=1000)
    page, shares, notes, done = Page(browser, site.start(), tmp_path), [], set(), []

    def is_ready():
        shares.extend(page.run("return [...document.querySelectorAll('progress')].map(bar => bar.value)"))
        notes.update(page.texts(".build"))
        if progress := site.status()["indexes"]["by_town"]["progress"]:
            done.append(progress["done"])
        return page.texts(".index .badge") == ["ready"]

    until(is_ready)
    assert shares == sorted(shares) and shares[-1] > 0 and done == sorted(done)
    assert any("/s, " in note and note.endswith(" left") for note in notes)


def test_a_restart_shows_no_problem(site):
    site.add_source(CUSTOMERS)
    daemon = site.launch(BY_TOWN)
    for stop in ("stop", "kill"):
        getattr(daemon, stop)()
        daemon = site.start()

        def is_relayed():
            status = json.loads(daemon.get("/status.json")[1])
            assert status["problems"] == []
            return status["sources"]["main"]["relayed"]

        until(is_relayed)
        with meanwhile(is_relayed, pause=0.1):
            site.wait()


def test_a_source_that_stops_during_a_rebuild_is_one_banner(direct, browser, tmp_path):
    with contextlib.closing(Postgres()) as server:
        direct.add_source(CUSTOMERS + "insert into customers select generate_series(101, 3000); analyze", server=server)
        direct.launch(BY_TOWN).stop()
        direct.write_file(BY_TOWN, backfill_rate=300, max_lag="3s")
        page = Page(browser, direct.start(), tmp_path)
        rebuilding = direct.spawn("rebuild", "by_town")
        until(lambda: page.shows(".build", " left"))
        rebuilding.kill()
        rebuilding.communicate()
        server.stop()
        until(lambda: {"lag", "stalled"} <= {problem["kind"] for problem in direct.status()["problems"]})
        until(lambda: page.shows(".build", "halted"))
        banner, = page.texts("#problems li")
        assert banner.startswith("source main cannot be read")
        assert not page.shows(".build", "/s") and not page.shows(".build", " left")
        assert "halted" in direct.command("status", expect=1).stdout

        server.start()
        page.await_recovery()
        assert not page.shows(".build", "halted")


@pytest.mark.slow
def test_a_broker_that_stops_is_one_banner_and_then_the_indexes_catch_up(deploy, browser, tmp_path):
    with contextlib.closing(Broker()) as broker, deploy(broker) as site:
        eu, us = site.add_source(CUSTOMERS, "eu"), site.add_source(CUSTOMERS, "us")
        page = Page(browser, site.launch(BY_TOWN, max_lag="5s"), tmp_path)
        # A slow store keeps the index behind for long enough that the page shows it.
        site.store.run("""
            create function slow() returns trigger language plpgsql as 'begin perform pg_sleep(0.04); return new; end';
            create trigger slow before insert on by_town for each row execute function slow()""")
        broker.crash()
        for source in (eu, us):
            source.run("update customers set town = 'waiting'")
        until(lambda: page.texts("#verdict") == ["1 problem"] and page.shows("#problems", broker.address))
        assert page.texts(".index .badge") == ["no broker"]
        assert [cause["kind"] for cause in causes(site.status())] == ["broker"]
        broker.start()
        assert "Catching up" in page.await_recovery()
        site.assert_exact("by_town", "town, id", "select town, id from customers")


def test_the_audits_last_finding_stays_on_the_page(direct, browser, tmp_path):
    direct.add_source(CUSTOMERS)
    page = Page(browser, direct.launch(BY_TOWN, audit="2s"), tmp_path)
    # The repair cannot end while this trigger waits for the advisory lock.
    direct.store.run("""
        create function hold() returns trigger language plpgsql as $$
        begin perform pg_advisory_xact_lock(7); return new; end $$;
        create trigger hold before insert on by_town for each row execute function hold()""")
    with direct.store.session() as holder:
        holder.run("select pg_advisory_lock(7); delete from by_town where id = 5")
        until(lambda: page.shows(".audit", "last finding: 1 wrong row"))
        assert not page.shows(".audit", "Proved exact")
    until(lambda: page.shows(".audit", "Proved exact") and not page.shows(".audit", "mended"))
    assert re.search(r"last finding: \d wrong rows?, [\d.]+ s ago", page.texts(".audit")[0])
    assert "found wrong" in direct.command("status", expect=None).stdout


def test_the_page_and_status_agree_about_a_file_that_is_not_applied(direct, browser, tmp_path):
    direct.add_source(CUSTOMERS)
    page = Page(browser, direct.launch(BY_TOWN), tmp_path)
    direct.write_file(BY_TOWN | {"by_age": {"table": "customers", "key": ["age"]}})
    cause, = causes(direct.status())
    until(lambda: page.texts("#problems strong") == [cause["message"]])
    direct.command("apply")
    until(lambda: page.texts("#verdict") == ["Healthy"] and direct.status()["healthy"])


def test_the_page_says_loading_before_the_first_reading_and_keeps_its_anchor(direct, browser, tmp_path):
    direct.add_source(CUSTOMERS)
    direct.apply({f"index_{number}": {"table": "customers", "key": ["town"]} for number in range(9)})
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                            {"width": 360, "height": 500, "deviceScaleFactor": 1, "mobile": False})
    with contextlib.closing(Proxy(direct.postgres.port)) as proxy:
        reroute(direct.file, [proxy])
        daemon = direct.start()
        direct.wait()
        page = Page(browser, daemon, tmp_path, anchor="#index-index_8")
        until(lambda: page.texts(":target h3") == ["index_8"] and page.is_in_view(":target"))
        browser.refresh()
        until(lambda: page.texts(":target h3") == ["index_8"] and page.is_in_view(":target"))

        daemon.stop()
        proxy.black_hole()
        page = Page(browser, direct.start(), tmp_path)
        until(lambda: page.shows("#about", "version"))
        assert page.texts("#verdict, #shown") == ["Loading", "Loading"]
        proxy.resume()
        until(lambda: page.texts("#shown") == ["9"])

"""The status page in headless Chromium. Screenshots are left in pytest's temporary folder."""

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from support.observed import BY_TOWN, CUSTOMERS, PRIVATE, park
from support.waiting import meanwhile, until

MARKUP = "<img src=x onerror=alert(1)>"
SCREENS = {"wide": 1200, "narrow": 360}


class Page:
    def __init__(self, browser, daemon, folder):
        self.browser, self.folder = browser, folder
        assert daemon.get("/")[0] == 200
        browser.get("about:blank")
        browser.get_log("browser")
        browser.get(f"http://127.0.0.1:{daemon.port}/")

    def texts(self, selector):
        """Read in one step, since the page redraws itself."""
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].filter(node => !node.hidden)"
            ".map(node => node.textContent)", selector)

    def shows(self, selector, text):
        return any(text in found for found in self.texts(selector))

    def assert_fits_every_screen(self, name):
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

    assert page.texts("h3") == ["eu", "us", "public.customers", "by_town"]
    assert page.shows(".topic", brokered.topic("by_town"))
    assert page.shows(".audit", "Proved exact") and not page.shows(".audit", "overdue")
    assert page.texts("#problems li, #lost") == []
    page.assert_fits_every_screen("healthy")
    assert browser.get_log("browser") == []


def test_a_broken_page_gives_remedies_and_says_when_the_daemon_is_lost(direct, browser, tmp_path):
    source = direct.add_source(CUSTOMERS + """
        create table orders as select generate_series(1, 50000) id; alter table orders add primary key (id); analyze""")
    indexes = BY_TOWN | {MARKUP: {"table": "customers", "key": ["age"]}}
    daemon = direct.launch(indexes, backfill_rate=200)
    page = Page(browser, daemon, tmp_path)
    park(direct, rows=2)
    source.run("alter table customers drop age")
    until(lambda: page.shows(".index .badge", "invalid") and page.shows(".letters", "2 dead letters: a check"))
    assert page.shows(".topic", "no broker")
    assert page.shows("#problems code", "outdex dlq") and page.shows("#problems code", "outdex apply")
    assert MARKUP in page.texts("h3") and page.shows("#problems", MARKUP) and page.texts("img") == []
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

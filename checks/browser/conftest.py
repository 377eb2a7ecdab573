"""Headless browsers on the real daemons. Any error in Chromium's console, a CSP report among them, fails the test."""

import shutil
from collections.abc import Iterator

import pytest
from harness import Server, until
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.select import Select

# An open dialog hides the rest of the page from the user.
FIND = """const [selector, text] = arguments;
return [...(document.querySelector("dialog[open]") ?? document).querySelectorAll(selector)]
  .find((node) => node.checkVisibility() && (text === null || node.textContent.trim() === text))"""


class Page:
    def __init__(self, driver: webdriver.Chrome, server: Server) -> None:
        self.driver, self.server = driver, server
        self.run = driver.execute_script
        # The browser logs every refused or failed request; a test that provokes one says so here.
        self.expected_failures: list[str] = []

    def open(self, route: str = "") -> None:
        self.driver.get("about:blank")
        self.driver.get(f"{self.server.url}/#/{route}")

    def find(self, selector: str, text: str | None = None) -> WebElement:
        return until(lambda: self.run(FIND, selector, text))

    def click(self, selector: str, text: str | None = None) -> None:
        def attempt() -> bool:
            try:
                self.find(selector, text).click()
            except StaleElementReferenceException:
                return False
            return True

        until(attempt)

    def press(self, label: str) -> None:
        self.click("button, a, summary", label)

    def fill(self, **values: str) -> None:
        for name, value in values.items():
            control = self.find(f'[name="{name}"]')
            if control.tag_name == "select":
                Select(control).select_by_value(value)
            else:
                control.clear()
                control.send_keys(value)

    def keys(self, *keys: str, holding: str | None = None) -> None:
        actions = ActionChains(self.driver)
        (actions.key_down(holding).send_keys(*keys).key_up(holding) if holding else actions.send_keys(*keys)).perform()

    def press_by_keyboard(self, label: str) -> None:
        self.find("button, a, summary", label)
        until(lambda: self.run("return document.activeElement.textContent.trim()") == label or self.keys(Keys.TAB))
        self.keys(Keys.ENTER)

    def text(self, selector: str = "body") -> str:
        return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def sees(self, words: str, selector: str = "body") -> None:
        try:
            until(lambda: words in self.text(selector))
        except AssertionError:
            raise AssertionError(f"no {words!r} in {self.text(selector)[:2000]!r}") from None

    def rows(self) -> list[str]:
        return self.run("return [...document.querySelectorAll('.delivery')].map((row) => row.dataset.id)")

    def copied(self, label: str) -> str:
        self.driver.set_permissions("clipboard-read", "granted")
        self.press(label)
        self.sees("Copied.", "#toasts")
        return self.run("return navigator.clipboard.readText()")


@pytest.fixture(scope="session")
def driver() -> Iterator[webdriver.Chrome]:
    chromedriver = shutil.which("chromedriver")
    assert chromedriver, "install chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    for argument in ["headless", "no-sandbox", "disable-dev-shm-usage", "disable-background-networking", "no-proxy-server"]:
        options.add_argument(f"--{argument}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, Service(chromedriver)) as driver:
        yield driver


@pytest.fixture
def page(driver: webdriver.Chrome, server: Server) -> Iterator[Page]:
    driver.set_window_size(1440, 1000)
    page = Page(driver, server)
    yield page
    messages = [entry["message"] for entry in driver.get_log("browser") if entry["level"] == "SEVERE"]
    driver.get("about:blank")
    driver.get_log("browser")
    assert [text for text in messages if not any(expected in text for expected in page.expected_failures)] == []


@pytest.fixture(scope="session")
def firefox() -> Iterator[webdriver.Firefox]:
    options, geckodriver = webdriver.FirefoxOptions(), shutil.which("geckodriver")
    assert geckodriver, "install firefox-esr and geckodriver"
    options.binary_location = shutil.which("firefox-esr")
    options.add_argument("--headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(geckodriver)) as driver:
        driver.set_window_size(1440, 1000)
        yield driver


@pytest.fixture(params=["chromium", "firefox", "phone"])
def each_page(request: pytest.FixtureRequest, server: Server) -> Iterator[Page]:
    page = Page(request.getfixturevalue("firefox"), server) if request.param == "firefox" else request.getfixturevalue("page")
    if request.param == "phone":
        page.driver.set_window_size(390, 800)
    yield page
    assert page.run("return document.documentElement.scrollWidth <= innerWidth")
    page.driver.get("about:blank")

import threading

from harness import until
from selenium.webdriver import ActionChains, Keys


def test_a_forwarders_result_shows_without_a_reload(page, server, app):
    released = threading.Event()
    app.answer = lambda request: released.wait() and (400, b"no such order")
    endpoint = server.endpoint(forwardUrl=app.url)
    page.open(f"endpoints/{endpoint}/deliveries/{server.deliver(endpoint, b'{}')}")
    page.sees("pending", ".rows")
    page.sees("Sending…")
    released.set()
    page.sees("failed", ".rows")
    page.sees("1 dead letter", "#sidebar")
    page.sees("400 no such order", ".standing")


def test_arrivals_do_not_move_the_row_being_read(page, server):
    endpoint = server.endpoint()
    first = server.deliver(endpoint, b"first")
    page.open(f"endpoints/{endpoint}")
    page.click(".delivery")
    place = page.find(".delivery").rect
    second = server.deliver(endpoint, b"second")
    page.find("button", "1 new")
    assert (page.rows(), page.find(".delivery").rect) == ([first], place)
    page.press("1 new")
    assert page.rows() == [second, first]


def test_search_and_filters_survive_a_reload(page, server):
    inspector, verified = server.endpoint(), server.endpoint(provider="github", secret="s")
    wanted, refused = server.deliver(inspector, b"50% & more"), server.deliver(verified, b"other")
    page.open()
    page.fill(search='"0% & MORE"')
    until(lambda: page.rows() == [wanted])
    page.driver.refresh()
    until(lambda: page.rows() == [wanted])
    page.fill(show="refused")
    page.press("Clear the filters")
    page.fill(show="refused")
    until(lambda: page.rows() == [refused])


def test_history_is_paged_in_bounded_memory(page, server):
    endpoint = server.endpoint()
    ids = [server.deliver(endpoint, b"x") for _ in range(320)][::-1]
    page.open(f"endpoints/{endpoint}")
    for shown in range(50, 301, 50):
        until(lambda: page.rows() == ids[:shown])
        page.press("Show older")
    until(lambda: page.rows() == ids[300:])
    page.press("Back to the newest")
    until(lambda: page.rows() == ids[:50])


def test_the_keyboard_walks_the_list(page, server):
    endpoint = server.endpoint()
    for body in [b"older body", b"newer body"]:
        server.deliver(endpoint, body)
    page.open(f"endpoints/{endpoint}")
    page.find(".delivery")
    for key, words in [("j", "newer body"), (Keys.DOWN, "older body"), ("k", "newer body"), (Keys.ESCAPE, "Traffic")]:
        ActionChains(page.driver).send_keys(key).perform()
        page.sees(words, "#pane")
    ActionChains(page.driver).send_keys("?").perform()
    page.sees("Next delivery", "dialog")


def test_a_lost_connection_shows_and_heals(page, server):
    page.expected_failures = ["net::ERR_", "status of 503"]
    endpoint = server.endpoint()
    page.open(f"endpoints/{endpoint}")
    page.sees("Waiting for the first request")
    server.stop()
    page.sees("Reconnecting", "#notices")
    page.sees("Offline since", "#sidebar")
    server.start()
    delivery = server.deliver(endpoint, b"while away")
    until(lambda: page.rows() == [delivery] and not page.text("#notices"))


def test_a_row_takes_one_line(page, server):
    endpoint = server.endpoint()
    server.deliver(endpoint, b"a")
    page.open(f"endpoints/{endpoint}")
    assert page.find(".entry").size["height"] < 40

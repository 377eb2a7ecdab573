"""Is anything wrong, where, and what do I do? Three incidents are gone through by keyboard alone."""

import json

from harness import github, until
from selenium.webdriver.common.keys import Keys


def send(server, endpoint, number, fields, secret="s"):
    body = json.dumps({"id": number, **fields}).encode()
    return server.deliver(endpoint, body, github(secret, body, str(number), ["paid", "sent"][number % 2]))


def test_a_wrong_secret(each_page, server, app):
    page, endpoint = each_page, server.endpoint(name="Shop", provider="github", secret="old", forwardUrl=app.url)
    send(server, endpoint, 1, {})
    server.deliver(endpoint, b"a stranger's")
    page.open("?overview=1")
    page.sees("Shop needs attention.")
    page.press_by_keyboard("Find the cause")
    page.sees("Most likely the sender uses another secret")
    page.press_by_keyboard("Try another secret")
    until(lambda: page.run("return document.activeElement.name") == "secret" or page.keys(Keys.TAB))
    page.keys("s", Keys.ENTER)
    page.press_by_keyboard("Save this secret")
    page.press_by_keyboard("Recover 1 delivery")
    until(lambda: app.seen)


def test_a_field_that_went_missing(each_page, server, app):
    app.answer = lambda request: 200 if b"tax_id" in request.body else (422, b"Invalid")
    page, endpoint = each_page, server.endpoint(provider="github", secret="s", forwardUrl=app.url)
    for number in range(24):
        last = send(server, endpoint, number, {"lines": [{"sku": "<b>", **({"tax_id": "DE1"} if number < 14 else {})}]})
    server.finished(last)
    page.open(f"endpoints/{endpoint}")
    page.press_by_keyboard("Health")
    page.sees("/lines/*/tax_id is missing in all 10 that failed, and in none of 14 that were accepted.", ".failure")
    page.sees("and 1 other type", ".failure")
    assert page.text(".alerts") == ""
    page.press_by_keyboard("See them side by side")
    marks = until(lambda: page.run("return [...document.querySelectorAll('.sides mark')].map((it) => it.textContent.trim())"))
    assert marks == ['(no "tax_id")', '"tax_id": "DE1"']
    app.answer = lambda request: 200
    page.press_by_keyboard("Close")
    page.press_by_keyboard("Replay…")
    page.press_by_keyboard("Replay")
    page.sees("Nothing is wrong.")


def test_a_blocked_customer(each_page, server, app):
    app.answer = lambda request: 500 if b"bad" in request.body else 200
    page, endpoint = each_page, server.endpoint(subject="/customer")
    server.call("POST", f"/api/endpoints/{endpoint}/destinations", {"name": "app", "url": app.url, "ordered": "subject"})
    for body in [b'{"customer":"ann","kind":"bad"}', b'{"customer":"ann"}', b'{"customer":"bob"}']:
        server.deliver(endpoint, body)
    page.open("?overview=1")
    page.sees("ann", ".failure")
    page.press_by_keyboard("Cancel it…")
    page.press_by_keyboard("Do not send")
    page.sees("Nothing is wrong.")
    assert "ann" in page.run("return document.querySelector('.rows').textContent")


def test_a_failing_app_shows_before_its_alert_and_its_delivery_offers_a_retry(page, server, app):
    app.answer = lambda request: 500
    endpoint = server.endpoint(forwardUrl=app.url, retry={"baseMs": 3_600_000, "maxDelayMs": 3_600_000})
    server.deliver(endpoint, b"x")
    page.open(f"endpoints/{endpoint}")
    page.sees("attempts are failing, with 1 delivery waiting", ".alerts")
    assert page.text(".verdict") == "Something needs attention." and not page.find("#sidebar").text.count("By health")
    page.click(".delivery")
    app.answer = lambda request: 200
    page.click("article .primary", "Retry now")
    page.find("article .primary", "Replay")


def test_the_one_in_trouble_among_2000_comes_first_and_any_is_found_by_typing(page, server, app):
    app.answer = lambda request: 400
    for numbers in [range(1000), range(1000, 1999)]:
        server.call("POST", "/api/apply", {"endpoints": [{"name": f"shop {number}"} for number in numbers]})
    server.finished(server.deliver(server.endpoint(name="zebra", forwardUrl=app.url), b"x"))
    page.open()
    page.sees("zebra needs attention.")
    page.sees("1,950 more", "#sidebar")
    assert page.text(".endpoints .name") == "zebra"
    page.fill(endpointFilter="shop 1234")
    until(lambda: page.text(".endpoints .name") == "shop 1234")
    page.keys("k", holding=Keys.CONTROL)
    page.keys("shop 77", Keys.ARROW_DOWN, Keys.ARROW_UP, Keys.ENTER)
    until(lambda: page.text("#heading h1") == "shop 77")


def test_a_bar_selects_its_deliveries_and_an_exact_value_is_offered_first(page, server, app):
    endpoint = server.endpoint(forwardUrl=app.url)
    exact, *_ = [server.finished(server.deliver(endpoint, b'{"order":%d}' % order))["id"] for order in [1042, 910420, 10421]]
    page.open(f"endpoints/{endpoint}?search=1042")
    page.sees("Deliveries waited")
    page.click(".exact a")
    page.sees(exact, "article")
    page.click("#chart .filled")
    assert "since=" in page.run("return location.hash") and until(page.rows)


def test_lengths_of_time_are_typed_with_units(page, server):
    endpoint = server.endpoint(retentionSeconds=90_000)
    page.open(f"endpoints/{endpoint}?page=settings")
    page.press("Edit endpoint")
    page.press("More options")
    assert page.find("[name=retentionSeconds]").get_attribute("value") == "1 d 1 h"
    page.fill(expectEverySeconds="90")
    page.press("Save")
    page.sees("Write it with a unit", ".field:has([name=expectEverySeconds])")
    page.fill(expectEverySeconds="1.5 Hours", **{"retry.baseMs": "2s 500ms"})
    page.press("Save")
    saved = until(lambda: (it := server.get(f"/api/endpoints/{endpoint}"))["expectEverySeconds"] and it)
    assert [saved["expectEverySeconds"], saved["retentionSeconds"], saved["retry"]["baseMs"]] == [5400, 90_000, 2500]

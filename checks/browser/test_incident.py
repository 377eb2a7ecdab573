"""An incident, from the link in the chat to the all clear."""

import json
import threading

import pytest
from harness import App, Server, github, until
from selenium_axe_python import Axe


@pytest.fixture
def chat():
    with App() as chat:
        threading.Thread(target=chat.serve_forever, args=[0.02], daemon=True).start()
        yield chat
        chat.shutdown()


@pytest.fixture
def server(tmp_path, chat):
    with Server(tmp_path, ALERT_URL=chat.url) as server:
        yield server


def bug(request):
    order = json.loads(request.body)["order"]
    if request.headers["X-GitHub-Event"] == "push":
        return 500, b'{"error":"KeyError: tax_id in order %d"}' % order
    return 422, b"no customer %d" % order


def send(server, endpoint, order, secret="s"):
    body = b'{"order":%d}' % order
    return server.deliver(endpoint, body, github(secret, body, str(order), "push" if order % 4 else "issues"))


@pytest.fixture
def endpoint(server, app):
    app.answer = bug
    endpoint = server.endpoint(provider="github", secret="s", forwardUrl=app.url, retry={"maxAttempts": 1})
    for order in range(100, 112):
        server.finished(send(server, endpoint, order))
    return endpoint


def test_each_cause_is_replayed_alone_until_the_chat_says_it_is_over(page, app, chat, endpoint):
    page.driver.get(json.loads(until(lambda: chat.seen)[0].body)["url"])
    page.sees("KeyError: tax_id", ".failure")
    assert page.text(".failure").split()[:3] == ["9", "push", "500"]
    assert "curl" not in page.text()
    app.answer = lambda request: 200
    for count in [9, 3]:
        until(lambda: page.text(".failure > strong") == str(count))
        page.click(".failure button")
        page.sees(f"Replay {count} deliveries?")
        page.press("Replay")
        page.sees(f"The app accepted all {count} deliveries.", "#toasts")
    page.sees("Nothing is wrong.")
    until(lambda: len(chat.seen) == 2)
    assert (json.loads(chat.seen[1].body)["state"], len(app.seen)) == ("resolved", 24)
    page.press("7d")
    page.sees("50% of 24 attempts accepted")


def test_actions_take_exactly_what_is_filtered_or_ticked(page, server, app, endpoint, tmp_path):
    page.open(f"endpoints/{endpoint}")
    page.fill(search="/order=105")
    page.sees("1 found", "#toolbar")
    page.sees("500", ".rows .result")
    page.press("Replay…")
    page.sees("Replay 1 delivery?")
    page.press("Replay")
    page.sees("1 of 1 delivery failed again.", "#toasts")
    page.press("Hide")

    page.open(f"endpoints/{endpoint}?eventType=issues")
    kept, *ticked = until(page.rows)
    for delivery in ticked:
        page.click(f"[aria-label='Tick {delivery}']")
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.press("Export…")
    page.sees("Export 2 deliveries?")
    page.press("Export")
    [file] = until(lambda: list(tmp_path.glob("*.jsonl")))
    assert [json.loads(line)["id"] for line in file.read_text().splitlines()] == ticked[::-1]
    page.press("Delete…")
    page.sees("Delete 2 deliveries?")
    page.press("Delete")
    until(lambda: page.rows() == [kept])
    assert len(server.get("/api/deliveries")["deliveries"]) == 11


def test_an_events_whole_story_is_on_one_timeline(page, server, app, endpoint):
    refused = send(server, endpoint, 201, "new")
    server.call("PATCH", f"/api/endpoints/{endpoint}", {"secret": "new"})
    page.open(f"endpoints/{endpoint}?show=refused")
    page.sees("pushunverified", ".rows")
    page.press("Recover…")
    page.sees("Recover 1 delivery?")
    page.press("Recover")
    page.open(f"endpoints/{endpoint}/deliveries/{refused}")
    page.sees("dead", ".final")
    app.answer = lambda request: 200
    server.call("POST", f"/api/endpoints/{endpoint}/replay", {"eventId": "201"})
    page.sees("delivered", ".final")
    steps = page.run("return [...document.querySelectorAll('.timeline strong')].map((step) => step.textContent)")
    assert steps == ["Refused: signature mismatch", "Recovered", "500", "Replayed", "200"]


@pytest.mark.parametrize("theme, width", [("light", 1440), ("dark", 1440), ("light", 390)])
def test_axe_finds_no_fault(page, server, endpoint, theme, width):
    refused, failed = send(server, endpoint, 1, "wrong"), server.finished(send(server, endpoint, 2))["id"]
    page.driver.set_window_size(width, 1000)
    # axe-core tries out styles of its own, which the page's policy refuses.
    page.expected_failures = ["Applying inline style"]
    for route, words in [
        ("?overview=1", "attempts accepted"),
        (f"endpoints/{endpoint}?search=order&eventType=*", "found"),
        (f"endpoints/{endpoint}?overview=1&page=settings", "Delete endpoint"),
        (f"endpoints/{endpoint}?overview=1", "Find the cause"),
        ("?overview=1&page=activity", "created the endpoint"),
        (f"endpoints/{endpoint}/deliveries/{failed}", "In the end"),
        (f"endpoints/{endpoint}/deliveries/{refused}", "Try another secret"),
    ]:
        page.open(route)
        page.sees(words)
        page.run("document.documentElement.dataset.theme = arguments[0]", theme)
        axe = Axe(page.driver)
        axe.inject()
        faults = [(fault["id"], [node["html"] for node in fault["nodes"]][:3]) for fault in axe.run()["violations"]]
        assert faults == [], route
        assert page.run("return document.documentElement.scrollWidth <= innerWidth")

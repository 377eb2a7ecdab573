def test_a_destination_is_added_paused_and_resumed(page, server, app):
    page.expected_failures = ["status of 400"]
    endpoint = server.endpoint()
    page.open(f"endpoints/{endpoint}")
    page.press("Add destination")
    page.press("Filter")
    page.press("Limits and retries")
    page.fill(name="audit", url=app.url, holdWhenDown="true", **{"filter.body": '{"keep": true}'})
    page.press("Save")
    page.sees("JSON pointer", ".field:has([name='filter.body']) .error")
    page.fill(**{"filter.body": '{"/keep": true}'})
    page.press("Save")
    page.sees("only /keep = true · holds when down")
    page.press("Pause")
    page.sees("paused", ".destination")
    server.deliver(endpoint, b'{"keep":true}')
    page.sees("1 waiting", ".destination")
    page.press("Resume")
    page.sees("1 of the last 1 attempts accepted", ".destination")


def test_a_destination_that_is_down_shows_its_error_and_is_retried(page, server, app):
    app.answer = lambda request: 503
    retry = {"baseMs": 3_600_000, "maxDelayMs": 3_600_000}
    endpoint = server.endpoint(forwardUrl=app.url, holdWhenDown=True, retry=retry)
    for _ in range(6):
        server.deliver(endpoint, b"x")
    page.open(f"endpoints/{endpoint}")
    page.sees("the app is down", ".alerts")
    page.sees("503", ".destination .error")
    app.answer = lambda request: 200
    page.press("Retry now")
    page.sees("0 waiting", ".destination")


def test_a_listener_that_is_off_shows_as_offline(page, server):
    endpoint = server.endpoint()
    server.call("POST", f"/api/endpoints/{endpoint}/destinations", {"name": "laptop", "kind": "pull"})
    page.open(f"endpoints/{endpoint}")
    page.sees("offline", ".destination .badge")


def test_a_long_number_stays_exact_when_its_filter_is_edited(page, server, app):
    endpoint, body = server.endpoint(), {"/id": 7615917337495251231}
    added = server.call("POST", f"/api/endpoints/{endpoint}/destinations", {"name": "a", "url": app.url, "filter": {"body": body}})
    page.open(f"endpoints/{endpoint}")
    page.sees("/id = 7615917337495251231")
    page.press("Edit")
    page.press("Limits and retries")
    page.fill(autoReplay="false", **{"filter.headers": "X-Shop: a"})
    page.press("Save")
    page.sees("X-Shop", ".destination")
    saved = server.get(f"/api/destinations/{added['id']}")
    assert (saved["filter"]["body"], saved["autoReplay"]) == (body, False)


def test_dead_letters_are_probed_on_request(page, server, app):
    app.answer = lambda request: 404
    endpoint = server.endpoint(forwardUrl=app.url)
    server.finished(server.deliver(endpoint, b"x"))
    page.open(f"endpoints/{endpoint}")
    page.sees("One is tried at", ".failure")
    app.answer = lambda request: 200
    page.press("Retry now")
    page.sees("1 of the last 2 attempts accepted", ".destination")

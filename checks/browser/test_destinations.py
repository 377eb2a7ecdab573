from harness import until


def test_a_destination_is_added_paused_and_resumed(page, server, app):
    page.expected_failures = ["status of 400"]
    endpoint = server.endpoint()
    page.open(f"endpoints/{endpoint}")
    page.press("Add destination")
    page.press("Filter")
    page.fill(name="audit", url=app.url, holdWhenDown="true", **{"filter.body": '{"keep": true}'})
    page.press("Save")
    page.sees("JSON pointer", ".field:has([name='filter.body']) .error")
    page.fill(**{"filter.body": '{"/keep": true}'})
    page.press("Save")
    page.sees("holds when down")
    page.press("Pause")
    page.sees("paused", ".destination")
    server.deliver(endpoint, b'{"keep":true}')
    page.sees("1 waiting", ".destination")
    page.press("Resume")
    page.sees("1 of the last 1 attempts accepted", ".destination")


def test_dead_letters_are_counted_and_then_replayed(page, server, app):
    app.answer = lambda request: 500
    endpoint = server.endpoint(forwardUrl=app.url, retry={"maxAttempts": 1})
    for _ in range(3):
        server.finished(server.deliver(endpoint, b"x"))
    app.answer = lambda request: 200
    page.open(f"endpoints/{endpoint}")
    page.click(".tile[href*=unresolved]")
    page.press("Replay all…")
    page.sees("Replay 3 deliveries?")
    page.press("Replay")
    page.sees("Nothing is waiting to be replayed.")
    until(lambda: len(app.seen) == 6)

from harness import github, until


def test_from_a_wrong_secret_to_delivered(page, server, app):
    endpoint = server.endpoint(provider="github", secret="wrong", forwardUrl=app.url)
    for event in "ab":
        server.deliver(endpoint, event.encode(), github("right", event.encode(), event))
    page.open(f"endpoints/{endpoint}")
    page.click(".delivery")
    page.sees("Most likely the sender uses another secret")
    page.press("Try another secret")
    page.fill(secret="right ")
    page.press("Try")
    page.sees("stray white space")
    page.fill(secret="right")
    page.press("Try")
    page.press("Save this secret")
    page.press("Recover 2 deliveries")
    until(lambda: page.text(".rows").count("delivered") == 2 and "refused" not in page.text("#sidebar"))
    assert sorted(request.body for request in app.seen) == [b"a", b"b"]


def test_a_custom_scheme_is_described_and_tried_with_a_sample(page, app):
    page.open()
    page.fill(name="Own", provider="hmac", secret="s", forwardUrl=app.url, **{"scheme.header": "X-Own"})
    page.press("Create endpoint")
    page.press("Send a sample")
    page.sees("The app accepted it.")
    assert len(app.seen[0].headers["X-Own"]) == 64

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


def test_one_click_saves_a_scheme_that_was_worked_out(page, server, app):
    endpoint = server.endpoint(provider="hmac", secret="s", scheme={"header": "X-Guess"}, forwardUrl=app.url)
    server.deliver(endpoint, b"a", {"Acme-Proof": github("s", b"a", "1")["X-Hub-Signature-256"]})
    page.open(f"endpoints/{endpoint}")
    page.click(".delivery")
    page.press("Save this scheme and recover")
    until(lambda: [request.body for request in app.seen] == [b"a"])


def test_a_provider_is_found_by_another_name_and_its_secret_comes_later(page, server, app):
    page.open()
    page.fill(provider="sns")
    page.sees("Topic ARN")
    assert "Secret" not in page.text("form").split("Topic ARN")[0].replace("no secret", "")
    page.fill(name="Code", provider="git hub", forwardUrl=app.url)
    page.press("Create endpoint")
    page.sees("give GitHub this endpoint's URL")
    server.deliver(server.get("/api/endpoints")["endpoints"][0]["id"], b"a", github("s", b"a", "1"))
    page.fill(secret="s")
    page.press("Save the secret")
    page.press("Recover")
    until(lambda: app.seen)


def test_notions_token_is_shown_once(page, server):
    endpoint = server.endpoint(provider="notion", awaitingSecret=True)
    page.open(f"endpoints/{endpoint}")
    server.deliver(endpoint, b'{"verification_token":"<i>made-up</i>"}')
    page.press("Show it once")
    page.sees("<i>made-up</i>")

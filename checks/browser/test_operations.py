import pytest
from harness import Server, until

TOKEN = "made-up-token-for-the-checks"


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, ADMIN_TOKEN=TOKEN, MAX_UNVERIFIED_BYTES="0") as server:
        yield server


def sign_in(page, endpoint):
    page.expected_failures = ["status of 401", "net::ERR_", "status of 503"]
    page.open(f"endpoints/{endpoint}")
    page.fill(token=TOKEN)
    page.press("Sign in")
    page.sees("1 forwarder alive")


def test_signing_in_and_out(page, server):
    endpoint = server.endpoint()
    sign_in(page, endpoint)
    delivery = server.deliver(endpoint, b"live")
    until(lambda: page.rows() == [delivery])
    assert page.run("return document.cookie") == ""
    page.press("Sign out")
    page.fill(token="wrong")
    page.press("Sign in")
    page.sees("That is not the admin token", ".field .error")


def test_a_missing_forwarder_and_dropped_requests_are_told(page, server, app):
    endpoint = server.endpoint(provider="github", secret="s", forwardUrl=app.url)
    sign_in(page, endpoint)
    server.deliver(endpoint, b"unsigned")
    page.sees("dropped 1 refused or repeated request", "#notices")
    server.stop()
    server.start(forwarders=0)
    server.call("POST", f"/api/endpoints/{endpoint}/send")
    page.sees("no forwarder is running", "#notices")
    page.sees("0 forwarders alive")

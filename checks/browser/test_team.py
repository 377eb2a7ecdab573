"""Each role's dashboard. A request that the server refuses would fail these, as any console error does."""

import pytest
from harness import Server, github, until

ADMIN = "made-up-admin-token-for-tests"


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, ADMIN_TOKEN=ADMIN) as server:
        yield server


@pytest.fixture
def endpoint(server, app):
    app.answer = lambda request: (400, b"no such customer")
    server.endpoint(name="payroll")
    return server.endpoint(name="shop", provider="github", secret="s", forwardUrl=app.url)


def sign_in(page, token):
    page.expected_failures = ["401"]
    page.open()
    page.fill(token=token)
    page.press("Sign in")
    page.sees("Sign out")


def sign_in_as(page, endpoint, role):
    created = page.server.call("POST", "/api/tokens", {"name": "<i>desk", "role": role, "endpoints": [endpoint]})
    sign_in(page, created["token"])
    page.sees(f"<i>desk · {role}", ".account")
    return created


def offered(page):
    return set(page.run("return [...document.querySelectorAll('button, a, summary')].filter((it) => it.checkVisibility()).map((it) => it.textContent)"))


FOR_OPERATORS = {"Replay", "Replay…", "Recover…", "Pause"}
FOR_ADMINS = {"New endpoint", "Settings", "Tokens", "Activity", "Edit", "Add destination", "Replay to…", "Edit and resend", "Delete", "Delete…", "Try another secret"}


@pytest.mark.parametrize("role, expected", [("viewer", set()), ("operator", FOR_OPERATORS), ("admin", FOR_OPERATORS | FOR_ADMINS)])
def test_a_role_is_offered_only_what_it_may_do(page, server, endpoint, role, expected):
    failed = server.finished(server.deliver(endpoint, b"{}", github("s", b"{}", "1")))["id"]
    refused = server.deliver(endpoint, b"{}", github("wrong", b"{}", "2"))
    sign_in(page, ADMIN) if role == "admin" else sign_in_as(page, endpoint, role)
    seen = set()
    for route, words in [("", "no such customer"), (f"/deliveries/{failed}", "In the end"), (f"/deliveries/{refused}?show=refused", "ause unknown")]:
        page.open(f"endpoints/{endpoint}{route}")
        page.sees(words)
        page.click("[aria-label='Tick all that are shown']")
        page.sees("ticked", "#toolbar")
        seen |= offered(page)
    assert seen & (FOR_OPERATORS | FOR_ADMINS) == expected
    assert ("payroll" in page.text()) == (role == "admin")


def test_an_operator_replays_until_the_token_is_revoked(page, server, app, endpoint):
    server.finished(server.deliver(endpoint, b"{}", github("s", b"{}", "1")))
    token = sign_in_as(page, endpoint, "operator")
    app.answer = lambda request: 200
    page.click(".failure button")
    page.press("Replay")
    until(lambda: len(app.seen) == 2)
    page.expected_failures.append("ERR_INCOMPLETE_CHUNKED_ENCODING")
    server.call("DELETE", f"/api/tokens/{token['id']}")
    page.sees("Sign in", "#gate")


def test_a_monitor_sees_counts_change_and_no_delivery(page, server, app, endpoint):
    sign_in_as(page, endpoint, "monitor")
    page.open(f"endpoints/{endpoint}")
    server.finished(server.deliver(endpoint, b"{}", github("s", b"{}", "1")))
    page.sees("1 dead letter", "#sidebar")
    assert page.rows() == [] and "no such customer" not in page.text() and app.url not in page.text()


def test_an_admin_creates_and_revokes_a_token_and_sees_both_in_the_activity(page, server, endpoint):
    sign_in(page, ADMIN)
    page.press("Tokens")
    page.press("New token")
    page.fill(name="<b>ci", role="listener", endpoints=endpoint, expiresAt="30")
    page.press("Create token")
    page.sees("hookshelf_", "dialog .code")
    page.press("Close")
    [token] = server.get("/api/tokens")["tokens"]
    assert (token["role"], token["endpoints"], bool(token["expiresAt"])) == ("listener", [endpoint], True)
    page.click("[aria-label='Revoke <b>ci']")
    page.press("Revoke")
    page.sees("None yet.")
    server.call("PATCH", f"/api/endpoints/{endpoint}", {"secret": "another"})
    page.press("Activity")
    page.sees("admin revoked the token <b>ci")
    page.sees("secret\nchanged")

import subprocess

from harness import until


def test_a_first_visit_ends_with_a_request_in_the_list(page, server, app):
    page.open()
    page.fill(name="Orders", forwardUrl=app.url)
    page.press("Create endpoint")
    page.sees("Waiting for the first request")
    subprocess.run(page.copied("Copy curl line"), shell=True, check=True, capture_output=True)
    page.sees("delivered", ".rows")
    page.sees("1 delivered", "#chart")
    assert app.seen[0].body == b'{"hello":"world"}'


def test_errors_show_at_their_field(page):
    page.expected_failures = ["status of 400"]
    page.open()
    page.fill(name="Orders", provider="no such sender")
    page.press("Create endpoint")
    page.sees("None has that name", ".field:has([name=provider]) .error")
    page.fill(provider="stripe", secret="whsec_x", forwardUrl="ftp://localhost")
    page.sees("Workbench")
    page.press("Create endpoint")
    page.sees("http://", ".field:has([name=forwardUrl]) .error")
    assert page.run("return document.activeElement.name") == "forwardUrl"


def test_the_form_completes_a_url_and_keeps_the_defaults(page, server):
    page.open()
    page.fill(name="Pay", provider="stripe", secret="whsec_x", forwardUrl="127.0.0.1:4000/x")
    assert page.run("return [...document.forms[0].elements].filter((it) => it.name && it.checkVisibility()).length") == 4
    page.press("Create endpoint")
    [endpoint] = until(lambda: server.get("/api/endpoints")["endpoints"])
    assert [endpoint[name] for name in ["forwardUrl", "signing", "dedupe"]] == ["http://127.0.0.1:4000/x", "auto", "unless-failed"]


def test_an_alerts_link_leads_to_the_endpoint_and_its_next_probe(page, server, app):
    app.answer = lambda request: 404
    endpoint = server.endpoint(forwardUrl=app.url)
    server.finished(server.deliver(endpoint, b"x"))
    page.open(f"endpoints/{server.get(f'/api/endpoints/{endpoint}')['alias']}?overview=1")
    page.sees("If the app accepts it, the rest follow", ".failure")
    assert endpoint in page.run("return location.hash")


def test_editing_keeps_the_secret_and_deleting_asks_first(page, server):
    endpoint = server.endpoint(name="Old", provider="github", secret="s")
    page.open(f"endpoints/{endpoint}")
    page.press("Settings")
    page.press("Edit endpoint")
    page.fill(name="New")
    page.press("Save")
    page.sees("New", "#heading")
    assert server.get(f"/api/endpoints/{endpoint}")["hasSecret"]
    page.press("Delete endpoint")
    page.press("Cancel")
    assert server.get("/api/endpoints")["endpoints"]
    page.press("Delete endpoint")
    page.press("Delete")
    page.sees("Create your first endpoint")


def test_a_phone_gets_the_list_and_the_delivery_in_turn(page, server):
    endpoint = server.endpoint()
    server.deliver(endpoint, b"x" * 500, {"X-Long": "y" * 500})
    page.driver.set_window_size(390, 800)
    page.open(f"endpoints/{endpoint}")
    assert page.find("#sidebar .brand").rect["height"] < 30
    page.click(".delivery")
    page.sees("xxxx", "#pane")
    assert page.run("const pane = document.querySelector('#pane'); return pane.scrollWidth <= pane.clientWidth")
    page.click(".back a")
    until(lambda: page.find(".delivery"))

"""A script, written beside its preview."""

from harness import until

SCRIPT = 'function handler(w) { console.log("<i>saw", w.payload); w.payload.seen = true; return w }'


def test_a_script_is_previewed_as_it_is_typed_and_the_history_shows_its_result(page, server, app):
    endpoint = server.endpoint(forwardUrl=app.url)
    server.finished(server.deliver(endpoint, b'{"order":7}'))
    page.open(f"endpoints/{endpoint}")
    page.press("Transform")
    page.sees('{"order":7}', ".preview")
    page.fill(transform="function handler(w) {\n  return w.no.such }")
    page.sees("line 2: TypeError", ".preview")
    page.fill(transform=SCRIPT)
    page.sees('{"order":7,"seen":true}', ".preview")
    page.sees('<i>saw {"order":7}', ".preview .logs")
    assert len(app.seen) == 1
    page.press("Save")
    page.sees("transformed")

    delivery = server.finished(server.deliver(endpoint, b'{"order":8}'))["id"]
    page.open(f"endpoints/{endpoint}/deliveries/{delivery}")
    page.press("What the transform made")
    page.sees('{"order":8,"seen":true}', ".timeline")


def test_the_connection_and_the_response_are_set_in_the_forms(page, server, app):
    endpoint = server.endpoint(forwardUrl=app.url)
    page.expected_failures = ["400"]
    page.open(f"endpoints/{endpoint}?page=settings")
    page.press("Edit")
    page.press("Connection")
    page.fill(**{"host": "shop.test", "retryOn": "404 408", "tls.ca": "nonsense"})
    page.press("Save")
    page.sees("PEM text, from", "dialog")
    page.fill(**{"tls.ca": ""})
    page.press("Save")
    until(lambda: not page.text("dialog"))
    page.press("Edit endpoint")
    page.press("More options")
    page.fill(**{"respondFrom.destination": "default"})
    page.press("Save")
    page.sees("As default does")
    [saved] = server.get(f"/api/endpoints/{endpoint}")["destinations"]
    assert (saved["host"], saved["retryOn"], saved["tls"]) == ("shop.test", [404, 408], None)

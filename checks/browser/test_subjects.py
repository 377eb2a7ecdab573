from harness import until


def test_a_blocked_customer_is_shown_and_freed(page, server, app):
    app.answer = lambda request: 500 if b"bad" in request.body else 200
    endpoint = server.endpoint(forwardUrl=app.url, subject="/customer")
    page.open(f"endpoints/{endpoint}")
    page.press("Edit")
    page.press("Order and timing")
    page.fill(ordered="subject")
    page.click("[name=fair]")
    page.press("Save")
    page.sees("in order for each subject · accounts take turns", ".destination")
    server.deliver(endpoint, b'{"customer":"<b>ann</b>","kind":"bad"}')
    behind = server.deliver(endpoint, b'{"customer":"<b>ann</b>"}')
    page.sees("<b>ann</b>", ".failure")
    page.press("Cancel it…")
    page.press("Do not send")
    assert server.finished(behind)["status"] == "delivered"


def test_selectors_are_tried_on_recent_events_and_saved(page, server):
    endpoint = server.endpoint(scheme={"eventTypePointer": "/type"}, account=[])
    server.deliver(endpoint, b'{"type":"paid","who":"ann"}')
    page.open(f"endpoints/{endpoint}?page=settings")
    page.press("Edit endpoint")
    page.press("More options")
    page.press("Accounts, subjects and batches")
    page.fill(subject="/customer\n/who", split='""')
    page.press("Try on recent events")
    page.sees("subject ann", "dialog")
    page.press("Save")
    saved = until(lambda: (it := server.get(f"/api/endpoints/{endpoint}"))["subject"] and it)
    assert [saved[name] for name in ["account", "subject", "split", "scheme"]] == [[], ["/customer", "/who"], "", {"eventTypePointer": "/type"}]


def test_a_dead_letter_is_dismissed(page, server, app):
    app.answer = lambda request: 400
    endpoint = server.endpoint(forwardUrl=app.url)
    delivery = server.finished(server.deliver(endpoint, b"x"))["id"]
    page.open(f"endpoints/{endpoint}/deliveries/{delivery}")
    page.click("article button", "Dismiss…")
    page.press("Dismiss")
    page.sees("was dismissed", "article")

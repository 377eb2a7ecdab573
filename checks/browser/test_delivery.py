import gzip
import json
import subprocess

import pytest
from harness import github, until

SCRIPT = "<img src=x onerror=window.ran=1><script>window.ran=1</script>"
MULTIPART = (
    b'--b\r\nContent-Disposition: form-data; name="note"\r\n\r\nh\xc3\xa9llo\r\n'
    b'--b\r\nContent-Disposition: form-data; name="logo"; filename="a.png"\r\nContent-Type: image/png\r\n\r\n'
    b"\x89PNG\r\n--b--\r\n"
)
BODIES = {
    "json": (b'{"a":1.0,"b":[12345678901234567890],"a":"\\u00e9"}', {}, ['"a": 1.0', "12345678901234567890", "\\u00e9"]),
    "form": (b"text=a+b%20c&name=Jos%E9", {"Content-Type": "application/x-www-form-urlencoded"}, ["a b c", "José"]),
    "multipart": (MULTIPART, {"Content-Type": "multipart/form-data; boundary=b"}, ["héllo", "a.png · image/png · 4 B"]),
    "binary": (b"\xff\x00ab", {}, ["ff 00 61 62"]),
    "gzip": (gzip.compress(b'{"packed":true}'), {"Content-Encoding": "gzip"}, ['"packed": true']),
    "gzip bomb": (gzip.compress(b"a" * 200_000_000), {"Content-Encoding": "gzip"}, ["the first 4.0 MiB"]),
    "deep": (b"[" * 500_000 + b"]" * 500_000, {}, ["1 item"]),
    "wide": (b"[" + b"1," * 500_000 + b"1]", {}, ["Show more"]),
}


@pytest.mark.parametrize("kind", BODIES)
def test_a_body_is_shown_as_it_was_sent(page, server, kind):
    body, headers, expected = BODIES[kind]
    page.open(f"deliveries/{server.deliver(server.endpoint(), body, headers)}")
    for words in expected:
        page.sees(words, ".viewer")
    assert page.run("return document.querySelectorAll('*').length") < 3000


def test_script_in_every_field_stays_text(page, server, app):
    app.answer = lambda request: (400, SCRIPT.encode())
    endpoint = server.endpoint(name=SCRIPT, provider="github", secret="s", forwardUrl=app.url)
    body = json.dumps({SCRIPT: SCRIPT}).encode()
    headers = {**github("s", body, SCRIPT, SCRIPT), "X-Evil": SCRIPT, "Content-Type": SCRIPT}
    delivery = server.deliver(f"{endpoint}/%3Cscript%3E?%3Cimg%20src=x%20onerror=window.ran=1%3E", body, headers)
    server.finished(delivery)
    page.open(f"endpoints/{endpoint}/deliveries/{delivery}")
    page.press("The response")
    for region in ["#sidebar", "#heading", ".rows", ".standing", ".facts", ".timeline", ".viewer"]:
        page.sees(SCRIPT, region)
    page.fill(search="onerror")
    page.sees("onerror", ".rows mark")
    page.press("Health")
    page.sees(SCRIPT, ".failure")
    page.driver.back()
    for view in ["Raw", "Hex"]:
        page.press(view)
    assert page.run("return [window.ran, document.querySelectorAll('body script, img[onerror]').length]") == [None, 0]


def test_a_replay_and_its_original_link_to_each_other(page, server, app):
    endpoint = server.endpoint(forwardUrl=app.url)
    original = server.deliver(endpoint, b"again")
    page.open(f"endpoints/{endpoint}/deliveries/{original}")
    page.press("Replay")
    page.press(original)
    page.sees(original, ".facts")
    page.sees("Replayed", ".timeline")
    page.press("Replay to…")
    page.fill(forwardUrl=f"{app.url}/elsewhere")
    page.press("Replay")
    until(lambda: len(app.seen) == 3)
    assert sorted((seen.path, seen.body) for seen in app.seen) == [("/", b"again")] * 2 + [("/elsewhere", b"again")]


def test_a_retry_counts_down(page, server):
    retry = {"baseMs": 86_400_000, "maxDelayMs": 86_400_000}
    page.open(f"deliveries/{server.deliver(server.endpoint(forwardUrl='http://127.0.0.1:1', retry=retry), b'')}")
    page.sees("nothing listens")
    page.sees("Next attempt in")


@pytest.mark.parametrize("body", [b"@it's $(true) `x`\n\n", bytes(range(256)) * 2000, b"-\x1b%s\\n"], ids=len)
def test_copy_as_curl_sends_the_same_request(page, server, body):
    endpoint = server.endpoint()
    original = server.deliver(f"{endpoint}/a/../b'?c=[1]", body, {"X-Odd": b"'\xe9 $HOME", "X-Empty": ""})
    page.open(f"deliveries/{original}")
    subprocess.run(["sh"], input=page.copied("Copy as curl").encode(), check=True, capture_output=True)

    def request(summary):
        delivery = server.get(f"/api/deliveries/{summary['id']}")
        headers = {name: value for name, value in delivery["headers"] if name != "connection"}
        return [delivery[name] for name in ["method", "path", "query", "bodyBase64"]], headers

    again, first = map(request, server.get("/api/deliveries")["deliveries"])
    assert again == first


def test_two_deliveries_are_compared_and_one_deleted(page, server):
    endpoint = server.endpoint()
    one, other = (server.deliver(endpoint, b'{"same":1,"amount":%d}' % amount) for amount in (10, 20))
    page.open(f"endpoints/{endpoint}/deliveries/{one}")
    page.press("Compare")
    page.click(f".delivery[data-id='{other}']")
    page.driver.refresh()
    page.sees('-   "amount": 10\n+   "amount": 20')
    page.press("Close")
    page.press("Delete")
    page.press("Delete")
    until(lambda: page.rows() == [other])


def test_a_body_is_edited_and_resent(page, server, app):
    endpoint = server.endpoint(forwardUrl=app.url)
    page.open(f"endpoints/{endpoint}/deliveries/{server.deliver(endpoint, 'é 1'.encode())}")
    page.press("Edit and resend")
    page.find("[name=body]").send_keys("0")
    page.press("Send")
    page.sees("Edited and resent", ".timeline")
    until(lambda: len(app.seen) == 2)
    assert [seen.body.decode() for seen in app.seen if seen.headers["X-Hookshelf-Edited"]] == ["é 10"]

"""Records what a release stores and offers, for the tests that hold later releases to it.

Usage: python tests/released/record.py CHECKOUT BINARY sqlite-N postgresql-N

CHECKOUT holds the release's manual. It needs root and PostgreSQL's programs.
"""

import hmac
import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "checks"))
from harness import App, Client, Request, Server, free_port, github, until
from postgres_server import Postgres

SECRET = "whsec_made-up-for-tests"
TOKEN = "made-up-admin-token-for-tests"
KEY = "made-up-encryption-key-for-these-tests"
HERE = Path(__file__).parent
SETTINGS = {
    "ADMIN_TOKEN": TOKEN,
    "PUBLIC_URL": "https://hooks.example.com",
    "MAX_UNVERIFIED_BYTES": "6000",
    "FORWARD_TIMEOUT_MS": "2000",
    "LEASE_MS": "2500",
}


def respond(request: Request) -> tuple[int, bytes]:
    """The last segment of the destination's URL names the status. A body of `hang` gets no response."""
    if request.body == b"hang":
        threading.Event().wait()
    status = int(re.findall(r"/(\d{3})", request.path)[0])
    return status, b"ok" if status == 200 else b"<p>Something went wrong.</p>" * 100


def fill_finished(server: Client, app: App) -> None:
    """Every status and reason, replays of each kind, and an event id that outlives its delivery."""
    shop = server.endpoint(name="shop", provider="github", secret="wrong", forwardUrl=f"{app.url}/200", maxBodyBytes=9000)

    def send(event: str, body: bytes, rest: str = "") -> str:
        return server.deliver(shop + rest, body, github(SECRET, body, event))

    send("recovered", b'{"n":0}')
    server.call("PATCH", f"/api/endpoints/{shop}", {"secret": SECRET, "previousSecret": "older"})
    server.call("POST", f"/api/endpoints/{shop}/recover")
    kept = send("kept", b'{"text":"%s"}' % ("é".encode() * 3000), "/orders?version=a")
    send("kept", b"{}", "/orders?version=a")
    removed = send("removed", b'{"n":2}')
    server.finished(removed)
    server.call("DELETE", f"/api/deliveries/{removed}")
    server.deliver(shop, b"unsigned \xff\x00")
    send("too-large", bytes(9001))
    server.deliver(shop, b"loop", {"X-Hookshelf-Hops": "9"})
    server.deliver(shop, bytes(8000))
    one_off = app.url.replace("//", "//user:one-off-password@") + "/200"
    server.finished(server.call("POST", f"/api/deliveries/{kept}/replay", {"forwardUrl": one_off})["id"])
    server.call("POST", f"/api/endpoints/{shop}/replay", {"status": "delivered"})

    many = server.endpoint(name="many", retry={"maxAttempts": 2, "baseMs": 1})
    server.deliver(many, b"nowhere to go")
    add = f"/api/endpoints/{many}/destinations"
    ids = {}
    for status in ["200", "400", "500"]:
        fields = {"name": status, "url": f"{app.url}/{status}", "filter": {"body": {"/go": True}}, "headers": {"X-Key": "k"}}
        ids[status] = server.call("POST", add, fields)["id"]
    server.deliver(many, b'{"go":false}')
    missed = [server.finished(server.deliver(many, b'{"go":true}'))["id"] for _ in range(2)]
    server.finished(server.call("POST", f"/api/deliveries/{missed[0]}/replay", {"destinationId": ids["400"]})["id"])
    server.call("DELETE", f"/api/destinations/{ids['400']}")

    scheme = {"header": "X-Token", "eventIdHeader": "X-Id"}
    own = server.endpoint(name="own", provider="token", secret=SECRET, scheme=scheme, response={"status": 202}, dedupe="off")
    server.deliver(own, b"a=1", {"X-Token": SECRET, "X-Id": "1"})
    server.deliver(server.endpoint(name="handshake", provider="slack", secret=SECRET), b"ssl_check=1", {"Content-Type": "application/x-www-form-urlencoded"})
    gone = server.endpoint(name="gone")
    server.deliver(gone, b"gone")
    server.call("DELETE", f"/api/endpoints/{gone}")
    until(lambda: server.get("/api/status")["pending"] == 0)


def fill_options(server: Client, app: App) -> dict[str, str]:
    """A transform, a response for a sender, tokens and an erasure. Gives the credentials that the tests try."""
    options = server.endpoint(name="options", expectEverySeconds=31_000_000, allowedAddresses=["127.0.0.0/8"])
    script = "function handler(webhook) { webhook.payload.seen = true; console.log('ran'); return webhook; }"
    fields = {"name": "app", "url": f"{app.url}/200", "transform": script, "timeoutMs": 1500, "retryOn": [404]}
    server.call("POST", f"/api/endpoints/{options}/destinations", fields)
    server.call("PATCH", f"/api/endpoints/{options}", {"respondFrom": {"destination": "app"}})
    server.finished(server.deliver(options, b'{"n":1}'))
    server.finished(server.deliver(options, b'{"email":"erased@example.com"}'))
    server.call("POST", "/api/erase", {"search": "erased@example.com"})

    with server.open("/api/session", "POST") as response:
        cookie = response.headers["Set-Cookie"].partition(";")[0]
    server.deliver(server.endpoint(name="cookie"), b"from a browser", {"Cookie": f"theme=dark; {cookie}"})
    wise = json.loads((HERE.parents[1] / "shared/vectors/wise.json").read_text())
    server.endpoint(name="wise", provider="wise", secret=wise[0]["secret"])
    return {"cookie": cookie, "viewer": server.call("POST", "/api/tokens", {"name": "support", "role": "viewer"})["token"]}


def fill_waiting(server: Client, app: App) -> None:
    """Forwards that are paused, pulled, held, waiting for a retry, and in an attempt."""
    paused = server.endpoint(name="paused")
    for fields in [{"name": "app", "url": f"{app.url}/200", "ordered": True, "maxPerSecond": 50}, {"name": "laptop", "kind": "pull"}]:
        server.call("POST", f"/api/endpoints/{paused}/destinations", {**fields, "paused": True})
    for number in range(2):
        server.deliver(paused, b"paused %d" % number)

    stripe = server.endpoint(name="stripe", provider="stripe", secret=SECRET)
    server.call("POST", f"/api/endpoints/{stripe}/destinations", {"name": "app", "url": f"{app.url}/200", "paused": True})
    now, event = int(time.time()), '{"id":"evt_1","type":"invoice.paid"}'
    signature = hmac.digest(SECRET.encode(), f"{now}.{event}".encode(), "sha256").hex()
    server.deliver(stripe, event.encode(), {"Stripe-Signature": f"t={now},v1={signature}"})

    def attempted(endpoint: str, body: bytes, times: int) -> None:
        delivery = server.deliver(endpoint, body)
        until(lambda: server.get(f"/api/deliveries/{delivery}")["attempts"] >= times)

    attempted(server.endpoint(name="down", forwardUrl=f"{app.url}/503", holdWhenDown=True, retry={"baseMs": 1}), b"held", 7)
    retry = {"maxAttempts": 1000, "baseMs": 500, "maxDelayMs": 500}
    attempted(server.endpoint(name="retrying", forwardUrl=f"{app.url}/500", retry=retry), b"retry", 2)
    attempted(server.endpoint(name="leased", forwardUrl=f"{app.url}/200"), b"hang", 1)


def responses(server: Client) -> dict[str, Any]:
    paths = ["/api/endpoints", "/api/deliveries?limit=500", "/api/deliveries?q=%C3%A9%C3%A9", "/api/deliveries?eventId=kept"]
    paths += [f"/api/deliveries?{query}" for query in ["unresolved=true", "refused=true", "status=dead", "eventType=push"]]
    paths += ["/api/failures", "/api/tokens"]
    paths += [f"/api/deliveries/{delivery['id']}" for delivery in server.get(paths[1])["deliveries"]]
    return {path: server.get(path) for path in paths}


def flags(binary: Path, command: list[str]) -> dict[str, list[str]]:
    """Each command's flags, by the words that name the command."""
    text = subprocess.check_output([binary, *command, "-h"], text=True)
    found = {" ".join(command): re.findall(r"(?:^ +|, )(--?[a-zA-Z][a-z-]*)", text.partition("Options:")[2].partition("\n\n")[0], re.M)}
    for name in re.findall(r"^  ([a-z]+) ", text.partition("Commands:")[2].partition("\n\n")[0], re.M):
        if name != "help":
            found |= flags(binary, [*command, name])
    return found


def without_prose(part: Any) -> Any:
    if isinstance(part, dict):
        is_prose = lambda name, value: name in ["description", "summary", "operationId", "tags", "example"] and not isinstance(value, dict)
        return {name: without_prose(value) for name, value in part.items() if not is_prose(name, value)}
    return [without_prose(item) for item in part] if isinstance(part, list) else part


def surface(checkout: Path, server: Server) -> dict[str, Any]:
    """The OpenAPI document, and the commands, flags, settings and metrics that the manual names."""
    pages = [checkout / "README.md", *checkout.glob("docs/**/*.md"), checkout / "deploy/prometheus/alerts.yml"]
    words = set(re.findall(r"[\w-]+", "".join(page.read_text() for page in pages)))
    with server.open("/metrics") as response:
        metrics = re.findall(r"^# TYPE (.+)$", response.read().decode(), re.M)
    document = without_prose(server.get("/api/openapi.json"))
    return {
        "flags": {command: [flag for flag in own if flag in words] for command, own in flags(server.binary, []).items()},
        "settings": sorted(set(re.findall(r"HOOKSHELF_(\w+)", (checkout / "docs/settings.md").read_text()))),
        "metrics": [metric for metric in metrics if metric.split()[0] in words],
        "paths": document["paths"],
        "components": document["components"],
    }


def save(path: Path, content: dict[str, Any]) -> None:
    lines = [f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in content.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record(checkout: Path, binary: Path, folder: Path, app: App, **settings: str) -> None:
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        server = Server(Path(scratch), binary, **SETTINGS, **settings).start(forwarders=0)
        forwarder = subprocess.Popen([binary, "forwarder"], cwd=scratch, env=server.env)
        try:
            server.get("/readyz")
            fill_finished(server, app)
            save(folder / "credentials.json", fill_options(server, app))
            fill_waiting(server, app)
            forwarder.send_signal(signal.SIGKILL)
            forwarder.wait()
            save(folder / "responses.json", responses(server))
            save(HERE / "surface.json", surface(checkout, server))
        finally:
            forwarder.kill()
            server.stop()
        if "DATABASE_URL" not in settings:
            shutil.copy(Path(scratch) / "data/hookshelf.sqlite", folder / "database")


def dump(postgres: Postgres) -> str:
    """SQL that loads into whichever schema is first on the search path."""
    text = postgres.run("pg_dump", "--inserts", "--rows-per-insert=100", "--no-owner", postgres.url())
    lines = [line for line in text.splitlines() if line and not re.match(r"--|\\|SET |SELECT pg_catalog.set_config", line)]
    return "\n".join(lines).replace("public.", "") + "\n"


if __name__ == "__main__":
    checkout, binary = (Path(path).resolve() for path in sys.argv[1:3])
    on_sqlite, on_postgres = sys.argv[3:]
    with App() as app, Postgres("127.0.0.1", free_port()).create() as postgres:
        app.answer = respond
        threading.Thread(target=app.serve_forever, daemon=True).start()
        record(checkout, binary, HERE / on_sqlite, app)
        record(checkout, binary, HERE / f"{on_sqlite}-encrypted", app, ENCRYPTION_KEY=KEY)
        record(checkout, binary, HERE / on_postgres, app, DATABASE_URL=postgres.url())
        (HERE / on_postgres / "database").write_text(dump(postgres))

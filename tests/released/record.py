"""Records what a release stores and offers, for the tests that hold later releases to it.

Usage: python tests/released/record.py BINARY FOLDER
"""

import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "checks"))
from harness import App, Client, Request, Server, github, until

SECRET = "whsec_made-up-for-tests"
TOKEN = "made-up-admin-token-for-tests"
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


def fill_waiting(server: Client, app: App) -> None:
    """Forwards that are paused, pulled, held, waiting for a retry, and in an attempt."""
    paused = server.endpoint(name="paused")
    for fields in [{"name": "app", "url": f"{app.url}/200", "ordered": True, "maxPerSecond": 50}, {"name": "laptop", "kind": "pull"}]:
        server.call("POST", f"/api/endpoints/{paused}/destinations", {**fields, "paused": True})
    for number in range(2):
        server.deliver(paused, b"paused %d" % number)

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


def record(binary: Path, folder: Path, scratch: Path, app: App) -> None:
    server = Server(scratch, binary, **SETTINGS).start(forwarders=0)
    forwarder = subprocess.Popen([binary, "forwarder"], cwd=scratch, env=server.env)
    try:
        server.call("POST", "/api/session", {"token": TOKEN})
        server.get("/readyz")
        fill_finished(server, app)
        fill_waiting(server, app)
        forwarder.send_signal(signal.SIGKILL)
        forwarder.wait()
        with server.open("/metrics") as response:
            metrics = re.findall(r"^# TYPE (.+)$", response.read().decode(), re.M)
        surface = {"flags": flags(binary, []), "metrics": metrics, "openapi": server.get("/api/openapi.json")}
        for name, content in [("responses", responses(server)), ("surface", surface)]:
            lines = [f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in content.items()]
            (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    finally:
        forwarder.kill()
        server.stop()
    shutil.copy(scratch / "data/hookshelf.sqlite", folder / "database")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, App() as app:
        app.answer = respond
        threading.Thread(target=app.serve_forever, daemon=True).start()
        Path(sys.argv[2]).mkdir(exist_ok=True)
        record(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), Path(scratch), app)

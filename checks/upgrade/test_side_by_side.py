"""On PostgreSQL, hosts are upgraded one at a time. The last release and this build share a database, under load."""

import itertools
import os
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BINARY, ROOT, Server, free_port, github, until
from postgres_server import Postgres

LAST_RELEASE = "8804210"
SETTINGS = {
    "provider": "hmac",
    "secret": "s",
    "scheme": {"header": "X-Hub-Signature-256", "prefix": "sha256=", "eventIdHeader": "X-GitHub-Delivery"},
    "response": {"status": 200, "headers": {"X-Made-Up": "1"}},
    "holdWhenDown": True,
    "dedupe": "unless-failed",
    "retentionSeconds": 1,
}


@pytest.fixture
def released():
    """A debug build, which shares the checkout's compiled dependencies."""
    source = BINARY.parent.parent / "released" / LAST_RELEASE
    source.mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(["git", "archive", LAST_RELEASE], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    folders = {"CARGO_BUILD_BUILD_DIR": str(BINARY.parent.parent), "CARGO_TARGET_DIR": str(source / "target")}
    subprocess.run(["cargo", "build", "--locked"], cwd=source, env=os.environ | folders, check=True)
    return source / "target/debug/hookshelf"


def test_no_request_fails_while_both_releases_run(released, tmp_path, app):
    numbers, is_over, statuses, sent = itertools.count(), threading.Event(), Counter(), set()

    def send_until_over():
        while not is_over.is_set():
            # Each event goes to every host, so each must know what the others have stored.
            number = str(next(numbers))
            for host, endpoint in [(host, endpoints[-1]) for host in hosts]:
                with host.open(f"/in/{endpoint}", "POST", number.encode(), github("s", number.encode(), number)) as response:
                    statuses[response.status] += 1
                sent.add((endpoint, number))

    def let_events_pass():
        goal = len(sent) + 300
        until(lambda: len(sent) >= goal or any(sender.done() for sender in senders))

    def add_endpoint(host):
        name = str(len(endpoints))
        endpoints.append(host.endpoint(name=name, forwardUrl=f"{app.url}/{name}", **SETTINGS))

    with Postgres("127.0.0.1", free_port()) as postgres, ThreadPoolExecutor(8) as pool:
        url = postgres.create().url()
        with Server(tmp_path, released, DATABASE_URL=url) as old:
            hosts, endpoints = [old], []
            add_endpoint(old)
            senders = [pool.submit(send_until_over) for _ in range(8)]
            try:
                let_events_pass()
                with Server(tmp_path, DATABASE_URL=url) as new:
                    assert postgres.sql("SELECT version FROM hookshelf_format") == "2"
                    hosts.append(new)
                    let_events_pass()
                    new.call("PATCH", f"/api/endpoints/{endpoints[0]}", {"maxBodyBytes": 5000})
                    let_events_pass()
                    add_endpoint(new)
                    let_events_pass()
                    is_over.set()
                    [sender.result() for sender in senders]
                    until(lambda: new.get("/api/status")["pending"] == 0)
                    for field in ["scheme", "response", "holdWhenDown", "dedupe", "maxBodyBytes", "setAside"]:
                        shown = [[it[field] for it in host.get("/api/endpoints")["endpoints"]] for host in hosts]
                        assert shown[0] == shown[1], field
            finally:
                is_over.set()
    assert set(statuses) == {200}
    received = [(endpoints[int(request.path[1:])], request.body.decode()) for request in app.seen]
    assert sorted(received) == sorted(sent)

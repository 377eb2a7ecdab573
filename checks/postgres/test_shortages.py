"""A server with no spare connection, and one behind a slow link. They run as root."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness import Server, free_port, until
from postgres_server import Postgres

LINK_BYTES_A_SECOND = 12_000_000


@pytest.fixture
def postgres():
    with Postgres("127.0.0.1", free_port()) as server:
        yield server.create()


def pass_on_slowly(source, target):
    with suppress(OSError):
        while piece := source.recv(1 << 16):
            time.sleep(len(piece) / LINK_BYTES_A_SECOND)
            target.sendall(piece)
        target.shutdown(socket.SHUT_RDWR)


def serve_slow_link(listener, port):
    with suppress(OSError):
        while True:
            ends = [listener.accept()[0], socket.create_connection(("127.0.0.1", port))]
            for source, target in [ends, ends[::-1]]:
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=pass_on_slowly, args=[source, target], daemon=True).start()


def test_no_spare_connection_fails_no_delivery_and_no_read(postgres, tmp_path, app):
    with Server(tmp_path, DATABASE_URL=postgres.url()) as server:
        endpoint = server.endpoint(forwardUrl=app.url, retry={"maxAttempts": 1})
        server.finished(server.deliver(endpoint, b"small"))
        postgres.sql("ALTER USER hookshelf CONNECTION LIMIT 0")
        assert server.finished(server.deliver(endpoint, b"x" * 300_000))["status"] == "delivered"
        with ThreadPoolExecutor(16) as readers:
            statuses = readers.map(lambda _: server.open(f"/api/endpoints/{endpoint}/deliveries").status, range(200))
            assert set(statuses) == {200}


def test_large_responses_that_end_together_cross_a_slow_link(postgres, tmp_path, app):
    together = threading.Barrier(60)
    app.answer = lambda request: (together.wait(), (200, b"x" * 1_000_000))[1]
    with socket.create_server(("127.0.0.1", 0)) as link:
        threading.Thread(target=serve_slow_link, args=[link, postgres.port], daemon=True).start()
        url = postgres.url().replace(f":{postgres.port}/", f":{link.getsockname()[1]}/")
        with Server(tmp_path, DATABASE_URL=url) as server, ThreadPoolExecutor(60) as senders:
            until(lambda: server.get("/api/status")["forwarders"])
            endpoint = server.endpoint(forwardUrl=app.url, respondFrom={"destination": "default", "withinMs": 30_000})
            destination = server.get(f"/api/endpoints/{endpoint}")["destinations"][0]["id"]
            server.call("PATCH", f"/api/destinations/{destination}", {"maxConcurrency": 60})
            sizes = senders.map(lambda _: len(server.open(f"/in/{endpoint}", "POST", b"x").read()), range(60))
            assert (list(sizes), len(app.seen)) == ([1_000_000] * 60, 60)

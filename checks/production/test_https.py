"""HTTPS with a certificate from pebble, Let's Encrypt's test authority, which has its own DNS server here."""

import json
import os
import socket
import socketserver
import ssl
import subprocess
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from http.client import HTTPSConnection

import pytest
from harness import BINARY, Server, free_port, running, until
from postgres_server import Postgres

DOMAIN = "hooks.example.test"
TOKEN = "made-up-admin-token-for-tests"


def self_signed(folder, name, host="localhost"):
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.pem -subj /CN={host}"
    subprocess.run([*command.split(), "-addext", f"subjectAltName=DNS:{host}"], cwd=folder, check=True, capture_output=True)


class Pebble:
    def __init__(self, folder):
        self.folder, self.log = folder, folder / "pebble.log"
        self.port, self.management, self.dns, self.https = (free_port() for _ in range(4))
        self_signed(folder, "pebble")

    @contextmanager
    def running(self, lifetime=90 * 86400):
        settings = {
            "listenAddress": f"127.0.0.1:{self.port}",
            "managementListenAddress": f"127.0.0.1:{self.management}",
            "certificate": str(self.folder / "pebble.pem"),
            "privateKey": str(self.folder / "pebble.key"),
            "tlsPort": self.https,
            "certificateValidityPeriod": lifetime,
        }
        (self.folder / "pebble.json").write_text(json.dumps({"pebble": settings}))
        control = free_port()
        off = [word for flag in ["http01", "https01", "tlsalpn01", "defaultIPv6"] for word in (f"-{flag}", "")]
        dns = ["pebble-challtestsrv", "-dns01", f"127.0.0.1:{self.dns}", "-management", f"127.0.0.1:{control}", *off]
        start = f"PEBBLE_VA_NOSLEEP=1 PEBBLE_AUTHZREUSE=0 exec pebble -config {self.folder}/pebble.json -dnsserver 127.0.0.1:{self.dns} >>{self.log}"
        with running(dns, control), running(["sh", "-c", start], self.management):
            context = ssl.create_default_context(cafile=self.folder / "pebble.pem")
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
            self.trust = ssl.create_default_context(cadata=opener.open(f"https://localhost:{self.management}/roots/0").read().decode())
            yield self

    def server(self, port=None, **settings):
        port = str(port or self.https)
        settings = {"DOMAIN": DOMAIN, "HTTPS_HOST": "127.0.0.1", "HTTPS_PORT": port, "ACME_DIRECTORY": f"https://localhost:{self.port}/dir", **settings}
        server = Server(self.folder, **settings)
        server.env["SSL_CERT_FILE"] = str(self.folder / "pebble.pem")
        return server

    def orders(self):
        return self.log.read_text().count("Added order")


@pytest.fixture
def pebble(tmp_path):
    return Pebble(tmp_path)


def connect(trust, port, host=DOMAIN):
    connection = HTTPSConnection(host, port, context=trust)
    connection.sock = trust.wrap_socket(socket.create_connection(("127.0.0.1", port), timeout=30), server_hostname=host)
    return connection


def ask(connection, method, path, body=None, headers={}):
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    response.data = response.read()
    return response


def serial(trust, port, host=DOMAIN):
    return connect(trust, port, host).sock.getpeercert()["serialNumber"]


def certificate(server):
    return server.get("/api/status")["certificate"]


def test_one_flag_is_the_whole_set_up_and_a_restart_asks_for_nothing(pebble, app):
    server = pebble.server(DOMAIN="", ENCRYPTION_KEY="k" * 32)
    with pebble.running():
        server.start(flags=["--domain", DOMAIN])
        until(lambda: certificate(server)["expiresAt"])
        endpoint = server.endpoint(forwardUrl=app.url)
        assert server.get(f"/api/endpoints/{endpoint}")["url"] == f"https://{DOMAIN}:{pebble.https}/in/{endpoint}"
        connection = connect(pebble.trust, pebble.https)
        assert ask(connection, "POST", f"/in/{endpoint}", b"\xff" * 500_000).status == 200
        assert until(lambda: app.seen)[0].body == b"\xff" * 500_000
        assert [ask(connection, "GET", path).status for path in ["/", "/api/endpoints", "/metrics", "/healthz"]] == [404, 404, 404, 200]
        assert "valid until" in server.command("status").stdout
        first = serial(pebble.trust, pebble.https)
        server.stop()
        assert not any(b"PRIVATE KEY" in file.read_bytes() for file in (pebble.folder / "data").iterdir())

        with pebble.server(ADMIN_TOKEN=TOKEN, ENCRYPTION_KEY="n" * 32, PREVIOUS_ENCRYPTION_KEY="k" * 32):
            assert serial(pebble.trust, pebble.https) == first
            connection = connect(pebble.trust, pebble.https)
            assert [ask(connection, "GET", path).status for path in ["/", "/api/endpoints"]] == [200, 401]
            assert "Secure" in ask(connection, "POST", "/api/session", json.dumps({"token": TOKEN})).headers["Set-Cookie"]
        assert pebble.orders() == 1


def test_it_is_renewed_while_requests_go_on(pebble):
    with pebble.running(lifetime=12), pebble.server() as server:
        until(lambda: certificate(server)["expiresAt"])
        endpoint, first, kept = server.endpoint(), serial(pebble.trust, pebble.https), connect(pebble.trust, pebble.https)

        def is_renewed():
            assert ask(kept, "POST", f"/in/{endpoint}", b"x").status == 200
            return serial(pebble.trust, pebble.https) != first

        until(is_renewed)
        assert pebble.orders() == 2


def test_while_the_authority_is_down_status_says_so_and_the_rest_works(pebble):
    with pebble.server() as server:
        until(lambda: certificate(server)["nextTryAt"])
        status = server.command("status")
        assert status.returncode == 1 and "connection refused" in status.stdout and "nothing arrives over HTTPS" in status.stdout
        assert server.deliver(server.endpoint(), b"x")
        with pebble.running():
            until(lambda: certificate(server)["expiresAt"])
        assert server.command("status").returncode == 0


def test_a_name_that_leads_elsewhere_is_not_tried_again_soon_even_after_a_restart(pebble):
    port = free_port()
    with pebble.running():
        with pebble.server(port) as server:
            refused = until(lambda: (found := certificate(server))["nextTryAt"] and found)
        assert "DNS records" in refused["error"] and "urn:ietf:params:acme:error" in refused["error"]
        with pebble.server(port) as server:
            until(lambda: server.get("/api/alerts")["alerts"])
            assert certificate(server) == refused
        assert pebble.orders() == 1


def test_two_receivers_share_one_certificate_whichever_the_authority_calls(pebble):
    ports, turns = [free_port(), free_port()], iter(range(1000))

    class Balancer(socketserver.BaseRequestHandler):
        def handle(self):
            def copy(source, sink):
                while data := source.recv(65536):
                    sink.sendall(data)
                sink.shutdown(socket.SHUT_WR)

            with socket.create_connection(("127.0.0.1", ports[next(turns) % 2])) as upstream:
                threading.Thread(target=copy, args=[self.request, upstream], daemon=True).start()
                copy(upstream, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", pebble.https), Balancer) as balancer, pebble.server(ports[0]) as one, pebble.server(ports[1]) as other:
        balancer.daemon_threads = True
        threading.Thread(target=balancer.serve_forever, daemon=True).start()
        with pebble.running():
            until(lambda: certificate(one)["expiresAt"] and certificate(other)["expiresAt"])
        balancer.shutdown()
        assert serial(pebble.trust, ports[0]) == serial(pebble.trust, ports[1]) and pebble.orders() == 1


def test_with_a_spool_it_serves_https_before_its_database_is_there(pebble):
    with Postgres("127.0.0.1", free_port()) as postgres, pebble.running():
        server = pebble.server(DATABASE_URL=postgres.create().url(), SPOOL_PATH="spool")
        with server:
            endpoint = server.endpoint()
            until(lambda: certificate(server)["expiresAt"])
            until(lambda: any(b"PRIVATE KEY" in file.read_bytes() for file in pebble.folder.glob("spool*")))
        postgres.crash()
        with running([BINARY, "receiver"], pebble.https, cwd=pebble.folder, env=server.env):
            assert json.loads(ask(connect(pebble.trust, pebble.https), "POST", f"/in/{endpoint}", b"x").data) == {"status": "spooled"}


@pytest.fixture
def own(tmp_path):
    self_signed(tmp_path, "own")
    return Server(tmp_path, TLS_CERT_FILE="own.pem", TLS_KEY_FILE="own.key", HTTPS_HOST="127.0.0.1", HTTPS_PORT=str(free_port()))


def test_a_certificate_of_your_own_is_read_again_once_both_files_fit(own, tmp_path):
    self_signed(tmp_path, "new")
    port, (old, new) = int(own.env["HOOKSHELF_HTTPS_PORT"]), (ssl.create_default_context(cafile=tmp_path / f"{name}.pem") for name in ["own", "new"])
    with own:
        os.replace(tmp_path / "new.pem", tmp_path / "own.pem")
        assert "does not go with" in until(lambda: certificate(own)["error"])
        assert serial(old, port, "localhost")
        os.replace(tmp_path / "new.key", tmp_path / "own.key")
        until(lambda: not certificate(own)["error"])
        assert serial(new, port, "localhost")
    (tmp_path / "own.key").unlink()
    refused = subprocess.run([BINARY, "receiver"], cwd=tmp_path, env=own.env, capture_output=True, text=True)
    assert refused.returncode == 1 and "HOOKSHELF_TLS_KEY_FILE cannot be read" in refused.stderr


def test_slow_and_endless_handshakes_are_cut_off_and_hold_up_no_one(own, tmp_path):
    port, trust = int(own.env["HOOKSHELF_HTTPS_PORT"]), ssl.create_default_context(cafile=tmp_path / "own.pem")
    # A record of 16 KiB that starts a ClientHello of 60,000 bytes.
    endless = b"\x16\x03\x01\x40\x00\x01\x00\xea\x60" + bytes(16_000)
    with own, ExitStack() as stack:
        slow = [stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30)) for _ in range(600)]
        for number, connection in enumerate(slow):
            connection.sendall(endless if number % 2 else b"")
        assert ask(connect(trust, port, "localhost"), "POST", f"/in/{own.endpoint()}", b"x").status == 200

        def is_cut_off():
            try:
                slow[0].sendall(endless[len(dripped) :][:1])
            except OSError:
                return True
            dripped.append(time.monotonic())

        dripped = []
        until(is_cut_off)
        assert all(connection.recv(1) == b"" for connection in slow[1:])

"""What the checks that need more than Rust share: the real daemons, a client and a scripted app."""

import hashlib
import hmac
import json
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection, HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, TypeVar

import pytest

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug/hookshelf"
PATIENCE = 30
T = TypeVar("T")


def until(look: Callable[[], T], patience: float = PATIENCE) -> T:
    """Waits until `look` gives something true, and returns that."""
    deadline = time.monotonic() + patience
    while not (found := look()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command: list[str | Path], port: int, **options: Any) -> Iterator[None]:
    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, **options) as process:
        try:
            until(listens)
            yield
        finally:
            process.terminate()


def github(secret: str, body: bytes, event_id: str, event: str = "push") -> dict[str, str]:
    """The headers that GitHub would send."""
    return {
        "Content-Type": "application/json",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": event_id,
        "X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest(),
    }


class Client:
    def __init__(self, port: int, token: str | None = None, host: str = "127.0.0.1") -> None:
        self.port, self.token, self.host = port, token, host
        self.url = f"http://{host}:{port}"

    def open(self, path: str, method: str = "GET", body: bytes = b"", headers: dict | None = None) -> HTTPResponse:
        connection = HTTPConnection(self.host, self.port, timeout=PATIENCE)
        signed_in = {"Authorization": f"Bearer {self.token}"} if self.token and "/in/" not in path else {}
        connection.request(method, path, body, {"Connection": "close", **signed_in, **(headers or {})})
        return connection.getresponse()

    def call(self, method: str, path: str, fields: dict | None = None) -> Any:
        with self.open(path, method, json.dumps(fields).encode() if fields else b"") as response:
            body = response.read()
            assert response.status < 300, body
        return json.loads(body or "null")

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def endpoint(self, **fields: Any) -> str:
        return self.call("POST", "/api/endpoints", {"name": "test", **fields})["id"]

    def deliver(self, target: str, body: bytes, headers: dict | None = None) -> str:
        """Sends to `/in/` + target, and returns the delivery's id."""
        with self.open(f"/in/{target}", "POST", body, headers) as response:
            return response.headers["X-Hookshelf-Delivery"]

    def finished(self, delivery: str) -> dict:
        until(lambda: self.get(f"/api/deliveries/{delivery}")["status"] != "pending")
        return self.get(f"/api/deliveries/{delivery}")


class Server(Client):
    """`hookshelf up` on a scratch folder. Settings are named without `HOOKSHELF_`."""

    def __init__(self, folder: Path, binary: Path = BINARY, **settings: str) -> None:
        super().__init__(free_port(), settings.get("ADMIN_TOKEN"))
        self.folder, self.binary = folder, binary
        self.env = {f"HOOKSHELF_{name}": value for name, value in {"PORT": str(self.port), **settings}.items()}

    def start(self, forwarders: int = 1, flags: Sequence[str] = ()) -> "Server":
        command = [self.binary, "up", "--forwarders", str(forwarders), *flags]
        self.process = subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, text=True)
        assert any(line.startswith("dashboard:") for line in self.process.stdout or []), "it did not start"
        return self

    @contextmanager
    def listening(self, endpoint: str, *flags: str | Path) -> Iterator[None]:
        """Runs `hookshelf listen` under the name `pc`."""
        command = [self.binary, "listen", endpoint, "--name", "pc", "--server", self.url, *flags]
        with subprocess.Popen(command, env={}, stdout=subprocess.DEVNULL) as process:
            try:
                until(lambda: any(it["online"] for it in self.get(f"/api/endpoints/{endpoint}")["destinations"]))
                yield
            finally:
                process.terminate()

    def command(self, *words: str | Path, **env: str) -> subprocess.CompletedProcess:
        """Runs a client command."""
        env |= {"HOOKSHELF_URL": self.url, "HOOKSHELF_TOKEN": self.token or ""}
        return subprocess.run([self.binary, *words], env=env, capture_output=True, text=True)

    def attempt(self, body: bytes = b"x", **destination: Any) -> dict:
        """Makes one attempt at a new destination."""
        endpoint = self.endpoint(retry={"maxAttempts": 1})
        self.call("POST", f"/api/endpoints/{endpoint}/destinations", {"name": "app", **destination})
        return self.finished(self.deliver(endpoint, body))["attemptHistory"][0]

    def stop(self) -> None:
        self.process.terminate()
        self.process.communicate()
        assert self.process.returncode == 0

    def __enter__(self) -> "Server":
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


class App(ThreadingHTTPServer):
    """A destination. `answer` gives the status for a request, or a tuple: the status, a body, and any headers."""

    request_queue_size = 128

    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), AppHandler)
        self.port = self.server_address[1]
        self.url = f"http://{host}:{self.port}"
        self.seen: list[Request] = []
        self.answer: Callable[[Request], int | tuple] = lambda request: 200


class AppHandler(BaseHTTPRequestHandler):
    server: App

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.seen.append(request)
        answer = self.server.answer(request)
        status, body, *headers = answer if isinstance(answer, tuple) else (answer, b"")
        self.send_response(status)
        for name, value in headers[0].items() if headers else []:
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serving(app: App) -> Iterator[App]:
    with app:
        threading.Thread(target=app.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield app
        finally:
            app.shutdown()


@pytest.fixture
def app() -> Iterator[App]:
    with serving(App()) as app:
        yield app


@pytest.fixture
def server(tmp_path: Path) -> Iterator[Server]:
    with Server(tmp_path) as server:
        yield server

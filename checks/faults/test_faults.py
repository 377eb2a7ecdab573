"""Faults that need more than Rust to bring about. They run as root, on Linux."""

import os
import re
import resource
import signal
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from harness import BINARY, Client, Server, free_port, until


def status_of(server, endpoint, body=b"x"):
    with server.open(f"/in/{endpoint}", "POST", body) as response:
        return response.status


def answers(client):
    with suppress(OSError):
        return client.get("/healthz")


def test_each_reply_follows_the_sync_of_its_bytes(tmp_path):
    server, trace = Server(tmp_path), tmp_path / "trace"
    calls = "trace=pwrite64,fsync,fdatasync,sendto,write,writev"
    command = ["strace", "-f", "-y", "-s", "5000", "-e", calls, "-o", trace, BINARY, "receiver", "--supervised"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | server.env, stdin=subprocess.PIPE):
        until(lambda: answers(server))
        endpoint = server.endpoint()
        ids = [server.deliver(endpoint, b"marker-%d-end" % number) for number in range(20)]
    lines = trace.read_text().splitlines()

    def first(pattern, start=0):
        return next(at for at in range(start, len(lines)) if re.search(pattern, lines[at]))

    for number, delivery in enumerate(ids):
        written = first(rf"pwrite64\(.*-wal>.*marker-{number}-end")
        thread = lines[written].split()[0]
        started = first(rf"^{thread} +f(data)?sync\(.*-wal>", written)
        synced = first(rf"^{thread} .*sync.* = 0$", started)
        assert synced < first(rf"HTTP/1.1 200.*x-hookshelf-delivery: {delivery}")


def test_a_full_disk_gives_503_and_heals_by_itself(tmp_path, app):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "none", tmp_path], check=True)
    try:
        (tmp_path / "ballast").write_bytes(bytes(30 << 20))
        with Server(tmp_path) as server:
            endpoint, body = server.endpoint(forwardUrl=app.url), os.urandom(100_000)
            statuses = []
            until(lambda: statuses.append(status_of(server, endpoint, body)) or statuses.count(503) == 5)
            assert set(statuses) == {200, 503}
            with server.open("/readyz") as ready:
                assert ready.status == 503
            assert server.get(f"/api/endpoints/{endpoint}/deliveries")["deliveries"]
            (tmp_path / "ballast").unlink()
            assert status_of(server, endpoint, body) == 200 and server.get("/readyz")
            until(lambda: server.get(f"/api/endpoints/{endpoint}")["counts"]["delivered"] == statuses.count(200) + 1)
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_a_spool_whose_disk_is_full_gives_503_and_still_drains(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "none", disk], check=True)
    try:
        with Server(tmp_path, SPOOL_PATH=str(disk / "spool")) as server:
            endpoint, body, statuses = server.endpoint(), os.urandom(100_000), []
            with closing(sqlite3.connect(tmp_path / "data/hookshelf.sqlite")) as lock:
                lock.execute("BEGIN IMMEDIATE")
                until(lambda: statuses.append(status_of(server, endpoint, body)) or statuses.count(503) == 5)
                assert statuses.count(200) > 90 and "its disk is full" in server.get("/api/alerts")["alerts"][0]["text"]
                # Another program takes what the spool has left.
                with suppress(OSError):
                    (disk / "ballast").write_bytes(bytes(12 << 20))
            until(lambda: server.get(f"/api/endpoints/{endpoint}")["counts"]["captured"] == statuses.count(200))
            until(lambda: server.deliver(endpoint, b"x"))
            (disk / "ballast").unlink()
            until(lambda: sum(file.stat().st_size for file in disk.iterdir()) < 200_000)
    finally:
        subprocess.run(["umount", disk], check=True)


def test_a_forwarder_frozen_in_the_write_lock_gives_503_until_it_is_gone(server, app):
    endpoint = server.endpoint(forwardUrl=app.url, retry={"maxAttempts": 1_000_000, "baseMs": 0})
    app.answer = lambda request: 500
    for _ in range(20):
        server.deliver(endpoint, b"keeps it busy")
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    (forwarder,) = [int(child) for child in children if b"forwarder" in Path(f"/proc/{child}/cmdline").read_bytes()]

    def freeze_in_the_lock():
        os.kill(forwarder, signal.SIGSTOP)
        with closing(sqlite3.connect(server.folder / "data/hookshelf.sqlite", timeout=0.3)) as database:
            try:
                database.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        os.kill(forwarder, signal.SIGCONT)

    until(freeze_in_the_lock)
    try:
        assert status_of(server, endpoint) == 503
        assert server.get(f"/api/endpoints/{endpoint}")["counts"]["pending"] == 20
    finally:
        os.kill(forwarder, signal.SIGKILL)
    until(lambda: status_of(server, endpoint) == 200)


def test_a_thousand_dripping_connections_keep_no_one_out(server):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    endpoint = server.endpoint()
    with ExitStack() as stack:
        slow = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 30)) for _ in range(1000)]
        for connection in slow:
            connection.sendall(f"POST /in/{endpoint} HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\n".encode())
        for _ in range(5):
            assert status_of(server, endpoint) == 200
            for connection in slow:
                connection.sendall(b"x")
        assert {connection.recv(12) for connection in slow} == {b"HTTP/1.1 200"}


def test_many_of_the_largest_bodies_fit_in_512_mib():
    client, body = Client(free_port()), os.urandom(64 << 20)
    options = f"--detach --memory 512m --memory-swap 512m --publish 127.0.0.1:{client.port}:3000".split()
    options += ["--env=HOOKSHELF_HOST=0.0.0.0", "--env=HOOKSHELF_NO_AUTH=true", f"--volume={BINARY}:/hookshelf:ro", "--volume=/data"]
    container = subprocess.check_output(["docker", "run", *options, "hookshelf-stand-in:run", "/hookshelf", "receiver"], text=True).strip()

    def send(_):
        # A sender that is refused in mid-body may see only the reset.
        with suppress(ConnectionError):
            return status_of(client, endpoint, body)

    try:
        until(lambda: answers(client))
        endpoint = client.endpoint(maxBodyBytes=len(body))
        with ThreadPoolExecutor(16) as pool:
            statuses = list(pool.map(send, range(32)))
        # On a busy disk each may get 503, since that is due within five seconds.
        assert set(statuses) <= {200, 503, None}
        assert client.get(f"/api/endpoints/{endpoint}")["counts"]["captured"] >= statuses.count(200)
        until(lambda: send(0) == 200)
        print(statuses, subprocess.check_output(["docker", "exec", container, "grep", "VmHWM", "/proc/1/status"]))
    finally:
        subprocess.run(["docker", "rm", "--force", "--volumes", container], check=True)

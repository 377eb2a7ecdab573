"""Builds the real Dockerfile on the images from `stand-ins`, and runs the real compose files."""

import json
import os
import subprocess
import threading
from contextlib import suppress
from datetime import datetime

import pytest
from harness import ROOT, App, Client, free_port, until


def docker(*args):
    return subprocess.run(["docker", *args], check=True, stdout=subprocess.PIPE, text=True).stdout


IMAGE = {"image": "hookshelf-stand-in:built"}
BASES = {"BUILD_IMAGE": "hookshelf-stand-in:build", "RUN_IMAGE": "hookshelf-stand-in:run"}
BUILT = {**IMAGE, "build": {"args": {**BASES, "PROFILE": "dev"}}}
# What the official image's entry point does with the two variables.
START_POSTGRES = """export PATH=/usr/lib/postgresql/15/bin:$$PATH PGDATA=/var/lib/postgresql/data
    chown postgres $$PGDATA && chmod 700 $$PGDATA
    exec setpriv --reuid postgres --regid postgres --clear-groups bash -ec '
    if [ ! -e $$PGDATA/base ]; then
      initdb -U $$POSTGRES_USER -E UTF8 --pwfile <(echo $$POSTGRES_PASSWORD)
      echo "CREATE DATABASE $$POSTGRES_USER" | postgres --single postgres
      echo host all all all scram-sha-256 >>$$PGDATA/pg_hba.conf
    fi
    exec postgres -h 0.0.0.0 -k /tmp'"""


class Compose:
    def __init__(self, folder, file, services, env):
        self.project, self.file, self.env = f"hookshelf-check-{os.getpid()}", ROOT / file, os.environ | env
        self.override = folder / "override.yaml"
        self.override.write_text(json.dumps({"services": services}))

    def __call__(self, *args):
        files = ["-f", self.file, "-f", self.override, "--env-file", os.devnull]
        command = ["docker", "compose", "-p", self.project, *files, *args]
        return subprocess.run(command, env=self.env, check=True, stdout=subprocess.PIPE, text=True).stdout

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self("logs"))
        self("down", "--volumes")

    def containers(self, *services):
        return json.loads(docker("inspect", *self("ps", "--all", "--quiet", *services).split()))


@pytest.fixture
def compose(tmp_path):
    settings = {"PORT": str(free_port()), "LEASE_MS": "4000", "FORWARD_TIMEOUT_MS": "3500"}
    env = {f"HOOKSHELF_{name}": value for name, value in settings.items()}
    with Compose(tmp_path, "compose.yaml", {"receiver": BUILT, "forwarder": IMAGE}, env) as compose:
        yield compose


def test_three_forwarders_relay_through_a_kill_and_the_data_survives(compose, app: App):
    compose("up", "--detach", "--wait", "--scale", "forwarder=3")
    (receiver,), forwarders = compose.containers("receiver"), compose.containers("forwarder")
    assert receiver["State"]["Health"]["Status"] == "healthy"
    assert [port["HostIp"] for port in receiver["NetworkSettings"]["Ports"]["3000/tcp"]] == ["127.0.0.1"]
    assert [container["Config"]["User"] for container in [receiver, *forwarders]] == ["10001:10001"] * 4

    server = Client(int(compose.env["HOOKSHELF_PORT"]))
    endpoint = server.endpoint(forwardUrl=f"http://localhost:{app.port}/hooks/github")
    first = server.deliver(endpoint, b"caf\xe9")
    assert server.finished(first)["status"] == "delivered"
    assert (app.seen[0].path, app.seen[0].body) == ("/hooks/github", b"caf\xe9")

    # The other two are paused, so it is known which forwarder holds the lease.
    victim, *others = [container["Id"] for container in forwarders]
    docker("pause", *others)
    released = threading.Event()
    app.answer = lambda request: released.wait() and 200
    second = server.deliver(endpoint, b"second")
    until(lambda: len(app.seen) == 2)
    docker("kill", victim)
    released.set()
    docker("unpause", *others)
    lost, taken_over = server.finished(second)["attemptHistory"]
    assert "lost" in lost["error"] and taken_over["statusCode"] == 200

    with server.open("/api/events"):
        asked = datetime.now().astimezone()
        compose("stop")
    stopped = [container["State"] for container in compose.containers() if container["Id"] != victim]
    assert [state["ExitCode"] for state in stopped] == [0, 0, 0]
    print("stopped after", max(datetime.fromisoformat(state["FinishedAt"]) for state in stopped) - asked)

    compose("down")
    compose("up", "--detach", "--wait", "--no-build")
    assert server.get(f"/api/endpoints/{endpoint}")["counts"]["delivered"] == 2


def test_the_cluster_relays_while_each_receiver_is_replaced(tmp_path):
    servers = {"image": "hookshelf-stand-in:run"}
    services = {
        "receiver-1": BUILT,
        "receiver-2": IMAGE,
        "forwarder": IMAGE,
        "postgres": {**servers, "command": ["bash", "-ec", START_POSTGRES], "stop_signal": "SIGINT"},
        "balancer": {**servers, "command": ["haproxy", "-W", "-db", "-f", "/usr/local/etc/haproxy/haproxy.cfg"]},
    }
    admin, ingest = Client(free_port(), "made-up-token-for-the-checks"), Client(free_port())
    env = {"POSTGRES_PASSWORD": "made-up", "HOOKSHELF_ADMIN_TOKEN": admin.token, "ADMIN_PORT": str(admin.port), "INGEST_PORT": str(ingest.port)}

    def is_whole():
        with suppress(OSError, AssertionError):
            status = admin.get("/api/status")
            return (len(status["receivers"]), len(status["forwarders"])) == (2, 3) and ingest.get("/healthz")

    with Compose(tmp_path, "deploy/cluster/compose.yaml", services, env) as compose:
        compose("up", "--detach", "--wait", "--scale", "forwarder=3")
        until(is_whole)
        # A second endpoint stands in for the app.
        app = admin.endpoint()
        endpoint, sent, is_over = admin.endpoint(forwardUrl=f"http://balancer:3001/in/{app}"), [], threading.Event()

        def send_steadily():
            while not is_over.wait(0.05):
                sent.append(None)
                sent[-1] = ingest.deliver(endpoint, b"x")

        sender = threading.Thread(target=send_steadily)
        sender.start()
        try:
            for receiver in ["receiver-1", "receiver-2"]:
                compose("up", "--detach", "--wait", "--no-deps", "--no-build", "--force-recreate", receiver)
        finally:
            is_over.set()
            sender.join()
        assert sent and all(sent)
        until(lambda: admin.get(f"/api/endpoints/{app}")["counts"]["captured"] == len(sent))

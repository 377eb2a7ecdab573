"""Builds the real Dockerfile on the images from `stand-ins`, and runs the real compose file."""

import json
import os
import subprocess
import threading
from datetime import datetime

import pytest
from harness import ROOT, App, Client, free_port, until


def docker(*args):
    return subprocess.run(["docker", *args], check=True, stdout=subprocess.PIPE, text=True).stdout


class Compose:
    def __init__(self, folder):
        self.port = free_port()
        self.project = f"hookshelf-check-{os.getpid()}"
        bases = {"BUILD_IMAGE": "hookshelf-stand-in:build", "RUN_IMAGE": "hookshelf-stand-in:run"}
        image = {"image": "hookshelf-stand-in:built"}
        self.override = folder / "override.yaml"
        services = {"receiver": {**image, "build": {"args": {**bases, "PROFILE": "dev"}}}, "forwarder": image}
        self.override.write_text(json.dumps({"services": services}))

    def __call__(self, *args):
        files = ["-f", ROOT / "compose.yaml", "-f", self.override, "--env-file", os.devnull]
        settings = {"PORT": str(self.port), "LEASE_MS": "4000", "FORWARD_TIMEOUT_MS": "3500"}
        env = os.environ | {f"HOOKSHELF_{name}": value for name, value in settings.items()}
        command = ["docker", "compose", "-p", self.project, *files, *args]
        return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout

    def containers(self, *services):
        return json.loads(docker("inspect", *self("ps", "--all", "--quiet", *services).split()))


@pytest.fixture
def compose(tmp_path):
    compose = Compose(tmp_path)
    yield compose
    print(compose("logs"))
    compose("down", "--volumes")


def test_three_forwarders_relay_through_a_kill_and_the_data_survives(compose, app: App):
    compose("up", "--detach", "--wait", "--scale", "forwarder=3")
    (receiver,), forwarders = compose.containers("receiver"), compose.containers("forwarder")
    assert receiver["State"]["Health"]["Status"] == "healthy"
    assert [port["HostIp"] for port in receiver["NetworkSettings"]["Ports"]["3000/tcp"]] == ["127.0.0.1"]
    assert [container["Config"]["User"] for container in [receiver, *forwarders]] == ["10001:10001"] * 4

    server = Client(compose.port)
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

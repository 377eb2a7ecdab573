"""Other users of the machine, IPv6, and a shortage of file descriptors. They run as root."""

import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BINARY, App, Server, serving, until

NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}


@pytest.mark.parametrize(("settings", "status"), [({}, "403"), ({"NO_AUTH": "true"}, "200")])
def test_another_user_is_no_admin_but_may_send(tmp_path, settings, status):
    def call(path):
        command = ["curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", server.url + path]
        return subprocess.run(command, capture_output=True, text=True, cwd="/", **AS_NOBODY).stdout

    with Server(tmp_path, **settings) as server:
        assert (call("/api/endpoints"), call(f"/in/{server.endpoint()}")) == (status, "200")


def test_a_database_of_another_user_works_through_its_group():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        server = Server(folder, Path(shutil.copy(BINARY, folder)))
        with server:
            endpoint = server.endpoint()
        run = {"cwd": folder, "env": server.env, "stdout": subprocess.PIPE, "text": True, **AS_NOBODY}
        (folder / "data").chmod(0o755)
        assert "belongs to user 0" in subprocess.run([server.binary, "receiver"], stderr=subprocess.PIPE, **run).stderr

        for path in [folder / "data", *(folder / "data").iterdir()]:
            os.chown(path, 0, NOBODY)
            path.chmod(0o770 if path.is_dir() else 0o660)
        with subprocess.Popen([server.binary, "receiver"], **run) as receiver:
            try:
                assert receiver.stdout.readline().startswith("listening")
                assert server.finished(server.deliver(endpoint, b"x"))["status"] == "captured"
            finally:
                receiver.terminate()


def test_localhost_reaches_an_app_on_ipv6_alone(server):
    with serving(App("::1")) as app:
        assert server.attempt(url=f"http://localhost:{app.port}")["statusCode"] == 200


def test_a_forwarder_with_no_spare_descriptor_spends_no_attempt(capfd, tmp_path, app):
    with Server(tmp_path) as server:
        forwarder = int(until(lambda: server.get("/api/status")["forwarders"])[0]["id"].split("-")[0])
        usual = resource.prlimit(forwarder, resource.RLIMIT_NOFILE)
        resource.prlimit(forwarder, resource.RLIMIT_NOFILE, (3, usual[1]))
        delivery = server.deliver(server.endpoint(forwardUrl=app.url, retry={"maxAttempts": 1, "baseMs": 1}), b"x")
        until(lambda: "uses up no attempt" in capfd.readouterr().err)
        resource.prlimit(forwarder, resource.RLIMIT_NOFILE, usual)
        assert (server.finished(delivery)["status"], len(app.seen)) == ("delivered", 1)


def test_a_disk_that_is_nearly_full_raises_an_alert(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "none", tmp_path], check=True)
    try:
        with Server(tmp_path) as server:
            kinds = lambda: [alert["kind"] for alert in server.get("/api/alerts")["alerts"]]
            assert kinds() == []
            (tmp_path / "filler").write_bytes(bytes(92 << 20))
            until(lambda: kinds() == ["disk_low"])
            (tmp_path / "filler").unlink()
            until(lambda: kinds() == [])
    finally:
        subprocess.run(["umount", tmp_path], check=True)

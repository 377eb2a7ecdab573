"""The units, read by systemd's own tools and run by a real systemd in the image from `stand-ins`."""

import json
import re

import pytest
from harness import BINARY, ROOT, until
from systemd_host import systemd_host

UNITS = ["hookshelf-receiver.service", "hookshelf-forwarder@1.service", "hookshelf-forwarder@2.service"]


@pytest.fixture(scope="module")
def shell():
    with systemd_host(BINARY, ROOT / "deploy/systemd") as shell:
        shell("/root/systemd/install /root/hookshelf; systemctl enable --now hookshelf-forwarder@2")
        yield shell


def show(shell, name):
    return shell(f"systemctl show --value -p {name} {' '.join(UNITS)}").split()


def status(shell):
    request = r"GET /api/status HTTP/1.0\r\nAuthorization: Bearer $HOOKSHELF_ADMIN_TOKEN\r\n\r\n"
    script = f'. /etc/hookshelf/hookshelf.env; exec 3<>/dev/tcp/127.0.0.1/3000; printf "{request}" >&3; tail -n1 <&3'
    answer = shell(script, check=False)
    return json.loads(answer) if answer.startswith("{") else {"forwarders": []}


def test_systemd_finds_no_fault_and_little_exposure(shell):
    assert shell(f"systemd-analyze verify hookshelf.target {' '.join(UNITS)}") == ""
    for unit in ["hookshelf-receiver.service", "hookshelf-forwarder@.service"]:
        report = shell(f"systemd-analyze security --offline=true --threshold=15 /etc/systemd/system/{unit}")
        print(re.findall("Overall exposure.*", report))


def test_the_roles_run_unprivileged_restart_and_stop_cleanly(shell):
    until(lambda: len(status(shell)["forwarders"]) == 2)
    pids = show(shell, "MainPID")
    assert {shell(f"stat -c %U /proc/{pid}") for pid in pids} == {"hookshelf\n"}
    assert shell("stat -c '%U %a' /var/lib/hookshelf/hookshelf.sqlite") == "hookshelf 600\n"
    shell(f"kill -KILL {' '.join(pids)}")
    until(lambda: show(shell, "NRestarts") == ["1"] * 3 and len(status(shell)["forwarders"]) >= 2)
    shell("systemctl stop hookshelf.target")
    until(lambda: show(shell, "ActiveState") == ["inactive"] * 3)
    assert show(shell, "Result") == ["success"] * 3


def test_with_the_socket_unit_a_restart_fails_no_request(shell):
    assert shell("systemd-analyze verify hookshelf-receiver.socket") == ""
    shell("systemctl stop hookshelf-receiver; systemctl enable --now hookshelf-receiver.socket")
    shell("systemctl start hookshelf.target")
    until(lambda: status(shell)["forwarders"])
    script = r"""
        set -a; . /etc/hookshelf/hookshelf.env
        endpoint=$(hookshelf endpoints add restarts --json | grep -o '/in/[0-9a-z]*')
        send() { exec 3<>/dev/tcp/127.0.0.1/3001; printf "POST $endpoint HTTP/1.0\r\nContent-Length: 1\r\n\r\nx" >&3; head -n1 <&3; }
        while [ ! -e /run/restarted ]; do (send) || echo failed; done >/run/responses 2>&1 &
        for restart in 1 2 3; do systemctl restart hookshelf.target; hookshelf endpoints list >/dev/null; done
        touch /run/restarted; wait
        cat /run/responses; hookshelf endpoints show restarts --json
    """
    *responses, endpoint = shell(script).splitlines()
    assert set(responses) == {"HTTP/1.0 200 OK"}
    assert json.loads(endpoint)["counts"]["captured"] == len(responses)


def test_the_documented_stop_leaves_nothing_that_a_webhook_could_start(shell):
    shell("systemctl stop hookshelf-receiver; systemctl start hookshelf-receiver.socket; systemctl start hookshelf.target")
    until(lambda: len(status(shell)["forwarders"]) >= 2)
    shell(re.search("^sudo (systemctl stop .*)", (ROOT / "docs/operations.md").read_text(), re.M)[1])
    assert "Connection refused" in shell("exec 3<>/dev/tcp/127.0.0.1/3001", check=False)
    assert show(shell, "ActiveState") == ["inactive"] * 3
    shell("systemctl start hookshelf-receiver.socket; systemctl start hookshelf.target")
    assert show(shell, "ActiveState") == ["active"] * 3

"""Cuts the power under a receiver that is taking requests. It runs as root; `POWER_CUTS` sets how often.

The database, or else the spool, is on ext4 on a loop device. At each cut the processes are killed and the file system is shut down without
flushing its journal, so whatever was not synced is gone when it is mounted again.
"""

import fcntl
import json
import os
import random
import sqlite3
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPException
from itertools import count
from pathlib import Path

import pytest
from harness import BINARY, Client, free_port, github, until
from postgres_server import Postgres

CUTS = int(os.environ.get("POWER_CUTS", 10))
EXT4_IOC_SHUTDOWN, NO_LOG_FLUSH = 0x8004587D, 2


class Machine(Client):
    def __init__(self, folder: Path) -> None:
        super().__init__(free_port())
        self.image, self.disk = folder / "disk.img", folder / "disk"
        self.processes: list[subprocess.Popen] = []
        self.disk.mkdir()
        subprocess.run(["mkfs.ext4", "-q", self.image, "512M"], check=True, capture_output=True)
        subprocess.run(["mount", "-o", "loop", self.image, self.disk], check=True)

    def boot(self, **env: str) -> None:
        env |= {"HOOKSHELF_PORT": str(self.port), "HOOKSHELF_DB_PATH": str(self.disk / "db"), "HOOKSHELF_LOG_LEVEL": "error"}
        env |= {"HOOKSHELF_SPOOL_PATH": str(self.disk / "spool"), "HOOKSHELF_LEASE_MS": "2000", "HOOKSHELF_FORWARD_TIMEOUT_MS": "1000"}
        self.processes = [subprocess.Popen([BINARY, "receiver"], env=env, stdout=subprocess.PIPE)]
        assert b"listening" in self.processes[0].stdout.readline()
        self.processes.append(subprocess.Popen([BINARY, "forwarder"], env=env))

    def kill(self) -> None:
        for process in self.processes:
            process.kill()
        while self.processes:
            self.processes.pop().communicate()

    def cut_power(self) -> None:
        self.kill()
        descriptor = os.open(self.disk, os.O_RDONLY)
        fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
        os.close(descriptor)
        subprocess.run(["umount", self.disk], check=True)
        subprocess.run(["mount", "-o", "loop", self.image, self.disk], check=True)


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    machine.kill()
    subprocess.run(["umount", machine.disk], check=True)
    machine.image.unlink()


def turn_everything_on(machine, app, **fields):
    """Gives an endpoint that splits batches, with an ordered destination behind OAuth2, and a debounced one."""
    app.answer = lambda request: (200, b'{"access_token":"made-up"}')
    endpoint = machine.endpoint(split="", subject="/sender", **fields)
    auth = {"type": "oauth2", "tokenUrl": f"{app.url}/token", "clientId": "a", "clientSecret": "made-up"}
    for name, options in [("ordered", {"ordered": "subject", "auth": auth}), ("debounced", {"debounce": {"waitMs": 50}, "autoReplay": True})]:
        machine.call("POST", f"/api/endpoints/{endpoint}/destinations", {"name": name, "url": f"{app.url}/{name}", **options})
    return endpoint


def batch(sender, number, filler):
    return json.dumps([{"sender": str(sender), "number": number, "filler": filler}])


def sender_and_number(body):
    [item] = json.loads(body)
    return item["sender"], item["number"]


def stored_batches(machine, endpoint):
    with machine.open(f"/api/endpoints/{endpoint}/export") as export:
        return [it["bodyText"] for it in map(json.loads, export) if it["reason"] == "split"]


def assert_forwarded(machine, endpoint, app, acknowledged):
    """Each reaches the ordered destination, in its sender's order. Each sender's newest reaches the debounced one."""

    def seen_at(path):
        until(lambda: machine.get(f"/api/endpoints/{endpoint}")["counts"]["pending"] == 0, patience=300)
        return list(dict.fromkeys(sender_and_number(request.body) for request in app.seen if request.path == path))

    in_order = [it for it in seen_at("/ordered") if it in acknowledged]
    assert sorted(in_order, key=lambda it: it[0]) == sorted(in_order)
    # Three attempts that are lost in a row make a delivery dead.
    machine.call("POST", f"/api/endpoints/{endpoint}/replay")
    assert set(acknowledged) <= set(seen_at("/ordered"))
    newest = dict(sorted(seen_at("/debounced")))
    assert all(newest[sender] >= number for sender, number in acknowledged)


def send_until_it_is_gone(machine, endpoint, name, acknowledged):
    for number in count():
        body = batch(name, number, os.urandom(number * 97 % 2000).hex())
        try:
            with machine.open(f"/in/{endpoint}", "POST", body.encode(), github("s", body.encode(), f"{name}-{number}")) as response:
                if response.status == 200:
                    acknowledged.add(body)
        except (OSError, HTTPException):
            return


def run_and_cut(machine, app, cuts, **env):
    """Gives the bodies that were acknowledged, and those that are stored after the last cut."""
    machine.boot()
    endpoint = turn_everything_on(machine, app, provider="github", secret="s")
    machine.cut_power()
    acknowledged, pauses = set(), random.Random(1)
    for cut in range(cuts):
        machine.boot(**env)
        before = len(acknowledged)
        with ThreadPoolExecutor(4) as senders:
            for sender in range(4):
                senders.submit(send_until_it_is_gone, machine, endpoint, f"{cut}-{sender}", acknowledged)
            try:
                until(lambda: len(acknowledged) > before)
                time.sleep(pauses.uniform(0, 0.5))
            finally:
                machine.cut_power()
    with closing(sqlite3.connect(machine.disk / "db")) as file:
        assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    machine.boot()
    until(lambda: b"hookshelf_spooled_requests 0\n" in machine.open("/metrics").read())
    return endpoint, acknowledged, set(stored_batches(machine, endpoint))


def test_nothing_acknowledged_is_lost(machine, app):
    endpoint, acknowledged, stored = run_and_cut(machine, app, CUTS)
    assert acknowledged <= stored
    assert_forwarded(machine, endpoint, app, set(map(sender_and_number, acknowledged)))
    print(f"{CUTS} cuts: {len(acknowledged)} acknowledged, all stored and forwarded")


def test_the_same_check_fails_with_syncing_off(machine, app):
    try:
        _, acknowledged, stored = run_and_cut(machine, app, 1, LD_PRELOAD="libeatmydata.so")
    except sqlite3.DatabaseError as damage:
        print(f"without syncing: {damage}")
    else:
        print(f"without syncing: {len(acknowledged - stored)} of {len(acknowledged)} lost")
        assert acknowledged - stored


def send_through_everything(machine, endpoint, name, acknowledged, is_over):
    """The requests have no event id, so nothing would hide one that is stored twice."""
    for number in count():
        if is_over:
            return
        with suppress(OSError, HTTPException):
            with machine.open(f"/in/{endpoint}", "POST", batch(name, number, "x" * (number * 97 % 9000)).encode()) as response:
                assert response.status == 200
                acknowledged[str(name), number] = json.load(response)["status"]
        time.sleep(0.03)


def test_the_spool_stores_each_once_through_kills_crashes_and_cuts(machine, app):
    with Postgres("127.0.0.1", free_port()) as postgres, ThreadPoolExecutor(8) as pool:
        env = {"HOOKSHELF_DATABASE_URL": postgres.create().url()}
        machine.boot(**env)
        endpoint = turn_everything_on(machine, app)
        machine.cut_power()
        machine.boot(**env)
        acknowledged, is_over, choices = {}, [], random.Random(2)
        senders = [pool.submit(send_through_everything, machine, endpoint, name, acknowledged, is_over) for name in range(8)]

        def interrupt(longest_pause):
            before = len(acknowledged)
            until(lambda: len(acknowledged) > before)
            time.sleep(choices.uniform(0, longest_pause))
            choices.choice([machine.kill, machine.cut_power, postgres.crash])()
            if not machine.processes:
                machine.boot(**env)

        try:
            for round in range(CUTS):
                # Every other crash meets commits in flight, whose results are then unknown.
                until(lambda: round % 2 or list(acknowledged.values())[-1:] == ["captured"])
                postgres.crash()
                interrupt(0.6)
                postgres.start()
                interrupt(0.4)
                postgres.crash()
                postgres.start()
        finally:
            is_over.append(True)
        for sender in senders:
            sender.result()
        until(lambda: b"hookshelf_spooled_requests 0\n" in machine.open("/metrics").read())
        until(lambda: machine.open("/api/status").status == 200)
        stored = list(map(sender_and_number, stored_batches(machine, endpoint)))
        assert_forwarded(machine, endpoint, app, acknowledged)
    assert len(stored) == len(set(stored)) and set(acknowledged) <= set(stored)
    in_order = [it for it in stored if it in acknowledged]
    assert sorted(in_order, key=lambda it: it[0]) == sorted(in_order)
    told = Counter(acknowledged.values())
    assert told["spooled"] and told["captured"]
    print(f"{CUTS} rounds: {len(acknowledged)} acknowledged, {told['spooled']} of them spooled, each stored once")

"""Faults on real hosts, under steady load. They run as root. `CLUSTER_ROUNDS` makes the run longer."""

import hashlib
import hmac
import itertools
import json
import os
import signal
import threading
import time
from collections import Counter, namedtuple
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from http.client import HTTPException

import pytest
from cluster_hosts import HERE
from harness import App, Client, until

ROUNDS = int(os.environ.get("CLUSTER_ROUNDS", 1))
Sent = namedtuple("Sent", "via status delivery body seconds")


def stripe_headers(body):
    now = int(time.time())
    return {"Stripe-Signature": f"t={now},v1=" + hmac.new(b"s", b"%d." % now + body, hashlib.sha256).hexdigest()}


class Load:
    """Senders through the balancer, and one straight to each receiver. Stripe's signature covers the time."""

    events = itertools.count()

    def __init__(self, cluster):
        self.cluster, self.app, self.sent, self.is_over = cluster, App(HERE), [], False
        threading.Thread(target=self.app.serve_forever, args=[0.02], daemon=True).start()
        retry = {"maxAttempts": 100, "baseMs": 10, "maxDelayMs": 100}
        self.endpoint = cluster.api.endpoint(provider="stripe", secret="s", forwardUrl=self.app.url, signing="refresh", retry=retry)
        self.app.answer = lambda request: 200 if abs(int(request.headers["Stripe-Signature"][2:12]) - time.time()) < 60 else 400
        hosts = [cluster.balancer, cluster.balancer, *cluster.receivers]
        self.senders = [threading.Thread(target=self.send_steadily, args=[host], daemon=True) for host in hosts]
        for sender in self.senders:
            sender.start()

    def send_steadily(self, host):
        while not self.is_over:
            body, started = json.dumps({"id": f"evt_{next(self.events)}"}).encode(), time.monotonic()
            try:
                with Client(3001, host=host.address).open(f"/in/{self.endpoint}", "POST", body, stripe_headers(body)) as response:
                    status, delivery = response.status, response.headers["X-Hookshelf-Delivery"]
            except (OSError, HTTPException):
                status, delivery = None, None
            self.sent.append(Sent(host, status, delivery, body, time.monotonic() - started))
            time.sleep(0.02)

    def wait_for(self, status, hosts, count=20):
        start = len(self.sent)
        until(lambda: all(sum(it.via == host and it.status == status for it in self.sent[start:]) >= count for host in hosts))

    @contextmanager
    def failing_none_at(self, hosts):
        start = len(self.sent)
        yield
        self.wait_for(200, hosts)
        theirs = [it for it in self.sent[start:] if it.via in hosts]
        assert {it.status for it in theirs} == {200}
        print(f"  {len(theirs)} requests elsewhere, the slowest in {max(it.seconds for it in theirs):.2f} s")

    def check(self, repeats_are_recorded=True):
        self.is_over = True
        for sender in self.senders:
            sender.join()
        api, path = self.cluster.api, f"/api/endpoints/{self.endpoint}"
        until(lambda: api.get(path)["counts"]["pending"] == 0)
        acknowledged = [it for it in self.sent if it.status == 200]
        assert 401 not in {it.status for it in self.sent}
        assert {it.body for it in acknowledged} <= {request.body for request in self.app.seen}

        seen = Counter(request.headers["X-Hookshelf-Delivery"] for request in self.app.seen)
        repeated = [delivery for delivery, times in seen.items() if times > 1]
        for delivery in repeated if repeats_are_recorded else []:
            *earlier, _ = api.get(f"/api/deliveries/{delivery}")["attemptHistory"]
            assert len(earlier) >= seen[delivery] - 1 and all(attempt["error"] for attempt in earlier)
        of_endpoint = f"FROM delivery WHERE endpoint_id = (SELECT id FROM endpoint WHERE public_id = '{self.endpoint}')"
        stored = int(self.cluster.database.sql(f"SELECT count(*) {of_endpoint} AND status = 'delivered'"))
        endpoint = api.get(path)
        assert {name: count for name, count in endpoint["counts"].items() if count} == {"delivered": stored}
        assert (stored, endpoint["destinations"][0]["pending"]) == (len(seen), 0)
        assert abs(int(self.cluster.database.sql(f"SELECT max(id >> 10) {of_endpoint}")) / 1000 - time.time()) < 600
        print(f"{len(acknowledged)} acknowledged, {stored} delivered, {len(repeated)} more than once")


@pytest.fixture
def load(cluster):
    load = Load(cluster)
    load.wait_for(200, [cluster.balancer, *cluster.receivers])
    yield load
    load.is_over = True
    load.app.shutdown()


def test_a_host_that_is_killed_frozen_or_cut_off_stops_no_other(cluster, load):
    with Client(3000, host=cluster.receivers[1].address).open("/healthz") as response:
        assert parsedate_to_datetime(response.headers["Date"]).timestamp() > time.time() + 3000
    victims = itertools.cycle([*zip(cluster.receivers * 3, cluster.forwarders * 2)])
    for fault, pair in zip(["killed", "frozen", "cut off"] * ROUNDS, victims):
        for victim in pair:
            print(victim.name, "is", fault)
            with load.failing_none_at([host for host in cluster.receivers if host != victim]):
                cluster.freeze_with_a_lock(victim)
                if fault == "killed":
                    victim.stop(signal.SIGKILL)
                elif fault == "cut off":
                    victim.plug(False)
                    victim.signal(signal.SIGCONT)
                forwarded = len(load.app.seen)
                until(lambda: len(load.app.seen) > forwarded + 100)
            victim.plug(True)
            victim.start() if fault == "killed" else victim.signal(signal.SIGCONT)
            cluster.wait_until_whole()
            load.wait_for(200, [cluster.balancer, *cluster.receivers])
    load.check()


def test_restarting_every_role_in_turn_fails_no_request(cluster, load):
    with load.failing_none_at([cluster.balancer]):
        for host in (cluster.receivers + cluster.forwarders) * ROUNDS:
            assert host.stop(signal.SIGTERM) == 0
            host.start()
            cluster.wait_until_whole()
            load.wait_for(200, cluster.receivers)
    load.check()
    assert len(load.app.seen) == len({request.body for request in load.app.seen})


def test_a_crash_of_the_database_loses_nothing_and_needs_no_restart(cluster, load):
    for _ in range(ROUNDS):
        cluster.database.crash()
        load.wait_for(503, cluster.receivers)
        cluster.database.start()
        cluster.wait_until_whole()
        load.wait_for(200, [cluster.balancer, *cluster.receivers])
    refused = [it.seconds for it in load.sent if it.status == 503]
    print(f"{len(refused)} got 503, the slowest in {max(refused):.2f} s")
    assert all(host.process.poll() is None for host in cluster.receivers + cluster.forwarders)
    # A forwarder's commits are not synced, so the record of an attempt can be lost with the server.
    load.check(repeats_are_recorded=False)


def test_with_spools_a_failover_gives_no_sender_an_error_or_a_long_wait(cluster, load, tmp_path):
    cluster.give_spools(tmp_path)
    everywhere, start = [cluster.balancer, *cluster.receivers], len(load.sent)
    with load.failing_none_at(everywhere):
        # The receivers are not told, and their commits in flight may have reached the standby.
        cluster.primary.plug(False)
        until(lambda: sum(it.delivery is None for it in load.sent[start:]) > 300)
        cluster.standby.run("pg_ctl", "promote", "-D", "data")
        cluster.database, cluster.standby = cluster.standby, None
        until(lambda: all(it.delivery for it in load.sent[-50:]), 60)
    assert max(it.seconds for it in load.sent[start:]) < 3
    cluster.wait_until_whole()
    load.check(repeats_are_recorded=False)

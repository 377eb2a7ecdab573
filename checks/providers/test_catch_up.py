"""Getting what never arrived, from imitations of GitHub, Stripe and Paddle."""

import json
import re
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import stripe
from harness import Server, free_port, until
from postgres_server import Postgres
from provider_imitations import GitHub, Paddle, Stripe


@pytest.fixture(scope="module")
def postgres():
    with Postgres("127.0.0.1", free_port()) as postgres:
        yield postgres.create()


@pytest.fixture(params=["sqlite", "postgresql"])
def either(request, tmp_path, postgres):
    postgres.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION hookshelf")
    with Server(tmp_path, **({} if request.param == "sqlite" else {"DATABASE_URL": postgres.url()})) as server:
        yield server


def test_what_github_sent_into_the_void_reaches_the_app_once_with_no_command(either, endpoint_at, app):
    github = GitHub()
    github.log("before-it-was-set", time.time() - 60)
    endpoint = endpoint_at(either, github, "acme/shop", forwardUrl=app.url)
    endpoint.connect()
    until(lambda: app.seen)
    either.stop()
    lost = [github.send() for _ in range(200)]
    assert {row["status_code"] for row in github.rows[2:]} == {502}
    other = Server(either.folder)
    other.env = either.env | other.env
    either.start()
    with other:
        until(lambda: endpoint.read()["catchUp"]["recovered"] == 200 and endpoint.read()["counts"]["delivered"] == 201)
    assert Counter(request.headers["X-GitHub-Delivery"] for request in app.seen[1:]) == Counter(lost)
    assert [row["guid"] for row in github.rows if row["redelivery"]] == lost
    assert endpoint.read()["catchUp"]["error"] is None and endpoint.read()["counts"]["duplicate"] == 0


def test_what_arrived_is_never_asked_for_and_a_resend_that_never_comes_only_five_times(either, endpoint_at):
    endpoint = endpoint_at(either, github := GitHub(), "acme", dedupe="off")
    endpoint.connect()
    deleted, erased, github.resends_arrive = github.send(), github.send(), False
    either.call("DELETE", f"{endpoint.path}/deliveries?eventId={deleted}")
    assert either.call("POST", "/api/erase", {"eventId": erased})["erased"] == 1
    github.send(is_lost=True)
    assert endpoint.catch_up(dryRun=True) == (4, 1, 0) and github.calls("attempts") == 0
    assert [endpoint.catch_up()[1:] for _ in range(7)] == [(1, 1)] * 5 + [(1, 0)] * 2
    assert github.calls("attempts") == 5 and endpoint.read()["catchUp"]["givenUp"] == 1


def test_it_looks_back_no_further_than_ids_are_remembered(tmp_path, endpoint_at):
    github = GitHub()
    for age in [7200, 3000, 1000]:
        github.log(f"age-{age}", time.time() - age)
    with Server(tmp_path, DEDUPE_TTL_SECONDS="3600") as server:
        endpoint = endpoint_at(server, github, "acme")
        endpoint.connect()
        assert endpoint.catch_up(since="2001-01-01T00:00:00Z", dryRun=True) == (3, 2, 0)
        assert "Requested  1" in re.sub(" +", "  ", server.command("catch-up", "test", "--since", "30m").stdout)
        assert endpoint.catch_up() == (3, 1, 1)


def test_a_revoked_token_or_a_deleted_hook_shows_and_alerts_until_it_is_fixed(server, endpoint_at):
    endpoint = endpoint_at(server, github := GitHub(), "acme")
    endpoint.connect()
    hooks, github.hooks = github.hooks, []
    assert endpoint.refusal("catch-up")["code"] == "no_webhook"
    github.hooks, github.token = hooks, "a-new-token"
    github.send(is_lost=True)
    assert "revoked" in endpoint.refusal("catch-up")["message"] and "401" in endpoint.read()["catchUp"]["error"]
    assert server.get("/api/alerts")["alerts"] == []
    with closing(sqlite3.connect(server.folder / "data/hookshelf.sqlite")) as database, database:
        database.execute("UPDATE catch_up SET failing_since = failing_since - 30 * 60000")
    assert [alert["kind"] for alert in server.get("/api/alerts")["alerts"]] == ["catch_up_failed"]
    server.call("PATCH", endpoint.path, {"providerApi": {**endpoint.api, "token": github.token}})
    until(lambda: endpoint.read()["catchUp"]["recovered"] == 1 and not server.get("/api/alerts")["alerts"])


@pytest.mark.parametrize("status, headers", [(429, "Retry-After"), (403, "Retry-After"), (403, "X-RateLimit-Reset")])
def test_nothing_is_called_while_a_rate_limit_says_to_wait(server, endpoint_at, status, headers):
    endpoint = endpoint_at(server, github := GitHub(), "acme")
    endpoint.connect()
    github.send(is_lost=True)
    times = []

    def limit(request):
        if request.method == "POST" and times.append(time.time()) or len(times) == 1:
            wait = {"Retry-After": "2"} if headers == "Retry-After" else {headers: str(int(times[0]) + 3), "X-RateLimit-Remaining": "0"}
            return status, {"message": "You have exceeded a secondary rate limit"}, wait

    github.before = limit
    assert endpoint.catch_up() == (2, 1, 1) and len(times) == 2 and times[1] - times[0] >= 2
    github.before = lambda request: (429, {}, {"Retry-After": "3000"})
    calls = len(github.seen)
    assert [endpoint.refusal("catch-up")["code"] for _ in range(2)] == ["rate_limited"] * 2 and len(github.seen) == calls + 1


def receiver_memory(server):
    pid = server.process.pid
    receiver = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0]
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{receiver}/status").read_text())[1]) * 1000


def test_a_hundred_thousand_take_flat_memory_within_the_rate_limit_and_are_listed_once(server, endpoint_at):
    endpoint = endpoint_at(server, github := GitHub(), "acme")
    for number in range(100_000):
        github.log(f"guid-{number}", time.time() - 3600 - (100_000 - number) * 2)
    endpoint.connect()
    memory, github.has_limits = [], True

    def watch(request):
        memory.append(receiver_memory(server))
        # Asking for them all would take ten hours.
        return (401, {}) if request.method == "POST" else None

    github.before = watch
    assert "401" in server.command("catch-up", "test").stderr
    assert github.calls("deliveries\\?") == 1002 and github.over_limit == 0
    print(f"the receiver grew by {(max(memory) - memory[300]) / 1e6:.1f} MB from the 300th page on")
    assert max(memory) - memory[300] < 5e6
    assert "401" in server.command("catch-up", "test").stderr and github.calls("deliveries\\?") == 1003
    with closing(sqlite3.connect(server.folder / "data/hookshelf.sqlite")) as database:
        assert database.execute("SELECT count(*), max(asks) FROM missing_event").fetchone() == (100_000, 0)


def test_stripes_events_are_fetched_oldest_first_and_pass_its_library(either, endpoint_at, app):
    endpoint = endpoint_at(either, imitation := Stripe(), forwardUrl=app.url, allowedAddresses=["127.0.0.1"])
    types = ["invoice.paid", *(f"other.type_{number}" for number in range(20))]
    endpoint.connect(events=types)
    imitation.hooks[0]["created"] -= 3600
    imitation.happen(age=7200)
    imitation.send(imitation.happen(age=61))
    imitation.happen("charge.failed")
    lost = [imitation.happen(padding=40_000) for _ in range(120)]
    # The webhook is older than the endpoint, so what it got before went to another URL.
    assert endpoint.catch_up() == (0, 0, 0)
    assert endpoint.catch_up(since="2001-01-01T00:00:00Z") == (121, 120, 120) and 0 < imitation.calls("events/evt_") < 30
    until(lambda: len(app.seen) == 121)
    secret = imitation.hooks[0]["secret"]
    for request in app.seen[1:]:
        stripe.Webhook.construct_event(request.body, request.headers["Stripe-Signature"], secret)
        assert json.loads(request.body) in lost and request.headers["X-Hookshelf-Fetched"] == "1"
    stored = either.get(f"{endpoint.path}/deliveries?limit=200")["deliveries"][::-1]
    assert [(it["eventId"], it["fetched"], it["verification"]) for it in stored[1:]] == [(it["id"], True, "valid") for it in lost]

    # Stripe's own retry comes late.
    imitation.send(lost[0])
    assert endpoint.catch_up()[1:] == (0, 0) and not stored[0]["fetched"]
    assert (endpoint.read()["counts"]["duplicate"], endpoint.read()["catchUp"]["recovered"]) == (1, 120)
    imitation.hooks[0]["application"] = "ca_1"
    assert "connected accounts" in endpoint.refusal("catch-up")["message"]
    assert either.call("PATCH", endpoint.path, {"scheme": {"eventIdPointer": "/data/object/id"}})["catchUp"] is None


def test_paddle_is_asked_only_once_it_has_stopped_retrying(either, endpoint_at):
    endpoint = endpoint_at(either, paddle := Paddle())
    endpoint.connect()
    retrying, *_ = [paddle.log(status) for status in ["needs_retry", "failed", "delivered", "failed"]]
    assert endpoint.catch_up() == (4, 4, 3) and endpoint.catch_up() == (4, 1, 0)
    retrying["status"] = "failed"
    assert endpoint.catch_up() == (4, 1, 1) and endpoint.catch_up() == (0, 0, 0)
    assert endpoint.read()["counts"]["captured"] == 4

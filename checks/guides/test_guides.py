"""Runs the guides' commands as they are written, with a made-up provider and app.

`deploy/checks` runs those of the guide to production, and `tests/forwarding/transforms.rs` the scripts.
"""

import base64
import hashlib
import hmac
import json
import os
import re
import signal
import subprocess
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import BINARY, ROOT, App, Client, Server, free_port, until
from postgres_server import Postgres

SECRET = "whsec_made-up"


class Guide:
    """Each call runs its next block of commands."""

    def __init__(self, name: str, server: Client, app: App, folder: Path, **env: str) -> None:
        blocks = re.findall(r"```sh\n(.*?)```", (ROOT / f"docs/guides/{name}.md").read_text(), re.S)
        self.blocks, self.folder = [textwrap.dedent(block) for block in blocks], folder
        self.stand_ins = {"localhost:4000": f"127.0.0.1:{app.port}"}
        self.env = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "HOOKSHELF_URL": server.url, **env}

    def command(self) -> list[str]:
        block = self.blocks.pop(0)
        for written, real in self.stand_ins.items():
            block = block.replace(written, real)
        # The variables that one block sets last into the next.
        return ["bash", "-eo", "pipefail", "-c", f"[ ! -f id ] || id=$(cat id)\n{block}echo $id > id"]

    def run(self) -> str:
        return subprocess.run(self.command(), cwd=self.folder, env=self.env, check=True, stdout=subprocess.PIPE, text=True).stdout

    @contextmanager
    def running(self, first_words: str = "") -> Iterator[None]:
        with subprocess.Popen(self.command(), cwd=self.folder, env=self.env, stdout=subprocess.PIPE, text=True, start_new_session=True) as shell:
            try:
                assert not first_words or any(line.startswith(first_words) for line in shell.stdout)
                yield
            finally:
                os.killpg(shell.pid, signal.SIGTERM)
                shell.communicate()


@pytest.fixture
def follow(app, tmp_path):
    guides = []

    def start(name, server, **env):
        guides.append(Guide(name, server, app, tmp_path, STRIPE_WEBHOOK_SECRET=SECRET, **env))
        return guides[-1]

    yield start
    assert [guide.blocks for guide in guides] == [[]], "a block was not run"


def id_of(server, name):
    return next(it["id"] for it in server.get("/api/endpoints")["endpoints"] if it["name"] == name)


def stripe(server, name, event, kind="invoice.paid", header="Stripe-Signature"):
    body, now = json.dumps({"id": event, "type": kind, "email": "customer@example.com"}).encode(), int(time.time())
    signature = hmac.new(SECRET.encode(), b"%d.%s" % (now, body), hashlib.sha256).hexdigest()
    return server.deliver(id_of(server, name), body, {header: f"t={now},v1={signature}"})


def test_stripe(follow, server, app):
    guide = follow("stripe", server)
    guide.run()
    stripe(server, "payments", "early")
    guide.run()
    until(lambda: app.seen)
    for _ in range(2):
        guide.run()
    [endpoint] = server.get("/api/endpoints")["endpoints"]
    assert (endpoint["counts"]["delivered"], endpoint["signing"], endpoint["warnings"]) == (2, "auto", [])


def test_a_failing_signature(follow, server, app):
    server.endpoint(name="payments", provider="stripe", secret="whsec_wrong", forwardUrl=app.url)
    stripe(server, "payments", "1")
    guide = follow("failing-signature", server, NEW_SECRET=SECRET)
    assert "another secret" in guide.run() and "valid" in guide.run()
    guide.run()
    until(lambda: app.seen)
    guide.run()
    stripe(server, "billing", "1", header="Acme-Signature")
    guide.run()
    assert server.finished(stripe(server, "billing", "2", header="Acme-Signature"))["verification"] == "valid"


def has_listener(server, name):
    return any(it["online"] for it in server.get(f"/api/endpoints/{id_of(server, name)}")["destinations"])


def test_a_laptop_and_ci(follow, server, app, tmp_path):
    server.endpoint(name="payments", provider="stripe", secret=SECRET)
    guide = follow("laptop-and-ci", server)
    with guide.running():
        until(lambda: has_listener(server, "payments"))
        assert server.finished(stripe(server, "payments", "1"))["status"] == "delivered"

    local, tunnel = Client(free_port()), Client(free_port())
    guide.env |= {"HOOKSHELF_PORT": str(local.port), "HOOKSHELF_URL": local.url}
    guide.stand_ins["3001"], guide.folder = str(tunnel.port), tmp_path / "laptop"
    guide.folder.mkdir()
    with guide.running("dashboard:"):
        assert tunnel.deliver(local.endpoint(), b"a") and tunnel.open("/api/endpoints").status == 404
    with guide.running("dashboard:"):
        guide.run()
        assert "invoice.paid" in guide.run()


def test_an_incident(follow, server, app):
    server.endpoint(name="payments", provider="stripe", secret=SECRET, forwardUrl=app.url, retry={"maxAttempts": 1})
    app.answer = lambda request: (500, b"KeyError: tax_id")
    server.finished(stripe(server, "payments", "1", "invoice.payment_failed"))
    guide = follow("incident", server)
    guide.stand_ins["6f1c09a2b7d43e58"] = guide.run().splitlines()[1].split()[0]
    app.answer = lambda request: 200
    guide.run()
    until(lambda: not server.get("/api/alerts")["alerts"])
    guide.run()


def test_a_team(follow, app, tmp_path):
    guide = follow("team", Client(0))
    settings = dict(line.removeprefix("HOOKSHELF_").split("=") for line in guide.run().split())
    with Server(tmp_path, **settings) as server:
        guide.env |= {"HOOKSHELF_URL": server.url, "HOOKSHELF_ADMIN_TOKEN": server.token}
        for name in ["payments", "payments-test"]:
            server.endpoint(name=name, provider="stripe", secret=SECRET)
        guide.run()
        with guide.running():
            until(lambda: has_listener(server, "payments-test"))
            assert server.finished(stripe(server, "payments-test", "1"))["status"] == "delivered"
        printed = [guide.run() for _ in range(5)]
        assert "token.revoke" in printed[-1] and server.get("/api/deliveries")["deliveries"] == []


def test_transforms(follow, server, app, tmp_path):
    endpoint = server.endpoint(name="github")
    server.call("POST", f"/api/endpoints/{endpoint}/destinations", {"name": "slack", "url": app.url})
    (tmp_path / "script.js").write_text("function handler(webhook) { webhook.body = 'reshaped'; return webhook }")
    guide = follow("transforms", server)
    guide.stand_ins["DELIVERY_ID"] = server.deliver(endpoint, b"a")
    assert "reshaped" in guide.run()
    server.finished(server.deliver(endpoint, b"b"))
    assert b"reshaped" in [request.body for request in app.seen]


def test_several_hosts(follow, tmp_path):
    with Server(tmp_path) as server:
        delivery = server.deliver(server.endpoint(), b"kept")
    with Postgres("127.0.0.1", free_port()) as postgres:
        guide, url = follow("several-hosts", server), postgres.create().url().rstrip("?")
        guide.stand_ins |= {"/var/lib/hookshelf": "data", "postgres://hookshelf:choose-one@db.example.com/hookshelf": url}
        guide.run()
        names = re.findall(r"^HOOKSHELF_(\w+)=", guide.blocks.pop(), re.M)
        assert all(f"`HOOKSHELF_{name}`" in (ROOT / "docs/settings.md").read_text() for name in names)
        with Server(tmp_path, DATABASE_URL=url) as moved:
            assert moved.get("/api/status")["database"] == "postgresql"
            assert moved.get(f"/api/deliveries/{delivery}")["bodyText"] == "kept"



def test_a_multi_tenant_app(follow, server, app):
    endpoint = server.endpoint(name="shopify", provider="shopify", secret=SECRET, forwardUrl=app.url)

    def send(shop, topic, fields):
        body = json.dumps(fields).encode()
        signature = base64.b64encode(hmac.digest(SECRET.encode(), body, "sha256")).decode()
        headers = {"X-Shopify-Hmac-Sha256": signature, "X-Shopify-Topic": topic, "X-Shopify-Shop-Domain": f"{shop}.myshopify.com"}
        return server.deliver(endpoint, body, headers)

    app.answer = lambda request: 200 if b"order" in request.body else 500
    products = [send("busy", "products/update", {"id": number}) for number in range(30)]
    guide = follow("multi-tenant", server)
    guide.run()
    assert server.finished(send("quiet", "orders/create", {"id": "order"}))["status"] == "delivered"
    guide.run()
    assert "Cancelled" in guide.run()
    assert {server.finished(it)["reason"] for it in products} == {"cancelled"}
    guide.run()
    for topic in ["customers/create", "customers/update"]:
        send("quiet", topic, {"id": 42})
    until(lambda: server.get("/api/failures")["blocked"])
    assert "quiet.myshopify.com 42" in guide.run()


def test_the_examples_of_the_reference(server, app, tmp_path):
    server.endpoint(name="payments", provider="stripe", secret=SECRET, forwardUrl=app.url)
    server.finished(stripe(server, "payments", "1"))
    (tmp_path / "hookshelf.toml").write_text(re.search(r"```toml\n(.*?)```", (ROOT / "docs/cli.md").read_text(), re.S)[1])
    # The others' commands are run by `deploy/checks`, or run these checks and the benchmark.
    pages = sorted({page.stem for page in (ROOT / "docs").glob("*.md")} - {"operations", "development", "figures"})
    for page in pages:
        guide = Guide(f"../{page}", server, app, tmp_path, STRIPE_WEBHOOK_SECRET=SECRET, AUDIT_TOKEN="made-up")
        guide.stand_ins["localhost:3000"] = f"127.0.0.1:{server.port}"
        while guide.blocks:
            assert '"error"' not in guide.run(), page
    assert json.loads((tmp_path / "fixtures/invoice.paid.json").read_text())["id"] == "1"


def test_the_readme(server, app, tmp_path):
    guide = Guide("../../README", server, app, tmp_path)
    del guide.blocks[0]  # It builds and tests.
    assert "delivered" in guide.run() and app.seen[0].headers["X-Hub-Signature-256"] and not guide.blocks


def test_every_link_in_the_manual_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert target.exists() and (not anchor or anchor in anchors), (page.name, path, anchor)

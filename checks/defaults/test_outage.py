"""With default settings, an app that verifies with Stripe's own library is down for six hours of a fake clock."""

import hmac
import json
import sys
import time
from datetime import datetime
from pathlib import Path

import stripe
from harness import App, Server, free_port, serving, until

SECRET = "whsec_made_up_for_this_check"
STEP = 15 * 60


class Clock:
    """Moves the wall clock of hookshelf's processes, and of the library in this one."""

    def __init__(self, file):
        self.file, self.offset = file, 0
        self.advance(0)
        self.env = {
            "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }

    def time(self):
        return time.time() + self.offset

    def advance(self, seconds):
        self.offset += seconds
        next_file = self.file.with_suffix(".next")
        next_file.write_text(f"+{self.offset}")
        next_file.replace(self.file)


def test_every_event_is_accepted_once_with_nobody_touching_hookshelf(tmp_path, monkeypatch):
    clock, port, sent, accepted = Clock(tmp_path / "clock"), free_port(), [], []
    monkeypatch.setattr(sys.modules[stripe.Webhook.__module__], "time", clock)

    def verify(request):
        try:
            accepted.append(stripe.Webhook.construct_event(request.body, request.headers["Stripe-Signature"], SECRET).id)
        except stripe.SignatureVerificationError:
            return 400
        return 200

    def send(kind):
        sent.append(f"evt_{len(sent):03}")
        body, now = json.dumps({"id": sent[-1], "object": "event", "type": kind}), int(clock.time())
        signature = hmac.digest(SECRET.encode(), f"{now}.{body}".encode(), "sha256").hex()
        server.deliver(endpoint, body.encode(), {"Stripe-Signature": f"t={now},v1={signature}"})

    def is_idle():
        probes = [group["nextProbeAt"] for group in server.get("/api/failures")["failures"]]
        is_probe_due = any(datetime.fromisoformat(at).timestamp() <= clock.time() for at in probes)
        return not is_probe_due and server.get("/api/status")["oldestDueAt"] is None

    def counts():
        return server.get(f"/api/endpoints/{endpoint}")["counts"]

    server = Server(tmp_path)
    server.env.update(clock.env)
    with server:
        endpoint = server.endpoint(provider="stripe", secret=SECRET, forwardUrl=f"http://127.0.0.1:{port}/hook")
        while clock.offset < 6 * 3600:
            for kind in ["invoice.paid", "invoice.paid", "customer.updated"]:
                send(kind)
            until(is_idle)
            clock.advance(STEP)
        until(is_idle)
        assert counts()["dead"] >= len(sent) / 2

        app = App(port=port)
        app.answer = verify
        with serving(app):
            clock.advance(STEP)
            until(lambda: counts()["pending"] == counts()["unresolved"] == 0 and len(accepted) >= len(sent))
            # Nothing more comes later.
            clock.advance(STEP)
            until(is_idle)
        assert sorted(accepted) == sent and len(app.seen) == len(sent)

"""A Slack command and a Twilio call, which get the reply of a real app under gunicorn."""

import json
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import free_port, running
from sdks.replying_app import SECRET
from slack_sdk.signature import SignatureVerifier
from twilio.request_validator import RequestValidator

# What the shipped nginx.conf adds.
PROXIED = {"Host": "hooks.example.com", "X-Forwarded-Proto": "https", "Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture(scope="module")
def app_url():
    port = free_port()
    with running(["gunicorn", "--chdir", Path(__file__).parent, "--bind", f"127.0.0.1:{port}", "replying_app:app"], port):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(params=["forwarder", "listen"])
def responding(request, server, app_url):
    with ExitStack() as stack:

        def create(provider):
            endpoint, url = server.endpoint(provider=provider, secret=SECRET), f"{app_url}/{provider}"
            if request.param == "listen":
                stack.enter_context(server.listening(endpoint, "--to", url, "--signing", "refresh"))
            else:
                server.call("POST", f"/api/endpoints/{endpoint}/destinations", {"name": "pc", "url": url, "signing": "refresh"})
            server.call("PATCH", f"/api/endpoints/{endpoint}", {"respondFrom": {"destination": "pc", "withinMs": 20_000}})
            return f"/in/{endpoint}"

        yield create


def test_a_slack_command_gets_its_reply(server, responding):
    body, now = "command=%2Fdeploy&text=shop", str(int(time.time()))
    signature = SignatureVerifier(SECRET).generate_signature(timestamp=now, body=body)
    headers = {**PROXIED, "X-Slack-Request-Timestamp": now, "X-Slack-Signature": signature}
    with server.open(responding("slack"), "POST", body.encode(), headers) as response:
        assert (response.headers["Content-Type"], json.load(response)) == ("application/json", {"text": "Deploying shop"})


def test_a_twilio_call_gets_its_twiml(server, responding):
    path = responding("twilio")
    signature = RequestValidator(SECRET).compute_signature(f"https://hooks.example.com{path}", {"From": "+15550100"})
    with server.open(path, "POST", b"From=%2B15550100", {**PROXIED, "X-Twilio-Signature": signature}) as response:
        assert response.headers["Content-Type"].startswith("text/xml")
        assert b"<Say>Hello, +15550100</Say>" in response.read()

"""The Slack and Twilio checks again, with the receiver and the forwarders on different hosts."""

import pytest
from cluster_hosts import HERE
from harness import ROOT, Client, free_port, running
from sdks.replying_app import SECRET
from sdks.test_responses import test_a_slack_command_gets_its_reply, test_a_twilio_call_gets_its_twiml  # noqa: F401


@pytest.fixture
def server(cluster):
    return Client(3001, host=cluster.receivers[0].address)


@pytest.fixture
def responding(cluster):
    port = free_port()
    addresses = ["--bind", f"127.0.0.1:{port}", "--bind", f"{HERE}:{port}"]

    def create(provider):
        url = f"http://{HERE}:{port}/{provider}"
        endpoint = cluster.api.endpoint(provider=provider, secret=SECRET, forwardUrl=url, signing="refresh")
        respond_from = {"destination": "default", "withinMs": 20_000}
        cluster.api.call("PATCH", f"/api/endpoints/{endpoint}", {"respondFrom": respond_from})
        return f"/in/{endpoint}"

    with running(["gunicorn", "--chdir", ROOT / "checks/sdks", *addresses, "replying_app:app"], port):
        yield create

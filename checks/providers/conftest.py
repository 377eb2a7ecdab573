import json
from contextlib import ExitStack

import pytest
from harness import Server, serving
from provider_imitations import TOKEN


class Connected:
    """An endpoint whose `providerApi` names an imitation."""

    def __init__(self, server: Server, provider, target: str | None, **fields):
        self.server, self.provider = server, provider
        self.api = {"token": TOKEN, "url": provider.url, **({"target": target} if target else {})}
        self.id = server.endpoint(provider=type(provider).__name__.lower(), providerApi=self.api, **fields)
        self.path = f"/api/endpoints/{self.id}"

    def connect(self, **fields):
        return self.server.call("POST", f"{self.path}/connect", fields)

    def catch_up(self, **fields):
        counts = self.server.call("POST", f"{self.path}/catch-up", fields)
        return counts["listed"], counts["missing"], counts["requested"]

    def refusal(self, action, **fields):
        with self.server.open(f"{self.path}/{action}", "POST", json.dumps(fields).encode()) as response:
            text = response.read().decode()
        assert response.status >= 400 and TOKEN not in text, text
        return json.loads(text)["error"]

    def read(self):
        return self.server.get(self.path)


@pytest.fixture
def endpoint_at():
    with ExitStack() as cleanup:
        yield lambda server, provider, target=None, **fields: Connected(server, cleanup.enter_context(serving(provider)), target, **fields)

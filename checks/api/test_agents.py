"""`hookshelf mcp` with the official client, and schemas with an outside validator."""

import asyncio
import json
import random

import jsonschema
import pytest
from harness import BINARY, github, until
from mcp import StdioServerParameters
from mcp.client import Client

READING = {"status", "list_failures", "search_deliveries", "get_delivery", "explain_signature", "get_schema", "wait_for_delivery"}


def send(server, endpoint, number, fields, secret="s"):
    body = json.dumps(fields).encode()
    return server.deliver(endpoint, body, {**github(secret, body, str(number), "order"), "X-Api-Key": "senders-own-key"})


def session(server, use, *flags, mode="auto"):
    async def run():
        parameters = StdioServerParameters(command=str(BINARY), args=["mcp", "--server", server.url, *flags])
        async with Client(parameters, mode=mode) as client:

            async def call(name, fails=False, **arguments):
                result = await client.call_tool(name, arguments)
                [content] = result.content
                assert result.is_error == fails and len(content.text) < 50_000, content.text[:500]
                assert "secret-path" not in content.text and "senders-own-key" not in content.text
                assert "untrusted" in json.loads(content.text)["notice"]
                return json.loads(content.text)["data"]

            await use(client, call)

    asyncio.run(run())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_agent_reads_the_clue_and_replays(server, app, mode):
    app.answer = lambda request: 200 if b"tax_id" in request.body else (422, b"KeyError")
    endpoint = server.endpoint(name="shop", provider="github", secret="s", forwardUrl=f"{app.url}/secret-path")
    for number in range(30):
        server.finished(send(server, endpoint, number, {"n": number, **({"tax_id": "x"} if number % 3 else {})}))
    forged = send(server, endpoint, 99, {}, "wrong")

    async def use(client, call):
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools} == READING | {"replay", "send_sample"}
        for tool in tools:
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert (await call("status"))["endpoints"][0]["health"] == "refusing"
        [group] = (await call("list_failures", endpoint="shop"))["failures"]
        assert group["clues"][0]["selector"] == "/tax_id"
        failed = await call("get_delivery", id=group["clues"][0]["failedId"])
        assert "tax_id" not in failed["bodyText"] 
        assert len((await call("search_deliveries", status="failed", limit=4))["deliveries"]) == 4
        assert (await call("explain_signature", id=forged))["result"] == "signature_mismatch"
        assert (await call("get_schema", endpoint="shop", event_type="order"))["required"] == ["n"]
        assert "forged" in (await call("replay", fails=True, id=forged))["error"]
        assert "limti" in (await call("search_deliveries", fails=True, limti=1))["error"]
        assert (await call("replay", id=failed["id"]))["attempts"][0]["statusCode"] == 422

        app.answer = lambda request: 200
        assert await call("replay", failure=group["key"]) == {"matched": 10, "queued": 10, "result": "none failed again"}
        waiting = asyncio.create_task(call("wait_for_delivery", endpoint="shop", event_type="ping"))
        sample = await call("send_sample", endpoint="shop", event_type="ping")
        assert (sample["status"], (await waiting)["id"]) == ("delivered", sample["id"])

    session(server, use, "--allow-changes", mode=mode)


def test_without_the_flag_nothing_changes_and_a_large_body_is_cut(server):
    delivery = server.deliver(server.endpoint(), b"x" * 900_000)

    async def use(client, call):
        assert {tool.name for tool in (await client.list_tools()).tools} == READING
        assert (await call("get_delivery", id=delivery))["bodyText"].endswith("more bytes left out]")
        with pytest.raises(Exception, match="allow-changes"):
            await client.call_tool("replay", {"id": delivery})

    session(server, use)


def any_json(chance, depth=0):
    return chance.choice(
        [None, True, chance.randint(-9, 10**20), chance.random(), 1e30, "secret text"]
        + [[any_json(chance, depth + 1) for _ in range(chance.randint(0, 2))] for _ in range(depth < 3)]
        + [{name: any_json(chance, depth + 1) for name in chance.sample(["a", "$ref", "a/b", "é", "", "7"], 3)} for _ in range(depth < 3)] * 3
    )


@pytest.mark.parametrize("count", [2, 5, 150])
def test_every_stored_payload_satisfies_the_schema(server, count):
    chance, endpoint = random.Random(count), server.endpoint(provider="github", secret="s")
    payloads = [{"id": number, "data": any_json(chance)} for number in range(count)]
    for payload in payloads:
        send(server, endpoint, payload["id"], payload)
    schema = until(lambda: server.get(f"/api/endpoints/{endpoint}/schema?eventType=order"))
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    assert all(map(validator.is_valid, payloads)) and "secret text" not in json.dumps(schema)
    assert not validator.is_valid({"data": payloads[0]["data"]}) and not validator.is_valid({**payloads[0], "id": "1"})

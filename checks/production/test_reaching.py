"""Standard Webhooks against its own library, OAuth2 against Glewlwyd, and AWS against botocore and moto."""

import base64
import json
import os
import shutil
import sqlite3
from pathlib import Path

import boto3
import jwt
import pytest
import requests
import svix.webhooks
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from harness import Server, free_port, github, running, until
from moto.server import ThreadedMotoServer
from standardwebhooks import Webhook, WebhookVerificationError

NEW, OLD, OTHER = ("whsec_" + base64.b64encode(letter * 32).decode() for letter in [b"n", b"o", b"x"])
KEYS = {"accessKeyId": "AKIAMADEUP", "secretAccessKey": "made/up+key"}


def destination(server, endpoint, **fields):
    return server.call("POST", f"/api/endpoints/{endpoint}/destinations", {"name": "app", **fields})


def test_the_standard_library_takes_each_attempt_with_either_secret(server, app):
    app.answer = lambda _: 500 if len(app.seen) == 1 else 200
    endpoint, body = server.endpoint(provider="github", secret="s", retry={"baseMs": 1}), '{"é": 1.0}'.encode()
    destination(server, endpoint, url=app.url, signing="standard-webhooks", signingSecret=NEW, previousSigningSecret=OLD)
    forged = {"svix-id": "a", "svix-timestamp": "1", "svix-signature": "v1,AAAA", "webhook-id": "b", "Connection": "close, webhook-signature"}
    assert server.finished(server.deliver(endpoint, body, github("s", body, "1") | forged))["status"] == "delivered"
    for request in app.seen:
        for verifier in [Webhook(NEW), Webhook(OLD), svix.webhooks.Webhook(NEW)]:
            verifier.verify(request.body, dict(request.headers))
        with pytest.raises(WebhookVerificationError):
            Webhook(OTHER).verify(request.body, dict(request.headers))
    assert app.seen[0].headers["webhook-id"] == app.seen[1].headers["webhook-id"] != "b"


@pytest.fixture
def glewlwyd(tmp_path):
    """Its URL. It has the client `relay`, which may have the scope `hooks`."""
    program, port = Path(shutil.which("glewlwyd")).resolve(), free_port()
    root = program.parents[2]
    with sqlite3.connect(tmp_path / "glewlwyd.sqlite") as database:
        database.executescript((root / "usr/share/dbconfig-common/data/glewlwyd/install/sqlite3").read_text())
    modules = {"user_module": "user", "client_module": "client", "user_auth_scheme_module": "scheme", "plugin_module": "plugin"}
    (tmp_path / "glewlwyd.conf").write_text(
        f'port={port}\nbind_address="127.0.0.1"\nexternal_url="http://127.0.0.1:{port}"\napi_prefix="api"\nlogin_url="login.html"\n'
        'log_mode="console"\nlog_level="ERROR"\ncookie_secure=0\nadmin_scope="g_admin"\nprofile_scope="g_profile"\n'
        + "".join(f'{name}_path="{root}/usr/lib/glewlwyd/{folder}"\n' for name, folder in modules.items())
        + f'database={{type="sqlite3"\npath="{tmp_path}/glewlwyd.sqlite"}};\n'
    )
    with running([program, f"--config-file={tmp_path}/glewlwyd.conf"], port), requests.Session() as admin:
        admin.trust_env, url = False, f"http://127.0.0.1:{port}/api"
        durations = {f"{name}-duration": 3600 for name in ["access-token", "refresh-token", "code"]}
        grants = {f"auth-type-{name}-enabled": name == "client" for name in ["code", "implicit", "password", "client", "refresh"]}
        parameters = {"jwt-type": "sha", "jwt-key-size": "256", "key": "k" * 32, "refresh-token-rolling": False, "scope": [], **durations, **grants}
        for path, fields in [
            # The login that its schema comes with.
            ("auth", {"username": "admin", "password": "password"}),
            ("scope", {"name": "hooks", "password_required": False}),
            ("mod/plugin", {"module": "oauth2-glewlwyd", "name": "oauth", "display_name": "OAuth2", "parameters": parameters}),
            ("client", {"client_id": "relay", "confidential": True, "password": "made-up", "enabled": True, "scope": ["hooks"], "authorization_type": ["client_credentials"]}),
        ]:
            response = admin.post(f"{url}/{path}/", json=fields)
            assert response.ok, (path, response.text)
        yield f"{url}/oauth/token"


def test_a_real_token_server_gives_a_token_and_its_refusal_is_an_outage(server, app, glewlwyd):
    auth = {"type": "oauth2", "tokenUrl": glewlwyd, "clientId": "relay", "clientSecret": "made-up", "scope": "hooks"}
    assert server.attempt(url=app.url, auth=auth)["statusCode"] == 200
    claims = jwt.decode(app.seen[0].headers["Authorization"].removeprefix("Bearer "), "k" * 32, ["HS256"])
    assert (claims["client_id"], claims["scope"]) == ("relay", "hooks")

    endpoint = server.endpoint()
    wrong = destination(server, endpoint, url=app.url, auth=auth | {"clientSecret": "wrong"})
    delivery = server.deliver(endpoint, b"x")
    assert "no OAuth2 token" in until(lambda: server.get(f"/api/destinations/{wrong['id']}")["lastError"])
    server.call("PATCH", f"/api/destinations/{wrong['id']}", {"auth": auth})
    assert server.finished(delivery)["status"] == "delivered" and len(app.seen) == 2


def assert_signed(request, credentials, service):
    """Signs the same request with botocore."""
    offered = request.headers["Authorization"]
    names = offered.split("SignedHeaders=")[1].split(",")[0].split(";")
    copy = AWSRequest(request.method, f"http://{request.headers['Host']}{request.path}", {name: request.headers[name] for name in names}, request.body)
    copy.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = SigV4Auth(credentials, service, "eu-west-1")
    assert offered.endswith("Signature=" + signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy))
    assert f"Credential={credentials.access_key}/" in offered and len(request.headers.get_all("X-Amz-Date")) == 1


def test_botocore_makes_the_same_signature(tmp_path, app):
    server = Server(tmp_path)
    server.env |= {"AWS_ACCESS_KEY_ID": "ASIAMADEUP", "AWS_SECRET_ACCESS_KEY": "other", "AWS_SESSION_TOKEN": "made-up-session"}
    app.answer = lambda request: (200, str(request.headers).encode())
    with server:
        for keys, credentials, host in [(KEYS, Credentials(*KEYS.values()), None), ({}, Credentials("ASIAMADEUP", "other"), "api.test")]:
            endpoint = server.endpoint()
            destination(server, endpoint, url=f"{app.url}/prod/a%20b?z=1", host=host, auth={"type": "aws", "region": "eu-west-1", "service": "execute-api", **keys})
            senders = {"Content-Type": "a/b;  c=d", "X-Amz-Sns-Topic-Arn": "arn", "X-Amz-Date": "old", "Authorization": "Basic eDp5"}
            delivery = server.finished(server.deliver(f"{endpoint}/x@y/%C3%A9?a=b%20c&e=", b"\xff\x00", senders))
            assert_signed(app.seen[-1], credentials, "execute-api")
        assert app.seen[-1].headers["X-Amz-Security-Token"] == "made-up-session" and "made-up-session" not in json.dumps(delivery)


@pytest.fixture(scope="module")
def sqs():
    port = free_port()
    moto = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    moto.start()
    yield boto3.client("sqs", "eu-west-1", endpoint_url=f"http://127.0.0.1:{port}", aws_access_key_id="a", aws_secret_access_key="b")
    moto.stop()


QUEUE = {"type": "aws", "region": "eu-west-1", "service": "sqs"}


def take(sqs, queue):
    [message] = sqs.receive_message(QueueUrl=queue, MessageAttributeNames=["All"], AttributeNames=["All"])["Messages"]
    sqs.delete_message(QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"])
    return message["Body"], {name: it["StringValue"] for name, it in message["MessageAttributes"].items()} | message["Attributes"]


def test_each_delivery_is_one_message_with_its_bytes(server, sqs):
    queue = sqs.create_queue(QueueName="hooks.fifo", Attributes={"FifoQueue": "true"})["QueueUrl"]
    endpoint = server.endpoint(provider="github", secret="s", subject="/customer")
    destination(server, endpoint, url=queue, auth=QUEUE | KEYS)

    def send(body):
        return server.finished(server.deliver(f"{endpoint}/a?b=c", body, github("s", body, os.urandom(8).hex(), "issues")))

    delivery = send(text := '{"customer": "cus_1", "n": "é\u2028"}\r\n'.encode())
    body, attributes = take(sqs, queue)
    assert body.encode() == text and json.loads(attributes["headers"])["x-github-event"] == "issues" and "bodyEncoding" not in attributes
    names = ["deliveryId", "endpointId", "eventId", "eventType", "path", "MessageGroupId"]
    assert [attributes[name] for name in names] == [delivery["id"], endpoint, delivery["eventId"], "issues", "/a?b=c", "cus_1"]
    for forbidden in [b"\xff", b"a\x00", "\ufffe".encode()]:
        send(forbidden)
        body, attributes = take(sqs, queue)
        assert (base64.b64decode(body), attributes["bodyEncoding"]) == (forbidden, "base64")
    send(b'{"customer": "with a space"}')
    assert " " not in take(sqs, queue)[1]["MessageGroupId"]
    send(b"")
    assert take(sqs, queue)[1]["bodyEncoding"] == "empty"

    too_large = send(b"x" * 2**20)
    assert too_large["status"] == "failed" and "too large for SQS" in too_large["attemptHistory"][0]["error"]
    sqs.delete_queue(QueueUrl=queue)
    assert "Check the queue's URL" in send(b"x")["attemptHistory"][0]["error"]


def test_a_web_identity_is_traded_for_keys(tmp_path, sqs, app):
    (tmp_path / "identity").write_text("made.up.token\n")
    server = Server(tmp_path)
    server.env |= {"AWS_WEB_IDENTITY_TOKEN_FILE": "identity", "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/relay", "AWS_ENDPOINT_URL_STS": sqs.meta.endpoint_url}
    with server:
        queue = sqs.create_queue(QueueName="plain")["QueueUrl"]
        assert server.attempt(b"hello", url=queue, auth=QUEUE)["error"] is None and take(sqs, queue)[0] == "hello"
        server.attempt(url=app.url, auth=QUEUE | {"service": "lambda"})
        assert "Credential=ASIA" in app.seen[0].headers["Authorization"] and app.seen[0].headers["X-Amz-Security-Token"]


def test_throttling_is_retried_whatever_its_status_and_missing_keys_are_named(server, app):
    app.answer = lambda _: (403, b'{"__type":"com.amazonaws.sqs#RequestThrottled"}') if len(app.seen) == 1 else (200, b'{"MessageId":"1"}')
    endpoint = server.endpoint(retry={"baseMs": 1})
    destination(server, endpoint, url=f"{app.url}/1/queue", auth=QUEUE | KEYS)
    assert server.finished(server.deliver(endpoint, b"x"))["status"] == "delivered"
    assert_signed(app.seen[1], Credentials(*KEYS.values()), "sqs")
    assert "set AWS_ACCESS_KEY_ID" in server.attempt(url=f"{app.url}/1/queue", auth=QUEUE)["error"]

"""Fetching providers' keys. All calls go to a proxy on loopback, which answers them itself and connects to no one."""

import base64
import json
import ssl
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from harness import ROOT, Server, until

HOSTS = ["sns.us-west-2.amazonaws.com", "api.paypal.com", "www.googleapis.com", "production.plaid.com"]


class Stub(ThreadingHTTPServer):
    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.tls, self.documents, self.calls = tls, {}, []
        self.may_answer = threading.Event()
        self.may_answer.set()


class Handler(BaseHTTPRequestHandler):
    server: Stub

    def do_CONNECT(self) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            Handler(tunnel, self.client_address, self.server)

    def do_GET(self) -> None:
        url = f"https://{self.headers['Host']}{self.path}"
        self.server.calls.append((url, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
        self.server.may_answer.wait(30)
        document = self.server.documents.get(url)
        self.send_response(302 if document is None else 200)
        self.send_header("Location", f"https://{HOSTS[1]}/elsewhere")
        self.send_header("Content-Length", str(len(document or "")))
        self.end_headers()
        self.wfile.write((document or "").encode())

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


@pytest.fixture
def stub(pki: Path) -> Iterator[Stub]:
    names = ",".join(f"DNS:{host}" for host in HOSTS)
    sign = f"openssl x509 -req -in issued.csr -CA ca.pem -CAkey ca.key -out stub.pem -extfile <(echo subjectAltName={names})"
    subprocess.run(["bash", "-ec", sign], cwd=pki, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pki / "stub.pem", pki / "issued.key")
    with Stub(tls) as stub:
        threading.Thread(target=stub.serve_forever, args=[0.02], daemon=True).start()
        yield stub
        stub.may_answer.set()
        stub.shutdown()


@pytest.fixture
def server(stub: Stub, pki: Path, tmp_path: Path) -> Iterator[Server]:
    server = Server(tmp_path, FORWARD_PROXY=f"http://127.0.0.1:{stub.server_address[1]}")
    server.env["SSL_CERT_FILE"] = str(pki / "ca.pem")
    with server:
        yield server


def vectors(provider: str) -> list[dict]:
    return json.loads((ROOT / f"shared/signature/vectors/{provider}.json").read_text())


def endpoint_for(server: Server, vector: dict) -> str:
    # The vectors were signed long ago.
    fields = {name: vector[name] for name in ["provider", "secret", "scheme"]}
    return server.endpoint(**fields, toleranceSeconds=4_000_000_000)


def send(server: Server, endpoint: str, vector: dict, **headers: str) -> int:
    body = base64.b64decode(vector["bodyBase64"])
    with server.open(f"/in/{endpoint}", "POST", body, {**dict(vector["headers"]), **headers}) as response:
        return response.status


@pytest.mark.parametrize("provider", ["aws-sns", "paypal", "google-pubsub", "plaid"])
def test_vectors_get_their_verdicts_with_one_fetch_and_none_that_is_forbidden(server, stub, provider):
    for vector in vectors(provider):
        stub.calls.clear()
        stub.documents = {**vector.get("fetched", {}), vector.get("visit"): "confirmed"}
        endpoint, passes = endpoint_for(server, vector), vector["expect"] in ["valid", "timestamp_out_of_tolerance"]
        assert [send(server, endpoint, vector) for _ in "ab"] == [200 if passes else 401] * 2, vector["name"]
        fetches = [url for url, _ in stub.calls if url != vector.get("visit")]
        assert len(fetches) in ([1] if passes else [0, 1]) and not set(fetches) & set(vector.get("forbidden", []))
        assert (len(fetches) < len(stub.calls)) == ("visit" in vector)


def test_plaid_is_asked_with_the_secret_which_stays_out_of_replies(server, stub):
    vector = vectors("plaid")[0]
    endpoint = endpoint_for(server, vector)
    assert send(server, endpoint, vector) == 503
    assert json.loads(stub.calls[0][1]).items() >= {"client_id": "FAKE-client-id", "secret": vector["secret"]}.items()
    [refused] = server.get(f"/api/endpoints/{endpoint}/deliveries")["deliveries"]
    message = server.get(f"/api/deliveries/{refused['id']}/diagnosis")["findings"][0]["message"]
    assert "production.plaid.com" in message and "302" in message and vector["secret"] not in message


@pytest.mark.parametrize("document", [None, "x" * 700_000])
def test_a_redirect_or_a_huge_key_is_a_503_and_recovery_confirms_the_subscription(server, stub, document):
    vector = vectors("aws-sns")[1]
    stub.documents = dict.fromkeys(vector["fetched"], document)
    endpoint = endpoint_for(server, vector)
    assert send(server, endpoint, vector) == 503 and len(stub.calls) == 1
    assert server.get(f"/api/endpoints/{endpoint}/deliveries")["deliveries"][0]["reason"] == "key_unavailable"
    stub.documents = {**vector["fetched"], vector["visit"]: "confirmed"}
    assert server.call("POST", f"/api/endpoints/{endpoint}/recover", {"dryRun": True})["released"] == 1
    assert stub.calls[-1][0] != vector["visit"]
    assert server.call("POST", f"/api/endpoints/{endpoint}/recover")["released"] == 1
    assert stub.calls[-1][0] == vector["visit"]


def test_made_up_key_urls_cause_few_calls_and_do_not_push_out_the_real_key(server, stub):
    vector = vectors("paypal")[0]
    stub.documents, endpoint = vector["fetched"], endpoint_for(server, vector)
    assert send(server, endpoint, vector) == 200
    for number in range(120):
        assert send(server, endpoint, vector, **{"PayPal-Cert-Url": f"{next(iter(vector['fetched']))}-{number}"}) == 503
    assert len(stub.calls) == 12 and send(server, endpoint, vector) == 200


def test_a_slow_fetch_holds_up_no_other_endpoint(server, stub):
    vector = vectors("paypal")[0]
    stub.documents = vector["fetched"]
    warm, cold = endpoint_for(server, vector), endpoint_for(server, vector)
    assert send(server, warm, vector) == 200
    stub.may_answer.clear()
    with ThreadPoolExecutor(20) as pool:
        waiting = [pool.submit(send, server, cold, vector) for _ in range(20)]
        until(lambda: len(stub.calls) == 2)
        assert send(server, warm, vector) == 200 and not any(it.done() for it in waiting)
        assert {it.result() for it in waiting} == {503}

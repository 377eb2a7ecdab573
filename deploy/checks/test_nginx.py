"""The production recipe: the shipped nginx and environment files, on loopback."""

import json
import ssl
import subprocess
from http.client import HTTPSConnection

import pytest
from harness import PATIENCE, ROOT, Server, free_port, github, until
from twilio.request_validator import RequestValidator

TOKEN = "made-up-token-for-the-checks"


class Site:
    def __init__(self, folder):
        self.port, ingest = free_port(), free_port()
        lines = (ROOT / "deploy/systemd/hookshelf.env").read_text().splitlines()
        shipped = dict(line.removeprefix("HOOKSHELF_").split("=") for line in lines if line.startswith("HOOKSHELF_"))
        own = {"INGEST_PORT": str(ingest), "ADMIN_TOKEN": TOKEN, "PUBLIC_URL": "https://hooks.example.com"}
        self.server = Server(folder, **shipped | own)
        names = "subjectAltName=IP:127.0.0.1"
        certificate = ["-keyout", "privkey.pem", "-out", "fullchain.pem", "-subj", "/CN=check", "-addext", names]
        subprocess.run(["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", *certificate], cwd=folder, check=True)
        self.tls = ssl.create_default_context(cafile=folder / "fullchain.pem")
        site = (ROOT / "deploy/nginx.conf").read_text().replace("/etc/ssl/hookshelf", str(folder))
        site = site.replace("listen 443", f"listen 127.0.0.1:{self.port}")
        site = site.replace(":3001;", f":{ingest};").replace(":3000;", f":{self.server.port};")
        scratch = f"access_log off; client_body_temp_path {folder}/body; proxy_temp_path {folder}/proxy;"
        self.config = folder / "nginx.conf"
        self.config.write_text(f"user root; daemon off; pid {folder}/pid; events {{}} http {{ {scratch}\n{site} }}")

    def send(self, host, method, path, body=b"", headers=None):
        connection = HTTPSConnection("127.0.0.1", self.port, context=self.tls, timeout=PATIENCE)
        connection.request(method, path, body, {"Host": f"{host}.example.com", **(headers or {})})
        return connection.getresponse()


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    with site.server, subprocess.Popen(["nginx", "-e", "stderr", "-c", site.config]) as nginx:
        try:
            until((tmp_path / "pid").exists)
            yield site
        finally:
            nginx.terminate()


def test_only_ingest_is_open(site):
    assert [site.send("hooks", "GET", path).status for path in ["/healthz", "/", "/api/endpoints"]] == [200, 404, 404]
    assert site.send("hookshelf", "GET", "/api/endpoints").status == 401


def test_a_twilio_signature_holds_through_the_proxy(site):
    endpoint = site.server.endpoint(provider="twilio", secret="s")
    path = f"/in/{endpoint}/a%2Fb?x=1%202"
    signature = RequestValidator("s").compute_signature(f"https://hooks.example.com{path}", {"Body": "hi"})
    headers = {"X-Twilio-Signature": signature, "Content-Type": "application/x-www-form-urlencoded"}
    assert site.send("hooks", "POST", path, b"Body=hi", headers).read() == b"<Response/>"


def test_githubs_largest_body_is_held_until_the_app_is_back(site, app):
    app.answer = lambda request: 502 if len(app.seen) < 3 else 200
    retry = {"maxAttempts": 1, "baseMs": 1}
    endpoint = site.server.endpoint(provider="github", secret="s", forwardUrl=app.url, holdWhenDown=True, retry=retry)
    body = b"x" * 25_000_000
    assert site.send("hooks", "POST", f"/in/{endpoint}", body, github("s", body, "1")).status == 200
    until(lambda: site.server.get(f"/api/endpoints/{endpoint}")["counts"]["delivered"])
    assert app.seen[-1].body == body


def test_a_signed_in_event_stream_is_not_buffered(site):
    cookie = site.send("hookshelf", "POST", "/api/session", json.dumps({"token": TOKEN})).headers["Set-Cookie"]
    assert "Secure" in cookie
    endpoint = site.server.endpoint()
    with site.send("hookshelf", "GET", "/api/events", headers={"Cookie": cookie.split(";")[0]}) as stream:
        delivery = site.server.deliver(endpoint, b"x")
        until(lambda: delivery.encode() in stream.readline())


def test_it_passes_all_that_hookshelf_takes(site):
    headers = {"X-Long": "a" * 90_000, "X.Dotted": "1", "X_Underscored": "2"}
    delivery = site.send("hooks", "POST", f"/in/{site.server.endpoint()}", b"x", headers).headers["X-Hookshelf-Delivery"]
    stored = dict(site.server.get(f"/api/deliveries/{delivery}")["headers"])
    assert [stored.get(name.lower()) for name in headers] == list(headers.values())
    request = {"provider": "github", "secret": "s", "headers": [], "bodyBase64": "AAAA" * 3_000_000}
    assert site.send("hookshelf", "POST", "/api/verify", json.dumps(request), {"Authorization": f"Bearer {TOKEN}"}).status == 200

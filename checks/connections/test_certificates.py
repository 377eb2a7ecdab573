"""Self-signed certificates, a private authority and client certificates."""

import ssl
import threading

import pytest
from harness import App, Server, until


def test_each_destination_trusts_only_what_it_was_given(server, nginx, pki):
    own, ca = ({"ca": (pki / f"{name}.pem").read_text()} for name in ["own", "ca"])
    for name, tls in [("own", own), ("issued", ca), ("own", {"insecure": True})]:
        assert server.attempt(url=nginx[name], tls=tls)["statusCode"] == 200
        # The connection that has just worked is still open, and must not be used for these.
        for other in [None, ca if name == "own" else own]:
            assert "tls.ca" in server.attempt(url=nginx[name], tls=other)["error"]
    for name, tls, words in [("own", own, "no subjectAltName"), ("issued", ca, "another name")]:
        assert words in server.attempt(url=nginx[name].replace("localhost", "127.0.0.1"), tls=tls)["error"]
    assert "tls.insecure" in str(server.get("/api/endpoints"))


def test_an_old_kind_of_certificate_is_explained_and_insecure_takes_it(server, nginx, pki):
    assert server.attempt(url=nginx["old"], tls={"insecure": True})["statusCode"] == 200
    assert "version 1" in server.attempt(url=nginx["old"], tls={"ca": (pki / "ca.pem").read_text()})["error"]


def test_a_plain_self_signed_certificate_is_trusted_through_the_variable(tmp_path, nginx, pki):
    server = Server(tmp_path)
    server.env["SSL_CERT_FILE"] = str(pki / "own.pem")
    with server:
        assert server.attempt(url=nginx["own"])["statusCode"] == 200


@pytest.mark.parametrize("kind", ["nginx", ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_an_app_that_wants_a_client_certificate_says_so_and_takes_one(server, nginx, pki, kind):
    def tls(name=None):
        client = {"clientCertificate": f"{name}.pem", "clientKey": f"{name}.key"} if name else {}
        return {field: (pki / file).read_text() for field, file in {"ca": "ca.pem", **client}.items()}

    with App() as strict:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pki / "ca.pem")
        context.load_cert_chain(pki / "issued.pem", pki / "issued.key")
        context.verify_mode, context.verify_flags = ssl.CERT_REQUIRED, ssl.VERIFY_DEFAULT
        if kind != "nginx":
            context.maximum_version = kind
        strict.socket = context.wrap_socket(strict.socket, server_side=True)
        threading.Thread(target=strict.serve_forever, args=[0.02], daemon=True).start()
        url = nginx["mutual"] if kind == "nginx" else f"https://localhost:{strict.port}"
        for wrong in [None, "own"]:
            assert "tls.clientCertificate" in server.attempt(url=url, tls=tls(wrong))["error"]
        assert server.attempt(url=url, tls=tls("client"))["statusCode"] == 200
        strict.shutdown()


def test_listen_trusts_a_file(server, app, nginx, pki):
    endpoint = server.endpoint()
    with server.listening(endpoint, "--to", nginx["own"], "--ca-file", pki / "own.pem"):
        server.deliver(endpoint, b"x")
        until(lambda: app.seen)

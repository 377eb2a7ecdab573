"""Single sign-on against a scripted provider, which can get wrong what a real one would not."""

import json
import time
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest
import requests
from cryptography.hazmat.primitives.asymmetric import rsa
from harness import App, Server, serving

TOKEN = "made-up-admin-token-for-tests"
ROLES = "group:sre=admin, domain:example.com=viewer,email:A@example.com=operator"


def new_key():
    return rsa.generate_private_key(65537, 2048)


class Provider(App):
    def __init__(self):
        super().__init__()
        self.issuer, self.key, self.signer, self.user_info = self.url + "/", new_key(), None, {}
        self.answer = self.respond

    def respond(self, request):
        routes = {name + "_endpoint": f"{self.url}/{name}" for name in ["authorization", "token", "userinfo"]}
        lists = {"response_types_supported": ["code"], "subject_types_supported": ["public"], "id_token_signing_alg_values_supported": ["RS256"]}
        fields = {
            "/.well-known/openid-configuration": lambda: {"issuer": self.issuer, "jwks_uri": f"{self.url}/keys", **routes, **lists},
            "/keys": lambda: {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)]},
            "/token": lambda: {"access_token": "a", "token_type": "Bearer", "id_token": jwt.encode(self.claims, self.signer or self.key, "RS256")},
            "/userinfo": lambda: self.user_info,
        }[request.path]()
        return 200, json.dumps(fields).encode(), {"Content-Type": "application/json"}

    def sign_in(self, server, state=None, **claims):
        """The status of the callback, and the browser."""
        browser = requests.Session()
        browser.trust_env = False
        asked = dict(parse_qsl(urlsplit(browser.get(f"{server.url}/api/session/oidc", allow_redirects=False).headers["Location"]).query))
        usual = {"iss": self.issuer, "aud": "relay", "sub": "1", "iat": int(time.time()), "exp": int(time.time()) + 60, "nonce": asked["nonce"]}
        self.claims = {name: value for name, value in (usual | {"email": "b@example.com", "email_verified": True} | claims).items() if value is not None}
        return browser.get(asked["redirect_uri"], params={"code": "c", "state": state or asked["state"], "iss": "x"}, allow_redirects=False).status_code, browser


@pytest.fixture
def provider():
    with serving(Provider()) as provider:
        yield provider


def signing_on(folder, provider, roles=ROLES):
    return Server(folder, ADMIN_TOKEN=TOKEN, OIDC_ISSUER=provider.url, OIDC_CLIENT_ID="relay", OIDC_CLIENT_SECRET="made-up", OIDC_ROLES=roles)


@pytest.fixture
def server(tmp_path, provider):
    with signing_on(tmp_path, provider) as server:
        yield server


def who(server, browser):
    response = browser.get(f"{server.url}/api/session")
    return (response.json()["name"], response.json()["role"]) if response.ok else response.status_code


def test_the_strongest_rule_that_matches_gives_the_role(server, provider):
    for claims, expected in [
        ({}, ("b@example.com", "viewer")),
        ({"email": "a@Example.com"}, ("a@Example.com", "operator")),
        ({"updated_at": "2026-01-01T00:00:00.000Z"}, ("b@example.com", "viewer")),  # as Auth0 has it
        ({"aud": ["project", "relay"], "azp": "relay"}, ("b@example.com", "viewer")),  # as Zitadel has it
        ({"groups": ["other", "sre"]}, ("b@example.com", "admin")),
        ({"groups": "sre", "email_verified": False, "preferred_username": "admin"}, ("admin (1)", "admin")),
    ]:
        assert who(server, provider.sign_in(server, **claims)[1]) == expected
    viewer = provider.sign_in(server)[1]
    assert viewer.post(f"{server.url}/api/endpoints", json={"name": "x"}).status_code == 403
    [cookie] = viewer.cookies
    assert abs(cookie.expires - time.time() - 12 * 3600) < 60
    cookie.value = cookie.value.replace("viewer", "admin")
    assert who(server, viewer) == 401

    provider.user_info = {"sub": "1", "groups": ["sre"]}
    assert who(server, provider.sign_in(server)[1])[1] == "admin"
    provider.user_info["sub"] = "someone else"
    assert who(server, provider.sign_in(server)[1])[1] == "viewer"


def test_whatever_is_wrong_lets_no_one_in(server, provider):
    for wrong, expected in [
        ({"iss": "https://other.test"}, 401),
        ({"aud": "other"}, 401),
        ({"aud": ["other", "relay"]}, 401),
        ({"aud": ["other", "relay"], "azp": "other"}, 401),
        ({"state": "other"}, 401),
        ({"nonce": "other"}, 401),
        ({"nonce": None}, 401),
        ({"exp": 1}, 401),
        ({"email_verified": False}, 403),
        ({"email_verified": None}, 403),
        ({"email": "b@notexample.com"}, 403),
        ({"email": "b@example.com@other.test"}, 403),
    ]:
        status, browser = provider.sign_in(server, **wrong)
        assert (status, who(server, browser)) == (expected, 401), wrong
    provider.signer = new_key()
    assert provider.sign_in(server)[0] == 401
    provider.key = provider.signer
    assert provider.sign_in(server)[0] == 302


def test_while_the_provider_is_down_tokens_and_sign_ins_still_work(server, provider):
    browser = provider.sign_in(server)[1]
    provider.answer = lambda _: 503
    assert server.open("/api/session/oidc").status == 502
    assert who(server, browser)[1] == "viewer" and server.get("/api/session")["role"] == "admin"


def test_other_rules_end_each_sign_in(tmp_path, provider):
    with signing_on(tmp_path, provider) as server:
        browser = provider.sign_in(server)[1]
    for roles, expected in [(ROLES, ("b@example.com", "viewer")), ("group:sre=admin", 401)]:
        with signing_on(tmp_path, provider, roles) as server:
            assert who(server, browser) == expected

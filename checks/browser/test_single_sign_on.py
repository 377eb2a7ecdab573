"""Against oidc-provider-mock, which is Authlib's OpenID provider with a form in place of a password."""

import json

import pytest
from harness import Client, Server, free_port, running

TOKEN = "made-up-admin-token-for-tests"
PERSON = {"sub": "sam", "email": "sam@example.com", "email_verified": True, "groups": ["sre"]}


@pytest.fixture
def server(tmp_path):
    provider = Client(free_port())
    command = ["oidc-provider-mock", "--port", str(provider.port), "--require-nonce", "true", "--user-claims", json.dumps(PERSON)]
    # Another site than the dashboard's, so that the cookies meet the browser's rules for that.
    issuer = f"http://localhost:{provider.port}"
    settings = {"OIDC_ISSUER": issuer, "OIDC_CLIENT_ID": "relay", "OIDC_CLIENT_SECRET": "made-up", "OIDC_ROLES": "group:sre=admin"}
    with running(command, provider.port), Server(tmp_path, ADMIN_TOKEN=TOKEN, **settings) as server:
        yield server


def test_a_link_leads_through_the_provider_to_its_page_and_the_audit_log_names_the_person(page, server):
    endpoint = server.endpoint(name="shop")
    # The provider's page takes its styles from the internet.
    page.expected_failures += ["401", "https://", "favicon"]
    page.open(f"endpoints/{endpoint}?page=settings")
    page.press("Sign in with single sign-on")
    page.press("sam")
    page.sees("sam@example.com · admin", ".account")
    assert page.driver.current_url.endswith("?page=settings")
    page.run("return fetch('api/endpoints', {method: 'POST', body: '{\"name\":\"new\"}'})")
    assert server.get("/api/audit")["entries"][0]["actor"] == "sam@example.com"
    page.press("Sign out")
    page.find("[name=token]")

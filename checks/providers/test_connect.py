"""Creating webhooks: at a real Gitea, and at imitations of the others."""

import base64
import copy
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import jwt
import pytest
import stripe
from githubkit_schemas.latest.models import Hook, HookDeliveryItem
from harness import Client, Server, free_port, running, serving, until
from paddle_billing.Entities.Notification import Notification
from paddle_billing.Entities.NotificationSetting import NotificationSetting
from postgres_server import AS_NOBODY
from provider_imitations import TOKEN, GitHub, GitLab, Paddle, Shopify, Stripe


class Gitea(Client):
    def call(self, method, path, fields=None):
        headers = {"Authorization": f"token {self.api_token}", "Content-Type": "application/json"}
        with self.open(f"/api/v1{path}", method, json.dumps(fields).encode() if fields else b"", headers) as response:
            assert response.status < 300, response.read()
            return json.loads(response.read() or "null")


@pytest.fixture(scope="module")
def gitea():
    with tempfile.TemporaryDirectory() as folder:
        gitea, config = Gitea(free_port()), Path(folder, "app.ini")
        config.write_text(
            f"[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {gitea.port}\nDISABLE_SSH = true\nOFFLINE_MODE = true\n"
            f"[database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n[log]\nLEVEL = error\n"
            f"[cron.update_checker]\nENABLED = false\n[webhook]\nALLOWED_HOST_LIST = loopback\n"
        )
        for path in [folder, config]:
            shutil.chown(path, "nobody")
        command = [*AS_NOBODY, "env", f"HOME={folder}", "USER=nobody", shutil.which("gitea"), "-w", folder, "-c", config]
        subprocess.run([*command, "migrate"], check=True)
        user = ["--username", "admin1", "--email", "admin@example.com", "--password", "made-up-password"]
        subprocess.run([*command, "admin", "user", "create", *user, "--must-change-password=false"], check=True)

        def token(scopes):
            words = ["admin", "user", "generate-access-token", "-u", "admin1", "-t", scopes, "--scopes", scopes, "--raw"]
            return subprocess.run([*command, *words], check=True, capture_output=True, text=True).stdout.strip()

        gitea.api_token = token("all")
        gitea.tokens = {scope: token(scope) for scope in ["write:repository", "write:organization", "read:repository"]}
        with running([*command, "web"], gitea.port):
            gitea.call("POST", "/orgs", {"username": "acme"})
            gitea.call("POST", "/orgs/acme/repos", {"name": "shop", "auto_init": True})
            yield gitea


@pytest.mark.parametrize("target, scope", [("acme/shop", "write:repository"), ("acme", "write:organization")])
def test_one_command_leads_from_a_gitea_token_to_a_verified_event(gitea, server, app, target, scope):
    path = f"/{'repos' if '/' in target else 'orgs'}/{target}/hooks"
    other = gitea.call("POST", path, {"type": "gitea", "config": {"url": f"{app.url}/other", "content_type": "json"}})
    flags = ["--target", target, "--api-url", gitea.url, "--token-env", "T", "--forward-url", app.url]
    first = server.command("connect", "gitea", *flags, T=gitea.tokens[scope])
    assert "Created the webhook" in first.stdout, first.stderr

    def opened(title):
        gitea.call("POST", "/repos/acme/shop/issues", {"title": title})
        until(lambda: any(title.encode() in request.body for request in app.seen))

    def hooks():
        return [{**hook, "events": sorted(hook["events"]), "updated_at": None} for hook in gitea.call("GET", path)]

    opened("The first")
    own = f"{path}/{hooks()[1]['id']}"
    for change in [{}, {"events": ["issues_only", "pull_request_review"], "branch_filter": "main"}]:
        if change:
            gitea.call("PATCH", own, change)
        before = hooks()
        assert json.loads(server.command("connect", "gitea", "--json").stdout)["created"] is False
        assert hooks() == before and gitea.call("GET", f"{path}/{other['id']}") == other

    assert server.command("endpoints", "set", "gitea", "--secret-env", "S", S="a rotated secret").returncode == 0
    assert server.command("connect", "gitea", "--events", "issues,push").returncode == 0
    opened("After the rotation")
    assert [hook["events"] for hook in hooks()[1:]] == [["issues", "push"]]
    assert "isues is none of" in server.command("connect", "gitea", "--events", "isues").stderr
    read_only = server.command("connect", "gitea", "--events", "push", "--token-env", "T", T=gitea.tokens["read:repository"])
    assert "write:repository" in read_only.stderr
    gitea.call("DELETE", f"{path}/{hooks()[1]['id']}")


def test_github_pings_with_the_secret_that_was_made_and_no_other_hook_is_touched(server):
    with serving(GitHub()) as github:
        github.hooks = [{"id": id, "name": "web", "active": True, "events": [], "config": {"url": f"http://x/{id}"}} for id in [1, 2]]
        others = copy.deepcopy(github.hooks)
        flags = ["--target", "https://github.com/acme/shop.git", "--api-url", github.url, "--token-env", "T", "--wait=20"]
        result = server.command("connect", "github", *flags, T=f"{TOKEN}\n")
        assert result.returncode == 0 and "ping" in result.stderr, result.stderr
        before = copy.deepcopy(github.hooks)
        assert json.loads(server.command("connect", "github", "--json").stdout) == {"hookId": "102", "created": False}
        assert github.hooks == before and before[:2] == others and before[2]["events"] == ["*"]
        assert server.command("endpoints", "reveal-secret", "github").stdout.strip() == before[2]["config"]["secret"]
        Hook.model_validate(github.shown(before[2]))
        HookDeliveryItem.model_validate(github.rows[0])
    shown = server.command("endpoints", "export").stdout + json.dumps([server.get("/api/endpoints"), server.get("/api/audit")])
    assert 'token = "${GITHUB_TOKEN}"' in shown and "endpoint.connect" in shown and TOKEN not in shown


def test_a_github_app_signs_its_calls_and_keeps_a_hook_with_another_url(server, endpoint_at):
    key = subprocess.run(["openssl", "genrsa", "-traditional", "2048"], check=True, capture_output=True).stdout
    public = subprocess.run(["openssl", "rsa", "-pubout"], input=key, check=True, capture_output=True).stdout
    endpoint = endpoint_at(server, github := GitHub(), "acme")
    github.is_authorized = lambda request: jwt.decode(request.headers["Authorization"][7:], public, ["RS256"], issuer="42")
    server.call("PATCH", endpoint.path, {"providerApi": {"appId": 42, "privateKey": key.decode(), "url": github.url}})
    github.hooks = [{"config": {"url": "https://example.com/other", "content_type": "json"}}]
    assert endpoint.refusal("connect")["code"] == "hook_in_use" and "secret" not in github.hooks[0]["config"]
    github.hooks[0]["config"]["url"] = ""
    assert endpoint.connect() == {"hookId": "app", "created": True}
    github.send(is_lost=True)
    assert endpoint.catch_up() == (1, 1, 1) and endpoint.read()["counts"]["captured"] == 1


@pytest.mark.parametrize("target", ["acme/shop", "acme"])
def test_gitlab_takes_a_project_or_a_group(server, endpoint_at, target):
    endpoint = endpoint_at(server, gitlab := GitLab(), target)
    assert endpoint.connect(events=["merge_requests_events", "issues"]) == {"hookId": "1", "created": True}
    assert endpoint.connect()["created"] is False
    (hook,) = gitlab.hooks
    assert {name for name, value in hook.items() if value is True} == {"merge_requests_events", "issues_events"}
    assert server.get(f"/api/deliveries/{server.deliver(endpoint.id, b'{}', {'X-Gitlab-Token': hook['token']})}")["verification"] == "valid"
    assert endpoint.refusal("connect", events=["pushes"])["field"] == "events"
    assert endpoint.refusal("catch-up")["field"] == "provider" and endpoint.read()["catchUp"] is None


def test_stripe_shows_its_secret_once_and_the_former_one_goes_on_verifying(server, endpoint_at):
    endpoint = endpoint_at(server, imitation := Stripe(), secret="whsec_former")
    assert endpoint.connect(events=["invoice.paid"]) == {"hookId": "we_0", "created": True}
    imitation.send(imitation.happen())
    assert endpoint.connect()["created"] is False and imitation.calls("POST") == 1 and endpoint.read()["hasPreviousSecret"]
    imitation.hooks[0]["status"] = "disabled"
    assert "disabled" in endpoint.refusal("catch-up")["message"]
    endpoint.connect(events=["*"])
    sdk = stripe.StripeClient(TOKEN, base_addresses={"api": imitation.url}).v1
    assert [(it.status, it.enabled_events) for it in sdk.webhook_endpoints.list()] == [("enabled", ["*"])]
    assert [it.id for it in sdk.events.list().auto_paging_iter()] == ["evt_0"]
    server.call("PATCH", endpoint.path, {"secret": None})
    assert endpoint.refusal("connect")["code"] == "secret_unknown" and len(imitation.hooks) == 1


def test_paddle_gets_every_event_type_and_gives_its_secret_again(server, endpoint_at):
    endpoint = endpoint_at(server, paddle := Paddle())
    assert endpoint.connect() == {"hookId": "ntfset_0", "created": True}
    assert len(NotificationSetting.from_dict(paddle.hooks[0]).subscribed_events) == 2
    server.call("PATCH", endpoint.path, {"secret": None})
    assert endpoint.connect()["created"] is False and paddle.calls("POST|PATCH") == 1
    assert server.call("POST", f"{endpoint.path}/reveal-secret")["secret"] == paddle.hooks[0]["endpoint_secret_key"]
    row = paddle.log("failed")
    Notification.from_dict({**row, "payload": {**row["payload"], "notification_id": row["id"], "event_type": "made.up"}})


def test_shopify_has_a_subscription_for_each_topic(server, endpoint_at):
    endpoint = endpoint_at(server, shopify := Shopify())
    shopify.hooks = [other := {"id": "gid://other", "topic": "ORDERS_PAID", "uri": "https://example.com/other"}]
    assert endpoint.refusal("connect", events=["orders/paid"])["field"] == "secret"
    server.call("PATCH", endpoint.path, {"secret": base64.b16encode(b"client secret").decode()})
    assert endpoint.refusal("connect")["field"] == "events"
    assert "cannot create" in endpoint.refusal("connect", events=["products/update"])["message"]
    created = endpoint.connect(events=["orders/create", "orders/paid"])
    assert endpoint.connect() == {**created, "created": False} and len(shopify.hooks) == 3
    endpoint.connect(events=["ORDERS_PAID"])
    assert shopify.hooks[0] == other and [hook["topic"] for hook in shopify.hooks] == ["ORDERS_PAID"] * 2


def test_the_token_follows_no_redirect_and_obeys_the_egress_rules(server, endpoint_at, app, tmp_path_factory):
    endpoint = endpoint_at(server, github := GitHub(), "acme")
    github.before = lambda request: (307, {}, {"Location": app.url})
    assert "Redirects are not followed" in endpoint.refusal("connect")["message"] and not app.seen
    with Server(tmp_path_factory.mktemp("strict"), FORWARD_DENY="loopback") as strict:
        assert "cannot be reached" in endpoint_at(strict, denied := GitHub(), "acme").refusal("connect")["message"]
    assert not denied.seen and not endpoint.read()["hasSecret"]

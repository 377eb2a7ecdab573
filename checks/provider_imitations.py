"""Imitations of providers' APIs, written from their own descriptions. Each keeps webhooks, and sends to them."""

import hashlib
import hmac
import json
import re
import time
import uuid
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from http.client import HTTPConnection
from typing import Any
from urllib.parse import parse_qs, urlsplit

from harness import App, Request, github

TOKEN = "made-up-provider-token"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).isoformat().replace("+00:00", "Z")


def post(url: str, body: bytes, headers: dict[str, str]) -> int | None:
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=10)
    try:
        connection.request("POST", url.removeprefix(f"http://{parts.netloc}"), body, headers)
        return connection.getresponse().status
    except OSError:
        return None
    finally:
        connection.close()


class Imitation(App):
    """`routes` maps `METHOD pattern` to a method, which gets the pattern's groups, the query and the body's fields."""

    routes: dict[str, str] = {}

    def __init__(self) -> None:
        super().__init__()
        self.answer, self.token, self.hooks = self.dispatch, TOKEN, []
        # It may give a response in place of the usual one.
        self.before: Callable[[Request], tuple | None] = lambda request: None

    def is_authorized(self, request: Request) -> bool:
        return request.headers["Authorization"] == f"Bearer {self.token}"

    def dispatch(self, request: Request) -> tuple:
        status, fields, *headers = self.before(request) or self.route(request)
        return status, json.dumps(fields, indent=2).encode(), {"Content-Type": "application/json", **(headers or [{}])[0]}

    def route(self, request: Request) -> tuple:
        if not self.is_authorized(request):
            return 401, {"message": f"Bad credentials: {request.headers['Authorization']}"}
        url = urlsplit(request.path)
        is_form = request.headers["Content-Type"] == "application/x-www-form-urlencoded"
        fields = parse_qs(request.body.decode()) if is_form else json.loads(request.body or "{}")
        for pattern, name in self.routes.items():
            if found := re.fullmatch(pattern, f"{request.method} {url.path}"):
                return getattr(self, name)(*found.groups(), query=parse_qs(url.query), fields=fields)
        return 404, {"message": "Not Found"}

    def hook(self, id: str) -> dict:
        return next(hook for hook in self.hooks if str(hook["id"]) == id)

    def calls(self, pattern: str) -> int:
        return sum(bool(re.search(pattern, f"{request.method} {request.path}")) for request in list(self.seen))


class GitHub(Imitation):
    """With `has_limits` it allows 900 points a minute, and notes each call beyond that."""

    HOOKS = r"/(?:repos/acme/shop|orgs/acme)/hooks"
    routes = {
        f"GET {HOOKS}": "list_hooks",
        f"POST {HOOKS}": "create",
        rf"PATCH {HOOKS}/(\d+)": "update",
        rf"GET (?:{HOOKS}/\d+|/app/hook)/deliveries": "list_deliveries",
        rf"POST (?:{HOOKS}/\d+|/app/hook)/deliveries/(\d+)/attempts": "redeliver",
        "GET /app/hook/config": "app_config",
        "PATCH /app/hook/config": "app_config",
    }

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[dict] = []
        self.bodies: dict[str, bytes] = {}
        self.resends_arrive, self.has_limits, self.over_limit = True, False, 0
        self.points: deque[float] = deque()

    def route(self, request: Request) -> tuple:
        status, fields, *headers = super().route(request)
        if not self.has_limits:
            return status, fields, *headers
        self.points.extend([time.monotonic()] * (1 if request.method == "GET" else 5))
        while self.points[0] < time.monotonic() - 60:
            self.points.popleft()
        self.over_limit += len(self.points) > 900
        return status, fields, {"x-ratelimit-limit": "5000", "x-ratelimit-remaining": "1", **(headers or [{}])[0]}

    def shown(self, hook: dict) -> dict:
        urls = {name: f"{self.url}/{name}" for name in ["url", "test_url", "ping_url"]}
        times = {"created_at": hook.get("created_at", timestamp(time.time())), "updated_at": timestamp(0), "last_response": dict.fromkeys(["code", "status", "message"])}
        return {**hook, **urls, **times, "type": "Repository", "config": {**hook["config"], "secret": "********"}}

    def list_hooks(self, query: dict, fields: dict) -> tuple:
        page = int(query.get("page", [1])[0])
        link = {"Link": f'<{self.url}/repositories/1/hooks?page={page + 1}>; rel="next"'} if page < len(self.hooks) else {}
        return 200, [self.shown(hook) for hook in self.hooks[page - 1 : page]], link

    def create(self, query: dict, fields: dict) -> tuple:
        self.hooks.append({"id": 100 + len(self.hooks), **fields})
        self.send("ping", self.hooks[-1])
        return 201, self.shown(self.hooks[-1])

    def update(self, id: str, query: dict, fields: dict) -> tuple:
        self.hook(id).update(fields)
        return 200, self.shown(self.hook(id))

    def app_config(self, query: dict, fields: dict) -> tuple:
        self.hooks[-1]["config"].update(fields)
        return 200, self.shown(self.hooks[-1])["config"]

    def log(self, guid: str, at: float, status: int | None = None, is_again: bool = False) -> None:
        self.rows.append({
            "id": 2**62 + 1 + len(self.rows), "guid": guid, "delivered_at": timestamp(at), "redelivery": is_again,
            "duration": 0.1, "status": "OK" if status == 200 else "failed to connect to host", "status_code": status or 502,
            "event": "push", "action": None, "installation_id": None, "repository_id": 1,
        })  # fmt: skip

    def send(self, kind: str = "push", hook: dict | None = None, guid: str | None = None, is_lost: bool = False) -> str:
        config, is_again, guid = (hook or self.hooks[-1])["config"], bool(guid), guid or str(uuid.uuid4())
        body = self.bodies.setdefault(guid, json.dumps({"number": len(self.bodies)}).encode())
        status = None if is_lost else post(config["url"], body, github(config["secret"], body, guid, kind))
        self.log(guid, time.time(), status, is_again)
        return guid

    def list_deliveries(self, query: dict, fields: dict) -> tuple:
        """Its second page is empty, and its links name a host that does not exist."""
        cursor = query.get("cursor", [str(len(self.rows))])[0]
        end = int(cursor.removeprefix("empty"))
        start = end if cursor.startswith("empty") else max(0, end - min(100, int(query["per_page"][0])))
        following = f"{'' if 'cursor' in query else 'empty'}{start}"
        link = {"Link": f'<http://elsewhere.invalid/x?per_page=100&cursor={following}>; rel="next"'} if start else {}
        return 200, self.rows[start:end][::-1], link

    def redeliver(self, id: str, query: dict, fields: dict) -> tuple:
        row = self.rows[int(id) - 2**62 - 1]
        assert row["id"] == int(id)
        self.send(guid=row["guid"], is_lost=not self.resends_arrive)
        return 202, {}


class Stripe(Imitation):
    routes = {
        "GET /v1/webhook_endpoints": "list_hooks",
        "POST /v1/webhook_endpoints": "create",
        r"POST /v1/webhook_endpoints/(\w+)": "update",
        "GET /v1/events": "list_events",
        r"GET /v1/events/(\w+)": "get_event",
    }

    def __init__(self) -> None:
        super().__init__()
        self.events: list[dict] = []

    def page(self, objects: list[dict], query: dict) -> tuple:
        ids = [None, *(it["id"] for it in objects[::-1])]
        rest, limit = objects[::-1][ids.index(query.get("starting_after", [None])[0]) :], int(query.get("limit", [10])[0])
        return 200, {"object": "list", "url": "/v1/events", "data": rest[:limit], "has_more": len(rest) > limit}

    def list_hooks(self, query: dict, fields: dict) -> tuple:
        return self.page([{name: value for name, value in hook.items() if name != "secret"} for hook in self.hooks], query)

    def create(self, query: dict, fields: dict) -> tuple:
        own = {"id": f"we_{len(self.hooks)}", "secret": f"whsec_{uuid.uuid4().hex}", "created": int(time.time())}
        self.hooks.append({**own, "object": "webhook_endpoint", "url": fields["url"][0]})
        return 200, {**self.update(own["id"], query, fields)[1], **own}

    def update(self, id: str, query: dict, fields: dict) -> tuple:
        self.hook(id).update(enabled_events=fields["enabled_events[]"], status="enabled")
        return 200, {**self.hook(id), "secret": None}

    def happen(self, kind: str = "invoice.paid", age: int = 60, padding: int = 0) -> dict:
        data = {"object": {"id": "in_1", "amount": 2**53 + 1, "note": "é" + "x" * padding}}
        self.events.append({"id": f"evt_{len(self.events)}", "object": "event", "type": kind, "created": int(time.time()) - age, "data": data})
        return self.events[-1]

    def send(self, event: dict) -> None:
        body, now, hook = json.dumps(event).encode(), int(time.time()), self.hooks[-1]
        signature = hmac.new(hook["secret"].encode(), b"%d." % now + body, hashlib.sha256).hexdigest()
        assert post(hook["url"], body, {"Stripe-Signature": f"t={now},v1={signature}"}) == 200

    def list_events(self, query: dict, fields: dict) -> tuple:
        since, types = int(query.get("created[gte]", [0])[0]), query.get("types[]")
        if types and len(types) > 20:
            return 400, {"error": {"message": "Too many types"}}
        return self.page([it for it in self.events if it["created"] >= since and it["type"] in (types or [it["type"]])], query)

    def get_event(self, id: str, query: dict, fields: dict) -> tuple:
        return 200, self.events[int(id.removeprefix("evt_"))]


class Paddle(Imitation):
    routes = {
        "GET /event-types": "event_types",
        "GET /notification-settings": "list_hooks",
        "POST /notification-settings": "create",
        r"PATCH /notification-settings/(\w+)": "update",
        "GET /notifications": "list_notifications",
        r"POST /notifications/(\w+)/replay": "replay",
    }

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[dict] = []

    def types(self, names: list[str]) -> list[dict]:
        return [{"name": name, "description": name, "group": "Any", "available_versions": [1]} for name in names]

    def event_types(self, query: dict, fields: dict) -> tuple:
        return 200, {"data": self.types(["transaction.paid", "subscription.created"]), "meta": {}}

    def page(self, path: str, objects: list[dict], query: dict) -> tuple:
        """It has a link even at the end, and pages of 2."""
        start = int(query.get("after", [0])[0])
        kept = "".join(f"&{name}={query[name][0]}" for name in ["notification_setting_id", "from"] if name in query)
        pages = {"per_page": 2, "next": f"{self.url}{path}?after={start + 2}{kept}", "estimated_total": len(objects)}
        return 200, {"data": objects[start : start + 2], "meta": {"pagination": {**pages, "has_more": len(objects) > start + 2}}}

    def list_hooks(self, query: dict, fields: dict) -> tuple:
        return self.page("/notification-settings", self.hooks, query)

    def create(self, query: dict, fields: dict) -> tuple:
        usual = {"active": True, "api_version": 1, "include_sensitive_fields": False, "traffic_source": "platform"}
        self.hooks.append({"id": f"ntfset_{len(self.hooks)}", "endpoint_secret_key": f"pdl_ntfset_{uuid.uuid4().hex}", **usual})
        return 201, self.update(self.hooks[-1]["id"], query, fields)[1]

    def update(self, id: str, query: dict, fields: dict) -> tuple:
        self.hook(id).update(fields, subscribed_events=self.types(fields["subscribed_events"]))
        return 200, {"data": self.hook(id)}

    def log(self, status: str, payload: dict | None = None) -> dict:
        number, now = len(self.rows), timestamp(time.time() - 900)
        event = {"event_id": f"evt_{number}", "event_type": "transaction.paid", "occurred_at": now, "data": {}}
        self.rows.append({
            "id": f"ntf_{number}", "type": "transaction.paid", "status": status, "payload": payload or event, "occurred_at": now,
            "origin": "replay" if payload else "event", "times_attempted": 1, "notification_setting_id": self.hooks[-1]["id"],
        })  # fmt: skip
        return self.rows[-1]

    def list_notifications(self, query: dict, fields: dict) -> tuple:
        since, hook = datetime.fromisoformat(query["from"][0]), query["notification_setting_id"][0]
        own = [it for it in self.rows if it["notification_setting_id"] == hook and datetime.fromisoformat(it["occurred_at"]) >= since]
        return self.page("/notifications", own[::-1], query)

    def replay(self, id: str, query: dict, fields: dict) -> tuple:
        row, hook, now = self.rows[int(id.removeprefix("ntf_"))], self.hooks[-1], int(time.time())
        assert row["status"] in ["delivered", "failed"] and row["origin"] == "event"
        body = json.dumps(row["payload"]).encode()
        signature = hmac.new(hook["endpoint_secret_key"].encode(), b"%d:" % now + body, hashlib.sha256).hexdigest()
        assert post(hook["destination"], body, {"Paddle-Signature": f"ts={now};h1={signature}"}) == 200
        return 202, {"data": {"notification_id": self.log("delivered", row["payload"])["id"]}}


class GitLab(Imitation):
    """`acme/shop` is a project, and `acme` a group."""

    HOOKS = r"/api/v4/(?:projects/acme%2Fshop|groups/acme)/hooks"
    routes = {f"GET {HOOKS}": "list_hooks", f"POST {HOOKS}": "create", rf"PUT {HOOKS}/(\d+)": "update"}

    def list_hooks(self, query: dict, fields: dict) -> tuple:
        return 200, [{**hook, "token": None} for hook in self.hooks]

    def create(self, query: dict, fields: dict) -> tuple:
        self.hooks.append({"id": len(self.hooks) + 1, "push_events": True, **fields})
        return 201, {**self.hooks[-1], "token": None}

    def update(self, id: str, query: dict, fields: dict) -> tuple:
        self.hook(id).update(fields)
        return 200, {**self.hook(id), "token": None}


class Shopify(Imitation):
    routes = {r"POST /admin/api/\d{4}-\d\d/graphql.json": "graphql"}

    def is_authorized(self, request: Request) -> bool:
        return request.headers["X-Shopify-Access-Token"] == self.token

    def graphql(self, query: dict, fields: dict) -> tuple:
        variables: dict[str, Any] = fields["variables"]
        if "webhookSubscriptionDelete" in fields["query"]:
            self.hooks.remove(self.hook(variables["id"]))
            return 200, {"data": {"webhookSubscriptionDelete": {"userErrors": []}}}
        if "webhookSubscriptionCreate" not in fields["query"]:
            start = int(variables["after"] or 0)
            pages = {"hasNextPage": len(self.hooks) > start + 1, "endCursor": str(start + 1)}
            return 200, {"data": {"webhookSubscriptions": {"nodes": self.hooks[start : start + 1], "pageInfo": pages}}}
        if not variables["topic"].startswith("ORDERS_"):
            errors = [{"message": "You cannot create a webhook subscription with the specified topic"}]
            return 200, {"data": {"webhookSubscriptionCreate": {"webhookSubscription": None, "userErrors": errors}}}
        id = f"gid://shopify/WebhookSubscription/{len(self.seen)}"
        self.hooks.append({"id": id, "topic": variables["topic"], "uri": variables["webhookSubscription"]["uri"]})
        return 200, {"data": {"webhookSubscriptionCreate": {"webhookSubscription": {"id": id}, "userErrors": []}}}

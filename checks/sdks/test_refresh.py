"""Apps that verify with the providers' own libraries, and deliveries that reach them an hour late."""

import base64
import hmac
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest
import stripe
import svix
from paddle_billing.Notifications import Secret, Verifier
from slack_sdk.signature import SignatureVerifier
from twilio.request_validator import RequestValidator

SECRET = "whsec_" + base64.b64encode(b"made up for these checks").decode()
BODY = '{"id":"evt_1","object":"event","type":"a.b","note":"Zoë"}'


def mac(text, key=SECRET.encode()):
    return hmac.digest(key, text.encode(), "sha256")


def signed(provider, when, url):
    """The headers and the body that the provider would send."""
    if provider == "twilio":
        signature = RequestValidator(SECRET).compute_signature(url, {"Body": "a b"})
        return {"X-Twilio-Signature": signature, "Content-Type": "application/x-www-form-urlencoded"}, "Body=a+b"
    standard = base64.b64encode(mac(f"m1.{when}.{BODY}", base64.b64decode(SECRET[6:]))).decode()
    return {
        "stripe": {"Stripe-Signature": f"t={when},v1={mac(f'{when}.{BODY}').hex()}"},
        "paddle": {"Paddle-Signature": f"ts={when};h1={mac(f'{when}:{BODY}').hex()}"},
        "slack": {"X-Slack-Request-Timestamp": str(when), "X-Slack-Signature": f"v0={mac(f'v0:{when}:{BODY}').hex()}"},
        "standard-webhooks": {"svix-id": "m1", "svix-timestamp": str(when), "svix-signature": f"v1,{standard}"},
    }[provider], BODY


def accepts(provider, request, url):
    body, headers = request.body.decode(), request.headers
    if provider == "slack":
        return SignatureVerifier(SECRET).is_valid_request(body, dict(headers))
    if provider == "twilio":
        return RequestValidator(SECRET).validate(url, dict(parse_qsl(body)), headers["X-Twilio-Signature"])
    if provider == "paddle":
        return Verifier().verify(SimpleNamespace(headers=headers, body=request.body), Secret(SECRET))
    try:
        if provider == "stripe":
            stripe.Webhook.construct_event(body, headers["Stripe-Signature"], SECRET)
        else:
            svix.Webhook(SECRET).verify(body, dict(headers))
    except (stripe.SignatureVerificationError, svix.WebhookVerificationError):
        return False
    return True


@pytest.mark.parametrize("provider", ["stripe", "twilio", "slack", "standard-webhooks", "paddle"])
def test_the_sdk_refuses_the_original_and_accepts_it_refreshed(server, app, provider):
    app.answer = lambda request: 200 if accepts(provider, request, app.url + request.path) else 400
    endpoint = server.endpoint(provider=provider, secret=SECRET, forwardUrl=f"{app.url}/hook?a=1", toleranceSeconds=7200)
    server.call("PATCH", f"/api/endpoints/{endpoint}", {"signing": "original"})
    headers, body = signed(provider, int(time.time()) - 3600, f"{server.url}/in/{endpoint}/sub?b=2")
    original = server.finished(server.deliver(f"{endpoint}/sub?b=2", body.encode(), headers))
    assert (original["verification"], original["status"]) == ("valid", "failed")
    assert "signing to refresh" in original["attemptHistory"][0]["error"]

    server.call("PATCH", f"/api/endpoints/{endpoint}", {"signing": "refresh"})
    for path in [f"deliveries/{original['id']}/replay", f"endpoints/{endpoint}/send"]:
        assert server.finished(server.call("POST", f"/api/{path}")["id"])["status"] == "delivered"
    assert app.seen[1].body == body.encode()


def test_by_default_twilios_library_gets_a_signature_for_the_apps_url(server, app):
    app.answer = lambda request: 200 if accepts("twilio", request, app.url + request.path) else 403
    endpoint = server.endpoint(provider="twilio", secret=SECRET, forwardUrl=f"{app.url}/hook?a=1")
    headers, body = signed("twilio", 0, f"{server.url}/in/{endpoint}")
    assert server.finished(server.deliver(endpoint, body.encode(), headers))["status"] == "delivered"

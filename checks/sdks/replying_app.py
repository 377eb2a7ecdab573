"""An app that verifies Slack and Twilio with their own libraries, and replies to them."""

from flask import Flask, Response, abort, request
from slack_sdk.signature import SignatureVerifier
from twilio.request_validator import RequestValidator
from twilio.twiml.voice_response import VoiceResponse

SECRET = "made up for these checks"
app = Flask(__name__)


@app.post("/slack")
def command() -> dict[str, str]:
    if not SignatureVerifier(SECRET).is_valid_request(request.get_data(), dict(request.headers)):
        abort(403)
    return {"text": f"Deploying {request.form['text']}"}


@app.post("/twilio")
def call() -> Response:
    if not RequestValidator(SECRET).validate(request.url, request.form, request.headers.get("X-Twilio-Signature", "")):
        abort(403)
    response = VoiceResponse()
    response.say(f"Hello, {request.form['From']}")
    return Response(str(response), mimetype="text/xml")

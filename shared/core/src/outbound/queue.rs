//! Wraps a request as one message for Amazon SQS, and reads the queue's response.

use data_encoding::{BASE64, HEXLOWER};
use hookshelf_base::{Headers, header_text};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{Claim, Outbound};
use crate::model::{Auth, DestinationUrl, Labels, Payload, Target, Verdict};

/// SQS counts the attributes too.
const LARGEST_MESSAGE: usize = 1 << 20;
const LONGEST_GROUP: usize = 128;
const ATTRIBUTE_TYPE: &str = "String";

/// What a message says of its delivery, read before any transform has changed the request.
pub struct QueueEnvelope<'a> {
    claim: &'a Claim,
    labels: Labels,
}

/// SQS takes only the characters that XML does.
fn is_allowed(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}

impl<'a> QueueEnvelope<'a> {
    /// `None` unless the claim's destination is a queue.
    pub fn of(claim: &'a Claim, payload: &Payload) -> Option<Self> {
        claim.settings().auth.as_ref().is_some_and(Auth::is_for_queue).then(|| Self {
            claim,
            labels: claim.recipient.endpoint.settings.selectors().reader().read(payload, &mut 0),
        })
    }

    /// The call of `SendMessage`. The error says why there can be none.
    pub fn wrap(&self, request: Outbound) -> Result<Outbound, String> {
        let Claim { lease, recipient, .. } = self.claim;
        if !self.claim.sends_credentials() {
            return Err(
                "Nothing was sent: a request that has not verified is never signed for a queue.".into()
            );
        }
        let (body, encoding) = match str::from_utf8(&request.body) {
            Ok("") => ("-".to_owned(), Some("empty")),
            Ok(text) if text.chars().all(is_allowed) => (text.to_owned(), None),
            _ => (BASE64.encode(&request.body), Some("base64")),
        };
        let attributes = self.attributes(&request, encoding);
        let size = body.len()
            + attributes
                .iter()
                .map(|(name, value)| name.len() + ATTRIBUTE_TYPE.len() + value.len())
                .sum::<usize>();
        if size > LARGEST_MESSAGE {
            return Err(format!(
                "Nothing was sent: the message is too large for SQS. It has {size} bytes with its attributes, and the limit is \
                 {LARGEST_MESSAGE}. Have a transform make it smaller, then replay."
            ));
        }
        let typed = attributes.into_iter().map(|(name, value)| {
            (name.to_owned(), json!({ "DataType": ATTRIBUTE_TYPE, "StringValue": value }))
        });
        let queue = request.url.called(&Target(String::new()));
        let mut message =
            json!({ "QueueUrl": queue, "MessageBody": body, "MessageAttributes": Map::from_iter(typed) });
        if queue.ends_with(".fifo") {
            message["MessageGroupId"] = self.group().into();
            message["MessageDeduplicationId"] =
                format!("{}-{}-{}", recipient.endpoint.id.alias(), lease.destination, lease.delivery).into();
        }
        Ok(Outbound {
            method: "POST".into(),
            url: DestinationUrl::parse(&request.url.origin())?,
            target: Target(String::new()),
            headers: Headers::from_iter([
                ("content-type", "application/x-amz-json-1.0"),
                ("x-amz-target", "AmazonSQS.SendMessage"),
            ]),
            body: message.to_string().into(),
            is_outdated: false,
        })
    }

    /// SQS takes ten at most, and none that is empty.
    fn attributes(&self, request: &Outbound, encoding: Option<&str>) -> Vec<(&'static str, String)> {
        let Claim { lease, recipient, event, .. } = self.claim;
        let mut headers = Map::new();
        for (name, value) in request.headers.iter() {
            let earlier = headers.get(name).and_then(Value::as_str).map(|earlier| format!("{earlier}, "));
            headers.insert(name.into(), (earlier.unwrap_or_default() + &header_text(value)).into());
        }
        let (sub_path, query) = (request.target.sub_path(), request.target.query());
        let attributes = [
            ("deliveryId", Some(lease.delivery.to_string())),
            ("endpointId", Some(recipient.endpoint.label().to_string())),
            ("eventId", event.id.clone()),
            ("eventType", event.kind.clone()),
            ("account", self.labels.account.clone()),
            ("subject", self.labels.subject.clone()),
            ("method", Some(request.method.clone())),
            ("path", Some(if query.is_empty() { sub_path.into() } else { format!("{sub_path}?{query}") })),
            ("headers", Some(Value::Object(headers).to_string())),
            ("bodyEncoding", encoding.map(String::from)),
        ];
        let usable = |value: Option<String>| {
            Some(value?.replace(|c| !is_allowed(c), "\u{fffd}")).filter(|it| !it.is_empty())
        };
        attributes.into_iter().filter_map(|(name, value)| Some((name, usable(value)?))).collect()
    }

    fn group(&self) -> String {
        match self.labels.subject.as_ref().or(self.labels.account.as_ref()) {
            Some(label)
                if label.len() <= LONGEST_GROUP && label.bytes().all(|byte| byte.is_ascii_graphic()) =>
            {
                label.clone()
            }
            Some(label) => HEXLOWER.encode(&Sha256::digest(label)),
            None => self.claim.recipient.endpoint.id.alias().to_string(),
        }
    }
}

/// What a queue's response calls for, where its status alone would mislead: SQS throttles with 400 and 403.
pub fn judge_queue(status: u16, body: &[u8]) -> Option<(Verdict, String)> {
    let response: Value = serde_json::from_slice(body).unwrap_or_default();
    if (200..300).contains(&status) {
        let error =
            "The response has no MessageId, so nothing was queued. Check that the URL is an SQS queue's.";
        return response["MessageId"].is_null().then(|| (Verdict::Failed, error.into()));
    }
    let code = response["__type"].as_str()?.rsplit('#').next()?;
    let (verdict, advice) = if status >= 500 || code.contains("Throttl") || code.contains("Expired") {
        (Verdict::Retry { after: None }, "It is tried again")
    } else {
        (Verdict::Failed, "Check the queue's URL and region, and the right sqs:SendMessage, then replay")
    };
    Some((verdict, format!("SQS responded with {status}, {code}. {advice}.")))
}

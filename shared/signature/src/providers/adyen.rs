//! Adyen signs eight fields of each item of a payment notification, and the whole body of any other.

use hookshelf_base::json::{self, each_child};
use hookshelf_base::{Time, Verification};
use serde_json::{Value, json};

use crate::key::{Key, KeyForm};
use crate::message::Message;
use crate::scheme::Scheme;
use crate::source::Source::{Body, IfHeader, Rule};
use crate::{Provider, Reply, Request, Sample, Verifier};

const HEADER: &str = "HmacSignature";
const ITEMS: &str = "notificationItems";
const ITEM: &str = "NotificationRequestItem";
const SIGNED_FIELDS: [&str; 8] = [
    "pspReference",
    "originalReference",
    "merchantAccountCode",
    "merchantReference",
    "amount.value",
    "amount.currency",
    "eventCode",
    "success",
];

const OF_ITEMS: Scheme<'_> = Scheme {
    message: Message::EachItem(all_items),
    ..Scheme::hex_hmac_of_body("").found_in(Rule(first_signature)).base64().keyed_with(KeyForm::Hex)
};

pub(crate) const ADYEN: Provider = Provider {
    secret_hint: "It is the HMAC key that you generate in the webhook's Security settings, in the Customer Area.",
    event_type: IfHeader(HEADER, &[Body("type"), Rule(only_event_code)]),
    variant: Some(by_form),
    // Older set-ups look for this text, and newer ones only at the status.
    reply: Some(|| Reply::text("[accepted]")),
    secret_headers: &["Authorization"],
    sample_type: "AUTHORISATION",
    sample_body: Some(|kind, serial| {
        let item = json!({ "eventCode": kind, "pspReference": serial.to_string(), "success": "true" });
        json!({ "live": "false", ITEMS: [{ ITEM: item }] }).to_string()
    }),
    complete_sample: Some(sign_items),
    item_types: &["/notificationItems/*/NotificationRequestItem/eventCode"],
    ..Provider::new("adyen", "Adyen", OF_ITEMS)
};

fn by_form<'a>(
    scheme: Scheme<'a>,
    _: &Verifier<'a>,
    request: &Request<'_>,
) -> Result<Scheme<'a>, Verification> {
    let of_body = Scheme::hex_hmac_of_body(HEADER).base64().keyed_with(KeyForm::Hex);
    Ok(if request.headers.get(HEADER).is_some() { of_body } else { scheme })
}

/// Empty if it is absent. `None` if it is something other than text, a number or a truth value.
fn field(item: &str, path: &str) -> Option<String> {
    match path.split('.').try_fold(item, |value, name| json::member(value.as_bytes(), name)) {
        None | Some("null") => Some(String::new()),
        Some(truth @ ("true" | "false")) => Some(truth.into()),
        Some(value) => json::scalar(value),
    }
}

fn signed_text(item: &str) -> Option<String> {
    Some(SIGNED_FIELDS.iter().map(|path| field(item, path)).collect::<Option<Vec<_>>>()?.join(":"))
}

fn first_signature(request: &Request<'_>) -> Option<String> {
    request.field("notificationItems.0.NotificationRequestItem.additionalData.hmacSignature")
}

fn all_items(request: &Request<'_>, passes: &dyn Fn(&[u8], &[u8]) -> bool) -> bool {
    let check = |entry: &str| {
        let item = json::member(entry.as_bytes(), ITEM)?;
        Some(passes(field(item, "additionalData.hmacSignature")?.as_bytes(), signed_text(item)?.as_bytes()))
    };
    let mut verdict = None;
    let items = request.json_field(ITEMS).unwrap_or_default();
    each_child(items.as_bytes(), |_, entry| {
        verdict = Some(verdict != Some(false) && check(entry) == Some(true))
    });
    verdict == Some(true)
}

fn only_event_code(request: &Request<'_>) -> Option<String> {
    let has_second = json::child(request.json_field(ITEMS)?.as_bytes(), "1").is_some();
    request.field("notificationItems.0.NotificationRequestItem.eventCode").filter(|_| !has_second)
}

fn sign_items(sample: &mut Sample, verifier: &Verifier<'_>, _: Time) -> Option<()> {
    let mut body: Value = serde_json::from_str(&sample.body).unwrap_or_default();
    let Some(entries) = body.get_mut(ITEMS).and_then(Value::as_array_mut) else {
        // Signing then takes it for the other form.
        sample.headers.push(HEADER, b"");
        return Some(());
    };
    let Key::Shared(key) = OF_ITEMS.key.keys(verifier.secret).ok()?.pop()? else { return None };
    for entry in entries {
        let item = entry.get_mut(ITEM)?;
        let signature =
            String::from_utf8(OF_ITEMS.proof_of(&key, &[signed_text(&item.to_string())?])?).ok()?;
        let more = item.as_object_mut()?.entry("additionalData").or_insert(json!({}));
        more.as_object_mut()?.insert("hmacSignature".into(), signature.into());
    }
    sample.body = body.to_string();
    Some(())
}

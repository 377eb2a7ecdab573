//! Box signs each request twice, so that either key can be replaced while the other holds.

use hookshelf_base::{Time, Verification};

use crate::scheme::Scheme;
use crate::source::Source::Body;
use crate::timestamp::{Unit, Window};
use crate::{Provider, Request, Sample, Setting, SettingKind, Verifier};

const SECOND_HEADER: &str = "Box-Signature-Secondary";
const ANNOUNCED: [(&str, &str); 2] =
    [("Box-Signature-Version", "1"), ("Box-Signature-Algorithm", "HmacSHA256")];

const fn signed_in(header: &'static str) -> Provider {
    let scheme = Scheme::hex_hmac_of_body(header).base64().signing("{body}{timestamp}");
    let timed = scheme.timed_by_header("Box-Delivery-Timestamp", Unit::Rfc3339, Window::Past(600));
    Provider { variant: Some(only_as_announced), ..Provider::new("box", "Box", timed) }
}

pub(crate) const BOX: Provider = Provider {
    secret_hint: "It is the primary key on the app's Webhooks tab, under Manage signature keys.",
    settings: &[Setting::optional("secondaryKey", "Secondary key", "It is beside the primary key.")
        .of_kind(SettingKind::Secret)],
    secondary: Some(&signed_in(SECOND_HEADER)),
    dropped_on_refresh: &[SECOND_HEADER],
    event_id: Body("id"),
    event_type: Body("trigger"),
    sample_type: "FILE.UPLOADED",
    complete_sample: Some(announce),
    ..signed_in("Box-Signature-Primary")
};

fn only_as_announced<'a>(
    scheme: Scheme<'a>,
    _: &Verifier<'a>,
    request: &Request<'_>,
) -> Result<Scheme<'a>, Verification> {
    for (name, expected) in ANNOUNCED {
        if request.headers.get(name).ok_or(Verification::MissingSignature)? != expected.as_bytes() {
            return Err(Verification::MalformedSignature);
        }
    }
    Ok(scheme)
}

fn announce(sample: &mut Sample, _: &Verifier<'_>, _: Time) -> Option<()> {
    ANNOUNCED.iter().for_each(|(name, value)| sample.headers.push(name, value.as_bytes()));
    Some(())
}

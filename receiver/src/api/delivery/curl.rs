//! Builds a curl command that sends a delivery again. The delivery is untrusted input, so every part of it is quoted,
//! and the command has no control character except the line feed.

use std::fmt::Write;

use actix_web::{HttpRequest, HttpResponse};
use hookshelf_base::Reason;
use hookshelf_core::model::{DeliveryId, Payload, drives_terminal};
use hookshelf_store::NotReplayed;

use crate::access::Call;
use crate::api::ApiResult;
use crate::api::input::{Id, ResourceId};
use crate::db::blocking;
use crate::origin::{headers_of, ingest_base_url};

/// The system limits an argument's length, so a longer body is piped from the shell's own `printf`.
const LONGEST_ARGUMENT: usize = 16 << 10;
const NEXT_LINE: &str = " \\\n  ";
/// curl adds these unless it is told not to.
const CURLS_OWN: [&str; 3] = ["accept", "content-type", "user-agent"];

/// Get a POSIX shell command that sends the same request to the endpoint's URL. Secrets in it show as `***`.
#[utoipa::path(get, path = "/api/deliveries/{id}/curl", params(("id" = DeliveryId, Path)),
    responses((status = 200, description = "The command", content_type = "text/plain", body = String)))]
pub(crate) async fn get_curl(call: Call, request: HttpRequest, Id(id): Id<DeliveryId>) -> ApiResult {
    let read = call.db.read(move |reader| {
        reader.summary(id)?.zip(reader.shown_payload(id)?).ok_or_else(DeliveryId::unknown)
    });
    let (summary, payload) = read.await?;
    if summary.reason == Some(Reason::BodyTooLarge) {
        return Err(NotReplayed::BodyNotKept.into());
    }
    let base_url = ingest_base_url(&call, &headers_of(&request));
    let command = blocking(move || command(&base_url, &payload)).await?;
    Ok(HttpResponse::Ok().content_type("text/plain; charset=utf-8").body(command))
}

fn command(base_url: &str, Payload { method, target, headers, body, .. }: &Payload) -> String {
    let url = format!("{base_url}{}", target.shown());
    let method = if method == "HEAD" && body.is_empty() {
        "--head".into()
    } else {
        format!("-X {}", word(method.as_bytes()))
    };
    let mut lines = vec![format!("curl --globoff --path-as-is {method} {}", word(url.as_bytes()))];
    let headers = headers.end_to_end();
    for (name, value) in headers.masked() {
        let separator: &[u8] = if value.is_empty() { b";" } else { b": " };
        lines.push(format!("-H {}", word(&[name.as_bytes(), separator, value].concat())));
    }
    let absent = CURLS_OWN.iter().filter(|name| headers.get(name).is_none());
    lines.extend(absent.map(|name| format!("-H '{name}:'")));
    // The command may be four times the body's size, so it is built in place.
    let mut command = String::new();
    if body.len() > LONGEST_ARGUMENT || printable(body).is_none() {
        command = printf(body) + " |" + NEXT_LINE;
        lines.push("--data-binary @-".into());
    } else if !body.is_empty() {
        lines.push(format!("--data-raw {}", word(body)));
    }
    let has_mask = target.shown() != target.as_sent() || !headers.masked().eq(headers.iter());
    command + &lines.join(NEXT_LINE) + if has_mask { " # Put the secret in place of ***.\n" } else { "\n" }
}

fn printable(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains(|c: char| drives_terminal(c) && c != '\n'))
}

/// One shell word that stands for these bytes.
fn word(bytes: &[u8]) -> String {
    match printable(bytes) {
        Some(text) => format!("'{}'", text.replace('\'', r"'\''")),
        None => format!("\"$({})\"", printf(bytes)),
    }
}

fn printf(bytes: &[u8]) -> String {
    let mut command = String::from("printf '");
    for (at, &byte) in bytes.iter().enumerate() {
        let is_special = b"'\\%".contains(&byte) || (at == 0 && byte == b'-');
        if (byte == b' ' || byte == b'\n' || byte.is_ascii_graphic()) && !is_special {
            command.push(byte.into());
        } else {
            let _ = write!(command, "\\{byte:03o}");
        }
    }
    command + "'"
}
